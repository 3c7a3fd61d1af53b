"""Where each of the core's memories lies in the AXI4-Lite aperture. An item takes four bytes."""

from enum import IntFlag
from typing import NamedTuple

from trispike.hdl.target import Target
from trispike.model.plan.memory_map import Memory
from trispike.model.plan.structure import index_bits

ITEM_BYTES = 4
# The same for every design. The memories follow.
STATUS = 0x0
CONTROL = 0x4
INTERRUPT_ENABLE = 0x10
INTERRUPT_PENDING = 0x14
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
    """A memory's addresses. It is aligned to its size, so its low bits are an item's offset."""

    base: int
    memory: Memory

    @property
    def end(self) -> int:
        return self.base + (ITEM_BYTES << self.memory.block.offset_bits)

    def address(self, row: int, column: int) -> int:
        item = (row << self.memory.block.column_bits) | column
        return self.base + ITEM_BYTES * item


def regions(target: Target) -> dict[str, Region]:
    """The place of each memory, by name. The smallest come first, to waste the least."""
    memories = target.memories
    placed = {name: Region(base, memories.pop(name)) for name, base in FIXED_BASES.items()}
    free = FIRST_MEMORY
    for memory in sorted(memories.values(), key=lambda each: each.block.offset_bits):
        size = Region(0, memory).end
        aligned_base = -(-free // size) * size
        placed[memory.name] = Region(aligned_base, memory)
        free = placed[memory.name].end
    return placed


def address_bits(target: Target) -> int:
    return index_bits(max(region.end for region in regions(target).values()))
