"""A connection's memory of its input spikes, which reaches back as far as its longest delay."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.ports import count_bits
from trispike.model.plan.structure import Connection, index_bits

LONGEST_DOUBLED_LIST = 256


def is_ring(connection: Connection) -> bool:
    """Whether two long lists share a ring that holds one, each starting where the last ended.

    A list's slot is then its first place in the ring. This saves memory, and seldom costs time,
    since few steps have nearly all the spikes that they could.
    """
    return not is_indexed(connection) and connection.most_active > LONGEST_DOUBLED_LIST


def slot_count(connection: Connection) -> int:
    """One slot is being filled, one holds the present step, and the rest are for the delays."""
    if is_ring(connection):
        return 1 << index_bits(connection.most_active)
    return connection.longest_delay + 2


def is_indexed(connection: Connection) -> bool:
    """Whether a row needs anything but the whole of the present step's list."""
    return not connection.is_dense or connection.longest_delay > 0


def entry_layout(count: int, most_count: int) -> data.StructLayout:
    return data.StructLayout({"index": index_bits(count), "count": count_bits(most_count)})


def index_port(connection: Connection) -> wiring.Signature:
    """A look-up in a list's index, as its reader sees it.

    A cycle after the `slot` and the `pixel`, `before` is how many spikes lie before that pixel.
    """
    pixels = connection.grid.height * connection.grid.width
    return wiring.Signature(
        {
            "slot": Out(range(slot_count(connection))),
            "pixel": Out(range(pixels + 1)),
            "before": In(range(connection.most_active + 1)),
        }
    )


class SpikeStore(Unit):
    """Keeps the input spikes of a layer's last steps, each step as a list in a slot of its own.

    A list ascends, so that the spikes of a run of pixels are neighbours in it.

    offered:    `entry` is a spike for the list that is being filled. It is taken once `has_room`
    closing:    that list has all its spikes. It `is_whole` once its index is complete too
    turn:       a pulse that begins the next list
    is_needed:  the list before it is still being added up
    slot:       where the list that is being filled is kept
    size:       how many entries it has so far
    reading:    while `enable` is high, gives the entry at a slot and a place, a cycle later
    first:      a look-up in the index, for the start of a run of pixels
    last:       another, for its end
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        entry = entry_layout(connection.grid.size, connection.most_count)
        slots, places = range(slot_count(connection)), range(connection.most_active)
        reading = {"enable": Out(1), "slot": Out(slots), "place": Out(places), "entry": In(entry)}
        ports = {
            "offered": In(1),
            "entry": In(entry),
            "has_room": Out(1, init=1),
            "closing": In(1),
            "is_whole": Out(1, init=1),
            "turn": In(1),
            "is_needed": In(1),
            "slot": Out(slots),
            "size": Out(range(connection.most_active + 1)),
            "reading": In(wiring.Signature(reading)),
        }
        if is_indexed(connection):
            ports |= {"first": In(index_port(connection)), "last": In(index_port(connection))}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reading, slots = self.reading, slot_count(self.connection)
        place_bits = len(reading.place)
        if is_ring(self.connection):
            depth = slots
            written = Signal.like(self.slot)
            read = reading.slot + reading.place
            next_slot = written
            self._keep_room(m, written)
        else:
            depth = slots << place_bits
            written = Cat(self.size[:place_bits], self.slot)
            read = Cat(reading.place, reading.slot)
            next_slot = Mux(self.slot == slots - 1, 0, self.slot + 1)
        store, fetch = memory(m, "lists", self.entry.shape(), depth)
        is_stored = self.offered & self.has_room
        m.d.comb += [
            *drive(store, en=is_stored, addr=written),
            store.data.eq(self.entry),
            *drive(fetch, en=reading.enable, addr=read),
            reading.entry.eq(fetch.data),
        ]
        with m.If(self.turn):
            m.d.sync += [self.size.eq(0), self.slot.eq(next_slot)]
        with m.Elif(is_stored):
            m.d.sync += self.size.eq(self.size + 1)
        if is_indexed(self.connection):
            self._index(m)
        return m

    def _keep_room(self, m: Module, written: Signal) -> None:
        """A spike waits while the ring is nearly full of its own list and the last."""
        held = Signal(len(written) + 1)
        is_stored = self.offered & self.has_room
        m.d.sync += written.eq(written + is_stored)
        m.d.sync += held.eq(Mux(self.turn, self.size, held + is_stored))
        is_roomy = is_below(held, slot_count(self.connection) - 2)
        m.d.sync += self.has_room.eq(~self.turn & (is_roomy | ~self.is_needed))

    def _index(self, m: Module) -> None:
        """Walks the pixels up to each spike, and notes for each how many came before it."""
        grid, slots = self.connection.grid, slot_count(self.connection)
        pixels = grid.height * grid.width
        pixel = Signal(range(pixels + 2))
        its_first_input = Signal(range(grid.size + grid.channels + 1))
        m.d.comb += [
            self.has_room.eq(self.entry.index < its_first_input),
            self.is_whole.eq(pixel == pixels + 1),
        ]
        notes = (self.offered & ~self.has_room) | (self.closing & ~self.is_whole)
        with m.If(self.turn):
            m.d.sync += [pixel.eq(0), its_first_input.eq(0)]
        with m.Elif(notes):
            m.d.sync += [pixel.eq(pixel + 1), its_first_input.eq(its_first_input + grid.channels)]
        for name in ("first", "last"):
            port = getattr(self, name)
            pixel_bits = len(port.pixel)
            store, fetch = memory(m, f"index_{name}", len(self.size), slots << pixel_bits)
            m.d.comb += [
                *drive(store, en=notes, addr=Cat(pixel[:pixel_bits], self.slot), data=self.size),
                fetch.addr.eq(Cat(port.pixel, port.slot)),
                port.before.eq(fetch.data),
            ]
