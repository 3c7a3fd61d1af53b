"""The kinds of port that join the core's blocks."""

from typing import TYPE_CHECKING, Any

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory, ReadPort
from amaranth.lib.wiring import In, Out

from trispike.model.registers import OFFSET_BITS, WORD_BITS, Window, blocks, register_bits
from trispike.model.structure import Structure

# Memories that the host fills. They need no initial contents, and nothing reads an item of theirs
# in the cycle that writes it; the Verilog writer and the synthesis script rely on both.
LOADED_PREFIX = "loaded_"
LIST_LATENCY = 2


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


WORDS = stream.Signature(WORD_BITS)
BYTES = stream.Signature(8)
ACCESS = flow(write=1, window=4, row=16, column=OFFSET_BITS, data=WORD_BITS)
ANSWER = flow(data=WORD_BITS)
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
    # Two items at least: Verilog has no address of zero bits.
    m.submodules[name] = items = Memory(shape=shape, depth=max(2, depth), init=[])
    return items.write_port(), items.read_port()


def drive(port: Any, **values: Any) -> list[Any]:
    """Assignments to a port's members."""
    return [getattr(port, name).eq(value) for name, value in values.items()]
