"""Exponential timing windows, fitted to pair and triplet data one branch at a time."""

import math

import numpy as np
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator

from trispike.lab.curves.least_squares import Solution, solve
from trispike.lab.curves.noise import (
    ROUNDING_ERROR,
    is_poor,
    largest_chance_scatter,
    point_noise,
    rms,
)
from trispike.lab.curves.result import UNIDENTIFIED_ERROR, Fit, FlatError, Trace, chosen_use
from trispike.support.errors import InputError

MIN_INTERVALS = 4
MAX_AXIS_POINTS = {1: 128, 2: 24}
"""The most points on an axis of the device's table, for pairs and for triplets."""
LOG_TAU_LIMITS = (-8.0, 4.0)
"""The bounds of log(tau / the longest interval)."""
TRIAL_TAUS = 10
FADED_TAUS = 3
"""After so many time constants an exponential has died down, and a floor can be told from it."""
MAX_TRIPLET_TAU = 3
"""A triplet's time constant is identified up to so many times its longest interval."""
MAX_AMPLITUDE_OVER_FLOOR = 5
"""A floor this near the amplitude in size shows even before the exponential has died down."""
CLEAR_CHANGE = 0.15
"""A change above this fraction of the largest one has a sign that is not the noise's."""

MIN_POINTS_FOR_OUTLIERS = 8
MAX_SAMPLED_POINTS = 500
MAX_SUSPECTS = 3
LEAST_OUTLIER = 0.1
OUTLIER_SIGMAS = 7
OUTLIER_OVER_NEXT = 3
"""An outlier misses the fit of the other points by this fraction of the largest change, by so
many times their scatter, and by so many times the worst of their misses."""
MAX_PARAMETERS = 4


def find_outliers(intervals_s: np.ndarray, dw: np.ndarray) -> np.ndarray:
    """Marks a lone point far off a window that all the others follow closely.

    The shortest interval is never one: real windows do leave the exponential there.
    """
    if len(dw) < MIN_POINTS_FOR_OUTLIERS or np.ptp(dw) == 0:
        return np.zeros(len(dw), bool)
    x = intervals_s / intervals_s.max()
    second_largest = np.sort(np.abs(dw))[-2]  # The largest may be the outlier.
    level = dw / second_largest.clip(min=1e-300)
    sample = np.arange(0, len(dw), math.ceil(len(dw) / MAX_SAMPLED_POINTS))

    def misses(used: np.ndarray) -> np.ndarray:
        # Clipped, so that a wild point cannot draw the whole fit to itself.
        fitted = _fit(x[used], level[used].clip(-2, 2), floor=True)
        return np.abs(_window(x, fitted.parameters) - level)

    first_misses = np.where(x.sum(axis=1) == x.sum(axis=1).min(), 0, misses(sample))
    for suspect in np.argsort(-first_misses)[:MAX_SUSPECTS]:
        if first_misses[suspect] > LEAST_OUTLIER / 2:
            found = misses(sample[sample != suspect])
            others = np.delete(found, suspect)
            # Few points lie closer to their fit than their noise, and tell it only roughly.
            scatter = rms(others) * len(others) / (len(others) - MAX_PARAMETERS)
            least = max(LEAST_OUTLIER, OUTLIER_SIGMAS * scatter, OUTLIER_OVER_NEXT * others.max())
            if found[suspect] > least:
                return np.arange(len(dw)) == suspect
    return np.zeros(len(dw), bool)


def fit_branch(branch: str, intervals_s: np.ndarray, dw: np.ndarray, use: str | None = None) -> Fit:
    """`intervals_s` has a row for each point: |dt|, or a triplet's two successive intervals."""
    order = np.lexsort(intervals_s.T[::-1])
    intervals_s, dw = intervals_s[order], dw[order]
    axis_count = intervals_s.shape[1]
    is_pair = axis_count == 1
    distinct = len(np.unique(intervals_s, axis=0))
    fewest = MIN_INTERVALS + axis_count - 1
    if distinct < fewest:
        raise InputError(
            f"too short: {branch} has {distinct} interval(s), and a fit needs {fewest}; "
            "--branch fits another branch alone"
        )
    scale, longest_s = np.max(np.abs(dw)), intervals_s.max()
    flat = f"flat: the weight change of {branch} varies by no more than its noise"
    if np.ptp(dw) <= ROUNDING_ERROR * scale:
        raise FlatError(flat)
    x, level = intervals_s / longest_s, dw / scale
    if _holds_two_curves(x, level):
        raise InputError(
            f"{branch} has changes of both signs at the same intervals; give dt = t_post - t_pre "
            "its sign, or name each row's protocol, such as pre-post, in a column headed 'protocol'"
        )

    plain = _fit(x, level, floor=False)
    floored = _fit(x, level, floor=True)
    solution = floored if floored.beats(plain) and _has_real_floor(floored) else plain
    taus = slice(1, axis_count + 1)
    amplitude = solution.parameters[0]
    log_taus, log_errors = solution.parameters[taus], solution.errors[taus]
    floor = solution.parameters[-1] if solution is floored else 0.0
    noise = point_noise(solution.residuals)
    constant = solve(lambda mean: mean - level, [0.0])
    if np.std(level) < largest_chance_scatter(noise, len(dw)) and not solution.beats(constant):
        raise FlatError(flat)

    unidentified = _unidentified(x, log_taus, log_errors, floored)
    residual = rms(solution.residuals)
    poor = is_poor(residual, noise)
    taus_s = longest_s * np.exp(log_taus)
    baseline = scale * floor if is_pair else 0.0
    axes, table = _table(intervals_s, dw - baseline)
    values = {
        "amplitude": scale * amplitude,
        "tau_s": taus_s,
        "use": chosen_use(use, not poor and not unidentified),
        "intervals_s": axes,
        "dw": table,
    }
    if not is_pair:
        values["pair_amplitude"] = scale * floor
    notes = []
    if baseline:
        notes.append(
            f"{branch} levels off at {baseline:.3g}, which is no effect of timing "
            "and stays out of the device; subtract a single-pulse control"
        )
    return Fit(
        f"stdp.{branch}",
        values,
        {"amplitude": scale * solution.errors[0], "tau_s": taus_s * log_errors},
        residual,
        poor,
        _traces(branch, intervals_s, dw, dw + scale * solution.residuals),
        unidentified,
        figures={"offset": baseline} if is_pair else {},
        notes=tuple(notes),
    )


def table_axis(intervals_s: np.ndarray, axis_count: int) -> np.ndarray:
    """The distinct intervals, thinned out to what an axis of the device's table may hold."""
    axis, most = np.unique(intervals_s), MAX_AXIS_POINTS[axis_count]
    return axis if len(axis) <= most else np.quantile(axis, np.linspace(0, 1, most))


def _unidentified(
    x: np.ndarray, log_taus: np.ndarray, log_errors: np.ndarray, floored: Solution
) -> tuple[str, ...]:
    """The names of the time constants that are too uncertain, or longer than was measured."""
    is_pair = x.shape[1] == 1
    found = []
    for axis, (tau, error) in enumerate(zip(np.exp(log_taus), log_errors, strict=True)):
        if is_pair and tau > 1 / FADED_TAUS:
            # A pair's change need not fall to zero, and a floor can pose as a slower decay.
            error = max(error, floored.errors[1])
        longest_tau = x[:, axis].max() * (1 if is_pair else MAX_TRIPLET_TAU)
        if error > UNIDENTIFIED_ERROR or tau > longest_tau:
            found.append(f"tau_s[{axis}]")
    return tuple(found)


def _traces(
    branch: str, intervals_s: np.ndarray, dw: np.ndarray, fitted: np.ndarray
) -> list[Trace]:
    """One line for pairs. Triplets get one for each first interval, if measured in such rows."""
    if intervals_s.shape[1] == 1:
        sign = -1 if branch == "minus" else 1
        return [Trace("pairs", sign * intervals_s[:, 0], dw, fitted)]
    firsts_s, seconds_s = intervals_s.T
    rows = [firsts_s == first_s for first_s in np.unique(firsts_s)]
    if len(rows) > len(dw) / 3:  # Rows of fewer than three points make no lines.
        rows = [np.argsort(seconds_s)]
    return [Trace(branch, seconds_s[row], dw[row], fitted[row]) for row in rows]


def _holds_two_curves(x: np.ndarray, level: np.ndarray) -> bool:
    """Whether the shortest intervals, where a window is large, each hold both signs."""
    _, place = np.unique(x, axis=0, return_inverse=True)
    shortest = (level[place.ravel() == index] for index in range(MIN_INTERVALS - 1))
    return all(at.min() < -CLEAR_CHANGE and at.max() > CLEAR_CHANGE for at in shortest)


def _fit(x: np.ndarray, level: np.ndarray, floor: bool) -> Solution:
    """The parameters are the amplitude, each log(tau) and, with `floor`, a second amplitude.

    The floor is what remains after a long first interval: a constant for pairs, and for triplets
    a term in the second interval alone.
    """
    axis_count = x.shape[1]
    floors = 1 if floor else 0

    def residuals(parameters: np.ndarray) -> np.ndarray:
        return _window(x, parameters) - level

    starts = []
    # No start is so fast that the shortest interval has faded, which would invite a huge amplitude.
    shortest = max(x.sum(axis=1).min(), 1e-3)
    for log_tau in np.linspace(np.log(shortest / 2), 1, TRIAL_TAUS):
        log_taus = np.full(axis_count, log_tau)
        weights = np.linalg.lstsq(_basis(x, log_taus)[:, : 1 + floors], level, rcond=1e-6)[0]
        start = [weights[0], *log_taus, *weights[1:]]
        starts.append((rms(residuals(np.array(start))), start))
    _, best_start = min(starts)
    least, most = LOG_TAU_LIMITS
    lower = [-np.inf] + [least] * axis_count + [-np.inf] * floors
    upper = [np.inf] + [most] * axis_count + [np.inf] * floors
    return solve(residuals, best_start, lower, upper)


def _basis(x: np.ndarray, log_taus: np.ndarray) -> np.ndarray:
    """A column for the term that fades with every interval, and one for the floor."""
    fades = np.exp(-x / np.exp(log_taus))
    return np.column_stack([fades.prod(axis=1), fades[:, 1:].prod(axis=1)])


def _window(x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    taus = range(1, x.shape[1] + 1)
    amplitudes = np.delete(parameters, taus)
    return _basis(x, parameters[taus])[:, : len(amplitudes)] @ amplitudes


def _has_real_floor(floored: Solution) -> bool:
    amplitude, log_tau, floor = floored.parameters[[0, 1, -1]]
    # Unless the window has died down, a slight floor only soaks up what is not exponential.
    has_died_down = np.exp(log_tau) < 1 / FADED_TAUS
    seen = has_died_down or abs(floor) > abs(amplitude) / MAX_AMPLITUDE_OVER_FLOOR
    # A floor that most of the amplitude merely cancels is a window growing with the interval.
    return bool(seen and (amplitude * floor > 0 or abs(floor) < abs(amplitude) / 2))


def _table(intervals_s: np.ndarray, dw: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The mean of the points nearest each node of a grid, with its gaps filled in."""
    axes, places = [], []
    for column in intervals_s.T:
        axis = table_axis(column, intervals_s.shape[1])
        axes.append(axis)
        places.append(np.interp(column, axis, np.arange(len(axis))).round().astype(int))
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
