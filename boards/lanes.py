"""Chooses how much of each layer works at once."""

import math
from collections.abc import Iterator

from trispike.boards.board import Board
from trispike.boards.cycles import arrivals_per_update, lit_pixels, update_cycles
from trispike.boards.memories import packed_for, weight_blocks
from trispike.hdl.lib.memory import SINGLE_PORT_BITS
from trispike.hdl.target import MOST_GATHERED_LANES, Lanes
from trispike.model.design.keys import Design, HardwareSection
from trispike.model.design.layers import hidden_layers, naming_layer
from trispike.model.plan.structure import LayerShape, Structure
from trispike.support.errors import InputError

LUTS_PER_LANE = 200  # of the chip; with more lanes than that, it does not route in reasonable time
MOST_ARRAY_LANES = 4  # a device array sets the pace, so that more would gain nothing
MOST_PATCH_LANES = 96  # each has tables of its own
MOST_READOUT_LANES = 16
MOST_UNITS = 32
MOST_LEARNERS = 4
MOST_DRAWERS = 4
MOST_LANES_PER_UNIT = 36  # they share their control, which could not reach more within a cycle
# With fewer lanes or sources than these for each, another learner is not worth its size.
LANES_PER_LEARNER = 32
SOURCES_PER_LEARNER = 128
SPARE_SHARE = 0.08  # of the lanes may be added, so that the units divide them
WEIGHTS_SHARE = 0.85  # of the block RAMs may hold weights
LEAST_FIELD_BITS = 4  # the narrowest part of its word that an SPRAM can write
FAST_ENOUGH = 0.8  # of the slowest layer's time; a layer gains nothing by taking less
BUSIEST = 20  # a layer gives up lanes only if it would keep pace with this many times the spikes
# One more unit, lane or block RAM must save this share of the layer's time.
UNIT_WORTH = 0.02
LANE_WORTH = 0.001
BLOCK_WORTH = 0.01


def lane_choices(design: Design, structure: Structure, board: Board) -> Iterator[tuple[Lanes, ...]]:
    """Lanes for every layer, from the fastest choice to the smallest.

    Every choice keeps the lanes, units and learners that the design sets itself.
    """
    budget = MOST_ARRAY_LANES if design.array else board.available.luts // LUTS_PER_LANE
    earlier = set()
    while budget:
        for most_learners in (MOST_LEARNERS, 1):
            hidden = _hidden_lanes(design, structure, board, budget, most_learners)
            choice = (*hidden, _readout_lanes(structure, board, budget))
            may_fit = share_of_blocks(structure, choice, board) <= WEIGHTS_SHARE
            is_last_resort = budget == 1
            if (may_fit or is_last_resort) and choice not in earlier:
                earlier.add(choice)
                yield choice
        budget = budget * 3 // 4


def folded_lanes(design: Design, structure: Structure) -> tuple[Lanes, ...]:
    """The folded core has a lane for each weight in one word of an SPRAM."""
    for own in (design, *hidden_layers(design)):
        for key in ("lanes", "units", "learners", "drawers"):
            if getattr(own.hardware, key):
                raise InputError(f"a folded core has no choice of hardware.{key}; leave it out")
    hidden = []
    for layer in structure.hidden:
        next_power_of_two = 1 << (layer.synapse.state_bits - 1).bit_length()
        field_bits = max(LEAST_FIELD_BITS, next_power_of_two)
        packed = SINGLE_PORT_BITS // field_bits
        hidden.append(Lanes(packed, packed=packed, is_folded=True))
    return (*hidden, Lanes(is_folded=True))


def share_of_blocks(structure: Structure, lanes: tuple[Lanes, ...], board: Board) -> float:
    """The share of the board's block RAMs that the weights take."""
    layers = zip(structure.layers, lanes, strict=True)
    return sum(weight_blocks(*each, board) for each in layers) / board.available.block_rams


def drawers_for(design: Design, structure: Structure, lanes: tuple[Lanes, ...]) -> int:
    """How many pixels the encoder must draw at once, to keep ahead of the first layer."""
    if design.hardware.drawers:
        if not structure.has_encoder:
            raise InputError('hardware.drawers is for images, and encoder.kind is "spikes"')
        return design.hardware.drawers
    if not structure.has_encoder or sum(each.accumulators for each in lanes) <= MOST_GATHERED_LANES:
        return 1
    arrivals = arrivals_per_update(design, structure)[0]
    step_cycles = update_cycles(structure.first, lanes[0], arrivals)
    return 2 if lit_pixels(structure) / 2 <= step_cycles else MOST_DRAWERS


def _hidden_lanes(
    design: Design, structure: Structure, board: Board, budget: int, most_learners: int
) -> list[Lanes]:
    """Shares about `budget` lanes among the hidden layers, and picks each layer's best shape.

    The layers work at the same time, so none need be much faster than the slowest.
    """
    arrivals = arrivals_per_update(design, structure)
    options = {}
    for layer, own in zip(structure.hidden, hidden_layers(design), strict=True):
        share = _share_of_budget(structure, layer, budget)
        with naming_layer(design, layer.number):
            options[layer] = list(_candidates(layer, own.hardware, board, share, most_learners))

    def cycles(layer: LayerShape, lanes: Lanes, busier: float = 1) -> float:
        return update_cycles(layer, lanes, busier * arrivals[layer.number])

    def least_cycles(layer: LayerShape) -> float:
        return min(cycles(layer, lanes) for lanes in options[layer])

    pace_cycles = max(map(least_cycles, options), default=0)

    def best(layer: LayerShape) -> Lanes:
        def price(lanes: Lanes) -> float:
            size = 1 + UNIT_WORTH * lanes.units + LANE_WORTH * lanes.accumulators
            size += BLOCK_WORTH * weight_blocks(layer, lanes, board)
            return size * max(cycles(layer, lanes), FAST_ENOUGH * pace_cycles)

        fewest_rows = options[layer][0].rows(layer)
        keeping_pace = [
            lanes
            for lanes in options[layer]
            if lanes.rows(layer) <= fewest_rows or cycles(layer, lanes, BUSIEST) <= pace_cycles
        ]
        most_blocks = WEIGHTS_SHARE * board.available.block_rams
        fitting = [
            lanes for lanes in keeping_pace if weight_blocks(layer, lanes, board) <= most_blocks
        ]
        return min(fitting or keeping_pace, key=price)

    return [best(layer) for layer in structure.hidden]


def _share_of_budget(structure: Structure, layer: LayerShape, budget: int) -> int:
    """The most lanes that a layer may have. What small layers do not need goes to large ones."""
    if layer.is_patches:
        budget = min(budget, MOST_PATCH_LANES)
    sizes = sorted(each.kernels for each in structure.hidden)
    for served, size in enumerate(sizes):
        even_share = budget // (len(sizes) - served)
        if size >= even_share:
            return max(1, min(even_share, layer.kernels))
        budget -= size
    return layer.kernels


def _candidates(
    layer: LayerShape, given: HardwareSection, board: Board, most_lanes: int, most_learners: int
) -> Iterator[Lanes]:
    """The shapes that a layer could have, those with the most lanes first."""
    if given.lanes and given.units and given.lanes % given.units:
        raise InputError(
            f"hardware.units = {given.units} does not divide hardware.lanes = {given.lanes}"
        )
    if layer.is_gated:
        if (given.learners or 1) > 1:
            raise InputError(
                'a layer with rule.gate = "error" has one learner; leave out hardware.learners'
            )
        most_learners = 1

    for count in _lane_counts(layer, given, most_lanes):
        learners = 1
        if layer.learns:
            learners = given.learners or _learners(layer, count, most_learners)
        most_spare = 0 if given.lanes else SPARE_SHARE * count
        for units in _unit_counts(layer, given, count):
            spare = -count % units  # up to the next multiple of the units
            if given.units or spare <= most_spare:
                lanes = Lanes(count + spare, units, learners)
                yield lanes._replace(packed=packed_for(layer, lanes, board))


def _lane_counts(layer: LayerShape, given: HardwareSection, most_lanes: int) -> list[int]:
    """About `most_lanes`, then half as many, and so on down to one."""
    if given.lanes:
        return [min(given.lanes, layer.kernels)]
    limits = [most_lanes >> halvings for halvings in range(most_lanes.bit_length())]
    return [_fewest_lanes_as_fast(layer, limit) for limit in limits]


def _fewest_lanes_as_fast(layer: LayerShape, lanes: int) -> int:
    """The fewest lanes that cover the layer's neurons in as few rows as `lanes` do."""
    rows = math.ceil(layer.kernels / lanes)
    return math.ceil(layer.kernels / rows)


def _unit_counts(layer: LayerShape, given: HardwareSection, lanes: int) -> list[int]:
    if given.units:
        return [min(given.units, layer.kernels)]
    fewest = 1 if given.lanes else math.ceil(lanes / MOST_LANES_PER_UNIT)
    return list(range(fewest, min(MOST_UNITS, lanes) + 1))


def _learners(layer: LayerShape, lanes: int, most_learners: int) -> int:
    # Many patches learn in a sample, and a second learner spares each the measuring of its squares.
    by_sources = 2 if layer.is_patches else layer.connection.sources // SOURCES_PER_LEARNER
    worth_having = max(1, min(most_learners, lanes // LANES_PER_LEARNER, by_sources))
    return 1 << (worth_having.bit_length() - 1)  # rounded down to a power of two


def _readout_lanes(structure: Structure, board: Board, budget: int) -> Lanes:
    if structure.hidden:
        before = structure.hidden[-1]
        if before.neuron.winner_takes_all and before.connection.positions == 1:
            return Lanes()  # a single winner brings one spike a step, and one lane copes with that
    layer = structure.readout
    lanes = Lanes(_fewest_lanes_as_fast(layer, min(budget, MOST_READOUT_LANES)))
    return lanes._replace(packed=packed_for(layer, lanes, board))
