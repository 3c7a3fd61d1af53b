"""Exponential windows, fitted to pair and triplet data one branch at a time."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator

from trispike.lab.curves.least_squares import Solution, solve
from trispike.lab.curves.result import (
    UNIDENTIFIED_ERROR,
    Fit,
    FlatError,
    Trace,
    chosen_use,
    is_poor,
    point_noise,
    rms,
)
from trispike.support.errors import InputError

MIN_INTERVALS = 4
MIN_POINTS_FOR_OUTLIERS = 8
MAX_SAMPLED_POINTS = 500
LEAST_OUTLIER = 0.1
"""Of the largest change."""
MAX_AXIS_POINTS = {1: 128, 2: 24}
LOG_TAU_LIMITS = (-8.0, 4.0)
"""Relative to the longest interval."""


def find_outliers(intervals_s: np.ndarray, dw: np.ndarray) -> np.ndarray:
    """Marks a lone point far off a window that all the others follow closely.

    The shortest interval is never one: real windows do leave the exponential there.
    """
    if len(dw) < MIN_POINTS_FOR_OUTLIERS or np.ptp(dw) == 0:
        return np.zeros(len(dw), bool)
    x, level = intervals_s / intervals_s.max(), dw / np.sort(np.abs(dw))[-2].clip(min=1e-300)
    sample = np.arange(len(dw))[:: -(-len(dw) // MAX_SAMPLED_POINTS)]

    def misses(used: np.ndarray) -> np.ndarray:
        # Clipped, so that a wild point cannot draw the whole fit to itself.
        fitted = _fit(x[used], level[used].clip(-2, 2), floor=True)
        return np.abs(_window(x, fitted.parameters) - level)

    first_misses = np.where(x.sum(axis=1) == x.sum(axis=1).min(), 0, misses(sample))
    for suspect in np.argsort(-first_misses)[:3]:
        if first_misses[suspect] > LEAST_OUTLIER / 2:
            found = misses(sample[sample != suspect])
            others = np.delete(found, suspect)
            # Few points lie closer to their fit than their noise, and tell it only roughly.
            scatter = rms(others) * len(others) / (len(others) - 4)
            if found[suspect] > max(LEAST_OUTLIER, 7 * scatter, 3 * others.max()):
                return np.arange(len(dw)) == suspect
    return np.zeros(len(dw), bool)


def fit_branch(branch: str, intervals_s: np.ndarray, dw: np.ndarray, use: str | None = None) -> Fit:
    """`intervals_s` has a row for each point: |dt|, or a triplet's two successive intervals."""
    order = np.lexsort(intervals_s.T[::-1])
    intervals_s, dw = intervals_s[order], dw[order]
    count = intervals_s.shape[1]
    distinct, fewest = len(np.unique(intervals_s, axis=0)), MIN_INTERVALS + count - 1
    if distinct < fewest:
        raise InputError(
            f"too short: {branch} has {distinct} interval(s), and a fit needs {fewest}; "
            "--branch fits another branch alone"
        )
    scale, longest_s = np.max(np.abs(dw)), intervals_s.max()
    flat = f"flat: the weight change of {branch} varies by no more than its noise"
    if np.ptp(dw) <= 1e-9 * scale:
        raise FlatError(flat)
    x, level = intervals_s / longest_s, dw / scale
    if _two_curves(x, level):
        raise InputError(
            f"{branch} has changes of both signs at the same intervals; give dt = t_post - t_pre "
            "its sign, or name each row's protocol, such as pre-post, in a column headed 'protocol'"
        )

    plain = _fit(x, level, floor=False)
    floored = _fit(x, level, floor=True)
    solution = floored if floored.beats(plain) and _plausible(floored) else plain
    amplitude, floor = solution.parameters[0], solution.parameters[count + 1 :].sum()
    log_taus, log_errors = solution.parameters[1 : count + 1], solution.errors[1 : count + 1]
    noise = point_noise(solution.residuals)
    constant = solve(lambda mean: mean - level, [0.0])
    if np.std(level) < noise * (1 + 3 / np.sqrt(len(dw))) and not solution.beats(constant):
        raise FlatError(flat)

    # A pair's ratio of responses need not fall to zero, and a floor can pose as a slower decay.
    doubts = (
        log_errors
        if count == 2
        else np.maximum(log_errors, floored.errors[1:2] * (np.exp(log_taus) > 1 / 3))
    )
    unidentified = tuple(
        f"tau_s[{axis}]"
        for axis in range(count)
        if doubts[axis] > UNIDENTIFIED_ERROR
        or np.exp(log_taus[axis]) > x[:, axis].max() * (1 if count == 1 else 3)
    )
    residual = rms(solution.residuals)
    poor = is_poor(residual, noise)
    taus_s = longest_s * np.exp(log_taus)
    baseline = scale * floor if count == 1 else 0.0
    axes, table = _table(intervals_s, dw - baseline)
    values = {
        "amplitude": scale * amplitude,
        "tau_s": taus_s,
        "use": chosen_use(use, not poor and not unidentified),
        "intervals_s": axes,
        "dw": table,
    }
    if count == 2:
        values["pair_amplitude"] = scale * floor

    fitted = dw + scale * solution.residuals
    sign = -1 if branch == "minus" else 1
    firsts = intervals_s[:, 0] if count == 2 else np.zeros(len(dw))
    # A line for each first interval, unless the triplets were not measured in such rows.
    in_rows = len(np.unique(firsts)) <= len(dw) / 3
    rows = [firsts == first for first in np.unique(firsts)] if in_rows else [np.argsort(x[:, -1])]
    return Fit(
        f"stdp.{branch}",
        values,
        {"amplitude": scale * solution.errors[0], "tau_s": taus_s * log_errors},
        residual,
        poor,
        [
            Trace(
                "pairs" if count == 1 else branch, sign * intervals_s[row, -1], dw[row], fitted[row]
            )
            for row in rows
        ],
        unidentified,
        figures={"offset": baseline} if count == 1 else {},
        notes=(
            f"{branch} levels off at {baseline:.3g}, which is no effect of timing "
            "and stays out of the device; subtract a single-pulse control",
        )
        if baseline
        else (),
    )


def _two_curves(x: np.ndarray, level: np.ndarray) -> bool:
    """Whether the shortest intervals, where a window is large, each hold both signs."""
    _, place = np.unique(x, axis=0, return_inverse=True)
    shortest = (level[place.ravel() == index] for index in range(MIN_INTERVALS - 1))
    return all(at.min() < -0.15 and at.max() > 0.15 for at in shortest)


def _fit(x: np.ndarray, level: np.ndarray, floor: bool) -> Solution:
    """The parameters are the amplitude, each log(tau), and with `floor` what the first leaves."""
    count = x.shape[1]

    def residuals(parameters: np.ndarray) -> np.ndarray:
        return _window(x, parameters) - level

    starts = []
    # No start is so fast that the shortest interval has faded, which would invite a huge amplitude.
    for log_tau in np.linspace(np.log(max(x.sum(axis=1).min(), 1e-3) / 2), 1, 10):
        log_taus = np.full(count, log_tau)
        weights = np.linalg.lstsq(_basis(x, log_taus)[:, : 1 + floor], level, rcond=1e-6)[0]
        start = [weights[0], *log_taus, *weights[1:]]
        starts.append((rms(residuals(np.array(start))), start))
    lower, upper = (
        [free, *[limit] * count, *[free] * floor]
        for free, limit in zip((-np.inf, np.inf), LOG_TAU_LIMITS, strict=True)
    )
    return solve(residuals, min(starts)[1], lower, upper)


def _basis(x: np.ndarray, log_taus: np.ndarray) -> np.ndarray:
    fades = np.exp(-x / np.exp(log_taus))
    return np.column_stack([fades.prod(axis=1), fades[:, 1:].prod(axis=1)])


def _window(x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    taus = range(1, x.shape[1] + 1)
    amplitudes = np.delete(parameters, taus)
    return _basis(x, parameters[taus])[:, : len(amplitudes)] @ amplitudes


def _plausible(floored: Solution) -> bool:
    amplitude, log_tau, floor = floored.parameters[[0, 1, -1]]
    # Unless the window has died down, a slight floor only soaks up what is not exponential.
    seen = np.exp(log_tau) < 1 / 3 or abs(floor) > abs(amplitude) / 5
    # A floor that most of the amplitude merely cancels is a window growing with the interval.
    return bool(seen and (amplitude * floor > 0 or abs(floor) < abs(amplitude) / 2))


def _table(intervals_s: np.ndarray, dw: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The mean of the points nearest each node of a grid, with its gaps filled in."""
    most = MAX_AXIS_POINTS[intervals_s.shape[1]]
    axes, places = [], []
    for column in intervals_s.T:
        axis = np.unique(column)
        axes.append(axis if len(axis) <= most else np.quantile(axis, np.linspace(0, 1, most)))
        places.append(np.interp(column, axes[-1], np.arange(len(axes[-1]))).round().astype(int))
    shape = [len(axis) for axis in axes]
    node = np.ravel_multi_index(places, shape)
    counts = np.bincount(node, minlength=np.prod(shape))
    table = np.bincount(node, dw, len(counts)) / np.maximum(counts, 1)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(len(table), -1)
    known, gaps = counts > 0, counts == 0
    if gaps.any():
        table[gaps] = NearestNDInterpolator(grid[known], table[known])(grid[gaps])
        spread = np.linalg.svd(grid[known] - grid[known].mean(axis=0), compute_uv=False)
        if len(spread) == 2 and spread[1] > 1e-6 * spread[0]:  # Points on a line span no area.
            between = LinearNDInterpolator(grid[known], table[known])(grid[gaps])
            table[gaps] = np.where(np.isnan(between), table[gaps], between)
    return axes, table
