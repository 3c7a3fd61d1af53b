"""The potentiation and depression curves that a table holds."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from trispike.lab.curves.glitches import LONE, find_glitches
from trispike.lab.curves.ramps import IDLE
from trispike.lab.measurements.bias import (
    VOLTAGE_ROLES,
    Reads,
    is_sweep,
    reads_by_label,
    reads_by_voltage,
)
from trispike.lab.measurements.columns import (
    axis_of,
    filled_down,
    in_si,
    in_volts,
    listing,
    read_voltage,
    reading_columns,
    with_role,
)
from trispike.lab.measurements.options import ReadOptions
from trispike.lab.measurements.pulse_numbers import (
    counts_down,
    names_pulses,
    pulse_counters,
    pulse_numbers,
)
from trispike.lab.measurements.remarks import stated_read_voltage
from trispike.lab.measurements.series import (
    MIN_ROWS_PER_SIGN,
    Series,
    as_magnitudes,
    make_series,
    with_derived,
    without_padding,
)
from trispike.support.errors import InputError
from trispike.support.tables.table import Column, Table

AMPLITUDE = re.compile("pulse|write|prog|amplitude")
IDLE_LABEL = re.compile(r"\|(idle|rest|wait|hold|baseline|retention|relax\w*)\b", re.I)
MAX_SPAN_RATIO = 12
"""Columns whose ranges differ by a larger factor are not cycles of one cell."""


def pulse_series(table: Table, options: ReadOptions) -> list[Series]:
    """Series against the pulse number. Columns are cycles of one cell, unless headed as cells."""
    counters = pulse_counters(table, options)
    readings, derived = reading_columns(table, options, counters)
    if not options.y and readings[0].heading.role == "dw" and with_role(table, "dt", "dt1"):
        raise InputError("weight changes against intervals, not a pulse train; try `fit stdp`")
    if reads := _reads(table, readings[0]):
        found = _between_pulses(table, options, counters, readings, reads)
    else:
        _require_no_sweep(table, options, counters)
        found = _row_by_row(table, options, counters, readings)
    found = [_cleaned(as_magnitudes(without_padding(series, options)), options) for series in found]
    if not options.y:
        _require_one_quantity(found)
    return with_derived(found, table, derived)


def _row_by_row(
    table: Table, options: ReadOptions, counters: list[Column], readings: list[Column]
) -> list[Series]:
    # The sign of the programming pulse tells exactly where the direction changes.
    voltages = [filled_down(column.values) for column in with_role(table, *VOLTAGE_ROLES)]
    signs = [np.sign(volts).astype(str) for volts in voltages if _changes_sign_seldom(volts)]
    counters = counters[:1] if len(counters) > len(readings) else counters
    read_v = _read_voltage(table, options)
    found = []
    for column in readings:
        used = [axis_of(column, counters, readings)] if counters else []
        pulse = pulse_numbers(used[0]) if used else np.arange(len(table.lines), dtype=float)
        g, unit = _conductances(table, column, options, read_v)
        series = make_series(
            table, column.heading.cell or "", [*used, column], pulse, g, unit, signs
        )
        found.append(replace(series, counts_down=any(map(counts_down, used))))
    return found


def _between_pulses(
    table: Table, options: ReadOptions, counters: list[Column], readings: list[Column], reads: Reads
) -> list[Series]:
    """For a log that has rows for the pulses too: the last read after each pulse."""
    kept = reads.is_settled
    part = table.where(kept)
    read_v = options.read_voltage_v or reads.read_v or _read_voltage(part, options)
    # A mere index counts the pulses' rows as well as the reads.
    used = [c.where(kept) for c in counters if options.x or names_pulses(c)][:1]
    pulse = pulse_numbers(used[0]) if used else reads.pulses[kept] - reads.pulses[kept][0]
    found = []
    for column in (column.where(kept) for column in readings):
        g, unit = _conductances(part, column, options, read_v)
        cell, directions = column.heading.cell or "", [reads.directions[kept]]
        series = make_series(part, cell, [*used, column], pulse, g, unit, directions)
        series = series.noting_rows("taken during a pulse, or with no bias", table, ~reads.is_read)
        reason = "followed by a later read before the next pulse"
        found.append(series.noting_rows(reason, table, reads.is_read & ~kept))
    return found


def _reads(table: Table, readings: Column) -> Reads | None:
    found = [reads_by_voltage(column, readings) for column in with_role(table, *VOLTAGE_ROLES)]
    found += [reads_by_label(column) for column in table.columns if column.heading.role == "label"]
    return next(filter(None, found), None)


def _require_no_sweep(table: Table, options: ReadOptions, counters: list[Column]) -> None:
    # Pulses may grow from one to the next, but a mere index also numbers the points of a sweep.
    is_pulsed = options.x or any(map(names_pulses, counters))
    voltages = [c for c in with_role(table, *VOLTAGE_ROLES) if not AMPLITUDE.search(c.heading.name)]
    swept = list(filter(is_sweep, voltages))
    if swept and not is_pulsed:
        raise InputError(
            f"a voltage sweep of {listing(swept)}, not readings after each of a train of pulses; "
            "if it is, name a column of pulse numbers with --x"
        )


def _read_voltage(table: Table, options: ReadOptions) -> np.ndarray | float | None:
    """One read voltage for all rows or, where it steps, each row's own."""
    stepping = with_role(table, "read")
    steady = read_voltage(table, options)
    if steady is None and len(stepping) == 1:
        volts = filled_down(in_volts(stepping[0]))
        return np.where(volts != 0, volts, np.nan) if volts.any() else None
    return steady or read_voltage(table, options, ["voltage"])


def _conductances(
    table: Table, column: Column, options: ReadOptions, read_v: np.ndarray | float | None
) -> tuple[np.ndarray, str]:
    if read_v is None:
        read_v = stated_read_voltage([column.heading.text]) or stated_read_voltage(table.remarks)
    g, unit = in_si(column, options, read_v)
    if unit == "A":
        raise InputError(f"{column} is a current; pass --read-voltage to make it a conductance")
    return g, unit


def _cleaned(series: Series, options: ReadOptions) -> Series:
    if options.keep_all:
        return series
    idle_labels = [label for label in np.unique(series.labels) if IDLE_LABEL.search(label)]
    is_idle = np.isin(series.labels, idle_labels)
    if not is_idle.all():
        series = series.noting({IDLE: is_idle}).only(~is_idle)
    is_lone = find_glitches(series.y, series.x)
    return series.noting({LONE: is_lone}).only(~is_lone)


def _changes_sign_seldom(volts: np.ndarray) -> bool:
    changes = np.count_nonzero(np.diff(np.sign(volts)))
    return bool(volts.min() < 0 < volts.max() and changes < len(volts) / MIN_ROWS_PER_SIGN)


def _require_one_quantity(found: list[Series]) -> None:
    """Cycles of one cell overlap. Columns that do not are different things."""
    for cell in dict.fromkeys(series.cell for series in found):
        spans = sorted((np.ptp(s.y), s.y.min(), s.y.max()) for s in found if s.cell == cell)
        for (small, low, high), (large, bottom, top) in pairwise(spans):
            if large > MAX_SPAN_RATIO * small or max(low, bottom) - min(high, top) > large:
                columns = [series.columns[-1] for series in found]
                raise InputError(
                    f"{listing(columns)} do not look like curves of one device; "
                    "name the readings with --y, and any pulse numbers with --x"
                )
