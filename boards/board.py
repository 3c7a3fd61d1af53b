"""What Trispike needs to know of a board and of its FPGA's family."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from trispike.boards.families.fabric import Fabric
from trispike.hdl.link.ethernet.system import PhyDelays
from trispike.support.errors import InputError

CLOCK_TOLERANCE = 1e-3  # the share by which the PLL may miss the rate that the user asks for


class Resources(NamedTuple):
    """What a chip has, or what a design needs of one."""

    block_rams: int
    multipliers: int
    luts: int
    spram_bytes: int = 0


class OpenTools(NamedTuple):
    """The programs that take a family's netlist from Yosys to a bitstream."""

    router: str
    router_arguments: Callable[[Any], str]
    """From the platform: the chip, the netlist, the pins, and `routed` as the output file."""
    packer: str
    packer_arguments: Callable[[Any], str]
    """From the platform: the arguments that turn the file `routed` into the file `bitstream`."""
    cells: dict[str, str]
    """nextpnr's name for each resource."""
    extra: str = ""
    """The extra of Trispike that installs these programs, if they need one."""


class Family(NamedTuple):
    """FPGAs that have the same PLL, the same logic and the same tools."""

    name: str
    chips: dict[str, Resources]
    """By the name that an Amaranth platform gives the chip."""
    fabric: Fabric
    usual_clock_hz: float
    """The rate at which the presets meet timing."""
    clocks: Callable[[float], dict[float, Any]]
    """From the crystal's rate: every rate that the PLL can make, with its setting."""
    add_pll: Callable[..., None]
    """Given (module, the crystal's port, a setting, `locked`), drives the `sync` clock.

    For a board with a `Phy` it also takes the signal for LiteEth's clock.
    """
    synthesis: dict[str, str]
    """Overrides for Amaranth's Yosys script."""
    tools: OpenTools | None
    """None where Vivado makes the bitstream."""
    suffix: str
    """The ending of a bitstream's file name."""
    pin_attributes: dict[str, Any]
    """The attributes that make a pin a 3.3 V one."""
    pull_up: dict[str, Any]
    """The attributes that turn on a pin's pull-up resistor."""
    compact: bool = False
    """The chips are so small that they get the folded core or the sequential engine."""


class Phy(NamedTuple):
    """A Gigabit Ethernet transceiver on RGMII pins."""

    delays: PhyDelays
    is_reset: bool = False
    """The FPGA resets the transceiver as it starts."""
    pulled_up: tuple[str, ...] = ()
    """The RGMII signals that need the FPGA's pull-up resistors."""


class Board(NamedTuple):
    name: str
    platform: type[Any]
    family: Family
    crystal_hz: float
    available: Resources
    loader_arguments: str
    """What openFPGALoader needs to be told to load this board."""
    usb_chip: str | None
    """The FTDI chip that carries the serial link, if it is known."""
    held_high: str
    """Pins that every bitstream must drive high."""
    has_uart: bool
    phy: Phy | None
    named_pins: Mapping[str, str]
    """For each signal that the user has placed with --pin, its pin."""

    @property
    def default_clock_hz(self) -> float:
        """The fastest rate that the PLL can make, up to the family's usual one."""
        rates_hz = self.family.clocks(self.crystal_hz)
        usual = [rate_hz for rate_hz in rates_hz if rate_hz <= self.family.usual_clock_hz]
        return max(usual) if usual else min(rates_hz)

    def pll_setting(self, clock_hz: float) -> tuple[float, Any]:
        """The exact rate in Hz that stands for `clock_hz`, and the PLL's setting for it."""
        clocks = self.family.clocks(self.crystal_hz)
        nearest_hz = min(clocks, key=lambda rate_hz: abs(rate_hz - clock_hz))
        if abs(nearest_hz / clock_hz - 1) > CLOCK_TOLERANCE:
            below = [rate_hz for rate_hz in sorted(clocks) if rate_hz < clock_hz][-1:]
            above = [rate_hz for rate_hz in sorted(clocks) if rate_hz > clock_hz][:1]
            choices = " or ".join(f"{rate_hz / 1e6:.5g}e6" for rate_hz in below + above)
            raise InputError(
                f"the {self.name}'s PLL cannot make hardware.clock_hz = {clock_hz / 1e6:g}e6; "
                f"it can make {choices}"
            )
        return nearest_hz, clocks[nearest_hz]
