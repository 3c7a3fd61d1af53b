"""Lattice's iCE40 UltraPlus: its PLL and its tools."""

from typing import Any, NamedTuple

from amaranth import ClockSignal, Instance, Module, Signal

from trispike.boards.board import Family, OpenTools, Resources
from trispike.boards.families.fabric import Fabric
from trispike.hdl.lib.memory import NO_COLLISIONS, NO_INITIAL_CONTENTS
from trispike.hdl.lib.ports import pin
from trispike.hdl.lib.tally import Ram
from trispike.hdl.system import TOP

VCO_RANGE_HZ = (533e6, 1066e6)
OUTPUT_RANGE_HZ = (16e6, 275e6)
REFERENCE_RANGE_HZ = (10e6, 17e6)  # with the loop filter as it is set here
MULTIPLES = range(1, 129)
HALVINGS = range(1, 7)
LUT_BITS = 16  # that one LUT holds of a memory that is never written
UP5K = Resources(block_rams=30, multipliers=8, luts=5280, spram_bytes=128 << 10)


class Setting(NamedTuple):
    """The clock is the crystal's rate times `multiple`, halved `halvings` times."""

    multiple: int
    halvings: int


def clocks(crystal_hz: float) -> dict[float, Setting | None]:
    """The crystal's own rate needs no PLL, and so has no setting."""
    settings: dict[float, Setting | None] = {crystal_hz: None}
    if not REFERENCE_RANGE_HZ[0] <= crystal_hz < REFERENCE_RANGE_HZ[1]:
        return settings
    for multiple in MULTIPLES:
        oscillator_hz = crystal_hz * multiple
        if not VCO_RANGE_HZ[0] <= oscillator_hz <= VCO_RANGE_HZ[1]:
            continue
        for halvings in HALVINGS:
            clock_hz = oscillator_hz / 2**halvings
            if OUTPUT_RANGE_HZ[0] <= clock_hz <= OUTPUT_RANGE_HZ[1]:
                settings[clock_hz] = Setting(multiple, halvings)
    return settings


def add_pll(m: Module, crystal: Any, setting: Setting | None, locked: Signal) -> None:
    if setting is None:
        m.d.comb += [ClockSignal().eq(pin(m, "crystal", "i", crystal)), locked.eq(1)]
        return
    m.submodules.pll = Instance(
        "SB_PLL40_PAD",
        p_FEEDBACK_PATH="SIMPLE",
        p_DIVR=0,
        p_DIVF=setting.multiple - 1,
        p_DIVQ=setting.halvings,
        p_FILTER_RANGE=1,
        i_PACKAGEPIN=crystal.io,
        i_RESETB=1,
        i_BYPASS=0,
        o_PLLOUTGLOBAL=ClockSignal(),
        o_LOCK=locked,
    )


def ram_luts(ram: Ram) -> float:
    """These LUTs cannot be written, so a small memory takes a cell's flip-flop for each bit."""
    return ram.depth * ram.bits / (1 if ram.written_parts else LUT_BITS)


def router_arguments(platform: Any) -> str:
    package = platform.package.lower()
    return f"--json {TOP}.json --up5k --package {package} --pcf {TOP}.pcf --asc routed"


SYNTHESIS_OPTIONS = "-dsp -spram -device u"
ICE40 = Family(
    "iCE40UP5K",
    chips={"iCE40UP5K": UP5K},
    fabric=Fabric(
        ram_shapes=((2048, 2), (1024, 4), (512, 8), (256, 16)),
        ram_byte_bits=1,
        block_price=128,
        packs_lanes=True,
        ram_luts=ram_luts,
        small_ram_style="logic",
        multiplier_bits=16,
        luts_per_bit={"carry": 1.05, "gate": 0.4, "test": 0.2, "choice": 0.7, "register": 0.33},
    ),
    usual_clock_hz=12e6,
    clocks=clocks,
    add_pll=add_pll,
    # SPRAM has no initial contents.
    synthesis={
        "script_after_read": f"{NO_COLLISIONS}; {NO_INITIAL_CONTENTS}",
        "synth_opts": f"{SYNTHESIS_OPTIONS} -run :map_ram",
        # Yosys 0.71 reorders a block RAM's contents by exclusive or, so that an undefined bit
        # wipes out a defined one. They are set to zero before that step.
        "script_after_synth": (
            "memory_libmap -lib +/ice40/brams.txt -lib +/ice40/spram.txt; "
            "setundef -zero -params t:$__ICE40_RAM4K_; "
            f"synth_ice40 {SYNTHESIS_OPTIONS} -run map_ram:"
        ),
    },
    tools=OpenTools(
        router="nextpnr_ice40",
        router_arguments=router_arguments,
        packer="icepack",
        packer_arguments=lambda _: "routed bitstream",
        cells={
            "luts": "ICESTORM_LC",
            "block_rams": "ICESTORM_RAM",
            "multipliers": "ICESTORM_DSP",
            "sprams": "ICESTORM_SPRAM",
        },
    ),
    suffix=".bin",
    pin_attributes={"IO_STANDARD": "SB_LVCMOS"},
    pull_up={"PULLUP": 1},
    compact=True,
)
