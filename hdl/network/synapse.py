"""The synapse of `model.network.synapse`: (state, nudge, random word) to a new state."""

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


def level_of(shape: SynapseShape, state: Value) -> Value:
    bits = shape.weight_bits
    return (state[:bits] + state[bits:])[1:] if shape.channels == 2 else state


def weight_of(shape: SynapseShape, word: Value) -> Value:
    """A memory's word is a state, and above it the cell's own weight if it has one."""
    if shape.spare_bits:
        return word[shape.state_bits :].as_signed()
    level = level_of(shape, word)
    return (level ^ 1 << shape.weight_bits - 1).as_signed() if shape.signed else level


def zero_state(shape: SynapseShape) -> int:
    """A word whose weight is 0."""
    level = 1 << shape.weight_bits - 1 if shape.signed else 0
    return level << shape.weight_bits | level if shape.channels == 2 else level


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
    """`deltas` reads a device's update table; the ideal synapse has none.

    From a level and whether it rises, `ratio_of` gives a cell's own step over the nominal one.
    """
    bits, top = shape.weight_bits, (1 << shape.weight_bits) - 1
    dither = pipe.wire(lambda word: word[:NUDGE_FRACTION_BITS], random)
    noise = pipe.wire(lambda word: word[16:], random)
    if deltas is None and ratio_of:
        ratio = ratio_of(state, pipe.step("up", lambda r: r > 0, nudge))
        nudge = _varied(pipe, registers, _scaled(pipe, nudge, ratio), noise)
    if deltas is None:
        levels = pipe.step(
            "levels", lambda r, d: (r + d).shift_right(NUDGE_FRACTION_BITS), nudge, dither
        )
        return _clamped(pipe, pipe.step("moved", lambda s, n: s + n, state, levels), top)

    up = pipe.step("up", lambda r: r > 0, nudge)
    size = pipe.step(
        "size",
        lambda s: at_most(s, (1 << shape.amplitude_bits) - 1),
        pipe.step("magnitude", abs, nudge),
    )
    scaled = pipe.multiply("scaled", size, registers.bursts_per_range)
    bursts = pipe.step(
        "bursts",
        lambda s, d: at_most((s[bits:] + d)[NUDGE_FRACTION_BITS:], (1 << BURST_BITS) - 1),
        scaled,
        dither,
    )
    level = state
    if shape.channels == 2:
        level = pipe.step("level", lambda s, u: Mux(u, s[:bits], s[bits:]), state, up)
    delta = pipe.look_up("delta", deltas, pipe.wire(Cat, level, bursts, up))
    if ratio_of:
        delta = _scaled(pipe, delta, ratio_of(level, up))
    levels = pipe.step(
        "levels",
        lambda step, n: (step + n[:DELTA_FRACTION_BITS])[DELTA_FRACTION_BITS:],
        _varied(pipe, registers, delta, noise),
        noise,
    )
    moved = pipe.step("moved", lambda u, s, n: Mux(u, s + n, s - n), up, level, levels)
    pulsed = _clamped(pipe, moved, top)
    if shape.channels == 1:
        return pulsed

    both = pipe.step(
        "both", lambda u, s, p: Mux(u, Cat(p, s[bits:]), Cat(s[:bits], p)), up, state, pulsed
    )
    total = pipe.step("total", lambda s: s[:bits] + s[bits:], both)
    return pipe.step(
        "refreshed",
        lambda s, t, b: Mux(
            registers.refresh & b.any() & ((s[:bits] == top) | (s[bits:] == 0)),
            Cat(at_least_zero(t - top)[:bits], at_most(t, top)),
            s,
        ),
        both,
        total,
        bursts,
    )


def _scaled(pipe: Pipeline, step: Staged, ratio: Staged) -> Staged:
    product = pipe.multiply("own_step", step, ratio)
    return pipe.wire(lambda p: p.shift_right(FACTOR_FRACTION_BITS), product)


def _varied(pipe: Pipeline, registers: Any, step: Staged, noise: Staged) -> Staged:
    """After cycle-to-cycle variation."""
    uniform = pipe.step(
        "uniform", lambda n: Cat(1, n[DELTA_FRACTION_BITS:]) - (1 << SPREAD_BITS), noise
    )
    factor = pipe.step(
        "factor",
        lambda spread: (spread + (1 << 2 * SPREAD_BITS))[: 2 * SPREAD_BITS + 1],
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
