"""A system on a board: the PLL, the reset, the link's pins, and two LEDs."""

from collections.abc import Callable
from typing import Any

from amaranth import ClockDomain, Elaboratable, Module, Signal
from amaranth.build import Attrs, Pins, Resource, ResourceError
from amaranth.lib.cdc import ResetSynchronizer

from trispike.boards.board import Board
from trispike.boards.ethernet import connect_phy
from trispike.boards.pins import named_port
from trispike.hdl.lib.ports import pin
from trispike.hdl.link.ethernet.system import EthernetSystem
from trispike.hdl.link.serial_system import SerialSystem

SETTLE_S = 20e-6  # an iCE40's block RAM reads zeros for a few microseconds after configuration
# Given the module, the platform and the system, connects whatever else the board carries.
Attach = Callable[[Module, Any, Any], None]


def status_leds(m: Module, platform: Any, system: SerialSystem | EthernetSystem) -> None:
    """LED 0 shows that the system runs, and LED 1 that it is serving a request."""
    running = Signal()
    m.d.sync += running.eq(1)
    for number, is_lit in enumerate((running, system.busy)):
        light_led(m, platform, number, is_lit)


def light_led(m: Module, platform: Any, number: int, is_lit: Any) -> None:
    """Drives the LED of this number, if the board has it."""
    try:
        led = platform.request("led", number, dir="-")
    except ResourceError:  # there is none, or another signal has its pin
        return
    m.d.comb += pin(m, f"led{number}", "o", led).eq(is_lit)


def _hold_high(m: Module, platform: Any, pins: str) -> None:
    weakly = Attrs(IO_TYPE="LVCMOS33", DRIVE="4")
    platform.add_resources([Resource("held_high", 0, Pins(pins, dir="o"), weakly)])
    m.d.comb += pin(m, "held_high", "o", platform.request("held_high", 0, dir="-")).eq(-1)


def _serial_ports(platform: Any, board: Board) -> tuple[Any, Any]:
    """The serial link's pins: the FPGA's input, and its output."""
    if "rx" in board.named_pins:
        rx = named_port(platform, board.family, "serial_rx", board.named_pins["rx"], "i")
        return rx, named_port(platform, board.family, "serial_tx", board.named_pins["tx"], "o")
    uart = platform.request("uart", 0, dir="-")
    return uart.rx, uart.tx


class Top(Elaboratable):
    """The whole chip. The system leaves reset once the PLL has locked and `SETTLE_S` has passed.

    It has no ports: it asks the platform for the crystal and the link's pins, and `attach` for
    any others.
    """

    def __init__(
        self, board: Board, clock_hz: float, system: SerialSystem | EthernetSystem, attach: Attach
    ) -> None:
        self.board, self.system, self.attach = board, system, attach
        self.clock_hz, self.setting = board.pll_setting(clock_hz)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        # The same clock without the reset, for the counter that ends the reset.
        m.domains.start = start = ClockDomain(reset_less=True, local=True)
        m.submodules.system = system = self.system
        crystal = platform.request(platform.default_clk, 0, dir="-")
        locked = Signal()
        if isinstance(system, EthernetSystem):
            assert self.board.phy
            self.board.family.add_pll(m, crystal, self.setting, locked, system.stack_clk)
            connect_phy(m, platform, self.board.phy, system.rgmii)
        else:
            self.board.family.add_pll(m, crystal, self.setting, locked)
            rx, tx = _serial_ports(platform, self.board)
            m.d.comb += system.rx.eq(pin(m, "rx", "i", rx))
            m.d.comb += pin(m, "tx", "o", tx).eq(system.tx)

        settle_cycles = round(SETTLE_S * self.clock_hz)
        waited = Signal(range(settle_cycles + 1))
        settled = Signal()
        m.d.comb += start.clk.eq(sync.clk)
        with m.If(waited == settle_cycles):
            m.d.start += settled.eq(1)
        with m.Else():
            m.d.start += waited.eq(waited + 1)
        m.submodules.reset = ResetSynchronizer(~(locked & settled))

        if self.board.held_high:
            _hold_high(m, platform, self.board.held_high)
        self.attach(m, platform, system)
        return m
