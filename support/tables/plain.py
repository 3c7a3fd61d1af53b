"""A short cut for the tables that programs write, of which a data set may hold thousands."""

from pathlib import Path

import numpy as np

from trispike.support.errors import InputError
from trispike.support.tables.blocks import MIN_TABLE_ROWS, is_comment
from trispike.support.tables.headers import read_heading
from trispike.support.tables.numbers import OVERFLOW, is_text
from trispike.support.tables.rows import WORKBOOK_SUFFIXES
from trispike.support.tables.table import Column, Table
from trispike.support.text import read_text

MAX_PLAIN_BYTES = 512 << 20


def plain_table(path: Path) -> Table | None:
    """Reads full rows with commas between the cells and decimal points, under one header or none.

    For any other file it gives None, and the caller must use `read_tables`.
    """
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES or path.stat().st_size > MAX_PLAIN_BYTES:
            return None
        text = read_text(path).rstrip("\n")
    except (OSError, InputError):
        return None
    lines = text.split("\n")
    header = [cell.strip() for cell in lines[0].split(",")]
    is_rectangle = text.count(",") == len(lines) * (len(header) - 1)
    if len(lines) <= MIN_TABLE_ROWS or not is_rectangle or any(mark in text for mark in '";\t|'):
        return None
    is_worded = [is_text(cell.strip()) for cell in lines[-1].split(",")]
    has_header = all(map(is_text, header)) and not is_comment(header)
    may_have_decimal_commas = "." not in text and not has_header and len(header) == 2
    if may_have_decimal_commas or all(is_worded) or len(is_worded) != len(header):
        return None
    body = lines[1:] if has_header else lines
    try:
        values = _columns(body, is_worded)
    except ValueError:
        return None
    columns = [
        Column(index + 1, read_heading(header[index] if has_header else ""), values[index])
        for index in range(len(header))
    ]
    first_line = 2 if has_header else 1
    return Table(path, "", columns, first_line + np.arange(len(body)))


def _columns(lines: list[str], is_worded: list[bool]) -> dict[int, np.ndarray]:
    """The columns by index. Raises ValueError unless each holds only numbers or only words."""
    numeric = np.flatnonzero(np.logical_not(is_worded))
    worded = np.flatnonzero(is_worded)
    numbers = np.loadtxt(lines, delimiter=",", comments=None, usecols=numeric.tolist(), ndmin=2)
    if len(numbers) != len(lines) or not (abs(numbers) < OVERFLOW).all():
        raise ValueError
    columns = dict(zip(numeric.tolist(), numbers.T, strict=True))
    for index in worded.tolist():
        words = [line.split(",")[index : index + 1] for line in lines]
        columns[index] = np.char.strip(np.array(words)[:, 0])
        if not all(map(is_text, set(columns[index].tolist()))):
            raise ValueError
    return columns
