"""A UART with eight data bits, no parity and one stop bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import BYTES, Unit, drive
from trispike.model.plan.protocol import BITS_PER_BYTE
from trispike.support.errors import InputError

MIN_CYCLES_PER_BIT = 8
MAX_RATE_ERROR = 0.02


def cycles_per_bit(clock_hz: float, baud: int) -> int:
    cycles = round(clock_hz / baud)
    if cycles < MIN_CYCLES_PER_BIT or abs(clock_hz / cycles / baud - 1) > MAX_RATE_ERROR:
        raise InputError(
            f"hardware.baud = {baud} cannot be made within {MAX_RATE_ERROR:.0%} from a "
            f"{clock_hz / 1e6:g} MHz clock; any rate up to {clock_hz * 2 * MAX_RATE_ERROR:.0f} can"
        )
    return cycles


class Uart(Unit):
    """A UART with eight data bits, no parity and one stop bit.

    rx, tx:    the serial lines
    received:  each byte, valid for one cycle: the receiver does not wait
    send:      the bytes to send
    """

    def __init__(self, clock_hz: float, baud: int) -> None:
        self.period = cycles_per_bit(clock_hz, baud)
        super().__init__(
            {"rx": In(1, init=1), "tx": Out(1, init=1), "received": Out(BYTES), "send": In(BYTES)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._receive(m)
        self._transmit(m)
        return m

    def _receive(self, m: Module) -> None:
        """Samples the middle of each bit, counting from the start bit's falling edge."""
        line = Signal(init=1)
        was_high = Signal()
        m.submodules.synchroniser = FFSynchronizer(self.rx, line, init=1)
        cycles_left = Signal(range(self.period))
        bits_left = Signal(range(BITS_PER_BYTE + 1))
        shifted = self.received.payload
        m.d.sync += [was_high.eq(line), self.received.valid.eq(0), cycles_left.eq(cycles_left - 1)]
        with m.If(bits_left == 0):
            with m.If(was_high & ~line):
                m.d.sync += [bits_left.eq(BITS_PER_BYTE), cycles_left.eq(self.period // 2 - 1)]
        with m.Elif(cycles_left == 0):
            m.d.sync += [bits_left.eq(bits_left - 1), cycles_left.eq(self.period - 1)]
            with m.If(bits_left == 1):
                m.d.sync += self.received.valid.eq(line)  # a byte without its stop bit is dropped
            with m.Elif((bits_left == BITS_PER_BYTE) & line):
                m.d.sync += bits_left.eq(0)  # a glitch, not a start bit
            with m.Else():
                m.d.sync += shifted.eq(Cat(shifted[1:], line))

    def _transmit(self, m: Module) -> None:
        cycles_left = Signal(range(self.period))
        bits_left = Signal(range(BITS_PER_BYTE))
        shifted = Signal(8)
        with m.If(cycles_left != 0):
            m.d.sync += cycles_left.eq(cycles_left - 1)
        with m.Elif(bits_left != 0):
            m.d.sync += Cat(self.tx, shifted).eq(Cat(shifted, 1))
            m.d.sync += [bits_left.eq(bits_left - 1), cycles_left.eq(self.period - 1)]
        with m.Else():
            m.d.comb += drive(self.send, ready=1)
            with m.If(self.send.valid):
                m.d.sync += [self.tx.eq(0), shifted.eq(self.send.payload)]
                m.d.sync += [bits_left.eq(BITS_PER_BYTE - 1), cycles_left.eq(self.period - 1)]
