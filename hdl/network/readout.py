"""The read-out of `model.network.readout`: a layer whose potentials add up to scores."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from trispike.hdl.lib.ports import drive, pass_on
from trispike.hdl.network.fired import FiredList
from trispike.hdl.network.judge import VERDICTS, Judge
from trispike.hdl.network.layer import Layer, fields_of
from trispike.hdl.network.ports import Item, connect_registers, count_of
from trispike.hdl.network.teacher import Teacher
from trispike.hdl.target import Lanes
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import TALLY_BITS, LayerShape


class Readout(Layer):
    """verdicts:  the scores and the class, at each ASK and at END"""

    def __init__(self, layer: LayerShape, lanes: Lanes, is_spread: bool) -> None:
        super().__init__(layer, lanes, layer.kernels, is_spread, verdicts=Out(VERDICTS))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._integrate(m)
        sequencer, neurons = self._sequencer, self._neurons
        m.submodules.judge = judge = Judge(self.layer)
        connect_registers(m, self.registers, judge)
        for ends in (
            (neurons.potentials, judge.potentials),
            (sequencer.markers, judge.markers),
            (judge.verdicts, wiring.flipped(self.verdicts)),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            *pass_on(self.sample, judge, "label", "wants_scores"),
            sequencer.is_settling.eq(neurons.busy | judge.is_adding),
            self._sweeper.may_add.eq(1),
            self.saturates.eq(neurons.saturates | judge.saturates),
        ]
        m.d.sync += self.busy.eq(self._connection.busy | sequencer.busy)
        self._answer(m, self._lanes.answer)
        changes = {}
        wiring.connect(m, wiring.flipped(self.spikes), self._connection.spikes)
        if self.layer.learns:
            changes[Probe.READOUT] = fields_of(self._learn(m, judge))
        self._show(m, self._potentials(), changes)
        return m

    def _learn(self, m: Module, judge: Judge) -> Any:
        layer, connection = self.layer, self.layer.connection
        m.submodules.teacher = teacher = Teacher(layer, self.lanes)
        m.submodules.tallies = tallies = FiredList(
            connection.patch, TALLY_BITS, connection.most_count
        )
        connect_registers(m, self.registers, teacher)
        for ends in (
            (wiring.flipped(self.access), teacher.access),
            (tallies.entries, teacher.tallies),
            (judge.lesson, teacher.lesson),
            (teacher.draw, wiring.flipped(self.draw)),
            (teacher.synapses, self._lanes.synapses),
        ):
            wiring.connect(m, *ends)
        m.d.comb += drive(judge, is_learning=self.is_learning, teacher_is_busy=teacher.busy)

        # While it learns, the input waits for each spike to be counted.
        spikes, item, passed = self.spikes, self.spikes.payload, self._connection.spikes
        with m.If(tallies.busy):
            m.d.comb += [passed.valid.eq(0), spikes.ready.eq(0)]
        with m.Else():
            m.d.sync += drive(tallies, index=item.value, count=count_of(item.count))
        is_taken = Signal()
        m.d.comb += [
            is_taken.eq(spikes.valid & spikes.ready),
            tallies.record.eq(is_taken & (item.kind == Item.SPIKE) & self.is_learning),
            tallies.clear.eq(is_taken & ((item.kind == Item.START) | (item.kind == Item.ASK))),
        ]
        return teacher.change
