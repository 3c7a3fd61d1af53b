"""Paired-pulse facilitation: how a second response compares with the first, by their interval."""

from typing import Any

import numpy as np

from trispike.lab.curves.decay import MIN_READINGS, misfit
from trispike.lab.curves.exponentials import fit_exponentials
from trispike.lab.curves.glitches import LONE, find_glitches
from trispike.lab.curves.noise import require_curve
from trispike.lab.curves.result import Fit, Trace
from trispike.support.errors import InputError

MIN_INTERVALS = 6
LARGEST_EXCESS_BASELINE = 0.5
"""Readings that settle below this are (A2 - A1) / A1, and the others A2 / A1."""


def fit_facilitation(
    interval_s: np.ndarray, index: np.ndarray, terms: int | None = None, keep_all: bool = False
) -> Fit:
    """index = baseline + sum(amplitudes * exp(-interval / tau)), with the intervals in order.

    The baseline is 1, or 0 for an index that counts the excess, unless the data show another.
    """
    is_lone = np.zeros(len(index), bool)
    if not keep_all:
        is_lone = find_glitches(index, interval_s, smooth_ends=(False, True))
    interval_s, index = interval_s[~is_lone], index[~is_lone]
    require_curve(index, MIN_READINGS)
    intervals_s, places = np.unique(interval_s, return_inverse=True)
    if len(intervals_s) < MIN_INTERVALS:
        raise InputError(
            f"too short: {len(intervals_s)} intervals, and a fit needs {MIN_INTERVALS}"
        )

    found = fit_exponentials(interval_s, index, terms)
    means = np.bincount(places, index) / np.bincount(places)
    is_excess = means[-1] < min(means[0], LARGEST_EXCESS_BASELINE)
    # A baseline that is known leaves the slow time constant far better determined.
    pinned = fit_exponentials(interval_s, index, terms, baseline=0.0 if is_excess else 1.0)
    is_pinned = not found.solution.beats(pinned.solution)
    found = pinned if is_pinned else found
    residual, poor = misfit(index, found.fitted)

    shift = 1.0 if is_excess else 0.0
    errors: dict[str, Any] = {"tau_s": found.tau_errors_s}
    if not is_pinned:
        errors["baseline"] = found.baseline_error
    notes = ["the readings are taken as (A2 - A1) / A1, so 1 is added to them"] if is_excess else []
    return Fit(
        "ppf",
        {
            "tau_s": found.tau_s,
            "amplitude": found.amplitudes,
            "baseline": found.baseline + shift,
            "t_s": intervals_s,
            "readings": means + shift,
        },
        errors,
        residual,
        poor,
        [Trace("ppf", interval_s, index + shift, found.fitted + shift)],
        found.unidentified,
        notes=tuple(notes),
        left_out={LONE: np.flatnonzero(is_lone)},
    )
