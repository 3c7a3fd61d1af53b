"""Rows of results as a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trispike.support.outputs import Kind, write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_rows(path: Path, kind: Kind, rows: Sequence[Mapping[str, Any]]) -> None:
    """A column for every key of any row."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(key)) for key in columns] for row in rows)
    write_text(path, kind, text.getvalue())


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9g}"
    # A spreadsheet would run such a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
