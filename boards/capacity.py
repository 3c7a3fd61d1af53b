"""Estimates what a design needs of a board, so that one too large is refused before synthesis."""

import bisect
import math
from collections.abc import Callable

from trispike.boards.board import Board, Resources
from trispike.hdl.compact.layout import array_words, check_supported
from trispike.hdl.network.patches.pooling import BACKLOG
from trispike.hdl.network.queue import STEPS_AHEAD
from trispike.hdl.network.rule import history_bits
from trispike.hdl.target import Target
from trispike.model.plan.registers import WORD_BITS, Window, blocks
from trispike.model.plan.structure import PIXEL_BITS, STEP_BITS, index_bits
from trispike.support.errors import InputError

BLOCK_RAM_SHAPES = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))
LUTS_WORTH_A_BLOCK_RAM = 192  # Yosys builds smaller memories from LUTs
# Rounded up from builds of the presets.
SHARED_LUTS = 10_000
SHARED_MULTIPLIERS, PLAIN_MULTIPLIERS = 40, 28  # the second for narrow, ideal synapses
LUTS_PER_POTENTIAL_BIT = 10
COMPACT_ENGINE = Resources(block_rams=16, multipliers=4, luts=2200)
NAMES = ("block RAMs", "multipliers", "LUTs", "bytes of SPRAM")


def _lut_ram(depth: int, bits: int) -> int:
    return math.ceil(depth / 16) * math.ceil(bits / 4) * 6


def block_rams(depth: int, bits: int) -> int:
    count = min(math.ceil(depth / d) * math.ceil(bits / b) for d, b in BLOCK_RAM_SHAPES)
    return count if _lut_ram(depth, bits) > count * LUTS_WORTH_A_BLOCK_RAM else 0


def weight_block_rams(target: Target) -> int:
    structure, lanes = target.structure, target.lanes
    rows = math.ceil(structure.neurons / lanes)
    in_a_lane = block_rams(rows * structure.inputs, structure.synapse.state_bits)
    return 0 if target.compact else lanes * in_a_lane


def estimate(target: Target) -> Resources:
    structure, lanes = target.structure, target.lanes
    if target.compact:
        return COMPACT_ENGINE._replace(spram_bytes=4 * sum(array_words(structure).values()))
    inputs, neurons, neuron = structure.inputs, structure.neurons, structure.neuron
    rows, potential_bits = math.ceil(neurons / lanes), structure.potential_limit.bit_length()
    in_a_lane = [
        (rows * inputs, structure.synapse.state_bits),
        (rows, potential_bits),
        (rows, neuron.threshold_bits),
        (rows * neuron.refractory, STEP_BITS + 1),
    ]
    memories = [
        *in_a_lane * lanes,
        *(
            (b.rows * b.columns, b.bits)
            for w, b in blocks(structure).items()
            if w != Window.WEIGHTS
        ),
        *[(target.slots * target.buffer_items, WORD_BITS)] * 2,
        (structure.pixels, PIXEL_BITS + index_bits(structure.pixels)),
        (STEPS_AHEAD << index_bits(inputs), index_bits(inputs)),
        *[(neurons, index_bits(neurons))] * 2,
        (neurons or inputs, index_bits(neurons or inputs) + STEP_BITS),
        *((count, history_bits(structure)) for count in (inputs, neurons)),
    ]
    if structure.is_conv:
        features, feature_bits = structure.features, index_bits(structure.features)
        memories += [(features, feature_bits), (features, feature_bits + STEP_BITS)]
        memories += [(structure.pixels, 1)] * structure.conv.steps + [(BACKLOG, WORD_BITS)]
    logic_bits = potential_bits * (1 + neuron.leaky) + STEP_BITS * neuron.refractory
    is_plain = (
        structure.synapse.weight_bits <= 4
        and structure.readout.weight_bits <= 8
        and structure.rule.trace_bits <= 17
        and not (structure.synapse.channels or structure.readout.channels)
    )
    return Resources(
        block_rams=sum(block_rams(*shape) for shape in memories),
        multipliers=(PLAIN_MULTIPLIERS if is_plain else SHARED_MULTIPLIERS)
        + lanes * neuron.leaky * math.ceil(potential_bits / 17),
        luts=SHARED_LUTS
        + lanes * LUTS_PER_POTENTIAL_BIT * logic_bits
        + sum(_lut_ram(*shape) for shape in memories if not block_rams(*shape)),
    )


def fits(target: Target, board: Board) -> bool:
    return all(need <= have for need, have in zip(estimate(target), board.available, strict=True))


def check_fits(target: Target, board: Board) -> None:
    if target.compact:
        check_supported(target.structure)
    if fits(target, board):
        return
    structure = target.structure

    def largest(key: str, start: int, changed: Callable[[int], Target]) -> list[str]:
        value = bisect.bisect(range(1, start), False, key=lambda n: not fits(changed(n), board))
        return [f"{key} = {value}"] if value else []

    def with_neurons(neurons: int) -> Target:
        return target._replace(structure=structure._replace(neurons=neurons))

    def with_bits(bits: int) -> Target:
        synapse = structure.synapse._replace(weight_bits=bits)
        return target._replace(structure=structure._replace(synapse=synapse))

    remedies = [
        *largest("network.neurons", structure.neurons, with_neurons),
        *largest("synapse.weight_bits", structure.synapse.weight_bits, with_bits),
        *largest("hardware.lanes", target.lanes, lambda lanes: target._replace(lanes=lanes)),
    ] or ["fewer network.inputs and shorter tables"]
    shortages = [
        f"{need} {name} of {have}"
        for name, need, have in zip(NAMES, estimate(target), board.available, strict=True)
        if need > have
    ]
    raise InputError(
        f"the design is too large for the {board.name}: it needs about {' and '.join(shortages)}. "
        f"It would fit with {', or with '.join(remedies)}"
    )
