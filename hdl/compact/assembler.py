"""The engine's instruction set, and a way to write its programs with Python's operators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

WORD = 1 << 32
REGISTERS = 256
MAX_INSTRUCTIONS = 2048
SATURATED = 1 << 30


class Op(IntEnum):
    """An instruction names two registers and, in `target`, a third, an address or a port."""

    ADD = 0
    SUBTRACT = 1
    AND = 2
    XOR = 3
    MIX = 4  # one round of the random numbers' cipher
    INPUT = 5
    LOW = 6  # and HIGH: halves of the unsigned product, which also do the shifts
    HIGH = 7
    LOAD = 8  # a word at left + right
    LOAD_STATE = 9  # a synapse's state, at an address that counts states
    STORE = 10  # right at left
    STORE_STATE = 11
    OUTPUT = 12
    RETURN = 13  # to the address in left
    IF_LESS = 14  # signed
    IF_EQUAL = 15


@dataclass
class Instruction:
    op: Op
    left: int
    right: int
    target: int
    negated: bool = False

    @property
    def word(self) -> int:
        return self.op << 28 | self.negated << 27 | self.target << 16 | self.right << 8 | self.left


class Condition(NamedTuple):
    op: Op
    left: "Operand"
    right: "Operand"
    negated: bool = False


class Expression:
    """A 32-bit value. `>>` fills with zeros, and shifts are by constants."""

    def __init__(self, op: Op | None, left: "Operand" = 0, right: "Operand" = 0) -> None:
        self.op, self.left, self.right = op, left, right

    def __add__(self, other: "Operand") -> "Expression":
        return self if isinstance(other, int) and not other else Expression(Op.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return (
            self if isinstance(other, int) and not other else Expression(Op.SUBTRACT, self, other)
        )

    def __neg__(self) -> "Expression":
        return Expression(Op.SUBTRACT, 0, self)

    def __and__(self, other: "Operand") -> "Expression":
        return Expression(Op.AND, self, other)

    def __xor__(self, other: "Operand") -> "Expression":
        return Expression(Op.XOR, self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        return Expression(Op.LOW, self, other)

    def __lshift__(self, bits: int) -> "Expression":
        return self * (1 << bits) if bits else self

    def __rshift__(self, bits: int) -> "Expression":
        return Expression(Op.HIGH, self, WORD >> bits) if bits else self

    def __lt__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, self, other)

    def __ge__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, self, other, negated=True)

    def __gt__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, other, self)

    def equals(self, other: "Operand") -> Condition:
        return Condition(Op.IF_EQUAL, self, other)

    def differs(self, other: "Operand" = 0) -> Condition:
        return Condition(Op.IF_EQUAL, self, other, negated=True)

    def low(self, bits: int) -> "Expression":
        return self & (1 << bits) - 1


Operand = Expression | int


class Variable(Expression):
    def __init__(self, assembler: "Assembler", register: int) -> None:
        super().__init__(None)
        self.assembler, self.register = assembler, register

    def set(self, value: Operand) -> None:
        if not isinstance(value, Expression) or value.op is None:
            value = Expression(Op.ADD, value, 0)
        assert value.op is not None
        self.assembler.emit(value.op, value.left, value.right, self.register)

    def add(self, value: Operand) -> None:
        self.set(self + value)

    def lower_to(self, limit: Operand) -> None:
        with self.assembler.when(self > limit):
            self.set(limit)

    def raise_to(self, limit: Operand) -> None:
        with self.assembler.when(self < limit):
            self.set(limit)


class Array:
    """Words from `base` on."""

    def __init__(self, assembler: "Assembler", base: int) -> None:
        self.assembler, self.base = assembler, base

    def __getitem__(self, index: Operand) -> Expression:
        return Expression(Op.LOAD, self.base, index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.assembler.emit(Op.STORE, index + self.base, value)


class Assembler:
    def __init__(self) -> None:
        self.program: list[Instruction] = []
        self.registers: list[int] = []  # their contents at power-up
        self._constants: dict[int, int] = {}
        self._temporaries: list[Variable] = []
        self._high, self._low = self.variables(2)

    def variables(self, count: int) -> list[Variable]:
        self.registers += [0] * count
        if len(self.registers) > REGISTERS:
            raise OverflowError("the microprogram needs too many registers")
        return [Variable(self, len(self.registers) - n) for n in range(count, 0, -1)]

    def emit(
        self, op: Op, left: Operand, right: Operand, target: int = 0, depth: int = 0
    ) -> Instruction:
        registers = self._register(left, depth), self._register(right, depth + 1)
        self.program.append(Instruction(op, *registers, target))
        return self.program[-1]

    def _register(self, value: Operand, depth: int) -> int:
        if isinstance(value, Variable):
            return value.register
        if isinstance(value, int):
            if value % WORD not in self._constants:
                self._constants[value % WORD] = self.variables(1)[0].register
                self.registers[-1] = value % WORD
            return self._constants[value % WORD]
        assert value.op is not None
        self._temporaries += self.variables(max(0, depth + 1 - len(self._temporaries)))
        register = self._temporaries[depth].register
        self.emit(value.op, value.left, value.right, register, depth)
        return register

    def jump(self, target: int = 0, unless: Condition | None = None) -> Instruction:
        op, left, right, negated = unless or Condition(Op.IF_EQUAL, 0, 0, negated=True)
        instruction = self.emit(op, left, right, target)
        instruction.negated = not negated
        return instruction

    @property
    def here(self) -> int:
        return len(self.program)

    @contextmanager
    def when(self, *conditions: Condition) -> Iterator[None]:
        skips = [self.jump(unless=condition) for condition in conditions]
        yield
        for skip in skips:
            skip.target = self.here
        self._skips = skips

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Directly after a `when`."""
        over = self.jump()
        for skip in self._skips:
            skip.target = self.here
        yield
        over.target = self.here

    @contextmanager
    def count(self, counter: Variable, stop: Operand, start: Operand = 0) -> Iterator[None]:
        counter.set(start)
        with self.when(counter < stop):
            top = self.here
            yield
            counter.add(1)
            self.jump(top, unless=counter >= stop)

    def routine(self, body: Callable[[], None]) -> Callable[[], None]:
        """Assembles `body` once, out of the way, and returns what calls it."""
        (link,), over, entry = self.variables(1), self.jump(), self.here
        body()
        self.emit(Op.RETURN, link, 0)
        over.target = self.here

        def call() -> None:
            link.set(self.here + 2)
            self.jump(entry)

        return call

    def scale(
        self, result: Variable, value: Variable, factor: Operand, bits: int, signed: bool = False
    ) -> None:
        """result = value * factor >> bits. Unsigned, it stops at `SATURATED`."""
        high, low = self._high, self._low
        high.set(Expression(Op.HIGH, value, factor))
        low.set(value * factor >> bits)
        if signed:
            with self.when(value < 0):
                high.set(high - factor)
        result.set((high << 32 - bits) + low)
        if not signed:
            with self.when((high >> bits - 2).differs()):
                result.set(SATURATED)
