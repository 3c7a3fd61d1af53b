"""In place of an STDP layer: each input's spike count is a feature of the read-out."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from trispike.hdl.lib.ports import Unit
from trispike.hdl.network.dense_layer import layer_ports
from trispike.hdl.network.fired import FiredList
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.structure import Structure


class InputCounter(Unit):
    def __init__(self, structure: Structure) -> None:
        self.inputs = structure.inputs
        super().__init__(layer_ports(structure))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.counts = counts = FiredList(self.inputs)
        wiring.connect(m, counts.entries, wiring.flipped(self.features))
        events, kind = self.events, self.events.payload[VALUE_BITS:]
        m.d.comb += counts.begin.eq(self.begin)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.begin):
                m.next = "TAKE"
            with m.State("TAKE"):
                m.d.comb += [events.ready.eq(1), self.waiting.eq(~events.valid)]
                m.d.sync += counts.neuron.eq(events.payload)
                with m.If(events.valid & (kind == Token.INPUT)):
                    m.d.comb += counts.record.eq(1)
                    m.next = "COUNT"
                with m.Elif(events.valid & (kind == Token.END)):
                    m.next = "IDLE"
            with m.State("COUNT"), m.If(~counts.busy):
                m.next = "TAKE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        return m
