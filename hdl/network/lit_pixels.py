"""The encoder's copy of an image. It has only the *lit* pixels: those that are not black."""

import math
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, bundle, drive
from trispike.model.plan.structure import PIXEL_BITS, index_bits


def pixel_layout(inputs: int) -> data.StructLayout:
    return data.StructLayout({"level": PIXEL_BITS, "index": index_bits(inputs)})


def pixels_port(inputs: int, takes_pairs: bool) -> wiring.Signature:
    """One or two pixels a cycle. `valid` has a bit for each; a second comes only with a first."""
    count = 2 if takes_pairs else 1
    return bundle(valid=count, given=data.ArrayLayout(pixel_layout(inputs), count))


class LitPixels(Unit):
    """Keeps the lit pixels of an image, in lines of as many as the encoder draws at once.

    With lines of several pixels it holds two images: one is read while the next is written.

    pixels:       those of the next image
    is_complete:  its last pixel has come
    is_used_up:   the encoder has finished with it
    lines:        how many lines the complete image fills
    brightness:   the sum of its grey levels
    line:         the pixels of the line at `position`, two cycles later
    are_lit:      a cycle sooner, which places of that line hold a pixel
    """

    def __init__(self, inputs: int, width: int, is_folded: bool = False) -> None:
        self.is_folded = is_folded
        self.inputs, self.width = inputs, width
        self.most_lines = math.ceil(inputs / width)
        super().__init__(
            {
                "pixels": In(pixels_port(inputs, takes_pairs=width > 1)),
                "is_complete": In(1),
                "is_used_up": In(1),
                "lines": Out(range(self.most_lines + 1)),
                "brightness": Out(PIXEL_BITS + index_bits(inputs)),
                "position": In(range(self.most_lines + 1)),
                "line": Out(data.ArrayLayout(pixel_layout(inputs), width)),
                "are_lit": Out(width),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        valid, given = self.pixels.valid, self.pixels.given
        holds_two = self.width > 1
        count, brightness = Signal(range(self.inputs + 1)), Signal.like(self.brightness)
        levels = given[0].level + Mux(valid[1], given[1].level, 0) if holds_two else given[0].level
        for total in (counter(m, count, 1 + valid[1:]), counter(m, brightness, levels)):
            m.d.comb += total.advance.eq(valid[0])
            m.d.comb += total.clear.eq(self.is_complete if holds_two else self.is_used_up)

        half = Signal(1 if holds_two else 0)  # of each memory: the one that is being written
        column_bits = (self.width - 1).bit_length()
        if holds_two:
            held_count = Signal.like(count)
            with m.If(self.is_complete):
                m.d.sync += [held_count.eq(count), self.brightness.eq(brightness), half.eq(~half)]
                m.d.sync += self.lines.eq((count + self.width - 1)[column_bits:])
            numbers = (
                Cat(Const(column, column_bits), self.position) for column in range(self.width)
            )
            m.d.sync += self.are_lit.eq(Cat(number < held_count for number in numbers))
        else:
            m.d.comb += [self.lines.eq(count), self.brightness.eq(brightness)]

        for column, shown in enumerate(self.line):
            store, fetch = memory(m, f"lit{column}", shown.shape(), self.most_lines << len(half))
            for number in reversed(range(len(given))):
                place = count + number
                is_ours = valid[number] & (place[:column_bits] == column)
                with m.If(is_ours | (number == len(given) - 1)):
                    address = Cat(half, place[column_bits:])
                    m.d.comb += drive(store, en=is_ours, addr=address, data=given[number])
            m.d.comb += fetch.addr.eq(Cat(~half, self.position))
            fetched = Signal.like(shown, reset_less=True)
            m.d["comb" if self.is_folded else "sync"] += fetched.eq(fetch.data)
            m.d.comb += shown.eq(fetched)
        return m
