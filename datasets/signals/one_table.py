"""Reads a signal's file as one table.

The reader of tables forgives titles, footers and notes. These checks make sure that it has not
taken a row or a column of readings for one of those.
"""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from trispike.datasets.signals.clocks import DATE, TIME_OF_DAY
from trispike.support.errors import InputError
from trispike.support.tables.blocks import SUMMARY
from trispike.support.tables.numbers import is_number, is_text, to_numbers
from trispike.support.tables.plain import plain_table
from trispike.support.tables.table import JUDGED_CELLS, Column, Table, read_tables

# Such as "1 200" or "3.3 V".
NEARLY_A_NUMBER = re.compile(r"[-+]?\d[\d\s.,']*(\s[^\d\s]{1,5})?")


def one_table(path: Path) -> Table:
    table = plain_table(path)
    if table is None:
        table, *others = read_tables(path)
        if others:
            raise InputError(
                f"{path} holds another table ({others[0].part}, from line {others[0].lines[0]}); "
                "give each recording its own file"
            )
        _check_no_row_is_lost(table)
    columns = [_numeric_if_it_can(table, column) for column in table.columns]
    table = replace(table, columns=columns)
    if len(table.lines) < 2:
        raise InputError(
            f"{path} has one row of numbers; a recording has a row for each reading, and a column "
            "for each channel"
        )
    return _without_numbered_header(table)


def _check_no_row_is_lost(table: Table) -> None:
    """A row with a word in it can pass for a header or a footer, at either end of a table."""
    headings = [column.heading.text for column in table.columns]
    words = [text for text in headings if is_text(text)]
    numbers = [text for text in headings if is_number(text)]
    # Channels may well be headed by their numbers or wavelengths.
    are_names = all(map(str.isdigit, numbers)) and all(
        int(one) < int(other) for one, other in pairwise(numbers)
    )
    is_reading_above = bool(table.titles) and all(map(is_number, table.titles[-1].split()))
    above = f"{table}: line {table.lines[0] - 1}"
    if any(
        TIME_OF_DAY.search(text) and not column.numeric
        for text, column in zip(headings, table.columns, strict=True)
    ):
        raise InputError(f"{above} has a time but no reading; mend the row or take it out")
    if words and (is_reading_above or not are_names):
        raise InputError(f"{above}: {words[0][:40]!r} is not a number")
    for line, text in table.footer:
        cells = text.split()
        words = [cell for cell in cells if is_text(cell)]
        is_like_a_row = len(cells) == len(table.columns) and len(words) < len(cells) / 2
        if is_like_a_row and words and not SUMMARY.match(text):
            raise InputError(f"{table}: line {line}: {words[0][:40]!r} is not a number")


def _numeric_if_it_can(table: Table, column: Column) -> Column:
    """The reader of tables keeps a column headed "phase" or "mode" as text, even with numbers."""
    if column.numeric:
        return column
    cells = column.values[:: max(len(column.values) // JUDGED_CELLS, 1)].tolist()
    numbers = [cell for cell in cells if is_number(cell) or NEARLY_A_NUMBER.fullmatch(cell)]
    if sum(not DATE.fullmatch(cell) for cell in numbers) <= len(cells) / 2:
        return column
    try:
        return replace(column, values=to_numbers(column.values.tolist(), table.lines.tolist(), "."))
    except InputError as error:
        raise InputError(f"{table}: {error}") from None


def _without_numbered_header(table: Table) -> Table:
    """Drops a first row of 0, 1, 2 and so on, with which pandas heads columns without names."""
    if any(column.heading.text or not column.numeric for column in table.columns):
        return table
    first = np.array([column.values[0] for column in table.columns])
    numbers = first[1:] if np.isnan(first[0]) else first  # the index has an empty heading
    is_header = len(first) > 1 and np.array_equal(numbers, np.arange(len(numbers)))
    return table.where(np.arange(len(table.lines)) > 0) if is_header else table
