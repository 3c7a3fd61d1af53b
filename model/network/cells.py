"""On a device, each synapse is a cell with its own weight, its own steps and its own pace.

All three follow from the cell's random word, a function of its place and the seed. The low bits
choose its kind, and the high half says whether it is stuck.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, in_layer, random_words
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

KIND_MASK = (1 << KIND_BITS) - 1
CURVE_KIND_MASK = (1 << CURVE_KIND_BITS) - 1
STUCK_MASK = (1 << STUCK_BITS) - 1
GAIN_MASK = (1 << GAIN_BITS) - 1


def cell_words(plan: LayerPlan, purpose: Purpose = Purpose.CELL) -> NDArray[np.int64]:
    """Each cell's random word, as [source, kernel]."""
    shape = plan.shape
    sources, kernels = np.arange(shape.connection.sources), np.arange(shape.kernels)
    own_purpose = in_layer(shape.number, purpose.value)
    return random_words(plan.registers.cell_seed, own_purpose, 0, sources, kernels)


@compiled
def own_weight(
    shape: SynapseShape, registers: Registers, lines: NDArray[np.int64], cell: int, state: int
) -> int:
    """The cell's conductance less the nominal lowest or, if it is signed, the nominal middle.

    `cell` is its random word. `lines` has each kind's gain in the low bits, and its offset above.
    """
    stuck_draw = cell >> STUCK_BITS
    is_off = stuck_draw < registers.stuck_off
    is_on = STUCK_MASK - stuck_draw < registers.stuck_on
    if is_off or is_on:
        level = 0 if is_off else (1 << shape.weight_bits) - 1
        zero_level = 1 << (shape.weight_bits - 1) if shape.signed else 0
        return (level - zero_level) << shape.fraction_bits

    line = lines[cell & KIND_MASK]
    gain = line & GAIN_MASK
    offset = int(np.int64(np.int16(line >> GAIN_BITS)))
    shift = GAIN_FRACTION_BITS - shape.fraction_bits
    half = 1 << (shift - 1)
    scaled = (level_of(shape, state) * gain + half) >> shift
    read_bits = shape.weight_bits + shape.fraction_bits + shape.spare_bits
    limit = 1 << (read_bits - 1)
    return min(max(scaled + offset, -limit), limit - 1)


@compiled
def own_ratio(
    shape: SynapseShape, ratios: NDArray[np.int64], cell: int, state: int, nudge: int
) -> int:
    """The cell's step over the nominal one. `ratios` is [kind, up, segment], flattened.

    A segment is a part of the range: the one in which the channel that the nudge moves now is.
    """
    up = int(nudge > 0)
    row = ((cell & CURVE_KIND_MASK) << 1) | up
    if not shape.channels:  # without curves there are no segments
        return ratios[row]
    bits = shape.weight_bits
    top = (1 << bits) - 1
    level = state >> bits if shape.channels == 2 and not up else state & top
    segment_bits = min(bits, SEGMENT_BITS)
    segment = level >> (bits - segment_bits)
    return ratios[(row << segment_bits) | segment]


@compiled
def own_pace(paces: NDArray[np.int64], cell: int) -> int:
    """How much faster time passes for this cell than for the nominal one."""
    return paces[cell & CURVE_KIND_MASK]


def read_weights(plan: LayerPlan, states: NDArray[np.uint16]) -> NDArray[np.int64]:
    """What the neurons get from these states, without noise, in 2**-`fraction_bits` levels."""
    shape = plan.shape.synapse
    if not shape.spare_bits:
        return weights_of(shape, states)
    weights = np.empty(states.size, np.int64)
    flat_states = states.astype(np.int64).ravel()
    _fill(weights, shape, plan.registers, plan.tables.lines, cell_words(plan).ravel(), flat_states)
    return weights.reshape(states.shape)


def weights_in_ranges(plan: LayerPlan, states: NDArray[np.uint16]) -> NDArray[np.float64]:
    """What `read_weights` gives, in the design's unit of weight ranges."""
    shape = plan.shape.synapse
    return read_weights(plan, states) / float(1 << (shape.weight_bits + shape.fraction_bits))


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
