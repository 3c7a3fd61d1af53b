"""The cells of a virtual array: a phototransistor's equations, or a device known by its fits."""

from typing import NamedTuple, Protocol

import numpy as np

from trispike.model.array.section import ArraySection
from trispike.model.devices.cells import STUCK_OFF, STUCK_ON, kept_share, retention_of, stuck_at
from trispike.model.devices.device import Device
from trispike.model.devices.phototransistor import State, conductance_s
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.model.devices.sections import Errors, Ppf, Retention
from trispike.model.devices.synapse_array import SynapseArray
from trispike.model.devices.timing import device_timing
from trispike.model.devices.variation import scatter
from trispike.support.errors import InputError

# Assumed where a device file is silent.
REST_S = 1e-6
PULSE_S = 0.01
LIGHT_TAU_S = 0.1
WRITE_EXPONENT = 4  # a write's rate grows with this power of its voltage
LEAST_WRITE = 0.5  # share of the write voltage from which a pulse restarts a cell's forgetting
FOREVER_S = 1e15


class Cells(Protocol):
    errors: "CellErrors"

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        """Lets this time pass under these stimuli. `gates_v` is [gate, row, column]."""

    def read_s(self) -> np.ndarray:
        """Conductances with any slow noise. The meter adds the noise of each single reading."""

    def conductance_s(self) -> np.ndarray:
        """Conductances without noise."""


class CellErrors:
    """A device's [errors], for cells whose range is nominally `low_s` to `high_s`."""

    def __init__(self, section: ArraySection, errors: Errors, low_s: float, high_s: float) -> None:
        rng = np.random.default_rng([section.seed, 3])
        stuck = stuck_at(errors, rng.random((section.rows, section.columns)))
        self._are_stuck = [stuck == STUCK_OFF, stuck == STUCK_ON]
        self._ends_s = [low_s, high_s]
        self.read_noise_s = errors.read_noise * (high_s - min(low_s, 0))

    def with_stuck(self, conductance_s: np.ndarray) -> np.ndarray:
        return np.select(self._are_stuck, self._ends_s, conductance_s)


def cells_of(section: ArraySection, device: Device) -> Cells:
    if section.variation is not None:
        spread = dict.fromkeys(("conductance", "response", "time_constant"), section.variation)
        device = device.model_copy(update={"variation": device.variation.model_copy(update=spread)})
    if section.retention_s:
        device = device.model_copy(update={"retention": Retention(tau_s=(section.retention_s,))})
    if (gates := gates_of(device)) != section.gates_per_cell:
        raise InputError(f"the device {device.name} needs array.gates_per_cell = {gates}")
    if follows_equations(device):
        return Phototransistors(section, device)
    return FittedCells(section, device)


def follows_equations(device: Device) -> bool:
    """Measured tables come first, also in a file that began as a phototransistor preset."""
    is_measured = device.pulses or device.decay or device.ppf or device.transfer or device.stdp
    return device.phototransistor is not None and not is_measured


def gates_of(device: Device) -> int:
    return device.pulses.channels if device.pulses else 1


def holds_weights(device: Device) -> bool:
    return follows_equations(device) or device.pulses is not None


def sees_light(device: Device) -> bool:
    return bool(follows_equations(device) or device.decay or device.ppf or device_timing(device))


def _are_written(section: ArraySection, gates_v: np.ndarray) -> np.ndarray:
    least_v = LEAST_WRITE * min(abs(section.potentiate_v), abs(section.depress_v))
    return np.abs(gates_v).max(axis=0) > least_v


class Phototransistors:
    """Cells that follow a phototransistor's equations.

    A file's [retention] takes the place of the deep traps' own lifetime. A single exponential goes
    into their equation. Any other curve is applied here, to traps that never empty by themselves.
    """

    def __init__(self, section: ArraySection, device: Device) -> None:
        assert device.phototransistor
        physics, shape = device.phototransistor, (section.rows, section.columns)
        self.section = section
        self.retention = retention_of(device) if device.retention else None
        if self.retention:
            lifetime_s = FOREVER_S
            if self.retention.shares == (1,):
                lifetime_s = self.retention.tau_s[0]
                self.retention = None
            deep = physics.deep_traps.model_copy(update={"retention_s": lifetime_s})
            physics = physics.model_copy(update={"deep_traps": deep})
        device = device.model_copy(update={"phototransistor": physics})
        self.array = PhototransistorArray(device, shape, seed=section.seed)
        self.age_s = np.zeros(shape)
        at_rest = np.zeros(2)
        erased_and_written = State(at_rest, at_rest, at_rest, deep=np.array([0.0, 1.0]))
        low_s, high_s = conductance_s(physics, erased_and_written, np.zeros(2))
        self.errors = CellErrors(section, device.errors, low_s, high_s)

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        array = self.array
        array.apply(duration_s, gates_v[0], light_mw_cm2)
        if self.retention:
            self.age_s[_are_written(self.section, gates_v)] = 0
            ages_s = [self.age_s, self.age_s + duration_s]
            before, after = kept_share(self.retention, ages_s, array.cells.time_constant)
            kept = np.divide(after, before, out=np.ones_like(after), where=before > 0)
            array.state = array.state._replace(deep=array.state.deep * kept)
            self.age_s = ages_s[1]

    def read_s(self) -> np.ndarray:
        return self.errors.with_stuck(self.array.read_s())

    def conductance_s(self) -> np.ndarray:
        return self.errors.with_stuck(self.array.conductance_s())


class Onset(NamedTuple):
    """The start of a gate pulse or of a flash, which timing windows count as a spike."""

    is_light: bool
    time_s: float
    cells: np.ndarray
    """[row, column]: whether it reaches each cell."""


def _in_siemens(value: float, unit: str, typical: float, read_v: float) -> float:
    """A value in arbitrary units is scaled so that `typical` becomes `REST_S`."""
    if unit == "S":
        return value
    if unit == "A":
        return value * (1 / read_v)
    return value * (REST_S / (abs(typical) or 1))


class FittedCells:
    """Cells of a device that is known by its fits. Each table of its file gives one behaviour.

    Gate pulses follow [pulses] and fade by [retention]. Light follows [decay] and [ppf], gate bias
    [transfer], and spike timing [stdp].
    """

    def __init__(self, section: ArraySection, device: Device) -> None:
        self.section, self.device = section, device
        self.timing = device_timing(device)
        self.rng = np.random.default_rng(section.seed)
        shape, read_v = (section.rows, section.columns), section.read_v
        pulses, decay, transfer = device.pulses, device.decay, device.transfer
        spread = device.variation

        faultless = device.model_copy(update={"errors": Errors()})  # `self.errors` adds them
        self.synapses = SynapseArray(faultless, shape, seed=section.seed) if pulses else None
        self.age_s = np.zeros(shape)
        self.bias = np.array([[0.0], [1.0]])  # gate voltages, and the conductance's factor at each
        rest_s = REST_S
        if decay:
            rest_s = _in_siemens(decay.baseline, decay.unit, decay.baseline, read_v)
        if transfer and transfer.gate_v:
            order = np.argsort(transfer.gate_v)
            gate_v, readings = np.array(transfer.gate_v)[order], np.abs(transfer.readings)[order]
            at_rest = max(float(np.interp(0, gate_v, readings)), 1e-30)
            self.bias = np.array([gate_v, readings / at_rest])
            rest_s = _in_siemens(at_rest, transfer.unit, readings.max(), read_v)
        self.rest_s = rest_s * scatter(self.rng, spread.conductance, shape)
        self.scale = _in_siemens(1, pulses.unit, pulses.g_max, read_v) if pulses else 0.0

        swing_s = 0.0  # what steady white light adds
        if decay:
            swing_s = _in_siemens(decay.amplitude, decay.unit, decay.baseline, read_v)
        if not swing_s and (self.timing or device.ppf):
            swing_s = REST_S
        low_s, high_s = rest_s, rest_s + abs(swing_s)
        if self.synapses:
            response = self.synapses.response
            low_s, high_s = self.scale * response.g_min, self.scale * response.g_max
        self.errors = CellErrors(section, device.errors, low_s, high_s)

        # The response to light is a sum of exponentials, each kept as [term, row, column].
        shares, taus_s = (decay.share, decay.tau_s) if decay else ((1.0,), (LIGHT_TAU_S,))
        self.swings_s = np.multiply.outer(
            shares, swing_s * scatter(self.rng, spread.response, shape)
        )
        self.taus_s = np.multiply.outer(taus_s, scatter(self.rng, spread.time_constant, shape))
        self.lit_s = np.zeros_like(self.swings_s)

        self.time_s = 0.0
        self.gates_v = np.zeros((section.gates_per_cell, *shape))
        self.light = np.zeros(shape)
        self.strength = np.ones(shape)  # of the present gate pulse, against the usual one
        self.onsets: list[Onset] = []  # the last three
        self.facilitation = np.ones(shape)
        self.flashed_at_s = np.full(shape, -FOREVER_S)
        self.flash_width_s = np.full(shape, PULSE_S)

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        if (gates_v != self.gates_v).any():
            self.strength = scatter(self.rng, self.device.variation.cycle, self.light.shape)
        if gates_v.any() and not self.gates_v.any():
            are_selected = np.abs(gates_v).max(axis=0) >= np.abs(gates_v).max()
            self._spike(is_light=False, cells=are_selected)
        if light_mw_cm2.any() and not self.light.any():
            self._spike(is_light=True, cells=light_mw_cm2 > 0)
        if self.device.ppf:
            self._facilitate(self.device.ppf, duration_s, light_mw_cm2 > 0)
        self.gates_v, self.light = gates_v, light_mw_cm2
        self.time_s += duration_s
        steady_s = self.swings_s * light_mw_cm2 / (self.section.light_mw_cm2 or 1)
        steady_s *= self.facilitation
        self.lit_s += (self.lit_s - steady_s) * np.expm1(-duration_s / self.taus_s)
        if self.synapses:
            self._write(self.synapses, duration_s)

    def _facilitate(self, ppf: Ppf, duration_s: float, are_lit: np.ndarray) -> None:
        """A second flash ends as high as [ppf] says, together with what is left of the first."""
        begins = are_lit & (self.light == 0)
        if begins.any():
            interval_s = self.time_s - self.flashed_at_s
            terms = zip(ppf.amplitude, ppf.tau_s, strict=True)
            index = 1 + sum(size * np.exp(-interval_s / tau_s) for size, tau_s in terms)
            first = self.swings_s * np.expm1(-self.flash_width_s / self.taus_s)
            left = (first * np.exp(-interval_s / self.taus_s)).sum(axis=0) / first.sum(axis=0)
            self.facilitation = np.where(begins, np.maximum(index - left, 0), self.facilitation)
            self.flashed_at_s[begins] = self.time_s
            self.flash_width_s[begins] = 0
        self.flash_width_s[are_lit] += duration_s

    def _spike(self, is_light: bool, cells: np.ndarray) -> None:
        """Adds what the timing window gives, if the spike before was of the other kind."""
        self.onsets = [*self.onsets[-2:], Onset(is_light, self.time_s, cells)]
        kinds, times_s, masks = zip(*self.onsets, strict=True)
        if not self.timing or len(kinds) < 2 or kinds[-2] == is_light:
            return
        intervals_s = np.diff(times_s)
        if len(kinds) == 3 and kinds[0] == is_light:
            triplet = self.timing.post_pre_post if is_light else self.timing.pre_post_pre
            change = triplet(*intervals_s)
        else:
            change = self.timing.pair(intervals_s[-1] * (1 if is_light else -1))
        # A change counts in responses to one light pulse, and fades as they do.
        change_s = np.where(cells & masks[-2], change, 0.0) * self.swings_s
        self.lit_s -= change_s * np.expm1(-PULSE_S / self.taus_s)

    def _write(self, synapses: SynapseArray, duration_s: float) -> None:
        section, response = self.section, synapses.response
        assert self.device.pulses
        width_s = self.device.pulses.condition.width_s or PULSE_S

        def pulses(gate_v: np.ndarray, nominal_v: float) -> np.ndarray:
            """How many of the measured curve's pulses this voltage and this time are worth."""
            drive = np.maximum(gate_v / nominal_v, 0) ** WRITE_EXPONENT if nominal_v else 0
            return drive * self.strength * synapses.traits.step * duration_s / width_s

        self.age_s += duration_s
        if not self.gates_v.any():
            return
        are_written = _are_written(section, self.gates_v)
        synapses.settle(np.where(are_written, self.age_s, 0.0))
        self.age_s[are_written] = 0
        # For each channel, the voltage that raises its level and the one that lowers it.
        up_v, down_v = section.potentiate_v, section.depress_v
        if response.channels == 1:
            voltages = [(up_v, down_v)]
        else:  # The opposite voltage on its own gate returns a hybrid's channel to its start.
            voltages = [(up_v, -up_v), (-down_v, down_v)]
        channels = zip(synapses.channels, self.gates_v, voltages, strict=True)
        synapses.channels = [
            response.after(level, pulses(gate_v, rise_v) - pulses(gate_v, fall_v))
            for level, gate_v, (rise_v, fall_v) in channels
        ]

    def conductance_s(self) -> np.ndarray:
        dark_s = self.rest_s
        if self.synapses:
            dark_s = self.scale * self.synapses.conductance_after(self.age_s)
        biased_s = dark_s * np.interp(self.gates_v[0], *self.bias)
        return self.errors.with_stuck(biased_s + self.lit_s.sum(axis=0))

    read_s = conductance_s
