"""The curves that a table holds, for each kind of measurement."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from trispike.model.errors import InputError
from trispike.model.fitting.result import find_glitches
from trispike.tasks.measurements.columns import (
    ReadOptions,
    axis_columns,
    axis_of,
    in_seconds,
    in_si,
    in_volts,
    is_swept,
    listing,
    named,
    read_voltage,
    reading_columns,
    unit_of,
    with_role,
)
from trispike.tasks.measurements.table import Column, Table

VOLTAGE_ROLES = ("gate", "read", "voltage")
SWEEP_LEVELS = 8
"""A voltage that takes more values than this is being swept, not pulsed."""


@dataclass(frozen=True)
class Series:
    """One column of readings in SI units, without its gaps."""

    table: Table
    cell: str
    """Tells it from other cells in the same table."""
    columns: tuple[Column, ...]
    x: np.ndarray
    y: np.ndarray
    unit: str
    labels: np.ndarray
    """For each reading, whatever the table says of its cycle, direction or protocol."""
    gaps: int
    glitches: int = 0

    def without_glitches(self) -> "Series":
        kept = ~find_glitches(self.y)
        x, y, labels = self.x[kept], self.y[kept], self.labels[kept]
        return replace(self, x=x, y=y, labels=labels, glitches=int(np.sum(~kept)))


def pulse_series(table: Table, options: ReadOptions) -> list[Series]:
    """x is the pulse number. Columns are cycles of one cell, unless they are headed as cells."""
    counters = (
        named(table, options.x) or with_role(table, "pulse") or _unnamed_counter(table, options)
    )
    voltages = with_role(table, *VOLTAGE_ROLES)
    readings = reading_columns(table, options, counters)
    # Pulses may grow from one to the next, but a mere index also numbers the points of a sweep.
    pulsed = options.x or any(re.search("pulse|spike", c.heading.name) for c in counters)
    if (swept := _swept_voltages(table)) and not pulsed:
        raise InputError(
            f"a voltage sweep of {listing(swept)}, not readings after each of a train of pulses; "
            "if it is, name a column of pulse numbers with --x"
        )
    if not options.y and readings[0].heading.role == "dw" and with_role(table, "dt", "dt1"):
        raise InputError("weight changes against intervals, not a pulse train; try `fit stdp`")
    read_v = read_voltage(table, options) or read_voltage(table, options, ["voltage"])
    # The sign of the programming pulse tells exactly where the direction changes.
    signs = [np.sign(v.values).astype(str) for v in voltages if _changes_sign_seldom(v)]

    found = []
    for column in readings:
        g, unit = in_si(column, options, read_v)
        if unit == "A":
            raise InputError(f"{column} is a current; pass --read-voltage to make it a conductance")
        counted = counters[:1] if len(counters) > len(readings) else counters
        used = [axis_of(column, counted, len(readings))] if counters else []
        pulse = _pulse_numbers(used[0]) if used else np.arange(len(g), dtype=float)
        series = _series(table, column.heading.cell or "", [*used, column], pulse, g, unit, signs)
        found.append(series.without_glitches())
    if not options.y:
        _require_one_quantity(found)
    return found


def decay_series(table: Table, options: ReadOptions) -> list[Series]:
    """x is the time. With a column for the light, readings before it last goes off are dropped."""
    times = axis_columns(table, options, ["time"], "time")
    if (swept := _swept_voltages(table)) and not options.x:
        raise InputError(
            f"a voltage sweep of {listing(swept)}, not a decay; if it is, name the time with --x"
        )
    readings = _one_per_cell(reading_columns(table, options, times), options)
    lit = np.zeros(len(times[0].values), bool)
    for light in with_role(table, "light"):
        on = light.values > (np.nanmin(light.values) + np.nanmax(light.values)) / 2
        if on.any() and not on[-1]:
            lit[: np.flatnonzero(on)[-1]] = True
    found = []
    for cell, column in readings:
        time = axis_of(column, times, len(readings))
        y, unit = in_si(column, options, read_voltage(table, options))
        t_s = in_seconds(time, options)
        series = _series(table.where(~lit), cell, [time, column], t_s[~lit], y[~lit], unit)
        found.append(series.without_glitches())
    return found


def transfer_series(table: Table, options: ReadOptions) -> list[Series]:
    """x is the gate voltage. Of several drain voltages, the read voltage picks one."""
    for drain in with_role(table, "read"):
        if is_swept(drain) and drain not in named(table, options.x):
            drain_v, wanted_v = in_volts(drain), options.read_voltage_v
            chosen = np.isclose(drain_v, wanted_v or np.nan, rtol=0.02, atol=0)
            if not chosen.any():
                raise InputError(
                    f"{drain} runs from {np.nanmin(drain_v):g} V to {np.nanmax(drain_v):g} V, so "
                    "this is not one gate sweep; pick one of its values with --read-voltage"
                )
            table = table.where(chosen)
    gates = axis_columns(table, options, ["gate", "voltage"], "gate voltage")
    gates = [gate for gate in gates if is_swept(gate)] or gates
    columns = _without_magnitudes(reading_columns(table, options, gates))
    is_loop = len(columns) == 2 and re.search("back|rev|bwd|down", columns[1].heading.name)
    found = []
    for cell, column in [("", c) for c in columns] if is_loop else _one_per_cell(columns, options):
        gate = axis_of(column, gates, len(columns))
        y, unit = in_si(column, options, read_voltage(table, options))
        found.append(_series(table, cell, [gate, column], in_volts(gate, options.x_unit), y, unit))
    return [_there_and_back(*found)] if is_loop else found


def stdp_series(table: Table, options: ReadOptions) -> list[Series]:
    """x has two columns of signed intervals; the second is NaN for a pair."""
    firsts, seconds = with_role(table, "dt1"), with_role(table, "dt2")
    if len(options.x) == 2:
        firsts, seconds = named(table, options.x[:1]), named(table, options.x[1:])
    elif options.x or not (firsts and seconds):
        firsts, seconds = axis_columns(table, options, ["dt", "time"], "spike intervals"), []
    changes = named(table, options.y) or with_role(table, "dw")
    changes = changes or [c for c in with_role(table, None, "reading") if c not in firsts + seconds]
    if not changes:
        raise InputError(
            f"no column of weight change (dw) among {listing(table.columns)}; "
            "if there is one, name it with --y"
        )
    side_by_side = len(firsts) == len(changes) and not any(c.heading.cell for c in changes)
    found = []
    for cell, column in (
        [("", c) for c in changes] if side_by_side else _one_per_cell(changes, options)
    ):
        axes = [axis_of(column, given, len(changes)) for given in (firsts, seconds) if given]
        intervals = [in_seconds(axis, options) for axis in axes]
        x = np.column_stack([*intervals, np.full(len(column.values), np.nan)][:2])
        unit = unit_of(column, options.y_unit, "S")
        dw = column.values * (unit.scale if unit else 1)
        found.append(_series(table, cell, [*axes, column], x, dw, "arbitrary"))
    return found


def _series(
    table: Table,
    cell: str,
    columns: Sequence[Column],
    x: np.ndarray,
    y: np.ndarray,
    unit: str,
    more_labels: Sequence[np.ndarray] = (),
) -> Series:
    kept = np.isfinite(y) & np.isfinite(x if x.ndim == 1 else x[:, 0])
    if not kept.any():
        raise InputError(f"no row has a number in each of {listing(columns)}")
    labels = np.full(len(y), "")
    for words in [*(c.values for c in table.columns if c.heading.role == "label"), *more_labels]:
        if len(np.unique(words)) > max(len(words) / 2, 4):
            continue  # It numbers the rows, and groups none.
        # A label written once holds until the next, as under a merged cell.
        latest = np.maximum.accumulate(np.where(words != "", np.arange(len(words)), 0))
        labels = np.char.add(np.char.add(labels, "|"), words[latest])
    # A column that merely ends before the others has no gaps.
    gaps = int(np.sum(~kept[: np.flatnonzero(kept)[-1]]))
    return Series(table, cell, tuple(columns), x[kept], y[kept], unit, labels[kept], gaps)


def _without_magnitudes(columns: list[Column]) -> list[Column]:
    """Analysers save |Id| beside Id, for their logarithmic plots."""
    distinct: dict[bytes, Column] = {}
    for column in columns:
        distinct.setdefault(np.abs(column.values).tobytes(), column)
    return list(distinct.values())


def _there_and_back(there: Series, back: Series) -> Series:
    """The two directions of a sweep, saved side by side, perhaps against one list of voltages."""
    step = 1 if (there.x[-1] - there.x[0]) * (back.x[-1] - back.x[0]) < 0 else -1
    return replace(
        there,
        columns=there.columns + back.columns,
        x=np.append(there.x, back.x[::step]),
        y=np.append(there.y, back.y[::step]),
        labels=np.append(there.labels, back.labels[::step]),
        gaps=there.gaps + back.gaps,
    )


def _one_per_cell(columns: list[Column], options: ReadOptions) -> list[tuple[str, Column]]:
    if len(columns) == 1:
        return [(str(columns[0]) if options.y else "", columns[0])]
    cells = [column.heading.cell for column in columns]
    if options.y or (all(cells) and len(set(cells)) == len(cells)):
        return [(column.heading.cell or f"column {column.number}", column) for column in columns]
    raise InputError(
        f"the readings may be any of {listing(columns)}; name one with --y, or several as cells"
    )


def _unnamed_counter(table: Table, options: ReadOptions) -> list[Column]:
    """Columns of unknown meaning that count until they restart, or a first one like a clock."""
    unknown = [c for c in with_role(table, None) if c not in named(table, options.y)]

    def counts(column: Column) -> bool:
        values = column.values[np.isfinite(column.values)]
        steps = np.diff(values)
        if len(steps) < 2:
            return False
        if column is table.columns[0] and np.std(steps) < 0.02 * np.mean(steps):
            return True
        even = values[0] <= steps[0] > 0 and np.mean(steps == steps[0]) > 0.8
        return bool(even and np.all(values == values.round()))

    counters = [column for column in unknown if counts(column)]
    return counters if len(counters) < sum(column.numeric for column in table.columns) else []


def _pulse_numbers(counter: Column) -> np.ndarray:
    """A counter may run backwards for depression, so as to draw a closed loop."""
    numbers = counter.values.copy()
    known = np.isfinite(numbers)
    steps = np.diff(numbers[known])
    if len(steps) and np.all(steps < 0):
        raise InputError(
            f"{counter} only counts down, so the order of the pulses is unclear; "
            "number them upwards, in the order in which they were given"
        )
    if counter.heading.role == "time" or np.any(steps != steps.round()):
        steps = np.sign(steps)  # A clock, with one pulse to a row.
    falls = np.pad(steps < 0, 1)
    backwards = falls[1:-1] & (falls[:-2] | falls[2:])
    numbers[known] = np.cumsum(np.append(0, np.where(backwards, -steps, steps)))
    return numbers


def _swept_voltages(table: Table) -> list[Column]:
    voltages = with_role(table, *VOLTAGE_ROLES)
    return [column for column in voltages if is_swept(column) and _levels(column) > SWEEP_LEVELS]


def _levels(column: Column) -> int:
    values = column.values[np.isfinite(column.values)]
    return len(np.unique(np.round(50 * values / np.ptp(values))))


def _changes_sign_seldom(column: Column) -> bool:
    changes = np.count_nonzero(np.diff(np.sign(column.values)))
    return bool(
        np.nanmin(column.values) < 0 < np.nanmax(column.values) and changes < len(column.values) / 5
    )


def _require_one_quantity(found: list[Series]) -> None:
    """Cycles of one cell overlap. Columns that do not are different things."""
    for cell in dict.fromkeys(series.cell for series in found):
        spans = sorted((np.ptp(s.y), s.y.min(), s.y.max()) for s in found if s.cell == cell)
        for (small, low, high), (large, bottom, top) in pairwise(spans):
            if large > 12 * small or max(low, bottom) - min(high, top) > large:
                columns = [series.columns[-1] for series in found]
                raise InputError(
                    f"{listing(columns)} do not look like curves of one device; "
                    "name the readings with --y"
                )
