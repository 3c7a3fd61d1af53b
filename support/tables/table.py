"""Finding the table among a sheet's rows: its header, its data and what surrounds them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from trispike.support.errors import InputError
from trispike.support.tables.blocks import (
    MIN_DATA_ROWS,
    footer_start,
    is_comment,
    stacked_tables,
)
from trispike.support.tables.headers import Heading, is_unit, read_heading
from trispike.support.tables.numbers import Row, decimal_mark, is_number, is_text, to_numbers
from trispike.support.tables.rows import read_sheets
from trispike.support.tables.sheet import Sheet, require_size

MAX_PREAMBLE_ROWS = 2000
MAX_HEADER_ROWS = 3  # the groups, the names and the units
JUDGED_CELLS = 200  # of a column, to tell whether it holds numbers or words


@dataclass(frozen=True, eq=False)
class Column:
    number: int
    """Counted from 1."""
    heading: Heading
    values: np.ndarray
    """Floats with NaN for gaps, or strings."""
    failed: np.ndarray | None = None
    """Marks the gaps that are not empty, but hold such as #REF!, NaN or an overflow."""

    @property
    def numeric(self) -> bool:
        return self.values.dtype.kind == "f"

    def where(self, rows: np.ndarray) -> "Column":
        failed = None if self.failed is None else self.failed[rows]
        return replace(self, values=self.values[rows], failed=failed)

    def __str__(self) -> str:
        return repr(self.heading.text) if self.heading.text else f"column {self.number}"


@dataclass(frozen=True)
class Table:
    path: Path
    part: str
    """The sheet, record or cell, if the file holds several."""
    columns: list[Column]
    lines: np.ndarray
    """Each row's line in the file, counted from 1."""
    titles: tuple[str, ...] = ()
    """The lines above the header, or above the data if there is none, with spaces between cells."""
    footer: tuple[tuple[int, str], ...] = ()
    """The lines below the data, each with its number."""
    comments: tuple[str, ...] = ()
    """The comment lines amid the data, and the notes beside it."""
    hides_percent: bool = False
    """Whether a cell shown as 60% may have been read as 0.6."""

    @property
    def remarks(self) -> list[str]:
        """All that the file says in words about this table."""
        headings = [column.heading.text for column in self.columns]
        return [*self.titles, *headings, *self.comments, *(text for _, text in self.footer)]

    def where(self, rows: np.ndarray, part: str = "") -> "Table":
        columns = [column.where(rows) for column in self.columns]
        part = ", ".join(filter(None, (self.part, part)))
        return replace(self, part=part, columns=columns, lines=self.lines[rows])

    def __str__(self) -> str:
        return f"{self.path} ({self.part})" if self.part else str(self.path)


def read_tables(path: Path, sheet: str | None = None, encoding: str | None = None) -> list[Table]:
    """Every table in the file, or in one `sheet` of a workbook."""
    tables = []
    source = str(path)
    try:
        for found in read_sheets(path, sheet, encoding):
            blocks = stacked_tables(found.rows)
            for number, rows in enumerate(blocks, 1):
                which = f"table {number}" if len(blocks) > 1 else ""
                part = ", ".join(filter(None, (found.part, which)))
                source = f"{path} ({part})" if part else str(path)
                tables.append(_table(path, replace(found, part=part, rows=rows)))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return tables


def _table(path: Path, sheet: Sheet) -> Table:
    end = footer_start(sheet.rows)
    start = _data_start(sheet.rows[: min(end, MAX_PREAMBLE_ROWS)])
    while not any(map(is_number, sheet.rows[end - 1][1])):
        end -= 1
    above = [cells for _, cells in sheet.rows[:start]]
    below = sheet.rows[start:end]
    comments = tuple(_joined(cells) for _, cells in below if is_comment(cells))
    if comments:
        below = [row for row in below if not is_comment(row[1])]
    # A header may be repeated further down.
    header = [cells for cells in above[-MAX_HEADER_ROWS:] if any(map(is_text, cells))]
    body = [row for row in below if row[1] not in header]
    if not body:
        raise InputError("holds no table of numbers")
    body, titles = _without_titles(body, above)
    lines = [line for line, _ in body]
    by_column = _transposed(body)
    filled = [index for index, cells in enumerate(by_column) if any(cells)]
    mark = decimal_mark(chain.from_iterable(by_column))
    side_notes = _side_notes(by_column, filled)
    filled = [index for index in filled if index not in side_notes]
    if side_notes:
        comments += tuple(filter(None, (_joined(cells[side_notes[0] :]) for _, cells in body)))
    names, header_rows = _names(above, filled, lines[0], has_points=mark == ".")
    if mark is None and sheet.semicolons and any("," in cell for cell in chain(*by_column)):
        mark = ","

    columns = [
        _column(index + 1, names.get(index, ""), by_column[index], lines, mark) for index in filled
    ]
    if len(set(titles)) > 1:  # the blocks' titles become a column of labels
        are_cells = all(read_heading(title).cell for title in set(titles))
        heading = read_heading("cell" if are_cells else "kind")
        columns.append(Column(len(by_column) + 1, heading, np.array(titles)))
    return Table(
        path=path,
        part=sheet.part,
        columns=_without_letter_units(columns),
        lines=np.array(lines),
        titles=tuple(map(_joined, above[: len(above) - header_rows])),
        footer=tuple((line, _joined(cells)) for line, cells in sheet.rows[end:]),
        comments=comments,
        hides_percent=sheet.hides_percent,
    )


def _transposed(body: list[Row]) -> list[tuple[str, ...]]:
    """The cells of each column. A short row is filled up with empty ones."""
    width = max(len(cells) for _, cells in body)
    require_size(len(body), width)
    return [
        tuple([cells[index] if index < len(cells) else "" for _, cells in body])
        for index in range(width)
    ]


def _joined(cells: list[str]) -> str:
    return " ".join(filter(None, cells))


def _column(
    number: int, name: str, cells: tuple[str, ...], lines: list[int], mark: str | None
) -> Column:
    heading = read_heading(name)
    sample = [cell for cell in cells[:: max(len(cells) // JUDGED_CELLS, 1)] if cell]
    sample = sample or [cell for cell in cells if cell]
    if heading.role in ("cell", "label") or sum(map(is_text, sample)) > len(sample) / 2:
        return Column(number, heading, np.array(cells))
    values = to_numbers(cells, lines, mark)
    if "%" in "".join(cells) and (heading.unit is None or heading.unit.symbol != "%"):
        # Beside cells in percent, and under no such unit, a bare number is a fraction.
        values *= [1 if cell.endswith("%") else 100 for cell in cells]
        heading = read_heading(f"{name} (%)")
    failed = np.isnan(values)
    failed[failed] = [bool(cells[row]) for row in np.flatnonzero(failed)]
    return Column(number, heading, values, failed)


def _side_notes(by_column: list[tuple[str, ...]], filled: list[int]) -> list[int]:
    """The columns to the right of an empty one, if they hold a few words and settings."""
    apart = [index for before, index in pairwise(filled) if index > before + 1]
    for first in apart:
        right = [index for index in filled if index >= first]
        counts = [sum(map(bool, by_column[index])) for index in right]
        has_words = any(map(is_text, by_column[first][:MAX_PREAMBLE_ROWS]))
        if has_words and max(counts) < len(by_column[0]) / 2:
            return right
    return []


def _without_letter_units(columns: list[Column]) -> list[Column]:
    """Beside "Current B", the A of "Current A" is a name and not amperes."""
    texts = {column.heading.text for column in columns}
    return [
        replace(column, heading=replace(column.heading, unit=None))
        if re.sub(r"A(\W?)$", r"B\1", column.heading.text) in texts - {column.heading.text}
        else column
        for column in columns
    ]


def _without_titles(body: list[Row], above: list[list[str]]) -> tuple[list[Row], list[str]]:
    """Blocks may stand below each other, each under a title. Returns each row's title too."""

    def is_title(cells: list[str]) -> bool:
        return not any(cells[1:]) and is_text(cells[0])

    if not any(body[0][1][1:]):
        return body, []  # In a single column, a word is a reading gone wrong.
    title = next((cells[0] for cells in reversed(above) if is_title(cells)), "")
    rows, titles = [], []
    for row in body:
        if is_title(row[1]):
            title = row[1][0]
        else:
            rows.append(row)
            titles.append(title)
    return rows, titles


def _data_start(rows: list[Row]) -> int:
    """The index of the first row of data: the one after the last row of names above the data."""
    # For each row, the columns in which it has numbers, and those in which it has words.
    numbers = [_columns_where(is_number, cells) for _, cells in rows]
    texts = [_columns_where(is_text, cells) for _, cells in rows]
    with_numbers = [
        row for row in range(len(rows)) if numbers[row] and not is_comment(rows[row][1])
    ]
    if not with_numbers:
        raise InputError("holds no table of numbers" if rows else "is empty")

    # The last quarter of the rows says which columns hold numbers, as a preamble may be long.
    late = with_numbers[-max(len(with_numbers) // 4, MIN_DATA_ROWS) :]
    votes = Counter(chain.from_iterable(numbers[row] for row in late))
    votes.subtract(chain.from_iterable(texts[row] for row in late))
    numeric = {index for index, vote in votes.items() if vote > 0}
    is_data = [
        bool(numbers[row] & numeric) and not texts[row] & numeric for row in range(len(rows))
    ]
    run_starts = (row for row in with_numbers if all(is_data[row : row + MIN_DATA_ROWS]))
    start = next(run_starts, with_numbers[0])

    width = len(numbers[start] | texts[start])
    for row in reversed(range(start)):
        if texts[row] and not numbers[row] and not _is_spoilt_reading(rows, row):
            following = row + 1
            is_title = 2 * len(texts[row]) <= width
            # Between a title and the data, a row such as "pulse, 1, 2, 3" is the header.
            if is_title and following < start and _numbers_its_columns(rows[following][1]):
                return following + 1
            return following
    return 1 if start > 0 and _numbers_its_columns(rows[0][1]) else 0


def _columns_where(test: Callable[[str], bool], cells: list[str]) -> set[int]:
    return {index for index, cell in enumerate(cells) if test(cell)}


def _is_spoilt_reading(rows: list[Row], row: int) -> bool:
    """In a single column, such as "about 1.5" right below "G (uS)" is no header."""
    above, cells = rows[row - 1][1], rows[row][1]
    has_decimals = len(cells) == 1 and re.search(r"\d\W\d+$", cells[0]) and not is_comment(cells)
    return bool(row > 0 and has_decimals and len(above) == 1 and read_heading(above[0]).unit)


def _numbers_its_columns(cells: list[str]) -> bool:
    return is_text(cells[0]) and all(cell.isdigit() for cell in cells[1:] if cell)


def _names(
    above: list[list[str]], filled: list[int], first_line: int, has_points: bool
) -> tuple[dict[int, str], int]:
    """Each filled column's heading by its index, and how many of the rows `above` the header takes.

    A heading includes its unit from a row below, and its cell's name from a row above.
    """
    rows = [dict(enumerate(cells)) for cells in above]
    for row in rows:
        if is_comment([row[0]]):
            _remove_comment_mark(row, len(filled))
    units: dict[int, str] = {}
    if len(rows) > 1 and _is_unit_row([cell for cell in rows[-1].values() if cell]):
        units = rows.pop()
    if not rows:
        return {}, 0
    header = rows[-1]
    named = [index for index, name in header.items() if name]
    if len(named) == 1 and len(filled) > 1 and named[0] == filled[0] and not units:
        return {}, 0  # A title.
    if max(named, default=0) < filled[-1] and len(named) > 1 and len(named) < len(filled):
        if has_points and is_comment(above[-1]):
            return {}, 0  # A remark with a comma in it.
        raise InputError(
            f"the data from line {first_line} on have more columns than their header; "
            "if the commas are also decimal marks, save the file with semicolons"
        )
    names = {index: header.get(index, "") for index in filled}
    for index in filled:
        if unit := units.get(index, "").strip("()[]"):
            names[index] += f" ({unit})"
    if len(rows) > 1 and sum(map(bool, rows[-2].values())) > 1:
        group = ""
        for index in filled:
            group = rows[-2].get(index) or group
            if read_heading(group).cell:
                names[index] = f"{names[index]} {group}"
    return names, 2 if units else 1


def _remove_comment_mark(row: dict[int, str], data_columns: int) -> None:
    """From a header such as "# t, G". A mark that has a column of data below it is a heading."""
    if name := row[0].lstrip("#%/ "):
        row[0] = name
    elif len(row) > data_columns:  # The mark stands in a cell of its own.
        row.update({index: row.get(index + 1, "") for index in range(len(row))})


def _is_unit_row(cells: list[str]) -> bool:
    def may_be_unit(cell: str) -> bool:
        is_bracketed = cell.startswith(("(", "["))
        return is_unit(cell) or len(cell) <= 1 or is_bracketed or cell.lower() in ("count", "a.u.")

    names_a_quantity = any(cell.lower() in ("t", "g", "i", "n", "r") for cell in cells)
    return any(map(is_unit, cells)) and all(map(may_be_unit, cells)) and not names_a_quantity
