"""The passes of `model.network.learner`. Each learner takes one synapse a cycle, of one kernel.

Learner n has the sources whose number leaves n when it is divided by the count of learners, and
keeps their histories. The quotient is a source's *line*.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.fired import fired_port, latest_port
from trispike.hdl.network.normalisation import KeptSquares, MeasuredSquares, Round, shrunk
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
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.random import LAYER_SHIFT, Purpose
from trispike.model.plan.structure import CLOCK_BITS, STEP_BITS, LayerShape, index_bits


def sources_port(lines: int) -> wiring.Signature:
    """A learner's sources that spike in a step."""
    return listing(lines.bit_length(), line=index_bits(lines))


class Passes(Unit):
    """forget:      every source's history
    depress:     from each of `sources`, whose lists are at most `longest`, to every `fired` neuron
    potentiate:  from every source to the `latest` neuron, which is the kernel `firing`
    clock:       the rule's; `step` selects the random numbers
    claims_dice: three cycles before the `draws`
    changes:     each new state of a synapse
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes, self.lines = layer, lanes, lanes.lines(layer)
        names = (*RULE_REGISTERS, *SHRINK_REGISTERS, *SYNAPSE_REGISTERS)
        super().__init__(
            {
                "registers": In(settings(layer, names)),
                "access": In(access_port(layer)),
                "draws": Out(DRAW).array(lanes.learners),
                "claims_dice": Out(1),
                "step": In(STEP_BITS),
                "clock": In(CLOCK_BITS),
                "forget": In(1),
                "depress": In(1),
                "potentiate": In(1),
                "sources": In(sources_port(self.lines)).array(lanes.learners),
                "longest": In(self.lines.bit_length()),
                "fired": In(fired_port(layer.kernels)),
                "latest": In(latest_port(layer.kernels)),
                "firing": In(index_bits(layer.kernels)),
                "synapses": Out(synapse_port(layer, lanes)),
                "changes": Out(CHANGE).array(lanes.learners),
                "busy": Out(1),
            }
        )
        self._issuing, self._in_flight = Signal(name="issuing"), Signal(name="in_flight")
        # The pass: forgetting, measuring the sum of squares, potentiating or else depressing.
        self._forgetting, self._measuring = Signal(name="forgetting"), Signal(name="measuring")
        self._on_post = Signal(name="on_post")
        self._position = Signal.like(self.longest, name="position")
        self._ends_round, self._is_last_round = Signal(name="ends_round"), Signal(name="is_last")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        kind = KeptSquares if self.lanes.learners > 1 else MeasuredSquares
        squares = kind(m, pipe, self.layer, self._measuring)
        self._schedule(m, must_measure=self.registers.shrink_cap.any() & ~squares.is_known)
        self._datapath(m, pipe, squares)
        return m

    def _schedule(self, m: Module, must_measure: Any) -> None:
        """Counts through the fired neurons, and in a round for each through the sources."""
        position, slot = self._position, self.fired.position
        last_position, last_slot = Signal.like(position), Signal.like(slot)
        m.d.comb += [
            *(listed.position.eq(position) for listed in self.sources),
            self._ends_round.eq(position == last_position),
            self._is_last_round.eq(slot == last_slot),
            self.busy.eq(self._in_flight | self._measuring),
        ]
        with m.If(self._issuing):
            m.d.sync += position.eq(Mux(self._ends_round, 0, position + 1))
            with m.If(self._ends_round & self._is_last_round):
                m.d.sync += self._issuing.eq(0)
            with m.Elif(self._ends_round):
                m.d.sync += slot.eq(slot + 1)
        with m.Elif(self._measuring):
            with m.If(~self._in_flight):
                m.d.sync += [self._measuring.eq(0), self._issuing.eq(1)]
        with m.Elif(self.depress):
            m.d.sync += [self._issuing.eq(self.longest.any()), slot.eq(0)]
            m.d.sync += [self._on_post.eq(0), self._forgetting.eq(0)]
            m.d.sync += last_position.eq(self.longest - 1)
            m.d.sync += last_slot.eq(self.fired.size - self.fired.size.any())
        with m.Elif(self.potentiate | self.forget):
            m.d.sync += [self._issuing.eq(1), last_position.eq(self.lines - 1)]
            m.d.sync += [self._on_post.eq(1), self._forgetting.eq(self.forget)]
            m.d.sync += [slot.eq(self.latest.position), last_slot.eq(self.latest.position)]
            m.d.sync += self._measuring.eq(self.potentiate & must_measure)

    def _has_source(self, pipe: Pipeline, number: int, job: Staged) -> Staged:
        """Whether this learner has a part in the job."""
        if self.lanes.learners == 1:
            return job
        own_lines = len(range(number, self.layer.connection.sources, self.lanes.learners))
        count = Mux(self._on_post, own_lines, self.sources[number].size)
        has_source = pipe.step("has_source", Cat, Staged(self._position < count))
        return Staged(has_source.value & pipe.at(job, 1), 1, is_flag=True)

    def _datapath(self, m: Module, pipe: Pipeline, squares: KeptSquares | MeasuredSquares) -> None:
        layer, registers, synapses = self.layer, self.registers, self.synapses
        learners, position = range(self.lanes.learners), Staged(self._position)
        job, is_learning = flag(self._issuing), ~self._forgetting & ~self._measuring
        has_synapses = ~self._forgetting & self.fired.size.any()
        have_sources = [self._has_source(pipe, number, job) for number in learners]
        lines = [
            pipe.step(
                "line",
                lambda counted, listed: Mux(self._on_post, counted[: len(listed)], listed),
                position,
                Staged(listed.line, LIST_LATENCY),
            )
            for listed in self.sources
        ]
        kernel, start = Staged(self.fired.index, LIST_LATENCY), lines[0].stage
        m.d.comb += drive(
            synapses.peek,
            valid=pipe.at(job, start) & has_synapses,
            lines=Cat(line.value for line in lines),
            kernel=pipe.at(kernel, start),
        )
        peeked_at = start + peek_latency(layer, self.lanes)
        states = [Staged(state, peeked_at) for state in synapses.states]
        weights = [pipe.step("weight", lambda s: weight_of(layer.synapse, s), s) for s in states]
        requests = self._rule(m, pipe, job, have_sources, lines)

        # It settles before the first weight has come from the lanes. Depression has no shrink.
        share = shrink(pipe, registers, Staged(Mux(self._on_post, squares.value, 0))).value
        purposes = (Purpose.POTENTIATE, Purpose.DEPRESS)
        purpose = Mux(self._on_post, *(layer.number << LAYER_SHIFT | each for each in purposes))
        m.d.comb += self.claims_dice.eq(self._issuing & has_synapses & is_learning)
        claim, sources, news = flag(self.claims_dice), [], []
        for number, line, state, weight in zip(learners, lines, states, weights, strict=True):
            source = Staged(Cat(Const(number, learners), line.value), start)
            random = random_word(
                pipe, self.draws[number], claim, purpose, self.step, source, kernel
            )
            request = shrunk(pipe, requests[number], weight, share)
            deltas = None
            if layer.synapse.channels:
                deltas = loaded_table(m, layer, "deltas", self.access, number)
            news.append(updated(pipe, layer.synapse, registers, deltas, state, request, random))
            sources.append(source)

        stage, poke = news[0].stage, synapses.poke
        are_changed = [
            pipe.at(has_source, stage)
            & has_synapses
            & is_learning
            & (pipe.at(state, stage) != new.value)
            for has_source, state, new in zip(have_sources, states, news, strict=True)
        ]
        m.d.sync += drive(
            poke,
            valid=Cat(are_changed),
            place=pipe.at(Staged(synapses.place, peeked_at), stage),
            states=Cat(new.value for new in news),
        )
        of_kernel = Round(job, has_synapses, Staged(self._ends_round), kernel, have_sources)
        last_stage = squares.follow(of_kernel, weights, news, self.firing, self.access)
        m.d.comb += self._in_flight.eq(pipe.busy(job, max(stage, last_stage)))

        m.submodules.probe = probe = Pipeline()
        for number, (change, source) in enumerate(zip(self.changes, sources, strict=True)):
            row, column = (probe.at(index, stage + 1) for index in (source, kernel))
            m.d.comb += drive(
                change, valid=poke.valid[number], row=row, column=column, value=poke.states[number]
            )

    def _rule(
        self,
        m: Module,
        pipe: Pipeline,
        job: Staged,
        have_sources: list[Staged],
        lines: list[Staged],
    ) -> list[Staged]:
        """The rule's requests. Also keeps the histories, each after its last use in the pass."""
        layer, on_post, layout = self.layer, self._on_post, history_layout(self.layer.rule)
        stores, pres = [], []
        for number, line in enumerate(lines):
            store, fetch = memory(m, f"pre_histories{number}", layout.size, self.lines)
            stores.append(store)
            pres.append(pipe.look_up("pre", fetch, line))
        store_post, fetch_post = memory(m, "post_histories", layout.size, layer.kernels)
        stored = pipe.read(fetch_post, pipe.delayed(Staged(self.fired.position), lines[0].stage))
        post = pipe.step("post", Mux, on_post & self.latest.is_new, 0, stored)
        moment = Moment(self.registers, self.access, self.clock, on_post)
        outcomes = apply_rule(m, pipe, layer, moment, pres, post)

        stage = outcomes[0].history.stage
        is_last_use = pipe.at(Staged(self._is_last_round), stage) & (self._forgetting | ~on_post)
        for store, has_source, line, (_, history) in zip(
            stores, have_sources, lines, outcomes, strict=True
        ):
            m.d.comb += [
                *drive(store, en=pipe.at(has_source, stage) & is_last_use),
                store.addr.eq(pipe.at(line, stage)),
                store.data.eq(
                    Cat(self.clock, Mux(self._forgetting, 0, history.value[CLOCK_BITS:]))
                ),
            ]
        ends_pass = pipe.at(job, stage) & pipe.at(Staged(self._ends_round), stage)
        is_potentiating = on_post & ~self._forgetting & ~self._measuring
        m.d.comb += drive(store_post, en=ends_pass & is_potentiating, addr=self.latest.position)
        m.d.comb += store_post.data.eq(outcomes[0].history.value)
        return [request for request, _ in outcomes]
