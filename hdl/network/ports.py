"""The kinds of port that join a network's blocks."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Module, Value
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import Unit, bundle, drive, flow, pass_on, stream_of
from trispike.model.plan.memory_map import layer_blocks
from trispike.model.plan.registers import register_bits
from trispike.model.plan.structure import SAMPLE_BITS, STEP_BITS, LayerShape, index_bits

LIST_LATENCY = 2  # cycles from a position in a list to its entry


class Item(enum.Enum, shape=3):
    """What passes from layer to layer. Every kind but SPIKE and FORCE is a *marker*.

    A sample is a START, its steps, and an END. A step is a STEP, its spikes, and a CLOSE.
    """

    START = 0
    STEP = 1
    """Opens the step of this number. Steps that are skipped hold no spike."""
    SPIKE = 2
    """A spike of the neuron or input with this index. Within a step they ascend."""
    FORCE = 3
    """The host makes this neuron of the first layer fire."""
    CLOSE = 4
    ASK = 5
    """Asks for an answer between two steps. Bit 0 of its value is as that of END."""
    END = 6
    """Bit 0 of its value, `has_heard`, is 1 if any input has spiked since the last reset."""


def count_bits(most_count: int) -> int:
    """The width of a count of spikes. A count that is always 1 takes no bits."""
    return most_count.bit_length() if most_count > 1 else 0


def count_of(field: Value) -> Value:
    """The value of a field of `count_bits`."""
    return field if len(field) else Value.cast(1)


def spike_stream(most_count: int = 1) -> stream.Signature:
    fields = {"kind": Item, "value": STEP_BITS, "count": count_bits(most_count)}
    return stream_of(fields)


class Task(enum.Enum, shape=3):
    """What a connection tells its layer to do."""

    START = 0
    UPDATE = 1
    """Updates the neurons for the step of this number, by the operations that follow."""
    PASS = 2
    """A step in which nothing can happen."""
    REST = 3
    """A reset within a sample, between two patches."""
    ASK = 5
    END = 6


TASKS = stream_of({"kind": Task, "value": STEP_BITS, "is_forced": 1})


def operation_stream(layer: LayerShape) -> stream.Signature:
    """An update's work: for each position and each row of lanes, the sources that spike."""
    fields = {
        "source": index_bits(layer.connection.sources),
        "adds": 1,  # its weights join the sums; low if the operation only ends a row
        "is_distinct": 1,  # high only once for a source that spikes several times
        "ends_row": 1,  # then the sums go to the neurons
        "ends_position": 1,  # these two count only with `ends_row`
        "ends_step": 1,
    }
    return stream_of(fields)


def sample_port(classes: int) -> wiring.Signature:
    """What holds for a whole sample."""
    return bundle(
        number=SAMPLE_BITS,
        label=index_bits(classes),
        continues=1,
        wants_scores=1,
        is_quiet=1,
    )


def registers_port(layer: LayerShape, names: Iterable[str] | None = None) -> wiring.Signature:
    """The registers of a layer, or those among `names` that it has."""
    bits = register_bits(layer)
    return bundle(**{name: bits[name] for name in names or bits if name in bits})


def connect_registers(m: Module, source: Any, *units: Unit) -> None:
    for unit in units:
        m.d.comb += pass_on(source, unit.registers, *unit.registers.signature.members)


def access_port(layer: LayerShape) -> wiring.Signature:
    """The host's read or write of one item of a layer's memories.

    Each memory has a strobe, which bears its name.
    """
    blocks = layer_blocks(layer)
    return bundle(
        **dict.fromkeys(blocks, 1),
        write=1,
        row=max(index_bits(block.rows) for block in blocks.values()),
        column=max(block.column_bits for block in blocks.values()),
        data=max(block.bits for block in blocks.values()),
    )


def loaded_table(
    m: Module, layer: LayerShape, access: Any, *names: str, copy: int = 0, reach: int = 0
) -> Any:
    """The read port of a table that the host writes, or of several of one shape side by side.

    Each reader has a memory of its own, whose number is `copy`. If `reach` is given, no item from
    there on is ever read, so none of those is kept.
    """
    block = layer_blocks(layer)[names[0]]
    depth = min(block.columns, reach or block.columns)
    store, fetch = memory(m, f"{names[0]}{copy or ''}", block.bits * len(names), depth, len(names))
    is_written = access.write
    if depth < block.columns:
        is_written &= is_below(access.column[: block.column_bits], depth)
    m.d.comb += drive(
        store,
        en=Cat(is_written & getattr(access, name) for name in names),
        addr=access.column,
        data=access.data[: block.bits].replicate(len(names)),
    )
    return fetch


def listing(position_bits: int, **fields: Any) -> wiring.Signature:
    """A port for reading a list, as its owner sees it.

    The reader gives a `position`, and gets that entry's fields `LIST_LATENCY` cycles later.
    """
    members = {name: Out(shape) for name, shape in fields.items()}
    return wiring.Signature({"position": In(position_bits), "size": Out(position_bits), **members})


# What the probe shows: a spike, or a change to what a layer has learnt. On a board the probe is
# not connected, and costs nothing.
SIGHTING = data.StructLayout(
    {"signal": 3, "layer": 4, "step": STEP_BITS, "row": 16, "column": 16, "value": 48}
)
# A weight's or an adaptation's new value, on its way to the probe.
CHANGE = flow(row=16, column=16, value=48)


def probe_port(channels: int) -> wiring.Signature:
    """Several channels, since several things can happen in one cycle."""
    return bundle(valid=channels, payload=channels * SIGHTING.size)
