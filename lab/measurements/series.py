"""One column of readings against its axis, with an account of every reading that is not used."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trispike.lab.curves.glitches import PADDING, find_padding
from trispike.lab.measurements.columns import filled_down, listing
from trispike.lab.measurements.options import ReadOptions
from trispike.support.errors import InputError
from trispike.support.tables.table import Column, Table

FEW_LABELS = 4
"""So many different labels always group the rows, however short the table."""
MIN_ROWS_PER_SIGN = 5
"""A sign that changes more often than once in so many rows is not that of a ramp's bias."""
LEAST_FLIP = 0.5
"""A reversed bias moves the readings by this fraction of their range in one step."""
FLIP_OVER_CHANGE = 5
"""A reading keeps its size across a flip if the jump is so many times the change of size."""
LEAST_PHYSICAL = 0.02
"""A real current or conductance stays above this fraction of its peak, clear of zero."""


@dataclass(frozen=True)
class LeftOut:
    """Readings of one column that a fit does not use."""

    reason: str
    column: Column | None
    """None for whole rows."""
    lines: np.ndarray
    values: np.ndarray
    """As the file has them; NaN where it has none."""


@dataclass(frozen=True)
class Series:
    """One curve of readings `y` against `x`, in SI units and without gaps."""

    table: Table
    cell: str
    """The name that tells its cell from others in the same table, or "" if it needs none."""
    columns: tuple[Column, ...]
    """The axes, then the readings."""
    rows: np.ndarray
    """Each reading's row in the table."""
    x: np.ndarray
    y: np.ndarray
    unit: str
    labels: np.ndarray
    """For each reading, whatever the table says of its cycle, direction or protocol.

    Each label starts with "|", as in "|3|set".
    """
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()
    counts_down: bool = False
    """Whether its pulse numbers only fall."""

    def only(self, places: np.ndarray) -> "Series":
        kept = {key: getattr(self, key)[places] for key in ("rows", "x", "y", "labels")}
        return replace(self, **kept)

    def noting(self, left_out: Mapping[str, np.ndarray]) -> "Series":
        """A copy whose `left_out` also has, for each reason, these of its own readings."""
        found = [
            _left_out(reason, self.table, self.columns[-1], self.rows[places])
            for reason, places in left_out.items()
        ]
        return self.with_left_out(found)

    def noting_rows(self, reason: str, table: Table, marked: np.ndarray) -> "Series":
        """A copy whose `left_out` also has these rows of `table`, which its own was cut from."""
        column = next(c for c in table.columns if c.number == self.columns[-1].number)
        rows = np.flatnonzero(marked & np.isfinite(column.values))
        return self.with_left_out([_left_out(reason, table, column, rows)])

    def with_left_out(self, found: Sequence[LeftOut]) -> "Series":
        return replace(self, left_out=(*self.left_out, *(one for one in found if len(one.lines))))

    def with_note(self, note: str) -> "Series":
        return replace(self, notes=(*self.notes, note))


def make_series(
    table: Table,
    cell: str,
    columns: Sequence[Column],
    x: np.ndarray,
    y: np.ndarray,
    unit: str,
    more_labels: Sequence[np.ndarray] = (),
) -> Series:
    kept = np.isfinite(y) & np.isfinite(x if x.ndim == 1 else x[:, 0])
    if not kept.any():
        raise InputError(f"no row has a number in each of {listing(columns)}")
    labels = np.full(len(y), "")
    for words in [*(c.values for c in table.columns if c.heading.role == "label"), *more_labels]:
        if len(np.unique(words)) > max(len(words) / 2, FEW_LABELS):
            continue  # It numbers the rows, and groups none.
        labels = np.char.add(np.char.add(labels, "|"), filled_down(words))
    rows, readings = np.flatnonzero(kept), columns[-1]
    series = Series(table, cell, tuple(columns), rows, x[rows], y[rows], unit, labels[rows])
    # A column that merely starts later or ends sooner than the others has no gaps.
    is_gap = ~kept
    is_gap[: rows[0]] = is_gap[rows[-1] :] = False
    is_gap |= ~kept & np.isfinite(readings.values)
    if readings.failed is not None:
        is_gap |= readings.failed
    gaps = _left_out("empty or marked as failed", table, readings, np.flatnonzero(is_gap))
    return series.with_left_out([gaps])


def with_derived(found: list[Series], table: Table, derived: Mapping[Column, str]) -> list[Series]:
    """Puts the columns that were passed over into the first series' `left_out`."""
    passed_over = [
        _left_out(reason, table, column, np.flatnonzero(np.isfinite(column.values)))
        for column, reason in derived.items()
    ]
    return [found[0].with_left_out(passed_over), *found[1:]]


def without_padding(series: Series, options: ReadOptions) -> Series:
    is_padding = find_padding(series.y) & (not options.keep_all)
    return series.noting({PADDING: is_padding}).only(~is_padding)


def as_magnitudes(series: Series) -> Series:
    """Drops a sign that is only that of the bias or of the meter. A change keeps its sign."""
    heading, y = series.columns[-1].heading, series.y
    if heading.role == "dw" or re.match("d[igr]|delta", heading.name) or not np.any(y < 0):
        return series
    low, high = np.quantile(y, [0.05, 0.95])
    if high <= 0 and low < 0:
        return replace(series, y=-y).with_note("the readings are negative; their size is used")
    if low < 0 and _flips_with_bias(y, has_unit=series.unit != "arbitrary"):
        note = "the readings change sign with the bias; their size is used"
        return replace(series, y=np.abs(y)).with_note(note)
    return series


def _flips_with_bias(y: np.ndarray, has_unit: bool) -> bool:
    """A reversed bias flips the sign in one jump, where a signed quantity passes through zero."""
    flips = np.flatnonzero(y[1:] * y[:-1] < 0)
    if not 0 < len(flips) < len(y) / MIN_ROWS_PER_SIGN:
        return False
    jumps = np.abs(y[flips + 1] - y[flips])
    keeps_size = jumps > FLIP_OVER_CHANGE * np.abs(y[flips + 1] + y[flips])
    is_physical = has_unit and np.abs(y).min() > LEAST_PHYSICAL * np.abs(y).max()
    return bool(jumps.max() > LEAST_FLIP * np.ptp(y) and (is_physical or keeps_size.all()))


def one_per_cell(columns: list[Column], options: ReadOptions) -> list[tuple[str, Column]]:
    """Each column of readings with the name of its cell. Several must be named or headed so."""
    if len(columns) == 1:
        return [(str(columns[0]) if options.y else "", columns[0])]
    cells = [column.heading.cell for column in columns]
    if options.y or (all(cells) and len(set(cells)) == len(cells)):
        return [(column.heading.cell or f"column {column.number}", column) for column in columns]
    raise InputError(
        f"the readings may be any of {listing(columns)}; name one with --y, or several as cells"
    )


def _left_out(reason: str, table: Table, column: Column, rows: np.ndarray) -> LeftOut:
    rows = np.unique(rows)
    return LeftOut(reason, column, table.lines[rows], column.values[rows])
