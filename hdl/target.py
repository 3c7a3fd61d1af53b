"""All that fixes the Verilog: the network's structure, and how a board builds it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Interface
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.plan.bounded import bounded
from trispike.model.plan.memory_map import (
    COUNTERS,
    Block,
    Memory,
    Zone,
    identity,
    memory_map,
)
from trispike.model.plan.protocol import BUFFER_ITEMS, MAX_SLOTS
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import LayerShape, Structure

MOST_GATHERED_LANES = 8  # with more lanes than these, a core `is_spread`


class Lanes(NamedTuple):
    """How much of a layer works at once. No result depends on it.

    Kernel k is added up in row k // accumulators, and updated by unit k % units.
    """

    accumulators: int = 1
    """The lanes: adders that each sum the weights of one neuron at a time."""
    units: int = 1
    """Neurons that are updated at once. A divisor of `accumulators`."""
    learners: int = 1
    """Synapses that the rule changes at once. A power of two."""
    packed: int = 1
    """Lanes that share a memory. A power of two."""
    is_folded: bool = False
    """For a very small chip: the weights have one port, and learning takes a synapse at a time."""

    @property
    def per_unit(self) -> int:
        return self.accumulators // self.units

    @property
    def clustered(self) -> int:
        """Lanes whose weights are spread over the same `learners` memories."""
        return self.learners * self.packed

    def lines(self, layer: LayerShape) -> int:
        """The cycles that the learners need to pass over all of a kernel's sources."""
        return -(-layer.connection.sources // self.learners)

    def rows(self, layer: LayerShape) -> int:
        """The cycles that the accumulators need to add one spike to all kernels."""
        return -(-layer.kernels // self.accumulators)

    def groups(self, layer: LayerShape) -> int:
        """The cycles that the units need to update all kernels."""
        return -(-layer.kernels // self.units)


@dataclass(unsafe_hash=True)
class Carried:
    """A network that is in the core from the start. Its digest stands for it in every cache."""

    items: Mapping[str, NDArray[np.uint32]] = field(compare=False, repr=False)
    """All that a host would write, by its name in the memory map."""
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        content = b"".join(each.tobytes() for each in self.items.values())
        self.digest = hashlib.sha256(content).hexdigest()


class Target(NamedTuple):
    structure: Structure
    lanes: tuple[Lanes, ...]
    """One entry for each layer."""
    clock_hz: int
    baud: int
    compact: bool = False
    """The sequential engine, for FPGAs that are too small for the generated core."""
    buffer_items: int = BUFFER_ITEMS
    """The size of the serial link's buffer for one request, and of that for one reply."""
    slots: int = MAX_SLOTS
    """Requests that may be unanswered on the serial link."""
    drawers: int = 1
    """Pixels that the encoder draws at once. A power of two."""
    address: IPv4Interface | None = None
    """The board's address, with its subnet, if its link is Ethernet."""
    most_steps: int = 0
    """The longest sample that the hardware takes, or 0 if it is built for any length."""
    carried: Carried | None = None

    @property
    def built(self) -> Structure:
        """The structure with the widths that the hardware has."""
        return bounded(self.structure, self.most_steps) if self.most_steps else self.structure

    @property
    def is_folded(self) -> bool:
        return self.lanes[0].is_folded

    @property
    def preloads(self) -> bool:
        """The next image is loaded, two pixels a cycle, while this one runs."""
        return self.drawers > 1

    @property
    def overlaps(self) -> bool:
        """An image that does not learn may begin before one like it has been answered.

        A clocked network could not say which of the two had saturated, and read noise needs each
        one's number until its end.
        """
        return self.preloads and not (self.structure.is_clocked or self.structure.has_noise)

    @property
    def is_spread(self) -> bool:
        """Its lanes' memories cover so much of a chip that streams between blocks need relays."""
        return sum(each.accumulators for each in self.lanes) > MOST_GATHERED_LANES

    @property
    def identity(self) -> dict[str, int]:
        """The words that a host reads at address 0, by name and in their order."""
        facts = {"lanes": self.lanes[0].accumulators, "clock_hz": self.clock_hz}
        facts |= {"is_sequential": int(self.compact), "most_steps": self.most_steps}
        return identity(self.structure) | facts | {"has_counters": int(bool(self.counters))}

    @property
    def counters(self) -> dict[str, str]:
        return {} if self.compact or self.is_folded else COUNTERS

    @property
    def memories(self) -> dict[str, Memory]:
        """Everything that the host's bus reaches, by name."""
        facts = Block(1, len(self.identity) + len(self.counters), WORD_BITS, "Identity")
        own = Memory("identity", Zone.IDENTITY.base, facts)
        return {own.name: own} | memory_map(self.structure)
