"""The gate sweeps that a table holds."""

import re

import numpy as np

from trispike.lab.measurements.columns import (
    axis_columns,
    axis_of,
    in_si,
    in_volts,
    named,
    read_voltage,
    reading_columns,
    varies,
    with_role,
)
from trispike.lab.measurements.options import ReadOptions
from trispike.lab.measurements.series import Series, make_series, one_per_cell, with_derived
from trispike.support.errors import InputError
from trispike.support.tables.table import Table

SAME_DRAIN_VOLTAGE = 0.02
"""A measured drain voltage is within this fraction of the one that was set."""


def transfer_series(table: Table, options: ReadOptions) -> list[Series]:
    """x is the gate voltage. A cell has two series if its two directions stand side by side."""
    chosen = _at_one_drain_voltage(table, options)
    part = table.where(chosen)
    gates = axis_columns(part, options, ["gate", "voltage"], "gate voltage")
    gates = [gate for gate in gates if varies(gate)] or gates
    columns, derived = reading_columns(part, options, gates)
    is_loop = len(columns) == 2 and re.search("back|rev|bwd|down", columns[1].heading.name)
    cells = [("", c) for c in columns] if is_loop else one_per_cell(columns, options)
    found = []
    for cell, column in cells:
        gate = axis_of(column, gates, columns)
        y, unit = in_si(column, options, read_voltage(part, options))
        series = make_series(part, cell, [gate, column], in_volts(gate, options.x_unit), y, unit)
        found.append(series.noting_rows("at another drain voltage", table, ~chosen))
    if is_loop:
        there, back = found
        # Both may be listed against one column of voltages.
        if (there.x[-1] - there.x[0]) * (back.x[-1] - back.x[0]) >= 0:
            found[1] = back.only(np.arange(len(back.x))[::-1])
    return with_derived(found, part, derived)


def _at_one_drain_voltage(table: Table, options: ReadOptions) -> np.ndarray:
    """Marks the rows to fit. Where there are several drain voltages, --read-voltage picks one."""
    chosen = np.ones(len(table.lines), bool)
    for drain in with_role(table, "read"):
        if varies(drain) and drain not in named(table, options.x):
            drain_v = in_volts(drain)
            chosen &= np.isclose(
                drain_v, options.read_voltage_v or np.nan, rtol=SAME_DRAIN_VOLTAGE, atol=0
            )
            if not chosen.any():
                raise InputError(
                    f"{drain} runs from {np.nanmin(drain_v):g} V to {np.nanmax(drain_v):g} V, so "
                    "this is not one gate sweep; pick one of its values with --read-voltage"
                )
    return chosen
