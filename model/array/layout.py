"""The controller's memory: 32-bit words in named regions."""

import math
from dataclasses import dataclass
from functools import cached_property

from trispike.model.array.circuit import Circuit
from trispike.model.array.ports import Given
from trispike.model.array.section import ArraySection
from trispike.model.plan.structure import Structure
from trispike.support.errors import InputError

SCRATCH_WORDS = 96  # the compiled program's variables and constants
LEVEL_BITS = 4  # of a pixel that becomes a spike train
LEADERS = 3  # the neurons with the most charge, which choose the class
NEURONS_PER_LEADER = 16  # among few neurons, the runners-up only mislead
LEAST_BUFFER_WORDS = 64


@dataclass(frozen=True)
class Layout:
    section: ArraySection
    structure: Structure

    def __post_init__(self) -> None:
        if not (self.structure.is_basic and self.structure.hidden):
            raise InputError(
                "an array takes images, and one dense layer of plain neurons that learns; "
                "leave out [conv], [connection], and any current, bias, fatigue or list"
            )

    @cached_property
    def circuit(self) -> Circuit:
        return Circuit(self.section)

    @cached_property
    def regions(self) -> dict[str, range]:
        cells, end = self.section.cell_count, self.section.memory_words
        sizes = {
            "given": len(Given),
            "keys": len(self.circuit.fixed_keys),
            "scratch": SCRATCH_WORDS,
            "names": self.structure.classes,
            "dark": self.section.columns,
            **dict.fromkeys(("flat", "reading", "target", "error", "gain", "status"), cells),
        }
        regions, start = {}, 0
        for name, size in sizes.items():
            regions[name], start = range(start, start + size), start + size
        if start + LEAST_BUFFER_WORDS > end:
            raise InputError(f"array.memory_words must be at least {start + LEAST_BUFFER_WORDS}")
        # A carried network is read once, at the start, and so may lie over the others.
        return regions | {"buffer": range(start, end), "carried": range(regions["dark"].start, end)}

    @property
    def groups(self) -> int:
        """Tiles along the inputs."""
        return math.ceil(self.structure.inputs / self.section.rows)

    @property
    def tiles(self) -> int:
        return self.groups * math.ceil(self.structure.first.kernels / self.section.columns)

    @property
    def leaders(self) -> int:
        return max(1, min(LEADERS, self.structure.first.kernels // NEURONS_PER_LEADER))

    @property
    def record_words(self) -> int:
        """An image in a batch: its levels, a word for each group; its charges; its leaders."""
        return self.groups + self.section.columns + self.leaders

    @property
    def batch(self) -> int:
        return len(self.regions["buffer"]) // self.record_words
