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
FAST_ENOUGH = 0.8  # of the slowest layer's time
BUSIEST = 20  # a layer gives up lanes only if it would keep pace with this many times the spikes
UNIT_WORTH, LANE_WORTH = 0.035, 0.002  # one more must save this share of the layer's time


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
    arrivals, options = arrivals_per_update(design, structure), {}
    for layer, own in zip(structure.hidden, hidden_layers(design), strict=True):
        with naming_layer(design, layer.number):
            options[layer] = _candidates(layer, own.hardware, _share(structure, layer, most))

    def cycles(layer: LayerShape, lanes: Lanes, busier: float = 1) -> float:
        return update_cycles(layer, lanes, busier * arrivals[layer.number])

    fastest = [min(cycles(layer, each) for each in lanes) for layer, lanes in options.items()]
    pace = max(fastest, default=0)

    def best(layer: LayerShape) -> Lanes:
        def price(lanes: Lanes) -> float:
            size = 1 + UNIT_WORTH * lanes.units + LANE_WORTH * lanes.accumulators
            return size * max(cycles(layer, lanes), FAST_ENOUGH * pace)

        usual_rows = options[layer][0].rows(layer)
        safe = [
            each
            for each in options[layer]
            if each.rows(layer) <= usual_rows or cycles(layer, each, BUSIEST) <= pace
        ]
        return min(safe, key=price)

    return [best(layer) for layer in structure.hidden]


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
