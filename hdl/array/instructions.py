"""The processor's 16-bit instructions: an operation, a mode and an operand."""

from enum import IntEnum

OPERAND_BITS = 10
MODE_BITS = 2
TARGET_BITS = OPERAND_BITS + MODE_BITS  # a jump has no mode


class Op(IntEnum):
    LOAD = 0
    ADD = 1
    SUBTRACT = 2
    AND = 3
    OR = 4
    MULTIPLY = 5
    SHIFT_LEFT = 6
    SHIFT_RIGHT = 7
    STORE = 8
    INDEX = 9
    """Loads the index register."""
    RETURN = 10
    JUMP = 11
    IF_ZERO = 12
    IF_NOT_ZERO = 13
    IF_NOT_NEGATIVE = 14
    CALL = 15
    """Leaves the return address in the accumulator."""


class Mode(IntEnum):
    """What an instruction's operand stands for."""

    IMMEDIATE = 0
    """The value itself."""
    DIRECT = 1
    """An address in the memory."""
    INDEXED = 2
    """An address, to which the index register is added."""
    PORT = 3
    """The number of a `Port`."""
