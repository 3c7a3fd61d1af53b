"""The synapse of `model.network.synapse`: (state, nudge, random word) to a new state."""

import operator
from collections.abc import Callable
from typing import Any

from amaranth import Cat, Mux, Value
from amaranth.lib.memory import ReadPort

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_least_zero, at_most
from trispike.model.plan.structure import (
    BURST_BITS,
    DELTA_FRACTION_BITS,
    FACTOR_FRACTION_BITS,
    NUDGE_FRACTION_BITS,
    SPREAD_BITS,
    SynapseShape,
)

NOISE_SHIFT = 16  # a random word's low half rounds the nudge, and its high half varies the step


def level_of(shape: SynapseShape, state: Value) -> Value:
    """A state's level. That of a device with two channels is the mean of theirs."""
    bits = shape.weight_bits
    return (state[:bits] + state[bits:])[1:] if shape.channels == 2 else state


def weight_of(shape: SynapseShape, word: Value) -> Value:
    """The weight of a memory's word, which is a state and above it any weight of the cell's own."""
    if shape.spare_bits:
        return word[shape.state_bits :].as_signed()
    level = level_of(shape, word)
    if not shape.signed:
        return level
    middle = 1 << (shape.weight_bits - 1)
    return (level ^ middle).as_signed()


def zero_state(shape: SynapseShape) -> int:
    """A word whose weight is 0."""
    level = 1 << (shape.weight_bits - 1) if shape.signed else 0
    return (level << shape.weight_bits) | level if shape.channels == 2 else level


def updated(
    pipe: Pipeline,
    shape: SynapseShape,
    registers: Any,
    deltas: ReadPort | None,
    state: Staged,
    nudge: Staged,
    random: Staged,
    ratio_of: Callable[[Staged, Staged], Staged] | None = None,
) -> Staged:
    """The state after the nudge.

    `deltas` reads a device's update table; the ideal synapse has none. From a level and whether it
    rises, `ratio_of` gives a cell's own step over the nominal one.
    """
    bits = shape.weight_bits
    top = (1 << bits) - 1
    dither = pipe.wire(lambda word: word[:NUDGE_FRACTION_BITS], random)
    noise = pipe.wire(lambda word: word[NOISE_SHIFT:], random)
    if deltas is None:  # the nudge is rounded at random to whole levels
        if ratio_of:
            ratio = ratio_of(state, pipe.step("up", lambda asked: asked > 0, nudge))
            nudge = _varied(pipe, registers, _scaled(pipe, nudge, ratio), noise)
        levels = pipe.step(
            "levels", lambda asked, d: (asked + d).shift_right(NUDGE_FRACTION_BITS), nudge, dither
        )
        return _clamped(pipe, pipe.step("moved", operator.add, state, levels), top)

    # A device gets a whole count of bursts of pulses, and its table says how far those move it.
    up = pipe.step("up", lambda asked: asked > 0, nudge)
    magnitude = pipe.step("magnitude", abs, nudge)
    size = pipe.step("size", lambda s: at_most(s, (1 << shape.amplitude_bits) - 1), magnitude)
    scaled = pipe.multiply("scaled", size, registers.bursts_per_range)
    bursts = pipe.step(
        "bursts",
        lambda s, d: at_most((s[bits:] + d)[NUDGE_FRACTION_BITS:], (1 << BURST_BITS) - 1),
        scaled,
        dither,
    )
    level = state
    if shape.channels == 2:  # one channel only rises, and the other only falls
        level = pipe.step("level", lambda both, up: Mux(up, both[:bits], both[bits:]), state, up)
    delta = pipe.look_up("delta", deltas, pipe.wire(Cat, level, bursts, up))
    if ratio_of:
        delta = _scaled(pipe, delta, ratio_of(level, up))
    levels = pipe.step(
        "levels",
        lambda step, n: (step + n[:DELTA_FRACTION_BITS])[DELTA_FRACTION_BITS:],
        _varied(pipe, registers, delta, noise),
        noise,
    )
    moved = pipe.step("moved", lambda up, old, by: Mux(up, old + by, old - by), up, level, levels)
    pulsed = _clamped(pipe, moved, top)
    if shape.channels == 1:
        return pulsed

    def with_pulsed(up: Value, old: Value, pulsed: Value) -> Value:
        return Mux(up, Cat(pulsed, old[bits:]), Cat(old[:bits], pulsed))

    def refreshed(both: Value, total: Value, bursts: Value) -> Value:
        """Once a channel is at its end, both are set back as far as the same total allows."""
        is_at_end = (both[:bits] == top) | (both[bits:] == 0)
        rising, falling = at_least_zero(total - top)[:bits], at_most(total, top)
        return Mux(registers.refresh & bursts.any() & is_at_end, Cat(rising, falling), both)

    both = pipe.step("both", with_pulsed, up, state, pulsed)
    total = pipe.step("total", lambda both: both[:bits] + both[bits:], both)
    return pipe.step("refreshed", refreshed, both, total, bursts)


def _scaled(pipe: Pipeline, step: Staged, ratio: Staged) -> Staged:
    product = pipe.multiply("own_step", step, ratio)
    return pipe.wire(lambda p: p.shift_right(FACTOR_FRACTION_BITS), product)


def _varied(pipe: Pipeline, registers: Any, step: Staged, noise: Staged) -> Staged:
    """The step after cycle-to-cycle variation: times one plus a uniform random spread."""
    uniform = pipe.step(
        "uniform", lambda n: Cat(1, n[DELTA_FRACTION_BITS:]) - (1 << SPREAD_BITS), noise
    )
    factor = pipe.step(
        "factor",
        lambda spread: (spread + (1 << (2 * SPREAD_BITS)))[: 2 * SPREAD_BITS + 1],
        pipe.multiply("spread", uniform, registers.cycle_spread),
    )
    varied = pipe.multiply("varied", step, factor)

    def whole(product: Value) -> Value:
        upper = product[2 * SPREAD_BITS :]
        return upper.as_signed() if step.value.shape().signed else upper

    return pipe.wire(whole, varied)


def _clamped(pipe: Pipeline, level: Staged, top: int) -> Staged:
    bits = top.bit_length()
    return pipe.step("state", lambda s: Mux(s[-1], 0, Mux(s[bits:].any(), top, s[:bits])), level)
