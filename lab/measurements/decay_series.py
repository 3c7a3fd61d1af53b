"""The decays that a table holds."""

import numpy as np

from trispike.lab.measurements.bias import VOLTAGE_ROLES, is_sweep, last_rest
from trispike.lab.measurements.columns import (
    READING_KINDS,
    axis_columns,
    axis_of,
    in_seconds,
    in_si,
    listing,
    read_voltage,
    reading_columns,
    with_role,
)
from trispike.lab.measurements.options import ReadOptions
from trispike.lab.measurements.series import (
    Series,
    as_magnitudes,
    make_series,
    one_per_cell,
    with_derived,
    without_padding,
)
from trispike.support.errors import InputError
from trispike.support.tables.table import Table


def decay_series(table: Table, options: ReadOptions) -> list[Series]:
    """A series against time for each cell.

    Only the rows after the last stimulus count, where a column shows it.
    """
    times = axis_columns(table, options, ["time", "dt"], "time")
    voltages = with_role(table, *VOLTAGE_ROLES)
    swept = list(filter(is_sweep, voltages))
    if swept and not options.x:
        raise InputError(
            f"a voltage sweep of {listing(swept)}, not a decay; if it is, name the time with --x"
        )
    # Against intervals, a ratio such as the paired-pulse one is the result, and currents its parts.
    kinds = [("dw",), *READING_KINDS] if times[0].heading.role == "dt" else READING_KINDS
    readings, derived = reading_columns(table, options, times, kinds)
    if not options.x and times[0].heading.role == "dt" and np.nanmin(times[0].values) < 0:
        raise InputError("changes against signed intervals, not a decay; try `fit stdp`")

    unused = {"before the light last goes off": _before_dark(table)}
    stepped_v = None
    for voltage in voltages:
        if rest := last_rest(voltage, readings[0], options.read_voltage_v):
            at_rest, level_v = rest
            unused[f"outside the last stretch with {voltage} at {level_v:.3g} V"] = ~at_rest
            if voltage.heading.role != "gate" and level_v:
                stepped_v = level_v
    kept = ~np.any(list(unused.values()), axis=0)
    if not kept.any():
        raise InputError("no row is both dark and at the read voltage; pick the decay with --rows")
    part = table.where(kept)
    read_v = read_voltage(part, options) or stepped_v

    found = []
    for cell, column in one_per_cell(readings, options):
        time = axis_of(column, times, readings).where(kept)
        column = column.where(kept)
        y, unit = in_si(column, options, read_v)
        series = as_magnitudes(
            make_series(part, cell, [time, column], in_seconds(time, options), y, unit)
        )
        if time.heading.role == "dt":  # Intervals may be tried in any order.
            series = series.only(np.argsort(series.x, kind="stable"))
        series = without_padding(series, options)
        is_listed = np.zeros(len(kept), bool)
        for reason, marked in unused.items():
            series = series.noting_rows(reason, table, marked & ~is_listed)
            is_listed |= marked
        found.append(series)
    return with_derived(found, table, derived)


def _before_dark(table: Table) -> np.ndarray:
    marked = np.zeros(len(table.lines), bool)
    for light in with_role(table, "light"):
        on = light.values > (np.nanmin(light.values) + np.nanmax(light.values)) / 2
        if on.any() and not on[-1]:
            marked[: np.flatnonzero(on)[-1]] = True
    return marked
