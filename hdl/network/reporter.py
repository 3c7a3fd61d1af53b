"""Sends a sample's spikes, then has it classified and sends its cycles and its class."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, drive, spike_port
from trispike.model.plan.protocol import FAULT_SHIFT, MAX_CYCLES, NO_CLASS, VALUE_BITS, Fault, Token
from trispike.model.plan.structure import Structure, index_bits


class Reporter(Unit):
    def __init__(self, structure: Structure) -> None:
        super().__init__(
            {
                "begin": In(1),
                "quiet": In(1),
                "spikes": In(spike_port(structure)),
                "layer_busy": In(1),
                "starved": In(1),  # the core has nothing to do until the host sends more
                "classify": Out(1),
                "readout_busy": In(1),
                "predicted": In(index_bits(structure.classes)),
                "has_evidence": In(1),
                "faults": In(len(Fault)),
                "results": Out(WORDS),
                "finish": Out(1),
                "working": Out(1),  # this cycle counts
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        results, spikes, cycles = self.results, self.spikes, Signal(VALUE_BITS)

        def send(token: Token, value: Any) -> Any:
            m.d.sync += drive(results, valid=1, payload=token.of() | value)

        # Every token is taken before the next is made, so that `finish` follows CLASS.
        with m.If(results.ready):
            m.d.sync += results.valid.eq(0)
        m.d.sync += self.finish.eq(0)
        with m.FSM():
            with m.State("IDLE"), m.If(self.begin):
                m.next = "LAYER"
            with m.State("LAYER"), m.If(~results.valid):
                with m.If(spikes.valid & self.quiet):
                    m.d.comb += spikes.ready.eq(1)
                with m.Elif(spikes.valid):
                    send(Token.STEP, spikes.step)
                    m.next = "SPIKE"
                with m.Elif(~self.layer_busy):
                    m.d.comb += self.classify.eq(1)
                    m.next = "CYCLES"
            with m.State("SPIKE"), m.If(~results.valid):
                m.d.comb += spikes.ready.eq(1)
                send(Token.SPIKE, spikes.index)
                m.next = "LAYER"
            with m.State("CYCLES"), m.If(~self.readout_busy):
                send(Token.CYCLES, cycles)
                m.next = "CLASS"
            with m.State("CLASS"), m.If(~results.valid):
                answer = Mux(self.has_evidence, self.predicted, NO_CLASS)
                send(Token.CLASS, answer | self.faults.shift_left(FAULT_SHIFT))
                m.next = "FINISH"
            with m.State("FINISH"), m.If(results.ready):
                m.d.sync += self.finish.eq(1)
                m.next = "IDLE"

        m.d.sync += self.working.eq(~self.starved & ~(results.valid & ~results.ready))
        with m.If(self.finish):
            m.d.sync += cycles.eq(0)
        with m.Elif(self.working & (cycles != MAX_CYCLES)):
            m.d.sync += cycles.eq(cycles + 1)
        return m
