"""All that fixes the Verilog: the network's structure, and how a board builds it."""

from typing import NamedTuple

from trispike.model.registers import BUILD_FACTS, identity
from trispike.model.structure import Structure


class Target(NamedTuple):
    structure: Structure
    lanes: int
    clock_hz: int
    baud: int
    compact: bool = False
    """The sequential engine, for FPGAs that are too small for the parallel core."""
    buffer_items: int = 1024
    """Of the link's requests and replies."""

    @property
    def identity(self) -> dict[str, int]:
        return identity(self.structure) | {name: getattr(self, name) for name in BUILD_FACTS}
