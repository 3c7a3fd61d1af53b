"""The read-out of `model.network.readout`: a layer whose potentials add up to scores."""

from typing import Any

from amaranth import Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import Out

from trispike.hdl.lib.memory import Queue
from trispike.hdl.lib.ports import drive, pass_on, taken
from trispike.hdl.network.connections import Connection
from trispike.hdl.network.fired import FiredList, tallied_inputs
from trispike.hdl.network.judge import VERDICTS, Judge
from trispike.hdl.network.layer import Channel, Layer
from trispike.hdl.network.ports import Item, connect_registers, count_of
from trispike.hdl.network.teacher import Teacher
from trispike.hdl.target import Target
from trispike.model.plan.protocol import Probe

SPARE_ENTRIES = 4  # for those that are on their way when the backlog fills


class Readout(Layer):
    """The last layer, whose potentials add up to a score for each class.

    verdicts:  the scores and the class, at each ASK and at END
    """

    def __init__(self, target: Target, **ports: wiring.Member) -> None:
        super().__init__(target, target.built.readout, verdicts=Out(VERDICTS), **ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection = self._connect(m)
        sequencer, neurons = self._sequencer, self._neurons
        m.submodules.judge = judge = Judge(self.layer)
        connect_registers(m, self.registers, judge)
        for ends in (
            (wiring.flipped(self.spikes), connection.spikes),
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
        m.d.sync += self.busy.eq(connection.busy | sequencer.busy)
        self._answer(m, self._lanes.answer)
        changes = [self._teach(m, connection, judge)] if self.layer.learns else []
        self._show(m, self._potentials_shown(), *changes)
        return m

    def _teach(self, m: Module, connection: Connection, judge: Judge) -> Channel:
        """Adds the blocks by which it learns. Returns what the probe shows of that."""
        layer = self.layer
        m.submodules.teacher = teacher = Teacher(layer, self.lanes)
        m.submodules.tallies = tallies = FiredList(tallied_inputs(layer))
        connect_registers(m, self.registers, teacher)
        for ends in (
            (wiring.flipped(self.access), teacher.access),
            (tallies.entries, teacher.tallies),
            (judge.lesson, teacher.lesson),
            (teacher.draw, wiring.flipped(self.draws[0])),
            (teacher.synapses, self._lanes.synapses),
        ):
            wiring.connect(m, *ends)
        m.d.comb += drive(judge, is_learning=self.is_learning, teacher_is_busy=teacher.busy)
        with m.If(self._tally(m, tallies, judge)):
            m.d.comb += [connection.spikes.valid.eq(0), self.spikes.ready.eq(0)]
        return {Probe.READOUT: self._shown(teacher.change)}

    def _tally(self, m: Module, tallies: FiredList, judge: Judge) -> Value:
        """Counts each input's spikes since the last answer. Returns whether the next must wait."""
        item, hidden = self.spikes.payload, self.target.built.hidden
        entry: Any = Signal(
            StructLayout({"clears": 1, "index": len(tallies.index), "count": len(item.count)})
        )
        is_valid = Signal()
        must_wait = tallies.busy
        clears = (item.kind == Item.START) | (item.kind == Item.ASK)
        is_tallied = clears | (item.kind == Item.SPIKE)
        m.d.comb += [
            is_valid.eq(taken(self.spikes) & self.is_learning & is_tallied),
            *drive(entry, clears=clears, index=item.value, count=item.count),
        ]
        if hidden and hidden[-1].is_patches:
            # The winners of patches come faster than they can be counted, so they wait in a queue.
            # Most samples need no lesson, and the next then discards what is left in it.
            depth = self.layer.connection.most_active + SPARE_ENTRIES
            backlog = Queue(entry.shape(), depth)
            must_wait, discards = Signal(), Signal()
            m.submodules.backlog = ResetInserter(discards)(backlog)
            m.d.comb += discards.eq(is_valid & clears)
            m.d.sync += drive(backlog.push, valid=is_valid, payload=entry)
            m.d.sync += must_wait.eq(backlog.level >= depth - SPARE_ENTRIES + 1)
            m.d.sync += judge.is_tallying.eq(~backlog.is_empty | tallies.busy)
            m.d.comb += backlog.items.ready.eq(~tallies.busy)
            entry, is_valid = backlog.items.payload, taken(backlog.items)
        with m.If(~tallies.busy):
            m.d.sync += drive(tallies, index=entry.index, count=count_of(entry.count))
        m.d.comb += drive(tallies, record=is_valid & ~entry.clears, clear=is_valid & entry.clears)
        return must_wait
