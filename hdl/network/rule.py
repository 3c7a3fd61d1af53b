"""The learning rule of `model.network.rule`: from both sides' histories to a signed request."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Value

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_least_zero, at_most
from trispike.hdl.lib.ports import loaded_table
from trispike.model.plan.registers import Window
from trispike.model.plan.structure import DECAY_BITS, SLOPE_FRACTION_BITS, STEP_BITS, Structure

RULE_REGISTERS = ("nearest", "a2_plus", "a3_plus", "a2_minus", "a3_minus")
SHRINK_REGISTERS = ("squares_target", "shrink_slope", "shrink_cap")


class Outcome(NamedTuple):
    request: Staged
    history: Staged
    """Of the side that spiked, with this spike recorded."""


def history_bits(structure: Structure) -> int:
    """From the low end: the step of the last spike, the fast trace, the slow trace."""
    return STEP_BITS + 2 * structure.rule.trace_bits


def apply_rule(
    m: Module,
    pipe: Pipeline,
    structure: Structure,
    registers: Any,
    access: Any,
    step: Value,
    on_post: Value,
    pre: Staged,
    post: Staged,
) -> Outcome:
    build = _table_rule if structure.rule.interval_bits else _trace_rule
    return build(m, pipe, structure, registers, access, step, on_post, pre, post)


def _trace_rule(
    m: Module,
    pipe: Pipeline,
    structure: Structure,
    registers: Any,
    access: Any,
    step: Value,
    on_post: Value,
    pre: Staged,
    post: Staged,
) -> Outcome:
    fraction_bits, trace_bits = structure.rule.fraction_bits, structure.rule.trace_bits

    def traces(history: Staged, *windows: Window) -> list[Staged]:
        elapsed = pipe.step("elapsed", lambda h: (step - h[:STEP_BITS])[:STEP_BITS], history)
        index = pipe.step("age", lambda e: at_most(e, structure.rule.table_steps - 1), elapsed)
        stored = pipe.wire(lambda h: h[STEP_BITS:], history)
        now = []
        for which, window in enumerate(windows):
            factor = pipe.look_up("decay", loaded_table(m, structure, window, access), index)
            value = pipe.at(stored, factor.stage).word_select(which, trace_bits)
            now.append(
                pipe.step(
                    f"{window.name.lower()}_trace",
                    lambda p: (p + (1 << fraction_bits - 1))[fraction_bits:][:trace_bits],
                    pipe.multiply("decayed", value, factor),
                )
            )
        return now

    def by_side(name: str, if_post: Any, if_pre: Any) -> Staged:
        return pipe.step(name, Mux, on_post, if_post, if_pre)

    r1, r2 = traces(pre, Window.PRE_FAST, Window.PRE_SLOW)
    o1, o2 = traces(post, Window.POST_FAST, Window.POST_SLOW)
    own_fast, own_slow = by_side("own_fast", o1, r1), by_side("own_slow", o2, r2)
    a2 = by_side("a2", registers.a2_plus, registers.a2_minus).value
    a3 = by_side("a3", registers.a3_plus, registers.a3_minus).value
    triplet = pipe.multiply("triplet_term", own_slow, a3)
    gain = pipe.step("gain", lambda term: a2 + term[fraction_bits:], triplet)
    size = pipe.multiply("request_size", by_side("other_fast", r1, o1), gain)
    request = pipe.step(
        "request", lambda s: Mux(on_post, s[fraction_bits:], -s[fraction_bits:]), size
    )

    def bumped(trace: Staged) -> Staged:
        raised = pipe.step(
            "raised", lambda t: Mux(registers.nearest, 0, t) + (1 << fraction_bits), trace
        )
        return pipe.step("bumped", lambda t: at_most(t, (1 << trace_bits) - 1), raised)

    return Outcome(request, pipe.wire(Cat, step, bumped(own_fast), bumped(own_slow)))


def _table_rule(
    m: Module,
    pipe: Pipeline,
    structure: Structure,
    registers: Any,
    access: Any,
    step: Value,
    on_post: Value,
    pre: Staged,
    post: Staged,
) -> Outcome:
    bits = structure.rule.interval_bits
    far = (1 << bits) - 1
    own, other = (
        pipe.step("own", Mux, on_post, post, pre),
        pipe.step("other", Mux, on_post, pre, post),
    )
    first = pipe.step("first", lambda a, b: b[:STEP_BITS] - a[:STEP_BITS], own, other)
    second = pipe.step("second", lambda b: (step - b[:STEP_BITS])[:STEP_BITS], other)
    index = pipe.step(
        "intervals",
        lambda a, b, dt1, dt2: Cat(
            Mux(b[STEP_BITS], at_most(dt2, far), far),
            Mux(~a[STEP_BITS] | (dt1 < on_post) | (dt1 > far), far, dt1[:bits]),
            on_post,
        ),
        *(own, other, first, second),
    )
    update = pipe.look_up("update", loaded_table(m, structure, Window.INTERVALS, access), index)
    amplitude = pipe.step("a2", Mux, on_post, registers.a2_plus, registers.a2_minus).value
    product = pipe.multiply("request", pipe.wire(Value.as_signed, update), amplitude)
    request = pipe.wire(lambda p: p.shift_right(structure.rule.fraction_bits), product)
    return Outcome(request, pipe.delayed(Cat(step, Const(0b11, 2)), request.stage))


def shrink(pipe: Pipeline, registers: Any, squares: Staged) -> Staged:
    """The share that normalisation takes off each weight."""
    difference = pipe.step(
        "difference",
        lambda s: s.shift_left(DECAY_BITS)[len(s) :] - registers.squares_target,
        squares,
    )
    excess = pipe.step("excess", at_least_zero, difference)
    steered = pipe.multiply("steered", excess, registers.shrink_slope)
    return pipe.step(
        "shrink", lambda s: at_most(s[SLOPE_FRACTION_BITS:], registers.shrink_cap), steered
    )
