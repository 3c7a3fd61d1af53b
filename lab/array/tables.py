"""Users' tables with one value for each cell: weights, targets or measured conductances."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.lab.array.cell_labels import COLUMN, ROW, axis_named, read_labels
from trispike.lab.array.cell_matrix import read_matrix
from trispike.lab.array.cell_units import PHYSICAL_ROLES, Statements, in_si
from trispike.lab.array.sheet import (
    Entry,
    Grid,
    columns_under,
    is_aside,
    is_quantity,
    is_unit_row,
    opened_grid,
    strict_heading,
    text_of,
    uncommented,
    with_units,
)
from trispike.model.array.section import ArraySection
from trispike.support.errors import InputError
from trispike.support.tables.headers import Heading, read_heading
from trispike.support.tables.numbers import Row

MAX_FILE_LINES = 1000
# What `scan` and `program` write beside a conductance.
SCAN_NAMES = ("raw", "rawdark")
RESULT_NAMES = ("target", "error", "status", "calibrated")
CONDITION_ROLES = ("time", "spread", "read", "leak", "cell")


class CellTable(NamedTuple):
    values: np.ndarray
    """[row, column]"""
    is_siemens: bool
    is_scan: bool = False
    """Trispike read them from an array, as it does for a backup."""
    is_calibrated: bool | None = None
    """What the column `calibrated` of such a file says, if it has one."""


def read_cells(path: Path, section: ArraySection, unit: str | None = None) -> CellTable:
    """A matrix, or a list with the columns `row` and `column`, as `array scan` writes."""
    said = Statements()
    if unit is not None:
        said.add_option(unit)
    with opened_grid(path) as grid:
        if len(grid.rows) + len(grid.comments) > MAX_FILE_LINES:
            raise InputError(f"has over {MAX_FILE_LINES:,} lines, for {section.cell_count} cells")
        marked = [(line, uncommented(cells)) for line, cells in grid.comments]
        header = next((row for row in grid.rows + marked if _place_columns(row[1])), None)
        if header:
            return _listed(grid, header, section, said)
        values, units = read_matrix(grid, (section.rows, section.columns), said)
        found, is_siemens = in_si(values.ravel(), units, said, section.read_v)
        return CellTable(found.reshape(values.shape), is_siemens)


def given_cells(values: np.ndarray, section: ArraySection, unit: str | None = None) -> CellTable:
    """As `read_cells`, for a NumPy array. Without `unit` it is read as a matrix without one."""
    if values.shape != (section.rows, section.columns):
        raise InputError(
            f"the targets have the shape {values.shape}, but the array has {section.rows} rows "
            f"and {section.columns} columns"
        )
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError("each cell's target must be a finite number")
    said = Statements()
    if unit is not None:
        said.add_option(unit)
    flat = values.astype(float).ravel()
    found, is_siemens = in_si(flat, [()] * len(flat), said, section.read_v)
    return CellTable(found.reshape(values.shape), is_siemens)


def _place_columns(header: list[str]) -> dict[str, str]:
    """The headings of a list's rows and columns, if this is the header of a list."""
    short = [text for text in header if len(text.split()) <= 2 and not any(map(str.isdigit, text))]
    named = [(axis_named(text), text) for text in short if not read_heading(text[:100]).unit]
    axes = sorted(axis for axis, _ in named if axis)
    is_list = axes == [COLUMN, ROW] and len(list(filter(None, header))) > 2
    # In "row, A, B, C" the C is a label.
    is_matrix = any(map(is_quantity, header)) or read_labels(list(filter(None, header))[1:])
    return {axis: text for axis, text in named if axis} if is_list and not is_matrix else {}


def _listed(grid: Grid, header_row: Row, section: ArraySection, said: Statements) -> CellTable:
    start, header = header_row
    places = _place_columns(header)
    below = [row for row in grid.rows if row[0] > start and row[1] != header]
    around = [row for row in grid.rows + grid.comments if row not in below and row[0] != start]
    if below and is_unit_row(below[0][1]):
        units = below.pop(0)[1]
        header = [
            name if name in places.values() else joined
            for name, joined in zip(header, with_units(header, units), strict=True)
        ]
    body = [row for row in below if any(map(is_quantity, row[1]))]
    for _, cells in around + [row for row in below if row not in body]:
        if cells != header_row[1]:
            said.add_title(text_of(cells))
    if not body:
        raise InputError("has no cells below its header")
    columns = columns_under(header, body)
    order = _order({axis: dict(columns)[text] for axis, text in places.items()}, section)
    others = [(read_heading(text), cells) for text, cells in columns if text not in places.values()]
    is_scan = set(SCAN_NAMES) <= {heading.name for heading, _ in others}
    heading, entries = _value_column(others, is_scan)
    said.add_heading(strict_heading(heading.text))
    values, own_units = grid.quantities(entries, repr(heading.text), "S")
    read_v = _read_voltages(grid, others, section) if heading.role != "conductance" else 1.0
    found, is_siemens = in_si(values, [(heading.unit, own) for own in own_units], said, read_v)
    is_calibrated = None
    if marks := next((cells for each, cells in others if each.name == "calibrated"), None):
        _, first_mark = marks[0]
        is_calibrated = first_mark.lower() == "yes"
    in_order = found[order].reshape(section.rows, section.columns)
    return CellTable(in_order, is_siemens, is_scan, is_calibrated)


def _order(places: dict[str, list[Entry]], section: ArraySection) -> np.ndarray:
    """Where in the list each cell is, row after row."""
    rows, columns = (read_labels([text for _, text in places[axis]]) for axis in (ROW, COLUMN))
    wanted = list(np.ndindex(section.rows, section.columns))
    if not (rows and columns and sorted(zip(rows.places, columns.places, strict=True)) == wanted):
        raise InputError(
            f"it must list each of the {section.rows}x{section.columns} cells once, with rows and "
            f"columns counted from 0 or from 1; it has {len(places[ROW])} lines"
        )
    if rows.axis == COLUMN or columns.axis == ROW:
        raise InputError("its rows are labelled as columns, or its columns as rows")
    return np.lexsort((columns.places, rows.places))


def _value_column(
    columns: list[tuple[Heading, list[Entry]]], is_scan: bool
) -> tuple[Heading, list[Entry]]:
    def is_beside(heading: Heading, entries: list[Entry]) -> bool:
        if is_scan and heading.name in SCAN_NAMES + RESULT_NAMES:
            return True
        is_condition = heading.role in CONDITION_ROLES or heading.name.startswith("temp")
        return is_condition or is_aside(heading, entries)

    found = [column for column in columns if not is_beside(*column)]
    roles = [heading.role for heading, _ in found]
    if found and len(set(roles)) == len(roles) and set(roles) <= set(PHYSICAL_ROLES):
        # One reading in several forms, of which the most direct is taken.
        return min(found, key=lambda column: PHYSICAL_ROLES.index(column[0].role or ""))
    if len(found) != 1:
        names = ", ".join(repr(heading.text[:30]) for heading, _ in found[:8]) or "none"
        raise InputError(
            "beside row and column, it needs one column of weights or conductances, with any "
            f"unit in its heading, but has {names}; delete the others, or head them 'note'"
        )
    heading = found[0][0]
    if heading.role not in (*PHYSICAL_ROLES, "dw", "reading", None):
        raise InputError(f"{heading.text!r} is no column of weights or conductances")
    return found[0]


def _read_voltages(
    grid: Grid, columns: list[tuple[Heading, list[Entry]]], section: ArraySection
) -> np.ndarray | float:
    for heading, entries in columns:
        if heading.role == "read":
            volts, own_units = grid.quantities(entries, repr(heading.text), "V")
            units = [own or strict_heading(heading.text).unit for own in own_units]
            return volts * [unit.scale if unit else 1 for unit in units]
    return section.read_v
