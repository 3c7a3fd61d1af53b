"""The paired-pulse indices that a table holds."""

import re

import numpy as np

from trispike.lab.measurements.columns import (
    axis_columns,
    axis_of,
    in_seconds,
    listing,
    reading_columns,
    unit_of,
)
from trispike.lab.measurements.options import ReadOptions
from trispike.lab.measurements.series import Series, make_series, one_per_cell, with_derived
from trispike.support.errors import InputError
from trispike.support.tables.table import Column, Table

INDEX_NAME = re.compile(r".*(pp[frd]|facilit|pairedpulse|a2a1).*|ratio|index")
RESPONSE_NAME = re.compile(r"(?:a|i|g|[ei]?psc|peak|amplitude|response)([12])")
INDEX_KINDS = (("dw",), (None,))
LARGEST_RATIO = 10.0
"""An index without a unit that is mostly above this is in percent."""


def ppf_series(table: Table, options: ReadOptions) -> list[Series]:
    """A series for each cell: the index as a fraction, against the interval in rising order."""
    intervals = axis_columns(table, options, ["dt", "time"], "intervals")
    others = [column for column in table.columns if column.numeric and column not in intervals]
    indices = [column for column in others if _is_index(column)]
    responses: dict[str, Column] = {}
    for column in others:
        if match := RESPONSE_NAME.fullmatch(column.heading.name):
            responses[match[1]] = column
    derived: dict[Column, str] = {}
    if not (options.y or indices) and len(responses) == 2:
        ratio = _sizes(responses["2"], options) / _sizes(responses["1"], options)
        used = [intervals[0], responses["1"], responses["2"]]
        return [_series(table, "", used, ratio, options)]
    if options.y or not indices:
        what = "the paired-pulse index, nor two responses A1 and A2,"
        indices, derived = reading_columns(table, options, intervals, INDEX_KINDS, what)

    found = []
    for cell, column in one_per_cell(indices, options):
        unit = unit_of(column, options.y_unit)
        if unit is not None and unit.symbol != "%":
            raise InputError(
                f"{column} is in {unit.symbol}, but the index is a ratio or in percent; or give "
                "the two responses in columns headed A1 and A2"
            )
        is_bare_percent = unit is None and np.nanmedian(np.abs(column.values)) > LARGEST_RATIO
        index = column.values * (0.01 if unit or is_bare_percent else 1)
        series = _series(table, cell, [axis_of(column, intervals, indices), column], index, options)
        found.append(
            series.with_note(f"{column} is taken as percent") if is_bare_percent else series
        )
    return with_derived(found, table, derived)


def _is_index(column: Column) -> bool:
    heading = column.heading
    return bool(INDEX_NAME.fullmatch(heading.name)) and heading.role != "spread"


def _sizes(response: Column, options: ReadOptions) -> np.ndarray:
    """The response in SI units, since A1 and A2 may differ in theirs. A zero counts as a gap."""
    unit = unit_of(response, options.y_unit, "S")
    return np.where(response.values != 0, response.values, np.nan) * (unit.scale if unit else 1)


def _series(
    table: Table, cell: str, columns: list[Column], index: np.ndarray, options: ReadOptions
) -> Series:
    series = make_series(table, cell, columns, in_seconds(columns[0], options), index, "arbitrary")
    if series.x.min() < 0:
        raise InputError(f"{listing(columns[:1])} has negative intervals; try `fit stdp`")
    return series.only(np.argsort(series.x, kind="stable"))
