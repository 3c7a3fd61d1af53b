"""Columns that were worked out from others: smoothed, scaled, averaged or fitted."""

from collections.abc import Sequence

import numpy as np

from trispike.lab.curves.noise import point_noise, rms
from trispike.support.tables.table import Column

MAX_COMPARED = 24
"""Among more columns than this, one that was derived has little weight."""
MAX_ROWS = 2000
MIN_ROWS = 8
MIN_ROWS_FOR_NOISE = 20
ROUNDING = 1e-3
"""A derived column follows its source to this fraction of its range, even if it was rounded."""
LEAST_ROUNDING = 1e-6
NOISE_OVER_ROUNDING = 4
"""It also follows it far more closely than the noise would let a second measurement."""
SPREAD_OVER_ROUNDING = 10
"""A mean is much closer to the mean of the others than to any one of them."""
SMOOTHING_LAG_STEPS = 3
SMOOTHING_OFFSET = 0.01
"""A smoothed column stays within so many steps, or this fraction of the range, of its source."""
SMOOTHED_ROUGHNESS = 0.36
SMOOTHED_ROUGHNESS_OF_FEW = 0.22
"""It has less than this fraction of its source's roughness. Few rows tell that only roughly."""


def find_derived(columns: Sequence[Column]) -> dict[Column, str]:
    """The columns whose numbers were worked out from others, each with the reason to say so."""
    found: dict[Column, str] = {}
    if len(columns) > MAX_COMPARED:
        return found
    # Of two that say the same, the derived one is the one without a unit, or else the later one.
    for column in sorted(columns, key=lambda c: (c.heading.unit is not None, -c.number)):
        others = [c for c in columns if c is not column and c not in found]
        own = [c for c in others if c.heading.cell == column.heading.cell]
        if len(others) > 1 and _is_mean(column, others):
            found[column] = "the mean of the other columns"
        elif source := next((c for c in own if is_function_of(column, c)), None):
            found[column] = f"worked out from {source}"
        elif source := next((c for c in own if _is_smoothed(column, c, own)), None):
            found[column] = f"smoothed or fitted from {source}"
    return found


def is_function_of(column: Column, source: Column) -> bool:
    """Whether it is the source, its magnitude, inverse or logarithm, scaled and shifted."""
    values, original = _shared_rows(column, source)
    if len(values) < MIN_ROWS or np.ptp(values) == 0:
        return False
    with np.errstate(divide="ignore"):
        forms = (original, np.abs(original), 1 / original, np.log(np.abs(original)))
    for form in forms:
        if np.isfinite(form).all() and np.ptp(form) > 0:
            form, centred = form - form.mean(), values - values.mean()
            slope = form @ centred / (form @ form)
            # A depression curve may well mirror its potentiation curve.
            if slope > 0 and rms(centred - slope * form) < _tolerance(values):
                return True
    return False


def _tolerance(values: np.ndarray) -> float:
    """A difference that is far smaller than two measurements would show."""
    span = np.ptp(values)
    below_noise = max(point_noise(values) / NOISE_OVER_ROUNDING, LEAST_ROUNDING * span)
    return min(ROUNDING * span, below_noise)


def _is_mean(column: Column, others: Sequence[Column]) -> bool:
    values, *parts = _shared_rows(column, *others)
    if len(values) < MIN_ROWS:
        return False
    spread = min(rms(values - part) for part in parts)
    miss = rms(values - np.mean(parts, axis=0))
    return miss < min(_tolerance(values), spread / SPREAD_OVER_ROUNDING)


def _is_smoothed(column: Column, source: Column, others: Sequence[Column]) -> bool:
    values, original = _shared_rows(column, source)
    if len(values) < MIN_ROWS_FOR_NOISE:
        return False
    noise = point_noise(original)
    # A trailing mean runs behind its readings.
    lag = SMOOTHING_LAG_STEPS * np.median(np.abs(np.diff(values)))
    largest_offset = max(2 * noise, lag, SMOOTHING_OFFSET * np.ptp(original))
    if np.median(np.abs(values - original)) > largest_offset:
        return False
    # Third differences, because a smoothed curve keeps its bend.
    own, theirs = (np.median(np.abs(np.diff(v, 3))) for v in (values, original))
    usual = np.median([point_noise(c.values[np.isfinite(c.values)][:MAX_ROWS]) for c in others])
    most = SMOOTHED_ROUGHNESS if len(values) > 2 * MIN_ROWS_FOR_NOISE else SMOOTHED_ROUGHNESS_OF_FEW
    # A source that is noisier than usual may be a bad cycle beside a good one.
    return bool(own < most * theirs and noise < 2 * usual)


def _shared_rows(*columns: Column) -> np.ndarray:
    values = np.array([column.values for column in columns])
    return values[:, np.flatnonzero(np.isfinite(values).all(axis=0))[:MAX_ROWS]]
