"""Seo et al.'s update equations, fitted to potentiation and depression ramps."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import isotonic_regression

from trispike.model.devices.pulses import Equation
from trispike.model.devices.sections import MAX_BETA, MAX_PULSES
from trispike.model.errors import InputError
from trispike.model.fitting.least_squares import Solution, propagate, solve
from trispike.model.fitting.ramps import Ramp
from trispike.model.fitting.result import Fit, Trace, chosen_use, is_poor, point_noise, rms

MAX_TABLE_POINTS = 257
MIN_CYCLES_FOR_VARIATION = 3
MIN_OVERLAP = 0.1
"""The least part of the device's range that each direction must cross."""
MAX_EXTRAPOLATION = 3.0
"""Crossing the range may take at most this many times the pulses that were measured."""


@dataclass(frozen=True)
class _Direction:
    """The ramps of one direction, pooled. The parameters are the start, the end and beta."""

    ramps: list[Ramp]
    solution: Solution
    longest: float
    typical: float
    """Ramp lengths, in pulses."""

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
    """The range runs from where depression ends to where potentiation ends."""
    rising, falling = ([r for r in ramps if r.rises == rises] for rises in (True, False))
    if not (rising and falling):
        found, missing = ("rise", "depression") if rising else ("fall", "potentiation")
        raise InputError(f"the readings only {found}; give the {missing} curve as well")
    readings = np.concatenate([ramp.g for ramp in ramps])
    offset, scale = readings.min(), np.ptp(readings)
    up, down = (
        _fit_direction([Ramp(r.pulse, (r.g - offset) / scale) for r in _whole(side)])
        for side in (rising, falling)
    )

    def derive(both: np.ndarray) -> np.ndarray:
        top, bottom = float(up.at(both[:3], up.typical)), float(down.at(both[3:], down.typical))
        return np.array(
            [bottom, top, *up.across(both[:3], bottom, top), *down.across(both[3:], top, bottom)]
        )

    both = np.concatenate([up.solution.parameters, down.solution.parameters])
    residuals = np.concatenate([up.solution.residuals, down.solution.residuals])
    _require_one_range(up, down, rms(residuals))
    derived, errors = propagate(
        derive, both, block_diag(up.solution.covariance, down.solution.covariance)
    )
    bottom, top, beta_p, pulses_up, beta_d, pulses_down = derived

    (potentiation, noise_up), (depression, noise_down) = _table(up, True), _table(down, False)
    # One direction that fits must not hide another that does not.
    poor = any(
        is_poor(rms(side.solution.residuals) / (top - bottom), noise / (top - bottom))
        for side, noise in ((up, noise_up), (down, noise_down))
    )
    use = chosen_use(use, not poor)
    if use == "table":
        bottom, top, pulses_up, pulses_down = (
            depression[-1],
            potentiation[-1],
            up.typical,
            down.typical,
        )

    figures: dict[str, float | None] = {"ramps_up": len(up.ramps), "ramps_down": len(down.ramps)}
    if len(up.ramps) + len(down.ramps) > 2:
        figures["mean_ramp_residual"] = rms(np.append(_mean_residuals(up), _mean_residuals(down)))
    left_out = len(ramps) - len(up.ramps) - len(down.ramps)
    return Fit(
        "pulses",
        {
            "g_min": offset + scale * bottom,
            "g_max": offset + scale * top,
            "pulses_up": int(np.clip(round(pulses_up), 1, MAX_PULSES)),
            "pulses_down": int(np.clip(round(pulses_down), 1, MAX_PULSES)),
            "beta_p": np.clip(beta_p, -MAX_BETA, MAX_BETA),
            "beta_d": np.clip(beta_d, -MAX_BETA, MAX_BETA),
            "use": use,
            "potentiation": offset + scale * potentiation,
            "depression": offset + scale * depression,
        },
        {
            "g_min": scale * errors[0],
            "g_max": scale * errors[1],
            "beta_p": errors[2],
            "beta_d": errors[4],
        },
        rms(residuals),
        poor,
        [
            Trace(
                panel,
                r.pulse,
                offset + scale * r.g,
                offset + scale * side.at(side.solution.parameters, r.pulse),
            )
            for panel, side in (("potentiation", up), ("depression", down))
            for r in side.ramps
        ],
        cycle_variation=_update_variation(up, down),
        figures=figures,
        notes=(f"left out {left_out} ramp(s) that cross only part of the range",)
        if left_out
        else (),
    )


def _curve(parameters: np.ndarray, progress: np.ndarray | float) -> np.ndarray:
    start, end, beta = parameters
    return start + (end - start) * Equation(beta).travel(progress)


def _whole(ramps: list[Ramp]) -> list[Ramp]:
    """Without the ramps that began or were stopped part of the way."""
    spans = np.array([np.ptp(ramp.g) for ramp in ramps])
    lengths = np.array([ramp.pulse[-1] for ramp in ramps])
    partial = (spans < 0.75 * np.median(spans)) & (lengths < 0.9 * np.median(lengths))
    return [ramp for ramp, drop in zip(ramps, partial, strict=True) if not drop]


def _fit_direction(ramps: list[Ramp]) -> _Direction:
    pulse, g = np.concatenate([r.pulse for r in ramps]), np.concatenate([r.g for r in ramps])
    progress = pulse / pulse.max()
    starts = []
    for beta in (-20, -5, -1, 1, 5, 20):
        travel = Equation(beta).travel(progress)
        swing, start = np.polyfit(travel, g, 1)
        starts.append((rms(start + swing * travel - g), [start, start + swing, beta]))
    limits = np.array([np.inf, np.inf, MAX_BETA])
    solution = solve(lambda p: _curve(p, progress) - g, min(starts)[1], -limits, limits)
    return _Direction(ramps, solution, pulse.max(), np.median([r.pulse[-1] for r in ramps]))


def _mean_residuals(side: _Direction) -> np.ndarray:
    """For each reading, the residual of the mean of all the ramps at its pulse."""
    _, place = np.unique(np.concatenate([r.pulse for r in side.ramps]), return_inverse=True)
    return (np.bincount(place, side.solution.residuals) / np.bincount(place))[place]


def _require_one_range(up: _Direction, down: _Direction, residual: float) -> None:
    (low, high), (top, bottom) = (
        side.at(side.solution.parameters, np.array([0, side.typical])) for side in (up, down)
    )
    overlap = min(high, top) - max(low, bottom)
    if min(high - low, top - bottom) < 2 * residual:
        raise InputError("flat or not a pulse response: the readings scatter as far as they move")
    # A curve that lacks its starting point may begin just where the other one begins.
    if (
        min(high - low, top - bottom) < MIN_OVERLAP * (high - bottom)
        or overlap < -0.5 * (high - bottom)
        or high <= bottom
    ):
        raise InputError(
            "potentiation and depression cover different conductances; "
            "are they of one device, and in one unit?"
        )


def _table(side: _Direction, rises: bool) -> tuple[np.ndarray, float]:
    """The nearest curve that never turns back, and the readings' scatter about it."""
    pulse, g = (np.concatenate([getattr(r, key) for r in side.ramps]) for key in ("pulse", "g"))
    pulses, place, counts = np.unique(pulse, return_inverse=True, return_counts=True)
    steps = isotonic_regression(np.bincount(place, g) / counts, weights=counts, increasing=rises)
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
    estimates = []
    for side in sides:
        if len(side.ramps) < MIN_CYCLES_FOR_VARIATION:
            continue
        length = min(len(ramp.g) for ramp in side.ramps)
        cycles = np.array([ramp.g[:length] for ramp in side.ramps])
        departures = cycles - cycles.mean(axis=0)
        fitted = side.at(
            side.solution.parameters,
            np.arange(length) * side.ramps[0].pulse[1].clip(max=side.longest / length),
        )
        squared_steps = np.cumsum(np.diff(fitted, prepend=fitted[0]) ** 2) / side.ramps[0].pulse[1]
        lag = max(length // 4, 2)
        near, far = (
            np.mean((departures[:, k:] - departures[:, :-k]) ** 2, axis=1) for k in (1, lag)
        )
        expected = np.mean(squared_steps[lag:] - squared_steps[:-lag]) - np.mean(
            np.diff(squared_steps)
        )
        if expected > 0:
            estimates += list((far - near) / expected * len(cycles) / (len(cycles) - 1))
    if not estimates:
        return None
    variance, error = np.mean(estimates), np.std(estimates, ddof=1) / np.sqrt(len(estimates))
    return float(np.sqrt(variance)) if variance > 3 * error else None
