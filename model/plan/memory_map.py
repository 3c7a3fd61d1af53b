"""Where the host finds each register and memory. The RTL, the driver and the headers follow it."""

import zlib
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from trispike.model.plan.registers import (
    WORD_BITS,
    Plan,
    Registers,
    Shared,
    register_bits,
    shared_bits,
    specs_of,
)
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CURVE_KIND_BITS,
    DECAY_BITS,
    FACTOR_BITS,
    KIND_BITS,
    NOISE_READS_BITS,
    READING_BITS,
    LayerShape,
    Structure,
    index_bits,
)

ZONE_SHIFT = 28
MAGIC = 0x54535003  # "TSP", then the version of this map and of the protocol
LEARNT = ("weights", "adaptation")


class Zone(IntEnum):
    """The top four bits of an address. Lower-cased, a name is that of the memory at its start.

    A memory without a zone of its own lies in the registers' zone, after them.
    """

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
    DELTAS = 11
    READOUT_DELTAS = 12

    @property
    def base(self) -> int:
        return self.value << ZONE_SHIFT


class Block(NamedTuple):
    """A memory. Item [row, column] is at the offset `row << column_bits | column`."""

    rows: int
    columns: int
    bits: int
    meaning: str

    @property
    def column_bits(self) -> int:
        return index_bits(self.columns)

    @property
    def offset_bits(self) -> int:
        return self.column_bits + (self.rows - 1).bit_length()


class Register(NamedTuple):
    name: str
    layer: int | None
    """None for a shared one."""
    field: str
    bits: int
    meaning: str

    def value_in(self, plan: Plan) -> int:
        record = plan.shared if self.layer is None else plan.layers[self.layer].registers
        return int(getattr(record, self.field))


class Memory(NamedTuple):
    name: str
    address: int
    """Aligned to its size."""
    block: Block
    layer: int | None = None
    field: str = ""
    """Its name within the layer."""
    registers: tuple[Register, ...] = ()
    """Its items, if it is a bank of registers."""

    @property
    def is_readable(self) -> bool:
        return self.layer is None or self.field in LEARNT

    def address_of(self, row: int, column: int) -> int:
        return self.address | (row << self.block.column_bits) | column


def layer_blocks(layer: LayerShape) -> dict[str, Block]:
    """The memories that this layer has, by their field in its state or its tables."""
    neuron, rule, synapse = layer.neuron, layer.rule, layer.synapse
    meaning = "Synapse [source, neuron]"
    if synapse.spare_bits:
        meaning += f": its state in {synapse.state_bits} bits, then its weight, two's complement"
    blocks = {"weights": Block(layer.connection.sources, layer.kernels, synapse.word_bits, meaning)}
    if neuron.has_adaptation:
        blocks["adaptation"] = Block(1, layer.kernels, ADAPTATION_BITS, "Threshold adaptation")
    if rule.interval_bits:
        meaning = "Update [on post, first interval, second interval], two's complement"
        blocks["intervals"] = Block(
            1, 2 << (2 * rule.interval_bits), rule.fraction_bits + 2, meaning
        )
    elif rule.table_steps:
        traces = {"pre_fast": "r1", "pre_slow": "r2", "post_fast": "o1", "post_slow": "o2"}
        if layer.is_gated:
            del traces["pre_slow"], traces["post_fast"]
        for field, trace in traces.items():
            meaning = f"Decay of {trace} by elapsed steps"
            blocks[field] = Block(1, rule.table_steps, rule.fraction_bits + 1, meaning)
    if neuron.leak_steps:
        meaning = "Membrane decay by elapsed steps"
        blocks["leak"] = Block(1, neuron.leak_steps, DECAY_BITS + 1, meaning)
    if synapse.channels:
        meaning = "Device step [up, bursts, level]; 0 for no burst"
        blocks["deltas"] = Block(1, synapse.delta_count, synapse.delta_bits, meaning)
    channels, levels = layer.signal
    if levels:
        meaning = "Lowest reading of each level after the first [channel, edge], two's complement"
        blocks["edges"] = Block(channels, levels - 1, READING_BITS, meaning)
    elif channels:
        blocks["edges"] = Block(channels, 1, READING_BITS - 1, "Change that spikes [channel]")
    return blocks | _cell_blocks(layer) | neuron_blocks(layer)


def _cell_blocks(layer: LayerShape) -> dict[str, Block]:
    synapse, kinds, blocks = layer.synapse, 1 << CURVE_KIND_BITS, {}
    if synapse.spare_bits and layer.learns:
        meaning = "A cell's gain in the low half, and its offset in two's complement [kind]"
        blocks["lines"] = Block(1, 1 << KIND_BITS, WORD_BITS, meaning)
    if synapse.has_own_steps:
        meaning = "A cell's step over the nominal one, in 1/256 [kind, up, part of the range]"
        blocks["ratios"] = Block(1, (2 * kinds) << synapse.segment_bits, FACTOR_BITS, meaning)
    if synapse.has_own_pace:
        meaning = "The nominal time constants over a cell's, in 1/256 [kind]"
        blocks["paces"] = Block(1, kinds, FACTOR_BITS, meaning)
    if synapse.has_noise:
        meaning = "Size of the read noise [readings]"
        blocks["noises"] = Block(1, 1 << NOISE_READS_BITS, synapse.noise_bits, meaning)
    return blocks


def neuron_blocks(layer: LayerShape) -> dict[str, Block]:
    """The tables that have an item for each neuron, as [position, kernel]."""
    neuron = layer.neuron
    rows = layer.connection.positions if neuron.differs_by_position else 1
    every = {
        "thresholds": (neuron.has_thresholds, neuron.threshold_bits, "Added to the threshold"),
        "biases": (neuron.has_bias, neuron.threshold_bits, "Bias, two's complement"),
        "potential_decays": (neuron.has_leak, DECAY_BITS + 1, "Share of the potential kept a step"),
        "current_decays": (neuron.has_current, DECAY_BITS + 1, "Share of the current kept a step"),
        "fatigue_decays": (neuron.has_fatigue, DECAY_BITS + 1, "Share of the fatigue kept a step"),
    }
    return {
        field: Block(rows, layer.kernels, bits, meaning)
        for field, (is_needed, bits, meaning) in every.items()
        if is_needed
    }


def name_in_map(layer: LayerShape, field: str) -> str:
    if not layer.neuron.fires and field != "edges":
        return "readout" if field == "weights" else f"readout_{field}"
    return f"layer{layer.number}_{field}" if layer.number else field


@lru_cache(maxsize=32)
def memory_map(structure: Structure) -> dict[str, Memory]:
    """All that a host loads, by name."""
    shared = [
        Register(field, None, field, bits, specs_of(Shared)[field].meaning)
        for field, bits in shared_bits(structure).items()
    ]
    banks = {"registers": shared}
    for layer in structure.layers:
        is_deeper = layer.number > 0 and layer.neuron.fires
        bank = banks.setdefault(name_in_map(layer, "registers") if is_deeper else "registers", [])
        for field, bits in register_bits(layer).items():
            meaning = specs_of(Registers)[field].meaning
            bank.append(Register(name_in_map(layer, field), layer.number, field, bits, meaning))
    unplaced = [
        Memory(name, 0, Block(1, len(bank), WORD_BITS, "Registers"), registers=tuple(bank))
        for name, bank in banks.items()
    ]
    unplaced += [
        Memory(name_in_map(layer, field), 0, block, layer.number, field)
        for layer in structure.layers
        for field, block in layer_blocks(layer).items()
    ]
    return {memory.name: memory for memory in _placed(unplaced)}


def _placed(memories: list[Memory]) -> list[Memory]:
    placed, free = [], Zone.REGISTERS.base
    for memory in memories:
        size = 1 << memory.block.offset_bits
        if memory.name != "registers" and memory.name.upper() in Zone.__members__:
            address = Zone[memory.name.upper()].base
        else:
            address = (free + size - 1) // size * size  # rounded up to a multiple of its size
            free = address + size
        placed.append(memory._replace(address=address))
    return placed


def identity(structure: Structure) -> dict[str, int]:
    """What a bitstream says of itself, in address order. The last word covers all of it."""
    first = structure.first
    return {
        "magic": MAGIC,
        "network.inputs": structure.inputs,
        "network.neurons": first.kernels if structure.hidden else 0,
        "network.classes": structure.classes,
        "hidden layers": len(structure.hidden),
        "network.table_steps": first.rule.table_steps,
        "neuron.leak_tau_s > 0": int(first.neuron.has_leak or first.neuron.leak_steps > 0),
        "neuron.refractory_s > 0": int(first.neuron.refractory_bits > 0),
        "neuron.inhibition is winner": int(first.neuron.winner_takes_all),
        "rule.trace_bits": first.rule.fraction_bits,
        "bits of device.interval_steps": first.rule.interval_bits,
        "synapse.weight_bits": first.synapse.weight_bits if structure.hidden else 0,
        "device channels of a synapse": first.synapse.channels,
        "readout.weight_bits": structure.readout.synapse.weight_bits,
        "checksum of the structure": zlib.crc32(repr(_in_use(structure)).encode()),
    }


def _in_use(shape: object) -> object:
    """Leaves out fields at their defaults, so that a new field keeps old checksums valid."""
    if not isinstance(shape, tuple):
        return shape
    names = getattr(shape, "_fields", range(len(shape)))
    defaults = getattr(shape, "_field_defaults", {})
    return {
        name: _in_use(value)
        for name, value in zip(names, shape, strict=True)
        if name not in defaults or value != defaults[name]
    }


# These follow the identity. They may differ between bitstreams that run the same network.
BUILD_FACTS = ("lanes", "clock_hz", "is_sequential", "most_steps", "has_counters")
# Then come the generated core's counters. They start at HELLO and wrap at 32 bits.
COUNTERS = {
    "input_events": "Input spikes",
    "weight_reads": "Cycles in which every lane of the first layer read a weight",
    "learning": "Cycles of STDP",
    "updates": "Cycles in which STDP changed a synapse",
    "host_stalls": "Cycles within a sample spent waiting for the host",
}
