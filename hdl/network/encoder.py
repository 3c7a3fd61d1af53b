"""The rate encoder of `model.network.encoder`: one lit pixel a cycle, step after step."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag, is_below
from trispike.hdl.lib.ports import Unit, bundle, drive, flow, taken
from trispike.hdl.network.ports import Item, spike_stream
from trispike.hdl.network.random import DRAW, random_word
from trispike.model.network.encoder import CERTAIN, SCALE_SHIFT
from trispike.model.network.random import Purpose
from trispike.model.plan.registers import shared_bits
from trispike.model.plan.structure import (
    CHANCE_BITS,
    PIXEL_BITS,
    Structure,
    index_bits,
)

# The pipeline cannot stall, so it starts a pixel only while all in flight would still fit. The
# rest lets it draw ahead while the first layer learns.
BACKLOG = 256


class RateEncoder(Unit):
    """pixels:            the lit ones of an image, which is complete at `encode`
    events:            each step with its spikes, and then END
    dice_are_claimed:  another will draw in three cycles
    """

    def __init__(self, structure: Structure) -> None:
        self.inputs = structure.inputs
        super().__init__(
            {
                "registers": In(bundle(**shared_bits(structure))),
                "draw": Out(DRAW),
                "dice_are_claimed": In(1),
                "pixels": In(flow(index=index_bits(self.inputs), level=PIXEL_BITS)),
                "encode": In(1),
                "events": Out(spike_stream()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        registers, pixels, events = self.registers, self.pixels, self.events
        drawn = data.StructLayout({"kind": Item, "index": len(pixels.index)})
        m.submodules.backlog = backlog = Queue(drawn, BACKLOG)

        store, fetch = memory(m, "lit", PIXEL_BITS + len(pixels.index), self.inputs)
        lit, brightness = Signal(range(self.inputs + 1)), Signal(PIXEL_BITS + len(pixels.index))
        m.d.comb += drive(store, en=pixels.valid, addr=lit, data=Cat(pixels.level, pixels.index))
        has_room, issues, is_pixel, is_end = Signal(), Signal(), Signal(), Signal()
        for total in (counter(m, lit), counter(m, brightness, pixels.level)):
            m.d.comb += [total.advance.eq(pixels.valid), total.clear.eq(is_end)]
        scale, is_dividing = self._scale(m, brightness)

        position, step = Signal.like(lit), Signal.like(registers.steps)
        stepping, visiting = counter(m, step), counter(m, position)
        m.d.comb += [stepping.clear.eq(self.encode), visiting.advance.eq(is_pixel)]
        with m.FSM():
            with m.State("COLLECT"), m.If(self.encode):
                m.next = "STEP"
            with m.State("STEP"), m.If(has_room & ~is_dividing):
                m.d.comb += [issues.eq(1), is_end.eq(step == registers.steps)]
                m.d.comb += visiting.clear.eq(1)
                with m.If(is_end):
                    m.next = "COLLECT"
                with m.Elif(lit.any()):
                    m.next = "PIXELS"
                with m.Else():
                    m.d.comb += stepping.advance.eq(1)
            with m.State("PIXELS"), m.If(has_room):
                m.d.comb += [issues.eq(1), is_pixel.eq(1)]
                with m.If(position + 1 == lit):
                    m.d.comb += stepping.advance.eq(1)
                    m.next = "STEP"

        def step_at(stage: int) -> Staged:
            """Counted anew from the markers that pass, which is cheaper than carrying it along."""
            counted = Signal(len(step), init=(1 << len(step)) - 1, name="counted")
            with m.If(pipe.at(job, stage) & pipe.at(was_end, stage)):
                m.d.sync += counted.eq(-1)
            with m.Elif(pipe.at(job, stage) & ~pipe.at(was_pixel, stage)):
                m.d.sync += counted.eq(counted + 1)
            return Staged(counted, stage)

        job, was_pixel, was_end = flag(issues), Staged(is_pixel), Staged(is_end)
        pixel = pipe.look_up("pixel", fetch, Staged(position))
        index, level = (
            pipe.wire(part, pixel) for part in (lambda p: p[PIXEL_BITS:], lambda p: p[:PIXEL_BITS])
        )
        word = random_word(pipe, self.draw, job, Purpose.ENCODE.value, Staged(step), index, 0)
        scaled = pipe.multiply("scaled", pipe.delayed(level, word.stage - 3), scale)
        chance = pipe.step("chance", lambda s: s[PIXEL_BITS:], scaled)
        # Only the phase's fraction matters.
        fraction = pipe.wire(lambda c: c[:CHANCE_BITS], chance)
        phase = pipe.multiply("phase", step_at(chance.stage), fraction)
        draw = pipe.step(
            "draw",
            lambda w, p: Mux(registers.poisson, w, p ^ CERTAIN // 2)[:CHANCE_BITS],
            word,
            phase,
        )
        spiked = pipe.step("spiked", lambda d, c: (d + c)[CHANCE_BITS:].any(), draw, chance)

        stage, pushed = spiked.stage, backlog.push.payload
        m.d.comb += [pushed.index.eq(pipe.at(index, stage)), pushed.kind.eq(Item.STEP)]
        with m.If(pipe.at(was_pixel, stage)):
            m.d.comb += pushed.kind.eq(Item.SPIKE)
        with m.Elif(pipe.at(was_end, stage)):
            m.d.comb += pushed.kind.eq(Item.END)
        m.d.comb += backlog.push.valid.eq(
            pipe.at(job, stage) & (~pipe.at(was_pixel, stage) | spiked.value)
        )
        m.d.sync += has_room.eq(
            is_below(backlog.level, BACKLOG - stage - 2) & ~self.dice_are_claimed
        )

        sent_steps, waiting = Signal.like(step), backlog.items
        m.d.comb += waiting.ready.eq(~events.valid | events.ready)
        with m.If(waiting.ready):
            is_step = waiting.payload.kind == Item.STEP
            m.d.sync += [
                events.valid.eq(waiting.valid),
                events.payload.kind.eq(waiting.payload.kind),
            ]
            m.d.sync += events.payload.value.eq(Mux(is_step, sent_steps, waiting.payload.index))
        with m.If(self.encode):
            m.d.sync += sent_steps.eq(0)
        with m.Elif(taken(waiting) & is_step):
            m.d.sync += sent_steps.eq(sent_steps + 1)
        return m

    def _scale(self, m: Module, brightness: Signal) -> tuple[Signal, Signal]:
        """The chance per grey level, by long division; and whether that is still under way."""
        asked, most = self.registers.spikes_per_step, self.registers.max_scale
        digits = len(asked) + SCALE_SHIFT
        left, is_dividing = Signal(range(digits + 1)), Signal()
        scale, is_beyond, remainder = Signal.like(most), Signal(), Signal.like(brightness)
        next_digit = Signal()
        m.d.sync += next_digit.eq(
            Mux(self.encode, asked[-1], asked.shift_left(SCALE_SHIFT + 2).bit_select(left, 1))
        )
        widened = Cat(next_digit, remainder)
        less = widened - brightness
        with m.If(self.encode):
            m.d.sync += [
                left.eq(digits),
                is_dividing.eq(1),
                scale.eq(0),
                is_beyond.eq(0),
                remainder.eq(0),
            ]
        with m.Elif(left.any()):
            m.d.sync += [left.eq(left - 1), remainder.eq(Mux(less[-1], widened, less))]
            m.d.sync += [scale.eq(Cat(~less[-1], scale)), is_beyond.eq(is_beyond | scale[-1])]
        with m.Elif(is_dividing):
            m.d.sync += is_dividing.eq(0)
            with m.If(is_beyond | (scale > most)):
                m.d.sync += scale.eq(most)
        return scale, is_dividing
