"""Columns that were worked out from others: smoothed, scaled, averaged or fitted."""

from collections.abc import Sequence

import numpy as np

from trispike.lab.curves.result import point_noise, rms
from trispike.support.tables.table import Column

MAX_COMPARED = 24
"""Among more columns than this, one that was derived has little weight."""
MAX_ROWS = 2000
MIN_ROWS = 8
MIN_ROWS_FOR_NOISE = 20
ROUNDING = 1e-3
"""Of the range."""


def find_derived(columns: Sequence[Column]) -> dict[Column, str]:
    """Those that their numbers show to come from others of the same cell, each with how."""
    found: dict[Column, str] = {}
    if len(columns) > MAX_COMPARED:
        return found
    # Of two that say the same, the one without a unit goes, or else the later one.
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
    """Far less than two measurements would differ by."""
    return min(ROUNDING * np.ptp(values), max(point_noise(values) / 4, 1e-6 * np.ptp(values)))


def _is_mean(column: Column, others: Sequence[Column]) -> bool:
    values, *parts = _shared_rows(column, *others)
    if len(values) < MIN_ROWS:
        return False
    spread = min(rms(values - part) for part in parts)
    return rms(values - np.mean(parts, axis=0)) < min(_tolerance(values), spread / 10)


def _is_smoothed(column: Column, source: Column, others: Sequence[Column]) -> bool:
    values, original = _shared_rows(column, source)
    if len(values) < MIN_ROWS_FOR_NOISE:
        return False
    noise = point_noise(original)
    lag = 3 * np.median(np.abs(np.diff(values)))  # A trailing mean runs behind its readings.
    if np.median(np.abs(values - original)) > max(2 * noise, lag, 0.01 * np.ptp(original)):
        return False
    # Third differences, because a smoothed curve keeps its bend.
    own, theirs = (np.median(np.abs(np.diff(v, 3))) for v in (values, original))
    usual = np.median([point_noise(c.values[np.isfinite(c.values)][:MAX_ROWS]) for c in others])
    most = 0.36 if len(values) > 2 * MIN_ROWS_FOR_NOISE else 0.22  # Few rows tell noise roughly.
    return bool(own < most * theirs and noise < 2 * usual)


def _shared_rows(*columns: Column) -> np.ndarray:
    values = np.array([column.values for column in columns])
    return values[:, np.flatnonzero(np.isfinite(values).all(axis=0))[:MAX_ROWS]]
