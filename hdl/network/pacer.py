"""Completes the input stream, so that every layer sees each step opened and closed."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, pass_on
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import STEP_BITS


class Pacer(Unit):
    """Closes each step of the input, and gives a clocked network the steps that the input skips.

    events:     from the host or the encoder: all kinds of item but CLOSE
    spikes:     for the first layer. Bit 0 of an ASK or an END says whether any input has spiked
    continues:  this sample goes on from the last, without a reset
    """

    def __init__(self, is_clocked: bool) -> None:
        self.is_clocked = is_clocked
        super().__init__(
            {"events": In(spike_stream()), "spikes": Out(spike_stream()), "continues": In(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        events, event, spikes = self.events, self.events.payload, self.spikes
        is_open, has_heard, next_step = Signal(), Signal(), Signal(STEP_BITS)
        is_spike = (event.kind == Item.SPIKE) | (event.kind == Item.FORCE)
        with m.If(~spikes.valid | spikes.ready):
            m.d.sync += [
                spikes.valid.eq(events.valid),
                *pass_on(event, spikes.payload, "kind", "value"),
            ]
            with m.If(~events.valid):
                m.d.comb += events.ready.eq(1)
            with m.Elif(is_spike):
                m.d.comb += events.ready.eq(1)
                m.d.sync += has_heard.eq(1)
            with m.Elif(is_open):
                m.d.sync += [spikes.payload.kind.eq(Item.CLOSE), is_open.eq(0)]
            with m.Elif(event.kind == Item.STEP):
                m.d.sync += is_open.eq(1)
                if self.is_clocked:
                    m.d.sync += [spikes.payload.value.eq(next_step), next_step.eq(next_step + 1)]
                m.d.comb += events.ready.eq(event.value == next_step if self.is_clocked else 1)
            with m.Else():
                m.d.comb += events.ready.eq(1)
                m.d.sync += spikes.payload.value[0].eq(has_heard)
                with m.If(event.kind == Item.START):
                    m.d.sync += [next_step.eq(0), has_heard.eq(has_heard & self.continues)]
        return m
