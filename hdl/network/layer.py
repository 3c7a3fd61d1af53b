"""A layer: a connection, lanes and neurons, and a competition and a rule if it has them.

    spikes -> connection -> sweeper -> lanes -> neuron units -> emitter -> pooling -> spikes
                  |                      ^                         |
                  +----> sequencer ----> learner <-----------------+

This file only wires it.
"""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import ANSWER, Unit, bundle, drive, pass_on
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.connections import Connection
from trispike.hdl.network.emitter import Emitter
from trispike.hdl.network.forcing import Forcing
from trispike.hdl.network.lanes import Accumulators
from trispike.hdl.network.learner import Learner
from trispike.hdl.network.patches.connection import PatchConnection
from trispike.hdl.network.pooling import PatchPooling, SumPooling
from trispike.hdl.network.ports import (
    SIGHTING,
    access_port,
    connect_registers,
    probe_port,
    sample_port,
    settings,
    spike_stream,
)
from trispike.hdl.network.random import DRAW
from trispike.hdl.network.sequencer import Sequencer
from trispike.hdl.network.sweeper import Sweeper
from trispike.hdl.network.units import NeuronUnits
from trispike.hdl.target import Lanes
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import LayerShape

PROBE_CHANNELS = 2  # of a layer: what its neurons do, and what it learns


class Layer(Unit):
    """What a hidden layer and the read-out have in common.

    spikes:     its input. A layer that cannot keep up holds back the one before it
    sample:     holds from START until the answer; `is_learning` likewise
    access:     the host's, between samples, and its `answer`
    draw:       for its rule. A hidden layer `claims_dice` three cycles ahead
    saturates:  a value has stopped at the end of its range
    activity:   for the counters
    """

    def __init__(
        self, layer: LayerShape, lanes: Lanes, classes: int, is_spread: bool, **ports: wiring.Member
    ) -> None:
        self.layer, self.lanes, self.is_spread = layer, lanes, is_spread
        shared = {
            "spikes": In(spike_stream(layer.connection.most_count)),
            "registers": In(settings(layer)),
            "sample": In(sample_port(classes)),
            "is_learning": In(1),
            "access": In(access_port(layer)),
            "answer": Out(ANSWER),
            "draw": Out(DRAW),
            "claims_dice": Out(1),
            "saturates": Out(1),
            "busy": Out(1),
            "activity": Out(bundle(reads=1, learns=1, updates=1)),
            "probe": Out(probe_port(PROBE_CHANNELS)),
        }
        super().__init__(shared | ports)

    def _integrate(self, m: Module) -> None:
        """Joins all from the connection to the neurons, but for the connection's input."""
        layer, lanes = self.layer, self.lanes
        kind = PatchConnection if layer.is_patches else Connection
        m.submodules.connection = self._connection = connection = kind(layer, lanes.rows(layer))
        m.submodules.sequencer = self._sequencer = sequencer = Sequencer(layer)
        m.submodules.sweeper = self._sweeper = sweeper = Sweeper(layer, lanes)
        m.submodules.lanes = self._lanes = accumulators = Accumulators(layer, lanes)
        m.submodules.neurons = self._neurons = neurons = NeuronUnits(layer, lanes)
        connect_registers(m, self.registers, neurons)
        for ends in (
            (wiring.flipped(self.access), accumulators.access, neurons.access),
            (connection.tasks, sequencer.tasks),
            (relayed(m, "to_sweeper", connection.operations, self.is_spread), sweeper.operations),
            (sweeper.work, accumulators.work),
            (sweeper.visit, neurons.visit),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            *drive(sequencer, continues=self.sample.continues, sweeping=sweeper.sweeping),
            *drive(neurons, drives=accumulators.drives, begin=sequencer.sweep),
            *pass_on(sequencer, neurons, "is_fresh", "is_forced", "is_learning", "elapsed"),
            sweeper.begin.eq(sequencer.sweep),
            self.activity.reads.eq(sweeper.work.add),
        ]
        if not layer.is_patches:
            m.d.comb += connection.continues.eq(self.sample.continues)

    def _answer(self, m: Module, *answers: Any) -> None:
        for answer in answers:
            with m.If(answer.valid):
                m.d.comb += pass_on(answer, self.answer, "valid", "data")
        if len(answers) == 1:
            m.d.comb += self.answer.data.eq(answers[0].data)

    def _show(self, m: Module, *channels: dict[Probe, dict[str, Any]]) -> None:
        """Each channel's signals take turns. Each has a `valid`, and some fields of a sighting."""
        m.submodules.probe = probe = Module()
        sightings = [Signal(SIGHTING, name="sighting") for _ in channels]
        probe.d.comb += self.probe.payload.eq(Cat(sightings))
        for number, (sighting, signals) in enumerate(zip(sightings, channels, strict=True)):
            probe.d.sync += self.probe.valid[number].eq(0)
            for signal, fields in signals.items():
                with probe.If(fields.pop("valid")):
                    probe.d.sync += self.probe.valid[number].eq(1)
                    known = {"row": 0, "column": 0, "step": self._sequencer.step} | fields
                    probe.d.sync += drive(sighting, signal=signal, layer=self.layer.number, **known)

    def _potentials(self) -> dict[Probe, dict[str, Any]]:
        total = {"valid": self._sequencer.ends_update, "value": self._neurons.total}
        return {Probe.POTENTIALS: total}


def fields_of(change: Any) -> dict[str, Any]:
    return {name: getattr(change, name) for name in change.signature.members}


class HiddenLayer(Layer):
    """outputs:  its spikes after any pooling, between the markers of its input"""

    def __init__(self, layer: LayerShape, lanes: Lanes, classes: int, is_spread: bool) -> None:
        outputs = Out(spike_stream(layer.most_output_count))
        super().__init__(layer, lanes, classes, is_spread, outputs=outputs)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._integrate(m)
        layer, connection, sequencer = self.layer, self._connection, self._sequencer
        sweeper, neurons = self._sweeper, self._neurons
        m.submodules.emitter = emitter = Emitter(layer, self.lanes)
        wiring.connect(m, wiring.flipped(self.spikes), connection.spikes)
        wiring.connect(m, neurons.volley, emitter.volley)
        wiring.connect(m, sequencer.markers, emitter.markers)
        is_learning = self.is_learning if layer.learns else 0
        m.d.comb += [
            *drive(sequencer, stdp_is_on=is_learning, is_settling=neurons.busy | emitter.busy),
            *drive(sweeper, has_room=emitter.has_room, may_add=is_learning == 0),
            self.saturates.eq(neurons.saturates),
        ]
        fired = emitter.fired
        if layer.is_patches:
            connect_registers(m, self.registers, connection)
            m.d.comb += drive(connection, number=self.sample.number, stdp_is_on=is_learning)
            m.d.comb += emitter.is_muted.eq(~sequencer.is_competing)
        if layer.connection.recurrent:
            m.d.comb += connection.own.valid.eq(fired.valid)
            m.d.comb += drive(connection.own.entry, index=fired.neuron, count=fired.count)
        if layer.neuron.can_be_forced:
            self._force(m)

        is_busy = connection.busy | sequencer.busy | emitter.spikes.valid
        if layer.is_patches or layer.pool_area > 1:
            kind = PatchPooling if layer.is_patches else SumPooling
            m.submodules.pooling = pooling = kind(layer)
            unpooled = relayed(m, "to_pooling", emitter.spikes, self.is_spread)
            wiring.connect(m, unpooled, pooling.spikes)
            wiring.connect(m, pooling.pooled, wiring.flipped(self.outputs))
            is_busy |= unpooled.valid | pooling.busy
        else:
            wiring.connect(m, emitter.spikes, wiring.flipped(self.outputs))
        m.d.sync += self.busy.eq(is_busy)

        spike = {"valid": fired.valid, "value": fired.neuron, "column": fired.count}
        changes = self._learn(m, fired) if layer.learns else {}
        self._show(m, {Probe.SPIKE: spike} | self._potentials(), changes)
        if not layer.learns:
            self._answer(m, self._lanes.answer)
        return m

    def _force(self, m: Module) -> None:
        connection, sequencer = self._connection, self._sequencer
        m.submodules.forcing = forcing = Forcing(self.layer, self.lanes)
        wiring.connect(m, connection.forced, forcing.kernels)
        wiring.connect(m, self._sweeper.visit, forcing.visit)
        m.d.comb += [
            connection.layer_is_idle.eq(~sequencer.busy),
            forcing.closes.eq(connection.closes),
            self._neurons.forced.eq(forcing.mask),
        ]

    def _learn(self, m: Module, fired: Any) -> dict[Probe, dict[str, Any]]:
        sequencer, sweeper = self._sequencer, self._sweeper
        m.submodules.learner = learner = Learner(self.layer, self.lanes)
        connect_registers(m, self.registers, learner)
        for ends in (
            (wiring.flipped(self.access), learner.access),
            (sequencer.lesson, learner.lesson),
            (sweeper.source, learner.source),
            (learner.synapses, self._lanes.synapses),
            (learner.draw, wiring.flipped(self.draw)),
            (learner.copy, self._neurons.adaptation),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            learner.number.eq(self.sample.number),
            self.claims_dice.eq(learner.claims_dice),
            *pass_on(sequencer, learner, "step", "elapsed", "is_learning"),
            *pass_on(fired, learner.fired, "valid", "neuron"),
            sweeper.learning_position.eq(learner.position),
            sequencer.learner_is_busy.eq(learner.busy),
            *drive(self.activity, learns=learner.busy, updates=learner.weight_change.valid),
        ]
        self._answer(m, self._lanes.answer, learner.answer)
        return {
            Probe.WEIGHTS: fields_of(learner.weight_change),
            Probe.ADAPTATION: fields_of(learner.adaptation_change),
        }
