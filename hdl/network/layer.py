"""A layer: a connection, lanes and neurons, and a competition and a rule if it has them.

    spikes -> connection -> sweeper -> lanes -> neuron units -> emitter -> pooling -> spikes
                  |                      ^                         |
                  +----> sequencer ----> learner <-----------------+

This file only wires it.
"""

from itertools import zip_longest
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import ANSWER, Unit, bundle, drive, first_valid, pass_on
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.connections import Connection
from trispike.hdl.network.emitter import Emitter
from trispike.hdl.network.forcing import Forcing
from trispike.hdl.network.lanes import Accumulators
from trispike.hdl.network.learner import Learner
from trispike.hdl.network.noise import ReadNoise
from trispike.hdl.network.pooling import SumPooling
from trispike.hdl.network.ports import (
    SIGHTING,
    access_port,
    connect_registers,
    probe_port,
    registers_port,
    sample_port,
    spike_stream,
)
from trispike.hdl.network.random import DRAW
from trispike.hdl.network.sequencer import Sequencer
from trispike.hdl.network.sweeper import Sweeper
from trispike.hdl.network.units import NeuronUnits
from trispike.hdl.target import Lanes, Target
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import LayerShape

# Signals that take turns on the probe. Each has a `valid`, and some fields of a sighting.
Channel = dict[Probe, dict[str, Any]]


def probe_channels(layer: LayerShape, lanes: Lanes) -> int:
    """One channel for the neurons, one for each learner, and one for the winners of patches."""
    return 1 + lanes.learners + (1 if layer.is_patches else 0)


class Layer(Unit):
    """What all kinds of layer share: these ports, and the methods that wire up their blocks.

    spikes:         its input. A layer that cannot keep up holds back the one before it
    sample:         what is known of the sample, from START until the answer
    is_learning:    this layer learns from the sample
    registers:      its numbers
    access:         the host's reads and writes between samples; a read gives an `answer`
    draws:          random numbers for its learners
    claims_dice:    a hidden layer will draw in three cycles, so that the encoder must not
    dice_are_busy:  in a folded core the encoder is drawing, so that the layer must wait
    saturates:      a value has stopped at the end of its range
    activity:       what it does in this cycle, for the counters
    busy:           it has work left
    probe:          its spikes and changes, for `verify`
    """

    def __init__(self, target: Target, layer: LayerShape, **ports: wiring.Member) -> None:
        self.target, self.layer, self.lanes = target, layer, target.lanes[layer.number]
        # The layer that the neuron units update. Patches learn as a dense layer of a patch's size.
        self.stepped = layer.as_dense if layer.is_patches else layer
        shared = {
            "spikes": In(spike_stream(layer.connection.most_count)),
            "registers": In(registers_port(layer)),
            "sample": In(sample_port(target.built.classes)),
            "is_learning": In(1),
            "access": In(access_port(layer)),
            "answer": Out(ANSWER),
            "draws": Out(DRAW).array(self.lanes.learners),
            "claims_dice": Out(1),
            "dice_are_busy": In(1),
            "saturates": Out(1),
            "busy": Out(1),
            "activity": Out(bundle(reads=1, learns=1, updates=1)),
            "probe": Out(probe_port(probe_channels(layer, self.lanes))),
        }
        super().__init__(shared | ports)

    def _connect(self, m: Module) -> Connection:
        """Adds the connection, the lanes and the neurons. The caller joins the input."""
        m.submodules.connection = connection = Connection(self.layer, self.lanes.rows(self.layer))
        m.submodules.lanes = self._lanes = Accumulators(self.layer, self.lanes)
        self._integrate(m, connection)
        wiring.connect(m, wiring.flipped(self.access), self._lanes.access)
        wiring.connect(m, self._sweeper.work, self._lanes.work)
        m.d.comb += connection.continues.eq(self.sample.continues)
        m.d.comb += self.activity.reads.eq(self._sweeper.work.add)
        return connection

    def _integrate(self, m: Module, connection: Any) -> None:
        """Adds the blocks that update the neurons, from a connection's tasks and operations."""
        layer, lanes, is_spread = self.stepped, self.lanes, self.target.is_spread
        sequencer = Sequencer(layer, has_rests=self.layer.is_patches)
        m.submodules.sequencer = self._sequencer = sequencer
        m.submodules.sweeper = self._sweeper = sweeper = Sweeper(layer, lanes)
        m.submodules.neurons = self._neurons = neurons = NeuronUnits(layer, lanes)
        connect_registers(m, self.registers, neurons)
        # END and the next START can then wait here, while the spikes behind them are added up.
        has_queue = self.target.overlaps and layer.neuron.fires and not self.layer.is_patches
        self._tasks = relayed(m, "to_sequencer", connection.tasks, has_queue)
        for ends in (
            (wiring.flipped(self.access), neurons.access),
            (self._tasks, sequencer.tasks),
            (relayed(m, "to_sweeper", connection.operations, is_spread), sweeper.operations),
            (sweeper.visit, neurons.visit),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            *drive(sequencer, continues=self.sample.continues, sweeping=sweeper.sweeping),
            *drive(neurons, drives=self._lanes.drives, begin=sequencer.sweep),
            *pass_on(sequencer, neurons, "is_fresh", "is_forced", "is_learning", "elapsed"),
            sweeper.begin.eq(sequencer.sweep),
        ]
        if layer.synapse.has_noise:
            self._add_noise(m)

    def _add_noise(self, m: Module) -> None:
        m.submodules.noise = noise = ReadNoise(self.layer, self.lanes)
        connect_registers(m, self.registers, noise)
        wiring.connect(m, wiring.flipped(self.access), noise.access)
        m.d.comb += [
            *pass_on(self._sweeper.work, noise.work, "add", "commit"),
            *pass_on(self._sweeper.visit, noise.visit, "position", "kernel"),
            *drive(noise, number=self.sample.number, step=self._sequencer.step),
            self._neurons.noises.eq(noise.noises),
        ]

    def _fire(self, m: Module) -> Emitter:
        sequencer, neurons = self._sequencer, self._neurons
        m.submodules.emitter = emitter = Emitter(self.stepped, self.lanes)
        wiring.connect(m, neurons.volley, emitter.volley)
        wiring.connect(m, sequencer.markers, emitter.markers)
        is_learning = self.is_learning if self.layer.learns else 0
        may_add = (is_learning == 0) | sequencer.is_between
        m.d.comb += [
            *drive(sequencer, is_learning=is_learning, is_settling=neurons.busy | emitter.busy),
            *drive(self._sweeper, has_room=emitter.has_room, may_add=may_add),
            self.saturates.eq(neurons.saturates),
        ]
        return emitter

    def _learn(self, m: Module, fired: Any, *also_adapting: Unit) -> list[Channel]:
        """Adds STDP. The blocks in `also_adapting` get the adaptations, as the neuron units do."""
        sequencer, sweeper = self._sequencer, self._sweeper
        m.submodules.learner = learner = Learner(self.stepped, self.lanes)
        connect_registers(m, self.registers, learner)
        adapting = (unit.adaptations for unit in (self._neurons, *also_adapting))
        for ends in (
            (wiring.flipped(self.access), learner.access),
            (sequencer.commands, learner.commands),
            (sweeper.source, learner.source),
            (learner.synapses, self._lanes.synapses),
            *zip(learner.draws, map(wiring.flipped, self.draws), strict=True),
            *zip(learner.copies, *adapting, strict=True),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            *drive(learner, number=self.sample.number, dice_are_busy=self.dice_are_busy),
            self.claims_dice.eq(learner.claims_dice),
            *pass_on(sequencer, learner, "step", "elapsed", "is_learning"),
            *pass_on(fired, learner.fired, "valid", "neuron"),
            sweeper.learning_position.eq(learner.position),
            sequencer.learner_is_busy.eq(learner.busy),
            *drive(self.activity, learns=learner.busy, updates=learner.synapses.poke.valid.any()),
        ]
        self._answer(m, self._lanes.answer, learner.answer)
        channels = []
        for weight, adaptation in zip_longest(learner.weight_changes, learner.adaptation_changes):
            channels.append({Probe.WEIGHTS: self._shown(weight)})
            if adaptation:
                channels[-1][Probe.ADAPTATION] = self._shown(adaptation)
        return channels

    def _answer(self, m: Module, *answers: Any) -> None:
        m.d.comb += first_valid(self.answer, list(answers))

    def _show(self, m: Module, *channels: Channel) -> None:
        """Drives the probe from these channels."""
        m.submodules.probe = probe = Module()
        sightings = [Signal(SIGHTING, name="sighting") for _ in channels]
        probe.d.comb += self.probe.payload.eq(Cat(sightings))
        for number, (sighting, signals) in enumerate(zip(sightings, channels, strict=True)):
            probe.d.sync += self.probe.valid[number].eq(0)
            for signal, fields in signals.items():
                with probe.If(fields.pop("valid")):
                    probe.d.sync += self.probe.valid[number].eq(1)
                    known = {"row": 0, "column": 0} | fields
                    probe.d.sync += drive(sighting, signal=signal, layer=self.layer.number, **known)

    def _shown(self, change: Any) -> dict[str, Any]:
        """A change to what has been learnt, as the fields of a sighting."""
        fields = {name: getattr(change, name) for name in change.signature.members}
        return fields | {"step": self._sequencer.step}

    def _potentials_shown(self) -> Channel:
        sequencer = self._sequencer
        total = {"valid": sequencer.ends_update, "value": self._neurons.total}
        return {Probe.POTENTIALS: total | {"step": sequencer.step}}

    def _spikes_shown(self, emitter: Emitter) -> Channel:
        fired = emitter.fired
        spike = {"valid": fired.valid, "value": fired.neuron, "column": fired.count}
        return {Probe.SPIKE: spike | {"step": self._sequencer.step}} | self._potentials_shown()


class HiddenLayer(Layer):
    """A layer of spiking neurons, with its weights, and a competition and a rule if it has them.

    outputs:  its spikes after any pooling, between the markers of its input
    """

    def __init__(self, target: Target, layer: LayerShape, **ports: wiring.Member) -> None:
        super().__init__(target, layer, outputs=Out(spike_stream(layer.most_output_count)), **ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, connection = self.layer, self._connect(m)
        emitter = self._fire(m)
        wiring.connect(m, wiring.flipped(self.spikes), connection.spikes)
        fired = emitter.fired
        if layer.connection.recurrent:
            m.d.comb += connection.own.valid.eq(fired.valid)
            m.d.comb += drive(connection.own.entry, index=fired.neuron, count=fired.count)
        if layer.neuron.can_be_forced:
            self._force(m, connection)

        is_busy = connection.busy | self._tasks.valid | self._sequencer.busy | emitter.spikes.valid
        if layer.pool_area > 1:
            m.submodules.pooling = pooling = SumPooling(layer)
            unpooled = relayed(m, "to_pooling", emitter.spikes, self.target.is_spread)
            wiring.connect(m, unpooled, pooling.spikes)
            wiring.connect(m, pooling.pooled, wiring.flipped(self.outputs))
            is_busy |= unpooled.valid | pooling.busy
        else:
            wiring.connect(m, emitter.spikes, wiring.flipped(self.outputs))
        m.d.sync += self.busy.eq(is_busy)

        changes = self._learn(m, fired) if layer.learns else []
        self._show(m, self._spikes_shown(emitter), *changes)
        if not layer.learns:
            self._answer(m, self._lanes.answer)
        return m

    def _force(self, m: Module, connection: Connection) -> None:
        m.submodules.forcing = forcing = Forcing(self.layer, self.lanes)
        wiring.connect(m, connection.forced, forcing.kernels)
        wiring.connect(m, self._sweeper.visit, forcing.visit)
        m.d.comb += [
            connection.layer_is_idle.eq(~self._sequencer.busy & ~self._tasks.valid),
            forcing.closes.eq(connection.closes),
            self._neurons.forced.eq(forcing.mask),
        ]
