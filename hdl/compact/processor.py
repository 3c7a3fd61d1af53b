"""The engine's processor: two cycles an instruction, three for a product or a load."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.compact.assembler import REGISTERS, Assembler, Op
from trispike.hdl.lib.memory import PLAIN_PREFIX
from trispike.hdl.lib.ports import HOST, Unit, drive
from trispike.hdl.network.ports import SIGHTING, probe_port
from trispike.hdl.network.random import mix
from trispike.model.plan.protocol import MAX_CYCLES, VALUE_BITS

MEMORY_WORDS = 1 << 15  # the four SPRAMs of an iCE40UP5K
NIBBLE = 4  # the least that they can write


class Input(IntEnum):
    STATUS = 0  # from the low end: a token waits, seek, read, write
    TOKEN = 1
    BUS = 2
    CYCLES = 3


class Output(IntEnum):
    TAKE_TOKEN = 0
    END_ACCESS = 1
    ANSWER = 2
    RESULT = 3  # waits until it is taken
    PHASE = 4  # bit 0: in a sample; bit 1: after its END. Zero also restarts the cycle count.
    PROBE_PLACE = 5  # the step, and the row above the column
    PROBE = 6  # the signal, and the value


class Processor(Unit):
    """The sequential engine: a small processor that runs the network from a microprogram.

    host:   the link's or the AXI wrapper's way in
    probe:  every spike and every change to what has been learnt, for `verify`
    """

    def __init__(self, code: Assembler, field_bits: int) -> None:
        self.code, self.field_bits = code, field_bits
        super().__init__({"host": In(HOST), "probe": Out(probe_port(1))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = [instruction.word for instruction in self.code.program]
        m.submodules.program = program = Memory(shape=32, depth=len(words), init=words)
        m.submodules.registers = registers = Memory(
            shape=32, depth=REGISTERS, init=self.code.registers
        )
        fetch, write = program.read_port(), registers.write_port()
        reads = [registers.read_port(), registers.read_port()]
        word, (left, right) = fetch.data, (port.data for port in reads)
        op, negated, target = word[28:], word[27], word[16:27]

        starting, reading, executing, finishing = Signal(init=1), Signal(), Signal(), Signal()
        counter, blocked = Signal(range(len(words))), Signal()
        is_slow = op.matches(Op.LOW, Op.HIGH, Op.LOAD, Op.LOAD_STATE)
        done = starting | finishing | executing & ~is_slow & ~blocked
        m.d.sync += [starting.eq(0), reading.eq(done), finishing.eq(executing & is_slow)]
        m.d.sync += executing.eq(reading | blocked)
        for port, field in zip(reads, (word[:8], word[8:16]), strict=True):
            m.d.comb += drive(port, addr=field, en=reading)

        subtracts = op.matches(Op.SUBTRACT, Op.IF_LESS, Op.IF_EQUAL)
        operand = Mux(subtracts, ~right, right)
        total = Signal(33)
        m.d.comb += total.eq(Cat(left, left[-1]) + Cat(operand, operand[-1]) + subtracts)
        holds = Mux(op == Op.IF_LESS, total[-1], left == right) ^ negated
        with m.If(starting):
            m.d.comb += fetch.addr.eq(0)
        with m.Elif(op.matches(Op.IF_LESS, Op.IF_EQUAL) & holds):
            m.d.comb += fetch.addr.eq(target)
        with m.Else():
            m.d.comb += fetch.addr.eq(Mux(op == Op.RETURN, left, counter + 1))
        m.d.comb += fetch.en.eq(done)
        with m.If(done):
            m.d.sync += counter.eq(fetch.addr)

        loaded = self._memory(m, op, executing, left, right, total)
        product = _product(m, left, right)
        given = self._ports(m, executing & (op == Op.OUTPUT), target[:3], left, right, blocked)
        with m.Switch(op):
            for ops, value in (
                ((Op.ADD, Op.SUBTRACT), total),
                ((Op.AND,), left & right),
                ((Op.XOR,), left ^ right),
                ((Op.MIX,), mix(left, right)),
                ((Op.INPUT,), given),
                ((Op.LOW,), product[:32]),
                ((Op.HIGH,), product[32:]),
            ):
                with m.Case(*ops):
                    m.d.comb += write.data.eq(value)
            with m.Default():
                m.d.comb += write.data.eq(loaded)
        m.d.comb += drive(
            write, addr=target, en=done & ~starting & ~reading & (op < Op.STORE)
        )  # `~reading` shows Yosys that no read collides
        return m

    def _memory(self, m: Module, op: Any, executing: Any, left: Any, right: Any, total: Any) -> Any:
        """One port for words and for the narrower fields that hold the synapses' states."""
        bits = self.field_bits
        select_bits = (32 // bits - 1).bit_length()
        memory = Memory(shape=32, depth=MEMORY_WORDS, init=[], attrs={"ram_style": "huge"})
        m.submodules[PLAIN_PREFIX + "memory"] = memory
        store, load = memory.write_port(granularity=NIBBLE), memory.read_port()
        stores = executing & op.matches(Op.STORE, Op.STORE_STATE)
        is_field = op.matches(Op.LOAD_STATE, Op.STORE_STATE)
        address, field = Signal(15 + select_bits), Signal(select_bits)
        m.d.comb += address.eq(Mux(stores, left, total))
        m.d.sync += field.eq(address)
        nibbles = Cat(
            stores & (~is_field | (address[:select_bits] == n * NIBBLE // bits))
            for n in range(32 // NIBBLE)
        )
        m.d.comb += [
            load.addr.eq(Mux(is_field, address[select_bits:], address)),
            load.en.eq(~nibbles.any()),
            *drive(store, addr=load.addr, en=nibbles),
            store.data.eq(Mux(is_field, right[:bits].replicate(32 // bits), right)),
        ]
        return Mux(is_field, load.data.word_select(field, bits), load.data)

    def _ports(
        self, m: Module, outputs: Any, port: Any, left: Any, right: Any, blocked: Any
    ) -> Any:
        host, bus, cycles = wiring.flipped(self.host), self.host.bus, Signal(VALUE_BITS)
        m.d.comb += [host.answer.data.eq(left), host.results.payload.eq(left)]
        sighting = Signal(SIGHTING)
        m.d.comb += self.probe.payload.eq(sighting)
        m.d.sync += self.probe.valid.eq(0)
        with m.If(~host.in_sample):
            m.d.sync += cycles.eq(0)
        with m.Elif((host.owes_class | host.tokens.valid) & ~blocked & (cycles != MAX_CYCLES)):
            m.d.sync += cycles.eq(cycles + 1)
        with m.If(outputs), m.Switch(port):
            with m.Case(Output.TAKE_TOKEN):
                m.d.comb += [host.tokens.ready.eq(1), blocked.eq(~host.tokens.valid)]
            with m.Case(Output.END_ACCESS):
                m.d.comb += bus.ready.eq(1)
            with m.Case(Output.ANSWER):
                m.d.comb += host.answer.valid.eq(1)
            with m.Case(Output.RESULT):
                m.d.comb += [host.results.valid.eq(1), blocked.eq(~host.results.ready)]
            with m.Case(Output.PHASE):
                m.d.sync += drive(host, in_sample=left[0], owes_class=left[1])
            with m.Case(Output.PROBE_PLACE):
                m.d.sync += drive(sighting, step=left, row=right[16:], column=right[:16])
            with m.Case(Output.PROBE):
                m.d.sync += [self.probe.valid.eq(1), *drive(sighting, signal=left, value=right)]
        status = Cat(host.tokens.valid, bus.seek, bus.read, bus.write)
        inputs = (status, host.tokens.payload, bus.data, cycles)
        return Mux(left[1], Mux(left[0], inputs[3], inputs[2]), Mux(left[0], inputs[1], inputs[0]))


def _product(m: Module, left: Any, right: Any) -> Any:
    """From four 16-bit multipliers, a cycle after the operands."""
    # Unless they are kept, Yosys 0.71 packs one of these into two DSP blocks and loses a product.
    parts = [
        [Signal(32, name=f"part{a}{b}", reset_less=True, attrs={"keep": 1}) for b in range(2)]
        for a in range(2)
    ]
    for a in range(2):
        for b in range(2):
            m.d.sync += parts[a][b].eq(left.word_select(a, 16) * right.word_select(b, 16))
    outer, middle = Cat(parts[0][0], parts[1][1]), parts[0][1] + parts[1][0]
    return Cat(outer[:16], outer[16:] + middle)
