"""Means over seeds, with Student's 95% intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

FAILED = "failed"


class Estimate(NamedTuple):
    """Of a fraction."""

    mean: float
    half_width: float
    """NaN with fewer than two runs."""
    runs: int
    failed: int

    @property
    def is_positive(self) -> bool:
        """Its whole interval is above zero."""
        return self.mean - self.half_width > 0

    @property
    def is_negative(self) -> bool:
        return self.mean + self.half_width < 0

    def as_fields(self, name: str = "accuracy") -> dict[str, float | None]:
        """For JSON and CSV, which have no NaN."""
        return {
            name: self.mean if self.runs else None,
            "interval": self.half_width if self.runs > 1 else None,
            "failed": self.failed,
        }

    def __str__(self) -> str:
        return self._text(f"{100 * self.mean:.1f}", "%", 1)

    def in_points(self) -> str:
        """For a difference."""
        return self._text(f"{100 * self.mean:+.2f}", " points", 2)

    def _text(self, mean: str, unit: str, digits: int) -> str:
        if not self.runs:
            return FAILED
        interval = f" ± {100 * self.half_width:.{digits}f}" if self.runs > 1 else ""
        failed = f" ({self.failed} of {self.runs + self.failed} {FAILED})" if self.failed else ""
        return f"{mean}{interval}{unit}{failed}"


def estimate(values: Iterable[float | None]) -> Estimate:
    """None stands for a failed run, which is counted and not averaged."""
    every = list(values)
    known = np.array([value for value in every if value is not None], float)
    runs, half_width = len(known), math.nan
    if runs > 1:
        half_width = float(stdtrit(runs - 1, 0.975) * known.std(ddof=1) / math.sqrt(runs))
    return Estimate(float(known.mean()) if runs else math.nan, half_width, runs, len(every) - runs)


def difference(first: Iterable[float | None], second: Iterable[float | None]) -> Estimate:
    """First less second, seed by seed."""
    pairs = zip(first, second, strict=True)
    return estimate(None if a is None or b is None else a - b for a, b in pairs)
