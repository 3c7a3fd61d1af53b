"""What Trispike needs to know of a board and of its FPGA's family."""

from collections.abc import Callable
from typing import Any, NamedTuple

from trispike.model.errors import InputError

CLOCK_TOLERANCE = 1e-3


class Resources(NamedTuple):
    block_rams: int
    multipliers: int
    luts: int
    spram_bytes: int = 0


class Family(NamedTuple):
    clocks: Callable[[float], dict[float, Any]]
    """From the crystal's rate, every rate that the PLL can make and its setting."""
    add_pll: Callable[..., None]
    """Given (module, the crystal's port, a setting, `locked`), drives the `sync` clock."""
    synthesis: dict[str, str]
    """Overrides for Amaranth's Yosys script."""
    router: str
    router_arguments: str
    packer: str
    packer_arguments: str
    suffix: str
    cells: dict[str, str]
    """nextpnr's name for each resource."""


class Board(NamedTuple):
    name: str
    platform: Callable[[], Any]
    family: Family
    device_arguments: str
    crystal_hz: float
    default_clock_hz: float
    available: Resources
    loader_arguments: str
    compact: bool = False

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
