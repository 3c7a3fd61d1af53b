"""Lattice's ECP5: its PLL and its tools."""

import math
from typing import Any

from amaranth import ClockSignal, Instance, Module, Signal

from trispike.boards.board import Family, OpenTools, Resources
from trispike.boards.families.fabric import USUAL_FABRIC
from trispike.boards.families.pll import Setting, divided_clocks
from trispike.hdl.lib.memory import NO_COLLISIONS, NO_INITIAL_CONTENTS
from trispike.hdl.lib.ports import pin
from trispike.hdl.link.ethernet.system import STACK_CLOCK_HZ
from trispike.hdl.system import TOP

VCO_RANGE_HZ = (400e6, 800e6)
MULTIPLES = range(1, 129)
SIZES = {  # by thousands of LUTs
    12: Resources(block_rams=32, multipliers=28, luts=12_144),
    25: Resources(block_rams=56, multipliers=28, luts=24_288),
    45: Resources(block_rams=108, multipliers=72, luts=43_848),
    85: Resources(block_rams=208, multipliers=156, luts=83_640),
}
# Each kind of chip, and how nextpnr's option for it begins.
KINDS = {"U": "", "UM": "um-", "UM5G": "um5g-"}
CHIPS = {f"LFE5{kind}-{size}F": SIZES[size] for kind in KINDS for size in SIZES}
PACKAGES = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}  # Amaranth's names, and nextpnr's


def router_arguments(platform: Any) -> str:
    kind, size = platform.device.upper().removeprefix("LFE5").removesuffix("F").split("-")
    letters, pins = platform.package[:2].upper(), platform.package[2:]
    package = PACKAGES.get(letters, letters) + pins
    return (
        f"--json {TOP}.json --{KINDS[kind]}{size}k --package {package} --speed {platform.speed} "
        f"--placer-heap-timingweight 30 --lpf {TOP}.lpf --textcfg routed"
    )


def clocks(crystal_hz: float) -> dict[float, Setting]:
    return divided_clocks(crystal_hz, VCO_RANGE_HZ, MULTIPLES)


def add_pll(
    m: Module, crystal: Any, setting: Setting, locked: Signal, stack_clock: Signal | None = None
) -> None:
    feedback = Signal()
    stack_output: dict[str, Any] = {}
    if stack_clock is not None:
        stack_divider = math.ceil(setting.oscillator_hz / STACK_CLOCK_HZ)
        stack_output = {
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
        p_CLKOP_DIV=setting.multiple,
        p_CLKOP_CPHASE=setting.multiple - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_CLKOS_DIV=setting.divider,
        p_CLKOS_CPHASE=setting.divider - 1,
        i_CLKI=pin(m, "crystal", "i", crystal),
        i_CLKFB=feedback,
        i_RST=0,
        i_STDBY=0,
        o_CLKOP=feedback,
        o_CLKOS=ClockSignal(),
        o_LOCK=locked,
        **stack_output,
    )


ECP5 = Family(
    "ECP5",
    CHIPS,
    fabric=USUAL_FABRIC._replace(packs_lanes=True),
    usual_clock_hz=75e6,
    clocks=clocks,
    add_pll=add_pll,
    # Functions of five inputs or more take fewer LUTs as trees than as multiplexed wide ones.
    synthesis={
        "script_after_read": f"{NO_COLLISIONS}; {NO_INITIAL_CONTENTS}",
        "synth_opts": "-nowidelut",
    },
    tools=OpenTools(
        router="nextpnr_ecp5",
        router_arguments=router_arguments,
        packer="ecppack",
        packer_arguments=lambda _: "--compress --input routed --bit bitstream",
        cells={
            "luts": "TRELLIS_COMB",
            "flip_flops": "TRELLIS_FF",
            "block_rams": "DP16KD",
            "multipliers": "MULT18X18D",
        },
    ),
    suffix=".bit",
    pin_attributes={"IO_TYPE": "LVCMOS33"},
    pull_up={"PULLMODE": "UP"},
)
