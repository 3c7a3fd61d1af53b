"""What one reading and one pulse cost a cell."""

from typing import NamedTuple

from trispike.model.devices.device import Device
from trispike.model.devices.phototransistor import AT_REST, conductance_s
from trispike.model.devices.pulses import response_of


class ReadingCost(NamedTuple):
    lowest_j: float
    """The energy of a reading at the lowest conductance."""
    range_j: float
    """What the whole range adds to that."""


class PulseCost(NamedTuple):
    up_j: float
    down_j: float


def reading_cost(device: Device) -> ReadingCost | None:
    """The voltage squared, times the conductance and the time. A phototransistor is at rest."""
    if pulses := device.pulses:
        if not (pulses.read_v and pulses.read_width_s and pulses.unit == "S"):
            return None
        response = response_of(pulses)
        j_per_siemens = pulses.read_v**2 * pulses.read_width_s
        return ReadingCost(
            j_per_siemens * response.g_min, j_per_siemens * (response.g_max - response.g_min)
        )
    if physics := device.phototransistor:
        j_per_siemens = physics.channel.read_v**2 * physics.channel.read_width_s
        return ReadingCost(j_per_siemens * float(conductance_s(physics, AT_REST)), 0.0)
    return None


def pulse_cost(device: Device) -> PulseCost | None:
    """A phototransistor's up pulse is the light that falls on it; its down pulse is the gate's."""
    if pulses := device.pulses:
        up_j, down_j = pulses.up_energy_j, pulses.down_energy_j
        return PulseCost(up_j, down_j) if up_j and down_j else None
    if physics := device.phototransistor:
        stimuli = physics.stimuli
        light_j = 1e-3 * stimuli.light_mw_cm2 * physics.channel.area_cm2 * stimuli.width_s
        return PulseCost(light_j, physics.gate.capacitance_f * stimuli.triplet_gate_v**2)
    return None
