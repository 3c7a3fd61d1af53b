"""The read-out of `model.network.readout`: scores each class, then learns."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import (
    ACCESS,
    ANSWER,
    CHANGE,
    LIST_LATENCY,
    LOADED_PREFIX,
    Unit,
    drive,
    loaded_table,
    memory,
    settings,
)
from trispike.hdl.network.fired import fired_port
from trispike.hdl.network.random import random_word
from trispike.hdl.network.synapse import SYNAPSE_REGISTERS, updated, weight_of
from trispike.model.network.random import Purpose
from trispike.model.plan.registers import Window
from trispike.model.plan.structure import SAMPLE_BITS, STEP_BITS, Structure, index_bits


class Readout(Unit):
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        names = ("seed", "sigmoid_sign", "readout_margin", "readout_rate", *SYNAPSE_REGISTERS)
        super().__init__(
            {
                "registers": In(settings(structure, *names)),
                "access": In(ACCESS),
                "answer": Out(ANSWER),
                "number": In(SAMPLE_BITS),
                "label": In(index_bits(structure.classes)),
                "learning": In(1),
                "classify": In(1),
                "features": In(fired_port(structure.features)),
                "predicted": Out(index_bits(structure.classes)),
                "has_evidence": Out(1),  # without it, `predicted` means nothing
                "change": Out(CHANGE),
                "busy": Out(1),
            }
        )
        self._scoring, self._teaching = Signal(name="scoring"), Signal(name="teaching")
        self._target = Signal.like(self.label, name="target")
        self._ends_class = Signal(name="ends_class")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        structure, shape, access = self.structure, self.structure.readout, self.access
        depth = structure.features * structure.classes
        store, fetch = memory(m, LOADED_PREFIX + "readout", shape.state_bits, depth)

        # The host's accesses join where the features come out of their list.
        addressed = access.valid & (access.window == Window.READOUT)
        loading = Staged(addressed & access.write, LIST_LATENCY, is_flag=True)
        reading = Staged(addressed & ~access.write, LIST_LATENCY, is_flag=True)
        row = access.row[: len(self.features.index)]
        column = access.column[: len(self.label)]
        feature = pipe.step(
            "feature", Mux, addressed, row, Staged(self.features.index, LIST_LATENCY)
        )
        target = pipe.step(
            "class", Mux, addressed, column, pipe.delayed(Staged(self._target), LIST_LATENCY)
        )
        address = pipe.step(
            "address",
            lambda first, offset: (first + offset)[: index_bits(depth)],
            *(pipe.multiply("first", feature, structure.classes), target),
        )
        state = pipe.look_up("state", fetch, address)
        value = Staged(self.features.value, LIST_LATENCY)
        m.d.comb += drive(self.answer, valid=pipe.at(reading, state.stage), data=state.value)

        scoring, teaching = flag(self._scoring), flag(self._teaching)
        score = self._score(m, pipe, scoring, state, value)
        direction = self._direction(m, pipe, score, target)
        request = pipe.step(
            "request",
            lambda sign, size: Mux(sign[1], -size, Mux(sign[0], size, 0)),
            *(direction, pipe.multiply("size", value, self.registers.readout_rate)),
        )
        random = random_word(
            pipe, self.registers.seed, Purpose.READOUT.value, self.number, 0, feature, target
        )
        deltas = None
        if shape.channels:
            deltas = loaded_table(m, structure, Window.READOUT_DELTAS, access)
        new = updated(pipe, shape, self.registers, deltas, state, request, random)
        changed = pipe.wire(
            lambda valid, old, now: valid & (old != now), teaching, state, new
        ).value
        loads = pipe.at(loading, address.stage)
        data = Staged(access.data[: shape.state_bits], LIST_LATENCY)
        m.d.comb += [
            *drive(
                store,
                en=changed | loads,
                addr=Mux(loads, address.value, pipe.at(address, new.stage)),
                data=Mux(loads, pipe.at(data, address.stage), new.value),
            ),
            *drive(
                self.change,
                valid=changed,
                row=pipe.at(feature, new.stage),
                column=pipe.at(target, new.stage),
                value=new.value,
            ),
        ]
        self._schedule(m, pipe.busy(scoring, score.stage + 3), pipe.busy(teaching, new.stage))
        return m

    def _schedule(self, m: Module, still_scoring: Any, still_teaching: Any) -> None:
        """Each pass counts through the classes, and for each through the features."""
        features, target, to_teach = self.features, self._target, Signal()
        m.d.comb += self._ends_class.eq(features.position + 1 == features.size)
        m.d.comb += self.busy.eq(still_scoring | to_teach | still_teaching)
        with m.If(self._scoring | self._teaching):
            m.d.sync += features.position.eq(Mux(self._ends_class, 0, features.position + 1))
            with m.If(self._ends_class & (target == self.structure.classes - 1)):
                m.d.sync += [target.eq(0), self._scoring.eq(0), self._teaching.eq(0)]
            with m.Elif(self._ends_class):
                m.d.sync += target.eq(target + 1)
        with m.Elif(self.classify):
            m.d.sync += [self._scoring.eq(features.size.any()), self.has_evidence.eq(0)]
            m.d.sync += to_teach.eq(features.size.any() & self.learning)
        with m.Elif(to_teach & ~still_scoring):
            m.d.sync += [to_teach.eq(0), self._teaching.eq(1)]

    def _score(
        self, m: Module, pipe: Pipeline, scoring: Staged, state: Staged, value: Staged
    ) -> Staged:
        """A class's score, complete when its last feature is at that stage."""
        shape = self.structure.readout
        weight = pipe.step("weight", lambda s: weight_of(shape, s), state)
        term = pipe.multiply("term", weight, value)
        score = Signal(signed(shape.weight_bits + STEP_BITS + len(self.features.index)))
        starts = pipe.at(Staged(self.features.position == 0), term.stage)
        with m.If(pipe.at(scoring, term.stage)):
            m.d.sync += score.eq(Mux(starts, 0, score) + term.value)
        return Staged(score, term.stage + 1)

    def _direction(self, m: Module, pipe: Pipeline, score: Staged, target: Staged) -> Staged:
        """Ranks the scores. Returns +1, 0 or -1 for each class of the teaching pass."""
        registers, label = self.registers, self.label
        complete = pipe.at(flag(self._scoring & self._ends_class), score.stage)
        scored, margin = pipe.at(target, score.stage), registers.readout_margin
        best, own, rivals = (Signal.like(score.value, name=n) for n in ("best", "own", "rivals"))
        rival, has_rival = Signal.like(label), Signal()
        with m.If(self.classify):
            m.d.sync += has_rival.eq(0)
        with m.If(complete):
            with m.If(score.value.any()):
                m.d.sync += self.has_evidence.eq(1)
            with m.If((scored == 0) | (score.value > best)):
                m.d.sync += [best.eq(score.value), self.predicted.eq(scored)]
            with m.If(scored == label):
                m.d.sync += own.eq(score.value)
            with m.Elif(~has_rival | (score.value > rivals)):
                m.d.sync += [rivals.eq(score.value), rival.eq(scored), has_rival.eq(1)]
        lead, too_close = Signal(signed(len(own) + 1)), Signal()
        m.d.sync += [lead.eq(own - rivals), too_close.eq(lead < margin)]

        store, fetch = memory(m, "unsaturated", 1, self.structure.classes)
        toward = Signal(signed(len(own) + 1))
        m.d.sync += toward.eq(Mux(scored == label, score.value, -score.value))
        m.d.sync += drive(store, en=complete, addr=scored)
        m.d.comb += store.data.eq(toward < margin)
        return pipe.step(
            "direction",
            lambda index, unsaturated: Mux(
                Mux(
                    registers.sigmoid_sign,
                    unsaturated,
                    too_close & ((index == label) | (index == rival)),
                ),
                Mux(index == label, 1, -1),
                0,
            ),
            *(target, pipe.read(fetch, target)),
        )
