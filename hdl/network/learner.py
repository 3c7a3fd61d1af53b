"""STDP, one synapse a cycle. Its passes share one datapath, which drains between them."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import (
    ACCESS,
    CHANGE,
    LIST_LATENCY,
    Unit,
    drive,
    flow,
    loaded_table,
    memory,
    settings,
)
from trispike.hdl.network.fired import fired_port, latest_port
from trispike.hdl.network.lanes import peek_latency, synapse_port
from trispike.hdl.network.queue import spikes_port
from trispike.hdl.network.random import random_word
from trispike.hdl.network.rule import (
    RULE_REGISTERS,
    SHRINK_REGISTERS,
    apply_rule,
    history_bits,
    shrink,
)
from trispike.hdl.network.synapse import SYNAPSE_REGISTERS, updated, weight_of
from trispike.model.network.random import Purpose
from trispike.model.plan.registers import Window
from trispike.model.plan.structure import (
    DECAY_BITS,
    REQUEST_FRACTION_BITS,
    SAMPLE_BITS,
    STEP_BITS,
    Structure,
)


class Learner(Unit):
    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        names = ("seed", *RULE_REGISTERS, *SHRINK_REGISTERS, *SYNAPSE_REGISTERS)
        state_bits = structure.synapse.state_bits
        super().__init__(
            {
                "registers": In(settings(structure, *names)),
                "access": In(ACCESS),
                "number": In(SAMPLE_BITS),
                "step": In(STEP_BITS),
                "forget": In(1),  # every input's history
                "depress": In(1),  # from `spikes` to every neuron in `fired`
                "potentiate": In(1),  # from every input to the `latest` neuron
                "spikes": In(spikes_port(structure)),
                "fired": In(fired_port(structure.neurons)),
                "latest": In(latest_port(structure.neurons)),
                "peek": Out(synapse_port(structure)),
                "peeked": In(flow(state=state_bits)),
                "poke": Out(synapse_port(structure, state=state_bits)),
                "change": Out(CHANGE),
                "active": Out(1),  # it is reading the two lists
                "busy": Out(1),
            }
        )
        self._issuing, self._in_flight = Signal(name="issuing"), Signal(name="in_flight")
        # The pass: forgetting, measuring the sum of squares, potentiating or else depressing.
        self._forgetting, self._measuring = Signal(name="forgetting"), Signal(name="measuring")
        self._on_post = Signal(name="on_post")
        self._ends_source, self._ends_pass = Signal(name="ends_source"), Signal(name="ends_pass")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._schedule(m)
        self._datapath(m)
        return m

    def _schedule(self, m: Module) -> None:
        """Counts through the sources, and for each through the fired neurons."""
        position, slot = self.spikes.position, self.fired.position
        last_position, last_slot = Signal.like(position), Signal.like(slot)
        m.d.comb += [
            self._ends_source.eq(slot == last_slot),
            self._ends_pass.eq(self._ends_source & (position == last_position)),
            self.active.eq(self._issuing),
            self.busy.eq(self._in_flight | self._measuring),
        ]
        with m.If(self._issuing):
            m.d.sync += self._issuing.eq(~self._ends_pass)
            with m.If(self._ends_source):
                m.d.sync += position.eq(Mux(self._ends_pass, 0, position + 1))
                m.d.sync += slot.eq(Mux(self._on_post, slot, 0))
            with m.Else():
                m.d.sync += slot.eq(slot + 1)
        with m.Elif(self._measuring):
            with m.If(~self._in_flight):
                m.d.sync += [self._measuring.eq(0), self._issuing.eq(1)]
        with m.Elif(self.depress):
            m.d.sync += [self._issuing.eq(self.spikes.size.any()), slot.eq(0)]
            m.d.sync += [self._on_post.eq(0), self._forgetting.eq(0)]
            m.d.sync += last_position.eq(self.spikes.size - 1)
            m.d.sync += last_slot.eq(self.fired.size - self.fired.size.any())
        with m.Elif(self.potentiate | self.forget):
            m.d.sync += [self._issuing.eq(1), last_position.eq(self.structure.inputs - 1)]
            m.d.sync += [self._on_post.eq(1), self._forgetting.eq(self.forget)]
            m.d.sync += [slot.eq(self.latest.position), last_slot.eq(self.latest.position)]
            m.d.sync += self._measuring.eq(self.potentiate & self.registers.shrink_cap.any())

    def _datapath(self, m: Module) -> None:
        m.submodules.pipe = pipe = Pipeline()
        structure, registers, on_post = self.structure, self.registers, self._on_post
        learning = ~self._forgetting & ~self._measuring
        job, slot = flag(self._issuing), Staged(self.fired.position)
        source = pipe.step(
            "source",
            lambda counted, listed: Mux(on_post, counted[: len(listed)], listed),
            *(Staged(self.spikes.position), Staged(self.spikes.source, LIST_LATENCY)),
        )
        neuron = Staged(self.fired.index, LIST_LATENCY)
        has_synapse = flag(self._issuing & ~self._forgetting & self.fired.size.any())
        m.d.comb += drive(
            self.peek,
            valid=pipe.at(has_synapse, source.stage),
            source=source.value,
            neuron=pipe.at(neuron, source.stage),
        )
        state = Staged(self.peeked.state, source.stage + peek_latency(self.lanes))

        bits = history_bits(structure)
        store_pre, fetch_pre = memory(m, "pre_histories", bits, structure.inputs)
        store_post, fetch_post = memory(m, "post_histories", bits, structure.neurons)
        pre = pipe.look_up("pre", fetch_pre, source)
        stored = pipe.look_up("stored_post", fetch_post, pipe.delayed(slot, source.stage - 1))
        post = pipe.step("post", Mux, on_post & self.latest.is_new, 0, stored)
        request, history = apply_rule(
            m, pipe, structure, registers, self.access, self.step, on_post, pre, post
        )
        stage = history.stage
        ends_source = pipe.at(flag(self._issuing & self._ends_source), stage)
        m.d.comb += [
            *drive(
                store_pre,
                en=ends_source & (self._forgetting | ~on_post),
                addr=pipe.at(source, stage),
                data=Mux(self._forgetting, 0, history.value),
            ),
            *drive(
                store_post,
                en=pipe.at(flag(self._issuing & self._ends_pass), stage) & on_post & learning,
                addr=self.latest.position,
                data=history.value,
            ),
        ]

        request = self._normalised(m, pipe, has_synapse, state, request)
        purpose = Mux(on_post, Purpose.POTENTIATE.value, Purpose.DEPRESS.value)
        random = random_word(pipe, registers.seed, purpose, self.number, self.step, source, neuron)
        deltas = None
        if structure.synapse.channels:
            deltas = loaded_table(m, structure, Window.SYNAPSE_DELTAS, self.access)
        new = updated(pipe, structure.synapse, registers, deltas, state, request, random)
        changed = pipe.wire(
            lambda valid, before, after: valid & learning & (before != after),
            has_synapse,
            state,
            new,
        )
        m.d.sync += drive(
            self.poke,
            valid=changed.value,
            source=pipe.at(source, new.stage),
            neuron=pipe.at(neuron, new.stage),
            state=new.value,
        )
        poke = self.poke
        m.d.comb += drive(
            self.change, valid=poke.valid, row=poke.source, column=poke.neuron, value=poke.state
        )
        m.d.comb += self._in_flight.eq(pipe.busy(job, new.stage))

    def _normalised(
        self, m: Module, pipe: Pipeline, job: Staged, state: Staged, request: Staged
    ) -> Staged:
        weight = pipe.step("weight", lambda s: weight_of(self.structure.synapse, s), state)
        square = pipe.multiply("square", weight, weight)
        squares = Signal(self.structure.squares_bits)
        with m.If(self.potentiate | self.depress):
            m.d.sync += squares.eq(0)  # which also keeps depression free of any shrink
        with m.Elif(self._measuring & pipe.at(job, square.stage)):
            m.d.sync += squares.eq(squares + square.value)
        # It settles before the next pass's first weight has come from the lanes.
        share = shrink(pipe, self.registers, Staged(squares)).value
        loss = pipe.multiply("loss", weight, share)
        return pipe.step(
            "net_request",
            lambda asked, lost: asked - lost.shift_right(DECAY_BITS - REQUEST_FRACTION_BITS),
            *(request, loss),
        )
