"""The noise on a curve, and how it is told from a flat curve and from a poor fit."""

import numpy as np

from trispike.lab.curves.result import FlatError
from trispike.support.errors import InputError

POOR_RESIDUAL = 0.15
"""A fit whose residual is a larger fraction of the range is poor, whatever the noise."""
POOR_MISFIT = 0.03
POOR_MISFIT_OVER_NOISE = 1.25
"""The misfit is the part of the residual that noise does not explain. Above both, a fit is poor."""
SURE_SIGMAS = 3
"""An effect of this many standard errors is taken to be real."""
ROUNDING_ERROR = 1e-9
"""Values that differ by a smaller fraction of their size are equal."""
FLAT = "flat: the readings change by no more than their noise"


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def point_noise(values: np.ndarray) -> float:
    """The standard deviation of the noise on a smooth curve, unmoved by a few jumps."""
    if len(values) < 3:
        return 0.0
    # Second differences of white noise have 6 times its variance; 0.6745 is a normal's median |x|.
    return float(np.median(np.abs(np.diff(values, 2))) / 0.6745 / np.sqrt(6))


def largest_chance_scatter(noise: float, count: int) -> float:
    """The largest standard deviation that noise alone is likely to give so many readings."""
    return noise * (1 + SURE_SIGMAS / np.sqrt(count))


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    """The median of each `width` readings, an odd number. The ends keep their slope."""
    padded = np.pad(values, width // 2, mode="reflect", reflect_type="odd")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)


def is_poor(residual: float, noise: float) -> bool:
    """`residual` and `noise` are fractions of the curve's range."""
    misfit = np.sqrt(max(residual**2 - noise**2, 0))
    largest_misfit = max(POOR_MISFIT, POOR_MISFIT_OVER_NOISE * noise)
    return bool(residual > POOR_RESIDUAL or misfit > largest_misfit)


def is_flat(values: np.ndarray) -> bool:
    scatter = largest_chance_scatter(point_noise(values), len(values))
    return bool(np.std(values) <= max(scatter, ROUNDING_ERROR * np.max(np.abs(values))))


def require_curve(values: np.ndarray, fewest: int) -> None:
    if len(values) < fewest:
        raise InputError(f"too short: {len(values)} readings, and a fit needs {fewest}")
    if is_flat(values):
        raise FlatError(FLAT)
