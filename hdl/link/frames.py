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
HEADER_SIZE = ARGUMENT_START + ARGUMENT_BYTES
# The ports of Amaranth's CRC processor, which two blocks may then share.
FED, GIVEN = {"start": 1, "valid": 1, "data": 8}, {"crc": 8 * CRC_BYTES, "match_detected": 1}
CRC = wiring.Signature({**bundle(**FED).members, **bundle(**GIVEN).flip().members})


def add_crc(m: Module, name: str, user: Any) -> Any:
    """A new processor on the port `user`."""
    m.submodules[name] = crc = CRC32_ISO_HDLC(data_width=8).create()
    m.d.comb += [*pass_on(user, crc, *FED), *pass_on(crc, user, *GIVEN)]
    return crc


class FrameReceiver(Unit):
    """Splits a frame's bytes into its header and its items, and checks its CRC.

    Takes a byte a cycle, and keeps a frame's header for as long as it does not listen.

    bytes:     of the frames, with their ends
    arrivals:  the header and the words, for the queue of requests
    crc:       the unit that works out the check
    """

    def __init__(self, shape: LinkShape) -> None:
        # With the CRC and the position, all that it remembers of a frame's bytes. Zero is idle.
        self.is_spoilt = Signal()
        self.length = Signal(range(HEADER_SIZE + 1))
        self.place = Signal(range(WORD_BYTES))
        super().__init__(
            {"bytes": In(ARRIVING_BYTES), "arrivals": Out(shape.arrivals), "crc": Out(CRC)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc, arrivals, byte, place = self.crc, self.arrivals, self.bytes.data, self.place
        header, has_header = Cat(arrivals.sequence, arrivals.operation), self.length == HEADER_SIZE
        placing, storing = counter(m, place), counter(m, arrivals.position)
        measuring = counter(m, self.length)
        is_deaf = ~arrivals.listen | arrivals.received | arrivals.position[-1]

        # An item's first byte also clears the rest of its word.
        is_first = place == 0
        later_byte = Mux(is_first, 0, byte)
        m.d.comb += arrivals.word.eq(Cat(byte, later_byte.replicate(WORD_BYTES - 1)))
        m.d.comb += crc.data.eq(byte)
        m.d.sync += arrivals.received.eq(0)
        with m.If(self.bytes.ended):
            m.d.comb += [each.clear.eq(1) for each in (placing, storing, measuring)]
            m.d.comb += crc.start.eq(1)
            m.d.sync += arrivals.received.eq(~self.is_spoilt & has_header & crc.match_detected)
            m.d.sync += self.is_spoilt.eq(0)
        with m.Elif(self.bytes.valid & (self.is_spoilt | is_deaf)):
            m.d.sync += self.is_spoilt.eq(1)
        with m.Elif(self.bytes.valid):
            m.d.comb += [crc.valid.eq(1), measuring.advance.eq(~has_header)]
            with m.If(self.length.matches(*range(ARGUMENT_START))):
                m.d.sync += header.eq(Cat(header[8:], byte))
            with m.Else():
                lanes = (is_first | (place == lane) for lane in range(WORD_BYTES))
                m.d.comb += [arrivals.written_bytes.eq(Cat(lanes)), placing.advance.eq(1)]
                item_bytes = Mux(has_header, arrivals.operation.item_bytes, ARGUMENT_BYTES)
                with m.If(_is_last_byte(place, item_bytes)):
                    m.d.comb += [placing.clear.eq(1), storing.advance.eq(1)]
        return m


class FrameSender(Unit):
    """Sends a reply as bytes: a header, the items that it counts, and a CRC.

    departures:  the server's reply
    bytes:       of the frame, with its last one marked
    crc:         the unit that works out the check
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
        place, is_free = Signal(range(HEADER_SIZE)), ~out.valid | out.ready
        placing, fetching = counter(m, place), counter(m, reply.position)
        lane = place[:2]

        def give(byte: Any, is_last: Any = 0) -> None:
            m.d.sync += [out.valid.eq(1), *drive(out.payload, data=byte, is_last=is_last)]
            m.d.comb += placing.advance.eq(1)

        with m.If(out.ready):
            m.d.sync += out.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(reply.send):
                m.d.comb += [placing.clear.eq(1), fetching.clear.eq(1)]
                m.next = "HEADER"
            with m.State("HEADER"), m.If(is_free):
                give(header.word_select(place, 8))
                with m.If(place == HEADER_SIZE - 1):
                    m.next = "FETCH"
            with m.State("FETCH"), m.If(is_free):  # the last byte reaches the CRC
                m.d.comb += placing.clear.eq(1)
                m.next = "CHOOSE"
            with m.State("CHOOSE"):
                m.next = "ITEM"
                with m.If(reply.position == reply.count):
                    m.next = "CRC"
            with m.State("ITEM"), m.If(is_free):
                give(reply.item.word_select(lane, 8))
                with m.If(_is_last_byte(lane, reply.item_bytes)):
                    m.d.comb += fetching.advance.eq(1)
                    m.next = "FETCH"
            with m.State("CRC"), m.If(is_free):
                give(crc.crc.word_select(lane, 8), is_last=lane == CRC_BYTES - 1)
                with m.If(lane == CRC_BYTES - 1):
                    m.next = "IDLE"
        is_covered = taken(out) & ~fsm.ongoing("CRC") & ~fsm.ongoing("IDLE")
        m.d.comb += drive(crc, start=fsm.ongoing("IDLE"), valid=is_covered, data=out.payload.data)
        m.d.comb += drive(reply, fetch=1, busy=~fsm.ongoing("IDLE") | out.valid)
        return m


def _is_last_byte(place: Any, item_bytes: Any) -> Any:
    """Without an adder, which would cost a carry chain."""
    sizes = range(1, WORD_BYTES + 1)
    return Cat((place == size - 1) & (item_bytes[:2] == size % WORD_BYTES) for size in sizes).any()
