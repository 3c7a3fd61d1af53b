"""A core that starts with a network in it: its memories hold what a host would have written."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from amaranth.hdl import Fragment
from numpy.typing import NDArray

from trispike.hdl.lib.contents import fill
from trispike.hdl.lib.ports import Unit
from trispike.hdl.network.adaptation import Adaptation
from trispike.hdl.network.core import Core
from trispike.hdl.network.layer import Layer
from trispike.hdl.network.passes import Passes
from trispike.hdl.network.patches.contest import Contest
from trispike.hdl.network.units import NeuronUnits
from trispike.hdl.network.weights import Weights, addresses, row_size
from trispike.hdl.target import Lanes, Target
from trispike.model.plan.memory_map import LEARNT, layer_blocks, neuron_blocks
from trispike.model.plan.structure import ADAPTATION_BITS, LayerShape

Items = NDArray[np.int64]
Contents = Iterator[tuple[str, Items]]
"""The name of a memory within its block, and its items in the order of their addresses."""
# The rule keeps each slow table in the high bits of its fast table's memory.
SIDE_BY_SIDE = {"pre_fast": "pre_slow", "post_fast": "post_slow"}


class CarryingCore(Core):
    """It starts with a trained network, in its memories and as its registers' values at reset."""

    def elaborate(self, platform: Any) -> Any:
        core = Fragment.get(super().elaborate(platform), platform)
        _fill_within(core, self.target, self.target.built.first)
        return core


def _fill_within(fragment: Any, target: Target, layer: LayerShape) -> None:
    """Fills the memories of this fragment, which is part of `layer`, and of all within it.

    A block that is part of no layer, such as the encoder of signals, counts as the first layer's.
    """
    for block in fragment.origins or ():
        if isinstance(block, Layer):
            layer = block.layer
        if isinstance(block, Unit):
            for name, items in _contents(block, target, layer):
                fill(fragment, name, items)
    for inner, _, _ in fragment.subfragments:
        _fill_within(inner, target, layer)


def _contents(block: Unit, target: Target, layer: LayerShape) -> Contents:
    """The contents of every memory that such a block may have. `fill` skips those it lacks."""
    assert target.carried
    lanes = target.lanes[layer.number]
    loaded = {
        memory.field: target.carried.items[name].astype(np.int64)
        for name, memory in target.memories.items()
        if memory.layer == layer.number
    }
    if isinstance(block, Weights):
        yield from _weights(block.layer, lanes, loaded["weights"])
        return
    yield from _whole_tables(layer, lanes, loaded)
    if isinstance(block, NeuronUnits):
        for field in neuron_blocks(layer):
            yield from _dealt(field, loaded[field], lanes.units)
    if "adaptation" not in loaded:
        return
    adaptation = loaded["adaptation"]
    top_bits = adaptation >> max(0, ADAPTATION_BITS - layer.neuron.threshold_bits)
    if isinstance(block, Adaptation):
        banks = 1 << len(block.bank)
        yield "adaptation", adaptation[0, block.bank.value :: banks]
    elif isinstance(block, NeuronUnits):
        yield from _dealt("adaptation", top_bits, lanes.units)
    elif isinstance(block, Contest):
        handicaps = np.minimum(top_bits, (1 << block.potential_bits) - 1)
        yield from _dealt("adaptation", handicaps, lanes.accumulators)
    elif isinstance(block, Passes) and lanes.learners > 1:
        yield "squares", np.full(layer.kernels, -1)  # all ones: still to be measured


def _weights(layer: LayerShape, lanes: Lanes, weights: Items) -> Contents:
    """Laid out as `hdl.network.weights` describes."""
    source, kernel = np.indices(weights.shape)
    group, unit = np.divmod(kernel, lanes.units)
    row, slot = np.divmod(group, lanes.per_unit)
    cluster, within_cluster = np.divmod(slot, lanes.clustered)
    word, within_word = np.divmod(within_cluster, lanes.packed)
    memory = cluster * lanes.learners + (word + source) % lanes.learners
    address = (row * row_size(layer, lanes) + source) * lanes.packed + within_word

    memories = -(-lanes.per_unit // lanes.clustered) * lanes.learners
    items = np.zeros((memories, lanes.units, len(addresses(layer, lanes)) * lanes.packed), np.int64)
    items[memory, unit, address] = weights
    for number, of_unit in np.ndindex(memories, lanes.units):
        first_lane = number * lanes.packed * lanes.units + of_unit
        yield f"weights{first_lane}", items[number, of_unit]


def _whole_tables(layer: LayerShape, lanes: Lanes, loaded: dict[str, Items]) -> Contents:
    """The tables that are not divided among memories. Each learner may have a copy."""
    dealt_out = (*LEARNT, *neuron_blocks(layer))
    for field, block in layer_blocks(layer).items():
        if field in dealt_out:
            continue
        items = loaded[field].ravel()
        if SIDE_BY_SIDE.get(field, "") in loaded:
            slow_items = loaded[SIDE_BY_SIDE[field]].ravel()
            items = items | (slow_items << block.bits)
        yield field, items
        for copy in range(1, lanes.learners):
            yield f"{field}{copy}", items


def _dealt(field: str, table: Items, memories: int) -> Contents:
    """Deals a table [position, kernel] out, so that kernel k goes to memory k % `memories`."""
    padded = np.pad(table, ((0, 0), (0, -table.shape[1] % memories)))
    for number in range(memories):
        yield f"{field}{number}", padded[:, number::memories].ravel()
