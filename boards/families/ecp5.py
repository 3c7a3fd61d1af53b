"""Lattice's ECP5: its PLL and its tools."""

import math
from typing import Any, NamedTuple

from amaranth import ClockSignal, Instance, Module, Signal

from trispike.boards.board import Family, Resources
from trispike.hdl.lib.memory import NO_COLLISIONS, NO_INITIAL_CONTENTS
from trispike.hdl.lib.ports import pin
from trispike.hdl.lib.tally import Ram
from trispike.hdl.link.ethernet.system import STACK_CLOCK_HZ
from trispike.hdl.system import TOP

VCO_RANGE_HZ = (400e6, 800e6)
REFERENCE_HZ = 25e6  # a faster crystal is divided to about this, for finer steps
DIVIDERS = range(1, 129)
SIZES = {  # in thousands of LUTs
    12: Resources(block_rams=32, multipliers=28, luts=12_144),
    25: Resources(block_rams=56, multipliers=28, luts=24_288),
    45: Resources(block_rams=108, multipliers=72, luts=43_848),
    85: Resources(block_rams=208, multipliers=156, luts=83_640),
}
CHIPS = {
    f"LFE5{kind}-{size}F": (f"--{option}{size}k", resources)
    for kind, option in {"U": "", "UM": "um-", "UM5G": "um5g-"}.items()
    for size, resources in SIZES.items()
}


def package_arguments(platform: Any) -> str:
    kind, pins = platform.package[:2].upper(), platform.package[2:]
    name = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}.get(kind, kind)
    return f"--package {name}{pins} --speed {platform.speed}"


class Setting(NamedTuple):
    crystal_divider: int
    multiple: int
    divider: int
    oscillator_hz: float


def clocks(crystal_hz: float) -> dict[float, Setting]:
    low_hz, high_hz = VCO_RANGE_HZ
    crystal_divider = max(1, int(crystal_hz // REFERENCE_HZ))
    reference_hz = crystal_hz / crystal_divider
    multiples = [n for n in DIVIDERS if low_hz <= n * reference_hz <= high_hz]
    # Of settings with equal rates the last one stays: the nearest to the oscillator's middle.
    multiples.sort(key=lambda n: -abs(2 * n * reference_hz - low_hz - high_hz))
    return {
        reference_hz * n / divider: Setting(crystal_divider, n, divider, reference_hz * n)
        for n in multiples
        for divider in DIVIDERS
    }


def add_pll(
    m: Module, crystal: Any, setting: Setting, locked: Signal, stack_clock: Signal | None = None
) -> None:
    multiple, divider, feedback = setting.multiple, setting.divider, Signal()
    second: dict[str, Any] = {}
    if stack_clock is not None:
        stack_divider = math.ceil(setting.oscillator_hz / STACK_CLOCK_HZ)
        second = {
            "p_CLKOS2_ENABLE": "ENABLED",
            "p_CLKOS2_DIV": stack_divider,
            "p_CLKOS2_CPHASE": stack_divider - 1,
            "o_CLKOS2": stack_clock,
        }
    m.submodules.pll = Instance(
        "EHXPLLL",
        # The loop filter as Project Trellis's ecppll sets it.
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=setting.crystal_divider,
        p_CLKFB_DIV=1,
        p_FEEDBK_PATH="CLKOP",
        p_CLKOP_ENABLE="ENABLED",
        p_CLKOP_DIV=multiple,
        p_CLKOP_CPHASE=multiple - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_CLKOS_DIV=divider,
        p_CLKOS_CPHASE=divider - 1,
        i_CLKI=pin(m, "crystal", "i", crystal),
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        o_CLKOP=feedback,
        o_CLKOS=ClockSignal(),
        o_LOCK=locked,
        **second,
    )


def ram_luts(ram: Ram) -> float:
    """Six LUTs make a cell of 16 x 4 bits, and a multiplexer joins the cells of a deeper memory."""
    if not ram.written_parts:
        return ram.depth * ram.bits / 16
    rows, columns = math.ceil(ram.depth / 16), math.ceil(ram.bits / 4)
    joining = (rows - 1) * ram.bits + (rows if rows > 1 else 0)
    return 6 * rows * columns + joining


ECP5 = Family(
    CHIPS,
    package_arguments,
    usual_clock_hz=75e6,
    compact=False,
    clocks=clocks,
    add_pll=add_pll,
    # Functions of five inputs or more take fewer LUTs as trees than as multiplexed wide ones.
    synthesis={
        "script_after_read": f"{NO_COLLISIONS}; {NO_INITIAL_CONTENTS}",
        "synth_opts": "-nowidelut",
    },
    router="nextpnr_ecp5",
    router_arguments=f"--placer-heap-timingweight 30 --lpf {TOP}.lpf --textcfg routed",
    packer="ecppack",
    packer_arguments="--compress --input routed --bit bitstream",
    suffix=".bit",
    cells={
        "luts": "TRELLIS_COMB",
        "flip_flops": "TRELLIS_FF",
        "block_rams": "DP16KD",
        "multipliers": "MULT18X18D",
    },
    ram_shapes=((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36)),
    ram_byte_bits=9,
    block_price=256,
    ram_luts=ram_luts,
    small_ram_style="distributed",
    multiplier_bits=18,
    luts_per_bit={"carry": 1.1, "gate": 0.45, "test": 0.3, "choice": 0.72, "register": 0},
)
