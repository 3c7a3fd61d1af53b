"""Chooses how much of each layer works at once."""

from collections.abc import Iterator

from trispike.boards.cycles import arrivals_per_update, update_cycles
from trispike.hdl.target import Lanes
from trispike.model.design.keys import Design, HardwareSection
from trispike.model.design.layers import hidden_layers, naming_layer
from trispike.model.plan.structure import LayerShape, Structure
from trispike.support.errors import InputError

MOST_CHOSEN_LANES = 136  # of all the layers together; more do not place in reasonable time
MOST_ARRAY_LANES = 4  # a device array sets the pace, so that more would gain nothing
MOST_READOUT_LANES = 16
MOST_UNITS = 32
SPARE_SPEED = 0.3  # of the slowest layer's time, since the layers' activity is only guessed
UNIT_WORTH, LANE_WORTH = 0.03, 0.002  # one more must save this share of the layer's time


def lane_choices(design: Design, structure: Structure) -> Iterator[tuple[Lanes, ...]]:
    """From the fastest to the smallest. What the design sets is in all of them."""
    most = MOST_ARRAY_LANES if design.array else MOST_CHOSEN_LANES
    earlier = None
    while most:
        choice = (*_hidden_lanes(design, structure, most), _readout_lanes(structure, most))
        if choice != earlier:
            yield choice
        earlier, most = choice, most * 3 // 4


def _hidden_lanes(design: Design, structure: Structure, most: int) -> list[Lanes]:
    """The layers work at the same time, so none need be much faster than the slowest."""
    arrivals, options = arrivals_per_update(design, structure), []
    for layer, own in zip(structure.hidden, hidden_layers(design), strict=True):
        with naming_layer(design, layer.number):
            candidates = _candidates(layer, own.hardware, _share(structure, layer, most))
        steps = layer.connection.patch_steps or 1
        options.append(
            {
                each: update_cycles(layer, each, arrivals[layer.number]) / steps
                for each in candidates
            }
        )
    fast_enough = SPARE_SPEED * max((min(cycles.values()) for cycles in options), default=0)

    def best(cycles: dict[Lanes, float]) -> Lanes:
        def price(lanes: Lanes) -> float:
            size = 1 + UNIT_WORTH * lanes.units + LANE_WORTH * lanes.accumulators
            return size * max(cycles[lanes], fast_enough)

        return min(cycles, key=price)

    return [best(cycles) for cycles in options]


def _share(structure: Structure, layer: LayerShape, most: int) -> int:
    """A layer's part of the lanes. What the small ones do not need goes to the large ones."""
    sizes = sorted(each.kernels for each in structure.hidden)
    for place, size in enumerate(sizes):
        even_share = most // (len(sizes) - place)
        if size >= even_share:
            return max(1, min(even_share, layer.kernels))
        most -= size
    return layer.kernels


def _candidates(layer: LayerShape, given: HardwareSection, most: int) -> list[Lanes]:
    if given.lanes and given.units and given.lanes % given.units:
        raise InputError(
            f"hardware.units = {given.units} does not divide hardware.lanes = {given.lanes}"
        )
    # The fewest lanes that need no more rows than `most` do, or a half of them, and so on.
    row_counts = (-(-layer.kernels // (most >> halvings)) for halvings in range(most.bit_length()))
    counts = [-(-layer.kernels // rows) for rows in row_counts]
    if given.lanes:
        counts = [min(given.lanes, layer.kernels)]
    return [
        Lanes(-(-count // units) * units, units)
        for count in counts
        for units in (
            [min(given.units, layer.kernels)] if given.units else range(1, MOST_UNITS + 1)
        )
        if given.units or not (given.lanes and count % units)
    ]


def _readout_lanes(structure: Structure, most: int) -> Lanes:
    """One is enough behind a single winner, which brings one spike a step."""
    layer, before = structure.readout, structure.hidden[-1:]
    if before and before[0].neuron.winner_takes_all and before[0].live_positions == 1:
        return Lanes()
    rows = -(-layer.kernels // min(most, MOST_READOUT_LANES))
    return Lanes(-(-layer.kernels // rows))
