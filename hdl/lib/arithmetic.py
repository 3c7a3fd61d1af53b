"""Arithmetic with constants, which must not take a multiplier; and counters."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed

from trispike.hdl.lib.pipeline import Pipeline, Staged

MOST_UNCHAINED_BITS = 8  # beyond these, a carry chain is smaller than gates


def times(value: Value, factor: int) -> Value:
    """`value` times a constant, as a sum of shifts or as a difference of two."""
    lowest = factor & -factor  # the value of its lowest set bit
    is_one_run_of_ones = (factor + lowest).bit_count() == 1
    if factor.bit_count() > 2 and is_one_run_of_ones:
        shape = Shape(len(value) + factor.bit_length(), value.shape().signed)
        return fitted(times(value, factor + lowest) - times(value, lowest), shape)
    shifts = [value.shift_left(bit) for bit in range(factor.bit_length()) if (factor >> bit) & 1]
    return sum(shifts[1:], shifts[0]) if shifts else Const(0)


def division_stages(divisor: int, count: int) -> int:
    """The pipeline stages that `divided` takes."""
    return 0 if count <= divisor or divisor.bit_count() == 1 else 2


def divided(pipe: Pipeline, value: Staged, divisor: int, count: int) -> tuple[Staged, Staged]:
    """The quotient and the remainder of a value below `count`."""
    if count <= divisor:
        return Staged(Const(0, 0), value.stage), value
    remainder_bits = (divisor - 1).bit_length()
    quotient_bits = ((count - 1) // divisor).bit_length()
    if divisor == 1 << remainder_bits:
        return (
            pipe.wire(lambda v: v[remainder_bits:][:quotient_bits], value),
            pipe.wire(lambda v: v[:remainder_bits], value),
        )
    reciprocal, shift = _reciprocal(divisor, count)
    quotient = pipe.step("quotient", lambda v: times(v, reciprocal)[shift:][:quotient_bits], value)
    remainder = pipe.step(
        "remainder", lambda v, q: (v - times(q, divisor))[:remainder_bits], value, quotient
    )
    return pipe.delayed(quotient, remainder.stage), remainder


def _reciprocal(divisor: int, count: int) -> tuple[int, int]:
    """The smallest factor and shift that divide every value below `count` exactly."""
    shift = 0
    while True:
        one = 1 << shift
        factor = -(-one // divisor)
        excess = factor * divisor - one  # from rounding the factor up
        if excess * count < one:
            return factor, shift
        shift += 1


def fitted(value: Value, shape: Shape) -> Value:
    """`value`, cut or extended to `shape`. The caller knows that it fits."""
    if len(value) < shape.width:
        value = value + Const(0, shape)
    return value[: shape.width].as_signed() if shape.signed else value[: shape.width]


def negated_if(is_negated: Value, size: Value) -> Value:
    """The unsigned `size` or its negative. Flipping its bits first spares a multiplexer."""
    flipped = Cat(size ^ is_negated.replicate(len(size)), is_negated)
    return fitted(flipped + is_negated, signed(len(flipped)))


def overflows(value: Value, shape: Shape) -> Value:
    """Whether `value` is outside `shape`. Both are signed, or neither is."""
    if not shape.signed:
        return value[shape.width :].any()
    top_bits = value[shape.width - 1 :]
    return top_bits.any() & ~top_bits.all()


def saturated(value: Value, shape: Shape) -> Value:
    """`value`, or the nearest end of `shape`."""
    magnitude_bits = shape.width - 1 if shape.signed else shape.width
    top = (1 << magnitude_bits) - 1
    end = Mux(value[-1], Const(-top - 1, shape), Const(top, shape)) if shape.signed else top
    return fitted(Mux(overflows(value, shape), end, fitted(value, shape)), shape)


def rotated(items: list[Value], by: Value) -> list[Value]:
    """Place n gets item n + `by`, wrapping round. There must be 2 ** len(`by`) items."""
    for bit in range(len(by)):
        moved = items[1 << bit :] + items[: 1 << bit]
        items = [Mux(by[bit], new, old) for new, old in zip(moved, items, strict=True)]
    return items


def place_of_the_one(bits: Value, values: Sequence[int] = ()) -> Value:
    """The place of the one bit that is set in `bits`; or with `values`, the value at that place."""
    values = values or range(len(bits))
    digits = []
    for digit in range(max(values).bit_length()):
        setting_it = [bits[place] for place, value in enumerate(values) if (value >> digit) & 1]
        digits.append(Cat(setting_it).any())
    return Cat(digits)


def lowest_bit(bits: Value) -> Value:
    """`bits` with only its lowest set bit left."""
    if len(bits) > MOST_UNCHAINED_BITS:
        return bits & ~(bits - 1)[: len(bits)]
    return Cat(bits[n] & ~bits[:n].any() for n in range(len(bits)))


class Counter(NamedTuple):
    """The strobes that drive a count. `clear` wins over `advance`."""

    clear: Signal
    advance: Signal


def counter(m: Module, count: Value, step: Value | int = 1) -> Counter:
    """Call it outside any state machine, so that it uses flip-flops' own reset and enable."""
    strobes = Counter(Signal(name="clear"), Signal(name="advance"))
    with m.If(strobes.clear):
        m.d.sync += count.eq(0)
    with m.Elif(strobes.advance):
        m.d.sync += count.eq(count + step)
    return strobes


class Digit(NamedTuple):
    value: Signal
    ends: Value
    """It and all the digits below it are at their last values."""


def odometer(m: Module, advance: Value, **counts: int) -> list[Digit]:
    """Nested counters, the fastest first. After their last values all are 0 again."""
    digits = []
    carry = Value.cast(1)
    for name, count in counts.items():
        value = Signal(range(count), name=name)
        is_last = value == count - 1
        with m.If(advance & carry):
            m.d.sync += value.eq(Mux(is_last, 0, value + 1))
        carry = carry & is_last
        digits.append(Digit(value, carry))
    return digits
