"""Reading files into groups of series, one for each cell, and fitting each group on its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from trispike.lab.curves.idle import MIN_RAMP_READINGS
from trispike.lab.curves.result import Fit, FlatError
from trispike.lab.fitting.cell import Cell
from trispike.lab.measurements.columns import by_cell
from trispike.lab.measurements.options import ReadOptions, is_named, picked_ranges
from trispike.lab.measurements.series import LeftOut, Series
from trispike.support.errors import InputError
from trispike.support.tables.table import Table, read_tables

Given = TypeVar("Given")
Made = TypeVar("Made")
Group = list[Series]
"""The series of one cell."""
Source = Path | Table
Select = Callable[[Table, ReadOptions], list[Series]]
BY_NAME = "named by --leave-out"
UNPICKED = "outside --rows"


def read_groups(
    sources: Sequence[Source], options: ReadOptions, select: Select
) -> tuple[list[Group], list[Cell]]:
    """The series of each cell of each table; and the cells that the user has left out."""
    groups: list[Group] = []
    unwanted: list[Cell] = []
    paths = [source.path if isinstance(source, Table) else source for source in sources]
    for source, ranges in zip(sources, picked_ranges(options.rows, paths), strict=True):
        if isinstance(source, Table):
            tables = [source]
        else:
            tables = read_tables(source, options.sheet, options.encoding)
        _require_rows(tables, ranges)
        for table in tables:
            with _table_named(table):
                is_wide = len(table.columns) > 2 * MIN_RAMP_READINGS
                if is_wide and len(table.lines) < MIN_RAMP_READINGS - 1:
                    raise InputError("the readings run along the rows; save each curve as a column")
                parts = by_cell(table)
            for part in parts:
                picked = _are_picked(part, ranges)
                if not picked.any() or _is_left_out(part, "", options):
                    unwanted.append(_unread(part, BY_NAME if picked.any() else UNPICKED))
                    continue
                with _table_named(part):
                    found = select(part.where(picked), options)
                found = [series.noting_rows(UNPICKED, part, ~picked) for series in found]
                for cell in dict.fromkeys(series.cell for series in found):
                    group = [series for series in found if series.cell == cell]
                    if _is_left_out(part, cell, options):
                        unwanted.append(unfitted(group, BY_NAME))
                    else:
                        groups.append(group)
    if not groups:
        raise InputError("--leave-out leaves no cell to fit")
    return groups, unwanted


def try_each(
    cells: Sequence[Given], step: Callable[[Given], Made], series_of: Callable[[Given], Group]
) -> tuple[list[Made], list[Cell]]:
    """What the step makes of each cell, and the cells on which it fails.

    A failure ends the command, with two exceptions: a flat cell beside cells that work, and a
    cell in a file of which other cells work, as long as most cells do.
    """
    made, paths, failures = [], [], []
    for cell in cells:
        try:
            made.append(step(cell))
            paths.append(series_of(cell)[0].table.path)
        except InputError as error:
            failures.append((series_of(cell), error))
    for group, cause in failures:
        is_minority = len(made) > len(failures) and group[0].table.path in paths
        if not (is_minority or (made and isinstance(cause, FlatError))):
            way_out = "; --leave-out NAME fits the other cells" if made else ""
            with naming_files(group, bool(group[0].cell)):
                raise InputError(f"{cause}{way_out}")
    return made, [unfitted(group, f"the cell has no fit ({cause})") for group, cause in failures]


def joined(group: Group) -> tuple[np.ndarray, np.ndarray]:
    """The x and the y of all the series, one after the other."""
    return np.concatenate([s.x for s in group]), np.concatenate([s.y for s in group])


def unfitted(group: Group, reason: str) -> Cell:
    return Cell([series.noting({reason: np.arange(len(series.y))}) for series in group], [])


def noting(group: Group, left_out: Mapping[str, np.ndarray]) -> Group:
    """`Series.noting` for a whole group. The places count through its series, one by one."""
    noted, start = [], 0
    for series in group:
        end = start + len(series.y)
        own = {why: at[(at >= start) & (at < end)] - start for why, at in left_out.items()}
        noted.append(series.noting(own))
        start = end
    return noted


def with_unit(fit: Fit, group: Group) -> Fit:
    if len({series.unit for series in group}) > 1:
        raise InputError("only some of the readings have a unit; give all of them one")
    return replace(fit, values={"unit": group[0].unit, **fit.values})


@contextmanager
def naming_files(group: Sequence[Series], with_column: bool = False) -> Iterator[None]:
    """Puts the files before the message of a fit, which sees only numbers."""
    try:
        yield
    except InputError as error:
        tables = " and ".join(dict.fromkeys(str(series.table) for series in group))
        column = f", {group[0].columns[-1]}" if with_column else ""
        raise InputError(f"{tables}{column}: {error}") from None


@contextmanager
def _table_named(table: Table) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{table}: {error}") from None


def answers_to(name: str, table: Table, cell: str) -> bool:
    return is_named(name, [table.part, *table.part.split(", "), cell.strip("'")], table.path)


def _is_left_out(table: Table, cell: str, options: ReadOptions) -> bool:
    return any(answers_to(name, table, cell) for name in options.leave_out)


def _are_picked(table: Table, ranges: Sequence[tuple[float, float]]) -> np.ndarray:
    within = [(table.lines >= first) & (table.lines <= last) for first, last in ranges]
    return np.any(within, axis=0) if ranges else np.ones(len(table.lines), bool)


def _require_rows(tables: Sequence[Table], ranges: Sequence[tuple[float, float]]) -> None:
    for lines in ranges:
        if not any(_are_picked(table, [lines]).any() for table in tables):
            first, last = min(t.lines[0] for t in tables), max(t.lines[-1] for t in tables)
            raise InputError(
                f"{tables[0].path}: --rows {lines[0]}-{lines[1] if lines[1] < np.inf else ''} "
                f"picks no reading; they are on lines {first}-{last}"
            )


def _unread(table: Table, reason: str) -> Cell:
    """A table that is left out may be of any kind, so its columns are not even chosen."""
    column = next((c for c in reversed(table.columns) if c.numeric), table.columns[-1])
    nothing = np.zeros(0, int)
    whole = LeftOut(reason, None, table.lines, np.full(len(table.lines), np.nan))
    return Cell(
        [Series(table, "", (column,), nothing, nothing, nothing, "", nothing, (whole,))], []
    )
