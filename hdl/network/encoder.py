"""The rate encoder of `model.network.encoder`: a few lit pixels a cycle, step after step."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter, lowest_bit, place_of_the_one
from trispike.hdl.lib.memory import Queue
from trispike.hdl.lib.pipeline import Pace, Pipeline, Staged, is_below
from trispike.hdl.lib.ports import Unit, bundle, drive, taken
from trispike.hdl.network.lit_pixels import LitPixels, pixels_port
from trispike.hdl.network.ports import Item, spike_stream
from trispike.hdl.network.random import DRAW, random_word
from trispike.model.network.encoder import CERTAIN, SCALE_SHIFT
from trispike.model.network.random import Purpose
from trispike.model.plan.registers import shared_bits
from trispike.model.plan.structure import CHANCE_BITS, PIXEL_BITS, Structure, index_bits

# The pipeline cannot stall, so it starts a pixel only while all in flight would still fit. The
# rest lets it draw ahead while the first layer learns.
BACKLOG = 256
SCALE_STAGE = 13  # where a pixel needs the scale; so it may start while that is being worked out


class RateEncoder(Unit):
    """Turns an image into spikes. In each step it draws, for each lit pixel, whether that spikes.

    pixels:            those of an image that are not black
    encode:            the image is complete, so that its steps may begin
    events:            each step with its spikes, and then END
    draws:             random words, for as many pixels at once as it has `drawers`
    dice_are_claimed:  a learner will use the shared dice in three cycles
    holds_dice:        in a folded core, a draw is under way and no other block may begin one
    registers:         the kind of code, the count of steps and the rate of spikes
    """

    def __init__(self, structure: Structure, drawers: int = 1, is_folded: bool = False) -> None:
        self.inputs, self.drawers, self.is_folded = structure.inputs, drawers, is_folded
        self.step_bits = min(shared_bits(structure)["steps"], structure.most_steps.bit_length())
        super().__init__(
            {
                "registers": In(bundle(**shared_bits(structure))),
                "draws": Out(DRAW).array(drawers),
                "dice_are_claimed": In(1),
                "holds_dice": Out(1),
                "pixels": In(pixels_port(self.inputs, takes_pairs=drawers > 1)),
                "encode": In(1),
                "events": Out(spike_stream()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline(self.is_folded)
        m.submodules.lit = lit = LitPixels(self.inputs, self.drawers, self.is_folded)
        indices = data.ArrayLayout(index_bits(self.inputs), self.drawers)
        # With one drawer, only a pixel that spikes is queued, so that no bit need say so.
        spiked_bits = self.drawers if self.drawers > 1 else 0
        fields = {"kind": Item, "indices": indices, "spiked": spiked_bits}
        m.submodules.backlog = backlog = Queue(
            data.StructLayout(fields), 1 if self.is_folded else BACKLOG
        )
        m.d.comb += lit.is_complete.eq(self.encode)
        wiring.connect(m, wiring.flipped(self.pixels), lit.pixels)
        scale, is_soon_known = self._scale(m, lit.brightness)
        has_room, is_due = Signal(), Signal()
        pace = Pace(m, pipe, is_due, has_room)
        job = pace.job
        is_pixel, is_end, step = self._count_through(m, lit, is_due, pace.advances, is_soon_known)

        # The step is counted again from the markers that pass: that is cheaper than delaying it.
        phase_stage = SCALE_STAGE + 2
        counted = Signal(len(step.value), init=(1 << len(step.value)) - 1)
        with m.If(pipe.at(job, phase_stage) & pipe.at(is_end, phase_stage)):
            m.d.sync += counted.eq(-1)
        with m.Elif(pipe.at(job, phase_stage) & ~pipe.at(is_pixel, phase_stage)):
            m.d.sync += counted.eq(counted + 1)

        pushed, spikes = backlog.push.payload, []
        for draw, pixel, is_lit, pushed_index in zip(
            self.draws, lit.line, lit.are_lit, pushed.indices, strict=True
        ):
            index, level = Staged(pixel.index, 2), Staged(pixel.level, 2)
            word = random_word(pipe, draw, job, Purpose.ENCODE.value, step, index, 0)
            late_step = step if self.is_folded else Staged(counted, phase_stage)
            spiked = self._spiked(pipe, word, level, scale, late_step)
            stage, is_spike = spiked.stage, spiked.value
            if self.drawers > 1:  # the last line of pixels may not be full
                is_spike &= pipe.at(Staged(is_lit, 1), stage)
            spikes.append(is_spike)
            m.d.comb += pushed_index.eq(pipe.at(index, stage))

        was_pixel = pipe.at(is_pixel, stage)
        m.d.comb += pushed.kind.eq(Item.STEP)
        with m.If(was_pixel):
            m.d.comb += [pushed.kind.eq(Item.SPIKE), pushed.spiked.eq(Cat(spikes))]
        with m.Elif(pipe.at(is_end, stage)):
            m.d.comb += pushed.kind.eq(Item.END)
        m.d.comb += backlog.push.valid.eq(pipe.at(job, stage) & (~was_pixel | Cat(spikes).any()))
        pace.leaves_at(stage)
        if self.is_folded:
            m.d.comb += has_room.eq(backlog.is_empty & ~self.dice_are_claimed)
            m.d.comb += self.holds_dice.eq(pace.is_holding)
        else:
            is_roomy = is_below(backlog.level, BACKLOG - stage - 2)
            m.d.sync += has_room.eq(is_roomy & ~self.dice_are_claimed)
        self._send(m, backlog.items)
        return m

    def _count_through(
        self, m: Module, lit: LitPixels, is_due: Signal, advances: Signal, may_begin: Value
    ) -> tuple[Staged, Staged, Staged]:
        """Issues the jobs: for each step a marker and then the lines of pixels, and last the END.

        Returns whether a job is a line of pixels, whether it is the END, and its step.
        """
        is_pixel, is_end, step = Signal(), Signal(), Signal(self.step_bits)
        stepping, visiting = counter(m, step), counter(m, lit.position)
        m.d.comb += [stepping.clear.eq(self.encode), visiting.advance.eq(advances & is_pixel)]
        m.d.comb += lit.is_used_up.eq(advances & is_end)
        with m.FSM():
            with m.State("COLLECT"), m.If(self.encode):
                m.next = "STEP"
            with m.State("STEP"):
                m.d.comb += [is_due.eq(may_begin), visiting.clear.eq(1)]
                m.d.comb += is_end.eq(step == self.registers.steps[: self.step_bits])
                with m.If(advances & is_end):
                    m.next = "COLLECT"
                with m.Elif(advances & lit.lines.any()):
                    m.next = "PIXELS"
                with m.Else():
                    m.d.comb += stepping.advance.eq(advances)
            with m.State("PIXELS"):
                m.d.comb += [is_due.eq(1), is_pixel.eq(1)]
                with m.If(advances & (lit.position + 1 == lit.lines)):
                    m.d.comb += stepping.advance.eq(1)
                    m.next = "STEP"
        return Staged(is_pixel), Staged(is_end), Staged(step)

    def _spiked(
        self, pipe: Pipeline, word: Staged, level: Staged, scale: Signal, step: Staged
    ) -> Staged:
        """A pixel spikes if its chance, added to a random fraction or to its phase, reaches one."""
        scaled = pipe.multiply("scaled", pipe.delayed(level, SCALE_STAGE), scale)
        chance = pipe.light_step("chance", lambda s: s[PIXEL_BITS:], scaled)
        # Only the phase's fraction matters.
        phase = pipe.multiply("phase", step, pipe.wire(lambda c: c[:CHANCE_BITS], chance))
        draw = pipe.step(
            "draw",
            lambda w, p: Mux(self.registers.poisson, w, p ^ (CERTAIN // 2))[:CHANCE_BITS],
            word,
            phase,
        )
        return pipe.step("spiked", lambda d, c: (d + c)[CHANCE_BITS:].any(), draw, chance)

    def _send(self, m: Module, waiting: Any) -> None:
        """Sends the backlog on, one spike or marker a cycle."""
        events, entry = self.events, waiting.payload
        sent_steps, sent = Signal(self.step_bits), Signal.like(entry.spiked)
        unsent = entry.spiked & ~sent
        lowest = lowest_bit(unsent)
        is_free = ~events.valid | events.ready
        is_step = entry.kind == Item.STEP
        index = entry.indices[place_of_the_one(lowest) if self.drawers > 1 else Const(0)]
        m.d.comb += waiting.ready.eq(is_free & (~waiting.valid | (unsent == lowest)))
        with m.If(is_free):
            m.d.sync += [
                events.valid.eq(waiting.valid),
                sent.eq(Mux(waiting.ready, 0, sent | lowest)),
            ]
            m.d.sync += drive(
                events.payload, kind=entry.kind, value=Mux(is_step, sent_steps, index)
            )
        stepping = counter(m, sent_steps)
        m.d.comb += [stepping.clear.eq(self.encode), stepping.advance.eq(taken(waiting) & is_step)]

    def _scale(self, m: Module, brightness: Signal) -> tuple[Signal, Value]:
        """Divides the spikes wanted in a step by the image's brightness, one binary digit a cycle.

        Returns that scale, which is the chance per grey level, and whether it will be known in time
        for a pixel that starts now. Only the digits that the largest scale has are worked out, and
        one above them.
        """
        asked, most = self.registers.spikes_per_step, self.registers.max_scale
        digits = len(most) + 1
        head, tail = asked[digits - SCALE_SHIFT :], asked[: digits - SCALE_SHIFT]
        digits_left, is_dividing = Signal(range(digits + 1)), Signal()
        dividend_bits = Signal.like(tail)  # those that have yet to be brought down
        remainder = Signal.like(brightness)
        scale = Signal.like(most)
        is_beyond = Signal()  # the quotient has more digits than `scale` holds
        widened = Cat(dividend_bits[-1], remainder)
        less = widened - brightness
        with m.If(self.encode):
            m.d.sync += [
                digits_left.eq(digits),
                is_dividing.eq(1),
                scale.eq(0),
                dividend_bits.eq(tail),
            ]
            m.d.sync += [remainder.eq(head), is_beyond.eq(head[len(remainder) :].any())]
        with m.Elif(digits_left.any()):
            m.d.sync += [digits_left.eq(digits_left - 1), dividend_bits.eq(dividend_bits << 1)]
            m.d.sync += remainder.eq(Mux(less[-1], widened, less))
            m.d.sync += [scale.eq(Cat(~less[-1], scale)), is_beyond.eq(is_beyond | scale[-1])]
        with m.Elif(is_dividing):
            m.d.sync += is_dividing.eq(0)
            with m.If(is_beyond | (scale > most)):
                m.d.sync += scale.eq(most)
        return scale, is_below(digits_left, SCALE_STAGE)
