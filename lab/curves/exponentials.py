"""A level and one or two exponentials, as in a decay, a retention curve or facilitation."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from trispike.lab.curves.least_squares import Solution, propagate, solve
from trispike.lab.curves.noise import rms
from trispike.lab.curves.result import UNIDENTIFIED_ERROR

MIN_SHARE = 0.02
MIN_TAU_RATIO = 1.5
"""A second term that is smaller, or nearer to the first, is not told apart from it."""
TRIAL_TAUS = 16
TRIAL_EARLY_READINGS = 200
TRIAL_EVEN_READINGS = 300
"""The trial time constants are judged on a few readings, dense enough early on for a fast term."""
LOG_TAU_BELOW_FIRST_STEP = 3
LOG_TAU_ABOVE_SPAN = 5
"""How far the search may leave the measured times. Further out, all time constants look alike."""


@dataclass(frozen=True)
class Exponentials:
    """y = baseline + sum(amplitudes * exp(-t / tau_s)), with the fastest term first."""

    baseline: float
    amplitudes: np.ndarray
    tau_s: np.ndarray
    baseline_error: float
    amplitude_error: float
    """The standard error of the amplitudes' sum."""
    tau_errors_s: np.ndarray
    fitted: np.ndarray
    unidentified: tuple[str, ...]
    solution: Solution
    """In units of the readings' range, to be compared with other laws."""


def fit_exponentials(
    t_s: np.ndarray, y: np.ndarray, terms: int | None = None, baseline: float | None = None
) -> Exponentials:
    """`t_s` rises. Without `terms` the data choose their number. A `baseline` is held fixed."""
    span_s, scale = t_s[-1], np.ptp(y)
    fits_baseline = baseline is None
    offset = y[-1] if baseline is None else baseline
    x, level = t_s / span_s, (y - offset) / scale

    solution = _fit_terms(x, level, terms or 1, fits_baseline)
    if terms is None:
        double = _fit_terms(x, level, 2, fits_baseline)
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
    # A term that is over before the second reading, or outlasts the last, has not been seen.
    unidentified = tuple(
        f"tau_s[{term}]"
        for term, (tau, error) in enumerate(zip(taus, tau_errors, strict=True))
        if error > UNIDENTIFIED_ERROR or not first_step / 2 < tau < 1
    )
    return Exponentials(
        baseline=offset + scale * rest,
        amplitudes=scale * amplitudes[order],
        tau_s=span_s * taus,
        baseline_error=scale * rest_error,
        amplitude_error=scale * amplitude_error,
        tau_errors_s=span_s * taus * tau_errors,
        fitted=y + scale * solution.residuals,
        unidentified=unidentified,
        solution=solution,
    )


def _unpack(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The baseline, the amplitudes and the log(tau)s. An even count means a baseline of 0."""
    baseline, terms = np.split(parameters, [len(parameters) % 2])
    amplitudes, log_taus = np.split(terms, 2)
    return baseline.sum(), amplitudes, log_taus


def _fit_terms(x: np.ndarray, level: np.ndarray, terms: int, fits_baseline: bool) -> Solution:
    """`x` runs up to 1. The search starts from the best of a grid of time constants."""
    shortest = np.log(x[x > 0][0])
    early = np.geomspace(1, len(x), TRIAL_EARLY_READINGS)
    even = np.linspace(1, len(x), TRIAL_EVEN_READINGS)
    few = np.unique(np.concatenate([early, even]).astype(int)) - 1
    # The baseline is a term that never decays.
    baseline_log_tau = [np.inf] if fits_baseline else []
    starts = []
    for log_taus in combinations(np.linspace(shortest, 1, TRIAL_TAUS), terms):
        basis = np.exp(-x[few, None] / np.exp([*baseline_log_tau, *log_taus]))
        weights = np.linalg.lstsq(basis, level[few])[0]
        starts.append((rms(basis @ weights - level[few]), [*weights, *log_taus]))
    _, best_start = min(starts)

    def residuals(parameters: np.ndarray) -> np.ndarray:
        baseline, amplitudes, log_taus = _unpack(parameters)
        return baseline + amplitudes @ np.exp(-x / np.exp(log_taus)[:, None]) - level

    unbounded = terms + len(baseline_log_tau)
    lower = [-np.inf] * unbounded + [shortest - LOG_TAU_BELOW_FIRST_STEP] * terms
    upper = [np.inf] * unbounded + [LOG_TAU_ABOVE_SPAN] * terms
    return solve(residuals, best_start, lower, upper)
