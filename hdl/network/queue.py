"""Collects events into whole steps, which the layer reads once for every row of neurons."""

from typing import Any

from amaranth import Cat, Module, Signal, unsigned
from amaranth.lib import data, stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, drive, flow, listing, memory
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.structure import STEP_BITS, Structure, index_bits

STEPS_AHEAD = 4  # evens out the encoder's and the layer's paces


def spikes_port(structure: Structure) -> wiring.Signature:
    """The inputs that spike in a step."""
    return listing(structure.inputs.bit_length(), source=index_bits(structure.inputs))


def head_port(structure: Structure) -> wiring.Signature:
    return flow(step=STEP_BITS, forced=structure.neurons.bit_length())


class StepQueue(Unit):
    """A step without events never shows."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        super().__init__(
            {
                "events": In(WORDS),
                "head": Out(head_port(structure)),  # the oldest step
                "spikes": Out(spikes_port(structure)),
                "forced": Out(stream.Signature(unsigned(index_bits(structure.neurons)))),
                "release": In(1),  # drops the oldest step
                "drained": Out(1),  # END has come, and every step before it is released
                "begin": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        events, head, spikes = self.events, self.head, self.spikes
        kind, value = events.payload[VALUE_BITS:], events.payload[:VALUE_BITS]
        fields = {"step": STEP_BITS, "inputs": len(spikes.size), "forced": len(head.forced)}
        filling: Any = Signal(data.StructLayout(fields))
        m.submodules.steps = steps = SyncFIFOBuffered(width=sum(fields.values()), depth=STEPS_AHEAD)
        m.submodules.forced = forced = SyncFIFOBuffered(
            width=len(self.forced.payload), depth=self.structure.neurons + 2
        )
        wiring.connect(m, forced.r_stream, wiring.flipped(self.forced))

        position_bits = len(spikes.source)
        store, fetch = memory(m, "sources", position_bits, STEPS_AHEAD << position_bits)
        newest, oldest = Signal(range(STEPS_AHEAD)), Signal(range(STEPS_AHEAD))
        sealed = Signal()
        m.d.comb += [
            events.ready.eq(steps.w_rdy & forced.w_rdy),
            *drive(store, addr=Cat(filling.inputs[:position_bits], newest), data=value),
            forced.w_data.eq(value),
            steps.w_data.eq(filling),
        ]
        with m.If(self.begin):
            m.d.sync += sealed.eq(0)
        with m.If(events.valid & events.ready), m.Switch(kind):
            with m.Case(Token.INPUT):
                m.d.comb += store.en.eq(1)
                m.d.sync += filling.inputs.eq(filling.inputs + 1)
            with m.Case(Token.FORCE):
                m.d.comb += forced.w_en.eq(1)
                m.d.sync += filling.forced.eq(filling.forced + 1)
            with m.Default():
                m.d.sync += drive(filling, step=value, inputs=0, forced=0)
                m.d.sync += sealed.eq(kind == Token.END)
                with m.If(filling.inputs.any() | filling.forced.any()):
                    m.d.comb += steps.w_en.eq(1)
                    m.d.sync += newest.eq(newest + 1)

        first = data.View(filling.shape(), steps.r_data)
        m.d.comb += [
            *drive(head, valid=steps.r_rdy, step=first.step, forced=first.forced),
            spikes.size.eq(first.inputs),
            fetch.addr.eq(Cat(spikes.position[:position_bits], oldest)),
            steps.r_en.eq(self.release),
            self.drained.eq(sealed & (steps.level == 0)),
        ]
        m.d.sync += spikes.source.eq(fetch.data)
        with m.If(self.release):
            m.d.sync += oldest.eq(oldest + 1)
        return m
