"""Turns each PAIR token into two pixels, and passes the others on."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, drive, flow
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.structure import PIXEL_BITS

INDEX_BITS = VALUE_BITS - PIXEL_BITS
SECOND_PIXEL = flow(level=PIXEL_BITS, index=INDEX_BITS)


class Unpacker(Unit):
    """Without `has_pairs` it is only a register, and the intake refuses them.

    second:  if it `keeps_pairs` together, the later pixel, beside the token of the earlier
    """

    def __init__(self, has_pairs: bool = True, keeps_pairs: bool = False) -> None:
        self.has_pairs, self.keeps_pairs = has_pairs, keeps_pairs
        super().__init__({"packed": In(WORDS), "tokens": Out(WORDS), "second": Out(SECOND_PIXEL)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        packed, tokens = self.packed, self.tokens
        kind, value = packed.payload[VALUE_BITS:], packed.payload[:VALUE_BITS]
        previous = Signal(INDEX_BITS)  # the last pixel's index
        second, has_second = Signal(VALUE_BITS // 2), Signal()
        half = Mux(has_second, second, value[: len(second)])
        index = (previous + half[PIXEL_BITS:] + 1)[: len(previous)]

        free = ~tokens.valid | tokens.ready
        m.d.comb += [packed.ready.eq(free & ~has_second), self.second.index.eq(previous)]
        with m.If(free):
            m.d.sync += self.second.valid.eq(0)
            m.d.sync += drive(tokens, valid=has_second | packed.valid, payload=packed.payload)
            with m.If(has_second | packed.valid & (kind == Token.PAIR) & self.has_pairs):
                m.d.sync += tokens.payload.eq(Token.PIXEL.of() | Cat(half[:PIXEL_BITS], index))
                later = value[len(second) :]
                if self.keeps_pairs:
                    gaps = half[PIXEL_BITS:] + later[PIXEL_BITS:] + 2
                    m.d.sync += previous.eq(previous + gaps)
                    m.d.sync += drive(self.second, valid=1, level=later)
                else:
                    m.d.sync += [previous.eq(index), has_second.eq(~has_second), second.eq(later)]
            with m.Elif(packed.valid & (kind == Token.PIXEL)):
                m.d.sync += previous.eq(value[PIXEL_BITS:])
            with m.Elif(packed.valid & (kind == Token.BEGIN)):
                m.d.sync += previous.eq(-1)
        return m
