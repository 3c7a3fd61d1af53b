"""All that fixes the Verilog: the network's structure, and how a board builds it."""

from typing import NamedTuple

from trispike.model.plan.protocol import BUFFER_ITEMS, MAX_SLOTS
from trispike.model.plan.registers import (
    BUILD_FACTS,
    COUNTERS,
    REGISTERS,
    WORD_BITS,
    Block,
    Window,
    blocks,
    identity,
)
from trispike.model.plan.structure import Structure


class Target(NamedTuple):
    structure: Structure
    lanes: int
    clock_hz: int
    baud: int
    compact: bool = False
    """The sequential engine, for FPGAs that are too small for the parallel core."""
    buffer_items: int = BUFFER_ITEMS
    """Of the link's requests and replies."""
    slots: int = MAX_SLOTS
    """Requests that may be in flight."""

    @property
    def identity(self) -> dict[str, int]:
        return identity(self.structure) | {name: getattr(self, name) for name in BUILD_FACTS}

    @property
    def counters(self) -> dict[str, str]:
        return {} if self.compact else COUNTERS

    @property
    def windows(self) -> dict[Window, Block]:
        """All that the bus reaches."""
        return blocks(self.structure) | {
            Window.IDENTITY: Block(1, len(self.identity) + len(self.counters), WORD_BITS, ""),
            Window.REGISTERS: REGISTERS,
        }
