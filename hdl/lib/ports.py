"""The kinds of port that join the core's blocks."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from amaranth import Module, Mux, Signal, unsigned
from amaranth.lib import io, stream, wiring
from amaranth.lib.memory import Memory, ReadPort
from amaranth.lib.wiring import In, Out

from trispike.model.plan.registers import OFFSET_BITS, WORD_BITS, Window, blocks, register_bits
from trispike.model.plan.structure import STEP_BITS, Structure, index_bits

# Memories that the host fills. They need no initial contents, and nothing reads an item of theirs
# in the cycle that writes it; two Yosys commands say so.
LOADED_PREFIX = "loaded_"
NO_COLLISIONS = f"setparam -set COLLISION_X_MASK 1'b1 r:MEMID=*{LOADED_PREFIX}* t:$memrd_v2 %i"
NO_INITIAL_CONTENTS = f"delete r:MEMID=*{LOADED_PREFIX}* t:$meminit_v2 %i"
LIST_LATENCY = 2
SETTLE_CYCLES = 64  # longer than any access takes, with the most lanes
DEEPEST_WHOLE_MEMORY = 16384


class Unit(wiring.Component):
    """A component whose ports come from its signature, where a type checker cannot see them.

    A one-bit command is a pulse. The `busy` that it causes is high from the next cycle on.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def bundle(**fields: Any) -> wiring.Signature:
    return wiring.Signature({name: Out(shape) for name, shape in fields.items()})


def flow(**fields: Any) -> wiring.Signature:
    """Fields with a `valid`, for a receiver that is always ready."""
    return bundle(valid=1, **fields)


def listing(position_bits: int, **fields: Any) -> wiring.Signature:
    """A list, as its owner sees it: the fields follow `position` by `LIST_LATENCY` cycles."""
    members = {name: Out(shape) for name, shape in fields.items()}
    return wiring.Signature({"position": In(position_bits), "size": Out(position_bits), **members})


def settings(structure: Structure, *names: str) -> wiring.Signature:
    """The registers that one block needs."""
    bits = register_bits(structure)
    return bundle(**{name: bits[name] for name in names})


def spike_port(structure: Structure) -> wiring.Signature:
    fields = flow(step=STEP_BITS, index=index_bits(structure.features))
    return wiring.Signature({**fields.members, "ready": In(1)})


WORDS = stream.Signature(unsigned(WORD_BITS))
BYTES = stream.Signature(unsigned(8))
ACCESS = flow(write=1, window=4, row=16, column=OFFSET_BITS, data=WORD_BITS)
ANSWER = flow(data=WORD_BITS)
# Each strobe holds until `ready`. `seek` takes `data` as an address; `read` and `write` each move
# on by one item, row after row.
BUS = wiring.Signature({**bundle(seek=1, read=1, write=1, data=WORD_BITS).members, "ready": In(1)})
# A core as its host sees it.
HOST = wiring.Signature(
    {
        "tokens": Out(WORDS),
        "results": In(WORDS),
        "bus": Out(BUS),  # only between samples
        "answer": In(ANSWER),  # one a read, in order
        "in_sample": In(1),  # from the cycle after BEGIN until CLASS has been taken
        "owes_class": In(1),  # the same from END
    }
)
# Every change to the learnt state, and each spike's margin. Unconnected, it costs nothing.
PROBE = flow(signal=2, step=STEP_BITS, row=16, column=16, value=48)
CHANGE = flow(row=16, column=16, value=48)  # for the probe


def loaded_table(m: Module, structure: Structure, window: Window, access: Any) -> ReadPort:
    """A table that the host writes and the datapath reads."""
    block = blocks(structure)[window]
    table = Memory(shape=block.bits, depth=block.columns, init=[])
    m.submodules[LOADED_PREFIX + window.name.lower()] = table
    port = table.write_port()
    m.d.comb += [
        port.en.eq(access.valid & access.write & (access.window == window)),
        port.addr.eq(access.column),
        port.data.eq(access.data),
    ]
    return table.read_port()


def memory(m: Module, name: str, shape: Any, depth: int) -> tuple[Any, Any]:
    """The write port and the read port of a new memory."""
    if DEEPEST_WHOLE_MEMORY >= depth > 1:
        m.submodules[name] = items = Memory(shape=shape, depth=depth, init=[])
        return items.write_port(), items.read_port()
    fields = {"addr": index_bits(depth), "data": shape}
    store = SimpleNamespace(en=Signal(), **{field: Signal(fields[field]) for field in fields})
    fetch = SimpleNamespace(en=Signal(init=1), addr=Signal(fields["addr"]), data=Signal(shape))
    if depth == 1:  # a register is smaller than any RAM
        held, shown = (Signal(shape, name=name, reset_less=True) for _ in range(2))
        m.d.sync += [held.eq(Mux(store.en, store.data, held)), shown.eq(Mux(fetch.en, held, shown))]
        m.d.comb += fetch.data.eq(shown)
        return store, fetch
    # A memory for each bit: Yosys would stack wide block RAMs behind a slow multiplexer.
    for bit in range(len(store.data)):
        m.submodules[f"{name}_bit{bit}"] = items = Memory(shape=1, depth=depth, init=[])
        write: Any = items.write_port()
        read: Any = items.read_port()
        m.d.comb += [*pass_on(store, write, "en", "addr"), write.data.eq(store.data[bit])]
        m.d.comb += [*pass_on(fetch, read, "en", "addr"), fetch.data[bit].eq(read.data)]
    return store, fetch


def connect_registers(m: Module, source: Any, *units: Unit) -> None:
    for unit in units:
        m.d.comb += pass_on(source, unit.registers, *unit.registers.signature.members)


def pass_on(source: Any, sink: Any, *names: str) -> list[Any]:
    return drive(sink, **{name: getattr(source, name) for name in names})


def pin(m: Module, name: str, direction: str, port: Any) -> Any:
    """The signal of a new one-way buffer on a board's pin."""
    m.submodules[name] = buffer = io.Buffer(direction, port)
    return getattr(buffer, direction)


def drive(port: Any, **values: Any) -> list[Any]:
    """Assignments to a port's members."""
    return [getattr(port, name).eq(value) for name, value in values.items()]
