"""Readings at rest before or after a ramp, which no pulse has moved.

A ramp may also start slowly or saturate. What tells rest from those is a corner: a level stretch
and a whole ramp must fit clearly better than every smooth curve.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from trispike.lab.curves.least_squares import least_place, peak_between, solve
from trispike.lab.curves.noise import SURE_SIGMAS, point_noise
from trispike.model.devices.pulses import Equation


class Lead(NamedTuple):
    """What a fit with a corner must win by."""

    evidence: float
    """Twice the logarithm of the likelihood ratio."""
    ratio: float
    """The ratio of the sums of squares, because a long ramp makes any flaw significant."""


MIN_RAMP_READINGS = 5
BETAS = np.sinh(np.linspace(-3.6, 3.6, 33))[:, None] + 1e-3
"""The betas of the trial ramps, from -18 to 18. They are densest near 0, and miss 0 itself."""
RATES = np.linspace(-3.75, 3.75, 16)[:, None]
"""The rates of exponential trial ramps. A faster one ends level, and would hide a corner."""
OVER_NO_CORNER = Lead(evidence=14.0, ratio=1.25)
OVER_SMOOTH = Lead(evidence=4.0, ratio=1.08)
CORNERED_PARAMETERS = 5
"""Two corners, two levels and a bend."""
LONG_HEAD = 2.5
LONG_TAIL = 8.0
"""No slow start, and no saturation, stays level for more than so many times the ramp's length."""
RESOLUTION = 0.002
"""The least misfit, as a fraction of the range. Without it, exact readings would find corners
in the spacing of the trial curves."""
NOISE_MISFIT = 1.3
LEAST_NOISE_MISFIT = 0.5
"""Noise explains a misfit up to the first multiple of its variance; with few readings, less."""
MAX_DRIFT = 0.2
"""A stretch that moves by a larger fraction of the range is not at rest."""
MAX_CREEP = 0.25
"""Nor is one that carries on at more than this fraction of the pace of the ramp beside it."""
MAX_POINTS = 800
CORNER_POINTS = 10
"""A longer ramp is thinned out, but keeps so many readings on each side of a corner."""
REFINING_ROUNDS = 3
SHAPE_LIMIT = 6
"""Bounds the parameters of the smooth curves, so that their exponentials stay finite."""

Shape = Callable[[np.ndarray, np.ndarray], np.ndarray]


def moving_part(pulse: np.ndarray, g: np.ndarray) -> slice:
    """The readings from the last one at rest before the ramp to the first one at rest after it."""
    whole = slice(0, len(g))
    if len(g) < MIN_RAMP_READINGS + 2 or np.ptp(g) == 0:
        return whole
    x = (pulse - pulse[0]) / np.ptp(pulse)
    level = (g - g.min()) / np.ptp(g)
    ramp = _Cornered(x, level)
    final = len(g) - 1
    # No corner can win where noise explains the misfit. Few readings tell the noise only roughly.
    noise = point_noise(level)
    allowance = max(NOISE_MISFIT - SURE_SIGMAS / np.sqrt(len(g)), LEAST_NOISE_MISFIT)
    if ramp.misfit(0, final) < allowance * noise**2 + RESOLUTION**2:
        return whole
    corners = first, last = ramp.best_corners()
    moving = level[first : last + 1]
    # Each corner must earn its place, beside the other one and against the smooth curves.
    has_head = first > 0 and ramp.needs_corner(corners, (0, last))
    has_tail = last < final and ramp.needs_corner(corners, (first, final))
    if not (has_head and _is_at_rest(level[first::-1], moving, noise)):
        first = 0
    if not (has_tail and _is_at_rest(level[last:], moving[::-1], noise)):
        last = final
    return slice(first, last + 1)


def _is_at_rest(rest: np.ndarray, moving: np.ndarray, noise: float) -> bool:
    """Whether `rest` stands still, or is the ramp's own slow end. Both start at their corner."""
    beside = moving[: max(len(rest), MIN_RAMP_READINGS)]
    creep, pace = (np.polyfit(np.arange(len(part)), part, 1)[0] for part in (rest, beside))
    leverage = np.std(np.arange(len(rest))) * np.sqrt(len(rest))
    is_sure = abs(creep) > SURE_SIGMAS * noise / leverage
    creeps_on = is_sure and -creep * np.sign(pace) > MAX_CREEP * abs(pace)
    return not creeps_on and abs(creep) * (len(rest) - 1) < MAX_DRIFT


class _Cornered:
    """Fits of a ramp between two corners, level outside them. Both axes run from 0 to 1."""

    def __init__(self, x: np.ndarray, level: np.ndarray) -> None:
        self.x, self.level = x, level

    def misfit(self, first: int, last: int) -> float:
        """The mean square that the best of the trial ramps leaves."""
        if self.x[last] <= self.x[first]:
            return np.inf
        used, weights = self._sample(first, last)
        progress = self._progress(first, last)[used]
        level = self.level[used] - self.level[used] @ weights
        explained = 0.0
        for shapes in (Equation(BETAS).travel(progress), np.expm1(-RATES * progress)):
            shapes -= (shapes @ weights)[:, None]
            scores = (shapes @ (weights * level)) ** 2 / (shapes**2 @ weights)
            explained = max(explained, peak_between(scores))
        return float(max(level**2 @ weights - explained, 0)) + RESOLUTION**2

    def best_corners(self) -> tuple[int, int]:
        final = len(self.x) - 1
        # A short ramp amid long rests is near where the readings are half way.
        middle = int(
            np.sum(np.abs(self.level - self.level[0]) < np.abs(self.level - self.level[-1]))
        )
        reaches = np.geomspace(2, final, 5).round().astype(int)
        heads, tails = (
            np.unique(np.clip(middle + side * reaches, 0, final)).tolist() for side in (-1, 1)
        )
        pairs = [(a, b) for a, b in product(heads, tails) if b - a >= MIN_RAMP_READINGS - 1]
        first, last = min(pairs, key=lambda pair: self.misfit(*pair))
        for _ in range(REFINING_ROUNDS):
            before = first, last
            first = least_place(partial(self.misfit, last=last), 0, last - MIN_RAMP_READINGS + 1)
            last = least_place(partial(self.misfit, first), first + MIN_RAMP_READINGS - 1, final)
            if (first, last) == before:
                break
        return first, last

    def needs_corner(self, corners: tuple[int, int], simpler: tuple[int, int]) -> bool:
        """Whether `corners` fit clearly better than `simpler`, which lacks one of them."""
        ours = self.misfit(*corners)
        if not self._beats(ours, self.misfit(*simpler), OVER_NO_CORNER):
            return False
        corners_x = self.x[list(corners)]
        head, tail = np.abs(corners_x - self.x[list(simpler)]) / np.ptp(corners_x)
        if head > LONG_HEAD or tail > LONG_TAIL:
            return True
        smooth = self._smooth_misfits(corners, simpler)
        return all(self._beats(ours, theirs, OVER_SMOOTH) for theirs in smooth)

    def _beats(self, ours: float, theirs: float, lead: Lead) -> bool:
        spare_points = len(self.x) - CORNERED_PARAMETERS
        return theirs > lead.ratio * ours and spare_points * np.log(theirs / ours) > lead.evidence

    def _smooth_misfits(self, corners: tuple[int, int], span: tuple[int, int]) -> Iterator[float]:
        used, weights = self._sample(*corners)
        progress = self._progress(*span)[used]
        level = self.level[used] - self.level[used] @ weights
        root_weights = np.sqrt(weights)
        for shape, starts in SMOOTH_SHAPES:

            def residuals(parameters: np.ndarray, shape: Shape = shape) -> np.ndarray:
                curve = shape(progress, parameters)
                curve = curve - curve @ weights
                size = curve @ (weights * level) / (curve**2 @ weights + 1e-300)
                return root_weights * (size * curve - level)

            start = min(starts, key=lambda trial: np.sum(residuals(trial) ** 2))
            best = solve(residuals, start, -SHAPE_LIMIT, SHAPE_LIMIT)
            yield float(np.sum(best.residuals**2)) + RESOLUTION**2

    def _progress(self, first: int, last: int) -> np.ndarray:
        return np.clip((self.x - self.x[first]) / (self.x[last] - self.x[first]), 0, 1)

    def _sample(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The readings that stand for a long ramp, densest at its corners, and their weights."""
        count = len(self.x)
        if count <= MAX_POINTS:
            return np.arange(count), np.full(count, 1 / count)
        around = np.arange(-CORNER_POINTS, CORNER_POINTS + 1)
        near = np.add.outer([first, last], around).clip(0, count - 1)
        used = np.union1d(np.linspace(0, count - 1, MAX_POINTS).astype(int), near)
        weights = np.gradient(used)
        return used, weights / weights.sum()


def _stretched(progress: np.ndarray, log_rate_and_power: np.ndarray) -> np.ndarray:
    rate, power = np.exp(log_rate_and_power.clip(max=[6, 3]))
    return -np.expm1(-((rate * progress) ** power))


def _logistic(progress: np.ndarray, middle_and_log_rate: np.ndarray) -> np.ndarray:
    middle, log_rate = middle_and_log_rate
    return expit((progress - middle) * np.exp(log_rate))


_STRETCHES = np.array(list(product(np.linspace(-0.5, 3, 6), np.linspace(-1, 2, 5))))
SMOOTH_SHAPES: list[tuple[Shape, np.ndarray]] = [
    (_stretched, _STRETCHES),
    (lambda progress, parameters: _stretched(1 - progress, parameters), _STRETCHES),
    (_logistic, np.array(list(product(np.linspace(0.1, 0.9, 5), (1.5, 2.5, 3.5))))),
]
"""A saturation, a slow start and an S-curve, each with the parameters that its fit starts from."""
