"""How many readings and pulses a layer's device has taken, from which its energy follows."""

from typing import NamedTuple

from trispike.model.network.runtime import Layer


class Usage(NamedTuple):
    """Totals over all samples.

    A device that has only timing windows takes each spike as a pulse while it learns. Its up
    pulses are then the neurons' spikes, and its down pulses the inputs'.
    """

    reads: int
    level_sum: float
    """The sum of all readings, each in nominal ranges above the nominal lowest conductance."""
    up_pulses: int
    down_pulses: int
    most_pulses: int
    """The pulses of the cell that has had the most."""

    @classmethod
    def of(cls, layer: Layer) -> "Usage":
        synapse, status = layer.shape.synapse, layer.status[0]
        reads = int(status["operations"])
        zero_level = 1 << (synapse.weight_bits - 1) if synapse.signed else 0
        levels = int(status["weight_sum"]) / (1 << synapse.fraction_bits) + reads * zero_level
        level_sum = levels / ((1 << synapse.weight_bits) - 1)
        if synapse.channels:
            up, down = int(status["up_pulses"]), int(status["down_pulses"])
            return cls(reads, level_sum, up, down, int(layer.cells["pulses"].max()))
        pre, post = layer.pre["spikes"], layer.post["spikes"]
        up, down = int(post.sum()) * len(pre), int(pre.sum()) * len(post)
        return cls(reads, level_sum, up, down, int(pre.max() + post.max()))
