"""Readings at rest before or after a ramp, which no pulse has moved.

A ramp may also start slowly or saturate. What tells rest from those is a corner: a level stretch
and a whole ramp must fit clearly better than every smooth curve.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit

from trispike.lab.curves.least_squares import least_place, peak_between, solve
from trispike.lab.curves.result import point_noise
from trispike.model.devices.pulses import Equation

MIN_READINGS = 5
"""Of a ramp."""
BETAS = np.sinh(np.linspace(-3.6, 3.6, 33))[:, None] + 1e-3
RATES = np.linspace(-3.75, 3.75, 16)[:, None]
"""Of the exponential law, the other one in common use. A faster one ends level, with no corner."""
OVER_NO_CORNER = (14.0, 1.25)
OVER_SMOOTH = (4.0, 1.08)
"""What a corner must win by: twice the logarithm of the likelihood ratio, and the ratio of the
sums of squares, because long ramps make any flaw significant."""
LONG_HEAD, LONG_TAIL = 2.5, 8.0
"""Times the ramp's own length. No slow start or saturation is level for longer."""
RESOLUTION = 0.002
"""Of the range. Without a floor, exact readings would find corners in the trial curves' spacing."""
MAX_DRIFT = 0.2
"""Of the range, over a stretch at rest."""
MAX_CREEP = 0.25
"""Of the pace of the ramp beside it."""
MAX_POINTS = 800

Shape = Callable[[np.ndarray, np.ndarray], np.ndarray]


def moving_part(pulse: np.ndarray, g: np.ndarray) -> slice:
    """The readings from the last one at rest before the ramp to the first one at rest after it."""
    whole = slice(0, len(g))
    if len(g) < MIN_READINGS + 2 or np.ptp(g) == 0:
        return whole
    x, level = (pulse - pulse[0]) / np.ptp(pulse), (g - g.min()) / np.ptp(g)
    ramp = _Cornered(x, level)
    final = len(g) - 1
    # No corner can win where noise explains the misfit. Few readings tell the noise only roughly.
    noise = point_noise(level)
    if ramp.misfit(0, final) < max(1.3 - 3 / np.sqrt(len(g)), 0.5) * noise**2 + RESOLUTION**2:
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
    """Both run away from their corner. A stretch that creeps on is the ramp's own slow end."""
    beside = moving[: max(len(rest), MIN_READINGS)]
    creep, pace = (np.polyfit(np.arange(len(part)), part, 1)[0] for part in (rest, beside))
    is_sure = abs(creep) > 3 * noise / (np.std(np.arange(len(rest))) * np.sqrt(len(rest)))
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
        pairs = [(a, b) for a, b in product(heads, tails) if b - a >= MIN_READINGS - 1]
        first, last = min(pairs, key=lambda pair: self.misfit(*pair))
        for _ in range(3):
            before = first, last
            first = least_place(partial(self.misfit, last=last), 0, last - MIN_READINGS + 1)
            last = least_place(partial(self.misfit, first), first + MIN_READINGS - 1, final)
            if (first, last) == before:
                break
        return first, last

    def needs_corner(self, corners: tuple[int, int], simpler: tuple[int, int]) -> bool:
        ours = self.misfit(*corners)
        if not self._beats(ours, self.misfit(*simpler), *OVER_NO_CORNER):
            return False
        head, tail = np.abs(self.x[list(corners)] - self.x[list(simpler)]) / np.ptp(
            self.x[list(corners)]
        )
        if head > LONG_HEAD or tail > LONG_TAIL:
            return True
        smooth = self._smooth_misfits(corners, simpler)
        return all(self._beats(ours, theirs, *OVER_SMOOTH) for theirs in smooth)

    def _beats(self, ours: float, theirs: float, evidence: float, gain: float) -> bool:
        spare = len(self.x) - 5
        return theirs > gain * ours and spare * np.log(theirs / ours) > evidence

    def _smooth_misfits(self, corners: tuple[int, int], span: tuple[int, int]) -> Iterator[float]:
        used, weights = self._sample(*corners)
        progress, level, root = self._progress(*span)[used], self.level[used], np.sqrt(weights)
        level = level - level @ weights
        for shape, starts in SMOOTH_SHAPES:

            def residuals(parameters: np.ndarray, shape: Shape = shape) -> np.ndarray:
                curve = shape(progress, parameters)
                curve = curve - curve @ weights
                size = curve @ (weights * level) / (curve**2 @ weights + 1e-300)
                return root * (size * curve - level)

            start = min(starts, key=lambda trial: np.sum(residuals(trial) ** 2))
            yield float(np.sum(solve(residuals, start, -6, 6).residuals ** 2)) + RESOLUTION**2

    def _progress(self, first: int, last: int) -> np.ndarray:
        return np.clip((self.x - self.x[first]) / (self.x[last] - self.x[first]), 0, 1)

    def _sample(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The readings that stand for a long ramp, densest at its corners, and their weights."""
        count = len(self.x)
        if count <= MAX_POINTS:
            return np.arange(count), np.full(count, 1 / count)
        near = np.add.outer([first, last], np.arange(-10, 11)).clip(0, count - 1)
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
