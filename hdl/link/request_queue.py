"""Holds the requests that have arrived, so that the next can come while one is served."""

from typing import Any

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.ports import BYTES, WORDS, Unit, drive, taken
from trispike.hdl.lib.relay import Relay
from trispike.hdl.link.frames import COUNT_BITS, HEADER, FrameReceiver
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import index_bits


class RequestQueue(Unit):
    """`slots` and `buffer_items` are powers of two. A frame that finds no slot is dropped."""

    def __init__(self, buffer_items: int, slots: int, is_spread: bool = False) -> None:
        self.buffer_items, self.slots, self.is_spread = buffer_items, slots, is_spread
        super().__init__(
            {
                "bytes": In(BYTES),
                "requests": Out(stream.Signature(HEADER)),  # taken once it has been served
                "stored": Out(COUNT_BITS),  # items of the oldest request
                "feed": In(1),  # while high, `items` gives as many as its header counts
                "items": Out(WORDS),
                "exhausted": Out(1),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = FrameReceiver(self.buffer_items)
        wiring.connect(m, wiring.flipped(self.bytes), receiver.bytes)
        requests, items, item = self.requests, self.items, receiver.item
        newest, oldest = Signal(index_bits(self.slots)), Signal(index_bits(self.slots))
        arrived, head = Cat(receiver.header, receiver.stored), Cat(requests.payload, self.stored)
        if self.slots == 1:
            # The receiver keeps the header for as long as it does not listen.
            m.d.sync += requests.valid.eq(receiver.received | requests.valid & ~requests.ready)
            m.d.comb += [head.eq(arrived), receiver.listen.eq(~requests.valid)]
            m.d.comb += self.empty.eq(~requests.valid & ~receiver.received)
        else:
            m.submodules.headers = headers = Queue(len(head), self.slots)
            waiting = Signal(range(self.slots + 1))
            m.d.sync += waiting.eq(waiting + receiver.received - taken(requests))
            m.d.comb += [
                *drive(headers.push, valid=receiver.received, payload=arrived),
                head.eq(headers.items.payload),
                requests.valid.eq(headers.items.valid),
                headers.items.ready.eq(requests.ready),
                receiver.listen.eq(waiting != self.slots),
                self.empty.eq((waiting == 0) & ~receiver.received),
            ]
            m.d.sync += [newest.eq(newest + receiver.received), oldest.eq(oldest + requests.ready)]

        bits, fetched, ram_valid = index_bits(self.buffer_items), Signal(COUNT_BITS), Signal()
        store, fetch = memory(m, "items", WORD_BITS, self.slots * self.buffer_items)
        m.d.comb += drive(
            store, en=item.valid, addr=Cat(item.position[:bits], newest), data=item.data
        )

        if self.is_spread:
            relay, items = Relay(WORDS), WORDS.create(path=("fetched",))
            m.submodules.relay = ResetInserter(~self.feed)(relay)
            wiring.connect(m, items, relay.inlet)
            wiring.connect(m, relay.outlet, wiring.flipped(self.items))

        # The items pass through the RAM's register and one more, which move together.
        advance = ~items.valid | items.ready
        more = fetched != requests.payload.count[:COUNT_BITS]
        m.d.comb += drive(fetch, addr=Cat(fetched[:bits], oldest), en=advance)
        m.d.comb += self.exhausted.eq(~more & ~ram_valid & ~items.valid & ~self.items.valid)
        with m.If(~self.feed):
            m.d.sync += [fetched.eq(0), items.valid.eq(0), ram_valid.eq(0)]
        with m.Elif(advance):
            m.d.sync += [fetched.eq(fetched + more), ram_valid.eq(more)]
            m.d.sync += drive(items, valid=ram_valid, payload=fetch.data)
        return m
