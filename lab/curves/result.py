"""What every fit returns, and how noise is told from a flat curve and a poor fit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trispike.support.errors import InputError

POOR_RESIDUAL = 0.15
POOR_MISFIT = 0.03
"""Both as fractions of the range. The misfit is the part of the residual that noise leaves over."""
OTHER_BRANCH = "not of the branch that --branch names"
UNIDENTIFIED_ERROR = 0.3
"""A time constant whose relative standard error is larger has not been measured."""


class FlatError(InputError):
    """The readings do not depend on what was varied."""


@dataclass(frozen=True)
class Trace:
    """Readings beside the fit's values for them, to be drawn. NaN where the fit does not apply."""

    panel: str
    x: np.ndarray
    y: np.ndarray
    fitted: np.ndarray


@dataclass(frozen=True)
class Fit:
    section: str
    """The table of the device file that `values` fill."""
    values: dict[str, Any]
    errors: dict[str, Any]
    """One standard error each."""
    residual: float
    """Root mean square, as a fraction of the range."""
    poor: bool
    traces: list[Trace]
    unidentified: tuple[str, ...] = ()
    cycle_variation: float | None = None
    figures: dict[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    left_out: dict[str, np.ndarray] = field(default_factory=dict)
    """For each reason, the places among the given readings of those that the fit did not use."""


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def point_noise(values: np.ndarray) -> float:
    """The standard deviation of the noise on a smooth curve, unmoved by a few jumps."""
    if len(values) < 3:
        return 0.0
    # Second differences of white noise have 6 times its variance; 0.6745 is a normal's median |x|.
    return float(np.median(np.abs(np.diff(values, 2))) / 0.6745 / np.sqrt(6))


def running_median(values: np.ndarray, width: int) -> np.ndarray:
    """Over an odd `width`. The ends keep their slope."""
    padded = np.pad(values, width // 2, mode="reflect", reflect_type="odd")
    return np.median(np.lib.stride_tricks.sliding_window_view(padded, width), axis=1)


def is_poor(residual: float, noise: float) -> bool:
    misfit = np.sqrt(max(residual**2 - noise**2, 0))
    return bool(residual > POOR_RESIDUAL or misfit > max(POOR_MISFIT, 1.25 * noise))


def is_flat(values: np.ndarray) -> bool:
    scatter = point_noise(values) * (1 + 3 / np.sqrt(len(values)))
    return bool(np.std(values) <= max(scatter, 1e-9 * np.max(np.abs(values))))


def require_curve(values: np.ndarray, fewest: int) -> None:
    if len(values) < fewest:
        raise InputError(f"too short: {len(values)} readings, and a fit needs {fewest}")
    if is_flat(values):
        raise FlatError("flat: the readings change by no more than their noise")


def chosen_use(asked: str | None, equations_hold: bool) -> str:
    return asked or ("equations" if equations_hold else "table")
