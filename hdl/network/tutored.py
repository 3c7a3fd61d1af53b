"""The layers that learn by errors: a gated one, and the read-out. This file only wires them."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from trispike.hdl.lib.ports import Unit, drive, pass_on, taken
from trispike.hdl.network.connections import Connection
from trispike.hdl.network.feedback import Corrector, Feedback, correction_port, way_back
from trispike.hdl.network.gated import GatedLearner, gate_port
from trispike.hdl.network.judge import Judge
from trispike.hdl.network.layer import Channel, HiddenLayer, Layer
from trispike.hdl.network.ports import Item, connect_registers
from trispike.hdl.network.readout import Readout
from trispike.hdl.network.tutor import Tutor
from trispike.hdl.target import Target
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import LayerShape


class GatedLayer(HiddenLayer):
    """A layer of spiking neurons that learns by the error-gated rule.

    gate:  from the tutor: when the errors are known
    back:  takes those errors, and returns its inputs'. The first gated layer returns none
    """

    def __init__(self, target: Target, layer: LayerShape) -> None:
        super().__init__(target, layer, gate=In(gate_port()), back=In(way_back(layer)))

    def _learn(self, m: Module, fired: Any, *also_adapting: Unit) -> list[Channel]:
        sequencer, synapses = self._sequencer, self._lanes.synapses
        m.submodules.learner = learner = GatedLearner(self.layer, self.lanes)
        connect_registers(m, self.registers, learner)
        for ends in (
            (wiring.flipped(self.access), learner.access),
            (wiring.flipped(self.gate), learner.gate),
            (wiring.flipped(self.back.errors), learner.errors),
            (sequencer.commands, learner.commands),
            (self._sweeper.source, learner.source),
            (self._neurons.near, learner.near),
            (learner.synapses, synapses),
            (learner.draw, wiring.flipped(self.draws[0])),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            learner.number.eq(self.sample.number),
            *pass_on(sequencer, learner, "step", "is_learning"),
            *pass_on(fired, learner.fired, "valid", "neuron"),
            sequencer.learner_is_busy.eq(learner.busy),
            *drive(self.activity, learns=learner.busy, updates=learner.synapses.poke.valid),
        ]
        if self.layer != self.target.structure.gated[0]:
            m.submodules.feedback = feedback = Feedback(self.layer, self.lanes)
            wiring.connect(m, wiring.flipped(self.back), feedback.back)
            m.d.comb += pass_on(synapses, feedback.synapses, "states", "place")
            with m.If(feedback.synapses.peek.valid):
                m.d.comb += pass_on(
                    feedback.synapses.peek, synapses.peek, "valid", "lines", "kernel"
                )
        self._answer(m, self._lanes.answer)
        return [{Probe.WEIGHTS: self._shown(learner.change)}]


class TutoredReadout(Readout):
    """A read-out that learns by its errors, and sends them back. It has a corrector, not a teacher.

    back:        takes the classes' errors from the tutor, and returns those of its inputs
    correction:  what else the tutor tells the corrector
    """

    def __init__(self, target: Target) -> None:
        back = In(way_back(target.structure.readout))
        super().__init__(target, back=back, correction=In(correction_port()))

    def _teach(self, m: Module, connection: Connection, judge: Judge) -> Channel:
        m.submodules.corrector = corrector = Corrector(self.layer, self.lanes)
        connect_registers(m, self.registers, corrector)
        for ends in (
            (wiring.flipped(self.access), corrector.access),
            (wiring.flipped(self.back), corrector.back),
            (wiring.flipped(self.correction), corrector.correction),
            (corrector.draw, wiring.flipped(self.draws[0])),
            (corrector.synapses, self._lanes.synapses),
        ):
            wiring.connect(m, *ends)
        item = self.spikes.payload
        is_spike = taken(self.spikes) & (item.kind == Item.SPIKE)
        m.d.sync += drive(corrector.spike, valid=is_spike, index=item.value, count=item.count)
        m.d.comb += corrector.is_learning.eq(self.is_learning)
        return {Probe.READOUT: self._shown(corrector.change)}


def join_tutor(m: Module, tutor: Tutor, sample: Any, layers: list[Layer]) -> None:
    """Joins the tutor to the layers.

    Call it after the layers have been given the sample, since it overrules some of those wires.
    """
    readout = layers[-1]
    gated = [layer for layer in layers if layer.layer.is_gated]
    wiring.connect(m, sample, tutor.sample)
    wiring.connect(m, tutor.correction, readout.correction)
    connect_registers(m, readout.registers, tutor)
    m.d.comb += readout.sample.wants_scores.eq(1)
    for layer in (*gated, readout):
        wiring.connect(m, getattr(tutor, f"back{layer.layer.number}"), layer.back)
    for place, layer in enumerate(gated):
        wiring.connect(m, tutor.gates[place], layer.gate)
        m.d.comb += layer.is_learning.eq(tutor.is_learning[place])
        way_back_to_it = getattr(tutor, f"back{layer.layer.number + 1}")
        m.d.comb += way_back_to_it.factor.eq(layer.registers.feedback)
