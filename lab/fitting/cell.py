"""One cell's readings, their fits, and all that the fits left out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trispike.lab.curves.result import Fit
from trispike.lab.measurements.columns import listing
from trispike.lab.measurements.series import Series
from trispike.support.tables.table import Column

MAX_RANGES_SHOWN = 12


@dataclass(frozen=True)
class Cell:
    """A cell has one fit, or one for each branch of a timing window, or none if it is left out."""

    series: list[Series]
    fits: list[Fit]
    name: str | None = None

    @property
    def digest(self) -> str:
        """A hash of the readings, whatever form and unit they were saved in."""
        parts = sorted(_rounded(series.x) + _rounded(series.y) for series in self.series)
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    @property
    def notes(self) -> list[str]:
        notes = [note for fit in self.fits for note in fit.notes]
        notes += [note for series in self.series for note in series.notes]
        if any(fit.values.get("unit") == "arbitrary" for fit in self.fits):
            notes.append(
                "the readings have no unit, and stay as they are; see --y-unit and --read-voltage"
            )
        return list(dict.fromkeys(notes))

    @property
    def sources(self) -> list[str]:
        """Each table, with the columns that were read from it."""
        columns: dict[str, dict[int, Column]] = {}
        for series in self.series:
            columns.setdefault(str(series.table), {}).update({c.number: c for c in series.columns})
        return [f"{table}: {listing(list(used.values()))}" for table, used in columns.items()]

    @property
    def left_out(self) -> list[dict[str, Any]]:
        """For each column and reason, the lines as ranges from the first to the last."""
        found = [
            _account(series, str(one.column) if one.column else None, one.lines, one.reason)
            for series in self.series
            for one in series.left_out
        ]
        one_per_file = {str(series.table.path): series for series in self.series}
        for series in one_per_file.values():
            lines = [line for line, text in series.table.footer if any(map(str.isdigit, text))]
            if lines:
                found.append(_account(series, None, np.array(lines), "a footer below the table"))
        return found


def described(left_out: dict[str, Any]) -> str:
    """An entry of `Cell.left_out` in words."""
    ranges = [
        f"{first}-{last}" if last > first else str(first) for first, last in left_out["lines"]
    ]
    shown = ", ".join(ranges[:MAX_RANGES_SHOWN])
    if len(ranges) > MAX_RANGES_SHOWN:
        shown += ", ... (--json lists all)"
    count = left_out["count"]
    what = (
        f"{count} reading(s) of {left_out['column']}" if left_out["column"] else f"{count} row(s)"
    )
    source = left_out["file"] + (f" ({left_out['part']})" if left_out["part"] else "")
    return f"{what} in {source}, {'lines' if count > 1 else 'line'} {shown}: {left_out['reason']}"


def _account(series: Series, column: str | None, lines: np.ndarray, reason: str) -> dict[str, Any]:
    runs: Sequence[np.ndarray] = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    return {
        "file": str(series.table.path),
        "part": series.table.part,
        "column": column,
        "count": len(lines),
        "lines": [[int(run[0]), int(run[-1])] for run in runs],
        "reason": reason,
    }


def _rounded(values: np.ndarray) -> bytes:
    size = np.nanmax(np.abs(values))
    shares = np.round(values / size, 5) + 0.0  # Adding 0 turns -0 into 0.
    return f"{size:.5g}".encode() + np.nan_to_num(shares).tobytes()
