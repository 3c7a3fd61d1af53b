"""From measurement files to fitted cells, for each kind of measurement."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from trispike.model.errors import InputError
from trispike.model.fitting.decay import fit_decay
from trispike.model.fitting.pulses import fit_pulses
from trispike.model.fitting.ramps import Ramp, split_ramps
from trispike.model.fitting.result import Fit, FlatError
from trispike.model.fitting.stdp import fit_branch
from trispike.model.fitting.transfer import fit_transfer
from trispike.tasks.measurements.columns import ReadOptions, by_cell, listing, with_role
from trispike.tasks.measurements.series import (
    Series,
    decay_series,
    pulse_series,
    stdp_series,
    transfer_series,
)
from trispike.tasks.measurements.table import Table, read_tables

PLAIN = ReadOptions()
ORDERS = {
    "plus": ("prepost", "el"),
    "minus": ("postpre", "le"),
    "post_pre_post": ("postprepost", "lel"),
    "pre_post_pre": ("prepostpre", "ele"),
}
"""How a table's protocol column may name each order of spikes."""


@dataclass(frozen=True)
class Cell:
    """One cell's readings of one kind, and their fits: one, or one for each branch of a window."""

    series: list[Series]
    fits: list[Fit]
    name: str | None = None
    left_out: Sequence[str] = ()
    """Why a branch has no fit."""

    @property
    def digest(self) -> str:
        """The same for the same readings, however they were saved and in whatever unit."""
        parts = sorted(_rounded(series.x) + _rounded(series.y) for series in self.series)
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    @property
    def notes(self) -> list[str]:
        notes = [note for fit in self.fits for note in fit.notes]
        notes += [f"{cause}; it is left out" for cause in self.left_out]
        if glitches := sum(series.glitches for series in self.series):
            notes.append(f"skipped {glitches} lone reading(s) far off the curve")
        if gaps := sum(series.gaps for series in self.series):
            notes.append(f"skipped {gaps} reading(s) that are empty or marked as failed")
        if self.fits[0].values.get("unit") == "arbitrary":
            notes.append(
                "the readings have no unit, and stay as they are; see --y-unit and --read-voltage"
            )
        return notes

    @property
    def sources(self) -> list[str]:
        """Each table, with the columns that were read from it."""
        columns: dict[str, list] = {}
        for series in self.series:
            known = columns.setdefault(str(series.table), [])
            known += [column for column in series.columns if column not in known]
        return [f"{table}: {listing(used)}" for table, used in columns.items()]


def fit_pulse_files(
    paths: Sequence[Path],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
) -> list[Cell]:
    """A table with both directions is a cell. Those with one are paired in the order given."""
    groups: list[tuple[list[Series], list[Ramp]]] = []
    for group in _read(paths, options, pulse_series):
        ramps = []
        for series in group:
            with _naming([series], len(group) > 1):
                breaks = np.flatnonzero(series.labels[1:] != series.labels[:-1]) + 1
                ramps += split_ramps(series.x, series.y, breaks)
        groups.append((group, ramps))

    def holding(*directions: bool) -> list[tuple[list[Series], list[Ramp]]]:
        return [g for g in groups if {ramp.rises for ramp in g[1]} == set(directions)]

    ups, downs = holding(True), holding(False)
    if cell is not None:
        cells = [groups]
    elif ups and downs and len(ups) != len(downs):
        with _naming([series for group, _ in ups + downs for series in group]):
            raise InputError(
                f"{len(ups)} rising and {len(downs)} falling tables do not pair up; "
                "give one of each for every cell, or --cell NAME if all are of one cell"
            )
    else:
        pairs = [list(pair) for pair in zip(ups, downs, strict=False)]
        cells = [[group] for group in holding(True, False)] + (pairs or [[g] for g in ups + downs])

    fitted = []
    for parts in cells:
        members = [series for group, _ in parts for series in group]
        with _naming(members):
            fit = fit_pulses([ramp for _, ramps in parts for ramp in ramps], use)
            if any(len(s.columns) == 1 and with_role(s.table, "time") for s in members):
                if fit.poor and use is None:
                    raise InputError(
                        "a trace against time, unlike a pulse response; try `fit decay`, "
                        "or pass --use table if each row is one pulse"
                    )
                fit = replace(fit, notes=(*fit.notes, "each row is taken as one pulse"))
            fitted.append(Cell(members, [_with_unit(fit, members)], cell))
    return fitted


def fit_decay_files(
    paths: Sequence[Path],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
) -> list[Cell]:
    groups = _read(paths, options, decay_series)
    return _fit_each(groups, cell, lambda s: fit_decay(s.x, s.y, terms, start_s, use))


def fit_transfer_files(
    paths: Sequence[Path],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
) -> list[Cell]:
    groups = _read(paths, options, transfer_series)
    return _fit_each(groups, cell, lambda s: fit_transfer(s.x, s.y, use))


def fit_stdp_files(
    paths: Sequence[Path],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
    triplet: str | None = None,
) -> list[Cell]:
    """`triplet` is the order of triplets whose signs do not tell it, such as "post_pre_post"."""
    groups = _read(paths, options, stdp_series)
    fitted = []
    for group in groups if cell is None else [list(chain(*groups))]:
        with _naming(group):
            x, dw = np.concatenate([s.x for s in group]), np.concatenate([s.y for s in group])
            branches = np.concatenate([_branches(series, triplet) for series in group])
            fits, flat = [], []
            for branch in [name for name in ORDERS if name in branches]:
                rows = branches == branch
                intervals_s = np.abs(x[rows, : 2 if "_" in branch else 1])
                try:
                    fits.append(fit_branch(branch, intervals_s, dw[rows], use))
                except FlatError as error:  # A window may well have only one side.
                    flat.append(str(error))
            if not fits:
                raise InputError(flat[0] if flat else "every interval is zero")
            fitted.append(Cell(group, fits, cell, flat))
    return fitted


FITTERS: dict[str, Callable[..., list[Cell]]] = {
    "pulses": fit_pulse_files,
    "decay": fit_decay_files,
    "stdp": fit_stdp_files,
    "transfer": fit_transfer_files,
}


def _rounded(values: np.ndarray) -> bytes:
    size = np.nanmax(np.abs(values))
    return f"{size:.5g}".encode() + np.nan_to_num(np.round(values / size, 5) + 0.0).tobytes()


def _branches(series: Series, triplet: str | None) -> np.ndarray:
    """Each point's branch. Simultaneous spikes have none."""
    first, second = series.x.T
    is_pair = np.isnan(second)
    signed = np.any(first[~is_pair] < 0) or np.any(second[~is_pair] < 0)
    branches = np.select(
        [
            is_pair & (first > 0),
            is_pair & (first < 0),
            is_pair | ((first == 0) & (second == 0)),
            signed & (first <= 0) & (second >= 0),
            signed & (first >= 0) & (second <= 0),
        ],
        ["plus", "minus", "", "post_pre_post", "pre_post_pre"],
        "?",
    )
    for label in np.unique(series.labels):
        words = re.sub(r"[^a-z|]", "", label.lower()).split("|")
        for branch, names in ORDERS.items():
            if set(names) & set(words):
                fits_order = is_pair != ("_" in branch)
                branches[(series.labels == label) & fits_order & (branches != "")] = branch
    unknown = branches == "?"
    if unknown.any() and (signed or triplet is None):
        raise InputError(
            "triplets whose intervals have the same sign may be of either order; write "
            "post-pre-post with dt1 < 0 < dt2 and pre-post-pre with dt2 < 0 < dt1, or make all "
            "intervals positive and pass --triplet post-pre-post or --triplet pre-post-pre"
        )
    return np.where(unknown, triplet or "", branches)


def _read(
    paths: Sequence[Path],
    options: ReadOptions,
    select: Callable[[Table, ReadOptions], list[Series]],
) -> list[list[Series]]:
    """The series of each cell of each table."""
    groups = []
    for path in paths:
        for table in read_tables(path, options.sheet, options.encoding):
            try:
                for part in by_cell(table):
                    found = select(part, options)
                    cells = dict.fromkeys(series.cell for series in found)
                    groups += [[s for s in found if s.cell == cell] for cell in cells]
            except InputError as error:
                raise InputError(f"{table}: {error}") from None
    return groups


def _fit_each(
    groups: list[list[Series]], cell: str | None, fit: Callable[[Series], Fit]
) -> list[Cell]:
    if cell is not None and len(groups) > 1:
        raise InputError(f"--cell names one cell, but the files hold {len(groups)} curves")
    fitted = []
    for group in groups:
        with _naming(group, bool(group[0].cell)):
            fitted.append(Cell(group, [_with_unit(fit(group[0]), group)], cell))
    return fitted


def _with_unit(fit: Fit, members: list[Series]) -> Fit:
    if len({series.unit for series in members}) > 1:
        raise InputError("only some of the readings have a unit; give all of them one")
    return replace(fit, values={"unit": members[0].unit, **fit.values})


@contextmanager
def _naming(members: Sequence[Series], with_column: bool = False) -> Iterator[None]:
    """Puts the files before the message of a fit, which sees only numbers."""
    try:
        yield
    except InputError as error:
        tables = " and ".join(dict.fromkeys(str(series.table) for series in members))
        column = f", {members[0].columns[-1]}" if with_column else ""
        raise InputError(f"{tables}{column}: {error}") from None
