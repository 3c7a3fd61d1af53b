"""The host's way in: walks through a memory, and holds the identity, counters and registers."""

from typing import Any

from amaranth import Array, Const, Module, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import ANSWER, BUS, Unit, bundle, drive, pass_on
from trispike.hdl.network.ports import access_port, settings
from trispike.hdl.target import Target
from trispike.model.plan.memory_map import COUNTERS
from trispike.model.plan.registers import WORD_BITS, shared_bits


class RegisterBank(Unit):
    """An access outside every memory is dropped.

    shared, registers0 and so on:  the network's registers, and each layer's
    access0 and so on:             the accesses to each layer's memories
    counted:                       a strobe for each counter
    answer:                        for the identity, the counters and the registers
    """

    def __init__(self, target: Target) -> None:
        self.target, self.memories = target, list(target.memories.values())
        ports = {
            "bus": In(BUS),
            "counted": In(bundle(**dict.fromkeys(COUNTERS, 1))),
            "answer": Out(ANSWER),
            "shared": Out(bundle(**shared_bits(target.structure))),
        }
        for layer in target.structure.layers:
            ports[f"registers{layer.number}"] = Out(settings(layer))
            ports[f"access{layer.number}"] = Out(access_port(layer))
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        access = self._walk(m)
        counters = [Signal(WORD_BITS, name=name) for name in COUNTERS]
        for event, counter in zip(COUNTERS, counters, strict=True):
            with m.If(getattr(self.counted, event)):
                m.d.sync += counter.eq(counter + 1)

        m.d.sync += self.answer.valid.eq(0)
        for number, memory in enumerate(self.memories):
            is_addressed = access.valid & (access.memory == number)
            if memory.layer is not None:
                port = getattr(self, f"access{memory.layer}")
                m.d.comb += getattr(port, memory.field).eq(is_addressed)
                continue
            items: list[Any] = [
                getattr(self.shared if layer is None else getattr(self, f"registers{layer}"), field)
                for _, layer, field, *_ in memory.registers
            ]
            column = access.column[: memory.block.column_bits]
            for place, register in enumerate(items):
                with m.If(is_addressed & access.write & (column == place)):
                    m.d.sync += register.eq(access.data)
            if not memory.registers:
                items = [*map(Const, self.target.identity.values()), *counters]
            with m.If(access.memory == number):
                m.d.sync += self.answer.valid.eq(access.valid & ~access.write)
                m.d.sync += self.answer.data.eq(Array(items)[column])
        for layer in self.target.structure.layers:
            port = getattr(self, f"access{layer.number}")
            m.d.comb += pass_on(access, port, "write", "row", "column", "data")
        return m

    def _walk(self, m: Module) -> Any:
        """Each read or write moves on by one item, row after row. Returns the access that it is."""
        bus, blocks = self.bus, [memory.block for memory in self.memories]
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
        moves = bus.read | bus.write
        m.d.comb += bus.ready.eq(1)
        with m.If(bus.seek):
            m.d.sync += rows.eq(0)
            for number, memory in enumerate(self.memories):
                block = memory.block
                with m.If(bus.data[block.offset_bits :] == memory.address >> block.offset_bits):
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
        m.d.sync += drive(access, valid=moves & is_inside, write=bus.write, data=bus.data)
        m.d.sync += pass_on(place, access, *fields)
        return access
