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
    """Holds each step for its number of ticks, and then starts the next.

    If no step follows in time, the switches open and the light goes out.

    tick:       one cycle in every 100 us
    run:        while it is low, no step starts and everything is off
    word:       a selection word or a step word, as `model/array/ports.py` has them
    select:     takes `word` as the selection
    step:       offers `word` as the next step, held until `due`
    measuring:  a reading is under way, and its step cannot end
    due:        the present step ends in this cycle
    lasting:    the step has so many ticks left that the next one changes nothing
    started:    for one cycle: a step has begun
    setting:    its lines and its gate voltage
    reading:    the `Reading` that it takes
    connect:    it wants the switches closed
    shine:      it wants the light on
    """

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(
            {
                "tick": In(1),
                "run": In(1),
                "word": In(WORD_BITS),
                "select": In(1),
                "step": In(1),
                "measuring": In(1),
                "due": Out(1),
                "lasting": Out(1),
                "started": Out(1),
                "setting": Out(setting_layout(circuit)),
                "reading": Out(3),
                "connect": Out(1),
                "shine": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word = self.word
        ticks_left = Signal(ports.TICK_BITS)
        reading = word[ports.READING_SHIFT :][:3]

        def flag(mask: int) -> Any:
            return word[mask.bit_length() - 1]

        # Tests of the upper bits are cheaper than comparisons.
        m.d.comb += self.lasting.eq(ticks_left[2:].any())  # four or more
        is_last_tick = ~ticks_left[1:].any()
        m.d.comb += self.due.eq(self.tick & is_last_tick & ~self.measuring)
        m.d.sync += self.started.eq(0)
        with m.If(self.select):
            m.d.sync += drive(
                self.setting,
                rows=word,
                columns=word[ports.COLUMN_SHIFT :],
                code=word[ports.CODE_SHIFT :],
            )
        with m.If(self.tick & ticks_left[1:].any()):
            m.d.sync += ticks_left.eq(ticks_left - 1)
        with m.If(self.due | ~self.run):
            m.d.sync += drive(self, connect=0, shine=0)
            m.d.sync += ticks_left.eq(0)
        with m.If(self.due & self.run & self.step):
            m.d.sync += ticks_left.eq(word)
            m.d.sync += drive(self, started=1, reading=reading)
            m.d.sync += drive(self, connect=flag(ports.CONNECT), shine=flag(ports.LIGHT))
            m.d.sync += drive(
                self.setting,
                gates=Cat(flag(ports.FIRST_GATE), flag(ports.SECOND_GATE)),
                drive=reading == ports.Reading.CURRENT,
            )
        return m
