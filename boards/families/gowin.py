"""Gowin's GW2A-18, through Apycula: its PLL and its tools."""

from typing import Any, NamedTuple

from amaranth import ClockSignal, Const, Instance, Module, Signal

from trispike.boards.board import Family, OpenTools, Resources
from trispike.boards.families.fabric import USUAL_FABRIC
from trispike.hdl.lib.memory import NO_COLLISIONS, NO_INITIAL_CONTENTS
from trispike.hdl.lib.ports import pin
from trispike.hdl.system import TOP

# The limits of the rPLL at speed grade C8, as in Apycula's gowin_pll.
VCO_RANGE_HZ = (500e6, 1250e6)
SLOWEST_REFERENCE_HZ = 3e6
RATIOS = range(1, 65)
VCO_DIVIDERS = (2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128)
UNUSED_INPUT_BITS = {
    "RESET": 1,
    "RESET_P": 1,
    "CLKFB": 1,
    "FBDSEL": 6,
    "IDSEL": 6,
    "ODSEL": 6,
    "PSDA": 4,
    "DUTYDA": 4,
    "FDLY": 4,
}
GW2A_18 = Resources(block_rams=46, multipliers=48, luts=20_736)


class Setting(NamedTuple):
    """The clock is the crystal's rate times `multiple`, over `crystal_divider`."""

    crystal_hz: float
    crystal_divider: int
    multiple: int
    oscillator_ratio: int
    """The oscillator's rate over the clock's."""


def clocks(crystal_hz: float) -> dict[float, Setting]:
    low_hz, high_hz = VCO_RANGE_HZ
    settings: dict[float, Setting] = {}
    # Of settings with equal rates the first one stays, whose fast reference gives the least jitter.
    crystal_dividers = [n for n in RATIOS if crystal_hz / n >= SLOWEST_REFERENCE_HZ]
    for crystal_divider in crystal_dividers:
        for multiple in RATIOS:
            clock_hz = crystal_hz * multiple / crystal_divider
            ratios = [n for n in VCO_DIVIDERS if low_hz < n * clock_hz < high_hz]
            if ratios and clock_hz not in settings:
                # This ratio puts the oscillator nearest to the middle of its range.
                central = min(ratios, key=lambda n: abs(2 * n * clock_hz - low_hz - high_hz))
                settings[clock_hz] = Setting(crystal_hz, crystal_divider, multiple, central)
    return settings


def add_pll(m: Module, crystal: Any, setting: Setting, locked: Signal) -> None:
    tied_low = [("i", name, Const(0, bits)) for name, bits in UNUSED_INPUT_BITS.items()]
    m.submodules.pll = Instance(
        "rPLL",
        *tied_low,
        p_DEVICE="GW2A-18C",
        p_FCLKIN=f"{setting.crystal_hz / 1e6:g}",
        p_IDIV_SEL=setting.crystal_divider - 1,
        p_FBDIV_SEL=setting.multiple - 1,
        p_ODIV_SEL=setting.oscillator_ratio,
        i_CLKIN=pin(m, "crystal", "i", crystal),
        o_CLKOUT=ClockSignal(),
        o_LOCK=locked,
    )


def router_arguments(platform: Any) -> str:
    return (
        f"--json {TOP}.syn.json --device {platform.part} --vopt family={platform.family} "
        f"--vopt cst={TOP}.cst --vopt sspi_as_gpio --write routed"
    )


def packer_arguments(platform: Any) -> str:
    # The Dock's LEDs and Pmods are on configuration pins, which these options set free.
    return f"-d {platform.family} --sspi_as_gpio --ready_as_gpio --done_as_gpio -o bitstream routed"


GOWIN = Family(
    "Gowin GW2A-18",
    chips={"GW2A-LV18PG256C8/I7": GW2A_18},
    fabric=USUAL_FABRIC,
    usual_clock_hz=54e6,
    clocks=clocks,
    add_pll=add_pll,
    synthesis={
        "script_after_read": f"{NO_COLLISIONS}; {NO_INITIAL_CONTENTS}",
        "synth_opts": "-family gw2a -nowidelut",
    },
    tools=OpenTools(
        router="nextpnr_himbaechel_gowin",
        router_arguments=router_arguments,
        packer="gowin_pack",
        packer_arguments=packer_arguments,
        cells={
            "luts": "LUT4",
            "flip_flops": "DFF",
            "block_rams": "BSRAM",
            "multipliers": "MULT18X18",
        },
        extra="gowin",
    ),
    suffix=".fs",
    pin_attributes={"IO_TYPE": "LVCMOS33"},
    pull_up={"PULL_MODE": "UP"},
)
