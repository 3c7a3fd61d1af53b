"""Turns a device's conductance curves into update tables, and says what that loses.

A nudge becomes a number of bursts, each a whole number of pulses. A table gives the step that
those bursts cause from each level.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.devices.pulses import PulseResponse, pulse_response
from trispike.model.plan.structure import BURST_BITS, DELTA_FRACTION_BITS, SPREAD_BITS
from trispike.support.errors import InputError

MAX_BURSTS_PER_RANGE = 128  # so that the largest update still crosses a tenth of the range
MAX_ERROR = 0.1  # of the conductance range
MAX_WEIGHT_BITS = {1: 12, 2: 8}  # by channels: the table's length, and a state of 16 bits


class DeviceSynapses(NamedTuple):
    channels: int
    registers: dict[str, int]
    tables: dict[str, NDArray[np.int64]]
    error: float
    """How far the mean curve strays from the device's, as a share of its range."""


def device_synapses(design: Design, table: str) -> DeviceSynapses | None:
    """For the "synapse" or "readout" table. None if no device's curves move its weights."""
    device = design.device
    response = pulse_response(device.content) if device.content else None
    if response is None or not getattr(device, table):
        return None
    pulses = np.array([response.pulses_down, response.pulses_up])
    burst = burst_of(response)
    bursts_per_range = max(1, round(math.sqrt(pulses.prod()) / burst))
    bits, most_bits = getattr(design, table).weight_bits, MAX_WEIGHT_BITS[response.channels]
    if bits > most_bits:
        raise InputError(f"{table}.weight_bits is at most {most_bits} with {device.name}")
    deltas = _deltas(response, burst, bits)
    error = _error(response, burst, deltas)
    if error > MAX_ERROR:
        raise InputError(
            f"{1 << bits} levels move the curves of {device.name} by {error:.0%} of "
            f"their range; raise {table}.weight_bits ({bits})"
        )
    cycle_variation = response.cycle_variation if design.faults.cycle else 0.0
    registers = {
        "bursts_per_range": bursts_per_range,
        "cycle_spread": cycle_spread(cycle_variation, burst),
        "refresh": int(response.refresh),
    }
    pulse_counts = np.append(burst, _refresh_pulses(response, bits))
    tables = {"deltas": deltas.ravel(), "pulse_counts": pulse_counts}
    return DeviceSynapses(response.channels, registers, tables, error)


def burst_of(response: PulseResponse) -> int:
    """How many pulses make one burst."""
    return math.ceil(math.sqrt(response.pulses_down * response.pulses_up) / MAX_BURSTS_PER_RANGE)


def cycle_spread(relative_std: float, burst: int) -> int:
    """The half-width of a uniform spread with the variance of a burst of independent pulses."""
    half_width = relative_std * math.sqrt(3 / burst)
    return min(round(half_width * 2**SPREAD_BITS), 2**SPREAD_BITS - 1)


def _refresh_pulses(response: PulseResponse, bits: int) -> NDArray[np.int64]:
    """The pulses that take two fresh channels to each sum of levels; negative if they depress."""
    if not response.refresh:
        return np.empty(0, np.int64)
    excess = np.linspace(-1, 1, (2 << bits) - 1)
    ups = response.up.progress(np.maximum(excess, 0)) * response.pulses_up
    downs = response.down.progress(np.maximum(-excess, 0)) * response.pulses_down
    return np.rint(ups - downs).astype(np.int64)


def _deltas(response: PulseResponse, burst: int, bits: int) -> NDArray[np.int64]:
    """The size of the step that so many bursts make from each level, as [up, bursts, level]."""
    top = (1 << bits) - 1
    levels = np.arange(top + 1) / top
    pulses = np.multiply.outer([-burst, burst], np.arange(1 << BURST_BITS))[..., None]
    steps = abs(response.after(levels, pulses) - levels) * top
    return np.rint(steps * 2**DELTA_FRACTION_BITS).astype(np.int64)


def _error(response: PulseResponse, burst: int, deltas: NDArray[np.int64]) -> float:
    """Follows the mean level through a whole ramp each way, one burst at a time."""
    top, worst = deltas.shape[-1] - 1, 0.0
    for up, sign, pulses in ((0, -1, response.pulses_down), (1, 1, response.pulses_up)):
        steps = deltas[up, 1] / 2**DELTA_FRACTION_BITS
        level = float(0 if up else top)
        for wanted in response.after(1 - up, sign * np.arange(burst, pulses + 1, burst)):
            level += sign * float(np.interp(level, np.arange(top + 1), steps))
            worst = max(worst, abs(min(max(level / top, 0), 1) - wanted))
    return worst
