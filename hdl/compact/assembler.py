"""The engine's instruction set, and a way to write its programs with Python's operators.

An operator only builds an `Expression`. Instructions are emitted when one is assigned or tested:

    total, index = code.variables(2)
    with code.for_range(index, 8), code.when(items[index] > 0):
        total.add(items[index])

Every variable and every distinct constant has a register of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from trispike.model.plan.registers import WORD_BITS

WORD_VALUES = 1 << WORD_BITS
REGISTERS = 256
MAX_INSTRUCTIONS = 2048
SATURATED = 1 << 30  # what `Assembler.scale` gives for an unsigned result that is too large
CALL_INSTRUCTIONS = 2  # one saves the return address, and one jumps


class Op(IntEnum):
    """What an instruction does with its two operands, `left` and `right`.

    The operations before STORE give a result, which goes to a register.
    """

    ADD = 0
    SUBTRACT = 1
    AND = 2
    XOR = 3
    MIX = 4  # one round of the random numbers' cipher
    INPUT = 5  # reads the port whose number is left
    LOW = 6  # the low half of the unsigned product; it also shifts to the left
    HIGH = 7  # the high half; it also shifts to the right
    LOAD = 8  # a word at left + right
    LOAD_STATE = 9  # a synapse's state, at an address that counts states
    STORE = 10  # writes right to the address left
    STORE_STATE = 11
    OUTPUT = 12
    RETURN = 13  # to the address in left
    IF_LESS = 14  # signed
    IF_EQUAL = 15


@dataclass
class Instruction:
    op: Op
    left: int
    """Like `right`, the number of the register that holds the operand."""
    right: int
    target: int
    """The result's register, a jump's address, or the port of an OUTPUT."""
    negated: bool = False
    """A jump is taken if its test fails."""

    @property
    def word(self) -> int:
        """As the processor decodes it."""
        operands = (self.right << 8) | self.left
        return (self.op << 28) | (int(self.negated) << 27) | (self.target << 16) | operands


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
        return self if _is_zero(other) else Expression(Op.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self if _is_zero(other) else Expression(Op.SUBTRACT, self, other)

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
        return Expression(Op.HIGH, self, WORD_VALUES >> bits) if bits else self

    def __lt__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, self, other)

    def __ge__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, self, other, negated=True)

    def __gt__(self, other: "Operand") -> Condition:
        return Condition(Op.IF_LESS, other, self)

    def equals(self, other: "Operand") -> Condition:
        return Condition(Op.IF_EQUAL, self, other)

    def is_nonzero(self) -> Condition:
        return self.differs(0)

    def differs(self, other: "Operand") -> Condition:
        return Condition(Op.IF_EQUAL, self, other, negated=True)

    def low(self, bits: int) -> "Expression":
        """Its lowest `bits` bits."""
        return self & ((1 << bits) - 1)


Operand = Expression | int


def _is_zero(operand: Operand) -> bool:
    return isinstance(operand, int) and operand == 0


class Variable(Expression):
    """A value that has a register. Each of these methods emits instructions."""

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
    """Words in the processor's memory, from the address `base` on."""

    def __init__(self, assembler: "Assembler", base: int) -> None:
        self.assembler, self.base = assembler, base

    def __getitem__(self, index: Operand) -> Expression:
        return Expression(Op.LOAD, self.base, index)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.assembler.emit(Op.STORE, index + self.base, value)


class Assembler:
    """Collects a program, and gives out the registers that it needs."""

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
        first = len(self.registers) - count
        return [Variable(self, first + number) for number in range(count)]

    def variable(self) -> Variable:
        return self.variables(1)[0]

    def emit(
        self, op: Op, left: Operand, right: Operand, target: int = 0, depth: int = 0
    ) -> Instruction:
        """Appends an instruction, after those that work out its operands.

        `depth` is the first temporary register that no enclosing expression is using.
        """
        registers = self._register(left, depth), self._register(right, depth + 1)
        self.program.append(Instruction(op, *registers, target))
        return self.program[-1]

    def _register(self, value: Operand, depth: int) -> int:
        """The register that holds `value`, after any instructions that this takes."""
        if isinstance(value, Variable):
            return value.register
        if isinstance(value, int):
            word = value % WORD_VALUES
            if word not in self._constants:
                self._constants[word] = self.variable().register
                self.registers[-1] = word
            return self._constants[word]
        assert value.op is not None
        while len(self._temporaries) <= depth:
            self._temporaries.append(self.variable())
        register = self._temporaries[depth].register
        self.emit(value.op, value.left, value.right, register, depth)
        return register

    def jump(self, target: int = 0, unless: Condition | None = None) -> Instruction:
        """Jumps to the address `target`, which a forward jump sets later on the result."""
        never = Condition(Op.IF_EQUAL, 0, 0, negated=True)
        op, left, right, negated = unless or never
        instruction = self.emit(op, left, right, target)
        instruction.negated = not negated
        return instruction

    @property
    def here(self) -> int:
        """The address of the next instruction."""
        return len(self.program)

    @contextmanager
    def when(self, *conditions: Condition) -> Iterator[None]:
        """Runs the block only if all the conditions hold."""
        skips = [self.jump(unless=condition) for condition in conditions]
        yield
        for skip in skips:
            skip.target = self.here
        self._skips = skips

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Runs the block if that of the `when` directly before it did not run."""
        over = self.jump()
        for skip in self._skips:
            skip.target = self.here
        yield
        over.target = self.here

    @contextmanager
    def for_range(self, counter: Variable, stop: Operand) -> Iterator[None]:
        """Runs the block with `counter` at 0, 1, and so on, up to but without `stop`."""
        counter.set(0)
        with self.when(counter < stop):
            top = self.here
            yield
            counter.add(1)
            self.jump(top, unless=counter >= stop)

    def routine(self, body: Callable[[], None]) -> Callable[[], None]:
        """Assembles `body` here, behind a jump, and returns a function that emits a call of it.

        There is no stack, so a routine cannot call itself.
        """
        return_address = self.variable()
        over = self.jump()
        entry = self.here
        body()
        self.emit(Op.RETURN, return_address, 0)
        over.target = self.here

        def call() -> None:
            return_address.set(self.here + CALL_INSTRUCTIONS)
            self.jump(entry)

        return call

    def scale(
        self, result: Variable, value: Variable, factor: Operand, bits: int, signed: bool = False
    ) -> None:
        """Sets `result` to (value * factor) >> bits, from the whole 64-bit product.

        `bits` is at least 2. Unless `value` is `signed`, the result stops at `SATURATED`.
        """
        high, low = self._high, self._low
        high.set(Expression(Op.HIGH, value, factor))
        low.set((value * factor) >> bits)
        if signed:
            with self.when(value < 0):  # the multiplier took it as 2 ** 32 more than it is
                high.set(high - factor)
        result.set((high << (WORD_BITS - bits)) + low)
        if not signed:
            beyond_30_bits = high >> (bits - 2)
            with self.when(beyond_30_bits.is_nonzero()):
                result.set(SATURATED)
