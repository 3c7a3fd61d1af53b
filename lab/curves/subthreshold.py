"""The subthreshold swing: the gate voltage that changes the current tenfold, where it is least."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from trispike.lab.curves.result import Trace

ABOVE_FLOOR = 5.0
"""Readings below this many times the off current are mostly the floor and its noise."""
MIN_READINGS = 3
MAX_TRIALS = 16


class Swing(NamedTuple):
    v_per_decade: float
    """NaN where the readings do not resolve it."""
    error_v_per_decade: float
    trace: Trace


def subthreshold_swing(
    gate_v: np.ndarray, current: np.ndarray, towards_on: np.ndarray, off: float
) -> Swing:
    """From the steepest straight line through a decade of the current's logarithm.

    `towards_on` has the places of the readings below the threshold, from the off state on.
    """
    shown = np.where(current > 0, current, np.nan)
    fitted = np.full(len(current), np.nan)  # The trace holds this array, which is filled in below.
    trace = Trace("subthreshold", gate_v, shown, fitted)
    places = towards_on[current[towards_on] > 0]
    decades = isotonic_regression(np.log10(current[places])).x
    is_clear = decades > np.log10(ABOVE_FLOOR * off)
    places, decades = places[is_clear], decades[is_clear]

    firsts = np.arange(len(places))
    lasts = np.maximum(np.searchsorted(decades, decades + 1), firsts + MIN_READINGS - 1)
    firsts = firsts[lasts < len(places)]
    stride = len(firsts) // MAX_TRIALS + 1
    stretches = [places[first : lasts[first] + 1] for first in firsts[::stride]]
    lines = [
        (used, np.polyfit(gate_v[used], np.log10(current[used]), 1))
        for used in stretches
        if len(np.unique(gate_v[used])) >= MIN_READINGS
    ]
    if not lines:
        return Swing(np.nan, np.nan, trace)
    used, line = max(lines, key=lambda found: abs(found[1][0]))
    fitted[used] = 10 ** np.polyval(line, gate_v[used])
    scatter = np.std(np.log10(current[used] / fitted[used]), ddof=2)
    slope = abs(line[0])
    slope_error = scatter / np.std(gate_v[used]) / np.sqrt(len(used))
    return Swing(1 / slope, slope_error / slope**2, trace)
