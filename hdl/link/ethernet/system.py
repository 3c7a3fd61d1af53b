"""The system behind LiteEth: all that a board's top level needs but two clocks."""

from ipaddress import IPv4Interface
from typing import Any, NamedTuple

from amaranth import ClockSignal, Instance, Module, ResetSignal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit
from trispike.hdl.system import TOP, DatagramSystem
from trispike.hdl.target import Target
from trispike.support.extras import require

ETHERNET_TOP = f"{TOP}_ethernet"
STACK_TOP = f"{TOP}_liteeth"
# Both clocks move four bytes a cycle, and must keep ahead of the wire's 31.25 million words.
SLOWEST_CLOCK_HZ, STACK_CLOCK_HZ = 40e6, 45e6
RGMII_CLOCK_HZ = 125e6
RGMII = wiring.Signature(
    {
        "rx_clk": In(1),
        "rx_ctl": In(1),
        "rx_data": In(4),
        "tx_clk": Out(1),
        "tx_ctl": Out(1),
        "tx_data": Out(4),
        "rst_n": Out(1),
    }
)
LOCAL_MAC_PREFIX = 0x0254  # "locally administered": it is no maker's


class PhyDelays(NamedTuple):
    """RGMII needs 2 ns between data and clock. These are what the board's PHY does not add."""

    tx_s: float
    rx_s: float


def mac_address(address: IPv4Interface) -> int:
    return (LOCAL_MAC_PREFIX << 32) | int(address.ip)


class EthernetSystem(Unit):
    """The core behind an Ethernet stack: all that a board's top level needs but two clocks.

    rgmii:      the pins of the Ethernet PHY
    stack_clk:  the stack's own clock, from 40 to 45 MHz
    busy:       a request is being served
    """

    def __init__(self, target: Target, delays: PhyDelays) -> None:
        require("ethernet", 'hardware.link = "ethernet"', "liteeth", "litex", "migen")
        assert target.address
        self.address = target.address
        self.delays = delays
        self.system = DatagramSystem(target)
        super().__init__({"rgmii": Out(RGMII), "stack_clk": In(1), "busy": Out(1)})

    def stack_verilog(self) -> str:
        """The Verilog of the module STACK_TOP, which this one instantiates."""
        from trispike.hdl.link.ethernet.stack import stack_verilog

        return stack_verilog(self.address, self.delays)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.system = system = self.system
        ports = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
        ports.append(("i", "stack_clk", self.stack_clk))
        # The stack's inputs are this component's inputs at the pins, and the system's outputs.
        for name, port, inward in (
            ("rgmii", self.rgmii, In),
            ("rx", system.rx, Out),
            ("tx", system.tx, Out),
        ):
            for field, member in port.signature.members.items():
                direction = "i" if member.flow == inward else "o"
                ports.append((direction, f"{name}_{field}", getattr(port, field)))
        m.submodules.stack = Instance(STACK_TOP, *ports)
        m.d.sync += self.busy.eq(~system.idle)
        if platform:
            platform.add_file(f"{STACK_TOP}.v", self.stack_verilog())
        return m
