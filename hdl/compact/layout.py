"""Where the engine keeps each array, and which structures it can hold."""

from trispike.model.plan.registers import BUILD_FACTS, Registers, blocks, identity
from trispike.model.plan.structure import Structure
from trispike.support.errors import InputError

PER_INPUT = ("lit", "spiking", "pre_last", "pre_fast_trace", "pre_slow_trace")
PER_NEURON = (
    *("potentials", "awake_at", "counts", "fired", "forced"),
    *("post_last", "post_fast_trace", "post_slow_trace"),
)
MAX_BITS = 29  # of any value, so that sums of two and their signs fit a word


def field_bits(structure: Structure) -> int:
    """A synapse's state takes a whole nibble, byte or half word."""
    return max(4, 1 << (structure.synapse.state_bits - 1).bit_length())


def array_words(structure: Structure) -> dict[str, int]:
    """In the order of their addresses. The weights come first, so that theirs start at zero."""
    synapses = structure.inputs * structure.neurons
    return {
        **{w.name.lower(): block.rows * block.columns for w, block in blocks(structure).items()},
        "weights": -(-synapses * field_bits(structure) // 32),
        "identity": len(identity(structure)) + len(BUILD_FACTS),
        "registers": len(Registers._fields),
        "scores": structure.classes,
        **dict.fromkeys(PER_INPUT, structure.inputs),
        **dict.fromkeys(PER_NEURON, structure.features),
    }


def check_supported(structure: Structure) -> None:
    if structure.is_conv:
        raise InputError("the sequential engine has no convolutional layer; use the ulx3s-85f")
    rule, synapse = structure.rule, structure.synapse
    gain_bits = synapse.amplitude_bits + max(0, rule.trace_bits - rule.fraction_bits)
    widest = max(gain_bits, structure.squares_bits, structure.potential_limit.bit_length())
    if widest > MAX_BITS:
        raise InputError(
            f"the sequential engine computes in {MAX_BITS} bits and this design needs {widest}; "
            f"lower synapse.weight_bits ({synapse.weight_bits})"
        )
