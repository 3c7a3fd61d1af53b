"""Carries out each request once, and keeps the reply for a host that has to ask again."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.frames import COUNT_BITS, HEADER, FrameReceiver, FrameSender
from trispike.hdl.ports import BYTES, HOST, Unit, drive, memory
from trispike.model.protocol import CRC_BYTES, REPLY_WITHIN_CYCLES, Code
from trispike.model.registers import WORD_BITS

SETTLE_CYCLES = 64  # longer than any access takes, with the most lanes


class Link(Unit):
    def __init__(self, buffer_items: int) -> None:
        self.buffer_items = buffer_items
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
        m.submodules.receiver = receiver = FrameReceiver(self.buffer_items)
        m.submodules.sender = sender = FrameSender()
        wiring.connect(m, wiring.flipped(self.rx), receiver.bytes)
        wiring.connect(m, sender.bytes, wiring.flipped(self.tx))
        max_items = self.buffer_items - CRC_BYTES  # the receiver stores the CRC as items
        core, request, item = self.core, receiver.header, receiver.item
        store_request, fetch_request = memory(m, "request", WORD_BITS, self.buffer_items)
        store_reply, fetch_reply = memory(m, "reply", WORD_BITS, self.buffer_items)
        reply, greeted = Signal(HEADER), Signal()
        m.d.comb += [
            *drive(store_request, en=item.valid, addr=item.position, data=item.data),
            fetch_reply.addr.eq(sender.position),
            *drive(sender, header=reply, item=fetch_reply.data),
        ]

        # The request's items pass through the RAM's register and one more, which move together.
        fetched, taken = Signal(COUNT_BITS), Signal(COUNT_BITS)
        word, word_valid, ram_valid = Signal(WORD_BITS), Signal(), Signal()
        feeding, take = Signal(), Signal()
        advance = ~word_valid | take
        more = fetched != request.count[:COUNT_BITS]
        m.d.comb += drive(fetch_request, addr=fetched, en=advance)
        with m.If(~feeding):
            m.d.sync += [fetched.eq(0), word_valid.eq(0), ram_valid.eq(0)]
        with m.Elif(advance):
            m.d.sync += [fetched.eq(fetched + more), ram_valid.eq(more), taken.eq(taken + take)]
            m.d.sync += [word.eq(fetch_request.data), word_valid.eq(ram_valid)]
        all_taken = ~more & ~ram_valid & ~word_valid

        full = Signal()
        m.d.comb += [
            full.eq(reply.count[:COUNT_BITS] == max_items),
            store_reply.addr.eq(reply.count),
        ]
        with m.If(core.answer.valid):
            m.d.comb += drive(store_reply, en=1, data=core.answer.data)
        with m.Else():
            collected = core.results.valid & core.results.ready
            m.d.comb += drive(store_reply, en=collected, data=core.results.payload)
        with m.If(store_reply.en):
            m.d.sync += reply.count.eq(reply.count + 1)

        timer = Signal(range(REPLY_WITHIN_CYCLES + 1))
        m.d.sync += [timer.eq(timer + 1), self.reset_core.eq(0)]
        bus_free = core.bus.ready | ~(core.bus.seek | core.bus.read | core.bus.write)
        with m.If(bus_free):
            m.d.sync += drive(core.bus, seek=0, read=0, write=0)
        m.d.comb += core.tokens.payload.eq(word)

        def answer(code: Any) -> None:
            m.d.sync += drive(reply, sequence=request.sequence, code=code, count=0, argument=0)
            m.d.sync += reply.item_bytes.eq(request.item_bytes)

        with m.FSM():
            with m.State("LISTEN"):
                m.d.comb += [receiver.listen.eq(1), self.idle.eq(~receiver.received)]
                with m.If(receiver.received):
                    m.next = "DECIDE"
            with m.State("DECIDE"):
                m.next = "SEND"
                with m.If(request.code == Code.HELLO):
                    answer(Code.HELLO)
                    m.d.sync += [greeted.eq(1), self.reset_core.eq(1)]
                    m.d.sync += reply.argument.eq(max_items)
                with m.Elif(~greeted):
                    answer(Code.NOT_GREETED)
                with m.Elif(request.sequence == (reply.sequence + 1)[:8]):
                    answer(request.code)
                    m.next = "START"
                with m.Elif(request.sequence != reply.sequence):
                    m.next = "LISTEN"
            with m.State("START"):
                m.d.sync += [timer.eq(0), taken.eq(0)]
                carried = (request.code == Code.READ) | (request.count <= receiver.stored)
                sound = (
                    carried & (request.count <= max_items) & request.item_bytes.matches(1, 2, 3, 4)
                )
                with m.If(sound & (request.code == Code.STREAM) & (request.item_bytes == 4)):
                    m.next = "STREAM"
                with m.Elif(sound & request.code.matches(Code.READ, Code.WRITE) & ~core.in_sample):
                    m.d.sync += drive(core.bus, seek=1, data=request.argument)
                    m.next = "ACCESS"
                with m.Else():
                    answer(Code.REFUSED)
                    m.next = "SEND"
            with m.State("ACCESS"):
                m.d.comb += [feeding.eq(1), take.eq(word_valid & bus_free)]
                with m.If(take):
                    is_read = request.code == Code.READ
                    m.d.sync += drive(core.bus, read=is_read, write=~is_read, data=word)
                with m.If(all_taken & bus_free):
                    m.d.sync += timer.eq(0)
                    m.next = "SETTLE"
            with m.State("SETTLE"), m.If(timer == SETTLE_CYCLES):
                m.next = "SEND"
            with m.State("STREAM"):
                m.d.comb += [feeding.eq(1), take.eq(word_valid & core.tokens.ready)]
                m.d.comb += [core.tokens.valid.eq(word_valid), core.results.ready.eq(~full)]
                with m.If(all_taken & ~core.owes_class | full | (timer == REPLY_WITHIN_CYCLES)):
                    m.next = "COUNT"
            with m.State("COUNT"):
                m.d.sync += reply.argument.eq(taken)
                m.next = "SEND"
            with m.State("SEND"):
                m.d.comb += sender.send.eq(1)
                m.next = "SENDING"
            with m.State("SENDING"), m.If(~sender.busy):
                m.next = "LISTEN"
        return m
