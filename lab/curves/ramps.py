"""Cutting a run of readings into its rising and falling ramps."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from trispike.lab.curves.idle import MIN_RAMP_READINGS, moving_part
from trispike.lab.curves.least_squares import least_place, peak_between
from trispike.lab.curves.noise import point_noise, require_curve, running_median
from trispike.support.errors import InputError

MAX_RAMPS = 25_000
TRIAL_BETAS = np.sinh(np.linspace(-4, 4, 61)) + 1e-6
"""From -27 to 27. They are densest near 0, and miss 0 itself."""
TRIAL_GROWTHS = np.exp(TRIAL_BETAS)
IDLE = "idle: level before, between or after the ramps"
STRAY = "in no ramp: too few in one direction"
LEAST_RAMP = 0.1
"""A run that moves by a smaller fraction of the range is at rest."""
ONLY_NOISE_SIGMAS = 1.5
NOISY_REST = 3
"""A run that scatters little more than its noise may span so many times as much, and be at rest."""
RESTART_STEPS = 2.5
RESTART_SPAN = 0.1
"""A count restarts if it falls by so many steps, and to its start or by this part of its span."""
MAX_RELAXATION = 0.4
"""The next burst carries on a ramp if the cell has lost less than this fraction of the last."""
UNEVEN_STEPS = 0.2
"""Pulse numbers whose steps differ by a larger fraction are not treated as evenly spaced."""
SWING_SIGMAS = 20
SWING_LIMITS = (0.15, 0.5)
LEAST_SWING_SIGMAS = 5
"""The readings have turned once they come back by many times the noise, since slow noise wanders
far. That swing is held between two fractions of the range, but always clears the noise."""
TURN_SIGMAS = 8
TURN_DEPTH = 0.02
"""The turn may lie wherever the readings are this near their extreme: noise, plus some range."""
TURN_FIT_DEPTH = 0.85
"""A turn is placed by fitting this fraction of each ramp. The far ends may be idle."""
TURN_FIT_BINS = 256


@dataclass(frozen=True)
class Ramp:
    pulse: np.ndarray
    """Counted from the ramp's first reading."""
    g: np.ndarray
    places: np.ndarray
    """Where its readings stand among those that it was cut from."""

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
    require_curve(g, MIN_RAMP_READINGS)
    pulse, cuts = _counted_on(pulse, g)
    cuts = np.union1d(cuts, [] if breaks is None else breaks).astype(int)
    least_range = LEAST_RAMP * np.ptp(running_median(g, 3))
    everything = Ramp(pulse, g, np.arange(len(g)))
    ramps: list[Ramp] = []
    is_idle = np.zeros(len(g), bool)
    for places in np.split(everything.places, cuts):
        if len(places) < MIN_RAMP_READINGS:
            continue
        # Points taken from a figure are often a little out of order.
        run = everything.part(places[np.argsort(pulse[places], kind="stable")])
        if len(cuts) and _is_at_rest(run, least_range):
            is_idle[places] = True
            continue
        ramps += _cut_at_turns(run, MAX_RAMPS - len(ramps))
    if not ramps:
        raise InputError(
            f"too short: no ramp has the {MIN_RAMP_READINGS} readings that a fit needs"
        )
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
    is_far = -steps > RESTART_SPAN * np.ptp(pulse)
    is_at_start = pulse[1:] <= pulse.min() + 2 * usual
    return np.flatnonzero((-steps > RESTART_STEPS * usual) & (is_far | is_at_start)) + 1


def _counted_on(pulse: np.ndarray, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pulse numbers, counted on through the bursts of one ramp, and the restarts left over."""
    cuts = restarts(pulse)
    if len(cuts) == 0:
        return pulse, cuts
    starts, ends = np.append(0, cuts), np.append(cuts, len(g)) - 1
    moves, gaps = g[ends] - g[starts], g[cuts] - g[cuts - 1]
    is_same_direction = moves[:-1] * moves[1:] > 0
    relaxation = -gaps / np.where(moves[:-1], moves[:-1], 1)
    goes_on = is_same_direction & (relaxation < MAX_RELAXATION)
    steps = np.diff(pulse)
    steps[cuts[goes_on] - 1] = np.median(steps)
    return np.cumsum(np.append(pulse[0], steps)), cuts[~goes_on]


def _is_at_rest(run: Ramp, least_range: float) -> bool:
    if np.std(run.g) < ONLY_NOISE_SIGMAS * point_noise(run.g):
        least_range *= NOISY_REST
    return bool(np.ptp(run.pulse) == 0 or np.ptp(run.g) < least_range)


def _cut_at_turns(run: Ramp, most: int) -> list[Ramp]:
    smooth, noise = running_median(run.g, 3), point_noise(run.g)
    ends = turning_points(smooth, _least_swing(np.ptp(smooth), noise))
    if len(ends) > most:
        raise InputError(f"more than the limit of {MAX_RAMPS} ramps")
    steps = np.diff(run.pulse)
    uneven = run.pulse if np.ptp(steps) > UNEVEN_STEPS * np.mean(steps) else None
    for turn in range(1, len(ends) - 1):
        first, extreme, last = ends[turn - 1 : turn + 2]
        if min(extreme - first, last - extreme) >= MIN_RAMP_READINGS:
            around = first + _around_turn(smooth[first : last + 1], extreme - first, noise)
            ends[turn] = _best_turn(uneven, run.g, *around.tolist())
    for turn, (first, last) in enumerate(pairwise(ends.copy())):
        if last - first < MIN_RAMP_READINGS - 1 and len(ends) > 2:
            # The smoothing has moved the two ends of a jump apart.
            ends[turn] = first + int(np.argmax(np.abs(np.diff(run.g[first : last + 1]))))
            ends[turn + 1] = ends[turn] + 1
    return [
        run.part(slice(first, last + 1))
        for first, last in pairwise(ends)
        # Anything shorter is the jump back between two ramps of one direction.
        if last - first + 1 >= MIN_RAMP_READINGS and run.pulse[last] > run.pulse[first]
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
    turns = [0]
    direction = 0  # 1 while rising, -1 while falling, and 0 until the first swing
    lowest = highest = 0
    for index, value in enumerate(points):
        if value < points[lowest]:
            lowest = index
        if value > points[highest]:
            highest = index
        if direction <= 0 and value - points[lowest] > swing:
            if direction:
                turns.append(lowest)
            direction, highest = 1, index
        elif direction >= 0 and points[highest] - value > swing:
            if direction:
                turns.append(highest)
            direction, lowest = -1, index
    return [*turns, len(points) - 1]


def _least_swing(span: float, noise: float) -> float:
    least, most = SWING_LIMITS
    return max(np.clip(SWING_SIGMAS * noise, least * span, most * span), LEAST_SWING_SIGMAS * noise)


def _around_turn(smooth: np.ndarray, extreme: int, noise: float) -> np.ndarray:
    """Where to start fitting, the first and last place for the turn, and where to stop fitting."""
    depth = np.abs(smooth - smooth[extreme])
    before, after = depth[extreme::-1], depth[extreme:]
    reaches = []
    for side in (before, after):
        near = np.flatnonzero(side <= TURN_SIGMAS * noise + TURN_DEPTH * side.max())[-1]
        near = min(near, len(side) - MIN_RAMP_READINGS)
        far = max(np.argmax(side >= TURN_FIT_DEPTH * side.max()), near + MIN_RAMP_READINGS - 1)
        reaches.append((near, far))
    (near_before, far_before), (near_after, far_after) = reaches
    return extreme + np.array([-far_before, -near_before, near_after, far_after])


def _best_turn(
    pulse: np.ndarray | None, g: np.ndarray, first: int, lowest: int, highest: int, last: int
) -> int:
    """The place from `lowest` to `highest` at which two ramps that meet there fit best.

    On a saturated, noisy ramp the extreme reading may be far from the turn.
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
    """The starts and sizes of bins for a ramp's readings, finest at the ends, where it bends."""
    inner = length * (1 - np.cos(np.linspace(0, np.pi, TURN_FIT_BINS))) / 2
    edges = np.union1d(inner.round(), [1, length - 1]).astype(int)
    return edges[:-1], np.diff(edges)
