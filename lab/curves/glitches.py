"""Lone readings far off a curve that carries on undisturbed, as at a meter's change of range."""

import numpy as np

from trispike.lab.curves.noise import SURE_SIGMAS, point_noise, running_median

LONE = "alone, far off the curve"
PADDING = "zeros that only fill the column"
REACH = 3
"""How many readings on each side a suspect is compared with, and how long a wild burst may be."""
LEAST_JUMP = 0.05
"""A glitch is off by at least this fraction of the range. A smaller one does a fit no harm."""
LEAST_JUMP_SIGMAS = 7.5
"""It is also off by so many times the noise, which chance does not reach even in a long file."""
SHARPEST_TIP = 25
"""The tip of a real turn may stand out by this many times the climb of the readings beside it."""
WILD_BURST = 6
WILD_ONE_IN = 20
"""A wild burst lies this many ranges beyond the other readings. At most one in so many is wild."""
WILD_JUMP = 20
"""No real first or last step is so many times the range of all the other readings."""
PADDING_JUMP_STEPS = 4
"""A fall to zero that is so many times the last steps is not the curve's own."""
NEARBY = 9
OVER_NEARBY_JUMPS = 8
"""A glitch is many times the usual jump of the readings nearby, or else the curve is just rough."""
OVER_LEFT_OVER = 5
"""Taking a glitch out leaves a curve that is this many times smoother. A real step stays."""
TREND_READINGS = 12
OVER_NEXT_MISSES = 4
"""A first reading is a glitch if the trend misses it so many times further than the next two."""
MIN_SPACING = 1e-3
"""Repeated x values are moved apart by this fraction of the mean step, to give them a slope."""


def find_glitches(
    values: np.ndarray, x: np.ndarray | None = None, smooth_ends: tuple[bool, bool] = (False, False)
) -> np.ndarray:
    """True for each reading that is a glitch.

    `x` gives the spacing, and may turn back or restart. `smooth_ends` says whether the curve is
    known not to jump at its start and at its end.
    """
    found = _wild_bursts(values)
    rest = ~found
    found[rest] = _lone_readings(values[rest], None if x is None else x[rest], smooth_ends)
    return found


def find_padding(values: np.ndarray) -> np.ndarray:
    """Marks the exact zeros with which a program fills a column, before or after its readings."""
    found = np.zeros(len(values), bool)
    filled = np.flatnonzero(values)
    if len(filled) < 2 * REACH + 1:
        return found
    own = np.abs(values[filled[0] : filled[-1] + 1])
    least = 2 * LEAST_JUMP * np.ptp(own)
    # A curve may well start at zero. But then it does not come back to just where it jumped to.
    found[: filled[0]] = own[0] > least and abs(own[len(own) // 2 :].min() - own[0]) < least
    is_jump = own[-1] > max(least, PADDING_JUMP_STEPS * np.abs(np.diff(own[-REACH:])).max())
    found[filled[-1] + 1 :] = is_jump and filled[-1] < len(values) - 2
    return found


def true_runs(marked: np.ndarray) -> np.ndarray:
    """A row for each run of True: its first place, and the place after its last."""
    padded = np.pad(marked, 1)
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def _wild_bursts(values: np.ndarray) -> np.ndarray:
    """Marks a few readings in a row, away from the ends, that are far outside all the others."""
    found = np.zeros(len(values), bool)
    if len(values) < 5 * REACH:
        return found
    most_wild = max(len(values) // WILD_ONE_IN, 2)
    for signed in (values, -values):
        ordered = np.sort(signed)
        tops, bottom = ordered[-most_wild - 1 :], ordered[most_wild]
        heights = tops[:-1] - bottom
        gaps = np.flatnonzero((np.diff(tops) > WILD_BURST * heights) & (heights > 0))
        if len(gaps) == 0:
            continue
        for start, end in true_runs(signed > tops[gaps[0]]):
            found[start:end] = start > 0 and end < len(values) and end - start <= REACH
    return found


def _lone_readings(
    values: np.ndarray, x: np.ndarray | None, smooth_ends: tuple[bool, bool]
) -> np.ndarray:
    found = np.zeros(len(values), bool)
    if len(values) < 2 * REACH + 1:
        return found
    steps = np.ones(len(values) - 1) if x is None else np.abs(np.diff(x))
    least_step = (MIN_SPACING * steps.mean()) or 1
    # The distance travelled along x, which rises even where x turns back.
    distance = np.append(0, np.cumsum(np.maximum(steps, least_step)))
    places = np.arange(len(values))
    jumps = np.pad(_off_line(distance, values, places[1:-1], places[:-2], places[2:]), 1)
    noise = point_noise(values)
    least = max(LEAST_JUMP * np.ptp(running_median(values, 3)[1:-1]), LEAST_JUMP_SIGMAS * noise)
    # A glitch shows in its neighbours' jumps too, at half the size and with the other sign.
    lone = (np.abs(jumps) > least) & (jumps * np.roll(jumps, 1) <= 0)
    lone &= jumps * np.roll(jumps, -1) <= 0
    for at in np.flatnonzero(lone):
        found[at] = _stands_alone(distance, values, jumps, int(at), noise)
    for end, direction, is_smooth in zip((0, -1), (1, -1), smooth_ends, strict=True):
        others = places[~found][::direction]
        rest = values[others[1:]]
        found[end] = abs(values[end] - rest[0]) > WILD_JUMP * np.ptp(rest) > 0
        if is_smooth and len(others) > 2 * REACH:
            nearest = others[:TREND_READINGS]
            found[end] |= _leaves_trend(distance[nearest], values[nearest], least)
    return found


def _off_line(
    distance: np.ndarray, values: np.ndarray, at: np.ndarray, one: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """How far the readings `at` lie from the straight line through two others."""
    share = (distance[at] - distance[one]) / (distance[other] - distance[one])
    return values[at] - values[one] - share * (values[other] - values[one])


def _stands_alone(
    distance: np.ndarray, values: np.ndarray, jumps: np.ndarray, at: int, noise: float
) -> bool:
    before = np.arange(max(at - REACH, 0), at)
    after = np.arange(at + 1, min(at + REACH + 1, len(values)))
    # Where both sides climb towards the reading, it is the tip of a sharp turn.
    climbs = [values[before[-1]] - values[before[0]], values[after[0]] - values[after[-1]]]
    lesser_climb = min(np.sign(jumps[at]) * np.array(climbs))
    if lesser_climb > max(SURE_SIGMAS * noise, abs(jumps[at]) / SHARPEST_TIP):
        return False
    rest = np.append(before[-2:], after[:2])
    left_over = np.abs(_off_line(distance, values, rest[1:-1], rest[:-2], rest[2:])).max()
    # Noise may grow with the reading, so each side's own counts.
    sides = (
        jumps[max(at - NEARBY, 1) : at - 1],
        jumps[at + 2 : min(at + NEARBY + 1, len(values) - 1)],
    )
    usual = max(np.median(np.abs(side)) for side in sides if len(side))
    # Next to an end, a curve that merely bends fast leaves only one side to compare with.
    beside = values[[at - 1, at + 1]]
    is_between = beside.min() <= values[at] <= beside.max()
    if is_between and min(len(before), len(after)) < 2:
        return False
    return bool(abs(jumps[at]) > max(OVER_LEFT_OVER * left_over, OVER_NEARBY_JUMPS * usual))


def _leaves_trend(distance: np.ndarray, values: np.ndarray, least: float) -> bool:
    """Whether the first reading is far from where the next ones lead, straight or exponentially."""
    misses = _trend_misses(distance, values)
    next_miss, usual_miss = misses[1:3].max(), np.median(misses[1:])
    if misses[0] <= max(least, OVER_NEXT_MISSES * next_miss, OVER_NEARBY_JUMPS * usual_miss):
        return False
    first_few = values[:5]
    if np.any(first_few * values[0] <= 0):
        return True  # No exponential changes sign.
    log_misses = _trend_misses(distance, np.log(np.abs(first_few)))
    return bool(log_misses[0] > 2 * log_misses[1:].max())


def _trend_misses(distance: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far each reading lies from the straight line through the next two."""
    at = np.arange(len(values) - 2)
    return np.abs(_off_line(distance, values, at, at + 1, at + 2))
