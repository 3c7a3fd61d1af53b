"""The passes of `model.network.learner`, one synapse a cycle. They share one datapath."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.fired import fired_port, latest_port
from trispike.hdl.network.lanes import peek_latency, synapse_port
from trispike.hdl.network.ports import (
    CHANGE,
    LIST_LATENCY,
    access_port,
    listing,
    loaded_table,
    settings,
)
from trispike.hdl.network.random import DRAW, random_word
from trispike.hdl.network.rule import (
    RULE_REGISTERS,
    SHRINK_REGISTERS,
    Moment,
    apply_rule,
    history_layout,
    shrink,
)
from trispike.hdl.network.synapse import SYNAPSE_REGISTERS, updated, weight_of
from trispike.hdl.target import Lanes
from trispike.model.network.random import LAYER_SHIFT, Purpose
from trispike.model.plan.structure import (
    CLOCK_BITS,
    DECAY_BITS,
    REQUEST_FRACTION_BITS,
    STEP_BITS,
    LayerShape,
    index_bits,
)


def sources_port(layer: LayerShape) -> wiring.Signature:
    """The sources that spike in a step."""
    sources = layer.connection.sources
    return listing(sources.bit_length(), source=index_bits(sources))


class Passes(Unit):
    """forget:      every source's history
    depress:     from each of `sources` to every neuron in `fired`
    potentiate:  from every source to the `latest` neuron
    clock:       the rule's; `step` selects the random numbers
    claims_dice: three cycles before each `draw`
    change:      each new state of a synapse
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        names = (*RULE_REGISTERS, *SHRINK_REGISTERS, *SYNAPSE_REGISTERS)
        super().__init__(
            {
                "registers": In(settings(layer, names)),
                "access": In(access_port(layer)),
                "draw": Out(DRAW),
                "claims_dice": Out(1),
                "step": In(STEP_BITS),
                "clock": In(CLOCK_BITS),
                "forget": In(1),
                "depress": In(1),
                "potentiate": In(1),
                "sources": In(sources_port(layer)),
                "fired": In(fired_port(layer.kernels)),
                "latest": In(latest_port(layer.kernels)),
                "synapses": Out(synapse_port(layer, lanes)),
                "change": Out(CHANGE),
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
        position, slot = self.sources.position, self.fired.position
        last_position, last_slot = Signal.like(position), Signal.like(slot)
        m.d.comb += [
            self._ends_source.eq(slot == last_slot),
            self._ends_pass.eq(self._ends_source & (position == last_position)),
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
            m.d.sync += [self._issuing.eq(self.sources.size.any()), slot.eq(0)]
            m.d.sync += [self._on_post.eq(0), self._forgetting.eq(0)]
            m.d.sync += last_position.eq(self.sources.size - 1)
            m.d.sync += last_slot.eq(self.fired.size - self.fired.size.any())
        with m.Elif(self.potentiate | self.forget):
            m.d.sync += [self._issuing.eq(1), last_position.eq(self.layer.connection.sources - 1)]
            m.d.sync += [self._on_post.eq(1), self._forgetting.eq(self.forget)]
            m.d.sync += [slot.eq(self.latest.position), last_slot.eq(self.latest.position)]
            m.d.sync += self._measuring.eq(self.potentiate & self.registers.shrink_cap.any())

    def _datapath(self, m: Module) -> None:
        m.submodules.pipe = pipe = Pipeline()
        layer, registers, synapses = self.layer, self.registers, self.synapses
        is_learning = ~self._forgetting & ~self._measuring
        source = pipe.step(
            "source",
            lambda counted, listed: Mux(self._on_post, counted[: len(listed)], listed),
            Staged(self.sources.position),
            Staged(self.sources.source, LIST_LATENCY),
        )
        kernel = Staged(self.fired.index, LIST_LATENCY)
        has_synapse = flag(self._issuing & ~self._forgetting & self.fired.size.any())
        m.d.comb += drive(
            synapses.peek,
            valid=pipe.at(has_synapse, source.stage),
            source=source.value,
            kernel=pipe.at(kernel, source.stage),
        )
        peeked_at = source.stage + peek_latency(layer, self.lanes)
        state, place = Staged(synapses.state, peeked_at), Staged(synapses.place, peeked_at)

        request = self._normalised(m, pipe, has_synapse, state, self._rule(m, pipe, source))
        purposes = (
            layer.number << LAYER_SHIFT | each for each in (Purpose.POTENTIATE, Purpose.DEPRESS)
        )
        purpose = Mux(self._on_post, *purposes)
        m.d.comb += self.claims_dice.eq(has_synapse.value & is_learning)
        claim = flag(self.claims_dice)
        random = random_word(pipe, self.draw, claim, purpose, self.step, source, kernel)
        deltas = loaded_table(m, layer, "deltas", self.access) if layer.synapse.channels else None
        new = updated(pipe, layer.synapse, registers, deltas, state, request, random)
        is_changed = pipe.wire(
            lambda valid, before, after: valid & is_learning & (before != after),
            has_synapse,
            state,
            new,
        )
        poke = synapses.poke
        m.d.sync += drive(
            poke, valid=is_changed.value, place=pipe.at(place, new.stage), state=new.value
        )
        m.d.comb += self._in_flight.eq(pipe.busy(flag(self._issuing), new.stage))

        m.submodules.probe = probe = Pipeline()
        row, column = (probe.at(index, new.stage + 1) for index in (source, kernel))
        m.d.comb += drive(self.change, valid=poke.valid, row=row, column=column, value=poke.state)

    def _rule(self, m: Module, pipe: Pipeline, source: Staged) -> Staged:
        """The rule's request. Also keeps the histories, each after its last use in the pass."""
        layer, on_post, layout = self.layer, self._on_post, history_layout(self.layer.rule)
        store_pre, fetch_pre = memory(m, "pre_histories", layout.size, layer.connection.sources)
        store_post, fetch_post = memory(m, "post_histories", layout.size, layer.kernels)
        pre = pipe.look_up("pre", fetch_pre, source)
        stored = pipe.read(fetch_post, pipe.delayed(Staged(self.fired.position), source.stage))
        post = pipe.step("post", Mux, on_post & self.latest.is_new, 0, stored)
        moment = Moment(self.registers, self.access, self.clock, on_post)
        request, history = apply_rule(m, pipe, layer, moment, pre, post)

        stage, traces = history.stage, history.value[CLOCK_BITS:]
        ends_source = pipe.at(flag(self._issuing & self._ends_source), stage)
        ends_pass = pipe.at(flag(self._issuing & self._ends_pass), stage)
        is_potentiating = on_post & ~self._forgetting & ~self._measuring
        m.d.comb += [
            store_pre.en.eq(ends_source & (self._forgetting | ~on_post)),
            store_pre.addr.eq(pipe.at(source, stage)),
            store_pre.data.eq(Cat(self.clock, Mux(self._forgetting, 0, traces))),
            *drive(store_post, en=ends_pass & is_potentiating, addr=self.latest.position),
            store_post.data.eq(history.value),
        ]
        return request

    def _normalised(
        self, m: Module, pipe: Pipeline, job: Staged, state: Staged, request: Staged
    ) -> Staged:
        weight = pipe.step("weight", lambda s: weight_of(self.layer.synapse, s), state)
        square = pipe.multiply("square", weight, weight)
        squares = Signal(self.layer.squares_bits)
        with m.If(self.potentiate | self.depress):
            m.d.sync += squares.eq(0)  # which also keeps depression free of any shrink
        with m.Elif(self._measuring & pipe.at(job, square.stage)):
            m.d.sync += squares.eq(squares + square.value)
        # It settles before the next pass's first weight has come from the lanes.
        share = shrink(pipe, self.registers, Staged(squares)).value
        loss = pipe.multiply(
            "loss", pipe.delayed(weight, max(weight.stage, request.stage - 1)), share
        )
        return pipe.step(
            "net_request",
            lambda asked, lost: asked - lost.shift_right(DECAY_BITS - REQUEST_FRACTION_BITS),
            request,
            loss,
        )
