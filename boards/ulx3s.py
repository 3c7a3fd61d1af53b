"""The system on a ULX3S with an ECP5-85F: PLL, UART on the FTDI port, two LEDs."""

from typing import Any, NamedTuple

from amaranth import ClockDomain, ClockSignal, Elaboratable, Instance, Module, Signal
from amaranth.lib import io
from amaranth.lib.cdc import ResetSynchronizer

from trispike.hdl.serial_system import SerialSystem
from trispike.model.errors import InputError
from trispike.model.structure import Structure

CRYSTAL_HZ = 25e6
VCO_MULTIPLES = range(16, 33)  # 400 to 800 MHz
DIVIDERS = range(1, 129)


class Pll(NamedTuple):
    multiple: int
    divider: int

    @classmethod
    def at_most(cls, clock_hz: float) -> "Pll":
        """The fastest setting that is not above the clock asked for."""
        settings = [cls(multiple, divider) for multiple in VCO_MULTIPLES for divider in DIVIDERS]
        slow_enough = [pll for pll in settings if pll.clock_hz <= clock_hz]
        if not slow_enough:
            slowest_hz = min(pll.clock_hz for pll in settings)
            raise InputError(f"hardware.clock_hz is below the PLL's lowest rate, {slowest_hz:.0f}")
        # Of equal rates, the one nearest to the middle of the oscillator's range.
        return max(slow_enough, key=lambda pll: (pll.clock_hz, -abs(pll.multiple - 24)))

    @property
    def clock_hz(self) -> float:
        return CRYSTAL_HZ * self.multiple / self.divider

    def instance(self, crystal: Any, clock: Any, locked: Signal) -> Instance:
        feedback = Signal()
        return Instance(
            "EHXPLLL",
            # Loop filter values as Project Trellis's ecppll sets them.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=1,
            p_CLKFB_DIV=1,
            p_FEEDBK_PATH="CLKOP",
            p_CLKOP_ENABLE="ENABLED",
            p_CLKOP_DIV=self.multiple,
            p_CLKOP_CPHASE=self.multiple - 1,
            p_CLKOS_ENABLE="ENABLED",
            p_CLKOS_DIV=self.divider,
            p_CLKOS_CPHASE=self.divider - 1,
            i_CLKI=crystal,
            i_CLKFB=feedback,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=feedback,
            o_CLKOS=clock,
            o_LOCK=locked,
        )


class Ulx3sTop(Elaboratable):
    """LED 0 shows that the PLL has locked, and LED 1 that a request is being served."""

    def __init__(self, structure: Structure, lanes: int, pll: Pll, baud: int) -> None:
        self.pll = pll
        self.system = SerialSystem(structure, lanes, pll.clock_hz, baud)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules.system = system = self.system
        uart, locked = platform.request("uart", 0, dir="-"), Signal()
        m.submodules.crystal = crystal = io.Buffer("i", platform.request("clk25", 0, dir="-"))
        m.submodules.pll = self.pll.instance(crystal.i, ClockSignal(), locked)
        m.submodules.reset = ResetSynchronizer(~locked)
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        # The line idles high, also before the first clock edge.
        m.d.comb += [system.rx.eq(rx.i), tx.o.eq(system.tx)]
        for number, lit in enumerate((locked, system.busy)):
            led = io.Buffer("o", platform.request("led", number, dir="-"))
            m.submodules[f"led{number}"] = led
            m.d.comb += led.o.eq(lit)
        return m
