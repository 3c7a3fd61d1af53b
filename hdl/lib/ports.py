"""What every block is made with, and the ports between a core and its host."""

from typing import TYPE_CHECKING, Any

from amaranth import Cat, Module, Mux, unsigned
from amaranth.lib import data, io, stream, wiring
from amaranth.lib.wiring import In, Out

from trispike.model.plan.registers import WORD_BITS

SETTLE_CYCLES = 64  # longer than any access takes, with the most neuron units


class Unit(wiring.Component):
    """A component whose ports come from its signature, where a type checker cannot see them.

    A one-bit command is a pulse. The `busy` that it causes is high from the next cycle on.
    """

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def bundle(**fields: Any) -> wiring.Signature:
    """A port of these fields, which all flow the same way."""
    return wiring.Signature({name: Out(shape) for name, shape in fields.items()})


def stream_of(payload: Any) -> stream.Signature:
    """A stream whose payload has this width, or is a struct of this dict's fields."""
    shape: Any = data.StructLayout(payload) if isinstance(payload, dict) else payload
    return stream.Signature(shape)


def flow(**fields: Any) -> wiring.Signature:
    """Fields with a `valid`, for a receiver that is always ready."""
    return bundle(valid=1, **fields)


WORDS = stream.Signature(unsigned(WORD_BITS))
BYTES = stream.Signature(unsigned(8))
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


def pass_on(source: Any, sink: Any, *names: str) -> list[Any]:
    """Assignments that copy the members of these names from one port to another."""
    return drive(sink, **{name: getattr(source, name) for name in names})


def pin(m: Module, name: str, direction: str, port: Any) -> Any:
    """The signal of a new one-way buffer on a board's pin."""
    m.submodules[name] = buffer = io.Buffer(direction, port)
    return getattr(buffer, direction)


def drive(port: Any, **values: Any) -> list[Any]:
    """Assignments to a port's members."""
    return [getattr(port, name).eq(value) for name, value in values.items()]


def first_valid(sink: Any, answers: list[Any]) -> list[Any]:
    """Assignments that pass on whichever of these answers is valid."""
    value = answers[-1].data
    for answer in answers[:-1]:
        value = Mux(answer.valid, answer.data, value)
    return drive(sink, valid=Cat(answer.valid for answer in answers).any(), data=value)


def taken(port: Any) -> Any:
    """High in the cycle in which a stream hands an item over."""
    return port.valid & port.ready
