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
UNIT_WORTH = 0.03  # a further unit must save this share of the layer's time


def lane_choices(design: Design, structure: Structure) -> Iterator[tuple[Lanes, ...]]:
    """From the fastest to the smallest. What the design sets is in all of them."""
    settings = [layer.hardware for layer in hidden_layers(design)]
    most = MOST_ARRAY_LANES if design.array else MOST_CHOSEN_LANES
    arrivals, earlier = arrivals_per_update(design, structure), None
    while most:
        hidden = []
        for layer, given in zip(structure.hidden, settings, strict=True):
            share, work = _share(structure, layer, most), arrivals[layer.number]
            with naming_layer(design, layer.number):
                hidden.append(_lanes(layer, given, share, work))
        choice = (*hidden, _readout_lanes(structure, most))
        if choice != earlier:
            yield choice
        earlier, most = choice, most * 3 // 4


def _share(structure: Structure, layer: LayerShape, most: int) -> int:
    """A layer's part of the lanes. What the small ones do not need goes to the large ones."""
    sizes = sorted(each.kernels for each in structure.hidden)
    for place, size in enumerate(sizes):
        even_share = most // (len(sizes) - place)
        if size >= even_share:
            return max(1, min(even_share, layer.kernels))
        most -= size
    return layer.kernels


def _lanes(layer: LayerShape, given: HardwareSection, most: int, arrivals: float) -> Lanes:
    if given.lanes and given.units and given.lanes % given.units:
        raise InputError(
            f"hardware.units = {given.units} does not divide hardware.lanes = {given.lanes}"
        )
    # The fewest lanes that need no more rows.
    rows = -(-layer.kernels // most)
    count = min(given.lanes, layer.kernels) if given.lanes else -(-layer.kernels // rows)
    unit_counts = [min(given.units, count)] if given.units else range(1, MOST_UNITS + 1)
    choices = [Lanes(-(-count // units) * units, units) for units in unit_counts]
    if given.lanes and not given.units:
        choices = [choice for choice in choices if choice.accumulators == count]
    return min(
        choices,
        key=lambda each: update_cycles(layer, each, arrivals) * (1 + UNIT_WORTH * each.units),
    )


def _readout_lanes(structure: Structure, most: int) -> Lanes:
    """One is enough behind a single winner, which brings one spike a step."""
    layer, before = structure.readout, structure.hidden[-1:]
    if before and before[0].neuron.winner_takes_all and before[0].live_positions == 1:
        return Lanes()
    rows = -(-layer.kernels // min(most, MOST_READOUT_LANES))
    return Lanes(-(-layer.kernels // rows))
