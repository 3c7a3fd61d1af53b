"""The columns of a table that tell the time or count its rows."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.support.tables.table import Column

TIME_NAME = re.compile(
    r"(date|elapsed|epoch|unix|rel|relative|sample|host|sensor|system|up)?time(stamp)?s?"
    r"(in)?(s|secs?|seconds|ms|millis|milliseconds|us|ns|utc)?|date|elapsed"
)
# These may also be a temperature or a step counter, so their values must rise as well.
LIKELY_TIME_NAME = re.compile(r"(t|ts)?(s|secs?|seconds|ms|millis|milliseconds|us|micros|ns)|t")
COUNTER_NAME = re.compile(r"i|n|no|nr|index|idx|id|row|seq|frame|packet|counter|tick|unnamed0")
UNITS_S = {"ms|millis|milliseconds": 1e-3, "us|micros": 1e-6, "(?<!i)ns": 1e-9, "secs?|seconds": 1}
# A time since 1970 shows its unit by its size.
EPOCH_UNITS_S = {18: 1e-9, 15: 1e-6, 12: 1e-3, 9: 1}
TIME_OF_DAY = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)")
DATE = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}")
IN_DAYS = re.compile(r"[(\[/_ ](d|days?)[)\]]?$", re.I)
HOUR_S = 3600
DAY_S = 86400
# A column of at least LEAST_ROWS rises evenly if EVEN_SHARE of its steps are near the usual one.
EVEN_WITHIN = 0.25
EVEN_SHARE = 0.9
LEAST_ROWS = 4
# A spreadsheet keeps a date as a count of days, which for 2000 to 2099 lies in this range.
SPREADSHEET_DAYS = (36_526, 73_051)
# Seconds since midnight can lie there too. Read as days, they would be over 8 s apart, and by
# an odd interval: 100 readings a second would be one in 864 s.
LONGEST_ODD_INTERVAL_S = 8
ROUND_INTERVALS_S = (10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, HOUR_S)
ROUND_WITHIN = 0.02


class Clock(NamedTuple):
    ticks: NDArray[np.float64]
    """For each row, its time in units of `tick_s`."""
    tick_s: float | None
    """None for a count of the rows."""


def is_named_clock(column: Column) -> bool:
    """Whether the heading says that this is a clock, or the cells are dates or times of day."""
    if not column.numeric:
        cell = column.values[len(column.values) // 2]
        return bool(TIME_OF_DAY.search(cell) or DATE.fullmatch(cell))
    heading = column.heading
    if TIME_NAME.fullmatch(heading.name):
        return True
    if heading.name in ("t", "i", "n", "s"):  # these may well name a quantity
        return runs_evenly(column) or _is_in_seconds(column)
    is_likely = heading.role in ("time", "pulse") or any(
        names.fullmatch(heading.name) for names in (LIKELY_TIME_NAME, COUNTER_NAME)
    )
    return is_likely and bool(np.mean(np.diff(column.values) < 0) < 1 - EVEN_SHARE)


def _is_in_seconds(column: Column) -> bool:
    return column.heading.unit is not None and column.heading.unit.symbol == "s"


def runs_evenly(column: Column) -> bool:
    """It rises as only a clock does: by the same step, or by the two that rounding leaves."""
    if not column.numeric or len(column.values) < LEAST_ROWS:
        return False
    steps = np.diff(column.values)
    usual = np.median(steps)
    if not usual > 0:
        return False
    is_even = abs(steps - usual) <= EVEN_WITHIN * usual
    is_rounded = steps.min() > 0 and len(np.unique(np.round(steps / usual, 3))) <= 2
    return bool(is_even.mean() >= EVEN_SHARE or is_rounded)


def clock_of(column: Column) -> Clock | None:
    """The column's ticks, with their unit as stated or guessed. None for dates without a time."""
    if not column.numeric:
        return _time_of_day(column.values)
    ticks, heading = column.values, column.heading
    known = ticks[np.isfinite(ticks)]
    if len(known) < 2:
        return None
    if heading.unit and heading.unit.symbol == "s":
        return Clock(ticks, heading.unit.scale)
    for spellings, unit_s in UNITS_S.items():
        if re.search(f"({spellings})$", heading.name):
            return Clock(ticks, unit_s)
    if IN_DAYS.search(heading.text) or _are_spreadsheet_dates(known, heading.name):
        return Clock(ticks, DAY_S)
    power_of_ten = int(np.log10(max(known[0], 1)))
    if power_of_ten in EPOCH_UNITS_S:
        return Clock(ticks, EPOCH_UNITS_S[power_of_ten])
    step = np.median(np.diff(known))
    is_fractional = step % 1 != 0
    if is_fractional and step < 1:
        return Clock(ticks, 1)
    is_time = bool(TIME_NAME.fullmatch(heading.name)) or heading.role == "time"
    if step == 1 and not is_time:
        return Clock(ticks, None)
    # A microcontroller counts milliseconds.
    return Clock(ticks, 1 if abs(step) <= 1 else 1e-3)


def _are_spreadsheet_dates(ticks: NDArray[np.float64], name: str) -> bool:
    """As Excel saves a date and time from a cell that is formatted as a number: 45413.5."""
    if not (SPREADSHEET_DAYS[0] <= ticks.min() and ticks.max() < SPREADSHEET_DAYS[1]):
        return False
    if "date" in name:
        return True
    steps_s = np.diff(ticks) * DAY_S
    mean_s, median_s = abs(steps_s.mean()), abs(np.median(steps_s))
    # Rounded dates spoil the median, and a gap spoils the mean.
    is_round = np.isclose([[mean_s], [median_s]], ROUND_INTERVALS_S, rtol=ROUND_WITHIN).any()
    return bool(
        is_round or mean_s <= LONGEST_ODD_INTERVAL_S or 0 < median_s <= LONGEST_ODD_INTERVAL_S
    )


def _time_of_day(cells: NDArray[np.str_]) -> Clock | None:
    matches = [TIME_OF_DAY.search(cell) for cell in cells.tolist()]
    found = next(filter(None, matches), None)
    if found is None:
        return None
    seconds = np.array([_seconds(match) if match else np.nan for match in matches])
    for row in np.flatnonzero(np.isnan(seconds)):
        if DATE.fullmatch(cells[row]):  # a workbook gives midnight as the date alone
            seconds[row] = 0
    # Times start again every 24 or 12 hours, or every hour if they show only minutes and seconds.
    turn_s = HOUR_S if found[1] is None else DAY_S / 2
    is_known = np.isfinite(seconds)
    seconds[is_known] = np.unwrap(seconds[is_known], period=turn_s)
    return Clock(seconds, 1)


def _seconds(match: re.Match[str]) -> float:
    hours, minutes, seconds = match.groups()
    return int(hours or 0) * HOUR_S + int(minutes) * 60 + float(seconds.replace(",", "."))
