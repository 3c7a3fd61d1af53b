"""Users' tables with one value for each cell: weights, targets or measured conductances."""

from pathlib import Path

import numpy as np

from trispike.model.array.section import ArraySection
from trispike.model.errors import InputError
from trispike.tasks.measurements.columns import ReadOptions, in_si, with_role
from trispike.tasks.measurements.table import Column, Table, read_tables


def read_cells(
    path: Path, section: ArraySection, unit: str | None = None
) -> tuple[np.ndarray, bool]:
    """The values by [row, column], NaN where one is missing, and whether they are siemens.

    The table is a matrix, or a list with the columns `row` and `column`, as `array scan` writes.
    """
    tables = read_tables(path)
    if len(tables) > 1:
        raise InputError(f"{path} holds {len(tables)} tables; keep one")
    (table,) = tables
    options = ReadOptions(y_unit=unit, read_voltage_v=None)
    places = {c.heading.name[:3]: c for c in table.columns if c.heading.role == "cell"}
    try:
        if {"row", "col"} <= places.keys() and not _is_matrix(table, section):
            return _listed(table, places["row"], places["col"], section, options)
        return _matrix(table, section, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_matrix(table: Table, section: ArraySection) -> bool:
    return len(table.columns) >= section.columns and len(table.columns[0].values) <= section.rows


def _values(column: Column, section: ArraySection, options: ReadOptions) -> tuple[np.ndarray, bool]:
    values, symbol = in_si(column, options, section.read_v)
    return values, symbol == "S"


def _listed(
    table: Table, rows: Column, columns: Column, section: ArraySection, options: ReadOptions
) -> tuple[np.ndarray, bool]:
    roles = ("conductance", "resistance", "current", "dw", "reading", None)
    found = next(filter(None, (with_role(table, role) for role in roles)), [])
    if len(found) != 1:
        raise InputError("beside row and column, it needs one column of weights or conductances")
    try:
        places = np.array(
            [np.char.replace(c.values, ",", ".").astype(float) for c in (rows, columns)]
        )
    except ValueError:
        raise InputError("row and column must be numbers") from None
    places -= places.min() == 1  # counted from 1
    wanted = [(row, column) for row in range(section.rows) for column in range(section.columns)]
    if sorted(zip(*places.tolist(), strict=True)) != wanted:
        raise InputError(f"it must list each of the {section.rows}x{section.columns} cells once")
    values, is_siemens = _values(found[0], section, options)
    return values[np.lexsort(places[::-1])].reshape(section.rows, section.columns), is_siemens


def _matrix(table: Table, section: ArraySection, options: ReadOptions) -> tuple[np.ndarray, bool]:
    columns = [column for column in table.columns if column.numeric]
    read = [_values(column, section, options) for column in columns]
    values = np.array([column for column, _ in read]).T.reshape(-1, max(1, len(columns)))

    def counts(line: np.ndarray) -> bool:
        return line[0] in (0, 1) and bool(np.all(np.diff(line) == 1))

    # Spreadsheets and data frames number the lines along the top and the side.
    top = int(len(values) == section.rows + 1 and counts(_plain(columns)[0, -section.columns :]))
    side = int(len(columns) == section.columns + 1 and counts(_plain(columns)[top:, 0]))
    values = values[top:, side:]
    if values.shape != (section.rows, section.columns):
        raise InputError(
            f"the table is {values.shape[0]}x{values.shape[1]}, "
            f"but the array is {section.rows}x{section.columns}"
        )
    units = {is_siemens for _, is_siemens in read[side:]}
    if len(units) > 1:
        raise InputError("only some of its columns have a unit")
    return values, units.pop()


def _plain(columns: list[Column]) -> np.ndarray:
    return np.array([column.values for column in columns]).T
