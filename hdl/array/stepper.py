"""Times the program's steps. Each starts on the tick that ends the one before."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.loader import setting_layout
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array import ports
from trispike.model.array.circuit import Circuit
from trispike.model.plan.registers import WORD_BITS


class Stepper(Unit):
    """If no step follows in time, the switches open and the light goes out."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(
            {
                "tick": In(1),
                "run": In(1),
                "word": In(WORD_BITS),
                "select": In(1),
                "step": In(1),  # held until `due`
                "measuring": In(1),
                "due": Out(1),
                "lasting": Out(1),  # the next tick changes nothing
                "started": Out(1),
                "setting": Out(setting_layout(circuit)),
                "reading": Out(3),
                "connect": Out(1),
                "shine": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, left = self.word, Signal(ports.TICK_BITS)
        reading = word[ports.READING_SHIFT :][:3]

        def flag(mask: int) -> Any:
            return word[mask.bit_length() - 1]

        m.d.comb += drive(
            self, lasting=left[2:].any(), due=self.tick & ~left[1:].any() & ~self.measuring
        )
        m.d.sync += self.started.eq(0)
        with m.If(self.select):
            m.d.sync += drive(
                self.setting,
                rows=word,
                columns=word[ports.COLUMN_SHIFT :],
                code=word[ports.CODE_SHIFT :],
            )
        with m.If(self.tick & left[1:].any()):
            m.d.sync += left.eq(left - 1)
        with m.If(self.due | ~self.run):
            m.d.sync += [*drive(self, connect=0, shine=0), left.eq(0)]
        with m.If(self.due & self.run & self.step):
            m.d.sync += [
                left.eq(word),
                *drive(self, started=1, reading=reading),
                *drive(self, connect=flag(ports.CONNECT), shine=flag(ports.LIGHT)),
                self.setting.gates.eq(Cat(flag(ports.FIRST_GATE), flag(ports.SECOND_GATE))),
                self.setting.drive.eq(reading == ports.Reading.CURRENT),
            ]
        return m
