"""What part of a network's learning is its device's, and what part is not."""

from typing import NamedTuple

from trispike.model.design.keys import Design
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
    windows, curves = device_rule(design), device_synapses(design)
    errors = {layer: float(error) for layer, error in curves.errors.items()} if curves else {}
    parts = {
        "the timing windows": windows is not None,
        "the STDP layer's conductance steps": "synapse" in errors,
        "the read-out's conductance steps": "readout" in errors,
    }
    helps = [
        *["weight normalisation"] * design.normalisation.enabled,
        *["adaptive thresholds"] * (design.neuron.adaptation_rise > 0),
        *["winner-take-all inhibition"] * (design.neuron.inhibition == "winner"),
    ]
    if not design.network.neurons:
        parts, helps = dict([parts.popitem()]), []
    others = [
        "the size of an update",
        *helps,
        "the read-out's labels",
        "identical cells that never forget",
    ]
    return DeviceReport(
        design.device.content.name,
        design.network.step_s,
        windows.error if windows else None,
        errors,
        [part for part, is_own in parts.items() if is_own],
        [part for part, is_own in parts.items() if not is_own] + others,
    )
