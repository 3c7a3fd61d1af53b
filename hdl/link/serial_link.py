"""The link over a stream of bytes, which one host has to itself."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import BYTES, Unit, pass_on
from trispike.hdl.link.frames import CRC_INPUTS, CRC_OUTPUTS, FrameReceiver, FrameSender, add_crc
from trispike.hdl.link.ports import WORD_BYTES, LinkShape, Verdict
from trispike.hdl.link.server import LINK_PORTS, add_server
from trispike.hdl.link.slip import SlipDecoder, SlipEncoder
from trispike.model.plan.protocol import CRC_BYTES, SERIAL_SEQUENCE_BYTES, Code


def serial_shape(buffer_items: int, slots: int) -> LinkShape:
    # A slot also takes the argument, and the CRC as up to four items.
    most_items = buffer_items - 1 - CRC_BYTES
    item_sizes = tuple(range(1, WORD_BYTES + 1))
    sequence_bits = 8 * SERIAL_SEQUENCE_BYTES
    return LinkShape(slots, most_items, most_items, sequence_bits, item_sizes, (Code.HELLO,))


class SerialLink(Unit):
    """The link over a stream of bytes, which one host has to itself.

    The host may have `slots` requests unanswered. Both sizes are powers of two.

    rx, tx:      the bytes of the requests and of the replies
    core:        the core that it serves
    reset_core:  a HELLO has come
    idle:        nothing more will be sent until a request comes
    """

    def __init__(self, buffer_items: int, slots: int = 1, is_spread: bool = False) -> None:
        self.shape = serial_shape(buffer_items, slots)
        self.is_spread = is_spread
        super().__init__({"rx": In(BYTES), "tx": Out(BYTES)} | LINK_PORTS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape = self.shape
        m.submodules.decoder = decoder = SlipDecoder()
        m.submodules.receiver = receiver = FrameReceiver(shape)
        m.submodules.sender = sender = FrameSender(shape)
        m.submodules.encoder = encoder = SlipEncoder()
        departures = add_server(m, self, shape, self.is_spread, receiver.arrivals, Turns(shape))
        wiring.connect(m, wiring.flipped(self.rx), decoder.line)
        wiring.connect(m, decoder.frames, receiver.bytes)
        wiring.connect(m, departures, sender.departures)
        wiring.connect(m, sender.bytes, encoder.frames)
        wiring.connect(m, encoder.line, wiring.flipped(self.tx))
        crc = add_crc(m, "crc", receiver.crc)
        if shape.slots > 1:
            add_crc(m, "reply_crc", sender.crc)
        else:
            # With one slot the receiver hears nothing until the reply has left, so the sender may
            # borrow its CRC. The sender restarts that when it goes idle.
            m.d.comb += pass_on(crc, sender.crc, *CRC_OUTPUTS)
            with m.If(~receiver.arrivals.listen):
                m.d.comb += pass_on(sender.crc, crc, *CRC_INPUTS)
        with m.If(encoder.is_closing):
            m.d.comb += self.idle.eq(0)
        return m


class Turns(Unit):
    """Lets each sequence number be served once, in order. A HELLO may bear any.

    requests:  the oldest that has arrived
    judged:    the same, for the server
    verdict:   whether to serve it, to repeat its reply or to drop it
    """

    def __init__(self, shape: LinkShape) -> None:
        self.shape = shape
        super().__init__(shape.turns)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        requests, judged, request = self.requests, self.judged, self.requests.payload
        last_served = Signal.like(request.sequence)
        is_greeted = Signal()
        behind = (last_served - request.sequence)[: len(last_served)]
        is_next = behind.all()  # it is -1
        is_hello = request.code == Code.HELLO
        m.d.comb += [judged.payload.eq(request), requests.ready.eq(judged.ready)]
        with m.If(~is_greeted & ~is_hello):
            m.d.comb += judged.payload.code.eq(Code.NOT_GREETED)

        m.d.sync += judged.valid.eq(requests.valid & ~judged.ready)
        with m.If(is_hello | ~is_greeted | is_next):
            m.d.sync += self.verdict.eq(Verdict.SERVE)
        with m.Elif(is_below(behind, self.shape.slots)):
            m.d.sync += self.verdict.eq(Verdict.REPEAT)
        with m.Else():
            m.d.sync += self.verdict.eq(Verdict.DROP)
        with m.If(judged.ready & (self.verdict == Verdict.SERVE)):
            m.d.sync += [last_served.eq(request.sequence), is_greeted.eq(is_greeted | is_hello)]
        return m
