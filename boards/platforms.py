"""A board from an Amaranth platform, the package's own or a user's."""

import importlib
import runpy
from typing import Any

from amaranth.build import Platform, ResourceError
from amaranth_boards.arty_a7 import _ArtyA7Platform
from amaranth_boards.ecpix5 import _ECPIX5Platform
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import _ULX3SPlatform

from trispike.boards.board import Board, Family, Resources
from trispike.boards.ethernet import phy_of
from trispike.boards.families.ecp5 import ECP5
from trispike.boards.families.gowin import GOWIN
from trispike.boards.families.ice40 import ICE40
from trispike.boards.families.xilinx import XILINX
from trispike.support.errors import InputError, suggest

FAMILIES = (ECP5, ICE40, GOWIN, XILINX)
USB_CHIPS = {
    _ULX3SPlatform: "FT231X",
    ICEBreakerPlatform: "FT2232H",
    _ECPIX5Platform: "FT2232H",
    _ArtyA7Platform: "FT2232H",
}
# The ESP32's stock firmware reloads the FPGA once its GPIO0 has been low for 2 s, and an unused
# pin is pulled low. GPIO0 is on L2 up to board v3.0 and on F1 from v3.1.6. The other pin is then
# the ESP32's enable, which rests high anyway, or its GPIO22.
ULX3S_GPIO0_PINS = "L2 F1"


def board_from(name: str, kind: Any, loader_arguments: str = "") -> Board:
    """`kind` is the platform's class. Its own `openfpgaloader` string serves `--program`."""
    try:
        platform = kind()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot make the platform {name}: {error}") from None
    family, available = _chip_of(name, platform)
    crystal = _resource(platform, platform.default_clk)
    if crystal is None or crystal.clock is None:
        raise InputError(
            f"{name} has no clock for its FPGA: give a subclass a default_clk that names a "
            "resource with a Clock"
        )
    return Board(
        name,
        kind,
        family,
        crystal_hz=crystal.clock.frequency,
        available=available,
        loader_arguments=getattr(platform, "openfpgaloader", loader_arguments),
        usb_chip=_usb_chip_of(platform),
        held_high=ULX3S_GPIO0_PINS if isinstance(platform, _ULX3SPlatform) else "",
        has_uart=bool(_resource(platform, "uart")),
        phy=phy_of(name, platform) if family is ECP5 else None,
        named_pins={},
    )


def _chip_of(name: str, platform: Any) -> tuple[Family, Resources]:
    # Some vendors' platforms name the part in place of the device.
    chip = getattr(platform, "device", None) or getattr(platform, "part", None)
    for family in FAMILIES:
        for known, available in family.chips.items():
            if known.lower() == str(chip).lower():
                return family, available
    found = f"has the FPGA {chip}" if chip else "names no FPGA"
    *others, last = (family.name for family in FAMILIES)
    raise InputError(f"{name} {found}; Trispike builds for {', '.join(others)} and {last}")


def _usb_chip_of(platform: Any) -> str | None:
    return next((chip for kind, chip in USB_CHIPS.items() if isinstance(platform, kind)), None)


def _resource(platform: Any, name: str) -> Any:
    try:
        return platform.lookup(name, 0)
    except ResourceError:
        return None


def users_board(reference: str) -> Board:
    """From `FILE.py:CLASS` or `MODULE:CLASS`. This runs that code."""
    source, _, name = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            names = runpy.run_path(source)
        else:
            names = vars(importlib.import_module(source))
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot load {source}: {error}") from None
    kinds = {
        key: value
        for key, value in names.items()
        if isinstance(value, type) and issubclass(value, Platform)
    }
    if name not in kinds:
        advice = suggest(name, kinds) if kinds else "it has none at all"
        raise InputError(f"{source} has no platform class {name}; {advice}")
    return board_from(name, kinds[name])
