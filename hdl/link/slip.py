"""SLIP (RFC 1055): how frames are told apart in a stream of bytes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import BYTES, Unit, drive, flow, stream_of, taken
from trispike.model.plan.protocol import ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, FRAME_END

ARRIVING_BYTES = flow(data=8, ended=1)  # `ended` comes after a frame's last byte, without `valid`
LEAVING_BYTES = stream_of({"data": 8, "is_last": 1})


class SlipDecoder(Unit):
    """Finds the frames in a stream of SLIP bytes (RFC 1055), and undoes their escapes.

    Takes a byte a cycle.

    line:    the bytes as they were sent
    frames:  the bytes within the frames, and each frame's end
    """

    def __init__(self) -> None:
        self.is_escaped = Signal()
        super().__init__({"line": In(BYTES), "frames": Out(ARRIVING_BYTES)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line, raw = self.line, self.line.payload
        with m.If(line.valid):
            m.d.sync += self.is_escaped.eq(raw == ESCAPE)
        m.d.comb += line.ready.eq(1)
        m.d.comb += drive(
            self.frames,
            valid=line.valid & (raw != ESCAPE) & (raw != FRAME_END),
            data=Mux(self.is_escaped, Mux(raw == ESCAPED_END, FRAME_END, ESCAPE), raw),
            ended=line.valid & (raw == FRAME_END),
        )
        return m


class SlipEncoder(Unit):
    """Puts each frame between two end bytes, and escapes its bytes as SLIP (RFC 1055) does.

    frames:      their bytes, with each one's last marked
    line:        the bytes to send
    is_closing:  a frame's end byte is still to be sent
    """

    def __init__(self) -> None:
        super().__init__({"frames": In(LEAVING_BYTES), "line": Out(BYTES), "is_closing": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        frames, line, byte = self.frames, self.line, self.frames.payload.data
        is_open = Signal()
        is_escaped = Signal()
        m.d.comb += line.valid.eq(frames.valid | self.is_closing)
        with m.If(~is_open):
            m.d.comb += line.payload.eq(FRAME_END)
            with m.If(taken(line)):
                m.d.sync += [is_open.eq(~self.is_closing), self.is_closing.eq(0)]
        with m.Elif(~is_escaped & byte.matches(FRAME_END, ESCAPE)):
            m.d.comb += line.payload.eq(ESCAPE)
            m.d.sync += is_escaped.eq(taken(line))
        with m.Else():
            stand_in = Mux(byte == FRAME_END, ESCAPED_END, ESCAPED_ESCAPE)
            m.d.comb += line.payload.eq(Mux(is_escaped, stand_in, byte))
            m.d.comb += frames.ready.eq(line.ready)
        with m.If(taken(frames)):
            is_last = frames.payload.is_last
            m.d.sync += [is_escaped.eq(0), is_open.eq(~is_last), self.is_closing.eq(is_last)]
        return m
