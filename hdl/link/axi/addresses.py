"""Where each of the core's memories lies in the AXI4-Lite aperture. An item takes four bytes."""

from enum import IntFlag
from typing import NamedTuple

from trispike.hdl.target import Target
from trispike.model.plan.memory_map import Memory
from trispike.model.plan.structure import index_bits

ITEM_BYTES = 4
# The same for every design. The memories follow.
STATUS, CONTROL, INTERRUPT_ENABLE, INTERRUPT_PENDING = 0x0, 0x4, 0x10, 0x14
FIXED_BASES = {"identity": 0x100, "registers": 0x200}
FIRST_MEMORY = 0x400


class Status(IntFlag):
    IN_SAMPLE = 1


class Control(IntFlag):
    HOLD = 1


class Interrupt(IntFlag):
    CLASSIFIED = 1
    """A sample's class has been taken from the stream of results."""
    FAULT = 2
    """That class came with a fault."""
    RESULT_WAITS = 4
    """For as long as the stream offers a token."""


class Region(NamedTuple):
    """It is aligned to its size, so that its low address bits are the item's offset."""

    base: int
    memory: Memory

    @property
    def end(self) -> int:
        return self.base + (ITEM_BYTES << self.memory.block.offset_bits)

    def address(self, row: int, column: int) -> int:
        return self.base + ITEM_BYTES * (row << self.memory.block.column_bits | column)


def regions(target: Target) -> dict[str, Region]:
    memories = target.memories
    placed = {name: Region(base, memories.pop(name)) for name, base in FIXED_BASES.items()}
    free = FIRST_MEMORY
    for memory in sorted(memories.values(), key=lambda each: each.block.offset_bits):
        size = Region(0, memory).end
        placed[memory.name] = Region(-(-free // size) * size, memory)
        free = placed[memory.name].end
    return placed


def address_bits(target: Target) -> int:
    return index_bits(max(region.end for region in regions(target).values()))
