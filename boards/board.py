"""What Trispike needs to know of a board and of its FPGA's family."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from trispike.hdl.lib.tally import Ram
from trispike.hdl.link.ethernet.system import PhyDelays
from trispike.support.errors import InputError

CLOCK_TOLERANCE = 1e-3


class Resources(NamedTuple):
    block_rams: int
    multipliers: int
    luts: int
    spram_bytes: int = 0


class OpenTools(NamedTuple):
    """The programs that take a family's netlist from Yosys to a bitstream."""

    router: str
    router_arguments: Callable[[Any], str]
    """Given the platform. They name the chip, the netlist and the pins, and write `routed`."""
    packer: str
    packer_arguments: Callable[[Any], str]
    """Given the platform. They turn `routed` into `bitstream`."""
    cells: dict[str, str]
    """nextpnr's name for each resource."""
    extra: str = ""
    """Of Trispike, which installs them, if they do not come with it."""


class Family(NamedTuple):
    name: str
    chips: dict[str, Resources]
    """By Amaranth's name."""
    usual_clock_hz: float
    compact: bool
    """It gets the sequential engine."""
    clocks: Callable[[float], dict[float, Any]]
    """From the crystal's rate, every rate that the PLL can make and its setting."""
    add_pll: Callable[..., None]
    """Given (module, the crystal's port, a setting, `locked`), drives the `sync` clock.

    For a board with a `Phy` it also takes the signal for LiteEth's clock.
    """
    synthesis: dict[str, str]
    """Overrides for Amaranth's Yosys script."""
    tools: OpenTools | None
    """None where Vivado makes the bitstream."""
    suffix: str
    pin_attributes: dict[str, Any]
    """Of a 3.3 V pin."""
    pull_up: dict[str, Any]
    ram_shapes: tuple[tuple[int, int], ...]
    """The depths and widths that a block RAM can have."""
    packs_lanes: bool
    """Its tools are known to make one block RAM of a memory written narrow and read wide."""
    ram_byte_bits: int
    """That one of its write enables covers."""
    block_price: int
    """To synthesis, in multiplexers of two bits."""
    ram_luts: Callable[[Ram], float]
    """What a memory takes if it is not in block RAM."""
    small_ram_style: str
    """Yosys's name for such a memory."""
    multiplier_bits: int
    luts_per_bit: dict[str, float]
    """For each kind of logic in a tally. Rough, and checked against builds of the presets."""


class Phy(NamedTuple):
    """A Gigabit Ethernet transceiver on RGMII pins."""

    delays: PhyDelays
    is_reset: bool = False
    """By the FPGA, as it starts."""
    pulled_up: tuple[str, ...] = ()


class Board(NamedTuple):
    name: str
    platform: type[Any]
    family: Family
    crystal_hz: float
    available: Resources
    loader_arguments: str
    usb_chip: str | None
    """That carries the serial link, if it is known."""
    held_high: str
    """Pins that every bitstream must drive high."""
    has_uart: bool
    phy: Phy | None
    named_pins: Mapping[str, str]
    """The places that the user has given to signals."""

    @property
    def default_clock_hz(self) -> float:
        """The fastest that the PLL can make, up to the family's usual one."""
        rates_hz = self.family.clocks(self.crystal_hz)
        usual = [rate_hz for rate_hz in rates_hz if rate_hz <= self.family.usual_clock_hz]
        return max(usual) if usual else min(rates_hz)

    def pll_setting(self, clock_hz: float) -> tuple[float, Any]:
        """The exact rate, and how to make it."""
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
