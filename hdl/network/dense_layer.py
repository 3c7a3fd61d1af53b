"""The STDP layer: input events in, spikes out. This file only wires it."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import (
    ACCESS,
    ANSWER,
    PROBE,
    WORDS,
    Unit,
    bundle,
    connect_registers,
    drive,
    pass_on,
    settings,
    spike_port,
)
from trispike.hdl.network.adaptation import Adaptation
from trispike.hdl.network.fired import FiredList, fired_port
from trispike.hdl.network.lanes import NeuronLanes, operation_port, strongest_port
from trispike.hdl.network.learner import Learner
from trispike.hdl.network.queue import StepQueue
from trispike.hdl.network.sequencer import Sequencer
from trispike.hdl.network.sweeper import Sweeper
from trispike.model.plan.protocol import Probe
from trispike.model.plan.registers import Registers, Window
from trispike.model.plan.structure import SAMPLE_BITS, Structure


def layer_ports(structure: Structure) -> dict[str, wiring.Member]:
    """What the core needs of either kind of layer."""
    return {
        "registers": In(settings(structure, *Registers._fields)),
        "access": In(ACCESS),  # only while `busy` is low
        "answer": Out(ANSWER),
        "number": In(SAMPLE_BITS),
        "learning": In(1),
        "begin": In(1),
        "events": In(WORDS),  # STEP, INPUT and FORCE, up to END
        "spikes": Out(spike_port(structure)),
        "features": Out(fired_port(structure.features)),  # once `busy` has fallen
        "busy": Out(1),
        "waiting": Out(1),  # for events
        "activity": Out(bundle(reads=1, learns=1)),
        "probe": Out(PROBE),
    }


class DenseLayer(Unit):
    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        ports = layer_ports(structure)
        if structure.is_conv:
            # A convolutional layer shows it one patch a run, and borrows its lanes between runs.
            ports |= {
                "features": Out(fired_port(structure.neurons)),
                "decay": In(1),
                "operation": In(operation_port(structure)),
                "strongest": Out(strongest_port(structure)),
            }
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, access = self.structure, self.access
        m.submodules.queue = queue = StepQueue(structure)
        m.submodules.sequencer = sequencer = Sequencer(structure)
        m.submodules.sweeper = sweeper = Sweeper(structure, self.lanes)
        m.submodules.lanes = lanes = NeuronLanes(structure, self.lanes)
        m.submodules.fired = fired = FiredList(structure.neurons)
        m.submodules.adaptation = adaptation = Adaptation(structure)
        m.submodules.learner = learner = Learner(structure, self.lanes)

        connect_registers(m, self.registers, lanes, adaptation, learner)
        wiring.connect(m, wiring.flipped(access), sweeper.access, adaptation.access, learner.access)
        for ends in (
            (wiring.flipped(self.events), queue.events),
            (sequencer.spikes, wiring.flipped(self.spikes)),
            (queue.head, sequencer.head),
            (queue.forced, sequencer.forced),
            (sweeper.operation, lanes.operation),
            (lanes.strongest, sequencer.strongest),
            (lanes.peeked, learner.peeked),
            (adaptation.copy, lanes.adaptation),
            (fired.latest, learner.latest),
        ):
            wiring.connect(m, *ends)
        _share(m, queue.spikes, learner.active, learner.spikes, sweeper.spikes)
        _share(m, fired.entries, learner.active, learner.fired, self.features)
        if structure.is_conv:
            wiring.connect(m, lanes.strongest, wiring.flipped(self.strongest))
            with m.If(~sequencer.busy):
                wiring.connect(m, wiring.flipped(self.operation), lanes.operation)

        m.d.comb += [
            *drive(self, busy=sequencer.busy, waiting=sequencer.waiting),
            *drive(self.activity, reads=lanes.operation.add, learns=learner.busy),
            *drive(queue, begin=self.begin, release=sequencer.release),
            *drive(
                sequencer,
                begin=self.begin,
                learning=self.learning,
                drained=queue.drained,
                sweeping=sweeper.busy,
                searching=lanes.searching,
                helpers_busy=fired.busy | adaptation.busy | learner.busy,
            ),
            *pass_on(sequencer, sweeper, "integrate", "search", "silence", "neuron"),
            *pass_on(sequencer, sweeper, "may_commit", "fresh", "first"),
            *drive(sweeper, step=queue.head.step),
            *drive(lanes, learning=self.learning),
            *pass_on(sequencer, fired, "record", "neuron"),
            *drive(fired, begin=self.begin),
            *pass_on(sequencer, adaptation, "rise", "neuron"),
            *drive(adaptation, decay=self.decay if structure.is_conv else sequencer.prepare),
            *pass_on(sequencer, learner, "step", "depress", "potentiate"),
            *drive(learner, number=self.number, forget=sequencer.prepare),
        ]
        if structure.is_conv:
            m.d.comb += self.busy.eq(sequencer.busy | adaptation.busy)

        # Between samples the host has the learner's ports to the weights.
        in_weights = access.valid & (access.window == Window.WEIGHTS)
        synapse = {"source": access.row, "neuron": access.column}
        with m.If(sequencer.busy):
            wiring.connect(m, learner.peek, lanes.peek)
            wiring.connect(m, learner.poke, lanes.poke)
        with m.Else():
            m.d.comb += drive(lanes.peek, valid=in_weights & ~access.write, **synapse)
            m.d.comb += drive(lanes.poke, valid=in_weights & access.write, **synapse)
            m.d.comb += lanes.poke.state.eq(access.data)
        m.d.comb += drive(
            self.answer,
            valid=adaptation.answer.valid | lanes.peeked.valid & ~sequencer.busy,
            data=Mux(adaptation.answer.valid, adaptation.answer.data, lanes.peeked.state),
        )

        changes = {
            Probe.MARGIN: sequencer.change,
            Probe.WEIGHTS: learner.change,
            Probe.ADAPTATION: adaptation.change,
        }
        for signal, change in changes.items():
            with m.If(change.valid):
                m.d.comb += drive(self.probe, signal=signal, step=sequencer.step)
                m.d.comb += pass_on(change, self.probe, *change.signature.members)
        return m


def _share(m: Module, owner: Any, first_reads: Any, first: Any, second: Any) -> None:
    """Gives one list two readers that take turns."""
    m.d.comb += owner.position.eq(Mux(first_reads, first.position, second.position))
    fields = [name for name in owner.signature.members if name != "position"]
    m.d.comb += [*pass_on(owner, first, *fields), *pass_on(owner, second, *fields)]
