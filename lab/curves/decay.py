"""The fall of a response: where it lies in a trace, and one or two exponentials fitted to it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from trispike.lab.curves.exponentials import Exponentials, fit_exponentials
from trispike.lab.curves.glitches import LONE, find_glitches
from trispike.lab.curves.noise import is_flat, is_poor, point_noise, require_curve, rms
from trispike.lab.curves.ramps import turning_points
from trispike.lab.curves.result import Fit, FlatError, Trace, chosen_use
from trispike.support.errors import InputError

MIN_READINGS = 8
TABLE_POINTS = 64
MAX_STEP_BACK = 0.05
"""A step back by more than this fraction of the time measured is another trace, not a slip."""
MIN_PLATEAU_READINGS = 4
JUMP_OVER_REST = 2
JUMP_OVER_NEXT_STEPS = 15
"""A first step that dwarfs both the rest of the fall and the next three steps is no part of it."""
LEAST_RESPONSE = 0.3
LEAST_RESPONSE_SIGMAS = 12
"""A turn marks another stimulus only if it exceeds this fraction of the range, and the noise."""
SMOOTHED_NOISE = 0.003
MIN_SMOOTHED_STRETCHES = 200
"""To find the peak, the noise is averaged down to this fraction of the range, if there are
enough readings to leave so many stretches."""
TOP_SIGMAS = 4
"""Smoothed readings within so many standard deviations of the highest are at the top too."""
LEAST_PEAK = 0.02
"""A peak stands above the final level by at least this fraction of the range."""
FINAL_PART = 50
"""The final level is the median of the last fiftieth of the trace."""
LATE = 0.9
LATE_PEAK_MARGINS = 10
"""A peak after this fraction of the trace is more likely drift, and must be this much clearer."""


@dataclass(frozen=True)
class Fall:
    """A trace in the order of time, and the stretch of it that is to be fitted."""

    all_t_s: np.ndarray
    all_y: np.ndarray
    stretch: slice
    left_out: dict[str, np.ndarray]

    @property
    def start_s(self) -> float:
        return float(self.all_t_s[self.stretch][0])

    @property
    def t_s(self) -> np.ndarray:
        """The times since the start of the stretch."""
        return self.all_t_s[self.stretch] - self.start_s

    @property
    def y(self) -> np.ndarray:
        return self.all_y[self.stretch]

    def trace(self, panel: str, fitted: np.ndarray) -> Trace:
        whole = np.full(len(self.all_y), np.nan)
        whole[self.stretch] = fitted
        return Trace(panel, self.all_t_s, self.all_y, whole)

    def table(self) -> dict[str, np.ndarray]:
        """The readings averaged in bins that widen with time, to keep a fast and a slow part."""
        starts = np.unique(np.geomspace(1, len(self.y), TABLE_POINTS).astype(int)) - 1
        counts = np.diff(starts, append=len(self.y))
        return {
            "t_s": np.add.reduceat(self.t_s, starts) / counts,
            "readings": np.add.reduceat(self.y, starts) / counts,
        }


def fit_decay(
    t_s: np.ndarray,
    y: np.ndarray,
    terms: int | None = None,
    start_s: float | None = None,
    use: str | None = None,
    keep_all: bool = False,
) -> Fit:
    """Fits from `start_s` or the last peak, so the trace may include the dark and the rise."""
    fall = find_fall(t_s, y, start_s, keep_all)
    found = fit_exponentials(fall.t_s, fall.y, terms)
    residual, poor = misfit(fall.y, found.fitted)
    values, errors = exponential_values(found)
    return Fit(
        "decay",
        values | {"use": chosen_use(use, not poor)} | fall.table(),
        errors,
        residual,
        poor,
        [fall.trace("decay", found.fitted)],
        found.unidentified,
        figures={"start_s": fall.start_s},
        left_out=fall.left_out,
    )


def exponential_values(found: Exponentials) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values under a device file's keys, and their errors."""
    amplitude = found.amplitudes.sum()
    values = {
        "tau_s": found.tau_s,
        "share": found.amplitudes / amplitude,
        "amplitude": amplitude,
        "baseline": found.baseline,
    }
    errors = {
        "tau_s": found.tau_errors_s,
        "amplitude": found.amplitude_error,
        "baseline": found.baseline_error,
    }
    return values, errors


def misfit(y: np.ndarray, fitted: np.ndarray) -> tuple[float, bool]:
    """The residual as a share of the fall, and whether the fit is poor."""
    fall, residuals = np.ptp(fitted), fitted - y
    if fall < rms(residuals):
        raise FlatError("flat or not a decay: the readings scatter further than they fall")
    residual = rms(residuals) / fall
    return residual, is_poor(residual, point_noise(residuals) / fall)


def find_fall(
    t_s: np.ndarray,
    y: np.ndarray,
    start_s: float | None,
    keep_all: bool,
    may_be_flat: bool = False,
) -> Fall:
    """The fall starts at `start_s`, or else at the last peak. A flat trace is taken whole."""
    places = _in_order(t_s)
    is_glitch = np.zeros(len(y), bool)
    if not keep_all:
        is_glitch = find_glitches(y[places], t_s[places], smooth_ends=(False, True))
    left_out = {LONE: places[is_glitch]}
    places = places[~is_glitch]
    t_s, y = t_s[places], y[places]
    is_level = may_be_flat and len(y) >= MIN_READINGS and is_flat(y)
    if not is_level:
        require_curve(y, MIN_READINGS)
    first, end = 0, len(y)
    if start_s is not None:
        first = int(np.searchsorted(t_s, start_s))
        left_out["before --start"] = places[:first]
    elif not is_level:
        first, end = _last_fall(t_s, y)
        left_out["before the decay starts, at the last peak"] = places[:first]
        left_out["after the last whole decay"] = places[end:]
        if not keep_all and _starts_with_a_jump(y[first:end]):
            left_out["before a jump that is over by the next reading"] = places[[first]]
            first += 1
    if len(np.unique(t_s[first:end])) < MIN_READINGS:
        raise InputError(
            f"too short: a fit needs {MIN_READINGS} readings after the peak or --start"
        )
    if not may_be_flat:
        require_curve(y[first:end], MIN_READINGS)
    return Fall(t_s, y, slice(first, end), left_out)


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
    """Whether it starts with a spike or a step of the bias, too fast to give a time constant."""
    if len(y) <= MIN_READINGS:
        return False
    jump = abs(y[1] - y[0])
    next_step = np.abs(np.diff(y[1:5])).max()
    return bool(jump > max(JUMP_OVER_REST * np.ptp(y[1:]), JUMP_OVER_NEXT_STEPS * next_step))


def _last_fall(t_s: np.ndarray, y: np.ndarray) -> tuple[int, int]:
    """The first reading of the decay and the one after its last, however many stimuli came."""
    turns = turning_points(
        y, max(LEAST_RESPONSE * np.ptp(y), LEAST_RESPONSE_SIGMAS * point_noise(y))
    )
    falls = [(top, end + 1) for top, end in pairwise(turns) if abs(y[end]) < abs(y[top])]
    has_several_stimuli = len(turns) > 3  # One stimulus gives the two ends and a peak.
    first, end = falls[-1] if has_several_stimuli and falls else (0, len(y))
    return first + _last_peak(t_s[first:end], y[first:end]), end


def _last_peak(t_s: np.ndarray, y: np.ndarray) -> int:
    """The last reading at the top of the response, which may point up or down."""
    noise = point_noise(y)
    wanted_width = (noise / (SMOOTHED_NOISE * np.ptp(y))) ** 2
    width = int(np.clip(wanted_width, 1, max(len(y) // MIN_SMOOTHED_STRETCHES, 1)))
    smooth = np.convolve(y, np.ones(width) / width, "valid")
    margin = TOP_SIGMAS * noise / np.sqrt(width)
    final = np.median(smooth[-max(len(smooth) // FINAL_PART, 1) :])
    peaks = []
    for sign in (1, -1):
        height = sign * (smooth - final)
        is_late = np.argmax(height) > LATE * len(y)
        margins = LATE_PEAK_MARGINS if is_late else 2
        if height.max() > max(LEAST_PEAK * np.ptp(smooth), margins * margin):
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
