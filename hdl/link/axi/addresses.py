"""Where each of the core's windows lies in the AXI4-Lite aperture. An item takes four bytes."""

from enum import IntFlag
from typing import NamedTuple

from trispike.hdl.target import Target
from trispike.model.plan.registers import Block, Window
from trispike.model.plan.structure import index_bits

ITEM_BYTES = 4
# The same for every design. The memories follow.
STATUS, CONTROL = 0x0, 0x4
FIXED_BASES = {Window.IDENTITY: 0x100, Window.REGISTERS: 0x200}
FIRST_MEMORY = 0x400
READABLE = (Window.IDENTITY, Window.REGISTERS, Window.WEIGHTS, Window.ADAPTATION, Window.READOUT)


class Status(IntFlag):
    IN_SAMPLE = 1


class Control(IntFlag):
    HOLD = 1


class Region(NamedTuple):
    """It is aligned to its size, so that its low address bits are the window's offset."""

    base: int
    block: Block

    @property
    def offset_bits(self) -> int:
        return self.block.column_bits + (self.block.rows - 1).bit_length()

    @property
    def end(self) -> int:
        return self.base + (ITEM_BYTES << self.offset_bits)

    def address(self, row: int, column: int) -> int:
        return self.base + ITEM_BYTES * (row << self.block.column_bits | column)


def regions(target: Target) -> dict[Window, Region]:
    windows = target.windows
    placed = {window: Region(base, windows.pop(window)) for window, base in FIXED_BASES.items()}
    free = FIRST_MEMORY
    for window, block in sorted(windows.items(), key=lambda item: Region(0, item[1]).end):
        size = Region(0, block).end
        placed[window] = Region(-(-free // size) * size, block)
        free = placed[window].end
    return placed


def address_bits(target: Target) -> int:
    return index_bits(max(region.end for region in regions(target).values()))
