"""Cutting a run of readings into its rising and falling ramps."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from trispike.lab.curves.idle import MIN_READINGS, moving_part
from trispike.lab.curves.least_squares import least_place, peak_between
from trispike.lab.curves.result import point_noise, require_curve, running_median
from trispike.support.errors import InputError

MAX_RAMPS = 25_000
TRIAL_BETAS = np.sinh(np.linspace(-4, 4, 61)) + 1e-6
TRIAL_GROWTHS = np.exp(TRIAL_BETAS)
IDLE = "idle: level before, between or after the ramps"
STRAY = "in no ramp: too few in one direction"
LEAST_RAMP = 0.1
"""Of the range. A run that moves less is at rest."""


@dataclass(frozen=True)
class Ramp:
    pulse: np.ndarray
    """Counted from the ramp's first reading."""
    g: np.ndarray
    places: np.ndarray
    """Of its readings among those that it was cut from."""

    @property
    def rises(self) -> bool:
        return bool((self.pulse - self.pulse.mean()) @ self.g > 0)

    def part(self, readings: slice | np.ndarray) -> "Ramp":
        pulse = self.pulse[readings]
        return Ramp(pulse - pulse[0], self.g[readings], self.places[readings])

    def reversed(self) -> "Ramp":
        return Ramp(self.pulse[-1] - self.pulse[::-1], self.g[::-1], self.places[::-1])


def split_ramps(
    pulse: np.ndarray, g: np.ndarray, breaks: np.ndarray | None = None, keep_idle: bool = False
) -> tuple[list[Ramp], dict[str, np.ndarray]]:
    """Cuts where the pulse number restarts, before the indices `breaks`, and where `g` turns.

    Also returns the places of the readings that are in no ramp, for each reason.
    """
    require_curve(g, MIN_READINGS)
    pulse, cuts = _counted_on(pulse, g)
    cuts = np.union1d(cuts, [] if breaks is None else breaks).astype(int)
    least_range = LEAST_RAMP * np.ptp(running_median(g, 3))
    everything = Ramp(pulse, g, np.arange(len(g)))
    ramps: list[Ramp] = []
    is_idle = np.zeros(len(g), bool)
    for places in np.split(everything.places, cuts):
        if len(places) < MIN_READINGS:
            continue
        # Points taken from a figure are often a little out of order.
        run = everything.part(places[np.argsort(pulse[places], kind="stable")])
        if len(cuts) and _is_at_rest(run, least_range):
            is_idle[places] = True
            continue
        ramps += _cut_at_turns(run, MAX_RAMPS - len(ramps))
    if not ramps:
        raise InputError(f"too short: no ramp has the {MIN_READINGS} readings that a fit needs")
    is_idle[np.concatenate([ramp.places for ramp in ramps])] = True
    if not keep_idle:
        ramps = _without_idle_ends(ramps)
    is_unused = np.ones(len(g), bool)
    is_unused[np.concatenate([ramp.places for ramp in ramps])] = False
    left_out = {IDLE: is_unused & is_idle, STRAY: is_unused & ~is_idle}
    return ramps, {reason: np.flatnonzero(marked) for reason, marked in left_out.items()}


def restarts(pulse: np.ndarray) -> np.ndarray:
    """Where the count begins again. A smaller step back is a misplaced point."""
    steps = np.diff(pulse)
    usual = np.median(steps[steps > 0]) if np.any(steps > 0) else np.inf
    is_far = (-steps > 0.1 * np.ptp(pulse)) | (pulse[1:] <= pulse.min() + 2 * usual)
    return np.flatnonzero((-steps > 2.5 * usual) & is_far) + 1


def _counted_on(pulse: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pulse numbers and their restarts, but for those between bursts that carry on one ramp."""
    cuts = restarts(pulse)
    if len(cuts) == 0:
        return pulse, cuts
    starts, ends = np.append(0, cuts), np.append(cuts, len(g)) - 1
    moves, gaps = g[ends] - g[starts], g[cuts] - g[cuts - 1]
    goes_on = (moves[:-1] * moves[1:] > 0) & (gaps / np.where(moves[:-1], moves[:-1], 1) > -0.4)
    steps = np.diff(pulse)
    steps[cuts[goes_on] - 1] = np.median(steps)
    return np.cumsum(np.append(pulse[0], steps)), cuts[~goes_on]


def _is_at_rest(run: Ramp, least_range: float) -> bool:
    is_only_noise = np.std(run.g) < 1.5 * point_noise(run.g)
    return bool(np.ptp(run.pulse) == 0 or np.ptp(run.g) < least_range * (3 if is_only_noise else 1))


def _cut_at_turns(run: Ramp, most: int) -> list[Ramp]:
    smooth, noise = running_median(run.g, 3), point_noise(run.g)
    ends = turning_points(smooth, _least_swing(np.ptp(smooth), noise))
    if len(ends) > most:
        raise InputError(f"more than the limit of {MAX_RAMPS} ramps")
    steps = np.diff(run.pulse)
    uneven = run.pulse if np.ptp(steps) > 0.2 * np.mean(steps) else None
    for turn in range(1, len(ends) - 1):
        first, extreme, last = ends[turn - 1 : turn + 2]
        if min(extreme - first, last - extreme) >= MIN_READINGS:
            around = first + _around_turn(smooth[first : last + 1], extreme - first, noise)
            ends[turn] = _best_turn(uneven, run.g, *around.tolist())
    for turn, (first, last) in enumerate(pairwise(ends.copy())):
        if last - first < MIN_READINGS - 1 and len(ends) > 2:
            # The smoothing has moved the two ends of a jump apart.
            ends[turn] = first + int(np.argmax(np.abs(np.diff(run.g[first : last + 1]))))
            ends[turn + 1] = ends[turn] + 1
    return [
        run.part(slice(first, last + 1))
        for first, last in pairwise(ends)
        # Anything shorter is the jump back between two ramps of one direction.
        if last - first + 1 >= MIN_READINGS and run.pulse[last] > run.pulse[first]
    ]


def _without_idle_ends(ramps: list[Ramp]) -> list[Ramp]:
    """Ramps of one direction and length are judged on their mean, which has less noise."""
    kinds = [(ramp.rises, len(ramp.g)) for ramp in ramps]
    alike: dict[tuple[bool, int], list[Ramp]] = {}
    for kind, ramp in zip(kinds, ramps, strict=True):
        alike.setdefault(kind, []).append(ramp)
    moving = {
        kind: moving_part(np.mean([r.pulse for r in same], 0), np.mean([r.g for r in same], 0))
        for kind, same in alike.items()
    }
    return [ramp.part(moving[kind]) for kind, ramp in zip(kinds, ramps, strict=True)]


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


def _least_swing(span: float, noise: float) -> float:
    # Slow noise wanders much further than the noise from point to point.
    return max(np.clip(20 * noise, 0.15 * span, 0.5 * span), 5 * noise)


def _around_turn(smooth: np.ndarray, extreme: int, noise: float) -> np.ndarray:
    """Where to start fitting, the first and last place for the turn, and where to stop fitting.

    The ramps' far ends stay out, since they may be idle.
    """
    depth = np.abs(smooth - smooth[extreme])
    before, after = depth[extreme::-1], depth[extreme:]
    reaches = []
    for side in (before, after):
        near = np.flatnonzero(side <= 8 * noise + 0.02 * side.max())[-1]
        near = min(near, len(side) - MIN_READINGS)
        far = max(np.argmax(side >= 0.85 * side.max()), near + MIN_READINGS - 1)
        reaches.append((near, far))
    (near_before, far_before), (near_after, far_after) = reaches
    return extreme + np.array([-far_before, -near_before, near_after, far_after])


def _best_turn(
    pulse: np.ndarray | None, g: np.ndarray, first: int, lowest: int, highest: int, last: int
) -> int:
    """On a saturated, noisy ramp the extreme reading is far from the turn; the best fit is not.

    `pulse` is None if the readings are evenly spaced.
    """

    def misfit(part: slice) -> float:
        return _misfit(None if pulse is None else pulse[part], g[part])

    def both(turn: int) -> float:
        return misfit(slice(first, turn + 1)) + misfit(slice(turn, last + 1))

    return least_place(both, lowest, highest)


def _misfit(pulse: np.ndarray | None, g: np.ndarray) -> float:
    """The sum of squares that the update equation leaves, at its best beta."""
    if pulse is None or pulse[-1] == pulse[0]:
        starts, shapes = _even_shapes(len(g))
    else:
        starts, shapes = _trial_shapes((pulse - pulse[0]) / (pulse[-1] - pulse[0]))
    centred = g - g.mean()
    explained = (shapes @ np.add.reduceat(centred, starts)) ** 2
    return float(centred @ centred - peak_between(explained))


@lru_cache(maxsize=512)
def _even_shapes(length: int) -> tuple[np.ndarray, np.ndarray]:
    return _trial_shapes(np.linspace(0, 1, length))


def _trial_shapes(progress: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts of the bins, and a unit curve over them for each beta."""
    starts, counts = _bins(len(progress))
    middles = np.minimum(np.add.reduceat(progress, starts) / counts, 1)[:, None]
    # The update equation's curve, in a form that is quick for betas as small as these.
    shapes = (np.log((1 - middles) + middles * TRIAL_GROWTHS) / TRIAL_BETAS).T
    shapes -= (shapes @ counts / len(progress))[:, None]
    return starts, shapes / np.sqrt(shapes**2 @ counts)[:, None]


@lru_cache(maxsize=512)
def _bins(length: int) -> tuple[np.ndarray, np.ndarray]:
    """Their starts and sizes. They are finest at the ends, where a ramp bends."""
    inner = length * (1 - np.cos(np.linspace(0, np.pi, 256))) / 2
    edges = np.union1d(inner.round(), [1, length - 1]).astype(int)
    return edges[:-1], np.diff(edges)
