"""Frames a byte at a time: a header, items of one to four bytes, and a CRC-32."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.ports import Unit, bundle, drive, pass_on, taken
from trispike.hdl.link.ports import OPERATION, WORD_BYTES, LinkShape
from trispike.hdl.link.slip import ARRIVING_BYTES, LEAVING_BYTES
from trispike.model.plan.protocol import ARGUMENT_BYTES, CRC_BYTES, SERIAL_SEQUENCE_BYTES

ARGUMENT_START = SERIAL_SEQUENCE_BYTES + OPERATION.size // 8
HEADER_BYTES = ARGUMENT_START + ARGUMENT_BYTES
# The ports of Amaranth's CRC processor, which two blocks may then share.
CRC_INPUTS = {"start": 1, "valid": 1, "data": 8}
CRC_OUTPUTS = {"crc": 8 * CRC_BYTES, "match_detected": 1}
CRC = wiring.Signature({**bundle(**CRC_INPUTS).members, **bundle(**CRC_OUTPUTS).flip().members})


def add_crc(m: Module, name: str, user: Any) -> Any:
    """Adds a CRC processor, and connects it to the port `user`."""
    m.submodules[name] = crc = CRC32_ISO_HDLC(data_width=8).create()
    m.d.comb += [*pass_on(user, crc, *CRC_INPUTS), *pass_on(crc, user, *CRC_OUTPUTS)]
    return crc


class FrameReceiver(Unit):
    """Splits a frame's bytes into its header and its items, and checks its CRC.

    Takes a byte a cycle, and keeps a frame's header for as long as it does not listen.

    bytes:     the frames' bytes, and each frame's end
    arrivals:  the header and the words, for the queue of requests
    crc:       the processor that works out the CRC
    """

    def __init__(self, shape: LinkShape) -> None:
        # Beside the CRC and the position, these are all its state. They are 0 between frames.
        self.is_spoilt = Signal()  # it has missed a byte of this frame
        self.length = Signal(range(HEADER_BYTES + 1))  # the header's bytes so far
        self.place = Signal(range(WORD_BYTES))  # of the next byte, within its item
        super().__init__(
            {"bytes": In(ARRIVING_BYTES), "arrivals": Out(shape.arrivals), "crc": Out(CRC)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc, arrivals, byte, place = self.crc, self.arrivals, self.bytes.data, self.place
        header = Cat(arrivals.sequence, arrivals.operation)
        has_header = self.length == HEADER_BYTES
        place_counter = counter(m, place)
        position_counter = counter(m, arrivals.position)
        length_counter = counter(m, self.length)
        is_deaf = ~arrivals.listen | arrivals.received | arrivals.position[-1]

        # An item's first byte also clears the rest of its word.
        is_first = place == 0
        later_byte = Mux(is_first, 0, byte)
        m.d.comb += arrivals.word.eq(Cat(byte, later_byte.replicate(WORD_BYTES - 1)))
        m.d.comb += crc.data.eq(byte)
        m.d.sync += arrivals.received.eq(0)
        with m.If(self.bytes.ended):
            m.d.comb += [
                each.clear.eq(1) for each in (place_counter, position_counter, length_counter)
            ]
            m.d.comb += crc.start.eq(1)
            m.d.sync += arrivals.received.eq(~self.is_spoilt & has_header & crc.match_detected)
            m.d.sync += self.is_spoilt.eq(0)
        with m.Elif(self.bytes.valid & (self.is_spoilt | is_deaf)):
            m.d.sync += self.is_spoilt.eq(1)
        with m.Elif(self.bytes.valid):
            m.d.comb += [crc.valid.eq(1), length_counter.advance.eq(~has_header)]
            with m.If(self.length.matches(*range(ARGUMENT_START))):
                m.d.sync += header.eq(Cat(header[8:], byte))
            with m.Else():
                byte_enables = (
                    is_first | (place == byte_number) for byte_number in range(WORD_BYTES)
                )
                m.d.comb += [
                    arrivals.written_bytes.eq(Cat(byte_enables)),
                    place_counter.advance.eq(1),
                ]
                item_bytes = Mux(has_header, arrivals.operation.item_bytes, ARGUMENT_BYTES)
                with m.If(_is_last_byte(place, item_bytes)):
                    m.d.comb += [place_counter.clear.eq(1), position_counter.advance.eq(1)]
        return m


class FrameSender(Unit):
    """Sends a reply as bytes: a header, the items that it counts, and a CRC.

    departures:  the server's reply
    bytes:       the frame's bytes, with the last one marked
    crc:         the processor that works out the CRC
    """

    def __init__(self, shape: LinkShape) -> None:
        super().__init__(
            {"departures": In(shape.departures), "bytes": Out(LEAVING_BYTES), "crc": Out(CRC)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc, reply, out = self.crc, self.departures, self.bytes
        operation: Any = Signal(OPERATION)
        m.d.comb += pass_on(reply, operation, *OPERATION.members)
        unused = Const(0, 8 * ARGUMENT_BYTES - len(reply.argument))
        header = Cat(reply.sequence, operation, reply.argument, unused)
        place = Signal(range(HEADER_BYTES))
        is_free = ~out.valid | out.ready
        place_counter = counter(m, place)
        position_counter = counter(m, reply.position)
        byte_number = place[:2]

        def give(byte: Any, is_last: Any = 0) -> None:
            m.d.sync += [out.valid.eq(1), *drive(out.payload, data=byte, is_last=is_last)]
            m.d.comb += place_counter.advance.eq(1)

        with m.If(out.ready):
            m.d.sync += out.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(reply.send):
                m.d.comb += [place_counter.clear.eq(1), position_counter.clear.eq(1)]
                m.next = "HEADER"
            with m.State("HEADER"), m.If(is_free):
                give(header.word_select(place, 8))
                with m.If(place == HEADER_BYTES - 1):
                    m.next = "FETCH"
            with m.State("FETCH"), m.If(is_free):  # the last byte reaches the CRC
                m.d.comb += place_counter.clear.eq(1)
                m.next = "CHOOSE"
            with m.State("CHOOSE"):
                m.next = "ITEM"
                with m.If(reply.position == reply.count):
                    m.next = "CRC"
            with m.State("ITEM"), m.If(is_free):
                give(reply.item.word_select(byte_number, 8))
                with m.If(_is_last_byte(byte_number, reply.item_bytes)):
                    m.d.comb += position_counter.advance.eq(1)
                    m.next = "FETCH"
            with m.State("CRC"), m.If(is_free):
                give(crc.crc.word_select(byte_number, 8), is_last=byte_number == CRC_BYTES - 1)
                with m.If(byte_number == CRC_BYTES - 1):
                    m.next = "IDLE"
        is_covered = taken(out) & ~fsm.ongoing("CRC") & ~fsm.ongoing("IDLE")
        m.d.comb += drive(crc, start=fsm.ongoing("IDLE"), valid=is_covered, data=out.payload.data)
        m.d.comb += drive(reply, fetch=1, busy=~fsm.ongoing("IDLE") | out.valid)
        return m


def _is_last_byte(place: Any, item_bytes: Any) -> Any:
    """Whether `place` is `item_bytes` - 1, without an adder, which would cost a carry chain."""
    sizes = range(1, WORD_BYTES + 1)
    return Cat((place == size - 1) & (item_bytes[:2] == size % WORD_BYTES) for size in sizes).any()
