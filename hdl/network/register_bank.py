"""The host's way to everything in the core but the samples: registers, counters and memories."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import ANSWER, BUS, Unit, bundle, drive, pass_on
from trispike.hdl.network.ports import access_port
from trispike.hdl.target import Target
from trispike.model.plan.memory_map import COUNTERS
from trispike.model.plan.registers import WORD_BITS

FOLDED_ACCESS_CYCLES = 16


class RegisterBank(Unit):
    """Decodes the host's bus, and holds the core's identity, counters and registers.

    The host seeks an address, and each read or write then moves on by one item. An access outside
    every memory is dropped.

    bus:         the host's seeks, reads and writes
    answer:      the result of reading the identity, a counter or a register
    shared:      the registers of the whole network
    registers0:  those of layer 0, and so on for each layer
    access0:     the reads and writes of layer 0's memories, and so on for each layer
    counted:     a strobe for each counter
    """

    def __init__(self, target: Target) -> None:
        self.target, self.memories = target, list(target.memories.values())
        ports = {
            "bus": In(BUS),
            "counted": In(bundle(**dict.fromkeys(COUNTERS, 1))),
            "answer": Out(ANSWER),
            "shared": Out(self._registers_of(None)),
        }
        for layer in target.structure.layers:
            ports[f"registers{layer.number}"] = Out(self._registers_of(layer.number))
            ports[f"access{layer.number}"] = Out(access_port(layer))
        super().__init__(ports)

    def _registers_of(self, layer: int | None) -> wiring.Signature:
        """A reset sets them to 0, or to the values of the network that the core carries."""
        carried, members = self.target.carried, {}
        for bank in self.memories:
            for column, register in enumerate(bank.registers):
                if register.layer == layer:
                    at_reset = int(carried.items[bank.name][0, column]) if carried else 0
                    members[register.field] = Out(register.bits, init=at_reset)
        return wiring.Signature(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access = self._walk(m)
        counters = [Signal(WORD_BITS, name=name) for name in self.target.counters]
        for event, counter in zip(self.target.counters, counters, strict=True):
            with m.If(getattr(self.counted, event)):
                m.d.sync += counter.eq(counter + 1)

        for number, each in enumerate(self.memories):
            if each.layer is not None:
                port = getattr(self, f"access{each.layer}")
                m.d.comb += getattr(port, each.field).eq(access.valid & (access.memory == number))
        self._answer_facts(m, access, [*map(Const, self.target.identity.values()), *counters])
        self._keep_registers(m, access)
        for layer in self.target.structure.layers:
            port = getattr(self, f"access{layer.number}")
            m.d.comb += pass_on(access, port, "write", "row", "column", "data")
        return m

    def _answer_facts(self, m: Module, access: Any, facts: list[Any]) -> None:
        """Answers reads of the first memory, which holds the identity and the counters."""
        column = access.column[: self.memories[0].block.column_bits]
        is_read = access.valid & ~access.write & (access.memory == 0)
        domain = m.d.comb if self.target.is_folded else m.d.sync
        domain += drive(self.answer, valid=is_read, data=Array(facts)[column])

    def _keep_registers(self, m: Module, access: Any) -> None:
        """Writes the registers, and answers reads of them.

        The host reads a copy in a RAM, which is far smaller than a multiplexer of them all. A
        folded core has no room even for that, and answers no read of a register.
        """
        banks = {number: each for number, each in enumerate(self.memories) if each.registers}
        column_bits = max(each.block.column_bits for each in banks.values())
        column = access.column[:column_bits]
        bank = Signal(range(len(banks)))
        is_addressed, is_set, mask = Signal(), Signal(), Signal(WORD_BITS)
        at_reset: Any = Signal(WORD_BITS) if self.target.carried else 0
        for place, (number, each) in enumerate(banks.items()):
            with m.If(access.memory == number):
                m.d.comb += [is_addressed.eq(access.valid), bank.eq(place)]
                with m.Switch(column):
                    for at, (_, layer, field, bits, _) in enumerate(each.registers):
                        owner = self.shared if layer is None else getattr(self, f"registers{layer}")
                        register = getattr(owner, field)
                        # A reset clears the register, but not its copy.
                        was_written = Signal(name=f"{field}_was_written")
                        with m.Case(at):
                            m.d.comb += [mask.eq((1 << bits) - 1), is_set.eq(was_written)]
                            if self.target.carried:
                                m.d.sync += at_reset.eq(register.init)
                            with m.If(access.valid & access.write):
                                m.d.sync += [register.eq(access.data), was_written.eq(1)]

        if self.target.is_folded:
            return
        store, fetch = memory(m, "copies", WORD_BITS, len(banks) << column_bits)
        m.d.comb += drive(store, en=is_addressed & access.write, data=access.data & mask)
        m.d.comb += [port.addr.eq(Cat(column, bank)) for port in (store, fetch)]
        was_read, was_set = Signal(), Signal()
        m.d.sync += [was_read.eq(is_addressed & ~access.write), was_set.eq(is_set)]
        with m.If(was_read):
            m.d.sync += drive(self.answer, valid=1, data=Mux(was_set, fetch.data, at_reset))

    def _walk(self, m: Module) -> Any:
        """Keeps the host's place in a memory, row after row. Returns each read or write of it."""
        bus, blocks = self.bus, [each.block for each in self.memories]
        most_rows = max(block.rows for block in blocks)
        fields = {
            "memory": range(len(blocks)),
            "row": most_rows.bit_length(),
            "column": max(block.column_bits for block in blocks),
        }
        place: Any = Signal(data.StructLayout(fields), name="place")
        access: Any = Signal(
            data.StructLayout(fields | {"valid": 1, "write": 1, "data": WORD_BITS})
        )
        rows, last_column = Signal.like(place.row), Signal.like(place.column)
        is_inside = (place.row < rows) & (place.column <= last_column)
        is_asked = bus.read | bus.write
        if self.target.is_folded:  # the access holds still, with the bus, until it is over
            waited = Signal(range(FOLDED_ACCESS_CYCLES))
            m.d.sync += waited.eq(Mux(is_asked, waited + 1, 0))
            m.d.comb += bus.ready.eq(~is_asked | waited.all())
            begins = is_asked & (waited == 0)
            domain = m.d.comb
        else:
            m.d.comb += bus.ready.eq(1)
            begins = is_asked
            domain = m.d.sync
        moves = is_asked & bus.ready
        with m.If(bus.seek):
            m.d.sync += rows.eq(0)
            for number, each in enumerate(self.memories):
                block = each.block
                prefix = each.address >> block.offset_bits
                with m.If(bus.data[block.offset_bits :] == prefix):
                    m.d.sync += [rows.eq(block.rows), last_column.eq(block.columns - 1)]
                    m.d.sync += drive(
                        place,
                        memory=number,
                        row=bus.data[block.column_bits : block.offset_bits],
                        column=bus.data[: block.column_bits],
                    )
        with m.Elif(moves & is_inside & (place.column == last_column)):
            m.d.sync += drive(place, column=0, row=place.row + 1)
        with m.Elif(moves & is_inside):
            m.d.sync += place.column.eq(place.column + 1)
        m.d.sync += access.valid.eq(begins & is_inside)
        domain += [*pass_on(bus, access, "write", "data"), *pass_on(place, access, *fields)]
        return access
