"""Threshold voltages, on/off ratio, hysteresis and subthreshold swing from gate sweeps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression

from trispike.lab.curves.glitches import LONE, find_glitches
from trispike.lab.curves.least_squares import Solution, propagate, solve
from trispike.lab.curves.noise import (
    SURE_SIGMAS,
    is_poor,
    point_noise,
    require_curve,
    rms,
    running_median,
)
from trispike.lab.curves.ramps import turning_points
from trispike.lab.curves.result import (
    OTHER_BRANCH,
    Fit,
    FlatError,
    Trace,
    chosen_use,
    places_by_reason,
)
from trispike.lab.curves.subthreshold import Swing, subthreshold_swing
from trispike.support.errors import InputError

MIN_READINGS = 8
MAX_SWEEPS = 1000
TABLE_POINTS = 101
TANGENT_SPANS = ((0.1, 1), (0.1, 0.7), (0.4, 1), *((n / 10, n / 10 + 0.4) for n in range(1, 7)))
"""The parts of the current's range over which a tangent is tried, the longest first."""
FOOT_SPANS = ((0.02, 0.3), (0.02, 0.2), (0.01, 0.1))
"""Lower parts, which are tried as well if the tangent has missed the turn-on."""
MAX_OVERSHOOT = 0.1
"""It has missed it if, at its foot, it lies this fraction of the on current above the readings."""
MIN_TANGENT_READINGS = 3
MIN_ON_OFF_RATIO = 1.5
MAX_DRIFT = 0.1
"""Repeats of one sweep have thresholds within this fraction of the gate's range."""
MAX_THRESHOLD_ERROR = 0.1
"""A fit is poor if the threshold's error is a larger fraction of the gate's range."""
OTHER_SIGN = 0.3
OTHER_SIGN_SIGMAS = 12
"""An I-V curve reaches this fraction of its peak with the other sign, far beyond its noise."""
LEAST_TURN = 0.1
WHOLE_SWEEP = 0.8
"""The fractions of its range by which the gate comes back at a turn, and moves in a whole sweep."""
SMOOTHED_STRETCHES = 20
MAX_SMOOTHING = 50
"""The running median spans a twentieth of a sweep, but no more than about so many readings."""
FLOOR_BAND = 3
"""Currents up to this multiple of the lowest level belong to the floor."""


@dataclass(frozen=True)
class _Sweep:
    rising: bool
    n_type: bool
    threshold_v: float
    threshold_error_v: float
    slope_per_v: float
    on_off_ratio: float
    ratio_error: float
    residual: float
    poor: bool
    collapses: bool
    """Whether the current falls away from its tangent soon after it turns on."""
    trace: Trace
    swing: Swing


def fit_transfer(
    gate_v: np.ndarray,
    current: np.ndarray,
    use: str | None = None,
    branch: str | None = None,
    keep_all: bool = False,
) -> Fit:
    """The threshold is where the steepest tangent meets zero current, in each sweep.

    `branch` is "rising" or "falling", for the sweeps in which the gate voltage does so.
    """
    low, high = np.quantile(current, [0.02, 0.98])
    has_both_signs = min(-low, high) > OTHER_SIGN * max(-low, high)
    if has_both_signs and np.ptp(current) > OTHER_SIGN_SIGMAS * point_noise(current):
        raise InputError("the current changes sign, as in an I-V curve: this is not a gate sweep")
    current = np.abs(current)
    pieces, left_out = _sweep_places(gate_v, current, branch, keep_all)
    require_curve(current[np.concatenate(pieces)], MIN_READINGS)
    sweeps = [_fit_sweep(gate_v[piece], current[piece]) for piece in pieces]
    if len({sweep.n_type for sweep in sweeps}) > 1:
        raise InputError("the current rises with the gate in some sweeps and falls in others")

    rising = [sweep for sweep in sweeps if sweep.rising]
    falling = [sweep for sweep in sweeps if not sweep.rising]
    sides = [side for side in (rising, falling) if side]
    thresholds_v = [np.mean([s.threshold_v for s in side]) for side in sides]
    errors_v = [_error_of_mean([s.threshold_error_v for s in side]) for side in sides]
    error_v = np.hypot.reduce(errors_v)
    notes = [] if len(sides) == 2 else ["hysteresis needs a whole sweep in each direction"]
    drift_v = max(np.ptp([sweep.threshold_v for sweep in side]) for side in sides)
    if drift_v > MAX_DRIFT * np.ptp(gate_v):
        raise InputError(
            f"sweeps in one direction have thresholds {drift_v:.3g} V apart, so they are not "
            "repeats of one curve; give each condition or cell its own file"
        )
    if any(sweep.collapses for sweep in sweeps):
        notes.append("the current falls away from its tangent soon after it turns on")
    poor = any(sweep.poor or sweep.collapses for sweep in sweeps)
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
    ratio_error = np.hypot(
        rms(np.array([sweep.ratio_error for sweep in sweeps])),
        np.std([sweep.on_off_ratio for sweep in sweeps]),
    )
    errors = {
        "threshold_v": error_v / len(sides),
        "on_off_ratio": ratio_error / np.sqrt(len(sweeps)),
    }
    if len(sides) == 2:
        values["hysteresis_v"] = thresholds_v[1] - thresholds_v[0]
        errors["hysteresis_v"] = error_v
    for side, threshold_v, own_error_v in zip(sides, thresholds_v, errors_v, strict=True):
        key = "rising_threshold_v" if side[0].rising else "falling_threshold_v"
        values[key], errors[key] = threshold_v, own_error_v
    if swings := [sweep.swing for sweep in sweeps if np.isfinite(sweep.swing.v_per_decade)]:
        values["swing_v_per_decade"] = np.mean([swing.v_per_decade for swing in swings])
        errors["swing_v_per_decade"] = _error_of_mean([s.error_v_per_decade for s in swings])
    else:
        notes.append(
            "the subthreshold swing needs three readings over a decade of current, between the "
            "off current and the threshold"
        )
    return Fit(
        "transfer",
        values,
        errors,
        rms(np.array([sweep.residual for sweep in sweeps])),
        poor,
        [trace for sweep in sweeps for trace in (sweep.trace, sweep.swing.trace)],
        figures={"sweeps": len(sweeps)},
        notes=tuple(notes),
        left_out=left_out,
    )


def _error_of_mean(errors: list[float]) -> float:
    return rms(np.array(errors)) / np.sqrt(len(errors))


def _sweep_places(
    gate_v: np.ndarray, current: np.ndarray, branch: str | None, keep_all: bool
) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """The places of each sweep's readings, and for each reason those of the others."""
    if np.ptp(gate_v) == 0:
        raise InputError("the gate voltage is constant: this is not a gate sweep")
    ends = turning_points(gate_v, LEAST_TURN * np.ptp(gate_v))
    if len(ends) > MAX_SWEEPS:
        raise InputError(f"the gate voltage turns more than the limit of {MAX_SWEEPS} times")
    reasons = np.full(len(gate_v), "in no whole sweep", object)
    pieces = []
    for first, last in pairwise(ends):
        jumps_back = abs(gate_v[first + 1] - gate_v[first]) > np.ptp(gate_v) / 2
        piece = np.arange(first + 1 if jumps_back else first, last + 1)
        # Shorter pieces are the way from 0 V to the start, or the jump back for another sweep.
        is_partial = np.ptp(gate_v[piece]) <= WHOLE_SWEEP * np.ptp(gate_v)
        if last - first + 1 < MIN_READINGS or is_partial:
            continue
        if branch not in (None, "rising" if gate_v[last] > gate_v[first] else "falling"):
            reasons[piece] = OTHER_BRANCH
            continue
        reasons[piece] = LONE
        if not keep_all:
            piece = piece[~find_glitches(current[piece], gate_v[piece], smooth_ends=(True, True))]
        pieces.append(piece)
    if not pieces and OTHER_BRANCH in reasons:
        raise InputError(f"--branch {branch}: no whole sweep is {branch}")
    if not pieces:
        raise InputError(f"too short: no sweep crosses the gate's range in {MIN_READINGS} readings")
    reasons[np.concatenate(pieces)] = ""
    return pieces, places_by_reason(reasons)


def _fit_sweep(gate_v: np.ndarray, current: np.ndarray) -> _Sweep:
    if len(np.unique(gate_v)) < MIN_TANGENT_READINGS:
        raise InputError("the gate voltage jumps between two levels: this is not a gate sweep")
    rising = bool(gate_v[-1] > gate_v[0])
    order = np.argsort(gate_v, kind="stable")
    gate_v, current = gate_v[order], current[order]
    width = min(len(current) // SMOOTHED_STRETCHES, MAX_SMOOTHING)
    if width % 2 == 0:
        width += 1
    smooth = running_median(current, width)
    n_type = bool(smooth[-1] > smooth[0])
    on = smooth.max()
    off, off_error = _off_current(current, width)
    if on < MIN_ON_OFF_RATIO * off or on <= 0:
        raise FlatError("flat: the gate does not switch the current")

    # An ambipolar channel conducts on both sides; the tangent belongs to the stronger.
    valley = np.argmin(smooth)
    side = np.arange(valley, len(current)) if n_type else np.arange(valley + 1)
    level = isotonic_regression(current[side], increasing=n_type).x / on
    middle_v, span_v = gate_v.mean(), np.ptp(gate_v)
    x = (gate_v - middle_v) / span_v
    chosen, line = _steepest_line(x[side], current[side] / on, level, TANGENT_SPANS)
    foot = level < level[chosen].min()
    overshoots = np.any(np.polyval(line.parameters, x[side][foot]) > level[foot] + MAX_OVERSHOOT)
    if overshoots:  # The channel degraded, or ran into a limit, soon after it turned on.
        chosen, line = _steepest_line(
            x[side], current[side] / on, level, TANGENT_SPANS + FOOT_SPANS
        )
    used = side[chosen]
    (crossing,), (error,) = propagate(lambda p: -p[1:] / p[0], line.parameters, line.covariance)
    fitted = np.full(len(x), np.nan)
    fitted[used] = on * np.polyval(line.parameters, x[used])
    residual = rms(line.residuals)
    threshold_v = middle_v + span_v * crossing
    is_below = gate_v[side] < threshold_v if n_type else gate_v[side] > threshold_v
    towards_on = side[is_below] if n_type else side[is_below][::-1]
    return _Sweep(
        rising=rising,
        n_type=n_type,
        threshold_v=threshold_v,
        threshold_error_v=span_v * error,
        slope_per_v=abs(line.parameters[0]) * on / span_v,
        on_off_ratio=on / off,
        ratio_error=on / off * np.hypot(residual, off_error / off),
        residual=residual,
        poor=is_poor(residual, point_noise(line.residuals)) or error > MAX_THRESHOLD_ERROR,
        collapses=bool(overshoots),
        trace=Trace("transfer", gate_v, current, fitted),
        swing=subthreshold_swing(gate_v, current, towards_on, off),
    )


def _steepest_line(
    x: np.ndarray, y: np.ndarray, level: np.ndarray, spans: tuple[tuple[float, float], ...]
) -> tuple[np.ndarray, Solution]:
    """The readings of the tangent, and its line.

    It is the longest stretch that no other is surely steeper than. Simply taking the steepest
    would let the noise choose.
    """

    def line(used: np.ndarray) -> Solution:
        return solve(lambda p: np.polyval(p, x[used]) - y[used], np.polyfit(x[used], y[used], 1))

    stretches = [(level >= bottom) & (level <= top) for bottom, top in spans]
    lines = [
        (used, line(used)) for used in stretches if len(np.unique(x[used])) >= MIN_TANGENT_READINGS
    ]
    if not lines:
        raise InputError("too short: the current switches on within two readings; use finer steps")
    sure_slope = max(abs(fit.parameters[0]) - SURE_SIGMAS * fit.errors[0] for _, fit in lines)
    return next(
        (used, fit) for used, fit in lines if abs(fit.parameters[0]) + fit.errors[0] >= sure_slope
    )


def _off_current(current: np.ndarray, width: int) -> tuple[float, float]:
    """The floor, not its lowest spike, and its error. Zeros are below the meter's resolution."""
    resolved = current[current > 0]
    if len(resolved) < width:
        raise FlatError("flat: a sweep has next to no current")
    stretches = np.lib.stride_tricks.sliding_window_view(resolved, width)
    lowest = np.median(stretches, axis=1).min()
    floor = resolved[resolved <= FLOOR_BAND * lowest]
    return float(np.median(floor)), float(np.std(floor) / np.sqrt(len(floor)))
