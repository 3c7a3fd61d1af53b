"""Threshold voltage, on/off ratio and hysteresis from gate sweeps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.signal import medfilt

from trispike.model.errors import InputError
from trispike.model.fitting.least_squares import propagate, solve
from trispike.model.fitting.ramps import turning_points
from trispike.model.fitting.result import (
    Fit,
    Trace,
    chosen_use,
    is_poor,
    point_noise,
    require_curve,
    rms,
)

MIN_READINGS = 8
MAX_SWEEPS = 1000
TABLE_POINTS = 101
TANGENT_SPAN = 0.4
"""The tangent is fitted over this part of the current's range: enough to average the noise."""
MIN_ON_OFF_RATIO = 1.5


@dataclass(frozen=True)
class _Sweep:
    rising: bool
    n_type: bool
    threshold_v: float
    threshold_error_v: float
    slope_per_v: float
    on_off_ratio: float
    residual: float
    poor: bool
    trace: Trace


def fit_transfer(gate_v: np.ndarray, current: np.ndarray, use: str | None = None) -> Fit:
    """The threshold is where the steepest tangent meets zero current, in each sweep."""
    current = np.abs(current)
    require_curve(current, MIN_READINGS)
    if np.ptp(gate_v) == 0:
        raise InputError("the gate voltage is constant: this is not a gate sweep")
    ends = turning_points(gate_v, 0.1 * np.ptp(gate_v))
    if len(ends) > MAX_SWEEPS:
        raise InputError(f"the gate voltage turns more than the limit of {MAX_SWEEPS} times")
    # Shorter pieces are the way from 0 V to the start, or the jump back for another sweep.
    pieces = [
        slice(first + (abs(gate_v[first + 1] - gate_v[first]) > np.ptp(gate_v) / 2), last + 1)
        for first, last in pairwise(ends)
        if last - first + 1 >= MIN_READINGS
        and np.ptp(gate_v[first : last + 1]) > 0.8 * np.ptp(gate_v)
    ]
    if not pieces:
        raise InputError(f"too short: no sweep crosses the gate's range in {MIN_READINGS} readings")
    sweeps = [_fit_sweep(gate_v[piece], current[piece]) for piece in pieces]
    if len({sweep.n_type for sweep in sweeps}) > 1:
        raise InputError("the current rises with the gate in some sweeps and falls in others")

    sides = [side for up in (True, False) if (side := [s for s in sweeps if s.rising == up])]
    thresholds_v = [np.mean([s.threshold_v for s in side]) for side in sides]
    error_v = np.hypot.reduce(
        [rms(np.array([s.threshold_error_v for s in side])) / np.sqrt(len(side)) for side in sides]
    )
    poor = any(sweep.poor for sweep in sweeps)
    first = sweeps[0].trace
    nodes_v = np.linspace(first.x[0], first.x[-1], min(len(first.x), TABLE_POINTS))
    values = {
        "polarity": "n" if sweeps[0].n_type else "p",
        "threshold_v": np.mean(thresholds_v),
        "on_off_ratio": np.median([sweep.on_off_ratio for sweep in sweeps]),
        "slope_per_v": np.mean([sweep.slope_per_v for sweep in sweeps]),
        "use": chosen_use(use, not poor),
        "gate_v": nodes_v,
        "readings": np.interp(nodes_v, first.x, first.y),
    }
    errors = {"threshold_v": error_v / len(sides)}
    if len(sides) == 2:
        values["hysteresis_v"], errors["hysteresis_v"] = thresholds_v[1] - thresholds_v[0], error_v
    return Fit(
        "transfer",
        values,
        errors,
        rms(np.array([sweep.residual for sweep in sweeps])),
        poor,
        [sweep.trace for sweep in sweeps],
        figures={"sweeps": len(sweeps)},
    )


def _fit_sweep(gate_v: np.ndarray, current: np.ndarray) -> _Sweep:
    rising = bool(gate_v[-1] > gate_v[0])
    order = np.argsort(gate_v, kind="stable")
    gate_v, current = gate_v[order], current[order]
    width = min(len(current) // 20, 50) | 1
    smooth = medfilt(np.pad(current, width // 2, mode="reflect", reflect_type="odd"), width)[
        width // 2 :
    ][: len(current)]
    n_type = bool(smooth[-1] > smooth[0])
    on, off = smooth.max(), _off_current(current, width)
    if on < MIN_ON_OFF_RATIO * off or on <= 0:
        raise InputError("flat: the gate does not switch the current")

    # An ambipolar channel conducts on both sides; the tangent belongs to the stronger.
    valley = np.argmin(smooth)
    side = np.arange(valley, len(current)) if n_type else np.arange(valley + 1)
    level = isotonic_regression(current[side], increasing=n_type).x / on
    middle_v, span_v = gate_v.mean(), np.ptp(gate_v)
    x = (gate_v - middle_v) / span_v
    tangents = []
    for bottom in np.arange(0.1, 1.01 - TANGENT_SPAN, 0.1):
        used = side[(level >= bottom) & (level <= bottom + TANGENT_SPAN)]
        if len(np.unique(x[used])) >= 3:
            line = solve(lambda p, u=used: np.polyval(p, x[u]) - current[u] / on, [0, 0])  # type: ignore[misc]
            # The steepest for certain, or noise would choose.
            tangents.append((abs(line.parameters[0]) - 3 * line.errors[0], used, line))
    if not tangents:
        raise InputError("too short: the current switches on within two readings; use finer steps")
    _, used, line = max(tangents, key=lambda tangent: tangent[0])
    (crossing,), (error,) = propagate(lambda p: -p[1:] / p[0], line.parameters, line.covariance)
    fitted = np.full(len(x), np.nan)
    fitted[used] = on * np.polyval(line.parameters, x[used])
    residual = rms(line.residuals)
    return _Sweep(
        rising,
        n_type,
        middle_v + span_v * crossing,
        span_v * error,
        abs(line.parameters[0]) * on / span_v,
        on / off,
        residual,
        is_poor(residual, point_noise(line.residuals)) or error > 0.1,
        Trace("transfer", gate_v, current, fitted),
    )


def _off_current(current: np.ndarray, width: int) -> float:
    """The floor, not its lowest noise spike. Zeros are below the meter's resolution."""
    resolved = current[current > 0]
    if len(resolved) < width:
        raise InputError("flat: a sweep has next to no current")
    windows = np.lib.stride_tricks.sliding_window_view(resolved, width)
    lowest = np.median(windows, axis=1).min()
    return float(np.median(resolved[resolved <= 3 * lowest]))
