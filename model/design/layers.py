"""A design's hidden layers, each as a design of its own that has only that layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trispike.model.design.keys import ConvSection, Design, LayerEntry
from trispike.support.errors import InputError
from trispike.support.schema import validate

# The other keys of these tables hold for the whole network.
OWN_KEYS = {
    "device": ("rule", "amplitude", "interval_steps", "synapse"),
    "hardware": ("lanes", "units", "learners"),
}


def hidden_layers(design: Design) -> list[Design]:
    """In order. A design without [[layers]] is its own one layer, or else a read-out alone."""
    if design.layers is None:
        return [design] if design.network.neurons else []
    return [_resolved(design, entry, number) for number, entry in enumerate(design.layers)]


def design_is_gated(design: Design) -> bool:
    """Whether hidden layers learn from the labels."""
    return any(layer.rule.is_gated for layer in hidden_layers(design))


def input_conv(design: Design) -> ConvSection | None:
    """The table that lays the network's inputs out as an image, if there is one."""
    if design.layers and design.layers[0].conv is not None:
        return _resolved(design, design.layers[0], 0).conv
    return design.conv


@contextmanager
def naming_layer(design: Design, number: int) -> Iterator[None]:
    """Puts the layer's number before the message of an `InputError`, if there are [[layers]]."""
    try:
        yield
    except InputError as error:
        raise InputError(f"layers.{number}: {error}" if design.layers else str(error)) from None


def _resolved(design: Design, entry: LayerEntry, number: int) -> Design:
    """The design's own tables, with the entry's keys in place of theirs."""
    changes = entry.model_dump(exclude_none=True)
    content: dict[str, Any] = {name: table for name, table in design if table is not None}
    del content["layers"]
    neurons = changes.pop("neurons", design.network.neurons)
    if not neurons:
        raise InputError(f"layers.{number}.neurons is missing, and network.neurons is 0")
    content["network"] = dict(design.network) | {"neurons": neurons}

    for table, keys in OWN_KEYS.items():
        if shared := changes.get(table, {}).keys() - set(keys):
            raise InputError(
                f"layers.{number}.{table}.{min(shared)} cannot differ between layers; only "
                f"{', '.join(keys)} can"
            )
    inherited_conv = content.pop("conv", None)
    if "conv" in changes:
        usual = dict(inherited_conv) if inherited_conv else {"pool": 1}
        content["conv"] = usual | {"kind": "spiking"} | changes.pop("conv")
    # An inherited inference_threshold would have been chosen for another threshold.
    threshold = changes.get("neuron", {}).get("threshold")
    if isinstance(threshold, int | float):
        changes["neuron"].setdefault("inference_threshold", threshold)
    for table, keys in changes.items():
        content[table] = dict(content[table]) | keys
    return validate(Design, content, f"layers.{number}")
