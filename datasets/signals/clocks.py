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
DAY_S = 86400
EVEN_WITHIN, EVEN_SHARE, LEAST_ROWS = 0.25, 0.9, 4


class Clock(NamedTuple):
    ticks: NDArray[np.float64]
    tick_s: float | None
    """None for a count of the rows."""


def is_named_clock(column: Column) -> bool:
    """By its heading, or by cells that are dates or times of day."""
    if not column.numeric:
        cell = column.values[len(column.values) // 2]
        return bool(TIME_OF_DAY.search(cell) or DATE.fullmatch(cell))
    heading = column.heading
    if TIME_NAME.fullmatch(heading.name):
        return True
    is_likely = heading.role in ("time", "pulse") or any(
        names.fullmatch(heading.name) for names in (LIKELY_TIME_NAME, COUNTER_NAME)
    )
    if heading.name in ("t", "i", "n", "s"):
        return runs_evenly(column) or (heading.unit is not None and heading.unit.symbol == "s")
    return is_likely and bool(np.mean(np.diff(column.values) < 0) < 1 - EVEN_SHARE)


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
    """None for dates without a time."""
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
    if (digits := int(np.log10(max(known[0], 1)))) in EPOCH_UNITS_S:
        return Clock(ticks, EPOCH_UNITS_S[digits])
    is_time = bool(TIME_NAME.fullmatch(heading.name)) or heading.role == "time"
    step = np.median(np.diff(known))
    if step % 1 and step < 1:
        return Clock(ticks, 1)
    if step == 1 and not is_time:
        return Clock(ticks, None)
    # A microcontroller counts milliseconds.
    return Clock(ticks, 1 if abs(step) <= 1 else 1e-3)


def _time_of_day(cells: NDArray[np.str_]) -> Clock | None:
    matches = [TIME_OF_DAY.search(cell) for cell in cells.tolist()]
    found = next(filter(None, matches), None)
    if found is None:
        return None
    seconds = np.array([_seconds(match) if match else np.nan for match in matches])
    # The clock starts again at midnight, or without hours at the full hour. Twelve hours do too.
    turn_s = 3600 if found[1] is None else DAY_S / 2
    is_known = np.isfinite(seconds)
    seconds[is_known] = np.unwrap(seconds[is_known], period=turn_s)
    return Clock(seconds, 1)


def _seconds(match: re.Match[str]) -> float:
    return int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3].replace(",", "."))
