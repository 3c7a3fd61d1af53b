"""Memories with one port to write and one to read."""

from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, drive, pass_on

# A *plain* memory needs no initial contents, and nothing uses an item that it reads in the cycle
# that writes it. Its name has this prefix, by which two Yosys commands find it and spare the logic
# that would decide such a collision.
PLAIN_PREFIX = "ram_"
NO_COLLISIONS = f"setparam -set COLLISION_X_MASK 1'b1 r:MEMID=*{PLAIN_PREFIX}* t:$memrd_v2 %i"
NO_INITIAL_CONTENTS = f"delete r:MEMID=*{PLAIN_PREFIX}* t:$meminit_v2 %i"
READ_TOGETHER = "read_together"  # the attribute of a memory whose read ports make one wide one
SINGLE_PORT = "huge"  # Yosys's name for an SPRAM
SINGLE_PORT_BITS = 16
DEEPEST_WHOLE_MEMORY = 16384  # a deeper one is built from a memory for each bit
SHALLOW_QUEUE = 4  # a deeper one may become a block RAM, whose late output needs a register


class BitMemory(Memory):
    """One bit of each item of a deep memory."""

    parts = 1
    """How many write enables the whole item has."""


def memory(m: Module, name: str, shape: Any, depth: int, parts: int = 1) -> tuple[Any, Any]:
    """The write port and the read port of a new plain memory. A read takes a cycle.

    An item of several `parts` has a write enable for each.
    """
    address = range(depth)
    width = Shape.cast(shape).width
    if 1 < depth <= DEEPEST_WHOLE_MEMORY:
        m.submodules[PLAIN_PREFIX + name] = items = Memory(shape=shape, depth=depth, init=[])
        write = items.write_port(granularity=width // parts) if parts > 1 else items.write_port()
        return write, items.read_port()
    store = SimpleNamespace(en=Signal(parts), addr=Signal(address), data=Signal(shape))
    fetch = SimpleNamespace(en=Signal(init=1), addr=Signal(address), data=Signal(shape))
    written = Value.cast(store.data)
    shown = Value.cast(fetch.data)
    if depth == 1:  # a register is smaller than any RAM
        held, read = (Signal(width, name=name, reset_less=True) for _ in range(2))
        m.d.sync += [held.eq(Mux(store.en, written, held)), read.eq(Mux(fetch.en, held, read))]
        m.d.comb += shown.eq(read)
        return store, fetch
    # A memory for each bit: Yosys would stack wide block RAMs behind a slow multiplexer.
    for bit in range(width):
        items = BitMemory(shape=1, depth=depth, init=[])
        items.parts = parts
        m.submodules[f"{PLAIN_PREFIX}{name}_bit{bit}"] = items
        write_bit: Any = items.write_port()
        read_bit: Any = items.read_port()
        is_written = store.en[bit * parts // width]
        m.d.comb += drive(write_bit, en=is_written, addr=store.addr, data=written[bit])
        m.d.comb += [*pass_on(fetch, read_bit, "en", "addr"), shown[bit].eq(read_bit.data)]
    return store, fetch


def packed_memory(m: Module, name: str, bits: int, depth: int, packed: int) -> tuple[Any, Any]:
    """A memory that writes one item at a time, and reads `packed` neighbours at once.

    The write port's address counts items. The read port's counts the `depth` groups of neighbours.
    """
    if packed == 1:
        return memory(m, name, bits, depth)
    items = Memory(shape=bits, depth=depth * packed, init=[], attrs={READ_TOGETHER: packed})
    m.submodules[PLAIN_PREFIX + name] = items
    store = items.write_port()
    ports = [items.read_port() for _ in range(packed)]
    fetch = SimpleNamespace(addr=Signal(range(depth)), data=Cat(port.data for port in ports))
    for place, port in enumerate(ports):
        m.d.comb += port.addr.eq(Cat(Const(place, range(packed)), fetch.addr))
    return store, fetch


def single_port_memory(m: Module, name: str, bits: int, depth: int, packed: int) -> tuple[Any, Any]:
    """Like a `packed_memory`, for an iCE40's SPRAM. A write goes to the word that is being read."""
    field_bits = SINGLE_PORT_BITS // packed
    items = Memory(shape=SINGLE_PORT_BITS, depth=depth, init=[], attrs={"ram_style": SINGLE_PORT})
    m.submodules[PLAIN_PREFIX + name] = items
    write, read = items.write_port(granularity=field_bits), items.read_port()
    store = SimpleNamespace(en=Signal(), addr=Signal(range(packed)), data=Signal(field_bits))
    fields = (read.data.word_select(place, field_bits)[:bits] for place in range(packed))
    fetch = SimpleNamespace(addr=read.addr, data=Cat(fields))
    m.d.comb += [
        write.en.eq(Cat(store.en & (store.addr == place) for place in range(packed))),
        *drive(write, addr=read.addr, data=store.data.replicate(packed)),
        read.en.eq(~write.en.any()),
    ]
    return store, fetch


class Queue(Unit):
    """First in, first out, for a writer that knows that there is room for `depth` items.

    push:      an item, whenever it is valid
    items:     the oldest, from the third cycle after its push at the latest
    level:     how many wait in its memory
    is_empty:  none waits, and none is on its way out
    """

    def __init__(self, shape: Any, depth: int) -> None:
        self.shape = shape
        self.address_bits = (depth - 1).bit_length()
        super().__init__(
            {
                "push": In(wiring.Signature({"valid": Out(1), "payload": Out(shape)})),
                "items": Out(stream.Signature(shape)),
                "level": Out(self.address_bits + 1),
                "is_empty": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if not self.address_bits:  # a single item needs only a register
            m.d.comb += self.is_empty.eq(~self.items.valid)
            stays = self.items.valid & ~self.items.ready
            m.d.sync += self.items.valid.eq(self.push.valid | stays)
            with m.If(self.push.valid):
                m.d.sync += self.items.payload.eq(self.push.payload)
            return m
        store, fetch = memory(m, "items", self.shape, 1 << self.address_bits)
        pushed = Signal.like(self.level)
        fetched = Signal.like(self.level)
        items = self.items
        has_more = pushed != fetched
        is_read = Signal()
        is_free = ~items.valid | items.ready
        if 1 << self.address_bits <= SHALLOW_QUEUE:
            m.d.comb += drive(items, valid=is_read, payload=fetch.data)
        else:
            with m.If(is_free):
                m.d.sync += items.valid.eq(is_read)
                m.d.sync += items.payload.eq(fetch.data)
            is_free |= ~is_read
        m.d.comb += [
            *drive(store, en=self.push.valid, addr=pushed, data=self.push.payload),
            *drive(fetch, en=is_free, addr=fetched),
            self.level.eq(pushed - fetched),
            self.is_empty.eq(~has_more & ~is_read & ~items.valid),
        ]
        with m.If(self.push.valid):
            m.d.sync += pushed.eq(pushed + 1)
        with m.If(is_free):
            m.d.sync += is_read.eq(has_more)
            with m.If(has_more):
                m.d.sync += fetched.eq(fetched + 1)
        return m
