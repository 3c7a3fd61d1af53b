"""The register map, defined once. The RTL's decoder, the driver and the docs derive from it."""

import typing
from collections.abc import Callable
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CHANCE_BITS,
    DECAY_BITS,
    SPREAD_BITS,
    STEP_BITS,
    Structure,
    index_bits,
)

WORD_BITS = 32
OFFSET_BITS = 28
MAGIC = 0x54535002  # "TSP", then the version of this map and of the protocol

CONV_KEYS = ("width", "channels", "kernel", "stride", "pool")


class Spec(NamedTuple):
    bits: int | Callable[[Structure], int]
    meaning: str


def _threshold(structure: Structure) -> int:
    return structure.neuron.threshold_bits


def _amplitude(structure: Structure) -> int:
    return structure.synapse.amplitude_bits


class Registers(NamedTuple):
    """The numbers that load at run time, in address order."""

    seed: Annotated[int, Spec(32, "Key of every random number")]
    poisson: Annotated[int, Spec(1, "1 for the Poisson code, 0 for the regular one")]
    steps: Annotated[int, Spec(16, "Steps that an image lasts")]
    spikes_per_step: Annotated[int, Spec(24, "Input spikes asked for per step, in 1/256")]
    max_scale: Annotated[
        int, Spec(CHANCE_BITS + 1, "Highest chance per step and grey level, in 2^-24")
    ]
    learning_threshold: Annotated[int, Spec(_threshold, "Threshold while STDP is on")]
    inference_threshold: Annotated[int, Spec(_threshold, "Threshold while STDP is off")]
    adapt_in_inference: Annotated[int, Spec(1, "Add the adaptation while STDP is off too")]
    adaptation_rise: Annotated[int, Spec(ADAPTATION_BITS, "Rise per spike, in 2^-22 ranges")]
    adaptation_decay: Annotated[int, Spec(DECAY_BITS, "Share lost per sample, in 2^-16")]
    refractory_steps: Annotated[int, Spec(STEP_BITS, "Steps that a neuron is deaf after a spike")]
    nearest: Annotated[int, Spec(1, "1 sets traces to one at a spike, 0 adds one")]
    a2_plus: Annotated[int, Spec(_amplitude, "Pair potentiation, in 2^-12 levels")]
    a3_plus: Annotated[int, Spec(_amplitude, "Triplet potentiation, in 2^-12 levels")]
    a2_minus: Annotated[int, Spec(_amplitude, "Pair depression, in 2^-12 levels")]
    a3_minus: Annotated[int, Spec(_amplitude, "Triplet depression, in 2^-12 levels")]
    squares_target: Annotated[int, Spec(DECAY_BITS, "Top 16 bits of the sum of squares to hold")]
    shrink_slope: Annotated[int, Spec(16, "Shrink per unit above that target, in 1/16")]
    shrink_cap: Annotated[int, Spec(DECAY_BITS, "Largest shrink, in 2^-16; 0 turns it off")]
    sigmoid_sign: Annotated[int, Spec(1, "Read-out error: 1 sigmoid-sign, 0 margin")]
    readout_margin: Annotated[int, Spec(24, "Score that is enough, in levels")]
    readout_rate: Annotated[
        int, Spec(lambda s: s.readout.amplitude_bits, "Request per spike, in 2^-12 levels")
    ]
    bursts_per_range: Annotated[int, Spec(8, "Device bursts for a request of the whole range")]
    cycle_spread: Annotated[
        int, Spec(SPREAD_BITS, "Half-width of a device's cycle-to-cycle spread, in 1/256")
    ]
    refresh: Annotated[int, Spec(1, "Refresh a two-channel synapse when a channel runs out")]
    patch_mask: Annotated[int, Spec(16, "One convolutional position in this plus one learns")]


class Tables(NamedTuple):
    """The look-up tables that load at run time. One that the structure lacks is empty."""

    pre_fast: NDArray[np.int64]
    pre_slow: NDArray[np.int64]
    post_fast: NDArray[np.int64]
    post_slow: NDArray[np.int64]
    leak: NDArray[np.int64]
    intervals: NDArray[np.int64]
    synapse_deltas: NDArray[np.int64]
    readout_deltas: NDArray[np.int64]


class Window(IntEnum):
    """The top four bits of an address. Lower-cased, a name is that of a table or state array."""

    IDENTITY = 0
    REGISTERS = 1
    WEIGHTS = 2
    ADAPTATION = 3
    READOUT = 4
    PRE_FAST = 5
    PRE_SLOW = 6
    POST_FAST = 7
    POST_SLOW = 8
    LEAK = 9
    INTERVALS = 10
    SYNAPSE_DELTAS = 11
    READOUT_DELTAS = 12

    @property
    def base(self) -> int:
        return self.value << OFFSET_BITS


class Block(NamedTuple):
    """A memory behind a window. Item [row, column] is at offset `row << column_bits | column`."""

    rows: int
    columns: int
    bits: int
    meaning: str

    @property
    def column_bits(self) -> int:
        return index_bits(self.columns)


REGISTERS = Block(1, len(Registers._fields), WORD_BITS, "")


def register_specs() -> dict[str, Spec]:
    hints = typing.get_type_hints(Registers, include_extras=True)
    return {name: typing.get_args(hint)[1] for name, hint in hints.items()}


def register_bits(structure: Structure) -> dict[str, int]:
    return {
        name: spec.bits(structure) if callable(spec.bits) else spec.bits
        for name, spec in register_specs().items()
    }


def blocks(structure: Structure) -> dict[Window, Block]:
    """The memories that this structure has."""
    inputs, neurons, classes, neuron, rule, synapse, readout, *_ = structure

    def table(length: int, bits: int, meaning: str) -> Block:
        return Block(1, length, bits, meaning)

    def decay(meaning: str) -> Block:
        return table(0 if rule.interval_bits else rule.table_steps, rule.fraction_bits + 1, meaning)

    every = {
        Window.WEIGHTS: Block(inputs, neurons, synapse.state_bits, "Synapse [input, neuron]"),
        Window.ADAPTATION: table(neurons, ADAPTATION_BITS, "Threshold adaptation of each neuron"),
        Window.READOUT: Block(
            structure.features, classes, readout.state_bits, "Synapse [feature, class]"
        ),
        Window.PRE_FAST: decay("Decay of r1 by elapsed steps"),
        Window.PRE_SLOW: decay("Decay of r2 by elapsed steps"),
        Window.POST_FAST: decay("Decay of o1 by elapsed steps"),
        Window.POST_SLOW: decay("Decay of o2 by elapsed steps"),
        Window.LEAK: table(
            rule.table_steps * neuron.leaky, DECAY_BITS + 1, "Membrane decay by elapsed steps"
        ),
        Window.INTERVALS: table(
            2 << 2 * rule.interval_bits if rule.interval_bits else 0,
            rule.fraction_bits + 2,
            "Update [on post, first interval, second interval], two's complement",
        ),
        Window.SYNAPSE_DELTAS: table(
            synapse.delta_count,
            synapse.delta_bits,
            "Device step [up, bursts, level]; 0 for no burst",
        ),
        Window.READOUT_DELTAS: table(
            readout.delta_count, readout.delta_bits, "The same for the read-out"
        ),
    }
    return {window: block for window, block in every.items() if block.columns}


def identity(structure: Structure) -> dict[str, int]:
    """What a bitstream says of itself, in address order, named as a design's keys are."""
    return {
        "magic": MAGIC,
        "network.inputs": structure.pixels,
        "network.neurons": structure.neurons,
        "network.classes": structure.classes,
        "network.table_steps": structure.rule.table_steps,
        "neuron.leak_tau_s > 0": int(structure.neuron.leaky),
        "neuron.refractory_s > 0": int(structure.neuron.refractory),
        "neuron.inhibition is winner": int(structure.neuron.winner_takes_all),
        "rule.trace_bits": structure.rule.fraction_bits,
        "bits of device.interval_steps": structure.rule.interval_bits,
        "synapse.weight_bits": structure.synapse.weight_bits,
        "synapse.signed": int(structure.synapse.signed),
        "device channels of a synapse": structure.synapse.channels,
        "readout.weight_bits": structure.readout.weight_bits,
        "device channels of a read-out synapse": structure.readout.channels,
        **{f"conv.{key}": getattr(structure.conv, key) for key in CONV_KEYS},
        "encoder.steps of a convolutional layer": structure.conv.steps,
    }


# These follow the identity. They may differ between bitstreams that run the same network.
BUILD_FACTS = ("lanes", "clock_hz")
# Then come the parallel core's counters. They start at HELLO and wrap at 32 bits.
COUNTERS = {
    "cycles": "Busy cycles",
    "input_events": "Input spikes",
    "integrating": "Cycles from a sample's first weight read to its last, less those of STDP",
    "weight_reads": "Cycles in which every lane read a weight",
    "learning": "Cycles of STDP",
    "updates": "Synapses that STDP changed",
    "reading_out": "Cycles of the read-out",
    "host_stalls": "Cycles within a sample spent waiting for the host",
}
