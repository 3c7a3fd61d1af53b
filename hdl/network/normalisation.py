"""The sum of a kernel's squared weights, which decides by how much they shrink when it fires."""

import operator
from typing import Any, NamedTuple

from amaranth import Const, Module, Mux, Signal, Value

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged
from trispike.hdl.lib.ports import drive
from trispike.hdl.network.synapse import weight_of
from trispike.model.plan.structure import DECAY_BITS, NUDGE_FRACTION_BITS, LayerShape


def shrunk(
    pipe: Pipeline, nudge: Staged, weight: Staged, share: Value, fraction_bits: int
) -> Staged:
    """The nudge, less a `share` of the weight. The weight has `fraction_bits` below its point."""
    shift = DECAY_BITS - NUDGE_FRACTION_BITS + fraction_bits
    loss = pipe.multiply("loss", pipe.delayed(weight, max(weight.stage, nudge.stage - 1)), share)
    return pipe.step(
        "net_nudge",
        lambda asked, lost: asked - lost.shift_right(shift),
        nudge,
        loss,
    )


class KernelRound(NamedTuple):
    """The part of a pass that goes through the synapses of one kernel."""

    job: Staged
    has_synapses: Value
    """Low in a pass that only writes histories."""
    ends: Staged
    kernel: Staged
    have_sources: list[Staged]
    """For each learner, whether it has a synapse in this job."""


class MeasuredSquares:
    """The sum for a layer with one learner. A pass measures it each time that a neuron fires."""

    def __init__(self, m: Module, pipe: Pipeline, layer: LayerShape, measuring: Value) -> None:
        self._m, self._pipe, self._measuring = m, pipe, measuring
        self.value, self.is_known = Signal(layer.squares_bits, name="squares"), Const(0)

    def follow(self, of_kernel: KernelRound, weights: list[Staged], *_: Any) -> int:
        """Adds up the squares while the pass measures. Returns the last stage that it uses."""
        m, pipe, (weight,) = self._m, self._pipe, weights
        square, was_measuring = pipe.multiply("square", weight, weight), Signal()
        m.d.sync += was_measuring.eq(self._measuring)
        with m.If(self._measuring & ~was_measuring):
            m.d.sync += self.value.eq(0)
        with m.Elif(self._measuring & pipe.at(of_kernel.job, square.stage)):
            m.d.sync += self.value.eq(self.value + square.value)
        return square.stage


class KeptSquares:
    """The sums for a layer with several learners. Each kernel's is kept up with its weights.

    A sum is measured only after the host has written one of those weights.

    value:     the sum of the kernel that fires, two cycles after that is named
    is_known:  low if that sum must be measured first
    """

    def __init__(self, m: Module, pipe: Pipeline, layer: LayerShape, measuring: Value) -> None:
        self._m, self._pipe, self._layer, self._measuring = m, pipe, layer, measuring
        self.value = Signal(layer.squares_bits, name="squares", reset_less=True)
        self.is_known = ~self.value.all()  # all ones stands for a sum that is not known

    def follow(
        self,
        of_kernel: KernelRound,
        weights: list[Staged],
        new_states: list[Staged],
        firing: Value,
        access: Any,
    ) -> int:
        """Adds each weight's change to its kernel's sum. Returns the last stage that it uses."""
        m, pipe, measuring = self._m, self._pipe, self._measuring
        growths = [
            self._growth(*each)
            for each in zip(of_kernel.have_sources, weights, new_states, strict=True)
        ]
        growth = pipe.tree("growth", operator.add, growths)

        def is_at(stage: int) -> Value:
            return pipe.at(of_kernel.job, stage) & of_kernel.has_synapses

        store, fetch = memory(m, "squares", len(self.value), self._layer.kernels)
        stage, reading = growth.stage, growth.stage - 2
        m.d.comb += fetch.addr.eq(Mux(is_at(reading), pipe.at(of_kernel.kernel, reading), firing))
        m.d.sync += self.value.eq(fetch.data)

        total, is_total_known = Signal.like(self.value, name="total"), Signal(reset_less=True)
        is_under_way = Signal()
        m.d.sync += is_under_way.eq(is_at(stage) & ~pipe.at(of_kernel.ends, stage))
        m.d.sync += total.eq(Mux(is_under_way, total, Mux(measuring, 0, self.value)) + growth.value)
        m.d.sync += is_total_known.eq(self.is_known | measuring)

        is_whole = is_at(stage + 1) & ~is_under_way
        is_overwritten = access.weights & access.write
        m.d.comb += drive(
            store,
            en=is_whole | is_overwritten,
            addr=Mux(is_whole, pipe.at(of_kernel.kernel, stage + 1), access.column),
            data=Mux(is_whole & is_total_known, total, -1),
        )
        return stage + 1

    def _growth(self, has_source: Staged, weight: Staged, new: Staged) -> Staged:
        """How much a weight's square grows: (new - old) * (new + old). In measuring, old is 0."""
        pipe, measuring = self._pipe, self._measuring
        new_weight = pipe.wire(lambda state: weight_of(self._layer.synapse, state), new)
        after = pipe.step(
            "after",
            lambda has, w, n: Mux(has, Mux(measuring, w, n), 0),
            has_source,
            weight,
            new_weight,
        )
        before = pipe.step(
            "before",
            lambda has, w: Mux(has & ~measuring, w, 0),
            has_source,
            pipe.delayed(weight, new.stage),
        )
        return pipe.multiply(
            "growth",
            pipe.step("difference", operator.sub, after, before),
            pipe.step("sum", operator.add, after, before),
        )
