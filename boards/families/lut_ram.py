"""Small memories in a family whose LUTs can be written."""

import math
from typing import NamedTuple

from trispike.hdl.lib.tally import Ram


class LutRam(NamedTuple):
    """So many `luts` make a cell of `depth` x `bits`."""

    depth: int
    bits: int
    luts: int
    rom_bits: int
    """That one LUT holds of a memory that is never written."""

    def luts_for(self, ram: Ram) -> float:
        """A multiplexer joins the cells of a deeper memory."""
        if not ram.written_parts:
            return ram.depth * ram.bits / self.rom_bits
        rows, columns = math.ceil(ram.depth / self.depth), math.ceil(ram.bits / self.bits)
        joining = (rows - 1) * ram.bits + (rows if rows > 1 else 0)
        return self.luts * rows * columns + joining
