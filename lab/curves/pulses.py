"""Seo et al.'s update equations, fitted to potentiation and depression ramps."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import isotonic_regression

from trispike.lab.curves.least_squares import Solution, propagate, solve
from trispike.lab.curves.noise import SURE_SIGMAS, is_poor, point_noise, rms
from trispike.lab.curves.ramps import Ramp
from trispike.lab.curves.result import Fit, FlatError, Trace, chosen_use
from trispike.model.devices.pulses import Equation
from trispike.model.devices.sections import MAX_BETA, MAX_PULSES
from trispike.support.errors import InputError


class CurveKeys(NamedTuple):
    """The keys under which a device file holds the curve of one direction."""

    pulses: str
    beta: str
    table: str


RISING_KEYS = CurveKeys("pulses_up", "beta_p", "potentiation")
FALLING_KEYS = CurveKeys("pulses_down", "beta_d", "depression")
MAX_TABLE_POINTS = 257
TRIAL_BETAS = (-20, -5, -1, 1, 5, 20)
PARTIAL_SPAN = 0.75
PARTIAL_LENGTH = 0.9
"""A ramp is partial if it falls short of the usual one by both measures; a weak one is whole."""
ONE_JUMP = 0.8
"""A ramp that makes this fraction of its way in one step is a rest and a reset."""
MAX_GAP = 0.5
"""The two directions' curves may miss each other by this fraction of the device's range."""
EVEN_SHARE = 0.9
"""Cycles are compared reading by reading only if this share of their steps is of one size."""
MIN_CYCLES_FOR_VARIATION = 3
MIN_OVERLAP = 0.1
"""The least part of the device's range that each direction must cross."""
MAX_EXTRAPOLATION = 3.0
"""Crossing the range may take at most this many times the pulses that were measured."""


@dataclass(frozen=True)
class _Direction:
    """The ramps of one direction, pooled. The parameters are the start, the end and beta."""

    rises: bool
    ramps: list[Ramp]
    solution: Solution
    longest: float
    typical: float
    """The longest and the median length of a ramp, in pulses."""

    @property
    def keys(self) -> CurveKeys:
        return RISING_KEYS if self.rises else FALLING_KEYS

    def at(self, parameters: np.ndarray, pulse: np.ndarray | float) -> np.ndarray:
        return _curve(parameters, pulse / self.longest)

    def across(self, parameters: np.ndarray, origin: float, goal: float) -> tuple[float, float]:
        """Beta and the pulses from `origin` to `goal`, by the same law as on the measured part."""
        start, end, beta = parameters
        travel = (np.array([origin, goal]) - start) / (end - start)
        with np.errstate(over="ignore"):
            pulses = self.longest * np.ptp(Equation(beta).progress(travel))
        return beta * np.ptp(travel), min(pulses, MAX_EXTRAPOLATION * self.longest)


def fit_pulses(ramps: list[Ramp], use: str | None = None) -> Fit:
    """The range runs from where depression ends to where potentiation ends.

    Ramps of one direction give that direction's values alone, over the range that they cross.
    """
    readings = np.concatenate([ramp.g for ramp in ramps])
    offset, scale = readings.min(), np.ptp(readings)
    scaled: dict[bool, list[Ramp]] = {True: [], False: []}
    for ramp in ramps:
        scaled[ramp.rises].append(replace(ramp, g=(ramp.g - offset) / scale))
    sides = [_fit_direction(rises, found) for rises, found in scaled.items() if found]
    residual = rms(np.concatenate([side.solution.residuals for side in sides]))
    _require_one_range(sides, residual)

    def derive(parameters: np.ndarray) -> np.ndarray:
        """The bottom and the top, then each side's beta and pulses."""
        fitted = list(zip(sides, np.split(parameters, len(sides)), strict=True))
        # Keyed by `rises`: the top is where rising ends, and the bottom where falling ends.
        ends = {side.rises: float(side.at(own, side.typical)) for side, own in fitted}
        # With one direction only, the other end is where that one starts.
        ends.setdefault(not sides[0].rises, parameters[0])
        crossings = (
            side.across(own, ends[not side.rises], ends[side.rises]) for side, own in fitted
        )
        return np.concatenate([[ends[False], ends[True]], *crossings])

    derived, errors = propagate(
        derive,
        np.concatenate([side.solution.parameters for side in sides]),
        block_diag(*(side.solution.covariance for side in sides)),
    )
    bottom, top = derived[:2]
    betas, beta_errors = derived[2::2], errors[2::2]
    pulse_counts = derived[3::2]
    tables, noises = zip(*map(_table, sides), strict=True)
    # One direction that fits must not hide another that does not.
    poor = any(
        is_poor(rms(side.solution.residuals) / (top - bottom), noise / (top - bottom))
        for side, noise in zip(sides, noises, strict=True)
    )
    use = chosen_use(use, not poor)
    if use == "table":
        other_end = tables[1][-1] if len(sides) == 2 else tables[0][0]
        bottom, top = sorted([other_end, tables[0][-1]])
        pulse_counts = np.array([side.typical for side in sides])

    values: dict[str, Any] = {"g_min": offset + scale * bottom, "g_max": offset + scale * top}
    stated_errors = {"g_min": scale * errors[0], "g_max": scale * errors[1]}
    for side, count in zip(sides, pulse_counts, strict=True):
        values[side.keys.pulses] = int(np.clip(count.round(), 1, MAX_PULSES))
    for side, beta, error in zip(sides, betas, beta_errors, strict=True):
        values[side.keys.beta] = np.clip(beta, -MAX_BETA, MAX_BETA)
        stated_errors[side.keys.beta] = error
    values["use"] = use
    traces = []
    for side, table in zip(sides, tables, strict=True):
        values[side.keys.table] = offset + scale * table
        for ramp in side.ramps:
            fitted_g = offset + scale * side.at(side.solution.parameters, ramp.pulse)
            traces.append(Trace(side.keys.table, ramp.pulse, offset + scale * ramp.g, fitted_g))

    figures: dict[str, float | None] = {
        "ramps_up": len(scaled[True]),
        "ramps_down": len(scaled[False]),
    }
    if len(ramps) > len(sides):
        figures["mean_ramp_residual"] = rms(np.concatenate([*map(_mean_residuals, sides)]))
    return Fit(
        "pulses",
        values,
        stated_errors,
        residual,
        poor,
        traces,
        cycle_variation=_update_variation(*sides),
        figures=figures,
    )


def are_partial(ramps: list[Ramp]) -> np.ndarray:
    """Marks the ramps that began or were stopped part of the way, beside others that did not."""
    rises = np.array([ramp.rises for ramp in ramps])
    spans = np.array([np.ptp(ramp.g) for ramp in ramps])
    lengths = np.array([ramp.pulse[-1] for ramp in ramps])
    largest_steps = np.array([np.abs(np.diff(ramp.g)).max() for ramp in ramps])
    is_one_jump = largest_steps > ONE_JUMP * spans
    partial = np.zeros(len(ramps), bool)
    for direction in np.unique(rises):
        is_own = rises == direction
        usual_span = np.quantile(spans[is_own], 0.5, method="higher")
        usual_length = np.quantile(lengths[is_own], 0.5, method="higher")
        is_small = spans < PARTIAL_SPAN * usual_span
        is_short = lengths < PARTIAL_LENGTH * usual_length
        partial |= is_own & is_small & (is_short | is_one_jump)
    return partial


def _curve(parameters: np.ndarray, progress: np.ndarray | float) -> np.ndarray:
    start, end, beta = parameters
    return start + (end - start) * Equation(beta).travel(progress)


def _pooled(ramps: list[Ramp]) -> tuple[np.ndarray, np.ndarray]:
    """The pulse numbers and the readings of all the ramps, one after the other."""
    return np.concatenate([r.pulse for r in ramps]), np.concatenate([r.g for r in ramps])


def _fit_direction(rises: bool, ramps: list[Ramp]) -> _Direction:
    pulse, g = _pooled(ramps)
    progress = pulse / pulse.max()
    starts = []
    for beta in TRIAL_BETAS:
        travel = Equation(beta).travel(progress)
        swing, start = np.polyfit(travel, g, 1)
        starts.append((rms(start + swing * travel - g), [start, start + swing, beta]))
    limits = np.array([np.inf, np.inf, MAX_BETA])
    _, best_start = min(starts)
    solution = solve(lambda p: _curve(p, progress) - g, best_start, -limits, limits)
    return _Direction(rises, ramps, solution, pulse.max(), np.median([r.pulse[-1] for r in ramps]))


def _mean_residuals(side: _Direction) -> np.ndarray:
    """For each reading, the residual of the mean of all the ramps at its pulse."""
    _, place = np.unique(np.concatenate([r.pulse for r in side.ramps]), return_inverse=True)
    return (np.bincount(place, side.solution.residuals) / np.bincount(place))[place]


def _require_one_range(sides: list[_Direction], residual: float) -> None:
    ends = [side.at(side.solution.parameters, np.array([0, side.typical])) for side in sides]
    for side, (start, end) in zip(sides, ends, strict=True):
        if (end - start if side.rises else start - end) < 2 * residual:
            raise FlatError(
                "flat or not a pulse response: the readings scatter as far as they move"
            )
    if len(sides) == 1:
        return
    (low, high), (top, bottom) = ends
    overlap = min(high, top) - max(low, bottom)
    # A curve that lacks its starting point may begin just where the other one begins.
    if (
        min(high - low, top - bottom) < MIN_OVERLAP * (high - bottom)
        or overlap < -MAX_GAP * (high - bottom)
        or high <= bottom
    ):
        raise InputError(
            "potentiation and depression cover different conductances; "
            "are they of one device, and in one unit?"
        )


def _table(side: _Direction) -> tuple[np.ndarray, float]:
    """The nearest curve that never turns back, and the readings' scatter about it."""
    pulse, g = _pooled(side.ramps)
    pulses, place, counts = np.unique(pulse, return_inverse=True, return_counts=True)
    steps = isotonic_regression(
        np.bincount(place, g) / counts, weights=counts, increasing=side.rises
    )
    # Joining the middles of the level stretches leaves every pulse some effect.
    middles = (pulses[steps.blocks[:-1]] + pulses[steps.blocks[1:] - 1]) / 2
    middles[0], middles[-1] = 0, max(middles[-1], side.typical)
    nodes = np.linspace(0, side.typical, int(np.clip(round(side.typical) + 1, 2, MAX_TABLE_POINTS)))
    scatter = np.sqrt(np.sum((g - steps.x[place]) ** 2) / max(len(g) - len(middles), 1))
    noise = max(scatter, point_noise(side.solution.residuals))
    return np.interp(nodes, middles, steps.x[steps.blocks[:-1]]), noise


def _update_variation(*sides: _Direction) -> float | None:
    """The relative scatter of one update, from how fast repeated ramps drift apart.

    Read noise is the same over any number of pulses, while that of the updates adds up.
    """
    estimates = [estimate for side in sides for estimate in _update_variances(side)]
    if not estimates:
        return None
    variance = np.mean(estimates)
    error = np.std(estimates, ddof=1) / np.sqrt(len(estimates))
    return float(np.sqrt(variance)) if variance > SURE_SIGMAS * error else None


def _update_variances(side: _Direction) -> list[float]:
    """Each ramp's estimate of an update's relative variance, if the ramps can be compared."""
    steps = np.concatenate([np.diff(ramp.pulse) for ramp in side.ramps])
    is_even = np.mean(np.isclose(steps, steps[0])) > EVEN_SHARE
    if len(side.ramps) < MIN_CYCLES_FOR_VARIATION or not is_even or steps[0] == 0:
        return []
    length = min(len(ramp.g) for ramp in side.ramps)
    cycles = np.array([ramp.g[:length] for ramp in side.ramps])
    departures = cycles - cycles.mean(axis=0)
    lag = max(length // 4, 2)

    def mean_square_drift(readings: int) -> np.ndarray:
        return np.mean((departures[:, readings:] - departures[:, :-readings]) ** 2, axis=1)

    # Read noise is in both terms, and cancels.
    observed = mean_square_drift(lag) - mean_square_drift(1)

    # The same difference, if each update scattered by as much as its own size.
    pulses_per_reading = side.ramps[0].pulse[1]
    pulses = np.arange(length) * pulses_per_reading.clip(max=side.longest / length)
    fitted = side.at(side.solution.parameters, pulses)
    squared_steps = np.cumsum(np.diff(fitted, prepend=fitted[0]) ** 2) / pulses_per_reading
    over_lag = np.mean(squared_steps[lag:] - squared_steps[:-lag])
    expected = over_lag - np.mean(np.diff(squared_steps))
    return list(observed / expected * len(cycles) / (len(cycles) - 1)) if expected > 0 else []
