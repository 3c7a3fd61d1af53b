"""The error-gated rule of `model.network.gated`, one synapse a cycle.

A step has three passes through one datapath: the traces of the sources that spike, the synapses of
the neurons that are chosen to commands, and the traces of the neurons that have fired.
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
from trispike.hdl.network.ports import CHANGE, access_port, registers_port
from trispike.hdl.network.random import DRAW, purpose_in, random_word
from trispike.hdl.network.rule import RULE_REGISTERS, PassInputs, apply_rule, history_layout
from trispike.hdl.network.sequencer import commands_port
from trispike.hdl.network.units import near_port
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.random import Purpose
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
    """How the tutor holds a gated layer's learning back until the errors are known."""
    return wiring.Signature(
        {
            "is_open": Out(1),  # the errors are known, so that learning may go on
            "has_errors": Out(1),  # low if the answer was good enough, or had no label
            "slowing": Out(SLOWING_BITS),  # how many times the nudges are halved
            "is_pending": In(1),  # the layer has a step that it has yet to learn
        }
    )


class Chooser(Unit):
    """Chooses the neurons that learn: those near their threshold whose error is over a bar.

    The bar changes with the sample, the step and the neuron, so that the size of an error is the
    chance of being chosen.

    near:    the neurons that are within reach of their threshold. They wait until the gate
             `is_open`
    errors:  each neuron's error. No neuron is chosen unless the answer `has_errors`
    count:   the sample's number plus the step's, which sets each neuron's bar
    chosen:  each neuron that learns; `is_reversed` if its weights must fall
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
        others = (held.units & (held.units - 1))[:units]  # all but the lowest
        unit = Signal(range(units))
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

    commands:     from the sequencer. None may come while it is `busy`, or while a step is pending
    source:       each source that spikes in the step
    fired:        each of the layer's own spikes
    near:         the neurons that are within reach of their threshold
    errors:       each neuron's error, from the tutor
    gate:         says when those errors are known
    is_learning:  the rule is on for this sample
    draw:         its random numbers, which the sample's `number` and the `step` select
    synapses:     reads and writes the layer's weights
    change:       each new state of a synapse, for the probe
    registers:    the layer's numbers
    access:       the host's writes to the tables
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        self.source_bits = index_bits(layer.connection.sources)
        self.kernel_bits = index_bits(layer.kernels)
        super().__init__(
            {
                "registers": In(registers_port(layer)),
                "access": In(access_port(layer)),
                "draw": Out(DRAW),
                "number": In(SAMPLE_BITS),
                "step": In(STEP_BITS),
                "is_learning": In(1),
                "commands": In(commands_port()),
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
        job_kinds = dict.fromkeys(("forgets", "on_source", "on_synapse", "on_neuron"), 1)
        self._job: Any = Signal(data.StructLayout(fields | job_kinds), name="job")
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
        """Runs the rule's clock. Returns whether the histories must now be cleared."""
        commands, clock, is_stale = self.commands, self._clock, Signal(init=1)
        restarts = commands.resets | (clock >= CLOCK_RESTART)
        forgets = commands.begins & self.is_learning & (restarts | is_stale)
        with m.If(commands.begins & restarts):
            m.d.sync += [clock.eq(0), is_stale.eq(1)]
        with m.Elif(commands.arrives):
            m.d.sync += clock.eq(clock + 1)
        with m.If(forgets):
            m.d.sync += is_stale.eq(0)
        return forgets

    def _schedule(self, m: Module, in_flight: Any) -> None:
        """Issues the jobs of each pass, one a cycle."""
        layer, commands, job, gate = self.layer, self.commands, self._job, self.gate
        sources, kernels = layer.connection.sources, layer.kernels
        chooser, forgets = self._choose(m), self._keep_time(m)
        chosen = chooser.chosen
        spiking = self._queue(m, "spiking", sources, self.source.valid, self.source.index)
        fired = self._queue(m, "fired", kernels, self.fired.valid, self.fired.neuron + Const(0, 1))
        chosen_queue = self._queue(
            m, "chosen", kernels, chosen.valid, Cat(chosen.kernel, chosen.is_reversed)
        )
        count = Signal(range(max(sources, kernels)))
        m.d.sync += drive(job, forgets=0, on_source=0, on_synapse=0, on_neuron=0)

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.sync += self._on_post.eq(~commands.depress)
                with m.If(forgets):
                    m.next = "FORGET"
                with m.Elif(commands.depress):
                    m.next = "SOURCES"
                with m.Elif(commands.potentiate):
                    m.next = "CHOSEN"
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
            with m.State("CHOSEN"), m.If(gate.is_open):
                m.d.comb += chosen_queue.items.ready.eq(1)
                with m.If(chosen_queue.items.valid):
                    m.d.sync += Cat(job.kernel, job.is_reversed).eq(chosen_queue.items.payload)
                    m.next = "SYNAPSES"
                with m.Elif(chosen_queue.is_empty & ~chooser.busy):
                    m.next = "NEURONS"
            with m.State("SYNAPSES"):
                m.d.sync += [*drive(job, on_synapse=1, source=count), count.eq(count + 1)]
                with m.If(count == sources - 1):
                    m.d.sync += count.eq(0)
                    m.next = "CHOSEN"
            with m.State("NEURONS"):
                m.d.comb += fired.items.ready.eq(1)
                with m.If(fired.items.valid):
                    m.d.sync += drive(job, on_neuron=1, kernel=fired.items.payload)
                with m.If(fired.is_empty):
                    m.next = "DRAIN"
            with m.State("DRAIN"), m.If(~in_flight):
                m.next = "IDLE"
        with m.If(commands.potentiate):
            m.d.sync += gate.is_pending.eq(1)
        with m.Elif(fsm.ongoing("IDLE")):
            m.d.sync += gate.is_pending.eq(0)
        # Waiting for the errors is not `busy`: the layer must pass on the ASK that leads to them.
        is_waiting = fsm.ongoing("CHOSEN") & ~gate.is_open
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") & ~is_waiting)

    def _datapath(self, m: Module) -> Any:
        """Returns whether a job is on its way."""
        m.submodules.pipe = pipe = Pipeline()
        layer, job, layout = self.layer, self._job, history_layout(self.layer)
        source, kernel = Staged(job.source), Staged(job.kernel)
        store_pre, fetch_pre = memory(m, "pre_histories", layout.size, 1 << self.source_bits)
        store_post, fetch_post = memory(m, "post_histories", layout.size, 1 << self.kernel_bits)
        pre, post = pipe.look_up("pre", fetch_pre, source), pipe.look_up("post", fetch_post, kernel)
        # This rule has no depression, so 0 stands in for the registers of that.
        registers = SimpleNamespace(
            **{name: getattr(self.registers, name, Const(0, 1)) for name in RULE_REGISTERS}
        )
        inputs = PassInputs(registers, self.access, self._clock, self._on_post)
        purpose = purpose_in(layer, Purpose.POTENTIATE)
        is_synapse, cells = flag(job.on_synapse), Cells(m, pipe, self, source, kernel)
        draw = cache(
            partial(random_word, pipe, self.draw, is_synapse, purpose, self.step, source, kernel)
        )
        paces = [cells.own_pace(draw)]
        ((nudge, history),) = apply_rule(m, pipe, layer, inputs, [pre], post, paces)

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
        """Applies the nudge, with the error's sign. Returns whether a synapse is on its way."""
        layer, synapses, source, kernel = self.layer, self.synapses, cells.source, cells.kernel
        slowed = pipe.step("slowed", lambda asked: asked >> self.gate.slowing, nudge)
        signed_nudge = pipe.step(
            "signed_nudge",
            lambda is_reversed, asked: Mux(is_reversed, -asked, asked),
            Staged(self._job.is_reversed),
            slowed,
        )
        random = draw()
        # The state is read as late as can be: it is wider than its address, and dearer to delay.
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
        return pipe.busy(job, cells.write_back(is_changed, place, new))
