"""The learning core: tokens in, tokens out, and a bus to its state. This file only wires it."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.adaptation import Adaptation
from trispike.hdl.encoder import RateEncoder
from trispike.hdl.fired import FiredList
from trispike.hdl.intake import Intake
from trispike.hdl.lanes import NeuronLanes
from trispike.hdl.learner import Learner
from trispike.hdl.ports import HOST, PROBE, Unit, drive
from trispike.hdl.queue import StepQueue
from trispike.hdl.readout import Readout
from trispike.hdl.register_bank import RegisterBank
from trispike.hdl.sequencer import Sequencer
from trispike.hdl.sweeper import Sweeper
from trispike.hdl.target import Target
from trispike.model.protocol import Probe
from trispike.model.registers import Window


class Core(Unit):
    def __init__(self, target: Target) -> None:
        self.target, self.structure, self.lanes = target, target.structure, target.lanes
        super().__init__({"host": In(HOST), "probe": Out(PROBE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, host = self.structure, wiring.flipped(self.host)
        m.submodules.bank = bank = RegisterBank(self.target)
        m.submodules.intake = intake = Intake(structure)
        m.submodules.encoder = encoder = RateEncoder(structure)
        m.submodules.queue = queue = StepQueue(structure)
        m.submodules.sequencer = sequencer = Sequencer(structure)
        m.submodules.sweeper = sweeper = Sweeper(structure, self.lanes)
        m.submodules.lanes = lanes = NeuronLanes(structure, self.lanes)
        m.submodules.fired = fired = FiredList(structure)
        m.submodules.adaptation = adaptation = Adaptation(structure)
        m.submodules.learner = learner = Learner(structure, self.lanes)
        m.submodules.readout = readout = Readout(structure)
        sample, access = intake.sample, bank.access

        for unit in (encoder, lanes, adaptation, learner, readout):
            for name in unit.registers.signature.members:
                m.d.comb += getattr(unit.registers, name).eq(getattr(bank.registers, name))
        wiring.connect(m, access, sweeper.access, adaptation.access, learner.access, readout.access)
        for ends in (
            (host.bus, bank.bus),
            (host.tokens, intake.tokens),
            (sequencer.results, host.results),
            (intake.pixels, encoder.pixels),
            (queue.head, sequencer.head),
            (queue.forced, sequencer.forced),
            (sweeper.operation, lanes.operation),
            (lanes.strongest, sequencer.strongest),
            (lanes.peeked, learner.peeked),
            (adaptation.copy, lanes.adaptation),
            (fired.latest, learner.latest),
        ):
            wiring.connect(m, *ends)
        for source, chosen in ((encoder.events, sample.image), (intake.events, ~sample.image)):
            with m.If(chosen):
                wiring.connect(m, source, queue.events)
        _share(m, queue.spikes, learner.busy, learner.spikes, sweeper.spikes)
        _share(m, fired.entries, readout.busy, readout.features, learner.fired)

        m.d.comb += [
            *drive(host, in_sample=intake.open, owes_class=intake.closed),
            *drive(intake, finish=sequencer.finish),
            *drive(encoder, number=sample.number, encode=intake.encode),
            *drive(queue, begin=intake.begin, release=sequencer.release),
            *drive(
                sequencer,
                begin=intake.begin,
                learning=sample.stdp,
                fed=intake.closed | intake.tokens.valid,
                predicted=readout.predicted,
                faults=intake.faults,
                drained=queue.drained,
                sweeping=sweeper.busy,
                searching=lanes.searching,
                helpers_busy=fired.busy | adaptation.busy | learner.busy | readout.busy,
            ),
            *_pass_on(sequencer, sweeper, "integrate", "search", "silence", "neuron"),
            *_pass_on(sequencer, sweeper, "may_commit", "fresh", "first"),
            *drive(sweeper, step=queue.head.step),
            *drive(lanes, learning=sample.stdp),
            *_pass_on(sequencer, fired, "record", "neuron"),
            *drive(fired, begin=intake.begin),
            *_pass_on(sequencer, adaptation, "rise", "neuron"),
            *drive(adaptation, decay=sequencer.prepare),
            *_pass_on(sequencer, learner, "step", "depress", "potentiate"),
            *drive(learner, number=sample.number, forget=sequencer.prepare),
            *_pass_on(sequencer, readout, "classify"),
            *drive(readout, number=sample.number, label=sample.label, learning=sample.readout),
        ]

        # Between samples the host has the learner's ports to the weights.
        in_weights = access.valid & (access.window == Window.WEIGHTS)
        synapse = {"source": access.row, "neuron": access.column}
        with m.If(intake.open):
            wiring.connect(m, learner.peek, lanes.peek)
            wiring.connect(m, learner.poke, lanes.poke)
        with m.Else():
            m.d.comb += drive(lanes.peek, valid=in_weights & ~access.write, **synapse)
            m.d.comb += drive(lanes.poke, valid=in_weights & access.write, **synapse)
            m.d.comb += lanes.poke.state.eq(access.data)
        m.d.sync += drive(
            host.answer, valid=lanes.peeked.valid & ~intake.open, data=lanes.peeked.state
        )
        for unit in (bank, adaptation, readout):
            with m.If(unit.answer.valid):
                m.d.sync += drive(host.answer, valid=1, data=unit.answer.data)

        m.d.sync += drive(self.probe, valid=0)
        for signal, unit in zip(Probe, (sequencer, learner, adaptation, readout), strict=True):
            with m.If(unit.change.valid):
                m.d.sync += drive(self.probe, signal=signal, step=sequencer.step)
                m.d.sync += _pass_on(unit.change, self.probe, "valid", "row", "column", "value")
        return m


def _pass_on(source: Any, sink: Any, *names: str) -> list[Any]:
    return drive(sink, **{name: getattr(source, name) for name in names})


def _share(m: Module, owner: Any, first_reads: Any, first: Any, second: Any) -> None:
    """Gives one list two readers that take turns."""
    m.d.comb += owner.position.eq(Mux(first_reads, first.position, second.position))
    fields = [name for name in owner.signature.members if name != "position"]
    m.d.comb += [*_pass_on(owner, first, *fields), *_pass_on(owner, second, *fields)]
