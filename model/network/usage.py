"""What a layer has asked of its device."""

from typing import NamedTuple

from trispike.model.network.runtime import Layer


class Usage(NamedTuple):
    """Totals. A device that has only timing windows takes each spike as a pulse, while it learns.

    Its up pulses are then those of the neurons, and its down pulses those of the inputs.
    """

    reads: int
    level_sum: float
    """Of those readings, each in nominal ranges above the nominal lowest conductance."""
    up_pulses: int
    down_pulses: int
    most_pulses: int
    """On one cell."""

    @classmethod
    def of(cls, layer: Layer) -> "Usage":
        synapse, status = layer.shape.synapse, layer.status[0]
        reads, centre = int(status["operations"]), synapse.signed << synapse.weight_bits - 1
        levels = int(status["weight_sum"]) / (1 << synapse.fraction_bits) + reads * centre
        level_sum = levels / ((1 << synapse.weight_bits) - 1)
        if synapse.channels:
            up, down = int(status["up_pulses"]), int(status["down_pulses"])
            return cls(reads, level_sum, up, down, int(layer.cells["pulses"].max()))
        pre, post = layer.pre["spikes"], layer.post["spikes"]
        up, down = int(post.sum()) * len(pre), int(pre.sum()) * len(post)
        return cls(reads, level_sum, up, down, int(pre.max() + post.max()))
