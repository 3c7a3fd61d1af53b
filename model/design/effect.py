"""Finds keys that would change nothing, because another key has switched off what they set."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from trispike.model.design.device_keys import Use, idle_because
from trispike.model.design.keys import Design, LayerEntry
from trispike.model.design.layers import OWN_KEYS, hidden_layers
from trispike.support.errors import InputError

# Keys, by what they need in order to have an effect.
NEED_A_RULE = {
    "neuron.inference_threshold",
    "neuron.adapt_in_inference",
    "neuron.adaptation_rise",
    "neuron.adaptation_tau_samples",
    "conv.learn_every",
    *(f"device.{key}" for key in OWN_KEYS["device"]),
}
NEED_IMAGES = {"encoder.spikes_per_sample", "encoder.max_spikes_per_step", "training.shift_pixels"}
NEED_AN_ERROR = {"readout.rate", "readout.margin"}
NEED_AN_ENCODER = {"encoder.edges": "levels", "encoder.delta": "delta"}
NEED_A_LINK = {"hardware.address": "ethernet", "hardware.baud": "serial"}
NEED_THE_GATE = {"rule.near", "rule.feedback"}
# The gated rule has no depression of its own, and keeps no neuron in check.
NEED_NO_GATE = {
    *(f"rule.{key}" for key in ("a2_minus", "a3_minus", "tau_minus_s", "tau_x_s")),
    *(key for key in NEED_A_RULE if key.startswith("neuron.")),
}


class Cause(NamedTuple):
    switch: str
    """The key that takes the effect away."""
    state: str

    def __str__(self) -> str:
        return f"{self.switch} {self.state}"


def check_effect(
    design: Design, keys: Iterable[str], overridden: Collection[str] = (), use: Use = Use.ANY
) -> None:
    """Refuses any of `keys` that has no effect.

    A key is let through if the switch that idles it is among the `overridden`, since that switch
    is thrown only for one run.
    """
    layers = hidden_layers(design)
    for key in keys:
        check_device_keys(design, [key], use)
        cause = _cause(design, layers, key)
        if cause and not any(each.endswith(cause.switch) for each in overridden):
            raise InputError(f"{key} has no effect, as {cause}; leave it out")
        if design.layers and all(_has_its_own(entry, key) for entry in design.layers):
            own = "neurons" if key == "network.neurons" else key
            raise InputError(
                f"{key} has no effect, as every layer has its own; set layers.N.{own}, "
                f"with N from 0 to {len(layers) - 1}"
            )


def check_device_keys(design: Design, keys: Iterable[str], use: Use) -> None:
    """Refuses any key of the device or of its faults that has no effect. It ignores other keys."""
    for key in keys:
        if reason := idle_because(design, key, use):
            raise InputError(f"{key} has no effect, as {reason}; leave it out")


def entry_keys(design: Design) -> list[str]:
    """The keys in the tables of [[layers]], written as `layers.1.neuron.threshold`."""
    return [
        f"layers.{number}.{table}.{key}"
        for number, entry in enumerate(design.layers or ())
        for table, changes in entry
        if isinstance(changes, dict)
        for key in changes
    ]


def idle_entry_keys(design: Design) -> set[str]:
    layers = hidden_layers(design)
    return {key for key in entry_keys(design) if _cause(design, layers, key)}


def _cause(design: Design, layers: list[Design], key: str) -> Cause | None:
    kind = design.encoder.kind
    lacks_images = key in NEED_IMAGES and not design.encoder.takes_images
    if lacks_images or NEED_AN_ENCODER.get(key, kind) != kind:
        return Cause("encoder.kind", f'is "{kind}"')
    if key == "readout.tolerance" and design.readout.error != "softmax":
        return Cause("readout.error", 'is not "softmax"')
    if key in NEED_AN_ERROR and design.readout.error == "none":
        return Cause("readout.error", 'is "none"')
    if NEED_A_LINK.get(key, design.hardware.link) != design.hardware.link:
        return Cause("hardware.link", f'is "{design.hardware.link}"')
    if key.startswith("layers."):
        _, number, inner = key.split(".", 2)
        if inner.startswith("device.") and not design.device.name:
            return Cause("device.name", "is not set")
        return _cause_in_layer(layers[int(number)], inner)
    causes = [_cause_in_layer(layer, key) for layer in layers]
    return causes[0] if causes and all(causes) else None


def _cause_in_layer(layer: Design, key: str) -> Cause | None:
    is_of_rule = key.startswith(("rule.", "normalisation.")) and key != "rule.kind"
    if key == "device.synapse" and layer.device.fixed_layers:
        return None
    if layer.rule.kind == "none" and (is_of_rule or key in NEED_A_RULE):
        return Cause("rule.kind", 'is "none"')
    if key in NEED_THE_GATE and not layer.rule.is_gated:
        return Cause("rule.gate", 'is "none"')
    if layer.rule.is_gated and (key in NEED_NO_GATE or key.startswith("normalisation.")):
        return Cause("rule.gate", 'is "error"')
    if key == "neuron.inference_threshold" and isinstance(layer.neuron.threshold, tuple):
        return Cause("neuron.threshold", "is a list")
    if key == "connection.tap_s" and layer.connection.taps == 1:
        return Cause("connection.taps", "is 1")
    if key == "conv.learn_every" and layer.conv and layer.conv.kind != "patches":
        return Cause("conv.kind", 'is not "patches"')
    return None


def _has_its_own(entry: LayerEntry, key: str) -> bool:
    if key == "network.neurons":
        return entry.neurons is not None
    table, _, name = key.partition(".")
    changes = dict(entry).get(table)
    if table == "conv" and (changes is None or name == "kind"):
        return True
    own = set(changes) if isinstance(changes, dict) else set()
    return name in own or (key == "neuron.inference_threshold" and "threshold" in own)
