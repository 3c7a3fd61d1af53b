"""Carries out each request once, and keeps its reply for a host that has to ask again."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import BYTES, HOST, SETTLE_CYCLES, Unit, drive, pass_on
from trispike.hdl.link.frames import COUNT_BITS, HEADER, FrameSender
from trispike.hdl.link.request_queue import RequestQueue
from trispike.model.plan.protocol import (
    CRC_BYTES,
    MAX_SLOTS,
    OFFSET_BITS,
    REPLY_WITHIN_CYCLES,
    Code,
)
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import index_bits

# The bits of a reply's header that can be other than 0.
KEPT_HEADER = data.StructLayout(
    {
        "sequence": 8,
        "code": max(Code).bit_length(),
        "item_bytes": 3,
        "count": COUNT_BITS,
        "argument": OFFSET_BITS + MAX_SLOTS.bit_length(),
    }
)


class Link(Unit):
    """The host may have `slots` requests unanswered."""

    def __init__(self, buffer_items: int, slots: int = 1, is_spread: bool = False) -> None:
        self.buffer_items, self.slots, self.is_spread = buffer_items, slots, is_spread
        self.max_items = buffer_items - CRC_BYTES  # the receiver stores the CRC as items
        super().__init__(
            {
                "rx": In(BYTES),
                "tx": Out(BYTES),
                "core": Out(HOST),
                "reset_core": Out(1),
                "idle": Out(1),  # nothing more will be sent until a request comes
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = RequestQueue(self.buffer_items, self.slots, self.is_spread)
        m.submodules.sender = sender = FrameSender()
        wiring.connect(m, wiring.flipped(self.rx), queue.bytes)
        wiring.connect(m, sender.bytes, wiring.flipped(self.tx))
        core, request, items = self.core, queue.requests.payload, queue.items
        reply: Any = Signal(HEADER)
        replying = counter(m, reply.count[:COUNT_BITS])
        keep_reply = self._keep_replies(m, request, reply, sender, replying.advance)

        greeted, timer = Signal(), Signal(range(REPLY_WITHIN_CYCLES + 1))
        taken = Signal(OFFSET_BITS)  # tokens since HELLO
        timing, taking = counter(m, timer), counter(m, taken)
        in_turn, feeds, sound = Signal(), Signal(), Signal()
        behind = (reply.sequence - request.sequence)[:8]
        bus_free = core.bus.ready | ~(core.bus.seek | core.bus.read | core.bus.write)
        m.d.comb += [core.tokens.payload.eq(items.payload), timing.advance.eq(1)]
        m.d.sync += [self.reset_core.eq(0), in_turn.eq(behind == 255)]
        m.d.sync += sound.eq(
            ((request.code == Code.READ) | (request.count[:COUNT_BITS] <= queue.stored))
            & is_below(request.count, self.max_items + 1)
            & request.item_bytes.matches(1, 2, 3, 4)
        )
        with m.If(bus_free):
            m.d.sync += drive(core.bus, seek=0, read=0, write=0)

        def answer(code: Any, then: str) -> None:
            m.d.sync += drive(reply, sequence=request.sequence, code=code, argument=0)
            m.d.comb += replying.clear.eq(1)
            m.d.sync += reply.item_bytes.eq(request.item_bytes[:3])
            m.next = then

        with m.FSM():
            with m.State("WAIT"):
                m.d.comb += self.idle.eq(queue.empty)
                with m.If(queue.requests.valid):
                    m.next = "DECIDE"
            with m.State("DECIDE"):
                with m.If(request.code == Code.HELLO):
                    answer(Code.HELLO, then="KEEP")
                    m.d.sync += [greeted.eq(1), self.reset_core.eq(1)]
                    m.d.comb += taking.clear.eq(1)
                    m.d.sync += reply.argument.eq(self.slots << OFFSET_BITS | self.max_items)
                with m.Elif(~greeted):
                    answer(Code.NOT_GREETED, then="KEEP")
                with m.Elif(in_turn):
                    answer(request.code, then="START")
                with m.Elif(behind < self.slots):
                    m.next = "LOAD"
                with m.Else():
                    m.next = "DONE"
            with m.State("START"):
                # After a request that was not taken whole, those behind it only collect results.
                m.d.sync += feeds.eq(request.argument[:OFFSET_BITS] == taken)
                m.d.comb += timing.clear.eq(1)
                with m.If(sound & (request.code == Code.STREAM) & (request.item_bytes == 4)):
                    m.next = "STREAM"
                with m.Elif(sound & request.code.matches(Code.READ, Code.WRITE) & ~core.in_sample):
                    m.d.sync += drive(core.bus, seek=1, data=request.argument)
                    m.next = "ACCESS"
                with m.Else():
                    answer(Code.REFUSED, then="KEEP")
            with m.State("ACCESS"):
                m.d.comb += [queue.feed.eq(1), items.ready.eq(bus_free)]
                with m.If(items.valid & bus_free):
                    is_read = request.code == Code.READ
                    m.d.sync += drive(core.bus, read=is_read, write=~is_read, data=items.payload)
                with m.If(queue.exhausted & bus_free):
                    m.d.comb += timing.clear.eq(1)
                    m.next = "SETTLE"
            with m.State("SETTLE"), m.If(timer == SETTLE_CYCLES):
                m.next = "KEEP"
            with m.State("STREAM"):
                full = reply.count[:COUNT_BITS] == self.max_items
                m.d.comb += [queue.feed.eq(feeds), items.ready.eq(core.tokens.ready)]
                m.d.comb += [core.tokens.valid.eq(items.valid), core.results.ready.eq(~full)]
                m.d.comb += taking.advance.eq(items.valid & items.ready)
                done = (queue.exhausted | ~feeds) & ~core.owes_class
                with m.If(done | full | timer[-1]):
                    m.next = "COUNT"
            with m.State("COUNT"):
                m.d.sync += reply.argument.eq(taken)
                m.next = "KEEP"
            with m.State("KEEP"):
                m.d.comb += keep_reply.eq(1)
                m.next = "LOAD"
            with m.State("LOAD"):
                m.next = "SEND"
            with m.State("SEND"):
                m.d.comb += sender.send.eq(1)
                m.next = "SENDING"
            with m.State("SENDING"), m.If(~sender.busy):
                m.next = "DONE"
            with m.State("DONE"):
                m.d.comb += queue.requests.ready.eq(1)
                m.next = "WAIT"
        return m

    def _keep_replies(
        self, m: Module, request: Any, reply: Any, sender: FrameSender, arrives: Signal
    ) -> Signal:
        """Each reply has the slot of its sequence number. Returns the strobe for its header."""
        core, bits, keep = self.core, index_bits(self.buffer_items), Signal()
        slot = request.sequence[: (self.slots - 1).bit_length()]
        store, fetch = memory(m, "replies", WORD_BITS, self.slots * self.buffer_items)
        m.d.comb += [
            arrives.eq(core.answer.valid | core.results.valid & core.results.ready),
            *drive(store, en=arrives, addr=Cat(reply.count[:bits], slot)),
            store.data.eq(Mux(core.answer.valid, core.answer.data, core.results.payload)),
            fetch.addr.eq(Cat(sender.position[:bits], slot)),
        ]
        m.d["sync" if self.is_spread else "comb"] += sender.item.eq(fetch.data)
        if self.slots == 1:
            m.d.comb += sender.header.eq(reply)
        else:
            store_header, fetch_header = memory(m, "reply_headers", KEPT_HEADER, self.slots)
            m.d.comb += [*drive(store_header, en=keep, addr=slot), fetch_header.addr.eq(slot)]
            m.d.comb += pass_on(reply, store_header.data, *KEPT_HEADER.members)
            m.d.comb += pass_on(fetch_header.data, sender.header, *KEPT_HEADER.members)
        return keep
