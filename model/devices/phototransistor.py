"""A phototransistor with interface traps (after Li et al. 2025): parameters and state equations.

Every charge is counted in volts of threshold shift. The functions broadcast over any array shape.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveFloat

from trispike.support.errors import InputError
from trispike.support.schema import Section

# A stimulus changes the state fastest at its onset, so steps start short and then grow.
FIRST_STEP_S = 1e-3
STEP_GROWTH = 1.15
NO_CARRIERS_V = 1e-12
# Keeps the exponential of an absurd gate voltage finite.
MAX_FIELD_EXPONENT = 50.0


class Channel(Section):
    """How the channel conducts, and how it is read."""

    threshold_v: float
    """The gate voltage at which the channel turns on, at rest."""
    gain_s_per_v: PositiveFloat
    """Conductance per volt of gate above the threshold."""
    knee_v: PositiveFloat
    """Below the threshold, the conductance falls e-fold in this many volts."""
    on_off_ratio: float = Field(gt=1)
    """Between a gate of +`gate.reference_v` and the leakage."""
    area_cm2: PositiveFloat
    """The area on which the light falls."""
    noise_amplitude: NonNegativeFloat
    """A in S_I / I^2 = A / f."""
    read_v: PositiveFloat
    """The voltage of a reading, for its energy."""
    read_width_s: PositiveFloat
    """The length of a reading, for its energy."""


class Gate(Section):
    """How the gate's field acts on the traps."""

    reference_v: PositiveFloat
    """The traps' rates are given at plus or minus this voltage."""
    field_v: PositiveFloat
    """They grow e-fold in this many volts."""
    capacitance_f: PositiveFloat
    """The gate's capacitance, for the energy of a gate pulse."""


class Carriers(Section):
    """The carriers that light frees."""

    responsivity_v_cm2_per_mw: PositiveFloat
    """Photocarriers under steady light."""
    lifetime_s: PositiveFloat
    """Time constant with which the photocarriers recombine."""
    screening_v: PositiveFloat
    """This many photocarriers halve the gate's hold on them."""


class Traps(Section):
    """Shallow traps. A positive gate fills the acceptors, a negative one empties the donors."""

    capacity_v: NonNegativeFloat
    """The shift of the threshold when all are charged."""
    dark_rate_hz: NonNegativeFloat
    """How fast a gate at the reference voltage charges them in the dark."""
    photo_rate_hz_per_v: NonNegativeFloat
    """What each volt of photocarriers adds to that."""
    acceptor_lifetime_s: PositiveFloat
    """Time constant with which the acceptors empty."""
    donor_lifetime_s: PositiveFloat
    """Time constant with which the donors refill."""
    release_cm2_per_mj: NonNegativeFloat
    """Light frees the acceptors' electrons."""
    cooperation_per_v: NonNegativeFloat
    """Charged donors part electron from hole, which raises the light's yield."""


class DeepTraps(Section):
    """Deep hole traps: the retained part of the conductance."""

    capacity_v: NonNegativeFloat
    """The shift of the threshold when all are charged."""
    photo_rate_hz_per_v2: NonNegativeFloat
    """How fast photocarriers charge them, by the square of their volts."""
    write_rate_hz: NonNegativeFloat
    """How fast a negative gate at the reference voltage charges them."""
    erase_rate_hz: NonNegativeFloat
    """How fast a positive gate at the reference voltage empties them."""
    retention_s: PositiveFloat
    """Time constant with which they lose their charge."""


class Stimuli(Section):
    """The pulses that stand for spikes: the gate for pre, the light for post."""

    width_s: float = Field(gt=0, le=10)
    """The length of either pulse."""
    light_mw_cm2: PositiveFloat
    """The light pulse's intensity."""
    leading_gate_v: float
    """The gate voltage in a pair whose gate pulse comes first."""
    trailing_gate_v: float
    """The gate voltage in a pair whose light pulse comes first."""
    triplet_gate_v: float
    """The gate pulses of a triplet."""
    read_delay_s: NonNegativeFloat
    """From the end of the last pulse to the reading."""


class Phototransistor(Section):
    """The parameters of the state equations, and the pulses that stand for spikes."""

    channel: Channel
    gate: Gate
    carriers: Carriers
    traps: Traps
    deep_traps: DeepTraps
    stimuli: Stimuli


class State(NamedTuple):
    """Photocarriers in volts, and the charged fraction of each kind of trap. At rest all are 0."""

    carriers_v: np.ndarray
    acceptors: np.ndarray
    donors: np.ndarray
    deep: np.ndarray


AT_REST = State(*np.zeros(4))


class CellFactors(NamedTuple):
    """Factors on the parameters, for cells that differ from the nominal device."""

    conductance: np.ndarray | float = 1.0
    response: np.ndarray | float = 1.0
    time_constant: np.ndarray | float = 1.0
    threshold: np.ndarray | float = 1.0
    on_off_ratio: np.ndarray | float = 1.0
    stimulus: np.ndarray | float = 1.0


NOMINAL = CellFactors()


def conductance_s(
    device: Phototransistor, state: State, gate_v: ArrayLike = 0.0, cells: CellFactors = NOMINAL
) -> np.ndarray:
    channel = device.channel
    shift_v = cells.response * (
        state.carriers_v
        + device.traps.capacity_v * (state.donors - state.acceptors)
        + device.deep_traps.capacity_v * state.deep
    )

    def open_s(effective_gate_v: np.ndarray | float) -> np.ndarray:
        overdrive = (effective_gate_v - channel.threshold_v * cells.threshold) / channel.knee_v
        return channel.gain_s_per_v * channel.knee_v * np.logaddexp(0.0, overdrive)

    leakage_s = open_s(device.gate.reference_v) / (channel.on_off_ratio * cells.on_off_ratio)
    return cells.conductance * (open_s(np.asarray(gate_v) + shift_v) + leakage_s)


def advance(
    device: Phototransistor,
    state: State,
    duration_s: ArrayLike,
    gate_v: ArrayLike = 0.0,
    light_mw_cm2: ArrayLike = 0.0,
    cells: CellFactors = NOMINAL,
) -> State:
    """The state after a constant stimulus. Any waveform is a succession of these."""
    duration, gate, light = (np.asarray(x, float) for x in (duration_s, gate_v, light_mw_cm2))
    if not np.all(np.isfinite(duration + gate + light) & (duration >= 0) & (light >= 0)):
        raise InputError("a stimulus must be finite, and its duration and light not negative")
    driven = (gate != 0) | (light != 0)
    state = _rest(device, state, np.where(driven, 0.0, duration), cells)

    field = np.expm1(np.minimum(np.abs(gate) / device.gate.field_v, MAX_FIELD_EXPONENT))
    at_reference = np.expm1(min(device.gate.reference_v / device.gate.field_v, MAX_FIELD_EXPONENT))
    field = cells.stimulus * field / at_reference
    positive_field, negative_field = np.where(gate > 0, field, 0.0), np.where(gate < 0, field, 0.0)
    drive = (positive_field, negative_field, light * cells.stimulus)

    if not light.any() and np.all(state.carriers_v < NO_CARRIERS_V):
        # Only carriers make the rates depend on the state, so one step is exact.
        return _relax(state, _rates(device, state, *drive, cells), np.where(driven, duration, 0.0))

    left_s, longest_step_s = np.where(driven, duration, 0.0), FIRST_STEP_S
    while np.any(left_s > 0):
        step_s = np.minimum(left_s, longest_step_s)
        midway = _relax(state, _rates(device, state, *drive, cells), step_s / 2)
        state = _relax(state, _rates(device, midway, *drive, cells), step_s)
        left_s = left_s - step_s
        longest_step_s *= STEP_GROWTH
    return state


Rates = list[tuple[np.ndarray, np.ndarray]]


def _rates(
    device: Phototransistor,
    state: State,
    positive: np.ndarray,
    negative: np.ndarray,
    light_mw_cm2: np.ndarray,
    cells: CellFactors,
) -> Rates:
    """The state equations, as (inflow, loss rate) for each x in dx/dt = inflow - loss rate * x."""
    carriers, traps, deep = device.carriers, device.traps, device.deep_traps
    pace = 1 / cells.time_constant

    photo_capture_hz_per_v = traps.photo_rate_hz_per_v / (
        1 + (state.carriers_v / carriers.screening_v) ** 2
    )
    capture_hz = traps.dark_rate_hz + photo_capture_hz_per_v * state.carriers_v
    release_hz = traps.release_cm2_per_mj * light_mw_cm2
    light_yield = 1 + traps.cooperation_per_v * traps.capacity_v * state.donors
    recombination_hz = pace / carriers.lifetime_s
    generation = carriers.responsivity_v_cm2_per_mw * light_mw_cm2 * light_yield * recombination_hz
    trapping_hz = positive * photo_capture_hz_per_v * traps.capacity_v * (1 - state.acceptors)
    write_hz = deep.photo_rate_hz_per_v2 * state.carriers_v**2 + deep.write_rate_hz * negative

    fill_hz, empty_hz = positive * capture_hz, negative * capture_hz
    return [
        (
            generation + release_hz * traps.capacity_v * state.acceptors,
            recombination_hz + trapping_hz,
        ),
        (fill_hz, fill_hz + release_hz + pace / traps.acceptor_lifetime_s),
        (empty_hz, empty_hz + pace / traps.donor_lifetime_s),
        (write_hz, write_hz + deep.erase_rate_hz * positive + pace / deep.retention_s),
    ]


def _relax(state: State, rates: Rates, step_s: np.ndarray) -> State:
    """Exact for constant rates, so a microsecond lifetime needs no microsecond steps."""
    return State(
        *(
            x + (x - inflow / loss_hz) * np.expm1(-loss_hz * step_s)
            for x, (inflow, loss_hz) in zip(state, rates, strict=True)
        )
    )


def _rest(
    device: Phototransistor, state: State, duration_s: np.ndarray, cells: CellFactors
) -> State:
    """The equations solved for darkness and a grounded gate: idle time of any length is a step."""
    paced_s = duration_s / cells.time_constant
    carriers_v = state.carriers_v * np.exp(-paced_s / device.carriers.lifetime_s)
    lifetime_s = device.carriers.lifetime_s * cells.time_constant
    squared_dose_v2s = (state.carriers_v**2 - carriers_v**2) * lifetime_s / 2
    written = -np.expm1(-device.deep_traps.photo_rate_hz_per_v2 * squared_dose_v2s)
    return State(
        carriers_v,
        state.acceptors * np.exp(-paced_s / device.traps.acceptor_lifetime_s),
        state.donors * np.exp(-paced_s / device.traps.donor_lifetime_s),
        (state.deep + (1 - state.deep) * written)
        * np.exp(-paced_s / device.deep_traps.retention_s),
    )
