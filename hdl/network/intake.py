"""Checks the host's tokens, so that nothing behind it can be overrun."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, bundle, drive, flow
from trispike.model.network.samples import Learn
from trispike.model.plan.protocol import (
    IMAGE_FLAG,
    LABEL_SHIFT,
    QUIET_FLAG,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import LAST_STEP, PIXEL_BITS, SAMPLE_BITS, Structure, index_bits


def sample_port(structure: Structure) -> Any:
    return bundle(
        number=SAMPLE_BITS, label=index_bits(structure.classes), image=1, stdp=1, readout=1, quiet=1
    )


class Intake(Unit):
    """Lets one sample through at a time. A bad token is dropped and leaves a fault."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        super().__init__(
            {
                "tokens": In(WORDS),
                "sample": Out(sample_port(structure)),
                "begin": Out(1),
                "pixels": Out(flow(index=index_bits(structure.pixels), level=PIXEL_BITS)),
                "encode": Out(1),  # the image is complete
                "events": Out(WORDS),
                "open": Out(1),  # from BEGIN until `finish`
                "closed": Out(1),  # from END until `finish`
                "faults": Out(len(Fault)),
                "finish": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, sample, events = self.structure, self.sample, self.events
        kind, value = self.tokens.payload[VALUE_BITS:], self.tokens.payload[:VALUE_BITS]
        # The lowest value that may come next. Ascending order rules out a double spike.
        lowest_step = Signal(range(LAST_STEP + 2))
        lowest_input = Signal(range(structure.pixels + 1))
        lowest_neuron = Signal(range(structure.neurons + 1))
        steps = structure.conv.steps or LAST_STEP + 1
        forceable = 0 if structure.is_conv else structure.neurons
        in_step = Signal()
        fault = Signal(len(Fault))

        def check(placed: Any, index: Any, count: int, lowest: Any = 0) -> Any:
            with m.If(~placed):
                m.d.comb += fault.eq(Fault.MISPLACED)
            with m.Elif(index >= count):
                m.d.comb += fault.eq(Fault.OUT_OF_RANGE)
            with m.Elif(index < lowest):
                m.d.comb += fault.eq(Fault.OUT_OF_ORDER)
            return m.Else()

        def forward() -> None:
            m.d.sync += drive(events, valid=1, payload=self.tokens.payload)

        m.d.comb += self.tokens.ready.eq(~self.closed & (~events.valid | events.ready))
        m.d.sync += [self.begin.eq(0), self.encode.eq(0), self.pixels.valid.eq(0)]
        with m.If(events.ready):
            m.d.sync += events.valid.eq(0)
        with m.If(self.tokens.valid & self.tokens.ready):
            m.d.sync += self.faults.eq(self.faults | fault)
            with m.Switch(kind):
                with m.Case(Token.NUMBER), check(~self.open, value, 1 << SAMPLE_BITS):
                    m.d.sync += sample.number.eq(value)
                with m.Case(Token.BEGIN), check(~self.open, value[LABEL_SHIFT:], structure.classes):
                    m.d.sync += drive(
                        sample,
                        label=value[LABEL_SHIFT:],
                        image=(value & IMAGE_FLAG).any(),
                        quiet=(value & QUIET_FLAG).any(),
                        stdp=(value & Learn.STDP.value).any(),
                        readout=(value & Learn.READOUT.value).any(),
                    )
                    m.d.sync += [self.open.eq(1), self.begin.eq(1), in_step.eq(0)]
                    m.d.sync += [lowest_step.eq(0), lowest_input.eq(0)]
                with m.Case(Token.PIXEL):
                    index = value[PIXEL_BITS:]
                    with check(self.open & sample.image, index, structure.pixels, lowest_input):
                        m.d.sync += drive(self.pixels, valid=1, index=index, level=value)
                        m.d.sync += lowest_input.eq(index + 1)
                with m.Case(Token.STEP):
                    with check(self.open & ~sample.image, value, steps, lowest_step):
                        m.d.sync += [lowest_step.eq(value + 1), in_step.eq(1)]
                        m.d.sync += [lowest_input.eq(0), lowest_neuron.eq(0)]
                        forward()
                with m.Case(Token.INPUT), check(in_step, value, structure.pixels, lowest_input):
                    m.d.sync += lowest_input.eq(value + 1)
                    forward()
                with m.Case(Token.FORCE), check(in_step, value, forceable, lowest_neuron):
                    m.d.sync += lowest_neuron.eq(value + 1)
                    forward()
                with m.Case(Token.END), check(self.open, value, 1):
                    m.d.sync += [self.closed.eq(1), in_step.eq(0), self.encode.eq(sample.image)]
                    with m.If(~sample.image):
                        forward()
                with m.Default():
                    m.d.comb += fault.eq(Fault.MISPLACED)
        with m.If(self.finish):
            m.d.sync += [self.open.eq(0), self.closed.eq(0), self.faults.eq(0)]
        return m
