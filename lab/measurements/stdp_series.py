"""The timing windows that a table holds."""

import numpy as np

from trispike.lab.measurements.columns import (
    axis_columns,
    axis_of,
    in_seconds,
    named,
    reading_columns,
    unit_of,
    with_role,
)
from trispike.lab.measurements.options import ReadOptions
from trispike.lab.measurements.remarks import stated_dt_sign
from trispike.lab.measurements.series import Series, make_series, one_per_cell, with_derived
from trispike.support.errors import InputError
from trispike.support.tables.table import Column, Table

CHANGE_KINDS = (("dw",), ("reading", None), (None,))
LARGEST_FRACTION = 5.0
"""Changes that all stay below this, under a heading in percent, may be fractions."""


def stdp_series(table: Table, options: ReadOptions) -> list[Series]:
    """x has two columns of intervals, signed as t_post - t_pre; the second is NaN for a pair."""
    firsts, seconds = with_role(table, "dt1"), with_role(table, "dt2")
    if len(options.x) == 2:
        firsts, seconds = named(table, options.x[:1]), named(table, options.x[1:])
    elif options.x or not (firsts and seconds):
        firsts, seconds = axis_columns(table, options, ["dt", "time"], "spike intervals"), []
    taken = firsts + seconds + _absolute_changes(table)
    changes, derived = reading_columns(table, options, taken, CHANGE_KINDS, "weight change (dw)")
    side_by_side = len(firsts) == len(changes) and not any(c.heading.cell for c in changes)
    # Branches that stand side by side, each with its own intervals, are of one cell.
    cells = [("", c) for c in changes] if side_by_side else one_per_cell(changes, options)
    found = []
    for cell, column in cells:
        axes = [axis_of(column, given, changes) for given in (firsts, seconds) if given]
        signs = [_dt_sign(table, axis, firsts + seconds, options) for axis in axes]
        intervals = [
            sign * in_seconds(axis, options) for sign, axis in zip(signs, axes, strict=True)
        ]
        if len(intervals) == 1:
            intervals.append(np.full(len(column.values), np.nan))
        x = np.column_stack(intervals)
        dw = _fractions(table, column, options)
        series = make_series(table, cell, [*axes, column], x, dw, "arbitrary")
        if min(signs) < 0:
            series = series.with_note("the file's dt is t_pre - t_post, so its sign is reversed")
        found.append(series)
    return with_derived(found, table, derived)


def _absolute_changes(table: Table) -> list[Column]:
    """The changes in siemens or amperes, where the table has the relative change too."""
    changes = with_role(table, "dw")
    absolute = [c for c in changes if c.heading.unit and c.heading.unit.symbol != "%"]
    return absolute if len(absolute) < len(changes) else []


def _dt_sign(table: Table, axis: Column, axes: list[Column], options: ReadOptions) -> int:
    # Another axis may well be headed with the opposite difference.
    others = {other.heading.text for other in axes} - {axis.heading.text}
    remarks = [remark for remark in table.remarks if remark not in others]
    sign = options.dt_sign or stated_dt_sign(remarks)
    if sign is None and axis.heading.name == "prepost" and np.nanmin(axis.values) < 0:
        raise InputError(
            f"{axis} may be t_pre - t_post, or the time from pre to post; "
            "pass --dt pre-post for the first or --dt post-pre for the second"
        )
    return sign or 1


def _fractions(table: Table, column: Column, options: ReadOptions) -> np.ndarray:
    unit = unit_of(column, options.y_unit, "S")
    is_percent = unit is not None and unit.symbol == "%" and options.y_unit is None
    if is_percent and table.hides_percent and np.nanmax(np.abs(column.values)) < LARGEST_FRACTION:
        raise InputError(
            f"{column} holds small numbers, and this format hides whether 0.6 is shown as 60%; "
            "save the workbook as .xlsx, or pass --y-unit % if 0.6 means 0.6%"
        )
    return column.values * (unit.scale if unit else 1)
