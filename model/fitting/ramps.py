"""Cutting a run of readings into its rising and falling ramps."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from trispike.model.devices.pulses import Equation
from trispike.model.errors import InputError
from trispike.model.fitting.result import point_noise, require_curve, running_median

MIN_READINGS = 5
MAX_RAMPS = 25_000
TRIAL_BETAS = np.sinh(np.linspace(-4, 4, 61))


@dataclass(frozen=True)
class Ramp:
    pulse: np.ndarray
    """Counted from the ramp's first reading."""
    g: np.ndarray

    @property
    def rises(self) -> bool:
        return bool(np.cov(self.pulse, self.g)[0, 1] > 0)


def split_ramps(pulse: np.ndarray, g: np.ndarray, breaks: np.ndarray | None = None) -> list[Ramp]:
    """Cuts where the pulse number restarts, before the indices `breaks`, and where `g` turns."""
    require_curve(g, MIN_READINGS)
    restarts = np.flatnonzero(np.diff(pulse) <= 0) + 1
    cuts = np.union1d(restarts, [] if breaks is None else breaks).astype(int)
    ramps: list[Ramp] = []
    for run_pulse, run_g in zip(np.split(pulse, cuts), np.split(g, cuts), strict=True):
        if len(run_g) < MIN_READINGS:
            continue
        ends = turning_points(running_median(run_g, 3), _least_swing(run_g))
        if len(ends) + len(ramps) > MAX_RAMPS:
            raise InputError(f"more than the limit of {MAX_RAMPS} ramps")
        for turn in range(1, len(ends) - 1):
            ends[turn] = _best_turn(run_g, *ends[turn - 1 : turn + 2])
        ramps += [
            Ramp(run_pulse[first : last + 1] - run_pulse[first], run_g[first : last + 1])
            for first, last in pairwise(ends)
            # Anything shorter is the jump back between two ramps of one direction.
            if last - first + 1 >= MIN_READINGS
        ]
    if not ramps:
        raise InputError(f"too short: no ramp has the {MIN_READINGS} readings that a fit needs")
    return ramps


def turning_points(values: np.ndarray, swing: float) -> list[int]:
    """Both ends, and between them each extreme that is left again by more than `swing`."""
    points = values.tolist()
    turns, direction, lowest, highest = [0], 0, 0, 0
    for index, value in enumerate(points):
        lowest = index if value < points[lowest] else lowest
        highest = index if value > points[highest] else highest
        if direction <= 0 and value - points[lowest] > swing:
            turns += [lowest] if direction else []
            direction, highest = 1, index
        elif direction >= 0 and points[highest] - value > swing:
            turns += [highest] if direction else []
            direction, lowest = -1, index
    return [*turns, len(points) - 1]


def _least_swing(g: np.ndarray) -> float:
    span, noise = np.ptp(running_median(g, 3)), point_noise(g)
    # Slow noise wanders much further than the noise from point to point.
    return max(np.clip(20 * noise, 0.15 * span, 0.5 * span), 5 * noise)


def _best_turn(g: np.ndarray, first: int, turn: int, last: int) -> int:
    """On a saturated, noisy ramp the extreme reading is far from the turn; the best fit is not."""
    if min(turn - first, last - turn) < MIN_READINGS:
        return turn
    lowest = max((first + turn) // 2, first + MIN_READINGS - 1)
    highest = min((turn + last) // 2, last - MIN_READINGS + 1)
    while True:
        trials = np.unique(np.linspace(lowest, highest, 7).round().astype(int))
        misfits = [_misfit(g[first : at + 1]) + _misfit(g[at : last + 1]) for at in trials]
        best = int(np.argmin(misfits))
        if highest - lowest < 7:
            return int(trials[best])
        lowest, highest = trials[max(best - 1, 0)], trials[min(best + 1, len(trials) - 1)]


def _misfit(g: np.ndarray) -> float:
    """The sum of squares that the update equation leaves, at its best beta."""
    starts, shapes = _trial_shapes(len(g))
    centred = g - g.mean()
    explained = (shapes @ np.add.reduceat(centred, starts)) ** 2
    best = int(np.argmax(explained))
    peak = explained[best]
    if 0 < best < len(explained) - 1:
        left, right = explained[best - 1], explained[best + 1]
        if left + right < 2 * peak:  # The top of the parabola through the three.
            peak += (right - left) ** 2 / (8 * (2 * peak - left - right))
    return float(centred @ centred - peak)


@lru_cache(maxsize=512)
def _trial_shapes(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Bins that are finest at the ends, where a ramp bends, and a unit curve for each beta."""
    inner = length * (1 - np.cos(np.linspace(0, np.pi, 256))) / 2
    edges = np.union1d(inner.round(), [1, length - 1]).astype(int)
    counts = np.diff(edges)
    shapes = Equation(TRIAL_BETAS[:, None]).travel((edges[:-1] + (counts - 1) / 2) / (length - 1))
    shapes -= (shapes @ counts / length)[:, None]
    return edges[:-1], shapes / np.sqrt(shapes**2 @ counts)[:, None]
