"""Runs the compiled procedures from a ROM, at two cycles an instruction."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.instructions import OPERAND_BITS, TARGET_BITS, Mode, Op
from trispike.hdl.lib.ports import Unit, bundle, drive
from trispike.model.plan.registers import WORD_BITS

FACTOR_BITS = 16


def _access(**fields: Any) -> wiring.Signature:
    outputs = bundle(write=1, data=WORD_BITS, **fields).members
    return wiring.Signature({**outputs, "answer": In(WORD_BITS)})


class Processor(Unit):
    """An accumulator machine that runs the compiled procedures from its ROM.

    run:     while it is low, the processor waits at the program's start
    memory:  the program's variables; a read is answered a cycle later
    port:    an access to a `Port` of the controller; its strobe holds until `ready`
    ready:   that access has been served
    """

    def __init__(self, instructions: list[int], memory_words: int) -> None:
        self.instructions = instructions
        super().__init__(
            {
                "run": In(1),
                "memory": Out(_access(address=range(memory_words))),
                "port": Out(_access(number=4, read=1)),
                "ready": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rom = rom = Memory(
            shape=16, depth=len(self.instructions), init=self.instructions
        )
        fetch, memory, port = rom.read_port(), self.memory, self.port
        op, target = fetch.data[TARGET_BITS:], fetch.data[:TARGET_BITS]
        mode, operand = target[OPERAND_BITS:], target[:OPERAND_BITS]
        accumulator, index = Signal(WORD_BITS), Signal.like(memory.address)
        following, value = Signal.like(fetch.addr), Signal(WORD_BITS)
        executing, shifts = Signal(), Signal(5)
        at_port = (mode == Mode.PORT) & op.matches(Op.LOAD, Op.STORE)

        m.d.comb += [
            *drive(memory, address=operand + Mux(mode == Mode.INDEXED, index, 0), data=accumulator),
            *drive(port, number=operand, data=accumulator),
            value.eq(Mux(mode == Mode.IMMEDIATE, operand, memory.answer)),
            fetch.addr.eq(following),
            fetch.en.eq(0),
        ]
        with m.If(mode == Mode.PORT):
            m.d.comb += value.eq(port.answer)
        with m.If(fetch.en):
            m.d.sync += following.eq(fetch.addr + 1)

        with m.If(shifts.any()):
            shifted = Mux(op == Op.SHIFT_LEFT, accumulator << 1, accumulator.as_signed() >> 1)
            m.d.sync += [accumulator.eq(shifted), shifts.eq(shifts - 1)]
            m.d.comb += fetch.en.eq(shifts == 1)
        with m.Elif(~executing):
            m.d.sync += executing.eq(1)
        with m.Else():
            m.d.comb += drive(
                port, read=at_port & (op == Op.LOAD), write=at_port & (op == Op.STORE)
            )
            with m.If(~at_port | self.ready):
                m.d.sync += executing.eq(0)
                m.d.comb += fetch.en.eq(1)
            negated = Mux(op == Op.SUBTRACT, ~value, value)
            taken = Signal()
            with m.Switch(op):
                with m.Case(Op.LOAD):
                    m.d.sync += accumulator.eq(value)
                with m.Case(Op.ADD, Op.SUBTRACT):
                    m.d.sync += accumulator.eq(accumulator + negated + (op == Op.SUBTRACT))
                with m.Case(Op.AND):
                    m.d.sync += accumulator.eq(accumulator & value)
                with m.Case(Op.OR):
                    m.d.sync += accumulator.eq(accumulator | value)
                with m.Case(Op.MULTIPLY):
                    factor = Mux(mode == Mode.IMMEDIATE, operand, memory.answer[:FACTOR_BITS])
                    m.d.sync += accumulator.eq(accumulator[:FACTOR_BITS] * factor)
                with m.Case(Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
                    m.d.sync += shifts.eq(value)
                    m.d.comb += fetch.en.eq(value[: len(shifts)] == 0)
                with m.Case(Op.STORE):
                    m.d.comb += memory.write.eq(~at_port)
                with m.Case(Op.INDEX):
                    m.d.sync += index.eq(memory.answer)
                with m.Case(Op.RETURN):
                    m.d.comb += fetch.addr.eq(memory.answer)
                with m.Case(Op.JUMP):
                    m.d.comb += taken.eq(1)
                with m.Case(Op.IF_ZERO):
                    m.d.comb += taken.eq(accumulator == 0)
                with m.Case(Op.IF_NOT_ZERO):
                    m.d.comb += taken.eq(accumulator != 0)
                with m.Case(Op.IF_NOT_NEGATIVE):
                    m.d.comb += taken.eq(~accumulator[-1])
                with m.Case(Op.CALL):
                    m.d.comb += taken.eq(1)
                    m.d.sync += accumulator.eq(following)
            with m.If(taken):
                m.d.comb += fetch.addr.eq(target)

        with m.If(~self.run):
            m.d.comb += drive(fetch, addr=0, en=1)
            m.d.sync += [executing.eq(0), shifts.eq(0)]
        return m
