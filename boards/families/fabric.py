"""What a family's block RAMs, multipliers and LUTs hold, for the estimate of a design's size."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trispike.hdl.lib.tally import Ram


class Fabric(NamedTuple):
    ram_shapes: tuple[tuple[int, int], ...]
    """The depths and widths that a block RAM can have."""
    ram_byte_bits: int
    """The bits that one write enable of a block RAM covers."""
    block_price: int
    """What synthesis thinks a block RAM costs, counted in multiplexers of two bits."""
    packs_lanes: bool
    """The tools are known to make one block RAM of a memory written narrow and read wide."""
    ram_luts: Callable[[Ram], float]
    """The LUTs that a memory takes if it is not in block RAM."""
    small_ram_style: str
    """Yosys's `ram_style` for a memory that is not in block RAM."""
    multiplier_bits: int
    """The width of each operand of a multiplier."""
    luts_per_bit: dict[str, float]
    """For each kind of logic in a tally. Rough, and checked against builds of the presets."""


class LutRam(NamedTuple):
    """Small memories made of LUTs that can be written: `luts` make a cell of `depth` x `bits`."""

    depth: int
    bits: int
    luts: int
    rom_bits: int
    """The bits that one LUT holds of a memory that is never written."""

    def luts_for(self, ram: Ram) -> float:
        if not ram.written_parts:
            return ram.depth * ram.bits / self.rom_bits
        rows = math.ceil(ram.depth / self.depth)
        columns = math.ceil(ram.bits / self.bits)
        # Several rows need multiplexers to read them, and a write enable each.
        joining_luts = (rows - 1) * ram.bits + rows if rows > 1 else 0
        return self.luts * rows * columns + joining_luts


# LUTs of four inputs and block RAMs of 18 kbit. A family states only where it differs from this.
USUAL_FABRIC = Fabric(
    ram_shapes=((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36)),
    ram_byte_bits=9,
    block_price=256,
    packs_lanes=False,
    ram_luts=LutRam(depth=16, bits=4, luts=6, rom_bits=16).luts_for,
    small_ram_style="distributed",
    multiplier_bits=18,
    luts_per_bit={"carry": 1.1, "gate": 0.45, "test": 0.3, "choice": 0.72, "register": 0},
)
