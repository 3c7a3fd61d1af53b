"""The order of a sample and of each step: integrate, depress, choose who fires, potentiate."""

from typing import Any

from amaranth import Cat, Const, Module, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from trispike.hdl.lanes import strongest_port
from trispike.hdl.ports import CHANGE, WORDS, Unit, drive
from trispike.hdl.queue import head_port
from trispike.model.protocol import FAULT_SHIFT, MAX_CYCLES, VALUE_BITS, Fault, Token
from trispike.model.structure import STEP_BITS, Structure, index_bits

COMMANDS = (
    *("prepare", "integrate", "search", "silence", "release", "depress"),
    *("record", "rise", "potentiate", "classify", "finish"),
)
STATUSES = ("drained", "sweeping", "searching", "helpers_busy")


class Sequencer(Unit):
    def __init__(self, structure: Structure) -> None:
        self.neuron_shape = structure.neuron
        super().__init__(
            {
                "begin": In(1),
                "learning": In(1),
                "fed": In(1),  # the host is not what the core waits for
                "head": In(head_port(structure)),
                "forced": In(stream.Signature(index_bits(structure.neurons))),
                "strongest": In(strongest_port(structure)),
                "predicted": In(index_bits(structure.classes)),
                "faults": In(len(Fault)),
                **{name: In(1) for name in STATUSES},
                **{name: Out(1) for name in COMMANDS},
                "may_commit": Out(1),
                "fresh": Out(1),
                "first": Out(1),
                "step": Out(STEP_BITS),
                "neuron": Out(index_bits(structure.neurons)),
                "results": Out(WORDS),
                "change": Out(CHANGE),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        winner_takes_all, results = self.neuron_shape.winner_takes_all, self.results
        needs_silence = self.neuron_shape.refractory or not winner_takes_all
        forced_left, cycles = Signal.like(self.head.forced), Signal(VALUE_BITS)
        # `started`: the oldest step is being swept. `stale`: a spike has outdated the search.
        started, stale, waiting = Signal(), Signal(), Signal()

        def report(token: Token, value: Any) -> Any:
            m.d.comb += drive(results, valid=1, payload=token.of() | value)
            return m.If(results.ready)

        def fire(neuron: Any, margin: Any) -> None:
            m.d.sync += [self.neuron.eq(neuron), stale.eq(1), self.fresh.eq(winner_takes_all)]
            m.d.comb += drive(self.change, valid=1, column=neuron, value=margin)
            m.next = "REPORT_STEP"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += waiting.eq(1)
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
                    m.d.comb += self.classify.eq(1)
                    m.next = "CLASSIFY"
                with m.Else():
                    m.d.comb += waiting.eq(1)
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
            with m.State("REPORT_STEP"), report(Token.STEP, self.step):
                m.next = "REPORT_SPIKE"
            with m.State("REPORT_SPIKE"), report(Token.SPIKE, self.neuron):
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
            with m.State("CLASSIFY"), m.If(~self.helpers_busy):
                m.next = "REPORT_CYCLES"
            with m.State("REPORT_CYCLES"), report(Token.CYCLES, cycles):
                m.next = "REPORT_CLASS"
            padding = Const(0, FAULT_SHIFT - len(self.predicted))
            with m.State("REPORT_CLASS"):
                with report(Token.CLASS, Cat(self.predicted, padding, self.faults)):
                    m.d.comb += self.finish.eq(1)
                    m.next = "IDLE"

        # With STDP off no weight changes, so the next step can start during this one's search.
        early = fsm.ongoing("SEARCH") & ~self.learning & (not needs_silence)
        m.d.comb += self.integrate.eq(self.head.valid & ~started & (fsm.ongoing("NEXT") | early))
        m.d.sync += started.eq((started | self.integrate) & ~self.release)

        stalled = results.valid & ~results.ready | waiting & ~self.fed
        with m.If(self.finish):
            m.d.sync += cycles.eq(0)
        with m.Elif(~stalled & (cycles != MAX_CYCLES)):
            m.d.sync += cycles.eq(cycles + 1)
        return m
