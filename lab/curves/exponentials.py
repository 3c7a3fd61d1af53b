"""A level and one or two exponentials, as in a decay, a retention curve or facilitation."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trispike.lab.curves.least_squares import Solution, propagate, solve
from trispike.lab.curves.result import UNIDENTIFIED_ERROR, rms

MIN_SHARE = 0.02
MIN_TAU_RATIO = 1.5
"""A second term that is smaller, or nearer to the first, is not told apart from it."""


@dataclass(frozen=True)
class Exponentials:
    """y = baseline + sum(amplitudes * exp(-t / tau_s)), with the fastest term first."""

    baseline: float
    amplitudes: np.ndarray
    tau_s: np.ndarray
    baseline_error: float
    amplitude_error: float
    """Of the amplitudes' sum."""
    tau_errors_s: np.ndarray
    fitted: np.ndarray
    unidentified: tuple[str, ...]
    solution: Solution
    """In units of the readings' range, to be compared with other laws."""


def fit_exponentials(
    t_s: np.ndarray, y: np.ndarray, terms: int | None = None, baseline: float | None = None
) -> Exponentials:
    """`t_s` rises. The data choose `terms` if it is left out, and `baseline` is then fitted."""
    span_s, scale = t_s[-1], np.ptp(y)
    offset = y[-1] if baseline is None else baseline
    x, level, has_baseline = t_s / span_s, (y - offset) / scale, baseline is None

    solution = _fit_terms(x, level, terms or 1, has_baseline)
    if terms is None:
        double = _fit_terms(x, level, 2, has_baseline)
        _, amplitudes, log_taus = _unpack(double.parameters)
        distinct = np.ptp(log_taus) > np.log(MIN_TAU_RATIO)
        if double.beats(solution) and distinct and min(amplitudes / amplitudes.sum()) > MIN_SHARE:
            solution = double

    rest, amplitudes, log_taus = _unpack(solution.parameters)
    rest_error, _, log_errors = _unpack(solution.errors)
    _, (amplitude_error,) = propagate(
        lambda p: _unpack(p)[1].sum(keepdims=True), solution.parameters, solution.covariance
    )
    order = np.argsort(log_taus)
    taus, tau_errors = np.exp(log_taus[order]), log_errors[order]
    first_step = x[x > 0][0]
    return Exponentials(
        offset + scale * rest,
        scale * amplitudes[order],
        span_s * taus,
        scale * rest_error,
        scale * amplitude_error,
        span_s * taus * tau_errors,
        y + scale * solution.residuals,
        tuple(
            f"tau_s[{term}]"
            for term, (tau, error) in enumerate(zip(taus, tau_errors, strict=True))
            if error > UNIDENTIFIED_ERROR or not first_step / 2 < tau < 1
        ),
        solution,
    )


def _unpack(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Each term has two parameters, so an odd one is the baseline."""
    baseline, terms = np.split(parameters, [len(parameters) % 2])
    amplitudes, log_taus = np.split(terms, 2)
    return baseline.sum(), amplitudes, log_taus


def _fit_terms(x: np.ndarray, level: np.ndarray, terms: int, has_baseline: bool) -> Solution:
    """`x` runs up to 1. The search starts from the best of a grid of time constants."""
    shortest = np.log(x[x > 0][0])
    early_and_even = np.concatenate([np.geomspace(1, len(x), 200), np.linspace(1, len(x), 300)])
    few = np.unique(early_and_even.astype(int)) - 1
    never = [np.inf] if has_baseline else []
    starts = []
    for log_taus in combinations(np.linspace(shortest, 1, 16), terms):
        basis = np.exp(-x[few, None] / np.exp([*never, *log_taus]))
        weights = np.linalg.lstsq(basis, level[few])[0]
        starts.append((rms(basis @ weights - level[few]), [*weights, *log_taus]))

    def residuals(parameters: np.ndarray) -> np.ndarray:
        baseline, amplitudes, log_taus = _unpack(parameters)
        return baseline + amplitudes @ np.exp(-x / np.exp(log_taus)[:, None]) - level

    free = [np.inf] * (terms + has_baseline)
    return solve(
        residuals, min(starts)[1], [*np.negative(free), *[shortest - 3] * terms], free + [5] * terms
    )
