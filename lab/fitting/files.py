"""From measurement files to fitted cells, for each kind of measurement."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from trispike.lab.curves.decay import fit_decay
from trispike.lab.curves.facilitation import fit_facilitation
from trispike.lab.curves.glitches import LONE
from trispike.lab.curves.result import OTHER_BRANCH, Fit, FlatError
from trispike.lab.curves.retention import fit_retention
from trispike.lab.curves.stdp import find_outliers, fit_branch
from trispike.lab.curves.transfer import fit_transfer
from trispike.lab.fitting.cell import Cell
from trispike.lab.fitting.groups import (
    Group,
    Select,
    Source,
    noting,
    read_groups,
    try_each,
    with_unit,
)
from trispike.lab.fitting.pulse_files import fit_pulse_files
from trispike.lab.measurements.decay_series import decay_series
from trispike.lab.measurements.options import PLAIN, ReadOptions
from trispike.lab.measurements.ppf_series import ppf_series
from trispike.lab.measurements.series import Series
from trispike.lab.measurements.stdp_series import stdp_series
from trispike.lab.measurements.transfer_series import transfer_series
from trispike.support.errors import InputError

ORDERS = {
    "plus": ("prepost", "el"),
    "minus": ("postpre", "le"),
    "post_pre_post": ("postprepost", "lel"),
    "pre_post_pre": ("prepostpre", "ele"),
}
"""How a table's protocol column may name each order of spikes."""


def fit_decay_files(
    sources: Sequence[Source],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
) -> list[Cell]:
    def fit(t_s: np.ndarray, y: np.ndarray) -> Fit:
        return fit_decay(t_s, y, terms, start_s, use, options.keep_all)

    return _fit_curves(sources, options, decay_series, cell, fit)


def fit_retention_files(
    sources: Sequence[Source],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    law: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
) -> list[Cell]:
    def fit(t_s: np.ndarray, y: np.ndarray) -> Fit:
        return fit_retention(t_s, y, law, terms, start_s, options.keep_all)

    return _fit_curves(sources, options, decay_series, cell, fit)


def fit_ppf_files(
    sources: Sequence[Source],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    terms: int | None = None,
) -> list[Cell]:
    def fit(interval_s: np.ndarray, index: np.ndarray) -> Fit:
        return fit_facilitation(interval_s, index, terms, options.keep_all)

    return _fit_curves(sources, options, ppf_series, cell, fit, has_unit=False)


def fit_transfer_files(
    sources: Sequence[Source],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
    branch: str | None = None,
) -> list[Cell]:
    def fit(gate_v: np.ndarray, current: np.ndarray) -> Fit:
        return fit_transfer(gate_v, current, use, branch, options.keep_all)

    return _fit_curves(sources, options, transfer_series, cell, fit)


def fit_stdp_files(
    sources: Sequence[Source],
    options: ReadOptions = PLAIN,
    cell: str | None = None,
    use: str | None = None,
    triplet: str | None = None,
    branch: str | None = None,
) -> list[Cell]:
    """`triplet` is the order of triplets whose signs do not tell it. Both are keys of `ORDERS`."""

    def fit(group: Group) -> Cell:
        branches = np.concatenate([_branches(series, triplet) for series in group])
        fits, left_out = _fit_windows(*_joined(group), branches, use, branch, options.keep_all)
        return Cell(noting(group, left_out), fits, cell)

    groups, unwanted = read_groups(sources, options, stdp_series)
    fitted, failed = try_each(groups if cell is None else [list(chain(*groups))], fit, list)
    return fitted + failed + unwanted


FITTERS: dict[str, Callable[..., list[Cell]]] = {
    "pulses": fit_pulse_files,
    "decay": fit_decay_files,
    "retention": fit_retention_files,
    "ppf": fit_ppf_files,
    "stdp": fit_stdp_files,
    "transfer": fit_transfer_files,
}


def _fit_curves(
    sources: Sequence[Source],
    options: ReadOptions,
    select: Select,
    cell: str | None,
    fit_curve: Callable[[np.ndarray, np.ndarray], Fit],
    has_unit: bool = True,
) -> list[Cell]:
    def fit(group: Group) -> Cell:
        found = fit_curve(*_joined(group))
        found = with_unit(found, group) if has_unit else found
        return Cell(noting(group, found.left_out), [found], cell)

    groups, unwanted = read_groups(sources, options, select)
    if cell is not None and len(groups) > 1:
        raise InputError(f"--cell names one cell, but the files hold {len(groups)} curves")
    fitted, failed = try_each(groups, fit, list)
    return fitted + failed + unwanted


def _joined(group: Group) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([s.x for s in group]), np.concatenate([s.y for s in group])


def _fit_windows(
    x: np.ndarray,
    dw: np.ndarray,
    branches: np.ndarray,
    use: str | None,
    wanted: str | None,
    keep_all: bool,
) -> tuple[list[Fit], dict[str, np.ndarray]]:
    """A fit for each branch, and the places of the other points for each reason."""
    if wanted is not None and wanted not in branches:
        raise InputError(f"--branch {wanted.replace('_', '-')}: no point is of that branch")
    reasons = np.where(branches == "", "simultaneous spikes are on neither side", "").astype(object)
    fits, flat = [], []
    for branch in [name for name in ORDERS if name in branches]:
        rows = np.flatnonzero(branches == branch)
        if wanted not in (None, branch):
            reasons[rows] = OTHER_BRANCH
            continue
        intervals_s = np.abs(x[rows, : 2 if "_" in branch else 1])
        is_lone = np.zeros(len(rows), bool) if keep_all else find_outliers(intervals_s, dw[rows])
        reasons[rows[is_lone]] = LONE
        try:
            fits.append(fit_branch(branch, intervals_s[~is_lone], dw[rows[~is_lone]], use))
        except FlatError as error:  # A window may well have only one side.
            reasons[rows] = str(error)
            flat.append(error)
    if not fits:
        raise flat[0] if flat else InputError("every interval is zero")
    return fits, {why: np.flatnonzero(reasons == why) for why in sorted(set(reasons) - {""})}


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
