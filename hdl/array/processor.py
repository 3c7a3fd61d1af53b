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
        accumulator = Signal(WORD_BITS)
        index = Signal.like(memory.address)
        next_address = Signal.like(fetch.addr)  # the address after this instruction's
        value = Signal(WORD_BITS)  # what the operand stands for
        executing = Signal()  # an instruction's second cycle; in the first, the memory is read
        shifts_left = Signal(5)  # A shift moves by one bit in each cycle.
        at_port = (mode == Mode.PORT) & op.matches(Op.LOAD, Op.STORE)

        address = operand + Mux(mode == Mode.INDEXED, index, 0)
        m.d.comb += drive(memory, address=address, data=accumulator)
        m.d.comb += drive(port, number=operand, data=accumulator)
        m.d.comb += value.eq(Mux(mode == Mode.IMMEDIATE, operand, memory.answer))
        m.d.comb += drive(fetch, addr=next_address, en=0)
        with m.If(mode == Mode.PORT):
            m.d.comb += value.eq(port.answer)
        with m.If(fetch.en):
            m.d.sync += next_address.eq(fetch.addr + 1)

        with m.If(shifts_left.any()):
            shifted = Mux(op == Op.SHIFT_LEFT, accumulator << 1, accumulator.as_signed() >> 1)
            m.d.sync += [accumulator.eq(shifted), shifts_left.eq(shifts_left - 1)]
            m.d.comb += fetch.en.eq(shifts_left == 1)
        with m.Elif(~executing):
            m.d.sync += executing.eq(1)
        with m.Else():
            m.d.comb += drive(
                port, read=at_port & (op == Op.LOAD), write=at_port & (op == Op.STORE)
            )
            with m.If(~at_port | self.ready):
                m.d.sync += executing.eq(0)
                m.d.comb += fetch.en.eq(1)
            addend = Mux(op == Op.SUBTRACT, ~value, value)  # One adder serves: a - b = a + ~b + 1.
            jumps = Signal()
            with m.Switch(op):
                with m.Case(Op.LOAD):
                    m.d.sync += accumulator.eq(value)
                with m.Case(Op.ADD, Op.SUBTRACT):
                    m.d.sync += accumulator.eq(accumulator + addend + (op == Op.SUBTRACT))
                with m.Case(Op.AND):
                    m.d.sync += accumulator.eq(accumulator & value)
                with m.Case(Op.OR):
                    m.d.sync += accumulator.eq(accumulator | value)
                with m.Case(Op.MULTIPLY):
                    factor = Mux(mode == Mode.IMMEDIATE, operand, memory.answer[:FACTOR_BITS])
                    m.d.sync += accumulator.eq(accumulator[:FACTOR_BITS] * factor)
                with m.Case(Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
                    m.d.sync += shifts_left.eq(value)
                    m.d.comb += fetch.en.eq(value[: len(shifts_left)] == 0)
                with m.Case(Op.STORE):
                    m.d.comb += memory.write.eq(~at_port)
                with m.Case(Op.INDEX):
                    m.d.sync += index.eq(memory.answer)
                with m.Case(Op.RETURN):
                    m.d.comb += fetch.addr.eq(memory.answer)
                with m.Case(Op.JUMP):
                    m.d.comb += jumps.eq(1)
                with m.Case(Op.IF_ZERO):
                    m.d.comb += jumps.eq(accumulator == 0)
                with m.Case(Op.IF_NOT_ZERO):
                    m.d.comb += jumps.eq(accumulator != 0)
                with m.Case(Op.IF_NOT_NEGATIVE):
                    m.d.comb += jumps.eq(~accumulator[-1])
                with m.Case(Op.CALL):
                    m.d.comb += jumps.eq(1)
                    m.d.sync += accumulator.eq(next_address)
            with m.If(jumps):
                m.d.comb += fetch.addr.eq(target)

        with m.If(~self.run):
            m.d.comb += drive(fetch, addr=0, en=1)
            m.d.sync += [executing.eq(0), shifts_left.eq(0)]
        return m
