"""Makes a design's virtual array, and chooses the device in its cells."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from trispike.lab.array.tables import read_cells
from trispike.model.array.analog import Analog
from trispike.model.array.cells import FOREVER_S, REST_S, follows_equations, gates_of
from trispike.model.array.circuit import FULL_SCALE, SHUNT_STEP_V, Circuit
from trispike.model.array.section import ArraySection
from trispike.model.design.faults import device_in_effect
from trispike.model.design.file import changed, load_design
from trispike.model.design.keys import Design
from trispike.model.devices.device import DEVICE_PRESETS, Device, load_device
from trispike.model.devices.pulses import pulse_response
from trispike.support.errors import InputError

PRESET = "array-6x6"
DEFAULTS = ArraySection()
LEARNT_WITH = ""  # as array.device: the device of the design's [device] table
MAX_CELL_S = 1.0
HEADROOM = 1.5  # for the cells' variation
LEAST_RANGE_STEPS = 500  # of one cell, for write-verify to have the meter's noise well below it

log = logging.getLogger(__name__)


def section_of(design: Design) -> ArraySection:
    if design.array is None:
        raise InputError(f"the design has no [array] table; start from the preset {PRESET}")
    return design.array


def device_of(design: Design) -> Device:
    name = section_of(design).device
    if name != LEARNT_WITH:
        return load_device(name)
    if design.device.content is None:
        raise InputError("array.device is empty, and there is no [device] table; name a device")
    return design.device.content


def with_cells_of(design: Design, device: Device) -> Design:
    """The design then carries the device, as the array's cells. It takes no part in learning."""
    unused = {"rule": "off", "synapse": False, "readout": False}
    table = {"name": device.name, "content": device, **unused}
    return changed(design, {"device": table, "array": {"device": LEARNT_WITH}})


def virtual_array(design: Design) -> Analog:
    section, measured_s = section_of(design), None
    if section.cells:
        measured_s, is_siemens, *_ = read_cells(Path(section.cells), section)
        is_positive = measured_s.min() >= -0.05 * measured_s.max()
        if not (is_siemens and is_positive and 0 < measured_s.max() < MAX_CELL_S):
            advice = "" if is_siemens else "; give it a title such as 'Conductance (uS)'"
            raise InputError(f"{section.cells} must hold conductances{advice}")
        measured_s = np.maximum(measured_s, 0)
    return Analog(*_with_chosen_faults(design), measured_s)


def _with_chosen_faults(design: Design) -> tuple[ArraySection, Device]:
    """The array and its device, without the faults that the design's [faults] switch off."""
    section, faults = section_of(design), design.faults
    carrier = design.device.model_copy(update={"content": device_of(design)})
    device = device_in_effect(design.model_copy(update={"device": carrier}))
    if not faults.spread:
        section = section.model_copy(update={"variation": None})
    if not faults.retention:
        section = section.model_copy(update={"retention_s": FOREVER_S})
    if not faults.on_off and device.pulses and (response := pulse_response(device)):
        highest = device.pulses.g_max - response.g_min
        from_zero = {"g_min": 0.0, "g_max": highest, "on_off_ratio": None}
        device = device.model_copy(update={"pulses": device.pulses.model_copy(update=from_zero)})
    return section, device


def check_device(design: Design, is_able: Callable[[Device], bool], lack: str) -> None:
    device = device_of(design)
    if not is_able(device):
        raise InputError(
            f"the device {device.name} {lack}; or take another, as with --device {DEFAULTS.device}"
        )


def with_users_device(design: Design, named_before: str, given: Collection[str]) -> Design:
    """Puts the user's device in the cells, and changes the keys that only suited the preset's.

    `named_before` is the design's own array.device, and `given` the keys of the command line. A
    design or a network cannot show which of its values came from the preset, so those that still
    equal the preset's are taken for that.
    """
    section = section_of(design)
    keys: dict[str, Any] = {}
    had_presets_device = named_before == DEFAULTS.device
    if had_presets_device and "device" not in given and design.device.content:
        keys["device"] = LEARNT_WITH
        keys["gates_per_cell"] = max(section.gates_per_cell, gates_of(design.device.content))
    name = keys.get("device", section.device) or design.device.name
    if name.lower() == DEFAULTS.device:
        return design
    device = device_of(changed(design, {"array": keys}))

    spread = device.variation
    has_spread = any((spread.conductance, spread.response, spread.time_constant))
    is_measured = has_spread and name.lower() not in DEVICE_PRESETS
    presets_variation = section_of(load_design(PRESET)).variation
    if (had_presets_device or is_measured) and section.variation == presets_variation:
        keys["variation"] = None
    has_presets_resistor = section.feedback_ohm == DEFAULTS.feedback_ohm and not section.cells
    if had_presets_device and has_presets_resistor and not _is_readable(section, device):
        keys["feedback_ohm"] = float(f"{feedback_ohm_for(section, device):.2g}")

    keys = {key: value for key, value in keys.items() if key not in given}
    if keys:
        own_spread = ", with its own spread" if "variation" in keys else ""
        sized = ""
        if "feedback_ohm" in keys:
            sized = f", read with array.feedback_ohm = {keys['feedback_ohm']:g}"
        log.info("The cells are %s%s%s.", name, own_spread, sized)
    return changed(design, {"array": keys})


def _range_s(device: Device) -> tuple[float, float] | None:
    """The ends of the device's conductance curves, if it has any."""
    response = pulse_response(device)
    if follows_equations(device) or not (device.pulses and response):
        return None
    scale = 1 if device.pulses.unit == "S" else REST_S / (abs(device.pulses.g_max) or 1)
    return response.g_min * scale, response.g_max * scale


def feedback_ohm_for(section: ArraySection, device: Device) -> float:
    """The largest feedback resistor with which a whole column of this device can be read."""
    ends_s = _range_s(device)
    if ends_s is None or ends_s[1] <= 0:
        return section.feedback_ohm
    column_a = section.rows * section.read_v * ends_s[1]
    return FULL_SCALE * SHUNT_STEP_V / (HEADROOM * column_a)


def _is_readable(section: ArraySection, device: Device) -> bool:
    ends_s = _range_s(device)
    if ends_s is None:
        return True
    low, high = (end_s / Circuit(section).step_s for end_s in ends_s)
    return section.rows * high < FULL_SCALE and high - low >= LEAST_RANGE_STEPS
