"""The designs that `compare` trains: a device's faults in turn, and its flaws mended one by one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trispike.model.design.device_keys import Use
from trispike.model.design.faults import device_layers, faults_in_effect, with_faults
from trispike.model.design.file import load_design, with_keys
from trispike.model.design.keys import Design, DeviceSection, FaultsSection, NetworkSection
from trispike.model.design.layers import hidden_layers
from trispike.model.devices.pulses import pulse_response, response_of
from trispike.model.devices.sections import PulseCondition
from trispike.model.plan.device_rule import fitted_step_s, timing_of
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

# The faults that act in training, in the order in which they are switched on. The on/off ratio
# comes last, since it only makes the others weigh more.
TRAINING_FAULTS = ("cycle", "spread", "read_noise", "stuck", "on_off")
TRAINED_AND_SCORED = Use.TRAINING | Use.SCORING
MANY_PULSES = 128  # a device with more is driven in bursts, and gains nothing


def design_with(source: str | Path | Design, keys: Mapping[str, Any]) -> Design:
    """A preset, a file or a design, with these keys changed."""
    if "faults.age_s" in keys:
        raise InputError("a network ages only once it is trained; give the time with --after")
    if not isinstance(source, Design):
        return load_design(source, keys)
    if "device.name" in keys:
        raise InputError(
            "a design gets its device as it is loaded; give the preset or the file in its place"
        )
    design = with_keys(source, keys)
    quantise(design)  # refuses values that do not fit the hardware's integers
    return design


def without_device(design: Design) -> Design:
    plain = {"device": DeviceSection(), "faults": FaultsSection()}
    return _with_own_step(design).model_copy(update=plain)


def faults_in_turn(design: Design) -> dict[str, Design]:
    """First with none, under "none", and then with each fault added to those before it."""
    faults = training_faults(design)
    return {
        name: with_faults(design, **dict.fromkeys(faults[count:], False))
        for count, name in enumerate(["none", *faults])
    }


def each_flaw_mended(design: Design) -> dict[str, Design]:
    """The device as it is, but for one property that is made ideal."""
    mended = {fault: with_faults(design, **{fault: False}) for fault in training_faults(design)}
    device = design.device.content
    if device and device_layers(design) and (response := pulse_response(device)):
        is_straight = response.up.travel(0.5) == 0.5 and response.down.travel(0.5) == 0.5
        if not is_straight:
            mended["nonlinearity"] = _with_pulses(design, use="equations", beta_p=0.0, beta_d=0.0)
        if min(response.pulses_up, response.pulses_down) < MANY_PULSES:
            counts = {
                "pulses_up": max(response.pulses_up, MANY_PULSES),
                "pulses_down": max(response.pulses_down, MANY_PULSES),
            }
            mended["states"] = _with_pulses(design, **counts)
    if any(map(timing_of, hidden_layers(design))):
        mended["windows"] = with_keys(_with_own_step(design), {"device.rule": "off"})
    return mended


def training_faults(design: Design) -> list[str]:
    return [fault for fault in TRAINING_FAULTS if fault in faults_in_effect(design)]


def _with_pulses(design: Design, **values: Any) -> Design:
    """Changes these values of the device's `pulses` table.

    The pulse condition scales the table's values. So the scaled ones are written into the table,
    and the condition is cleared.
    """
    device = design.device.content
    assert device and device.pulses
    response = response_of(device.pulses)
    in_use = {
        "g_min": response.g_min,
        "g_max": response.g_max,
        "on_off_ratio": None,
        "pulses_up": response.pulses_up,
        "pulses_down": response.pulses_down,
        "beta_p": getattr(response.up, "beta", None),
        "beta_d": getattr(response.down, "beta", None),
        "condition": PulseCondition(),
    }
    pulses = device.pulses.model_copy(update=in_use | values)
    return with_keys(design, {"device.content": device.model_copy(update={"pulses": pulses})})


def _with_own_step(design: Design) -> Design:
    """A step that was fitted to the device's windows would not suit the design's own rule."""
    if design.network.step_s != fitted_step_s(design):
        return design
    return with_keys(design, {"network.step_s": NetworkSection.model_fields["step_s"].default})
