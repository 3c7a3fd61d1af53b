"""How a device's cells differ, stick and forget. Networks and the virtual array both use this.

A cell's *level* runs from 0 at its own lowest conductance to 1 at its own highest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trispike.model.devices.device import Device
from trispike.model.devices.pulses import Equation, PulseResponse, Table
from trispike.model.devices.sections import MAX_BETA, Errors, Pulses, Retention
from trispike.model.devices.variation import log_normal

DRAWS = 5  # standard normal numbers that make one cell
WORKS, STUCK_OFF, STUCK_ON = range(3)
RANGE_SLACK = 0.2  # of the range; a retention curve that starts further out is on another scale


class Traits(NamedTuple):
    """Each cell's factors on the nominal device. All are positive, and have a mean of 1."""

    off: np.ndarray
    """Scales the lowest conductance."""
    range: np.ndarray
    """Scales the highest conductance less the lowest."""
    step: np.ndarray
    """How many nominal pulses one pulse is worth. Without curves, it scales each update."""
    beta_up: np.ndarray
    beta_down: np.ndarray
    time_constant: np.ndarray


def traits_of(device: Device, normals: np.ndarray) -> Traits:
    """`normals` is [DRAWS, ...]. A cell that conducts more when off also has the wider range."""
    spread = device.variation
    size, step, beta_up, beta_down, time_constant = normals
    if device.pulses:
        range_std, step_std = spread.response or spread.conductance, spread.step
    else:  # it has no range of its own, and its response is the update that spikes make
        range_std, step_std = spread.conductance, float(np.hypot(spread.response, spread.step))
    return Traits(
        off=log_normal(spread.conductance, size),
        range=log_normal(range_std, size),
        step=log_normal(step_std, step),
        beta_up=log_normal(spread.nonlinearity, beta_up),
        beta_down=log_normal(spread.nonlinearity, beta_down),
        time_constant=log_normal(spread.time_constant, time_constant),
    )


def own_curves(nominal: PulseResponse, traits: Traits) -> PulseResponse:
    """The curves with each cell's nonlinearity. The caller multiplies pulses by `traits.step`."""

    def varied(curve: Equation | Table, factors: np.ndarray) -> Equation | Table:
        if np.all(factors == 1):
            return curve
        beta = curve.beta if isinstance(curve, Equation) else curve.nearest_beta()
        own_beta = np.clip(beta * factors, -MAX_BETA, MAX_BETA)
        return Equation(own_beta) if isinstance(curve, Equation) else curve.bent(beta, own_beta)

    return replace(
        nominal, up=varied(nominal.up, traits.beta_up), down=varied(nominal.down, traits.beta_down)
    )


def stuck_at(errors: Errors, uniforms: np.ndarray) -> np.ndarray:
    """WORKS, STUCK_OFF or STUCK_ON for each cell, from its number between 0 and 1."""
    is_off, is_on = uniforms < errors.stuck_off, uniforms >= 1 - errors.stuck_on
    return np.select([is_off, is_on], [STUCK_OFF, STUCK_ON], WORKS)


def retention_of(device: Device) -> Retention | None:
    """The measured retention, or else that of a phototransistor's deep traps."""
    if device.retention:
        return _within_range(device.retention, device.pulses)
    if device.pulses or not device.phototransistor:
        return None
    return Retention(tau_s=(device.phototransistor.deep_traps.retention_s,))


def _within_range(retention: Retention, pulses: Pulses | None) -> Retention:
    """Turns a measured curve's baseline into shares and a rest level that give the same curve."""
    end, fall = retention.baseline, retention.amplitude
    if end is None or not fall or retention.rest_level is not None or not retention.tau_s:
        return retention
    start = end + fall
    low, high = (pulses.g_min, pulses.g_max) if pulses else (0.0, 1.0)
    slack = RANGE_SLACK * (high - low)
    is_within = low < start < high + slack if fall > 0 else low - slack < start < high
    if not (pulses and pulses.unit == retention.unit and is_within):
        # The curve is taken to begin at the end of the range that it leaves.
        scale = (high if fall > 0 else low) / start if start > 0 else 0.0
        if scale <= 0:
            return retention
        start, end = scale * start, scale * end
    usual_rest = (low + high) / 2 if pulses and pulses.channels == 2 else low
    if not min(start, usual_rest) < end < max(start, usual_rest):
        return retention.model_copy(update={"rest_level": (end - low) / (high - low)})
    lost = (start - end) / (start - usual_rest)
    shares = tuple(lost * share for share in retention.shares)
    return retention.model_copy(update={"share": shares, "baseline": None})


def kept_share(retention: Retention, age_s: ArrayLike, factors: ArrayLike = 1.0) -> np.ndarray:
    """What is left `age_s` after a write. `factors` are the cells' `Traits.time_constant`."""
    age, factors = np.asarray(age_s, float), np.asarray(factors, float)
    if retention.drift_exponent is not None:
        return np.maximum(age / retention.reference_s, 1) ** (-retention.drift_exponent / factors)
    terms = zip(retention.shares, retention.tau_s, strict=True)
    return np.asarray(1 + sum(share * np.expm1(-age / (tau_s * factors)) for share, tau_s in terms))


def resting_conductance(
    retention: Retention, channels: int, g_off: ArrayLike, g_range: ArrayLike
) -> np.ndarray:
    """What a cell tends to: G(t) = rest + (G(0) - rest) * `kept_share`."""
    if retention.rest_level is not None:
        level = retention.rest_level
    elif retention.drift_exponent is not None:
        return np.zeros_like(g_off, float)
    else:  # each of two channels returns to its start, which is at opposite ends
        level = 0.5 if channels == 2 else 0.0
    return np.asarray(g_off) + level * np.asarray(g_range)
