"""Which of a device's faults a design has, and which of its layers are on the device."""

from trispike.model.design.keys import Design, FaultsSection
from trispike.model.design.layers import hidden_layers
from trispike.model.devices.cells import retention_of
from trispike.model.devices.device import Device
from trispike.model.devices.pulses import pulse_response
from trispike.model.devices.sections import Errors, Variation
from trispike.model.plan.device_rule import timing_of

# For each switch, the keys of the device file that give it something to do.
NEEDED_VALUES = {
    "cycle": "variation.cycle",
    "spread": "variation.conductance, response, step, nonlinearity or time_constant",
    "on_off": "spread of its conductance, noise or power law for its pulses.g_min to scale",
    "read_noise": "errors.read_noise",
    "stuck": "errors.stuck_off or errors.stuck_on",
    "retention": "[retention] table",
    "programming": "errors.programming",
}


def holds_weights(design: Design, table: str) -> bool:
    """Whether the weights of a one-layer design's "synapse" or "readout" table are the device's."""
    keys = design.device
    if keys.content is None or not getattr(keys, table):
        return False
    learns = design.rule.kind != "none" if table == "synapse" else design.readout.error != "none"
    if keys.content.pulses:
        return learns or keys.fixed_layers
    return table == "synapse" and timing_of(design) is not None


def device_layers(design: Design) -> list[int]:
    """The numbers of the layers whose weights are on the device. The read-out's is the highest."""
    tables = [*((layer, "synapse") for layer in hidden_layers(design)), (design, "readout")]
    return [number for number, each in enumerate(tables) if holds_weights(*each)]


def device_in_effect(design: Design) -> Device:
    """The design's device, without the faults that are switched off."""
    device, faults = design.device.content, design.faults
    assert device is not None
    spread = device.variation if faults.spread else Variation()
    cycle = device.variation.cycle if faults.cycle else 0.0
    errors = Errors(
        read_noise=device.errors.read_noise if faults.read_noise else 0.0,
        stuck_off=device.errors.stuck_off if faults.stuck else 0.0,
        stuck_on=device.errors.stuck_on if faults.stuck else 0.0,
        programming=device.errors.programming if faults.programming else 0.0,
    )
    variation = spread.model_copy(update={"cycle": cycle})
    return device.model_copy(update={"variation": variation, "errors": errors})


def off_share(design: Design) -> float:
    """The lowest conductance over the range, which is 1 / (the on/off ratio - 1)."""
    response = pulse_response(design.device.content) if design.device.content else None
    if response is None or not design.faults.on_off:
        return 0.0
    return max(response.g_min, 0) / (response.g_max - response.g_min)


def faults_in_effect(design: Design) -> list[str]:
    """The switches that are on, and for which the device has a value."""
    if not device_layers(design):
        return []
    device = device_in_effect(design)
    spread, errors = device.variation, device.errors
    retention = retention_of(device) if design.faults.retention else None
    has_time = retention or any(map(timing_of, hidden_layers(design)))
    is_scaled = spread.conductance or errors.read_noise or errors.programming
    found = {
        "cycle": spread.cycle,
        "spread": spread.conductance
        or spread.response
        or spread.step
        or (device.pulses and spread.nonlinearity)
        or (has_time and spread.time_constant),
        "on_off": off_share(design) and (is_scaled or (retention and retention.drift_exponent)),
        "read_noise": errors.read_noise,
        "stuck": errors.stuck_off or errors.stuck_on,
        "retention": retention,
        "programming": errors.programming,
    }
    return [switch for switch in NEEDED_VALUES if found[switch]]


def cell_seed(design: Design) -> int:
    return design.training.seed if design.faults.seed is None else design.faults.seed


def faults_in_hardware(design: Design) -> list[str]:
    """The faults in effect that may need more hardware than the conductance curves do."""
    device = design.device.content
    needs_none = {"on_off", "programming"}
    if device and device.pulses:
        needs_none.add("cycle")
    if not design.faults.age_s:
        needs_none.add("retention")
    return [switch for switch in faults_in_effect(design) if switch not in needs_none]


def with_faults(design: Design, **keys: bool | float | None) -> Design:
    faults = FaultsSection.model_validate(dict(design.faults) | keys)
    return design.model_copy(update={"faults": faults})


def with_identical_cells(design: Design) -> Design:
    """The design without those faults that need hardware of their own."""
    fixed = design.device.model_copy(update={"fixed_layers": False})
    design = with_faults(design.model_copy(update={"device": fixed}), age_s=0)
    return with_faults(design, **dict.fromkeys(faults_in_hardware(design), False))
