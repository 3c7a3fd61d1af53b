"""The host's way in: walks through a window, and holds the identity, counters and registers."""

from typing import Any

from amaranth import Array, Const, Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import ACCESS, ANSWER, BUS, Unit, bundle, drive, settings
from trispike.hdl.target import Target
from trispike.model.plan.registers import (
    COUNTERS,
    OFFSET_BITS,
    WORD_BITS,
    Registers,
    Window,
)


class RegisterBank(Unit):
    """An access outside every window is dropped."""

    def __init__(self, target: Target) -> None:
        self.identity, self.windows = list(target.identity.values()), target.windows
        super().__init__(
            {
                "bus": In(BUS),
                "access": Out(ACCESS),
                "counted": In(bundle(**dict.fromkeys(COUNTERS, 1))),
                "answer": Out(ANSWER),
                "registers": Out(settings(target.structure, *Registers._fields)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, access, windows = self.bus, self.access, self.windows
        window, row, column = (Signal.like(s) for s in (access.window, access.row, access.column))
        rows, last_column = Signal(len(row) + 1), Signal.like(column)
        m.d.comb += bus.ready.eq(1)
        moves = bus.read | bus.write
        with m.If(bus.seek):
            m.d.sync += [window.eq(bus.data[OFFSET_BITS:]), rows.eq(0)]
            with m.Switch(bus.data[OFFSET_BITS:]):
                for name, block in windows.items():
                    with m.Case(name):
                        m.d.sync += column.eq(bus.data[: block.column_bits])
                        m.d.sync += row.eq(bus.data[block.column_bits : OFFSET_BITS])
                        m.d.sync += [rows.eq(block.rows), last_column.eq(block.columns - 1)]
        with m.Elif(moves & (column == last_column)):
            m.d.sync += [column.eq(0), row.eq(row + 1)]
        with m.Elif(moves):
            m.d.sync += column.eq(column + 1)
        m.d.sync += drive(
            access,
            valid=moves & (row < rows) & (column <= last_column),
            write=bus.write,
            window=window,
            row=row,
            column=column,
            data=bus.data,
        )

        registers = [getattr(self.registers, name) for name in Registers._fields]
        in_registers = access.valid & (access.window == Window.REGISTERS)
        in_identity = access.valid & (access.window == Window.IDENTITY)
        index = access.column[
            : max(windows[name].column_bits for name in (Window.IDENTITY, Window.REGISTERS))
        ]
        for position, register in enumerate(registers):
            with m.If(in_registers & access.write & (index == position)):
                m.d.sync += register.eq(access.data)
        counters = [Signal(WORD_BITS, name=name) for name in COUNTERS]
        for event, counter in zip(COUNTERS, counters, strict=True):
            with m.If(getattr(self.counted, event)):
                m.d.sync += counter.eq(counter + 1)
        facts = Array([*(Const(fact, WORD_BITS) for fact in self.identity), *counters])
        m.d.sync += drive(
            self.answer,
            valid=(in_registers | in_identity) & ~access.write,
            data=Mux(in_identity, facts[index], Array(registers)[index]),
        )
        return m
