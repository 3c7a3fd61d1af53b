"""A hidden layer's STDP: what it keeps of a step, and the order of its passes."""

from typing import Any

from amaranth import Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated, times
from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.ports import ANSWER, Unit, drive, flow
from trispike.hdl.network.adaptation import Adaptation
from trispike.hdl.network.fired import FiredList
from trispike.hdl.network.lanes import synapse_port
from trispike.hdl.network.passes import Passes
from trispike.hdl.network.ports import CHANGE, access_port, connect_registers, settings
from trispike.hdl.network.random import DRAW
from trispike.hdl.network.sequencer import lesson_port
from trispike.hdl.network.units import adaptation_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import (
    CLOCK_RESTART,
    SAMPLE_BITS,
    STEP_BITS,
    LayerShape,
    index_bits,
)


class Learner(Unit):
    """lesson:    the sequencer's commands. None may come while it is `busy`
    position:  the one that learns
    source:    each that spikes there; `fired`, each of the layer's spikes
    copy:      each new adaptation, for the neuron units
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "registers": In(settings(layer)),
                "access": In(access_port(layer)),
                "answer": Out(ANSWER),
                "draw": Out(DRAW),
                "claims_dice": Out(1),
                "number": In(SAMPLE_BITS),
                "step": In(STEP_BITS),
                "elapsed": In(range(layer.longest_gap + 1)),
                "is_learning": In(1),
                "lesson": In(lesson_port()),
                "position": Out(range(layer.live_positions)),
                "source": In(flow(index=index_bits(layer.connection.sources))),
                "fired": In(flow(neuron=range(layer.neurons))),
                "synapses": Out(synapse_port(layer, lanes)),
                "copy": Out(adaptation_port(layer)),
                "weight_change": Out(CHANGE),
                "adaptation_change": Out(CHANGE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, lesson = self.layer, self.lesson
        m.submodules.passes = passes = Passes(layer, self.lanes)
        m.submodules.fired = fired = FiredList(layer.kernels)
        m.submodules.adaptation = adaptation = Adaptation(layer)
        connect_registers(m, self.registers, passes, adaptation)
        wiring.connect(m, wiring.flipped(self.access), passes.access, adaptation.access)
        for ends in (
            (fired.entries, passes.fired),
            (fired.latest, passes.latest),
            (passes.synapses, wiring.flipped(self.synapses)),
            (passes.draw, wiring.flipped(self.draw)),
            (passes.change, wiring.flipped(self.weight_change)),
            (adaptation.change, wiring.flipped(self.adaptation_change)),
            (adaptation.copy, wiring.flipped(self.copy)),
            (adaptation.answer, wiring.flipped(self.answer)),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            passes.step.eq(self.step),
            self.claims_dice.eq(passes.claims_dice),
            passes.depress.eq(lesson.depress),
        ]
        self._keep_time(m, passes)
        self._list_sources(m, passes.sources)
        m.d.comb += fired.clear.eq(passes.forget)
        m.d.comb += adaptation.decay.eq(lesson.begins & lesson.decays & self.is_learning)

        newly = self._queue_spikes(m)
        kernel, is_helping = (
            Signal.like(newly.items.payload),
            passes.busy | fired.busy | adaptation.busy,
        )
        m.d.comb += [fired.index.eq(kernel), adaptation.kernel.eq(kernel)]
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(lesson.potentiate):
                m.next = "NEXT"
            with m.State("NEXT"), m.If(~is_helping):
                m.d.comb += newly.items.ready.eq(1)
                m.d.sync += kernel.eq(newly.items.payload)
                with m.If(newly.items.valid):
                    m.next = "RECORD"
                with m.Elif(newly.is_empty):
                    m.next = "IDLE"
            with m.State("RECORD"):
                m.d.comb += [fired.record.eq(1), adaptation.rise.eq(1)]
                m.next = "POTENTIATE"
            with m.State("POTENTIATE"), m.If(~fired.busy):
                m.d.comb += passes.potentiate.eq(1)
                m.next = "NEXT"
        m.d.comb += self.busy.eq(is_helping | ~fsm.ongoing("IDLE"))
        return m

    def _keep_time(self, m: Module, passes: Passes) -> None:
        """The rule's clock. Histories from before its restart are forgotten before use."""
        lesson, clock, is_stale = self.lesson, passes.clock, Signal(init=1)
        restarts = lesson.resets | (clock >= CLOCK_RESTART)
        with m.If(lesson.begins & restarts):
            m.d.sync += [clock.eq(0), is_stale.eq(1)]
        with m.Elif(lesson.arrives):
            gap_shape = unsigned(self.layer.rule.longest_gap.bit_length())
            m.d.sync += clock.eq(clock + saturated(self.elapsed, gap_shape))
        with m.If(lesson.begins & self.is_learning & (restarts | is_stale)):
            m.d.comb += passes.forget.eq(1)
            chosen, positions = self.number[: len(self.position)], self.layer.live_positions
            m.d.sync += is_stale.eq(0)
            m.d.sync += self.position.eq(Mux(chosen < positions, chosen, chosen - positions))

    def _list_sources(self, m: Module, sources: Any) -> None:
        store, fetch = memory(m, "sources", len(self.source.index), self.layer.connection.sources)
        is_listed = self.source.valid & self.is_learning
        m.d.comb += drive(store, en=is_listed, addr=sources.size, data=self.source.index)
        m.d.comb += fetch.addr.eq(sources.position)
        m.d.sync += sources.source.eq(fetch.data)
        with m.If(self.lesson.potentiate):
            m.d.sync += sources.size.eq(0)
        with m.Elif(is_listed):
            m.d.sync += sources.size.eq(sources.size + 1)

    def _queue_spikes(self, m: Module) -> Queue:
        """The kernels that have fired at the position that learns."""
        layer = self.layer
        m.submodules.newly = newly = Queue(
            index_bits(layer.kernels), 1 if layer.neuron.has_one_winner else layer.kernels
        )
        kernel, is_there = self.fired.neuron, 1
        if layer.live_positions > 1:
            first_neuron = Signal.like(self.fired.neuron)
            m.d.sync += first_neuron.eq(times(self.position, layer.kernels))
            kernel = self.fired.neuron - first_neuron
            is_there = (kernel >= 0) & (kernel < layer.kernels)
        m.d.sync += drive(
            newly.push, valid=self.fired.valid & self.is_learning & is_there, payload=kernel
        )
        return newly
