"""Chooses how much of each layer works at once."""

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

LUTS_A_LANE = 200  # of the chip; with more lanes than that, it does not route in reasonable time
MOST_ARRAY_LANES = 4  # a device array sets the pace, so that more would gain nothing
MOST_PATCH_LANES = 96  # each has tables of its own
MOST_READOUT_LANES = 16
MOST_UNITS, MOST_LEARNERS, MOST_DRAWERS = 32, 4, 4
MOST_LANES_A_UNIT = 36  # they share their control, which could not reach more within a cycle
LANES_A_LEARNER, SOURCES_A_LEARNER = 32, 128  # with fewer, another learner is not worth its size
SPARE_SHARE = 0.08  # of the lanes may be added, so that the units divide them
WEIGHTS_SHARE = 0.85  # of the block RAMs, at most
LEAST_FIELD_BITS = 4  # that an SPRAM can write
FAST_ENOUGH = 0.8  # of the slowest layer's time
BUSIEST = 20  # a layer gives up lanes only if it would keep pace with this many times the spikes
# One more must save this share of the layer's time.
UNIT_WORTH, LANE_WORTH, BLOCK_WORTH = 0.02, 0.001, 0.01


def lane_choices(design: Design, structure: Structure, board: Board) -> Iterator[tuple[Lanes, ...]]:
    """From the fastest to the smallest. What the design sets is in all of them."""
    most = MOST_ARRAY_LANES if design.array else board.available.luts // LUTS_A_LANE
    earlier = set()
    while most:
        for most_learners in (MOST_LEARNERS, 1):
            hidden = _hidden_lanes(design, structure, board, most, most_learners)
            choice = (*hidden, _readout_lanes(structure, board, most))
            may_fit = share_of_blocks(structure, choice, board) <= WEIGHTS_SHARE or most == 1
            if may_fit and choice not in earlier:
                earlier.add(choice)
                yield choice
        most = most * 3 // 4


def folded_lanes(design: Design, structure: Structure) -> tuple[Lanes, ...]:
    """As many as one word of an SPRAM feeds."""
    for own in (design, *hidden_layers(design)):
        for key in ("lanes", "units", "learners", "drawers"):
            if getattr(own.hardware, key):
                raise InputError(f"a folded core has no choice of hardware.{key}; leave it out")
    hidden = []
    for layer in structure.hidden:
        field_bits = max(LEAST_FIELD_BITS, 1 << (layer.synapse.state_bits - 1).bit_length())
        packed = SINGLE_PORT_BITS // field_bits
        hidden.append(Lanes(packed, packed=packed, is_folded=True))
    return (*hidden, Lanes(is_folded=True))


def share_of_blocks(structure: Structure, lanes: tuple[Lanes, ...], board: Board) -> float:
    """That the weights take."""
    layers = zip(structure.layers, lanes, strict=True)
    return sum(weight_blocks(*each, board) for each in layers) / board.available.block_rams


def drawers_for(design: Design, structure: Structure, lanes: tuple[Lanes, ...]) -> int:
    """Enough to keep ahead of the first layer. A small design has one."""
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
    design: Design, structure: Structure, board: Board, most: int, most_learners: int
) -> list[Lanes]:
    """The layers work at the same time, so none need be much faster than the slowest."""
    arrivals, options = arrivals_per_update(design, structure), {}
    for layer, own in zip(structure.hidden, hidden_layers(design), strict=True):
        share = _share(structure, layer, most)
        with naming_layer(design, layer.number):
            options[layer] = list(_candidates(layer, own.hardware, board, share, most_learners))

    def cycles(layer: LayerShape, lanes: Lanes, busier: float = 1) -> float:
        return update_cycles(layer, lanes, busier * arrivals[layer.number])

    fastest = [min(cycles(layer, each) for each in lanes) for layer, lanes in options.items()]
    pace = max(fastest, default=0)

    def best(layer: LayerShape) -> Lanes:
        def price(lanes: Lanes) -> float:
            size = 1 + UNIT_WORTH * lanes.units + LANE_WORTH * lanes.accumulators
            size += BLOCK_WORTH * weight_blocks(layer, lanes, board)
            return size * max(cycles(layer, lanes), FAST_ENOUGH * pace)

        usual_rows = options[layer][0].rows(layer)
        safe = [
            each
            for each in options[layer]
            if each.rows(layer) <= usual_rows or cycles(layer, each, BUSIEST) <= pace
        ]
        room = WEIGHTS_SHARE * board.available.block_rams
        fitting = [each for each in safe if weight_blocks(layer, each, board) <= room]
        return min(fitting or safe, key=price)

    return [best(layer) for layer in structure.hidden]


def _share(structure: Structure, layer: LayerShape, most: int) -> int:
    """A layer's part of the lanes. What the small ones do not need goes to the large ones."""
    if layer.is_patches:
        most = min(most, MOST_PATCH_LANES)
    sizes = sorted(each.kernels for each in structure.hidden)
    for place, size in enumerate(sizes):
        even_share = most // (len(sizes) - place)
        if size >= even_share:
            return max(1, min(even_share, layer.kernels))
        most -= size
    return layer.kernels


def _candidates(
    layer: LayerShape, given: HardwareSection, board: Board, most: int, most_learners: int
) -> Iterator[Lanes]:
    if given.lanes and given.units and given.lanes % given.units:
        raise InputError(
            f"hardware.units = {given.units} does not divide hardware.lanes = {given.lanes}"
        )
    # The fewest lanes that need no more rows than `most` do, or a half of them, and so on.
    row_counts = (-(-layer.kernels // (most >> halvings)) for halvings in range(most.bit_length()))
    counts = [-(-layer.kernels // rows) for rows in row_counts]
    if given.lanes:
        counts = [min(given.lanes, layer.kernels)]
    if layer.is_gated and (given.learners or 1) > 1:
        raise InputError(
            'a layer with rule.gate = "error" has one learner; leave out hardware.learners'
        )
    for count in counts:
        learners = given.learners or _learners(layer, count, 1 if layer.is_gated else most_learners)
        most_units = min(MOST_UNITS, count)
        chosen = range(1 if given.lanes else -(-count // MOST_LANES_A_UNIT), most_units + 1)
        for units in [min(given.units, layer.kernels)] if given.units else chosen:
            spare = -count % units
            if given.units or spare <= (0 if given.lanes else SPARE_SHARE * count):
                lanes = Lanes(count + spare, units, learners if layer.learns else 1)
                yield lanes._replace(packed=packed_for(layer, lanes, board))


def _learners(layer: LayerShape, lanes: int, most: int) -> int:
    # Many patches learn in a sample, and a second learner spares each the measuring of its squares.
    by_sources = 2 if layer.is_patches else layer.connection.sources // SOURCES_A_LEARNER
    worth = min(most, lanes // LANES_A_LEARNER, by_sources)
    return 1 << max(1, worth).bit_length() - 1


def _readout_lanes(structure: Structure, board: Board, most: int) -> Lanes:
    """One is enough behind a single winner, which brings one spike a step."""
    layer, before = structure.readout, structure.hidden[-1:]
    if before and before[0].neuron.winner_takes_all and before[0].connection.positions == 1:
        return Lanes()
    rows = -(-layer.kernels // min(most, MOST_READOUT_LANES))
    lanes = Lanes(-(-layer.kernels // rows))
    return lanes._replace(packed=packed_for(layer, lanes, board))
