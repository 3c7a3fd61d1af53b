"""The cells of a virtual array: a phototransistor's equations, or a device known by its fits."""

from typing import Protocol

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
LEAST_WRITE = 0.5  # of a write's voltage; a pulse from this size on starts a cell's age anew
FOREVER_S = 1e15


class Cells(Protocol):
    errors: "CellErrors"

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        """`gates_v` is [gate, row, column]."""

    def read_s(self) -> np.ndarray:
        """With any slow noise. That of `errors` is new in each reading, so the meter adds it."""

    def conductance_s(self) -> np.ndarray:
        """Without noise."""


class CellErrors:
    """A device's [errors], for cells whose range is nominally `low_s` to `high_s`."""

    def __init__(self, section: ArraySection, errors: Errors, low_s: float, high_s: float) -> None:
        rng = np.random.default_rng([section.seed, 2])
        stuck = stuck_at(errors, rng.random((section.rows, section.columns)))
        self._are_stuck, self._ends_s = [stuck == STUCK_OFF, stuck == STUCK_ON], [low_s, high_s]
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
    return (Phototransistors if follows_equations(device) else FittedCells)(section, device)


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
    def __init__(self, section: ArraySection, device: Device) -> None:
        assert device.phototransistor
        physics, shape = device.phototransistor, (section.rows, section.columns)
        self.section, self.retention = section, device.retention and retention_of(device)
        if self.retention:  # It takes the place of the deep traps' own.
            deep = physics.deep_traps.model_copy(update={"retention_s": FOREVER_S})
            physics = physics.model_copy(update={"deep_traps": deep})
        device = device.model_copy(update={"phototransistor": physics})
        self.array = PhototransistorArray(device, shape, seed=section.seed)
        self.age_s = np.zeros(shape)
        erased_and_written = State(*np.zeros((3, 2)), np.array([0.0, 1.0]))
        low_s, high_s = conductance_s(physics, erased_and_written, np.zeros(2))
        self.errors = CellErrors(section, device.errors, low_s, high_s)

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        array = self.array
        array.apply(duration_s, gates_v[0], light_mw_cm2)
        if self.retention:
            self.age_s *= ~_are_written(self.section, gates_v)
            ages_s = [self.age_s, self.age_s + duration_s]
            before, after = kept_share(self.retention, ages_s, array.cells.time_constant)
            kept = np.divide(after, before, out=np.ones_like(after), where=before > 0)
            array.state, self.age_s = array.state._replace(deep=array.state.deep * kept), ages_s[1]

    def read_s(self) -> np.ndarray:
        return self.errors.with_stuck(self.array.read_s())

    def conductance_s(self) -> np.ndarray:
        return self.errors.with_stuck(self.array.conductance_s())


class FittedCells:
    """Each table of the device's file gives one behaviour.

    Gate pulses follow [pulses] and fade by [retention]. Light follows [decay] and [ppf], gate bias
    [transfer], and spike timing [stdp].
    """

    def __init__(self, section: ArraySection, device: Device) -> None:
        self.section, self.device, self.timing = section, device, device_timing(device)
        shape, self.rng = (section.rows, section.columns), np.random.default_rng(section.seed)
        pulses, decay, transfer, spread = (
            device.pulses,
            device.decay,
            device.transfer,
            device.variation,
        )

        def siemens(value: float, unit: str, typical: float) -> float:
            return value * {"S": 1, "A": 1 / section.read_v}.get(unit, REST_S / (abs(typical) or 1))

        sound = device.model_copy(update={"errors": Errors()})
        self.synapses = SynapseArray(sound, shape, seed=section.seed) if pulses else None
        self.age_s = np.zeros(shape)
        self.bias = np.array([[0.0], [1.0]])
        rest_s = siemens(decay.baseline, decay.unit, decay.baseline) if decay else REST_S
        if transfer and transfer.gate_v:
            order = np.argsort(transfer.gate_v)
            gate_v, readings = np.array(transfer.gate_v)[order], np.abs(transfer.readings)[order]
            at_rest = max(float(np.interp(0, gate_v, readings)), 1e-30)
            self.bias = np.array([gate_v, readings / at_rest])
            rest_s = siemens(at_rest, transfer.unit, readings.max())
        self.rest_s = rest_s * scatter(self.rng, spread.conductance, shape)
        self.scale = siemens(1, pulses.unit, pulses.g_max) if pulses else 0.0

        swing_s = siemens(decay.amplitude, decay.unit, decay.baseline) if decay else 0.0
        swing_s = swing_s or bool(self.timing or device.ppf) * REST_S
        low_s, high_s = rest_s, rest_s + abs(swing_s)
        if self.synapses:
            response = self.synapses.response
            low_s, high_s = self.scale * response.g_min, self.scale * response.g_max
        self.errors = CellErrors(section, device.errors, low_s, high_s)
        shares, taus_s = (decay.share, decay.tau_s) if decay else ((1.0,), (LIGHT_TAU_S,))
        self.swings_s = np.multiply.outer(
            shares, swing_s * scatter(self.rng, spread.response, shape)
        )
        self.taus_s = np.multiply.outer(taus_s, scatter(self.rng, spread.time_constant, shape))
        self.lit_s = np.zeros_like(self.swings_s)
        self.gates_v, self.light = np.zeros((section.gates_per_cell, *shape)), np.zeros(shape)
        self.strength, self.time_s = np.ones(shape), 0.0
        self.onsets: list[tuple[bool, float, np.ndarray]] = []  # is it light, when, on which cells
        self.facilitation = np.ones(shape)
        self.flashed_at_s, self.flash_width_s = np.full(shape, -FOREVER_S), np.full(shape, PULSE_S)

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        if (gates_v != self.gates_v).any():
            self.strength = scatter(self.rng, self.device.variation.cycle, self.light.shape)
        if gates_v.any() and not self.gates_v.any():
            self._spike(False, np.abs(gates_v).max(axis=0) >= np.abs(gates_v).max())
        if light_mw_cm2.any() and not self.light.any():
            self._spike(True, light_mw_cm2 > 0)
        if self.device.ppf:
            self._facilitate(self.device.ppf, duration_s, light_mw_cm2 > 0)
        self.gates_v, self.light, self.time_s = gates_v, light_mw_cm2, self.time_s + duration_s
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
            self.flashed_at_s[begins], self.flash_width_s[begins] = self.time_s, 0
        self.flash_width_s += are_lit * duration_s

    def _spike(self, is_light: bool, cells: np.ndarray) -> None:
        self.onsets = [*self.onsets[-2:], (is_light, self.time_s, cells)]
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
        self.lit_s -= change * cells * masks[-2] * self.swings_s * np.expm1(-PULSE_S / self.taus_s)

    def _write(self, synapses: SynapseArray, duration_s: float) -> None:
        section, response = self.section, synapses.response
        width_s = self.device.pulses and self.device.pulses.condition.width_s

        def pulses(gate_v: np.ndarray, nominal_v: float) -> np.ndarray:
            drive = np.maximum(gate_v / nominal_v, 0) ** WRITE_EXPONENT if nominal_v else 0
            return drive * self.strength * synapses.traits.step * duration_s / (width_s or PULSE_S)

        self.age_s += duration_s
        if self.gates_v.any():
            are_written = _are_written(section, self.gates_v)
            synapses.settle(are_written * self.age_s)
            self.age_s *= ~are_written
            up_v, down_v = section.potentiate_v, section.depress_v
            # The opposite voltage on its own gate returns a hybrid's channel to its start.
            ends_v = (
                [(up_v, down_v)] if response.channels == 1 else [(up_v, -up_v), (-down_v, down_v)]
            )
            synapses.channels = [
                response.after(level, pulses(gate_v, rise_v) - pulses(gate_v, fall_v))
                for level, gate_v, (rise_v, fall_v) in zip(
                    synapses.channels, self.gates_v, ends_v, strict=True
                )
            ]

    def conductance_s(self) -> np.ndarray:
        dark_s = self.rest_s
        if self.synapses:
            dark_s = self.scale * self.synapses.conductance_after(self.age_s)
        biased_s = dark_s * np.interp(self.gates_v[0], *self.bias)
        return self.errors.with_stuck(biased_s + self.lit_s.sum(axis=0))

    read_s = conductance_s
