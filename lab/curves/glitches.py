"""Lone readings far off a curve that carries on undisturbed, as at a meter's change of range."""

import numpy as np

from trispike.lab.curves.result import point_noise, running_median

LONE = "alone, far off the curve"
PADDING = "zeros that only fill the column"
REACH = 3
LEAST_JUMP = 0.05
"""Of the curve's range. A smaller one does a fit no harm."""
SHARPEST_TIP = 25
"""Times the two steps that lead up to it."""
WILD_BURST = 6
WILD_JUMP = 20
"""Times the range of all other readings, which no turn, and no first or last step, reaches."""


def find_glitches(
    values: np.ndarray, x: np.ndarray | None = None, smooth_ends: tuple[bool, bool] = (False, False)
) -> np.ndarray:
    """Marks them. `smooth_ends` says whether the curve is known not to jump at its start and end.

    `x` gives the spacing, and may turn back or restart.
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
    is_jump = own[-1] > max(least, 4 * np.abs(np.diff(own[-REACH:])).max())
    found[filled[-1] + 1 :] = is_jump and filled[-1] < len(values) - 2
    return found


def _wild_bursts(values: np.ndarray) -> np.ndarray:
    """Marks a few readings in a row, away from the ends, that are far outside all the others."""
    found = np.zeros(len(values), bool)
    if len(values) < 5 * REACH:
        return found
    for signed in (values, -values):
        ordered, most = np.sort(signed), max(len(values) // 20, 2)
        tops, bottom = ordered[-most - 1 :], ordered[most]
        gaps = np.flatnonzero(
            (np.diff(tops) > WILD_BURST * (tops[:-1] - bottom)) & (tops[:-1] > bottom)
        )
        is_wild = np.pad(signed > tops[gaps[0]] if len(gaps) else np.zeros(0, bool), 1)
        for start, end in np.flatnonzero(is_wild[1:] != is_wild[:-1]).reshape(-1, 2):
            found[start:end] = start > 0 and end < len(values) and end - start <= REACH
    return found


def _lone_readings(
    values: np.ndarray, x: np.ndarray | None, smooth_ends: tuple[bool, bool]
) -> np.ndarray:
    found = np.zeros(len(values), bool)
    if len(values) < 2 * REACH + 1:
        return found
    steps = np.ones(len(values) - 1) if x is None else np.abs(np.diff(x))
    way = np.append(0, np.cumsum(np.maximum(steps, 1e-3 * steps.mean() or 1)))
    places = np.arange(len(values))
    jumps = np.pad(_off_line(way, values, places[1:-1], places[:-2], places[2:]), 1)
    noise = point_noise(values)
    least = max(LEAST_JUMP * np.ptp(running_median(values, 3)[1:-1]), 7.5 * noise)
    # A glitch shows in its neighbours' jumps too, at half the size and with the other sign.
    lone = (np.abs(jumps) > least) & (jumps * np.roll(jumps, 1) <= 0)
    lone &= jumps * np.roll(jumps, -1) <= 0
    for at in np.flatnonzero(lone):
        found[at] = _stands_alone(way, values, jumps, int(at), noise)
    for end, direction, is_smooth in zip((0, -1), (1, -1), smooth_ends, strict=True):
        others = places[~found][::direction]
        rest = values[others[1:]]
        found[end] = abs(values[end] - rest[0]) > WILD_JUMP * np.ptp(rest) > 0
        if is_smooth and len(others) > 2 * REACH:
            found[end] |= _leaves_trend(way[others[:12]], values[others[:12]], least)
    return found


def _off_line(
    way: np.ndarray, values: np.ndarray, at: np.ndarray, one: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """How far the readings `at` lie from the straight line through two others."""
    share = (way[at] - way[one]) / (way[other] - way[one])
    return values[at] - values[one] - share * (values[other] - values[one])


def _stands_alone(
    way: np.ndarray, values: np.ndarray, jumps: np.ndarray, at: int, noise: float
) -> bool:
    before = np.arange(max(at - REACH, 0), at)
    after = np.arange(at + 1, min(at + REACH + 1, len(values)))
    # Where both sides climb towards the reading, it is the tip of a sharp turn.
    climbs = [values[before[-1]] - values[before[0]], values[after[0]] - values[after[-1]]]
    if min(np.sign(jumps[at]) * np.array(climbs)) > max(3 * noise, abs(jumps[at]) / SHARPEST_TIP):
        return False
    rest = np.append(before[-2:], after[:2])
    left_over = np.abs(_off_line(way, values, rest[1:-1], rest[:-2], rest[2:])).max()
    # Noise may grow with the reading, so each side's own counts.
    sides = (jumps[max(at - 9, 1) : at - 1], jumps[at + 2 : min(at + 10, len(values) - 1)])
    usual = max(np.median(np.abs(side)) for side in sides if len(side))
    # Next to an end, a curve that merely bends fast leaves only one side to compare with.
    beside = values[[at - 1, at + 1]]
    is_between = beside.min() <= values[at] <= beside.max()
    if is_between and min(len(before), len(after)) < 2:
        return False
    return bool(abs(jumps[at]) > max(5 * left_over, 8 * usual))


def _leaves_trend(way: np.ndarray, values: np.ndarray, least: float) -> bool:
    """Whether the first reading is far from where the next ones lead, straight or exponentially."""
    at = np.arange(len(values) - 2)
    misses = np.abs(_off_line(way, values, at, at + 1, at + 2))
    if misses[0] <= max(least, 4 * misses[1:3].max(), 8 * np.median(misses[1:])):
        return False
    if np.any(values[:5] * values[0] <= 0):
        return True
    log_misses = np.abs(_off_line(way, np.log(np.abs(values[:5])), at[:3], at[:3] + 1, at[:3] + 2))
    return bool(log_misses[0] > 2 * log_misses[1:].max())
