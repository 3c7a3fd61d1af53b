"""Each synapse of a device is a cell of its own: its weight, its steps and its pace.

All three follow from the cell's random word, a function of its place and the seed. The low bits
choose its kind, and the high half says whether it is stuck.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.random import LAYER_SHIFT, Purpose, random_words
from trispike.model.network.synapse import level_of, weights_of
from trispike.model.plan.registers import LayerPlan, Registers
from trispike.model.plan.structure import (
    CURVE_KIND_BITS,
    GAIN_BITS,
    GAIN_FRACTION_BITS,
    KIND_BITS,
    SEGMENT_BITS,
    STUCK_BITS,
    SynapseShape,
)


def cell_words(plan: LayerPlan, purpose: Purpose = Purpose.CELL) -> NDArray[np.int64]:
    """[source, kernel]"""
    shape = plan.shape
    sources, kernels = np.arange(shape.connection.sources), np.arange(shape.kernels)
    in_layer = shape.number << LAYER_SHIFT | purpose
    return random_words(plan.registers.cell_seed, in_layer, 0, sources, kernels)


@compiled
def own_weight(
    shape: SynapseShape, registers: Registers, lines: NDArray[np.int64], cell: int, state: int
) -> int:
    """Its conductance less the nominal lowest; or, with a sign, less the nominal middle."""
    luck, top = cell >> STUCK_BITS, (1 << shape.weight_bits) - 1
    is_off, is_on = luck < registers.stuck_off, (1 << STUCK_BITS) - 1 - luck < registers.stuck_on
    if is_off or is_on:
        centre = 1 << shape.weight_bits - 1 if shape.signed else 0
        return (0 if is_off else top) - centre << shape.fraction_bits

    line = lines[cell & (1 << KIND_BITS) - 1]
    gain, offset = line & (1 << GAIN_BITS) - 1, int(np.int64(np.int16(line >> GAIN_BITS)))
    shift = GAIN_FRACTION_BITS - shape.fraction_bits
    weight = (level_of(shape, state) * gain + (1 << shift - 1) >> shift) + offset
    limit = 1 << shape.weight_bits + shape.fraction_bits + shape.spare_bits - 1
    return min(max(weight, -limit), limit - 1)


@compiled
def own_ratio(
    shape: SynapseShape, ratios: NDArray[np.int64], cell: int, state: int, nudge: int
) -> int:
    """Its step over the nominal one, from the level of the channel that the nudge moves."""
    up = int(nudge > 0)
    place = (cell & (1 << CURVE_KIND_BITS) - 1) << 1 | up
    if not shape.channels:
        return ratios[place]
    bits, segment_bits = shape.weight_bits, min(shape.weight_bits, SEGMENT_BITS)
    level = state >> bits if shape.channels == 2 and not up else state & (1 << bits) - 1
    return ratios[place << segment_bits | level >> bits - segment_bits]


@compiled
def own_pace(paces: NDArray[np.int64], cell: int) -> int:
    """How much faster than the nominal cell's its time passes."""
    return paces[cell & (1 << CURVE_KIND_BITS) - 1]


def read_weights(plan: LayerPlan, states: NDArray[np.uint16]) -> NDArray[np.int64]:
    """What the neurons get from these states, without noise, in 2**-`fraction_bits` levels."""
    shape = plan.shape.synapse
    if not shape.spare_bits:
        return weights_of(shape, states)
    weights, flat_states = np.empty(states.size, np.int64), states.astype(np.int64).ravel()
    _fill(weights, shape, plan.registers, plan.tables.lines, cell_words(plan).ravel(), flat_states)
    return weights.reshape(states.shape)


def weights_in_ranges(plan: LayerPlan, states: NDArray[np.uint16]) -> NDArray[np.float64]:
    """The same in the design's unit."""
    shape = plan.shape.synapse
    return read_weights(plan, states) / float(1 << shape.weight_bits + shape.fraction_bits)


@compiled
def _fill(
    weights: NDArray[np.int64],
    shape: SynapseShape,
    registers: Registers,
    lines: NDArray[np.int64],
    cells: NDArray[np.int64],
    states: NDArray[np.int64],
) -> None:
    for place in range(len(weights)):
        weights[place] = own_weight(shape, registers, lines, cells[place], states[place])
