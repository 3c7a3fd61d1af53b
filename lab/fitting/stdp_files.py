"""From files of pairs and triplets to fitted cells: which point belongs to which branch."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from trispike.lab.curves.glitches import LONE
from trispike.lab.curves.result import OTHER_BRANCH, Fit, FlatError, places_by_reason
from trispike.lab.curves.stdp import find_outliers, fit_branch
from trispike.lab.fitting.cell import Cell
from trispike.lab.fitting.groups import Group, Source, joined, noting, read_groups, try_each
from trispike.lab.measurements.options import DEFAULT_OPTIONS, ReadOptions
from trispike.lab.measurements.series import Series
from trispike.lab.measurements.stdp_series import stdp_series
from trispike.support.errors import InputError

ORDERS = {
    "plus": ("prepost", "el"),
    "minus": ("postpre", "le"),
    "post_pre_post": ("postprepost", "lel"),
    "pre_post_pre": ("prepostpre", "ele"),
}
"""The branches, and how a protocol column may name each. E is electrical, and L is light."""
TRIPLETS = ("post_pre_post", "pre_post_pre")
SIMULTANEOUS = ""
UNKNOWN = "?"
"""These two stand in for the branch of a point that has none, or whose signs do not tell it."""


def fit_stdp_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    use: str | None = None,
    triplet: str | None = None,
    branch: str | None = None,
) -> list[Cell]:
    """`triplet` is the order of triplets whose signs do not tell it.

    It and `branch` are keys of `ORDERS`.
    """

    def fit(group: Group) -> Cell:
        branches = np.concatenate([_branches(series, triplet) for series in group])
        fits, left_out = _fit_windows(*joined(group), branches, use, branch, options.keep_all)
        return Cell(noting(group, left_out), fits, cell)

    groups, unwanted = read_groups(sources, options, stdp_series)
    fitted, failed = try_each(groups if cell is None else [list(chain(*groups))], fit, list)
    return fitted + failed + unwanted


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
    reasons = np.where(
        branches == SIMULTANEOUS, "simultaneous spikes are on neither side", ""
    ).astype(object)
    fits, flat = [], []
    for branch in [name for name in ORDERS if name in branches]:
        rows = np.flatnonzero(branches == branch)
        if wanted not in (None, branch):
            reasons[rows] = OTHER_BRANCH
            continue
        axis_count = 2 if branch in TRIPLETS else 1
        intervals_s = np.abs(x[rows, :axis_count])
        is_lone = np.zeros(len(rows), bool) if keep_all else find_outliers(intervals_s, dw[rows])
        reasons[rows[is_lone]] = LONE
        try:
            fits.append(fit_branch(branch, intervals_s[~is_lone], dw[rows[~is_lone]], use))
        except FlatError as error:  # A timing window may well have only one side.
            reasons[rows] = str(error)
            flat.append(error)
    if not fits:
        raise flat[0] if flat else InputError("every interval is zero")
    return fits, places_by_reason(reasons)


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
        ["plus", "minus", SIMULTANEOUS, "post_pre_post", "pre_post_pre"],
        UNKNOWN,
    )
    for label in np.unique(series.labels):
        words = re.sub(r"[^a-z|]", "", label.lower()).split("|")
        for branch, names in ORDERS.items():
            if set(names) & set(words):
                fits_order = is_pair != (branch in TRIPLETS)
                branches[(series.labels == label) & fits_order & (branches != SIMULTANEOUS)] = (
                    branch
                )
    unknown = branches == UNKNOWN
    if unknown.any() and (signed or triplet is None):
        raise InputError(
            "triplets whose intervals have the same sign may be of either order; write "
            "post-pre-post with dt1 < 0 < dt2 and pre-post-pre with dt2 < 0 < dt1, or make all "
            "intervals positive and pass --triplet post-pre-post or --triplet pre-post-pre"
        )
    return np.where(unknown, triplet or "", branches)
