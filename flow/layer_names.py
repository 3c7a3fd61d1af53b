"""How keys and messages name a hidden layer. Only a design with [[layers]] needs its number."""

from trispike.model.design.keys import Design


def layer_key(design: Design, number: int, key: str) -> str:
    """As `--set` takes it: "layers.1.neuron.threshold", or only "neuron.threshold"."""
    return f"layers.{number}.{key}" if design.layers else key


def in_layer(design: Design, number: int) -> str:
    return f" in layers.{number}" if design.layers else ""
