"""Xilinx's 7 series, which Vivado builds: its chips and its MMCM."""

from typing import Any

from amaranth import ClockSignal, Instance, Module, Signal

from trispike.boards.board import Family, Resources
from trispike.boards.families.fabric import USUAL_FABRIC, LutRam
from trispike.boards.families.pll import Setting, divided_clocks
from trispike.hdl.lib.memory import NO_INITIAL_CONTENTS
from trispike.hdl.lib.ports import pin

# The limits of the MMCM at the slowest speed grade. The plain PLL cannot take a 12 MHz crystal.
VCO_RANGE_HZ = (600e6, 1200e6)
SLOWEST_CRYSTAL_HZ = 10e6
MULTIPLES = range(2, 65)
SIZES = {  # A block RAM is one of 18 kbit: half of what Vivado calls a tile.
    "s6": Resources(block_rams=10, multipliers=10, luts=3_750),
    "s15": Resources(block_rams=20, multipliers=20, luts=8_000),
    "s25": Resources(block_rams=90, multipliers=80, luts=14_600),
    "s50": Resources(block_rams=150, multipliers=120, luts=32_600),
    "s75": Resources(block_rams=180, multipliers=140, luts=48_000),
    "s100": Resources(block_rams=240, multipliers=160, luts=64_000),
    "a12t": Resources(block_rams=40, multipliers=40, luts=8_000),
    "a15t": Resources(block_rams=50, multipliers=45, luts=10_400),
    "a25t": Resources(block_rams=90, multipliers=80, luts=14_600),
    "a35t": Resources(block_rams=100, multipliers=90, luts=20_800),
    "a50t": Resources(block_rams=150, multipliers=120, luts=32_600),
    "a75t": Resources(block_rams=210, multipliers=180, luts=47_200),
    "a100t": Resources(block_rams=270, multipliers=240, luts=63_400),
    "a200t": Resources(block_rams=730, multipliers=740, luts=134_600),
    "k70t": Resources(block_rams=270, multipliers=240, luts=41_000),
    "k160t": Resources(block_rams=650, multipliers=600, luts=101_400),
    "k325t": Resources(block_rams=890, multipliers=840, luts=203_800),
    "k410t": Resources(block_rams=1590, multipliers=1540, luts=254_200),
    "z007s": Resources(block_rams=100, multipliers=66, luts=14_400),
    "z010": Resources(block_rams=120, multipliers=80, luts=17_600),
    "z015": Resources(block_rams=190, multipliers=160, luts=46_200),
    "z020": Resources(block_rams=280, multipliers=220, luts=53_200),
    "z030": Resources(block_rams=530, multipliers=400, luts=78_600),
    "z045": Resources(block_rams=1090, multipliers=900, luts=218_600),
}
GRADES = ("", "i", "l")  # the parts for low power have a letter after their size
CHIPS = {f"xc7{size}{grade}": SIZES[size] for size in SIZES for grade in GRADES}


def clocks(crystal_hz: float) -> dict[float, Setting | None]:
    """A crystal that is too slow for the MMCM is the clock itself."""
    if crystal_hz < SLOWEST_CRYSTAL_HZ:
        return {crystal_hz: None}
    return dict(divided_clocks(crystal_hz, VCO_RANGE_HZ, MULTIPLES))


def add_pll(m: Module, crystal: Any, setting: Setting | None, locked: Signal) -> None:
    """Vivado derives the constraint of the core's clock from the crystal's."""
    crystal_clock = pin(m, "crystal", "i", crystal)
    unbuffered = Signal()
    feedback = Signal()
    m.submodules.clock_buffer = Instance("BUFG", i_I=unbuffered, o_O=ClockSignal())
    if setting is None:
        m.d.comb += [unbuffered.eq(crystal_clock), locked.eq(1)]
        return
    m.submodules.pll = Instance(
        "MMCME2_BASE",
        p_CLKIN1_PERIOD=round(1e9 / setting.crystal_hz, 3),
        p_DIVCLK_DIVIDE=setting.crystal_divider,
        p_CLKFBOUT_MULT_F=float(setting.multiple),
        p_CLKOUT0_DIVIDE_F=float(setting.divider),
        i_CLKIN1=crystal_clock,
        i_CLKFBIN=feedback,
        i_RST=0,
        i_PWRDWN=0,
        o_CLKFBOUT=feedback,
        o_CLKOUT0=unbuffered,
        o_LOCKED=locked,
    )


XILINX = Family(
    "Xilinx 7 series",
    CHIPS,
    fabric=USUAL_FABRIC._replace(
        block_price=258,
        ram_luts=LutRam(depth=64, bits=3, luts=4, rom_bits=64).luts_for,
        luts_per_bit={"carry": 0.9, "gate": 0.3, "test": 0.2, "choice": 0.5, "register": 0},
    ),
    usual_clock_hz=75e6,
    clocks=clocks,
    add_pll=add_pll,
    synthesis={"script_after_read": NO_INITIAL_CONTENTS},
    tools=None,
    suffix=".bit",
    pin_attributes={"IOSTANDARD": "LVCMOS33"},
    pull_up={"PULLUP": "TRUE"},
)
