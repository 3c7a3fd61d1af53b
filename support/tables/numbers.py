"""Cells of text as numbers, with either decimal mark."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from trispike.support.errors import InputError

Row = tuple[int, list[str]]
"""A line number and its cells."""

NUMBER = re.compile(
    r"[-+\u2212]?(\d+([.,]\d*)?|[.,]\d+|\d{1,3}(,\d{3})+(\.\d*)?|\d{1,3}(\.\d{3})+(,\d*)?)"
    r"([eE][-+\u2212]?\d+)?\s?%?"
)
MISSING = re.compile(
    r"|[-\u2013\u2014]+|[-+]?(nan|inf|infinity)|n/?a|null|none|#[A-Z/0]+[!?]|#n/a"
    r"|over(flow|load|range)|ovld|ovf",
    re.I,
)
GROUPED = re.compile(r"[-+\u2212]?[1-9]\d{0,2}([.,])\d{3}")
"""A number such as 1,234 or 1.234, whose mark may stand for decimals or for thousands."""
OVERFLOW = 1e30
"""Meters write values such as 9.91e37 for a reading that failed."""


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    return not (NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark shown by the first number that can be read only one way."""
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if marks and is_number(cell) and not GROUPED.fullmatch(cell):
            last = marks[-1]
            if marks.count(last) == 1:
                return last
            return "," if last == "." else "."  # a mark that repeats separates thousands
    return None


def to_numbers(cells: Sequence[str], lines: Sequence[int], table_mark: str | None) -> np.ndarray:
    """A column's values, with NaN for those missing. Its own decimal mark beats the table's."""
    mark = decimal_mark(cells) or table_mark
    if mark is None and any(cell.isdigit() and len(cell) == 3 for cell in cells):
        # Beside 950, 1.020 may well be a thousand and twenty.
        for cell, line in zip(cells, lines, strict=True):
            if GROUPED.fullmatch(cell):
                raise _ambiguous(cell, line)
    values = None if mark == "," else _plain_numbers(cells)
    if values is None:
        values = np.array(
            [_to_number(cell, line, mark) for cell, line in zip(cells, lines, strict=True)]
        )
    return np.where(np.abs(values) < OVERFLOW, values, np.nan)


def _plain_numbers(cells: Sequence[str]) -> np.ndarray | None:
    """The quick way, which serves for most columns. None if NumPy cannot read some cell."""
    try:
        return np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        return None


def _ambiguous(cell: str, line: int) -> InputError:
    return InputError(
        f"line {line}: the mark in {cell} may stand for decimals or thousands; "
        "save the numbers with a decimal point and no thousands separator"
    )


def _to_number(cell: str, line: int, column_mark: str | None) -> float:
    if not is_number(cell):
        if MISSING.fullmatch(cell):
            return np.nan
        raise InputError(f"line {line}: {cell[:40]!r} is not a number")
    mark = decimal_mark([cell]) or column_mark
    if mark is None and "," in cell:
        raise _ambiguous(cell, line)
    thousands_mark = "." if mark == "," else ","
    digits = cell.replace(thousands_mark, "").replace(",", ".")
    return float(unicodedata.normalize("NFKC", digits).replace("\u2212", "-").rstrip("%"))
