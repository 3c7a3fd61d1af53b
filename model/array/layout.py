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
LEVEL_BITS = 4  # the top bits of a pixel, which set the rate of its spike train
LEADERS = 3  # the neurons with the most charge, which choose the class
NEURONS_PER_LEADER = 16  # among few neurons, the runners-up only mislead
LEAST_BUFFER_WORDS = 64


@dataclass(frozen=True)
class Layout:
    """Where everything lies for one array and one network.

    A *tile* is a block of the network's weights that is as large as the array. The regions are:

    given:    the numbers of the operation, by `Given`
    keys:     a check word for each key that the bitstream was built with
    scratch:  the compiled program's variables and constants
    names:    each class's name, as the camera reports it
    dark:     each column's reading with no row driven
    flat:     each cell's gain from the flat field
    reading:  each cell's reading in the last scan, less the dark one
    target:   each cell's target in write-verify; a negative one leaves the cell alone
    error:    each cell's last miss in write-verify, or in a frame what the light added
    gain:     each cell's pulse width for a step of error, or in a frame its pixel
    status:   whether each cell was off target in the last two verdicts
    buffer:   a list of steps with its readings, or a batch of images
    carried:  the network of a bitstream that starts by itself
    """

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
            regions[name] = range(start, start + size)
            start += size
        if start + LEAST_BUFFER_WORDS > end:
            raise InputError(f"array.memory_words must be at least {start + LEAST_BUFFER_WORDS}")
        # A carried network is read once, at the start, and so may lie over the others.
        return regions | {"buffer": range(start, end), "carried": range(regions["dark"].start, end)}

    @property
    def groups(self) -> int:
        """How many groups the inputs fall into, of which each fills the array's rows."""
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
        """How many images fit the buffer."""
        return len(self.regions["buffer"]) // self.record_words
