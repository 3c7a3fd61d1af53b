"""The passes of `model.network.learner`: trips through the synapses that STDP may change.

Learner n has the sources whose number leaves n when it is divided by the count of learners, and
keeps their histories. The quotient is a source's *line*.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pace, Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.cells import SYNAPSE_REGISTERS, Cells
from trispike.hdl.network.fired import fired_kernels, fired_port, latest_port
from trispike.hdl.network.normalisation import KeptSquares, KernelRound, MeasuredSquares, shrunk
from trispike.hdl.network.ports import (
    CHANGE,
    LIST_LATENCY,
    access_port,
    listing,
    registers_port,
)
from trispike.hdl.network.random import DRAW, purpose_in, random_word
from trispike.hdl.network.rule import (
    RULE_REGISTERS,
    SHRINK_REGISTERS,
    Outcome,
    OwnPace,
    PassInputs,
    apply_rule,
    history_layout,
    shrink,
)
from trispike.hdl.network.synapse import weight_of
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.random import Purpose
from trispike.model.plan.structure import STEP_BITS, LayerShape, index_bits


def sources_port(lines: int) -> wiring.Signature:
    """A learner's sources that spike in a step."""
    return listing(lines.bit_length(), line=index_bits(lines))


class Passes(Unit):
    """Changes a layer's weights by STDP. Each learner takes one synapse a cycle, of one kernel.

    forget:       starts a pass that clears every source's history
    depress:      starts a pass from each of the `sources` to each neuron that has `fired`
    potentiate:   starts a pass from every source to the kernel that is `firing`
    sources:      each learner's list of the sources that spike. `longest` is the size of the
                  longest
    fired:        the list of the kernels that have fired. `latest` is the entry of `firing`
    clock:        the time that the rule's histories count in
    draws:        its random numbers, which the `step` selects
    claims_dice:  it will draw in three cycles. Folded, it then waits while the `dice_are_busy`
    synapses:     reads and writes the layer's weights
    changes:      each new state of a synapse, for the probe
    registers:    the layer's numbers
    access:       the host's writes to the tables
    busy:         a pass is under way
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        self.lines = lanes.lines(layer)
        names = (*RULE_REGISTERS, *SHRINK_REGISTERS, *SYNAPSE_REGISTERS)
        super().__init__(
            {
                "registers": In(registers_port(layer, names)),
                "access": In(access_port(layer)),
                "draws": Out(DRAW).array(lanes.learners),
                "claims_dice": Out(1),
                "dice_are_busy": In(1),
                "step": In(STEP_BITS),
                "clock": In(layer.clock_bits),
                "forget": In(1),
                "depress": In(1),
                "potentiate": In(1),
                "sources": In(sources_port(self.lines)).array(lanes.learners),
                "longest": In(self.lines.bit_length()),
                "fired": In(fired_port(fired_kernels(layer))),
                "latest": In(latest_port(fired_kernels(layer))),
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
        m.submodules.pipe = pipe = Pipeline(self.lanes.is_folded)
        # Forgetting and measuring hold nothing for a later stage, and draw no random numbers.
        self._is_learning = ~self._forgetting & ~self._measuring
        self._pace = Pace(m, pipe, self._issuing, ~self.dice_are_busy, is_held=self._is_learning)
        kind = KeptSquares if self.lanes.learners > 1 else MeasuredSquares
        squares = kind(m, pipe, self.layer, self._measuring)
        self._schedule(m, must_measure=self.registers.shrink_cap.any() & ~squares.is_known)
        self._datapath(m, pipe, squares)
        return m

    def _schedule(self, m: Module, must_measure: Any) -> None:
        """Counts through the fired neurons, and for each, in one *round*, through the sources."""
        position, slot = self._position, self.fired.position
        last_position, last_slot = Signal.like(position), Signal.like(slot)
        m.d.comb += [
            *(listed.position.eq(position) for listed in self.sources),
            self._ends_round.eq(position == last_position),
            self._is_last_round.eq(slot == last_slot),
            self.busy.eq(self._issuing | self._in_flight | self._measuring),
        ]
        with m.If(self._pace.advances):
            m.d.sync += position.eq(Mux(self._ends_round, 0, position + 1))
            with m.If(self._ends_round & self._is_last_round):
                m.d.sync += self._issuing.eq(0)
            with m.Elif(self._ends_round):
                m.d.sync += slot.eq(slot + 1)
        with m.Elif(self._measuring):
            with m.If(~self._issuing & ~self._in_flight):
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
        learners = range(self.lanes.learners)
        position = Staged(self._position)
        job, is_learning = self._pace.job, self._is_learning
        for _ in range(LIST_LATENCY):  # these registers stay in a folded pipeline too
            position = pipe.step("position", Cat, position)

        # Find each learner's synapse, and read its state.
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
            valid=(self.busy if pipe.is_folded else pipe.at(job, start)) & has_synapses,
            lines=Cat(line.value for line in lines),
            kernel=pipe.at(kernel, start),
        )
        peeked_at = start + peek_latency(layer, self.lanes)
        states = [Staged(state, peeked_at) for state in synapses.states]
        weights = [pipe.step("weight", lambda s: weight_of(layer.synapse, s), s) for s in states]

        # Work out the rule's nudges.
        sources = [
            Staged(Cat(Const(number, learners), line.value), start)
            for number, line in enumerate(lines)
        ]
        draws = self._draws(pipe, sources, kernel)
        cells = [Cells(m, pipe, self, each, kernel, copy) for copy, each in enumerate(sources)]
        paces = [cell.own_pace(draw) for cell, draw in zip(cells, draws, strict=True)]
        outcomes, stores = self._rule(m, pipe, lines, paces)

        # Normalise them, and apply them. The share by which weights shrink has settled before the
        # first weight comes from the lanes. Depression has no shrink.
        measured = Staged(Mux(self._on_post, squares.value, 0))
        share = shrink(pipe, registers, measured, layer.synapse.spare_bits).value
        m.d.comb += self.claims_dice.eq(self._issuing & has_synapses & is_learning)
        new_states = []
        for number, (state, weight) in enumerate(zip(states, weights, strict=True)):
            random, asked = draws[number](), outcomes[number].nudge
            nudge = shrunk(pipe, asked, weight, share, layer.synapse.fraction_bits)
            new_states.append(cells[number].written(state, nudge, random))

        # Write back what has changed.
        stage, poke = new_states[0].stage, synapses.poke
        are_changed = [
            pipe.at(has_source, stage)
            & has_synapses
            & is_learning
            & (pipe.at(state, stage) != new.value)
            for has_source, state, new in zip(have_sources, states, new_states, strict=True)
        ]
        self._pace.leaves_at(stage)
        # Folded, a history is written last of all, since the rule goes on reading it until then.
        history_stage = stage if pipe.is_folded else outcomes[0].history.stage
        self._write_histories(m, pipe, outcomes, stores, have_sources, lines, history_stage)
        m.d["comb" if pipe.is_folded else "sync"] += drive(
            poke,
            valid=Cat(are_changed),
            place=pipe.at(Staged(synapses.place, peeked_at), stage),
            states=Cat(new.value for new in new_states),
        )
        of_kernel = KernelRound(job, has_synapses, Staged(self._ends_round), kernel, have_sources)
        last_stage = squares.follow(of_kernel, weights, new_states, self.firing, self.access)
        m.d.comb += self._in_flight.eq(pipe.busy(job, max(stage, last_stage)))

        self._show_changes(m, sources, kernel, stage if pipe.is_folded else stage + 1)

    def _show_changes(self, m: Module, sources: list[Staged], kernel: Staged, stage: int) -> None:
        """Shows the probe the states that are written at `stage`."""
        m.submodules.probe = probe = Pipeline(self.lanes.is_folded)
        poke = self.synapses.poke
        for number, (change, source) in enumerate(zip(self.changes, sources, strict=True)):
            row, column = probe.at(source, stage), probe.at(kernel, stage)
            m.d.comb += drive(
                change, valid=poke.valid[number], row=row, column=column, value=poke.states[number]
            )

    def _draws(
        self, pipe: Pipeline, sources: list[Staged], kernel: Staged
    ) -> list[Callable[[], Staged]]:
        """For each learner, its synapse's random word. It is drawn where it is first needed."""
        purpose = Mux(
            self._on_post,
            purpose_in(self.layer, Purpose.POTENTIATE),
            purpose_in(self.layer, Purpose.DEPRESS),
        )
        claim = flag(self.claims_dice & self._pace.job.value)
        return [
            cache(partial(random_word, pipe, dice, claim, purpose, self.step, source, kernel))
            for dice, source in zip(self.draws, sources, strict=True)
        ]

    def _rule(
        self, m: Module, pipe: Pipeline, lines: list[Staged], paces: list[OwnPace | None]
    ) -> tuple[list[Outcome], list[Any]]:
        """Reads the histories, and applies the rule to them.

        Returns each learner's outcome, and the ports that write the histories: one for each
        learner's sources, and last that for the neurons.
        """
        layer, on_post = self.layer, self._on_post
        bits = history_layout(self.layer).size
        stores, pres = [], []
        for number, line in enumerate(lines):
            store, fetch = memory(m, f"pre_histories{number}", bits, self.lines)
            stores.append(store)
            pres.append(pipe.look_up("pre", fetch, line))
        store, fetch = memory(m, "post_histories", bits, fired_kernels(layer).most_listed)
        stored = pipe.read(fetch, pipe.delayed(Staged(self.fired.position), lines[0].stage))
        post = pipe.light_step("post", Mux, on_post & self.latest.is_new, 0, stored)
        inputs = PassInputs(self.registers, self.access, self.clock, on_post)
        return apply_rule(m, pipe, layer, inputs, pres, post, paces), [*stores, store]

    def _write_histories(
        self,
        m: Module,
        pipe: Pipeline,
        outcomes: list[Outcome],
        stores: list[Any],
        have_sources: list[Staged],
        lines: list[Staged],
        stage: int,
    ) -> None:
        """Writes each history at its last use in the pass."""
        *of_sources, of_neurons = stores
        is_last_use = pipe.at(Staged(self._is_last_round), stage) & ~self._on_post
        for store, has_source, line, outcome in zip(
            of_sources, have_sources, lines, outcomes, strict=True
        ):
            traces = pipe.at(outcome.history, stage)[len(self.clock) :]
            is_forgotten = pipe.at(has_source, line.stage if pipe.is_folded else stage)
            is_written = Mux(
                self._forgetting, is_forgotten, pipe.at(has_source, stage) & is_last_use
            )
            m.d.comb += drive(store, en=is_written, addr=pipe.at(line, stage))
            m.d.comb += store.data.eq(Cat(self.clock, Mux(self._forgetting, 0, traces)))
        ends_pass = pipe.at(self._pace.job, stage) & pipe.at(Staged(self._ends_round), stage)
        m.d.comb += drive(
            of_neurons,
            en=ends_pass & self._on_post & self._is_learning,
            addr=self.latest.position,
            data=pipe.at(outcomes[0].history, stage),
        )
