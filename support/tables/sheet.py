"""A table as rows of text, whatever file it came from, and the limits on its size."""

from collections.abc import Iterable
from dataclasses import dataclass

from trispike.support.errors import InputError
from trispike.support.tables.numbers import Row

MAX_CELLS = 5_000_000
MAX_COLUMNS = 5_000


@dataclass(frozen=True)
class Sheet:
    """One table's rows, without the empty ones. `part` tells it from others of the same file."""

    part: str
    rows: list[Row]
    semicolons: bool = False
    """Semicolons separate the columns, which suggests that commas mark decimals."""
    hides_percent: bool = False
    """Whether a cell shown as 60% may have been read as 0.6."""


def numbered_rows(rows: Iterable[list[str]]) -> list[Row]:
    """The rows that are not empty, each with its line number and without spaces around cells."""
    stripped = ((line, list(map(str.strip, row))) for line, row in enumerate(rows, 1))
    return [(line, cells) for line, cells in stripped if any(cells)]


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(f"larger than the limit of {MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns")
