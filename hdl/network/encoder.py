"""The rate encoder of `model.network.encoder`: one lit pixel a cycle, step after step."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_most, flag
from trispike.hdl.lib.ports import WORDS, Unit, drive, flow, memory, settings
from trispike.hdl.network.random import random_word
from trispike.model.network.encoder import CERTAIN, SCALE_SHIFT
from trispike.model.network.random import Purpose
from trispike.model.plan.protocol import Token
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import (
    CHANCE_BITS,
    PIXEL_BITS,
    SAMPLE_BITS,
    STEP_BITS,
    Structure,
    index_bits,
)

# The pipeline cannot stall, so it starts a pixel only while all in flight would still fit.
BACKLOG = 48


class RateEncoder(Unit):
    def __init__(self, structure: Structure) -> None:
        self.inputs = structure.pixels
        names = ("seed", "poisson", "steps", "spikes_per_step", "max_scale")
        super().__init__(
            {
                "registers": In(settings(structure, *names)),
                "number": In(SAMPLE_BITS),
                "pixels": In(flow(index=index_bits(structure.pixels), level=PIXEL_BITS)),
                "encode": In(1),
                "events": Out(WORDS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        m.submodules.backlog = backlog = SyncFIFOBuffered(width=WORD_BITS, depth=BACKLOG)
        wiring.connect(m, backlog.r_stream, wiring.flipped(self.events))
        registers, pixels = self.registers, self.pixels

        store, fetch = memory(m, "lit", PIXEL_BITS + len(pixels.index), self.inputs)
        lit = Signal(range(self.inputs + 1))
        brightness = Signal(PIXEL_BITS + len(pixels.index))
        m.d.comb += drive(store, en=pixels.valid, addr=lit, data=Cat(pixels.level, pixels.index))
        with m.If(pixels.valid):
            m.d.sync += [lit.eq(lit + 1), brightness.eq(brightness + pixels.level)]

        # Long division: the dividend shifts out of the top as the quotient shifts in.
        quotient = Signal(len(registers.spikes_per_step) + SCALE_SHIFT)
        remainder, digits = Signal.like(brightness), Signal(range(len(quotient)))
        scale = Signal.like(registers.max_scale)
        position, step = Signal.like(lit), Signal(STEP_BITS)
        room, issue, is_pixel, is_end = Signal(), Signal(), Signal(), Signal()
        with m.FSM():
            with m.State("COLLECT"), m.If(self.encode):
                m.d.sync += quotient.eq(registers.spikes_per_step.shift_left(SCALE_SHIFT))
                m.d.sync += [remainder.eq(0), digits.eq(0), step.eq(0)]
                m.next = "DIVIDE"
            with m.State("DIVIDE"):
                widened = Cat(quotient[-1], remainder)
                less = widened - brightness
                m.d.sync += remainder.eq(Mux(less[-1], widened, less))
                m.d.sync += [quotient.eq(Cat(~less[-1], quotient)), digits.eq(digits + 1)]
                with m.If(digits == len(quotient) - 1):
                    m.next = "STEP"
            with m.State("STEP"), m.If(room):
                m.d.comb += [issue.eq(1), is_end.eq((lit == 0) | (step == registers.steps))]
                m.d.sync += [position.eq(0), scale.eq(at_most(quotient, registers.max_scale))]
                with m.If(is_end):
                    m.d.sync += [lit.eq(0), brightness.eq(0)]
                    m.next = "COLLECT"
                with m.Else():
                    m.next = "PIXELS"
            with m.State("PIXELS"), m.If(room):
                m.d.comb += [issue.eq(1), is_pixel.eq(1)]
                m.d.sync += position.eq(position + 1)
                with m.If(position + 1 == lit):
                    m.d.sync += step.eq(step + 1)
                    m.next = "STEP"

        now = Staged(step[: len(registers.steps)])
        pixel = pipe.look_up("pixel", fetch, Staged(position))
        index = pipe.wire(lambda p: p[PIXEL_BITS:], pixel)
        scaled = pipe.multiply("scaled", pipe.wire(lambda p: p[:PIXEL_BITS], pixel), scale)
        chance = pipe.step("chance", lambda s: s[PIXEL_BITS:], scaled)
        draw = pipe.step(
            "draw",
            lambda word, phase: Mux(registers.poisson, word, phase ^ CERTAIN // 2)[:CHANCE_BITS],
            random_word(pipe, registers.seed, Purpose.ENCODE.value, self.number, now, index, 0),
            pipe.multiply("phase", now, chance),
        )
        spiked = pipe.step("spiked", lambda d, c: (d + c)[CHANCE_BITS:].any(), draw, chance)
        token = pipe.wire(
            lambda is_input, ends, source, when: Mux(
                is_input,
                Token.INPUT.of() | source,
                Mux(ends, Token.END.of(), Token.STEP.of() | when),
            ),
            *(pipe.delayed(Staged(is_pixel), spiked.stage), Staged(is_end), index, now),
        )
        wanted = pipe.wire(
            lambda valid, is_input, s: valid & (~is_input | s),
            flag(issue),
            Staged(is_pixel),
            spiked,
        )
        m.d.comb += [backlog.w_data.eq(token.value), backlog.w_en.eq(wanted.value)]
        m.d.sync += room.eq(backlog.level < BACKLOG - spiked.stage - 2)
        return m
