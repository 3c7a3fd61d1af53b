"""Writes a datapath as a sequence of registered steps, and lines up their operands.

For example:

    total = pipe.step("total", operator.add, Staged(a), Staged(b))  # known at stage 1
    scaled = pipe.multiply("scaled", total, Staged(c))  # `c` is delayed by a stage to meet it
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal, Value

# The widest operand of a DSP block, as (unsigned, signed).
PART_BITS = (17, 18)
FOLDED_PART_BITS = (16, 16)
# A folded pipeline makes a product from gates if its factors' widths multiply to at most this.
MOST_GATED_PAIRS = 32


@dataclass(frozen=True, eq=False)
class Staged:
    """A value as it is `stage` cycles after its item entered the pipeline."""

    value: Value
    stage: int = 0
    is_flag: bool = False
    """Flags say that an item is there, so they are the only values that a reset clears."""


# Anything that is not staged must hold still while an item is in flight.
Operand = Staged | Value | int


def flag(value: Value) -> Staged:
    return Staged(value, is_flag=True)


def stage_of(*operands: Operand) -> int:
    """The first stage at which all of these are known."""
    return max((operand.stage for operand in operands if isinstance(operand, Staged)), default=0)


def is_below(value: Value, count: int) -> Value:
    """Whether a value that is not negative is below `count`. It compares few bits."""
    bits = max(0, count - 1).bit_length()
    fits = ~value[bits:].any()
    return fits if count == 1 << bits else fits & (value[:bits] < count)


def at_most(value: Value, limit: Value | int) -> Value:
    """The smaller of two values that are not negative."""
    bits = len(Value.cast(limit))
    if isinstance(limit, int):
        return Mux(is_below(value, limit + 1), value, limit)[:bits]
    return Mux(value[bits:].any() | (value[:bits] > limit), limit, value)[:bits]


def at_least_zero(value: Value) -> Value:
    """A signed value as an unsigned one, with 0 in place of anything negative."""
    return Mux(value[-1], 0, value)[:-1]


class Pipeline(Elaboratable):
    """Takes one item a cycle and never stalls.

    One that `is_folded` has the same steps and stages, but no register that only waits for a later
    stage. Its user therefore holds each item still until it has left, which `Pace` sees to.
    """

    def __init__(self, is_folded: bool = False) -> None:
        self._m = Module()
        self.is_folded = is_folded
        self._delayed: dict[Staged, list[Value]] = {}

    def elaborate(self, platform: Any) -> Module:
        return self._m

    def at(self, operand: Operand, stage: int) -> Value:
        """The operand of the item that is now at `stage`."""
        if not isinstance(operand, Staged):
            return Value.cast(operand)
        if stage < operand.stage:
            raise ValueError(f"{operand} is not known at stage {stage}")
        if isinstance(operand.value, Const) or not len(operand.value):
            return operand.value
        if self.is_folded and not operand.is_flag:
            return operand.value
        chain = self._delayed.setdefault(operand, [operand.value])
        while len(chain) <= stage - operand.stage:
            name = f"{getattr(operand.value, 'name', 'value')}_at{operand.stage + len(chain)}"
            chain.append(self._register(name, chain[-1], reset_less=not operand.is_flag))
        return chain[stage - operand.stage]

    def delayed(self, operand: Operand, stage: int) -> Staged:
        return Staged(self.at(operand, stage), stage)

    def wire(self, function: Callable[..., Value], *operands: Operand) -> Staged:
        """`function` of the operands, with no register after it."""
        stage = stage_of(*operands)
        return Staged(function(*(self.at(operand, stage) for operand in operands)), stage)

    def step(self, name: str, function: Callable[..., Value], *operands: Operand) -> Staged:
        """`function` of the operands, one stage after the latest of them."""
        result = self.wire(function, *operands)
        return Staged(self._register(name, result.value, reset_less=True), result.stage + 1)

    def light_step(self, name: str, function: Callable[..., Value], *operands: Operand) -> Staged:
        """A step with next to no logic. Folded, it takes its stage but needs no register."""
        if not self.is_folded:
            return self.step(name, function, *operands)
        result = self.wire(function, *operands)
        return Staged(result.value, result.stage + 1)

    def multiply(self, name: str, left: Operand, right: Operand, is_minor: bool = False) -> Staged:
        """An exact product of any width, from partial products that fit one DSP block each.

        A factor of two bits needs no DSP block. A chip that needs folding has few of them, so it
        makes other small products from gates too, and ones twice as large if they are `is_minor`.
        """
        start = stage_of(left, right)
        factors = self.at(left, start), self.at(right, start)
        most_pairs = 0
        if self.is_folded:
            most_pairs = 2 * MOST_GATED_PAIRS if is_minor else MOST_GATED_PAIRS
        widest_bits = max(len(factor) for factor in factors)
        if _suits_gates(*factors, most_pairs=2 * widest_bits):
            return self.step(name, _gated_product, left, right)

        def product(left: Value, right: Value) -> Value:
            if _suits_gates(left, right, most_pairs):
                return _gated_product(left, right)
            return left * right

        left_parts, right_parts = (_parts(factor, self.is_folded) for factor in factors)
        terms = [
            self.wire(
                operator.methodcaller("shift_left", left_shift + right_shift),
                self.step(name, product, Staged(left_part, start), right_part),
            )
            for left_shift, left_part in left_parts
            for right_shift, right_part in right_parts
        ]
        shape = operator.mul(*factors).shape()

        def in_shape(total: Value) -> Value:
            return total[: shape.width].as_signed() if shape.signed else total[: shape.width]

        return self.wire(in_shape, self.tree(name, operator.add, terms))

    def tree(self, name: str, join: Callable[..., Value], leaves: list[Staged]) -> Staged:
        """Joins neighbours, a stage a level, keeping their order."""
        while len(leaves) > 1:
            pairs = zip(leaves[::2], leaves[1::2], strict=False)
            unpaired = leaves[-1:] if len(leaves) % 2 else []
            leaves = [self.step(name, join, *pair) for pair in pairs] + unpaired
        return leaves[0]

    def drive(self, port: Value, value: Staged) -> None:
        self._m.d.comb += port.eq(value.value)

    def read(self, port: Any, address: Staged) -> Staged:
        """Drives a memory's read port. The item comes a stage after its address."""
        self.drive(port.addr, address)
        return Staged(Value.cast(port.data), address.stage + 1)

    def look_up(self, name: str, port: Any, address: Staged) -> Staged:
        """A read with a register straight after it, because a block RAM's output comes late."""
        return self.light_step(name, Cat, self.read(port, address))

    def busy(self, marker: Staged, last_stage: int) -> Value:
        """High from when a flag enters until the cycle after it has left `last_stage`."""
        inside = Cat(self.at(marker, stage) for stage in range(marker.stage, last_stage + 1))
        return marker.value | self._register("in_flight", inside.any(), reset_less=False)

    def _register(self, name: str, value: Value, reset_less: bool) -> Signal:
        register = Signal(value.shape(), name=name, reset_less=reset_less)
        self._m.d.sync += register.eq(value)
        return register


class Pace:
    """Feeds a pipeline: an item each cycle, or into a folded one each when the last has left.

    job:       the flag of an item that enters
    advances:  its source may move on to the next item
    """

    def __init__(
        self,
        m: Module,
        pipe: Pipeline,
        is_due: Value,
        may_enter: Value | int = 1,
        is_held: Value | int = 1,
    ) -> None:
        """An item enters when it `is_due` and `may_enter`.

        While `is_held` is low, even a folded pipeline takes an item each cycle.
        """
        self._m, self._pipe, self._is_held = m, pipe, is_held
        self.advances = Signal(name="advances")
        self.is_holding = Signal(name="is_holding")
        self.job = flag(Signal(name="job"))
        m.d.comb += self.job.value.eq(is_due & may_enter & ~self.is_holding)

    def leaves_at(self, stage: int) -> None:
        """Names the last stage that needs the item held still. Call it once, after the steps."""
        m, enters = self._m, self.job.value
        if not self._pipe.is_folded:
            m.d.comb += self.advances.eq(enters)
            return
        leaves = self._pipe.at(self.job, stage)
        m.d.sync += self.is_holding.eq((self.is_holding | enters) & ~leaves & self._is_held)
        m.d.comb += self.advances.eq(Mux(self._is_held, leaves, enters))


def _suits_gates(left: Value, right: Value, most_pairs: int) -> bool:
    is_signed = left.shape().signed or right.shape().signed
    return not is_signed and len(left) * len(right) <= most_pairs


def _gated_product(left: Value, right: Value) -> Value:
    """A product by shifting and adding, without a DSP block."""
    narrow, wide = sorted((left, right), key=len)
    total = Mux(narrow[0], wide, 0)
    for bit in range(1, len(narrow)):  # the bits below this one are final
        total = Cat(total[:bit], total[bit:] + Mux(narrow[bit], wide, 0))
    return total


def _parts(value: Value, is_folded: bool) -> list[tuple[int, Value]]:
    """Cuts a factor into (shift, part) for DSP blocks, the lowest first. The top keeps the sign."""
    size, with_sign = FOLDED_PART_BITS if is_folded else PART_BITS
    if len(value) <= (with_sign if value.shape().signed else size):
        return [(0, value)]
    upper = _parts(value.shift_right(size), is_folded)
    return [(0, value[:size]), *((shift + size, part) for shift, part in upper)]
