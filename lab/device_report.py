"""What part of a network's learning is its device's, and what part is not."""

from typing import NamedTuple

from trispike.model.design.keys import Design
from trispike.model.design.layers import hidden_layers
from trispike.model.plan.device_rule import device_rule
from trispike.model.plan.device_synapses import device_synapses


class DeviceReport(NamedTuple):
    name: str
    step_s: float
    window_error: float | None
    """The rule's largest departure from the device's windows, over their peak."""
    curve_errors: dict[str, float]
    """The mean conductance curve's largest departure from the device's, over its range."""
    from_device: list[str]
    not_from_device: list[str]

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
        return [*lines, f"Not from the device: {'; '.join(self.not_from_device)}"]


def device_report(design: Design) -> DeviceReport | None:
    if design.device.content is None:
        return None
    layers = [layer for layer in hidden_layers(design) if layer.rule.kind != "none"]
    window_errors = [windows.error for layer in layers if (windows := device_rule(layer))]
    users = {"synapse": layers, "readout": [design] if design.readout.error != "none" else []}
    errors: dict[str, float] = {}
    for table, designs in users.items():
        if found := [curves.error for each in designs if (curves := device_synapses(each, table))]:
            errors[table] = float(max(found))
    parts = {
        "the timing windows": bool(window_errors),
        "the STDP layer's conductance steps": "synapse" in errors,
        "the read-out's conductance steps": "readout" in errors,
    }
    helps = {
        "weight normalisation": any(layer.normalisation.enabled for layer in layers),
        "adaptive thresholds": any(layer.neuron.adaptation_rise > 0 for layer in layers),
        "winner-take-all inhibition": any(layer.neuron.inhibition == "winner" for layer in layers),
    }
    if not layers:
        parts = dict([parts.popitem()])
    others = [
        "the size of an update",
        *(name for name, is_used in helps.items() if is_used),
        "the read-out's labels",
        "identical cells that never forget",
    ]
    return DeviceReport(
        design.device.content.name,
        design.network.step_s,
        max(window_errors, default=None),
        errors,
        [part for part, is_own in parts.items() if is_own],
        [part for part, is_own in parts.items() if not is_own] + others,
    )
