"""The synapse of `model.network.synapse`: (state, request, random word) to a new state."""

from typing import Any

from amaranth import Cat, Mux, Value
from amaranth.lib.memory import ReadPort

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_least_zero, at_most
from trispike.model.plan.structure import (
    BURST_BITS,
    DELTA_FRACTION_BITS,
    REQUEST_FRACTION_BITS,
    SPREAD_BITS,
    SynapseShape,
)

SYNAPSE_REGISTERS = ("bursts_per_range", "cycle_spread", "refresh")


def weight_of(shape: SynapseShape, state: Value) -> Value:
    bits = shape.weight_bits
    level = (state[:bits] + state[bits:])[1:] if shape.channels == 2 else state
    return (level ^ 1 << bits - 1).as_signed() if shape.signed else level


def zero_state(shape: SynapseShape) -> int:
    """A state whose weight is 0."""
    level = 1 << shape.weight_bits - 1 if shape.signed else 0
    return level << shape.weight_bits | level if shape.channels == 2 else level


def updated(
    pipe: Pipeline,
    shape: SynapseShape,
    registers: Any,
    deltas: ReadPort | None,
    state: Staged,
    request: Staged,
    random: Staged,
) -> Staged:
    """`deltas` reads a device's update table; the ideal synapse has none."""
    bits, top = shape.weight_bits, (1 << shape.weight_bits) - 1
    dither = pipe.wire(lambda word: word[:REQUEST_FRACTION_BITS], random)
    if deltas is None:
        levels = pipe.step(
            "levels", lambda r, d: (r + d).shift_right(REQUEST_FRACTION_BITS), request, dither
        )
        return _clamped(pipe, pipe.step("moved", lambda s, n: s + n, state, levels), top)

    up = pipe.step("up", lambda r: r > 0, request)
    size = pipe.step(
        "size",
        lambda s: at_most(s, (1 << shape.amplitude_bits) - 1),
        pipe.step("magnitude", abs, request),
    )
    scaled = pipe.multiply("scaled", size, registers.bursts_per_range)
    bursts = pipe.step(
        "bursts",
        lambda s, d: at_most((s[bits:] + d)[REQUEST_FRACTION_BITS:], (1 << BURST_BITS) - 1),
        *(scaled, dither),
    )
    level = state
    if shape.channels == 2:
        level = pipe.step("level", lambda s, u: Mux(u, s[:bits], s[bits:]), state, up)
    delta = pipe.look_up("delta", deltas, pipe.wire(Cat, level, bursts, up))
    levels = _varied(pipe, registers, delta, pipe.wire(lambda word: word[16:], random))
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
        *(both, total, bursts),
    )


def _varied(pipe: Pipeline, registers: Any, delta: Staged, noise: Staged) -> Staged:
    """A table's step in whole levels, after cycle-to-cycle variation."""
    uniform = pipe.step(
        "uniform", lambda n: Cat(1, n[DELTA_FRACTION_BITS:]) - (1 << SPREAD_BITS), noise
    )
    factor = pipe.step(
        "factor",
        lambda spread: (spread + (1 << 2 * SPREAD_BITS))[: 2 * SPREAD_BITS + 1],
        pipe.multiply("spread", uniform, registers.cycle_spread),
    )
    return pipe.step(
        "levels",
        lambda v, n: (v[2 * SPREAD_BITS :] + n[:DELTA_FRACTION_BITS])[DELTA_FRACTION_BITS:],
        *(pipe.multiply("varied", delta, factor), noise),
    )


def _clamped(pipe: Pipeline, level: Staged, top: int) -> Staged:
    bits = top.bit_length()
    return pipe.step("state", lambda s: Mux(s[-1], 0, Mux(s[bits:].any(), top, s[:bits])), level)
