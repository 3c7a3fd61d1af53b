"""Bytes to frames and back: SLIP around a header, items and a CRC-32."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.ports import BYTES, Unit, drive, flow
from trispike.model.plan.protocol import (
    BUFFER_ITEMS,
    CRC_BYTES,
    ESCAPE,
    ESCAPED_END,
    ESCAPED_ESCAPE,
    FRAME_END,
    HEADER_BYTES,
)
from trispike.model.plan.registers import WORD_BITS

HEADER: Any = data.StructLayout({name: 8 * size for name, size in HEADER_BYTES.items()})
HEADER_SIZE = HEADER.size // 8
COUNT_BITS = BUFFER_ITEMS.bit_length()
PROGRESS = {"escaped": 1, "spoilt": 1, "length": HEADER_SIZE.bit_length(), "place": 2}
PROGRESS |= {"position": COUNT_BITS}


class FrameReceiver(Unit):
    """Takes a byte a cycle. A frame counts only if `listen` is high throughout."""

    def __init__(self, buffer_items: int) -> None:
        self.buffer_items, self.crc = buffer_items, CRC32_ISO_HDLC(data_width=8).create()
        # With the CRC, all that it remembers of a frame's bytes. Zero is idle.
        self.progress = [Signal(shape, name=name) for name, shape in PROGRESS.items()]
        super().__init__(
            {
                "bytes": In(BYTES),
                "listen": In(1),
                "header": Out(HEADER),
                "item": Out(flow(position=COUNT_BITS, data=WORD_BITS)),
                "received": Out(1),  # the header and `stored` items have passed the CRC
                "stored": Out(COUNT_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = self.crc
        header, item, raw = self.header, self.item, self.bytes.payload
        escaped, spoilt, length, place, position = self.progress
        byte = Mux(escaped, Mux(raw == ESCAPED_END, FRAME_END, ESCAPE), raw)

        m.d.comb += [self.bytes.ready.eq(1), crc.data.eq(byte)]
        m.d.sync += [item.valid.eq(0), self.received.eq(0)]
        with m.If(self.bytes.valid):
            m.d.sync += escaped.eq(raw == ESCAPE)
            with m.If(raw == FRAME_END):
                m.d.comb += crc.start.eq(1)
                whole = ~spoilt & (length == HEADER_SIZE) & crc.match_detected
                m.d.sync += [length.eq(0), place.eq(0), position.eq(0), spoilt.eq(0)]
                with m.If(whole):
                    m.d.sync += [self.received.eq(1), self.stored.eq(position)]
            with m.Elif(spoilt | ~self.listen | self.received | (position == self.buffer_items)):
                m.d.sync += spoilt.eq(1)
            with m.Elif(raw != ESCAPE):
                m.d.comb += crc.valid.eq(1)
                with m.If(length != HEADER_SIZE):
                    m.d.sync += [header.eq(Cat(header.as_value()[8:], byte)), length.eq(length + 1)]
                with m.Else():
                    with m.If(place == 0):
                        m.d.sync += item.data.eq(0)
                    m.d.sync += [item.data.word_select(place, 8).eq(byte), place.eq(place + 1)]
                    with m.If(place + 1 == header.item_bytes[:3]):
                        m.d.sync += drive(item, valid=1, position=position)
                        m.d.sync += [place.eq(0), position.eq(position + 1)]
        return m


class FrameSender(Unit):
    """Sends `header` and the items that it counts. `item` may follow `position` by two cycles."""

    def __init__(self) -> None:
        super().__init__(
            {
                "send": In(1),
                "header": In(HEADER),
                "position": Out(COUNT_BITS),
                "item": In(WORD_BITS),
                "bytes": Out(BYTES),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC(data_width=8).create()
        out, header = self.bytes, self.header
        pending, left = Signal(HEADER.size), Signal(range(HEADER_SIZE + 1))
        closing, escaping = Signal(), Signal()
        byte, free = pending[:8], ~out.valid | out.ready

        sent = counter(m, self.position)
        m.d.comb += crc.data.eq(byte)
        with m.If(out.ready):
            m.d.sync += out.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.send):
                m.next = "OPEN"
            with m.State("OPEN"), m.If(free):
                m.d.comb += crc.start.eq(1)
                m.d.sync += drive(out, valid=1, payload=FRAME_END)
                m.d.sync += [pending.eq(header), left.eq(HEADER_SIZE)]
                m.d.sync += closing.eq(0)
                m.d.comb += sent.clear.eq(1)
                m.next = "BYTES"
            with m.State("BYTES"), m.If(free):
                with m.If(~escaping & ((byte == FRAME_END) | (byte == ESCAPE))):
                    m.d.sync += [*drive(out, valid=1, payload=ESCAPE), escaping.eq(1)]
                with m.Else():
                    stand_in = Mux(byte == FRAME_END, ESCAPED_END, ESCAPED_ESCAPE)
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += drive(out, valid=1, payload=Mux(escaping, stand_in, byte))
                    m.d.sync += [escaping.eq(0), pending.eq(pending[8:]), left.eq(left - 1)]
                    with m.If(left == 1):
                        m.next = "FETCH"
            with m.State("FETCH"):
                m.next = "REFILL"
            with m.State("REFILL"):
                m.next = "BYTES"
                with m.If(closing):
                    m.next = "CLOSE"
                with m.Elif(self.position == header.count):
                    m.d.sync += [pending.eq(crc.crc), left.eq(CRC_BYTES), closing.eq(1)]
                with m.Else():
                    m.d.sync += [pending.eq(self.item), left.eq(header.item_bytes)]
                    m.d.comb += sent.advance.eq(1)
            with m.State("CLOSE"), m.If(free):
                m.d.sync += drive(out, valid=1, payload=FRAME_END)
                m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") | out.valid)
        return m
