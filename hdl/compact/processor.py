"""The engine's processor: two cycles an instruction, three for a product or a load."""

from enum import IntEnum, IntFlag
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

ADDRESS_BITS = 15
MEMORY_WORDS = 1 << ADDRESS_BITS  # the four SPRAMs of an iCE40UP5K
NIBBLE = 4  # the fewest bits that they can write
PROBE_ROW_SHIFT = 16


class Input(IntEnum):
    """The ports that an INPUT instruction reads."""

    STATUS = 0
    TOKEN = 1
    BUS = 2  # the address of a seek, or the data of a write
    CYCLES = 3


class Status(IntFlag):
    """The bits of `Input.STATUS`: what the host is waiting for."""

    TOKEN = 1
    SEEK = 2
    READ = 4
    WRITE = 8


class Output(IntEnum):
    """The ports that an OUTPUT instruction writes."""

    TAKE_TOKEN = 0
    END_ACCESS = 1
    ANSWER = 2  # left is the item that the host has read
    RESULT = 3  # left is a token; the program waits until it is taken
    PHASE = 4  # left is a `Phase`
    PROBE_PLACE = 5  # left is the step, and right the row above the column
    PROBE = 6  # left is the signal, and right its value


class Phase(IntEnum):
    """Bit 0 drives the host's `in_sample`, and bit 1 its `owes_class`."""

    IDLE = 0  # this also restarts the count of cycles
    IN_SAMPLE = 1
    OWES_RESULTS = 3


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
        fetch = program.read_port()
        write = registers.write_port()
        reads = [registers.read_port(), registers.read_port()]
        word = fetch.data
        op, negated, target = word[28:], word[27], word[16:27]
        left, right = (port.data for port in reads)

        # An instruction reads its registers, executes, and if it is slow takes a cycle to finish.
        starting = Signal(init=1)
        reading = Signal()
        executing = Signal()
        finishing = Signal()
        program_counter = Signal(range(len(words)))
        is_blocked = Signal()
        is_slow = op.matches(Op.LOW, Op.HIGH, Op.LOAD, Op.LOAD_STATE)
        done = starting | finishing | (executing & ~is_slow & ~is_blocked)
        m.d.sync += [starting.eq(0), reading.eq(done), finishing.eq(executing & is_slow)]
        m.d.sync += executing.eq(reading | is_blocked)
        for port, field in zip(reads, (word[:8], word[8:16]), strict=True):
            m.d.comb += drive(port, addr=field, en=reading)

        subtracts = op.matches(Op.SUBTRACT, Op.IF_LESS, Op.IF_EQUAL)
        operand = Mux(subtracts, ~right, right)
        total = Signal(33)
        m.d.comb += total.eq(Cat(left, left[-1]) + Cat(operand, operand[-1]) + subtracts)
        test_holds = Mux(op == Op.IF_LESS, total[-1], left == right) ^ negated
        with m.If(starting):
            m.d.comb += fetch.addr.eq(0)
        with m.Elif(op.matches(Op.IF_LESS, Op.IF_EQUAL) & test_holds):
            m.d.comb += fetch.addr.eq(target)
        with m.Else():
            m.d.comb += fetch.addr.eq(Mux(op == Op.RETURN, left, program_counter + 1))
        m.d.comb += fetch.en.eq(done)
        with m.If(done):
            m.d.sync += program_counter.eq(fetch.addr)

        loaded = self._memory(m, op, executing, left, right, total)
        product = _product(m, left, right)
        input_word = self._ports(
            m, executing & (op == Op.OUTPUT), target[:3], left, right, is_blocked
        )
        with m.Switch(op):
            for ops, value in (
                ((Op.ADD, Op.SUBTRACT), total),
                ((Op.AND,), left & right),
                ((Op.XOR,), left ^ right),
                ((Op.MIX,), mix(left, right)),
                ((Op.INPUT,), input_word),
                ((Op.LOW,), product[:32]),
                ((Op.HIGH,), product[32:]),
            ):
                with m.Case(*ops):
                    m.d.comb += write.data.eq(value)
            with m.Default():
                m.d.comb += write.data.eq(loaded)
        # `~reading` is always true here, but shows Yosys that no read collides with the write.
        has_result = done & ~starting & ~reading & (op < Op.STORE)
        m.d.comb += drive(write, addr=target, en=has_result)
        return m

    def _memory(self, m: Module, op: Any, executing: Any, left: Any, right: Any, total: Any) -> Any:
        """Returns what is loaded. One port serves words, and the fields that hold synapses."""
        bits = self.field_bits
        select_bits = (32 // bits - 1).bit_length()
        memory = Memory(shape=32, depth=MEMORY_WORDS, init=[], attrs={"ram_style": "huge"})
        m.submodules[PLAIN_PREFIX + "memory"] = memory
        store = memory.write_port(granularity=NIBBLE)
        load = memory.read_port()
        stores = executing & op.matches(Op.STORE, Op.STORE_STATE)
        is_field = op.matches(Op.LOAD_STATE, Op.STORE_STATE)
        address = Signal(ADDRESS_BITS + select_bits)
        field = Signal(select_bits)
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
        self, m: Module, outputs: Any, port: Any, left: Any, right: Any, is_blocked: Any
    ) -> Any:
        """Writes to `port` while `outputs` is high, and returns the `Input` that `left` names."""
        host = wiring.flipped(self.host)
        bus = self.host.bus
        cycles = Signal(VALUE_BITS)
        m.d.comb += [host.answer.data.eq(left), host.results.payload.eq(left)]
        sighting = Signal(SIGHTING)
        m.d.comb += self.probe.payload.eq(sighting)
        m.d.sync += self.probe.valid.eq(0)
        with m.If(~host.in_sample):
            m.d.sync += cycles.eq(0)
        with m.Elif((host.owes_class | host.tokens.valid) & ~is_blocked & (cycles != MAX_CYCLES)):
            m.d.sync += cycles.eq(cycles + 1)
        with m.If(outputs), m.Switch(port):
            with m.Case(Output.TAKE_TOKEN):
                m.d.comb += [host.tokens.ready.eq(1), is_blocked.eq(~host.tokens.valid)]
            with m.Case(Output.END_ACCESS):
                m.d.comb += bus.ready.eq(1)
            with m.Case(Output.ANSWER):
                m.d.comb += host.answer.valid.eq(1)
            with m.Case(Output.RESULT):
                m.d.comb += [host.results.valid.eq(1), is_blocked.eq(~host.results.ready)]
            with m.Case(Output.PHASE):
                m.d.sync += drive(host, in_sample=left[0], owes_class=left[1])
            with m.Case(Output.PROBE_PLACE):
                m.d.sync += drive(
                    sighting, step=left, row=right[PROBE_ROW_SHIFT:], column=right[:PROBE_ROW_SHIFT]
                )
            with m.Case(Output.PROBE):
                m.d.sync += [self.probe.valid.eq(1), *drive(sighting, signal=left, value=right)]
        status = Cat(host.tokens.valid, bus.seek, bus.read, bus.write)
        status_or_token = Mux(left[0], host.tokens.payload, status)
        bus_or_cycles = Mux(left[0], cycles, bus.data)
        return Mux(left[1], bus_or_cycles, status_or_token)


def _product(m: Module, left: Any, right: Any) -> Any:
    """The 64-bit product, from four 16-bit multipliers, a cycle after the operands."""
    # Unless they are kept, Yosys 0.71 packs one of these into two DSP blocks and loses a product.
    parts = {}
    for left_half in range(2):
        for right_half in range(2):
            name = f"part{left_half}{right_half}"
            part = Signal(32, name=name, reset_less=True, attrs={"keep": 1})
            m.d.sync += part.eq(left.word_select(left_half, 16) * right.word_select(right_half, 16))
            parts[left_half, right_half] = part
    outer = Cat(parts[0, 0], parts[1, 1])
    middle = parts[0, 1] + parts[1, 0]
    return Cat(outer[:16], outer[16:] + middle)
