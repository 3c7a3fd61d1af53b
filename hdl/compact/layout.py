"""Where the engine keeps each array, and which structures it can hold."""

from trispike.model.plan.memory_map import BUILD_FACTS, identity, memory_map
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import Structure
from trispike.support.errors import InputError

# The arrays that have a word for each input, or for each neuron. The program clears neighbours in
# one loop, so their order matters. `lit` lists the pixels that are not dark; `spiking` and `forced`
# list the inputs and neurons of this step; and `fired` the neurons that have fired in this sample.
# A side's `last` is the step of its last spike.
PER_INPUT = ("lit", "spiking", "pre_last", "pre_fast_trace", "pre_slow_trace")
PER_NEURON = (
    "potentials",
    "awake_at",
    "counts",
    "fired",
    "forced",
    "post_last",
    "post_fast_trace",
    "post_slow_trace",
)
MAX_BITS = 29  # of any value, so that sums of two and their signs fit a word


def field_bits(structure: Structure) -> int:
    """The bits that a synapse's state takes in memory: a whole nibble, byte or half word."""
    state_bits = structure.first.synapse.state_bits
    next_power_of_two = 1 << (state_bits - 1).bit_length()
    return max(4, next_power_of_two)


def array_words(structure: Structure) -> dict[str, int]:
    """The size of each array, in the order of their addresses.

    The weights come first, because LOAD_STATE and STORE_STATE count from address zero.
    """
    synapses = structure.inputs * structure.forceable
    loaded = {
        name: each.block.rows * each.block.columns for name, each in memory_map(structure).items()
    }
    loaded.pop("weights", None)
    weight_bits = synapses * field_bits(structure)
    return {
        "weights": -(-weight_bits // WORD_BITS),
        **loaded,
        "identity": len(identity(structure)) + len(BUILD_FACTS),
        "scores": structure.classes,
        **dict.fromkeys(PER_INPUT, structure.inputs),
        **dict.fromkeys(PER_NEURON, structure.features),
    }


def check_supported(structure: Structure) -> None:
    if not all(layer.connection.is_dense for layer in structure.layers):
        raise InputError("the sequential engine has no convolutional layer; use the ulx3s-85f")
    if not structure.is_basic:
        raise InputError(
            "the sequential engine runs one dense layer of plain neurons that learns from images; "
            "use the ulx3s-85f, or import a NIR graph with --set hardware.board=icebreaker"
        )
    for layer in structure.hidden:
        rule, synapse = layer.rule, layer.synapse
        gain_bits = synapse.amplitude_bits + max(0, rule.trace_bits - rule.fraction_bits)
        widest = max(gain_bits, layer.squares_bits, layer.neuron.potential_bits)
        if widest > MAX_BITS:
            raise InputError(
                f"the sequential engine computes in {MAX_BITS} bits and this design needs "
                f"{widest}; lower synapse.weight_bits ({synapse.weight_bits})"
            )
