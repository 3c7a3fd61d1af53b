"""The learning rule of `model.network.rule`: from both sides' histories to a signed nudge.

The *pre* side of a synapse is its source, and the *post* side is its neuron. The fast and the slow
trace are r1 and r2 on the pre side, and o1 and o2 on the post side.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Value, unsigned
from amaranth.lib import data

from trispike.hdl.lib.arithmetic import negated_if, saturated
from trispike.hdl.lib.pipeline import Pipeline, Staged, at_least_zero, at_most
from trispike.hdl.network.ports import loaded_table
from trispike.model.plan.structure import (
    DECAY_BITS,
    FACTOR_FRACTION_BITS,
    NUDGE_FRACTION_BITS,
    PACE_DITHER_BITS,
    SLOPE_FRACTION_BITS,
    LayerShape,
)

RULE_REGISTERS = ("nearest", "a2_plus", "a3_plus", "a2_minus", "a3_minus")
SHRINK_REGISTERS = ("squares_target", "shrink_slope", "shrink_cap")


class PassInputs(NamedTuple):
    """What holds for a whole pass."""

    registers: Any
    access: Any
    clock: Value
    on_post: Value
    """High for a spike of the neuron, and low for one of the source."""


class OwnPace(NamedTuple):
    """By how much time seems faster to a cell that has its own time constants."""

    factor: Staged
    random: Staged
    """Its synapse's random word, which rounds the intervals."""


class Outcome(NamedTuple):
    nudge: Staged
    history: Staged
    """The history of the side that spiked, with this spike recorded."""


def history_layout(layer: LayerShape) -> data.StructLayout:
    """The clock at one side's last spike, and its traces just after that.

    The table rule has no traces. Its `fast` is one bit, which says whether there has been a spike.
    """
    rule = layer.rule
    slow_bits = 0 if rule.interval_bits else rule.trace_bits
    return data.StructLayout({"last": layer.clock_bits, "fast": rule.trace_bits, "slow": slow_bits})


History = dict[str, Staged]


def apply_rule(
    m: Module,
    pipe: Pipeline,
    layer: LayerShape,
    inputs: PassInputs,
    pres: list[Staged],
    post: Staged,
    paces: Sequence[OwnPace | None] = (None,),
) -> list[Outcome]:
    """Works out the nudge of each synapse from the sources `pres` to the one neuron `post`."""
    layout = history_layout(layer)

    def fields_of(history: Staged) -> History:
        view = data.View(layout, history.value)
        return {name: Staged(view[name], history.stage) for name, _ in layout}

    neuron = fields_of(post)
    sources = [fields_of(pre) for pre in pres]
    if not layer.rule.interval_bits:
        return _trace_rule(m, pipe, layer, inputs, sources, neuron)
    tables = (loaded_table(m, layer, inputs.access, "intervals", copy=n) for n in range(len(pres)))
    return [
        _table_rule(pipe, layer, inputs, table, source, neuron, pace)
        for table, source, pace in zip(tables, sources, paces, strict=True)
    ]


def _trace_rule(
    m: Module,
    pipe: Pipeline,
    layer: LayerShape,
    inputs: PassInputs,
    pres: list[History],
    post: History,
) -> list[Outcome]:
    """The triplet rule. One set of multipliers serves for the spikes of either side."""
    registers, access, clock, on_post = inputs
    rule = layer.rule
    fraction_bits, trace_bits = rule.fraction_bits, rule.trace_bits

    def by_side(name: str, if_post: Any, if_pre: Any) -> Staged:
        return pipe.step(name, Mux, on_post, if_post, if_pre)

    def factors(side: str, history: History, copy: int = 0) -> list[Staged]:
        """What is left by now of the fast trace and of the slow one."""
        elapsed = pipe.step("elapsed", lambda last: (clock - last)[: len(clock)], history["last"])
        age = pipe.step("age", lambda steps: at_most(steps, rule.table_steps - 1), elapsed)
        names = (f"{side}_fast", f"{side}_slow")
        if layer.is_gated:  # only depression needs r2 and o1, so either table serves for them
            name = "pre_fast" if side == "pre" else "post_slow"
            return [pipe.read(loaded_table(m, layer, access, name), age)] * 2
        both = pipe.read(
            loaded_table(m, layer, access, *names, copy=copy, reach=1 << len(clock)), age
        )
        return [Staged(both.value.word_select(n, fraction_bits + 1), both.stage) for n in range(2)]

    def decayed(name: str, value: Staged, factor: Staged, is_minor: bool = False) -> Staged:
        product = pipe.multiply("decayed", value, factor, is_minor)
        half = 1 << fraction_bits - 1
        return pipe.step(name, lambda p: (p + half)[fraction_bits:][:trace_bits], product)

    def bumped(trace: Staged) -> Staged:
        """The trace after a spike."""
        raised = pipe.step(
            "raised", lambda t: Mux(registers.nearest, 0, t) + (1 << fraction_bits), trace
        )
        return pipe.wire(lambda t: saturated(t, unsigned(trace_bits)), raised)

    o1_factor, o2_factor = factors("post", post)
    o1 = decayed("o1", post["fast"], pipe.delayed(o1_factor, o1_factor.stage + 1), is_minor=True)
    a2 = Mux(on_post, registers.a2_plus, registers.a2_minus)
    a3 = by_side("a3", registers.a3_plus, registers.a3_minus).value

    outcomes = []
    for copy, pre in enumerate(pres):
        r1_factor, r2_factor = factors("pre", pre, copy)
        r1 = decayed("r1", pre["fast"], pipe.delayed(r1_factor, r1_factor.stage + 1))
        # The slow trace of the other side is never needed.
        own_slow = decayed(
            "own_slow",
            by_side("slow", post["slow"], pre["slow"]),
            by_side("factor", o2_factor, r2_factor),
        )
        triplet = pipe.multiply("triplet_term", own_slow, a3)
        gain = pipe.step("gain", lambda term: a2 + term[fraction_bits:], triplet)
        size = pipe.multiply("nudge_size", by_side("other_fast", r1, o1), gain)
        nudge = pipe.step("nudge", lambda s: negated_if(~on_post, s[fraction_bits:]), size)

        own_fast = pipe.wire(lambda o, r: Mux(on_post, o, r), o1, r1)
        outcomes.append(Outcome(nudge, pipe.wire(Cat, clock, bumped(own_fast), bumped(own_slow))))
    return outcomes


def _table_rule(
    pipe: Pipeline,
    layer: LayerShape,
    inputs: PassInputs,
    table: Any,
    pre: History,
    post: History,
    pace: OwnPace | None,
) -> Outcome:
    """A device's own rule: a table gives the nudge for the intervals between the latest spikes."""
    registers, _, clock, on_post = inputs
    bits = layer.rule.interval_bits
    far = (1 << bits) - 1  # the interval to a spike that is too old to matter, or to none

    def by_side(if_post: History, if_pre: History) -> History:
        return {
            name: pipe.step(name, Mux, on_post, if_post[name], if_pre[name])
            for name in ("last", "fast")
        }

    own, other = by_side(post, pre), by_side(pre, post)
    # The intervals from this side's last spike to the other's, and from that one to now.
    first = pipe.step("first", lambda a, b: b - a, own["last"], other["last"])
    second = pipe.step("second", lambda last: (clock - last)[: len(clock)], other["last"])
    index = pipe.step(
        "intervals",
        lambda own_spiked, other_spiked, dt1, dt2: Cat(
            Mux(other_spiked, at_most(dt2, far), far),
            Mux(~own_spiked | (dt1 < on_post) | (dt1 > far), far, dt1[:bits]),
            on_post,
        ),
        own["fast"],
        other["fast"],
        first,
        second,
    )
    own_index = _paced(pipe, index, bits, pace) if pace else index
    update = pipe.look_up("update", table, own_index)
    amplitude = pipe.step("a2", Mux, on_post, registers.a2_plus, registers.a2_minus).value
    product = pipe.multiply("nudge", pipe.wire(Value.as_signed, update), amplitude)
    nudge = pipe.wire(lambda p: p.shift_right(layer.rule.fraction_bits), product)
    # The history does not wait for the cell's pace.
    history_stage = nudge.stage - (own_index.stage - index.stage)
    return Outcome(nudge, Staged(Cat(clock, Const(1, 1)), history_stage))


def _paced(pipe: Pipeline, index: Staged, bits: int, pace: OwnPace) -> Staged:
    """The table's index, with both intervals as long as they seem to the cell."""
    far = (1 << bits) - 1

    def rounded(product: Value, random: Value) -> Value:
        half = Const(1 << (FACTOR_FRACTION_BITS - PACE_DITHER_BITS - 1))
        dither = Cat(half, random[NUDGE_FRACTION_BITS:][:PACE_DITHER_BITS])
        return (product + dither)[FACTOR_FRACTION_BITS:]

    def within(interval: Value, own: Value) -> Value:
        is_kept = (interval == 0) | (interval == far)
        return Mux(is_kept, interval, Mux(own.any(), at_most(own, far), 1))

    intervals = []
    for place in range(2):
        interval = Staged(index.value.word_select(place, bits), index.stage)
        product = pipe.multiply("paced", interval, pace.factor)
        own = pipe.step("own_interval", rounded, product, pace.random)
        intervals.append(pipe.step("own_interval", within, interval, own))
    return pipe.wire(Cat, *intervals, Staged(index.value[2 * bits :], index.stage))


def shrink(pipe: Pipeline, registers: Any, squares: Staged, spare_bits: int = 0) -> Staged:
    """The share that normalisation takes off each weight, from the sum of their `squares`.

    `spare_bits` are those by which a cell's own weight may exceed the nominal range.
    """
    difference = pipe.light_step(
        "difference",
        lambda s: s.shift_left(DECAY_BITS)[len(s) - 2 * spare_bits :] - registers.squares_target,
        squares,
    )
    excess = pipe.step("excess", at_least_zero, difference)
    steered = pipe.multiply("steered", excess, registers.shrink_slope)
    return pipe.step(
        "shrink", lambda s: at_most(s[SLOPE_FRACTION_BITS:], registers.shrink_cap), steered
    )
