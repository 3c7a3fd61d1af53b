"""What every fit returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trispike.support.errors import InputError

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
    """The standard errors of the values that have one, under the same keys."""
    residual: float
    """Root mean square, as a fraction of the range."""
    poor: bool
    traces: list[Trace]
    unidentified: tuple[str, ...] = ()
    """The time constants that the readings leave open, such as "tau_s[1]"."""
    cycle_variation: float | None = None
    figures: dict[str, float | None] = field(default_factory=dict)
    """Numbers that are reported, but do not go into the device file."""
    notes: tuple[str, ...] = ()
    left_out: dict[str, np.ndarray] = field(default_factory=dict)
    """For each reason, the places among the given readings of those that the fit did not use."""


def places_by_reason(reasons: np.ndarray) -> dict[str, np.ndarray]:
    """Makes `Fit.left_out` from a reason for each reading, which is "" for those that are used."""
    return {reason: np.flatnonzero(reasons == reason) for reason in sorted(set(reasons) - {""})}


def chosen_use(asked: str | None, equations_hold: bool) -> str:
    """Whether the device follows the fitted equations or the table of readings."""
    return asked or ("equations" if equations_hold else "table")
