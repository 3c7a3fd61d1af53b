"""Rows of results as a CSV file."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trispike.support.outputs import Kind, writing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_rows(path: Path, kind: Kind, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes a table with a column for every key that any row has."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    write_table(path, kind, columns, ([row.get(key) for key in columns] for row in rows))


def write_table(path: Path, kind: Kind, columns: Sequence[str], rows: Iterable[Any]) -> None:
    """Each row is written as it comes, so there may be any number."""
    with (
        writing(path, kind) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9g}"
    # A spreadsheet would run such a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
