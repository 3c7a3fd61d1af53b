"""The system behind a UART: all that a board's top level needs but a clock."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit
from trispike.hdl.link.uart import Uart


class SerialSystem(Unit):
    """Puts a system that has the byte streams `rx` and `tx`, and `idle`, behind a UART.

    rx, tx:  the serial lines
    busy:    a request is being served
    """

    def __init__(self, system: Unit, clock_hz: float, baud: int) -> None:
        self.system = system
        self.uart = Uart(clock_hz, baud)
        self.baud = baud
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), "busy": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.uart = uart = self.uart
        m.submodules.system = system = self.system
        wiring.connect(m, uart.received, system.rx)
        wiring.connect(m, system.tx, uart.send)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        m.d.sync += self.busy.eq(~system.idle)
        return m
