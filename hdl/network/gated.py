"""The error-gated rule of `model.network.gated`, one synapse a cycle.

A step has three passes through one datapath: the traces of the sources that spike, the synapses of
the neurons that are chosen to learn, and the traces of the neurons that have fired.
"""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, flow, pass_on
from trispike.hdl.network.cells import Cells
from trispike.hdl.network.errors import ERROR, errors_port
from trispike.hdl.network.ports import CHANGE, access_port, settings
from trispike.hdl.network.random import DRAW, random_word
from trispike.hdl.network.rule import RULE_REGISTERS, Moment, apply_rule, history_layout
from trispike.hdl.network.sequencer import lesson_port
from trispike.hdl.network.units import near_port
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.random import LAYER_SHIFT, Purpose
from trispike.model.plan.structure import (
    CLOCK_BITS,
    CLOCK_RESTART,
    ERROR_BITS,
    SAMPLE_BITS,
    SLOWING_BITS,
    STEP_BITS,
    LayerShape,
    index_bits,
)


def gate_port() -> wiring.Signature:
    """As the tutor sees it. A step `is_pending` until it has been learnt."""
    return wiring.Signature(
        {
            "is_open": Out(1),  # they are known
            "has_errors": Out(1),  # or else there are none
            "slowing": Out(SLOWING_BITS),
            "is_pending": In(1),
        }
    )


class Chooser(Unit):
    """Of the neurons `near` their threshold, lists those whose error is over the bar.

    count:   the sample's number plus the step's, which sets each neuron's bar
    chosen:  while the gate `is_open`
    errors:  each neuron's, if the sample `has_errors`
    busy:    a neuron is still to be judged
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "near": In(near_port(layer, lanes)),
                "errors": In(errors_port(layer.kernels)),
                "is_open": In(1),
                "has_errors": In(1),
                "count": In(ERROR_BITS),
                "chosen": Out(flow(kernel=index_bits(layer.kernels), is_reversed=1)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        layer, units, given = self.layer, self.lanes.units, self.errors
        m.submodules.queue = queue = Queue(self.near.payload.shape(), self.lanes.groups(layer))
        m.d.comb += pass_on(self.near, queue.push, "valid", "payload")

        held: Any = Signal.like(self.near.payload)
        others, unit = (held.units & held.units - 1)[:units], Signal(range(units))
        for each in reversed(range(units)):
            with m.If(held.units[each]):
                m.d.comb += unit.eq(each)
        m.d.comb += queue.items.ready.eq(self.is_open & ~others.any())
        m.d.sync += held.units.eq(others)
        with m.If(queue.items.ready & queue.items.valid):
            m.d.sync += held.eq(queue.items.payload)

        job = flag(held.units.any())
        kernel = pipe.step(
            "kernel",
            lambda k: k[: len(self.chosen.kernel)],
            Staged(held.first + unit + Const(0, 1)),
        )
        store, fetch = memory(m, "errors", ERROR, layer.kernels)
        m.d.comb += drive(store, en=given.valid, addr=given.index, data=given.value)
        error = pipe.look_up("error", fetch, kernel)
        bar = pipe.step("bar", lambda k: (self.count + k)[:ERROR_BITS][::-1], kernel)
        is_over = pipe.step("is_over", lambda e, b: abs(e.as_signed()) > b, error, bar)
        stage = is_over.stage
        m.d.comb += drive(
            self.chosen,
            valid=pipe.at(job, stage) & self.has_errors & is_over.value,
            kernel=pipe.at(kernel, stage),
            is_reversed=pipe.at(error, stage)[-1],
        )
        m.d.comb += self.busy.eq(~queue.is_empty | pipe.busy(job, stage))
        return m


class GatedLearner(Unit):
    """Changes a layer's weights by the error-gated rule, one synapse a cycle.

    lesson:        the sequencer's commands. None may come while it is `busy`, or a step is pending
    source:        each that spikes; `fired`, each of the layer's spikes
    change:        each new state of a synapse
    registers:     the layer's numbers
    access:        the host's, for the tables
    draw:          its random numbers, which the sample's `number` and the `step` select
    is_learning:   the rule is on for this sample
    gate, errors:  the tutor's
    near:          the neurons that are within reach of their threshold
    synapses:      its way to the layer's weights
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        self.source_bits = index_bits(layer.connection.sources)
        self.kernel_bits = index_bits(layer.kernels)
        super().__init__(
            {
                "registers": In(settings(layer)),
                "access": In(access_port(layer)),
                "draw": Out(DRAW),
                "number": In(SAMPLE_BITS),
                "step": In(STEP_BITS),
                "is_learning": In(1),
                "lesson": In(lesson_port()),
                "gate": In(gate_port()),
                "errors": In(errors_port(layer.kernels)),
                "near": In(near_port(layer, lanes)),
                "source": In(flow(index=self.source_bits)),
                "fired": In(flow(neuron=range(layer.neurons))),
                "synapses": Out(synapse_port(layer, lanes)),
                "change": Out(CHANGE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fields = {"source": self.source_bits, "kernel": self.kernel_bits, "is_reversed": 1}
        works = dict.fromkeys(("forgets", "on_source", "on_synapse", "on_neuron"), 1)
        self._job: Any = Signal(data.StructLayout(fields | works), name="job")
        self._clock, self._on_post = Signal(CLOCK_BITS, name="clock"), Signal(name="on_post")
        self._schedule(m, self._datapath(m))
        return m

    def _queue(self, m: Module, name: str, depth: int, valid: Any, payload: Any) -> Queue:
        m.submodules[name] = queue = Queue(len(payload), depth)
        m.d.comb += drive(queue.push, valid=valid & self.is_learning, payload=payload)
        return queue

    def _choose(self, m: Module) -> Chooser:
        m.submodules.chooser = chooser = Chooser(self.layer, self.lanes)
        wiring.connect(m, wiring.flipped(self.errors), chooser.errors)
        m.d.comb += [
            *drive(
                chooser.near, valid=self.near.valid & self.is_learning, payload=self.near.payload
            ),
            *pass_on(self.gate, chooser, "is_open", "has_errors"),
        ]
        m.d.sync += chooser.count.eq(self.number + self.step)
        return chooser

    def _keep_time(self, m: Module) -> Any:
        """Returns whether the histories, from before the clock's restart, must now be cleared."""
        lesson, clock, is_stale = self.lesson, self._clock, Signal(init=1)
        restarts = lesson.resets | (clock >= CLOCK_RESTART)
        forgets = lesson.begins & self.is_learning & (restarts | is_stale)
        with m.If(lesson.begins & restarts):
            m.d.sync += [clock.eq(0), is_stale.eq(1)]
        with m.Elif(lesson.arrives):
            m.d.sync += clock.eq(clock + 1)
        with m.If(forgets):
            m.d.sync += is_stale.eq(0)
        return forgets

    def _schedule(self, m: Module, in_flight: Any) -> None:
        layer, lesson, job, gate = self.layer, self.lesson, self._job, self.gate
        sources, kernels = layer.connection.sources, layer.kernels
        chooser, forgets = self._choose(m), self._keep_time(m)
        chosen = chooser.chosen
        spiking = self._queue(m, "spiking", sources, self.source.valid, self.source.index)
        fired = self._queue(m, "fired", kernels, self.fired.valid, self.fired.neuron + Const(0, 1))
        pupils = self._queue(
            m, "pupils", kernels, chosen.valid, Cat(chosen.kernel, chosen.is_reversed)
        )
        count = Signal(range(max(sources, kernels)))
        m.d.sync += drive(job, forgets=0, on_source=0, on_synapse=0, on_neuron=0)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += self._on_post.eq(~lesson.depress)
                with m.If(forgets):
                    m.next = "FORGET"
                with m.Elif(lesson.depress):
                    m.next = "SOURCES"
                with m.Elif(lesson.potentiate):
                    m.next = "PUPILS"
            with m.State("FORGET"):
                m.d.sync += drive(job, forgets=1, source=count, kernel=count)
                m.d.sync += count.eq(count + 1)
                with m.If(count == max(sources, kernels) - 1):
                    m.d.sync += count.eq(0)
                    m.next = "DRAIN"
            with m.State("SOURCES"):
                m.d.comb += spiking.items.ready.eq(1)
                m.d.sync += drive(job, on_source=spiking.items.valid, kernel=0)
                m.d.sync += job.source.eq(Mux(spiking.items.valid, spiking.items.payload, 0))
                with m.If(spiking.is_empty):
                    m.next = "DRAIN"
            with m.State("PUPILS"), m.If(gate.is_open):
                m.d.comb += pupils.items.ready.eq(1)
                with m.If(pupils.items.valid):
                    m.d.sync += Cat(job.kernel, job.is_reversed).eq(pupils.items.payload)
                    m.next = "SYNAPSES"
                with m.Elif(pupils.is_empty & ~chooser.busy):
                    m.next = "NEURONS"
            with m.State("SYNAPSES"):
                m.d.sync += [*drive(job, on_synapse=1, source=count), count.eq(count + 1)]
                with m.If(count == sources - 1):
                    m.d.sync += count.eq(0)
                    m.next = "PUPILS"
            with m.State("NEURONS"):
                m.d.comb += fired.items.ready.eq(1)
                with m.If(fired.items.valid):
                    m.d.sync += drive(job, on_neuron=1, kernel=fired.items.payload)
                with m.If(fired.is_empty):
                    m.next = "DRAIN"
            with m.State("DRAIN"), m.If(~in_flight):
                m.next = "IDLE"
        with m.If(lesson.potentiate):
            m.d.sync += gate.is_pending.eq(1)
        with m.Elif(fsm.ongoing("IDLE")):
            m.d.sync += gate.is_pending.eq(0)
        # While it waits for the errors, the layer must pass on the call that leads to them.
        is_waiting = fsm.ongoing("PUPILS") & ~gate.is_open
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") & ~is_waiting)

    def _datapath(self, m: Module) -> Any:
        """Returns whether a job is on its way."""
        m.submodules.pipe = pipe = Pipeline()
        layer, job, layout = self.layer, self._job, history_layout(self.layer)
        source, kernel = Staged(job.source), Staged(job.kernel)
        store_pre, fetch_pre = memory(m, "pre_histories", layout.size, 1 << self.source_bits)
        store_post, fetch_post = memory(m, "post_histories", layout.size, 1 << self.kernel_bits)
        pre, post = pipe.look_up("pre", fetch_pre, source), pipe.look_up("post", fetch_post, kernel)
        # It has no depression, so no register of that.
        registers = SimpleNamespace(
            **{name: getattr(self.registers, name, Const(0, 1)) for name in RULE_REGISTERS}
        )
        moment = Moment(registers, self.access, self._clock, self._on_post)
        purpose = layer.number << LAYER_SHIFT | Purpose.POTENTIATE.value
        is_synapse, cells = flag(job.on_synapse), Cells(m, pipe, self, source, kernel)
        draw = cache(
            partial(random_word, pipe, self.draw, is_synapse, purpose, self.step, source, kernel)
        )
        paces = [cells.own_pace(draw)]
        ((nudge, history),) = apply_rule(m, pipe, layer, moment, [pre], post, paces)

        stage = history.stage
        forgets = pipe.at(flag(job.forgets), stage)
        for store, is_spike, index in (
            (store_pre, job.on_source, source),
            (store_post, job.on_neuron, kernel),
        ):
            m.d.comb += drive(
                store,
                en=forgets | pipe.at(flag(is_spike), stage),
                addr=pipe.at(index, stage),
                data=Mux(forgets, 0, history.value),
            )
        is_recording = pipe.busy(flag(job.forgets | job.on_source | job.on_neuron), stage)
        return is_recording | self._potentiate(m, pipe, cells, is_synapse, nudge, draw)

    def _potentiate(
        self,
        m: Module,
        pipe: Pipeline,
        cells: Cells,
        job: Staged,
        nudge: Staged,
        draw: Callable[[], Staged],
    ) -> Any:
        layer, synapses, source, kernel = self.layer, self.synapses, cells.source, cells.kernel
        slowed = pipe.step("slowed", lambda r: r >> self.gate.slowing, nudge)
        signed_nudge = pipe.step(
            "signed_nudge",
            lambda is_reversed, r: Mux(is_reversed, -r, r),
            Staged(self._job.is_reversed),
            slowed,
        )
        random = draw()
        # No sooner than it is needed, since a state and its place are wider than their source.
        peek_at = max(0, random.stage - peek_latency(layer, self.lanes))
        m.d.comb += drive(
            synapses.peek,
            valid=pipe.at(job, peek_at),
            lines=pipe.at(source, peek_at),
            kernel=pipe.at(kernel, peek_at),
        )
        peeked_at = peek_at + peek_latency(layer, self.lanes)
        state, place = Staged(synapses.states[0], peeked_at), Staged(synapses.place, peeked_at)
        new = cells.written(state, signed_nudge, random)
        is_changed = pipe.wire(lambda valid, old, now: valid & (old != now), job, state, new)
        poke = synapses.poke
        m.d.sync += drive(
            poke, valid=is_changed.value, place=pipe.at(place, new.stage), states=new.value
        )
        m.submodules.probe = probe = Pipeline()
        row, column = (probe.at(index, new.stage + 1) for index in (source, kernel))
        m.d.comb += drive(
            self.change, valid=poke.valid, row=row, column=column, value=poke.states[0]
        )
        return pipe.busy(job, new.stage + 1)
