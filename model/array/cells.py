"""The cells of a virtual array: a phototransistor's equations, or a device known by its fits."""

from typing import Protocol

import numpy as np

from trispike.model.array.section import ArraySection
from trispike.model.devices.device import Device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.model.devices.synapse_array import SynapseArray
from trispike.model.devices.timing import device_timing
from trispike.model.devices.variation import scatter
from trispike.support.errors import InputError

# Assumed where a device file is silent.
REST_S = 1e-6
PULSE_S = 0.01
LIGHT_TAU_S = 0.1
WRITE_EXPONENT = 4  # a write's rate grows with this power of its voltage


class Cells(Protocol):
    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        """`gates_v` is [gate, row, column]."""

    def read_s(self) -> np.ndarray: ...

    def conductance_s(self) -> np.ndarray:
        """Without noise."""


def cells_of(section: ArraySection, device: Device) -> Cells:
    if section.variation is not None:
        spread = dict.fromkeys(("conductance", "response", "time_constant"), section.variation)
        device = device.model_copy(update={"variation": device.variation.model_copy(update=spread)})
    if (gates := gates_of(device)) != section.gates_per_cell:
        raise InputError(f"the device {device.name} needs array.gates_per_cell = {gates}")
    return (Phototransistors if follows_equations(device) else FittedCells)(section, device)


def follows_equations(device: Device) -> bool:
    """Measured tables come first, also in a file that began as a phototransistor preset."""
    is_measured = device.pulses or device.decay or device.transfer or device.stdp
    return device.phototransistor is not None and not is_measured


def gates_of(device: Device) -> int:
    return device.pulses.channels if device.pulses else 1


def holds_weights(device: Device) -> bool:
    return follows_equations(device) or device.pulses is not None


def sees_light(device: Device) -> bool:
    return bool(follows_equations(device) or device.decay or device_timing(device))


class Phototransistors:
    def __init__(self, section: ArraySection, device: Device) -> None:
        physics = device.phototransistor
        if physics and section.retention_s:
            deep = physics.deep_traps.model_copy(update={"retention_s": section.retention_s})
            physics = physics.model_copy(update={"deep_traps": deep})
        device = device.model_copy(update={"phototransistor": physics})
        self.array = PhototransistorArray(
            device, (section.rows, section.columns), seed=section.seed
        )
        self.read_s, self.conductance_s = self.array.read_s, self.array.conductance_s

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        self.array.apply(duration_s, gates_v[0], light_mw_cm2)


class FittedCells:
    """Gate pulses follow [pulses], light [decay], gate bias [transfer] and spike timing [stdp]."""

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

        self.synapses = SynapseArray(device, shape, seed=section.seed) if pulses else None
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
        swing_s = swing_s or bool(self.timing) * REST_S
        shares, taus_s = (decay.share, decay.tau_s) if decay else ((1.0,), (LIGHT_TAU_S,))
        self.swings_s = np.multiply.outer(
            shares, swing_s * scatter(self.rng, spread.response, shape)
        )
        self.taus_s = np.multiply.outer(taus_s, scatter(self.rng, spread.time_constant, shape))
        self.lit_s = np.zeros_like(self.swings_s)
        self.gates_v, self.light = np.zeros((section.gates_per_cell, *shape)), np.zeros(shape)
        self.strength, self.time_s = np.ones(shape), 0.0
        self.onsets: list[tuple[bool, float, np.ndarray]] = []  # is it light, when, on which cells

    def apply(self, duration_s: float, gates_v: np.ndarray, light_mw_cm2: np.ndarray) -> None:
        if (gates_v != self.gates_v).any():
            self.strength = scatter(self.rng, self.device.variation.cycle, self.light.shape)
        if gates_v.any() and not self.gates_v.any():
            self._spike(False, np.abs(gates_v).max(axis=0) >= np.abs(gates_v).max())
        if light_mw_cm2.any() and not self.light.any():
            self._spike(True, light_mw_cm2 > 0)
        self.gates_v, self.light, self.time_s = gates_v, light_mw_cm2, self.time_s + duration_s
        steady_s = self.swings_s * light_mw_cm2 / (self.section.light_mw_cm2 or 1)
        self.lit_s += (self.lit_s - steady_s) * np.expm1(-duration_s / self.taus_s)
        if self.synapses:
            self._write(self.synapses, duration_s)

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
            return drive * self.strength * duration_s / (width_s or PULSE_S)

        if self.gates_v.any():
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
        if section.retention_s:
            kept = np.exp(-duration_s / section.retention_s)
            first, *second = synapses.channels
            synapses.channels = [first * kept, *(1 - (1 - level) * kept for level in second)]

    def conductance_s(self) -> np.ndarray:
        dark_s = self.scale * self.synapses.conductance if self.synapses else self.rest_s
        return dark_s * np.interp(self.gates_v[0], *self.bias) + self.lit_s.sum(axis=0)

    read_s = conductance_s
