"""Undoes the packing by which the host sends two pixels in one token."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, drive, flow
from trispike.hdl.network.tokens import TOKEN
from trispike.model.plan.protocol import GAP_BITS, VALUE_BITS, Token
from trispike.model.plan.structure import PIXEL_BITS, index_bits

INDEX_BITS = VALUE_BITS - PIXEL_BITS
SECOND_PIXEL = flow(level=PIXEL_BITS, index=INDEX_BITS)


class Unpacker(Unit):
    """Turns each PAIR token into two pixels, and passes the other tokens on.

    Each half of a PAIR is a grey level, and above it the count of dark pixels before that one.
    Without `has_pairs` this block is only a register, and the intake refuses a PAIR.

    packed:  the host's tokens
    tokens:  the same, with PIXEL in place of PAIR
    second:  if it `keeps_pairs` together, the later pixel, beside the token of the earlier
    """

    def __init__(self, inputs: int, has_pairs: bool = True, keeps_pairs: bool = False) -> None:
        self.has_pairs, self.keeps_pairs = has_pairs, keeps_pairs
        self.index_bits = max(index_bits(inputs), GAP_BITS + 1)
        super().__init__({"packed": In(WORDS), "tokens": Out(WORDS), "second": Out(SECOND_PIXEL)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        packed, tokens, bits = self.packed, self.tokens, self.index_bits
        token = TOKEN(packed.payload)
        kind, value = token.kind, token.value
        # The last pixel's index. Its top bit stays set once one has been beyond every input.
        previous, has_previous = Signal(bits + 1), Signal()
        later = value[VALUE_BITS // 2 :]
        is_later = Signal()  # the pair's first pixel has gone
        half = Mux(is_later, later, value[: len(later)])

        def moved_on(gap: Value) -> Value:
            index = previous[:bits] + gap + has_previous
            return Cat(index[:bits], index[bits] | previous[bits])

        is_free = ~tokens.valid | tokens.ready
        is_pair = packed.valid & (kind == Token.PAIR) & self.has_pairs
        index = moved_on(half[PIXEL_BITS:])
        m.d.comb += packed.ready.eq(is_free & (~is_pair | is_later | self.keeps_pairs))
        if self.keeps_pairs:
            m.d.comb += self.second.index.eq(previous)
        pixel = Token.PIXEL.of() | Cat(half[:PIXEL_BITS], index)
        with m.If(is_free):
            m.d.sync += drive(
                tokens, valid=packed.valid, payload=Mux(is_pair, pixel, packed.payload)
            )
            m.d.sync += self.second.valid.eq(is_pair & self.keeps_pairs)
            with m.If(is_pair):
                m.d.sync += has_previous.eq(1)
                if self.keeps_pairs:
                    m.d.sync += previous.eq(moved_on(half[PIXEL_BITS:] + later[PIXEL_BITS:] + 1))
                    m.d.sync += self.second.level.eq(later)
                else:
                    m.d.sync += [previous.eq(index), is_later.eq(~is_later)]
            with m.Elif(packed.valid & (kind == Token.PIXEL)):
                given = value[PIXEL_BITS:]
                m.d.sync += [previous.eq(Cat(given[:bits], given[bits:].any())), has_previous.eq(1)]
            with m.Elif(packed.valid & (kind == Token.BEGIN)):
                m.d.sync += [previous.eq(0), has_previous.eq(0)]
        return m
