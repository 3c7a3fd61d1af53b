"""The order within a step: integrate, depress, choose who fires, potentiate."""

from typing import Any

from amaranth import Module, Signal, unsigned
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import CHANGE, Unit, drive, spike_port
from trispike.hdl.network.lanes import strongest_port
from trispike.hdl.network.queue import head_port
from trispike.model.plan.structure import STEP_BITS, Structure, index_bits

COMMANDS = (
    *("prepare", "integrate", "search", "silence", "release", "depress"),
    *("record", "rise", "potentiate"),
)
STATUSES = ("drained", "sweeping", "searching", "helpers_busy")


class Sequencer(Unit):
    def __init__(self, structure: Structure) -> None:
        self.neuron_shape = structure.neuron
        super().__init__(
            {
                "begin": In(1),
                "learning": In(1),
                "head": In(head_port(structure)),
                "forced": In(stream.Signature(unsigned(index_bits(structure.neurons)))),
                "strongest": In(strongest_port(structure)),
                **{name: In(1) for name in STATUSES},
                **{name: Out(1) for name in COMMANDS},
                "may_commit": Out(1),
                "fresh": Out(1),
                "first": Out(1),
                "step": Out(STEP_BITS),
                "neuron": Out(index_bits(structure.neurons)),
                "spikes": Out(spike_port(structure)),
                "busy": Out(1),
                "waiting": Out(1),
                "change": Out(CHANGE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        winner_takes_all = self.neuron_shape.winner_takes_all
        needs_silence = self.neuron_shape.refractory or not winner_takes_all
        forced_left = Signal.like(self.head.forced)
        # `started`: the oldest step is being swept. `stale`: a spike has outdated the search.
        started, stale = Signal(), Signal()

        def fire(neuron: Any, margin: Any) -> None:
            m.d.sync += [self.neuron.eq(neuron), stale.eq(1), self.fresh.eq(winner_takes_all)]
            m.d.comb += drive(self.change, valid=1, column=neuron, value=margin)
            m.next = "REPORT"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.waiting.eq(1)
                with m.If(self.begin):
                    m.d.sync += [self.fresh.eq(1), self.first.eq(1), self.step.eq(0)]
                    m.d.comb += self.prepare.eq(self.learning)
                    m.next = "PREPARE"
            with m.State("PREPARE"), m.If(~self.helpers_busy):
                m.next = "NEXT"
            with m.State("NEXT"):
                with m.If(self.head.valid):
                    m.next = "INTEGRATE"
                with m.Elif(self.drained):
                    m.next = "IDLE"
                with m.Else():
                    m.d.comb += self.waiting.eq(1)
            with m.State("INTEGRATE"):
                m.d.comb += self.may_commit.eq(1)
                with m.If(~self.sweeping):
                    m.d.sync += [self.step.eq(self.head.step), forced_left.eq(self.head.forced)]
                    m.d.sync += [self.fresh.eq(0), self.first.eq(0), stale.eq(0)]
                    m.d.comb += self.depress.eq(self.learning)
                    m.next = "DEPRESS"
            with m.State("DEPRESS"), m.If(~self.helpers_busy):
                m.d.comb += self.release.eq(1)
                m.next = "SEARCH"
            with m.State("SEARCH"), m.If(~self.searching):
                m.next = "CHOOSE"
            with m.State("CHOOSE"):
                with m.If(forced_left.any()):
                    with m.If(self.forced.valid):
                        m.d.comb += self.forced.ready.eq(1)
                        m.d.sync += forced_left.eq(forced_left - 1)
                        fire(self.forced.payload, 0)
                with m.Elif(stale):
                    m.d.comb += self.search.eq(not winner_takes_all)
                    m.next = "NEXT" if winner_takes_all else "SEARCH_AGAIN"
                with m.Elif(self.strongest.valid):
                    fire(self.strongest.neuron, self.strongest.margin)
                with m.Else():
                    m.next = "NEXT"
            if not winner_takes_all:
                with m.State("SEARCH_AGAIN"):
                    m.d.comb += self.may_commit.eq(1)
                    m.d.sync += stale.eq(0)
                    with m.If(~self.sweeping):
                        m.next = "SEARCH"
            with m.State("REPORT"):
                m.d.comb += self.spikes.valid.eq(1)
                with m.If(self.spikes.ready):
                    m.next = "FIRE"
            with m.State("FIRE"):
                m.d.comb += [self.record.eq(1), self.rise.eq(self.learning)]
                m.d.comb += self.silence.eq(needs_silence)
                m.next = "RECORD"
            with m.State("RECORD"), m.If(~self.helpers_busy & ~(self.sweeping & needs_silence)):
                m.d.comb += self.potentiate.eq(self.learning)
                m.next = "POTENTIATE"
            with m.State("POTENTIATE"), m.If(~self.helpers_busy):
                m.next = "SEARCH"

        # With STDP off no weight changes, so the next step can start during this one's search.
        early = fsm.ongoing("SEARCH") & ~self.learning & (not needs_silence)
        m.d.comb += self.integrate.eq(self.head.valid & ~started & (fsm.ongoing("NEXT") | early))
        m.d.sync += started.eq((started | self.integrate) & ~self.release)

        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        m.d.comb += drive(self.spikes, step=self.step, index=self.neuron)
        return m
