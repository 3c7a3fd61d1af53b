"""Least squares with standard errors that admit what the data leave open."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

# Residuals are scaled to a range of about 1. Without a floor, exact data would seem to pin down
# even a parameter that has no effect on them.
NOISE_FLOOR = 1e-5
MIN_SINGULAR_RATIO = 1e-12
"""Keeps the error of a parameter without any effect huge, but finite."""
CLEAR_LEAD = 6.0
"""A lead in the Bayesian information criterion that amounts to odds of about 20 to 1."""
MIN_SPARE_POINTS = 3
"""With fewer points beyond its parameters, a model fits anything and proves nothing."""
MAX_EVALUATIONS = 200
MAX_CORRELATION = 0.999
MIN_INDEPENDENT_POINTS = 10
"""However alike successive residuals are, they count as at least this many."""
SEARCH_TRIALS = 7


@dataclass(frozen=True)
class Solution:
    parameters: np.ndarray
    covariance: np.ndarray
    residuals: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def information(self) -> float:
        """The Bayesian information criterion: of two laws, the better has the lower."""
        points, variance = len(self.residuals), np.mean(self.residuals**2) + NOISE_FLOOR**2
        return float(points * np.log(variance) + len(self.parameters) * np.log(points))

    def beats(self, simpler: "Solution") -> bool:
        """Whether the extra parameters earn their place, by the Bayesian information criterion."""
        points, extra = len(self.residuals), len(self.parameters) - len(simpler.parameters)
        ours, theirs = (np.mean(s.residuals**2) + NOISE_FLOOR**2 for s in (self, simpler))
        gain = points / _correlation_length(self.residuals) * np.log(theirs / ours)
        has_spare_points = points >= len(self.parameters) + MIN_SPARE_POINTS
        return bool(has_spare_points and gain > extra * np.log(points) + CLEAR_LEAD)


def solve(
    residuals: Callable[[np.ndarray], np.ndarray],
    start: ArrayLike,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
) -> Solution:
    bounds = np.asarray(lower, float), np.asarray(upper, float)
    found = optimize.least_squares(  # type: ignore[operator]
        residuals, np.clip(start, *bounds), bounds=bounds, max_nfev=MAX_EVALUATIONS
    )
    _, singular, directions = np.linalg.svd(found.jac, full_matrices=False)
    singular = np.maximum(singular, MIN_SINGULAR_RATIO * max(singular[0], 1))
    variance = np.sum(found.fun**2) / max(len(found.fun) - len(found.x), 1)
    variance = max(variance * _correlation_length(found.fun), NOISE_FLOOR**2)
    covariance = variance * (directions.T / singular**2) @ directions
    return Solution(found.x, covariance, found.fun)


def least_place(cost: Callable[[int], float], low: int, high: int) -> int:
    """The whole number from `low` to `high` that costs least, by ever finer trials."""
    known = cache(cost)
    gaps = SEARCH_TRIALS - 1
    while high - low >= SEARCH_TRIALS:
        trials = [low + round(part * (high - low) / gaps) for part in range(SEARCH_TRIALS)]
        best = trials.index(min(trials, key=known))
        low, high = trials[max(best - 1, 0)], trials[min(best + 1, gaps)]
    return min(range(low, high + 1), key=known)


def peak_between(scores: np.ndarray) -> float:
    """The top of the parabola through the highest of some even trials and its two neighbours."""
    best = int(np.argmax(scores))
    peak = float(scores[best])
    if 0 < best < len(scores) - 1:
        left, right = scores[best - 1], scores[best + 1]
        if left + right < 2 * peak:
            peak += (right - left) ** 2 / (8 * (2 * peak - left - right))
    return peak


def propagate(
    derive: Callable[[np.ndarray], np.ndarray], parameters: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Derived values and their standard errors, to first order."""
    step = 1e-6
    values = derive(parameters)
    slopes = np.array(
        [derive(moved) - values for moved in parameters + step * np.eye(len(parameters))]
    )
    slopes /= step
    return values, np.sqrt(np.abs(np.einsum("ik,ij,jk->k", slopes, covariance, slopes)))


def _correlation_length(residuals: np.ndarray) -> float:
    """How many successive residuals count as one, since slow noise does not average away."""
    power = residuals @ residuals
    if not power:
        return 1.0
    correlation = np.clip(residuals[1:] @ residuals[:-1] / power, 0, MAX_CORRELATION)
    longest = max(len(residuals) / MIN_INDEPENDENT_POINTS, 1)
    return float(np.clip((1 + correlation) / (1 - correlation), 1, longest))
