"""One or two exponentials, fitted to the fall of a response."""

from itertools import combinations, pairwise

import numpy as np

from trispike.lab.curves.glitches import LONE, find_glitches
from trispike.lab.curves.least_squares import Solution, propagate, solve
from trispike.lab.curves.ramps import turning_points
from trispike.lab.curves.result import (
    UNIDENTIFIED_ERROR,
    Fit,
    FlatError,
    Trace,
    chosen_use,
    is_poor,
    point_noise,
    require_curve,
    rms,
)
from trispike.support.errors import InputError

MIN_READINGS = 8
TABLE_POINTS = 64
MAX_STEP_BACK = 0.05
"""Of the time measured."""
MIN_PLATEAU_READINGS = 4
MIN_SHARE = 0.02
MIN_TAU_RATIO = 1.5
"""A second term that is smaller, or nearer to the first, is not told apart from it."""


def fit_decay(
    t_s: np.ndarray,
    y: np.ndarray,
    terms: int | None = None,
    start_s: float | None = None,
    use: str | None = None,
    keep_all: bool = False,
) -> Fit:
    """Fits from `start_s` or the last peak, so the trace may include the dark and the rise."""
    places = _in_order(t_s)
    is_glitch = np.zeros(len(y), bool)
    if not keep_all:
        is_glitch = find_glitches(y[places], t_s[places], smooth_ends=(False, True))
    left_out = {LONE: places[is_glitch]}
    places = places[~is_glitch]
    t_s, y = t_s[places], y[places]
    require_curve(y, MIN_READINGS)
    trace = Trace("decay", t_s, y, np.full(len(y), np.nan))
    if start_s is None:
        first, end = _last_fall(t_s, y)
        left_out["before the decay starts, at the last peak"] = places[:first]
        left_out["after the last whole decay"] = places[end:]
        if not keep_all and _starts_with_a_jump(y[first:end]):
            left_out["before a jump that is over by the next reading"] = places[[first]]
            first += 1
    else:
        first, end = int(np.searchsorted(t_s, start_s)), len(y)
        left_out["before --start"] = places[:first]
    t_s, y = t_s[:end], y[:end]
    if len(np.unique(t_s[first:])) < MIN_READINGS:
        raise InputError(
            f"too short: a fit needs {MIN_READINGS} readings after the peak or --start"
        )
    require_curve(y[first:], MIN_READINGS)
    t, span_s = t_s[first:] - t_s[first], t_s[-1] - t_s[first]
    offset, scale = y[-1], np.ptp(y[first:])
    x, level = t / span_s, (y[first:] - offset) / scale

    solution = _fit_terms(x, level, terms or 1)
    if terms is None:
        double = _fit_terms(x, level, 2)
        _, amplitudes, log_taus = _unpack(double.parameters)
        distinct = np.ptp(log_taus) > np.log(MIN_TAU_RATIO)
        if double.beats(solution) and distinct and min(amplitudes / amplitudes.sum()) > MIN_SHARE:
            solution = double

    baseline, amplitudes, log_taus = _unpack(solution.parameters)
    baseline_error, _, log_errors = _unpack(solution.errors)
    _, (amplitude_error,) = propagate(
        lambda p: _unpack(p)[1].sum(keepdims=True), solution.parameters, solution.covariance
    )
    order = np.argsort(log_taus)
    taus, tau_errors = np.exp(log_taus[order]), log_errors[order]
    fitted = level + solution.residuals
    fall = np.ptp(fitted)
    if fall < rms(solution.residuals):
        raise FlatError("flat or not a decay: the readings scatter further than they fall")
    trace.fitted[first:end] = offset + scale * fitted
    residual = rms(solution.residuals) / fall
    poor = is_poor(residual, point_noise(solution.residuals) / fall)
    first_step = x[x > 0][0]
    unidentified = tuple(
        f"tau_s[{term}]"
        for term, (tau, error) in enumerate(zip(taus, tau_errors, strict=True))
        if error > UNIDENTIFIED_ERROR or not first_step / 2 < tau < 1
    )

    # Bins that widen with time keep both a fast and a slow part.
    starts = np.unique(np.geomspace(1, len(t), TABLE_POINTS).astype(int)) - 1
    counts = np.diff(starts, append=len(t))
    return Fit(
        "decay",
        {
            "tau_s": span_s * taus,
            "share": amplitudes[order] / amplitudes.sum(),
            "amplitude": scale * amplitudes.sum(),
            "baseline": offset + scale * baseline,
            "use": chosen_use(use, not poor),
            "t_s": np.add.reduceat(t, starts) / counts,
            "readings": np.add.reduceat(y[first:], starts) / counts,
        },
        {
            "tau_s": span_s * taus * tau_errors,
            "amplitude": scale * amplitude_error,
            "baseline": scale * baseline_error,
        },
        residual,
        poor,
        [trace],
        unidentified,
        figures={"start_s": float(t_s[first])},
        left_out=left_out,
    )


def _in_order(t_s: np.ndarray) -> np.ndarray:
    """The readings' places, by time. Points taken from a figure may be a little out of order."""
    steps = np.diff(t_s)
    if np.all(steps <= 0):
        return np.arange(len(t_s))[::-1]
    if steps.min() < -MAX_STEP_BACK * np.ptp(t_s):
        raise InputError(
            f"the time runs backwards after {t_s[np.argmin(steps)]:g} s; a decay is one trace, "
            "so pick one with --rows"
        )
    return np.argsort(t_s, kind="stable")


def _starts_with_a_jump(y: np.ndarray) -> bool:
    """As at a spike or a step of the bias, which no time constant could be measured from."""
    if len(y) <= MIN_READINGS:
        return False
    jump, next_steps = abs(y[1] - y[0]), np.abs(np.diff(y[1:5]))
    return bool(jump > max(2 * np.ptp(y[1:]), 15 * next_steps.max()))


def _unpack(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    amplitudes, log_taus = np.split(parameters[1:], 2)
    return parameters[0], amplitudes, log_taus


def _fit_terms(x: np.ndarray, level: np.ndarray, terms: int) -> Solution:
    """`x` runs from 0 to 1. The search starts from the best of a grid of time constants."""
    shortest = np.log(x[x > 0][0])
    few = (
        np.unique(
            np.concatenate([np.geomspace(1, len(x), 200), np.linspace(1, len(x), 300)]).astype(int)
        )
        - 1
    )
    starts = []
    for log_taus in combinations(np.linspace(shortest, 1, 16), terms):
        basis = np.exp(-x[few, None] / np.exp([np.inf, *log_taus]))
        weights = np.linalg.lstsq(basis, level[few])[0]
        starts.append((rms(basis @ weights - level[few]), [*weights, *log_taus]))

    def residuals(parameters: np.ndarray) -> np.ndarray:
        baseline, amplitudes, log_taus = _unpack(parameters)
        return baseline + amplitudes @ np.exp(-x / np.exp(log_taus)[:, None]) - level

    free = [np.inf] * (terms + 1)
    return solve(
        residuals, min(starts)[1], [*np.negative(free), *[shortest - 3] * terms], free + [5] * terms
    )


def _last_fall(t_s: np.ndarray, y: np.ndarray) -> tuple[int, int]:
    """The first reading of the decay and the one after its last, however many stimuli came."""
    turns = turning_points(y, max(0.3 * np.ptp(y), 12 * point_noise(y)))
    falls = [(top, end + 1) for top, end in pairwise(turns) if abs(y[end]) < abs(y[top])]
    first, end = falls[-1] if len(turns) > 3 and falls else (0, len(y))
    return first + _last_peak(t_s[first:end], y[first:end]), end


def _last_peak(t_s: np.ndarray, y: np.ndarray) -> int:
    """The last reading at the top of the response, which may point up or down."""
    noise = point_noise(y)
    width = int(np.clip((noise / (0.003 * np.ptp(y))) ** 2, 1, max(len(y) // 200, 1)))
    smooth = np.convolve(y, np.ones(width) / width, "valid")
    margin = 4 * noise / np.sqrt(width)
    final = np.median(smooth[-max(len(smooth) // 50, 1) :])
    peaks = []
    for sign in (1, -1):
        height = sign * (smooth - final)
        if height.max() > max(
            0.02 * np.ptp(smooth), 2 * margin, 10 * margin * (np.argmax(height) > 0.9 * len(y))
        ):
            peaks.append(int(np.flatnonzero(height >= height.max() - margin)[-1]))
    peak = max(peaks, default=0)
    # A trace that only falls is at its top from the start, and none of it should be lost.
    if np.ptp(smooth[: peak + 1]) <= 2 * margin and not _is_plateau(t_s, smooth, peak, margin):
        return 0
    return peak + width - 1


def _is_plateau(t_s: np.ndarray, smooth: np.ndarray, peak: int, margin: float) -> bool:
    """Whether the trace is level up to `peak`, and falls much faster over as long a time after."""
    if peak + 1 < MIN_PLATEAU_READINGS:
        return False
    later = np.interp(2 * t_s[peak] - t_s[0], t_s[: len(smooth)], smooth)
    slope, _ = np.polyfit(np.arange(peak + 1), smooth[: peak + 1], 1)
    return bool(abs(later - smooth[peak]) > 2 * abs(slope) * peak + margin)
