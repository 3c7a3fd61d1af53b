"""An I2C master for fast mode, without clock stretching."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.timebase import cycles_of
from trispike.hdl.lib.ports import Unit
from trispike.model.array.circuit import I2C_BIT_S

# A symmetric 400 kHz clock would be low for too short a time.
LOW_S = 1.3e-6
DATA_HOLD_S = 0.3e-6  # outlasts the clock's slowest fall
# Open drain: a line is pulled low or left to its resistor.
I2C_PINS = wiring.Signature({"scl_pull": Out(1), "sda_pull": Out(1), "scl": In(1), "sda": In(1)})


class Symbol(IntEnum):
    BYTE = 0
    START = 1
    STOP = 2


class I2c(Unit):
    """An I2C master at 400 kHz that sends one start, stop or byte at a time.

    pins:      the levels of the two lines, and whether to pull each low
    send:      starts `symbol`
    symbol:    a `Symbol`, held until `done`
    bits:      a byte, and the acknowledge last. To read, send ones
    done:      the symbol has been sent
    received:  the nine bits as the line carried them
    stuck:     a line is low that should be high
    """

    def __init__(self, clock_hz: float) -> None:
        # A bit has three parts: SCL is low with the old data, low with the new, and then high.
        low_cycles = cycles_of(LOW_S, clock_hz)
        self.hold_cycles = cycles_of(DATA_HOLD_S, clock_hz)
        self.setup_cycles = low_cycles - self.hold_cycles
        self.high_cycles = cycles_of(I2C_BIT_S, clock_hz) - low_cycles
        super().__init__(
            {
                "pins": Out(I2C_PINS),
                "send": In(1),
                "symbol": In(2),
                "bits": In(9),
                "done": Out(1),
                "received": Out(9),
                "stuck": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pins, shifted = self.pins, self.received
        scl, sda = Signal(init=1), Signal(init=1)
        m.submodules.scl = FFSynchronizer(pins.scl, scl, init=1)
        m.submodules.sda = FFSynchronizer(pins.sda, sda, init=1)
        timer = Signal(range(max(self.setup_cycles, self.high_cycles)))
        bits_left = Signal(range(9))
        has_bus = Signal()  # A start has been sent, and no stop yet.

        def enter(state: str, cycles: int) -> None:
            m.d.sync += timer.eq(cycles - 1)
            m.next = state

        def lower_scl() -> None:
            m.d.sync += pins.scl_pull.eq(1)
            enter("HOLD", self.hold_cycles)

        with m.If(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        with m.Else(), m.FSM():
            with m.State("IDLE"), m.If(self.send):
                m.d.sync += [shifted.eq(self.bits), bits_left.eq(8)]
                with m.If(has_bus):
                    lower_scl()
                with m.Else():
                    enter("HIGH", self.high_cycles)
            with m.State("HOLD"):
                is_zero = (self.symbol == Symbol.BYTE) & ~shifted[-1]
                m.d.sync += pins.sda_pull.eq(is_zero | (self.symbol == Symbol.STOP))
                enter("SETUP", self.setup_cycles)
            with m.State("SETUP"):
                m.d.sync += pins.scl_pull.eq(0)
                enter("HIGH", self.high_cycles)
            with m.State("HIGH"):
                m.d.comb += self.stuck.eq(~scl | ((self.symbol == Symbol.START) & ~sda))
                with m.If(self.symbol == Symbol.START):
                    m.d.sync += [pins.sda_pull.eq(1), has_bus.eq(1)]
                    enter("DONE", self.high_cycles - 1)
                with m.Elif(self.symbol == Symbol.STOP):
                    # The rest of the bus's free time is the first part of the next start.
                    m.d.sync += [pins.sda_pull.eq(0), has_bus.eq(0)]
                    enter("DONE", 2 * self.hold_cycles)
                with m.Else():
                    m.d.sync += [shifted.eq(Cat(sda, shifted)), bits_left.eq(bits_left - 1)]
                    with m.If(bits_left == 0):
                        m.next = "DONE"
                    with m.Else():
                        lower_scl()
            with m.State("DONE"):
                m.d.comb += self.done.eq(1)
                m.next = "IDLE"
        return m
