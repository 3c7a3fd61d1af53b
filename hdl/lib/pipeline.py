"""Writes a datapath as a sequence of registered steps, and lines up their operands."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal, Value

MULTIPLIER_BITS = 18  # of a DSP block's signed operands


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
    """Of a value that is not negative. It compares no more bits than it must."""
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
    return Mux(value[-1], 0, value)[:-1]


class Pipeline(Elaboratable):
    """Takes one item a cycle and never stalls."""

    def __init__(self) -> None:
        self._m = Module()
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

    def multiply(self, name: str, left: Operand, right: Operand) -> Staged:
        """An exact product of any width, from partial products that fit one DSP block each."""
        start = stage_of(left, right)
        terms = [
            self.wire(
                operator.methodcaller("shift_left", left_shift + right_shift),
                self.step(name, operator.mul, Staged(left_part, start), right_part),
            )
            for left_shift, left_part in _parts(self.at(left, start))
            for right_shift, right_part in _parts(self.at(right, start))
        ]
        shape = (self.at(left, start) * self.at(right, start)).shape()
        return self.wire(
            lambda total: (
                total[: shape.width].as_signed() if shape.signed else total[: shape.width]
            ),
            self.tree(name, operator.add, terms),
        )

    def tree(self, name: str, join: Callable[..., Value], leaves: list[Staged]) -> Staged:
        """Joins neighbours, a stage a level, keeping their order."""
        while len(leaves) > 1:
            pairs = zip(leaves[::2], leaves[1::2], strict=False)
            leaves = [self.step(name, join, *pair) for pair in pairs] + leaves[len(leaves) & ~1 :]
        return leaves[0]

    def drive(self, port: Value, value: Staged) -> None:
        self._m.d.comb += port.eq(value.value)

    def read(self, port: Any, address: Staged) -> Staged:
        self.drive(port.addr, address)
        return Staged(Value.cast(port.data), address.stage + 1)

    def look_up(self, name: str, port: Any, address: Staged) -> Staged:
        """A read with a register straight after it, because a block RAM's output comes late."""
        return self.step(name, lambda data: data, self.read(port, address))

    def busy(self, marker: Staged, last_stage: int) -> Value:
        """High from when a flag enters until the cycle after it has left `last_stage`."""
        inside = Cat(self.at(marker, stage) for stage in range(marker.stage, last_stage + 1))
        return marker.value | self._register("in_flight", inside.any(), reset_less=False)

    def _register(self, name: str, value: Value, reset_less: bool) -> Signal:
        register = Signal(value.shape(), name=name, reset_less=reset_less)
        self._m.d.sync += register.eq(value)
        return register


def _parts(value: Value) -> list[tuple[int, Value]]:
    """(shift, part) from the low end. Only the top part keeps the sign."""
    size = MULTIPLIER_BITS - 1
    if len(value) - value.shape().signed <= size:
        return [(0, value)]
    upper = _parts(value.shift_right(size))
    return [(0, value[:size]), *((shift + size, part) for shift, part in upper)]
