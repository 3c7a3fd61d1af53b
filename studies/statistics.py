"""Means over seeds, with Student's 95% intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

FAILED = "failed"
UPPER_QUANTILE = 0.975  # a 95% interval leaves out 2.5% on each side


class Estimate(NamedTuple):
    """The mean of a fraction, such as an accuracy, over several runs."""

    mean: float
    half_width: float
    """The 95% interval is the mean ± this. It is NaN with fewer than two runs."""
    runs: int
    """How many runs the mean holds."""
    failed: int
    """How many more runs failed."""

    @property
    def is_positive(self) -> bool:
        """Whether the whole interval is above zero."""
        return self.mean - self.half_width > 0

    @property
    def is_negative(self) -> bool:
        return self.mean + self.half_width < 0

    def as_fields(self, name: str = "accuracy") -> dict[str, float | None]:
        """The estimate for JSON and CSV, with None in place of NaN."""
        return {
            name: self.mean if self.runs else None,
            "interval": self.half_width if self.runs > 1 else None,
            "failed": self.failed,
        }

    def __str__(self) -> str:
        return self._text(f"{100 * self.mean:.1f}", "%", 1)

    def in_points(self) -> str:
        """A difference as text, in percentage points and with its sign."""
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
    runs = len(known)
    mean = float(known.mean()) if runs else math.nan
    half_width = math.nan
    if runs > 1:
        students_t = stdtrit(runs - 1, UPPER_QUANTILE)
        half_width = float(students_t * known.std(ddof=1) / math.sqrt(runs))
    return Estimate(mean, half_width, runs, failed=len(every) - runs)


def difference(first: Iterable[float | None], second: Iterable[float | None]) -> Estimate:
    """The first minus the second, seed by seed."""
    pairs = zip(first, second, strict=True)
    return estimate(None if a is None or b is None else a - b for a, b in pairs)
