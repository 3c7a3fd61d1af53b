"""What part of a network's learning is its device's, and what part is not."""

from typing import NamedTuple

from trispike.model.design.faults import faults_in_effect
from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.device_rule import device_rule
from trispike.model.plan.device_synapses import device_synapses

FAULT_NAMES = {
    "cycle": "spread from pulse to pulse",
    "spread": "spread from cell to cell",
    "on_off": "a finite on/off ratio",
    "read_noise": "read noise",
    "stuck": "stuck cells",
    "retention": "forgetting",
    "programming": "programming error",
}


class DeviceReport(NamedTuple):
    name: str
    step_s: float
    window_error: float | None
    """The rule's largest departure from the device's timing windows, over their peak."""
    curve_errors: dict[str, float]
    """The mean conductance curve's largest departure from the device's, over its range."""
    from_device: list[str]
    not_from_device: list[str]
    faults: list[str]
    """The switches of the faults that bear on training."""

    def lines(self) -> list[str]:
        lines = [f"From {self.name}: {'; '.join(self.from_device) or 'nothing'}"]
        if self.window_error is not None:
            lines.append(
                f"  in steps of {self.step_s * 1e3:g} ms, the rule is within "
                f"{self.window_error:.1%} of the windows' peak"
            )
        lines += [
            f"  the {layer}'s levels follow the curves within {error:.1%} of their range"
            for layer, error in self.curve_errors.items()
        ]
        lines.append(f"Its faults: {_named(self.faults)}")
        return [*lines, f"Not from the device: {'; '.join(self.not_from_device)}"]


def device_report(design: Design) -> DeviceReport | None:
    if design.device.content is None:
        return None
    layers = [layer for layer in hidden_layers(design) if layer.rule.kind != "none"]
    window_errors = [rule.error for rule in map(device_rule, layers) if rule]
    learners = {"synapse": layers, "readout": [design] if design.readout.error != "none" else []}
    errors: dict[str, float] = {}
    for table, designs in learners.items():
        synapses = [device_synapses(each, table) for each in designs]
        if any(synapses):
            errors[table] = float(max(curves.error for curves in synapses if curves))
    is_from_device = {}
    if layers:
        is_from_device["the timing windows"] = bool(window_errors)
        is_from_device["the STDP layer's conductance steps"] = "synapse" in errors
    is_from_device["the read-out's conductance steps"] = "readout" in errors
    aids = {
        "weight normalisation": any(layer.normalisation.enabled for layer in layers),
        "adaptive thresholds": any(layer.neuron.adaptation_rise > 0 for layer in layers),
        "winner-take-all inhibition": any(layer.neuron.inhibition == "winner" for layer in layers),
    }
    others = [
        "the size of an update",
        *(name for name, is_used in aids.items() if is_used),
        "the read-out's labels",
    ]
    faults = [each for each in faults_in_effect(design) if each not in ("retention", "programming")]
    others.append("cells that do not forget while they learn")
    if "spread" not in faults:
        others.append("identical cells")
    return DeviceReport(
        design.device.content.name,
        design.network.step_s,
        max(window_errors, default=None),
        errors,
        [part for part, is_own in is_from_device.items() if is_own],
        [part for part, is_own in is_from_device.items() if not is_own] + others,
        faults,
    )


def faults_in_reading(design: Design) -> list[str]:
    """The switches of the faults that bear on a trained network's scores."""
    idle = {"cycle"}
    if not design.faults.age_s:
        idle.add("retention")
    if not design.device.fixed_layers:
        idle.add("programming")
    return [each for each in faults_in_effect(design) if each not in idle]


def cells_line(design: Design) -> str:
    """The line in which `eval` names the faults that its score includes."""
    assert design.device.content is not None
    age = f", {design.faults.age_s:g} s after the last pulse" if design.faults.age_s else ""
    return f"Faults of {design.device.content.name}{age}: {_named(faults_in_reading(design))}"


def _named(switches: list[str]) -> str:
    return "; ".join(FAULT_NAMES[each] for each in switches) or "none"
