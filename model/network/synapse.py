"""The synapse: (state, nudge, random word) to a new state, and a state to a weight.

An ideal synapse or a one-channel device holds a level. A two-channel device holds two: the
potentiation channel in the low bits and the depression channel above it.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.plan.registers import Registers
from trispike.model.plan.structure import (
    BURST_BITS,
    DELTA_FRACTION_BITS,
    FACTOR_FRACTION_BITS,
    NUDGE_FRACTION_BITS,
    SPREAD_BITS,
    SynapseShape,
)

NOMINAL = 1 << FACTOR_FRACTION_BITS


@compiled
def level_of(shape: SynapseShape, state: int) -> int:
    level = np.int32(state)
    if shape.channels == 2:
        level = np.int32(
            ((level & (1 << shape.weight_bits) - 1) + (level >> shape.weight_bits)) >> 1
        )
    return int(level)


@compiled
def weight_of(shape: SynapseShape, state: int) -> int:
    """That of a nominal cell."""
    return level_of(shape, state) - (1 << shape.weight_bits - 1 if shape.signed else 0)


def states_of(shape: SynapseShape, levels: NDArray[np.int64]) -> NDArray[np.uint16]:
    """The states of freshly programmed synapses at these levels."""
    if shape.channels == 2:
        top = (1 << shape.weight_bits) - 1
        levels = np.maximum(2 * levels - top, 0) | np.minimum(2 * levels, top) << shape.weight_bits
    return levels.astype(np.uint16)


def weights_of(shape: SynapseShape, states: NDArray[np.integer]) -> NDArray[np.int64]:
    by_state = np.array([weight_of(shape, state) for state in range(1 << shape.state_bits)])
    return by_state[states]


@compiled
def updated(
    shape: SynapseShape,
    registers: Registers,
    deltas: NDArray[np.int64],
    state: int,
    nudge: int,
    random: int,
    ratio: int = NOMINAL,
) -> int:
    """Rounding is stochastic, so that nudges far below one level still add up.

    `ratio` is the cell's own step over the nominal one.
    """
    if shape.channels:
        bursts = bursts_of(shape, registers, nudge, random)
        moved = pulsed(shape, registers, deltas, state, int(nudge > 0), bursts, random, ratio)
        return refreshed(shape, registers, moved) if bursts else moved
    if shape.has_own_steps:
        nudge = _varied(registers, nudge, ratio, random)
    dither = random & (1 << NUDGE_FRACTION_BITS) - 1
    moved = state + (nudge + dither >> NUDGE_FRACTION_BITS)
    return min(max(moved, 0), (1 << shape.weight_bits) - 1)


@compiled
def bursts_of(shape: SynapseShape, registers: Registers, nudge: int, random: int) -> int:
    """A device takes whole bursts of pulses."""
    size = min(abs(nudge), (1 << shape.weight_bits + NUDGE_FRACTION_BITS) - 1)
    dither = random & (1 << NUDGE_FRACTION_BITS) - 1
    bursts = (size * registers.bursts_per_range >> shape.weight_bits) + dither
    return min(bursts >> NUDGE_FRACTION_BITS, (1 << BURST_BITS) - 1)


@compiled
def pulsed(
    shape: SynapseShape,
    registers: Registers,
    deltas: NDArray[np.int64],
    state: int,
    up: int,
    bursts: int,
    random: int,
    ratio: int,
) -> int:
    bits, top = shape.weight_bits, (1 << shape.weight_bits) - 1
    place = bits if shape.channels == 2 and not up else 0  # of the channel that moves
    level = state >> place & top
    delta = _varied(registers, deltas[(up << BURST_BITS | bursts) << bits | level], ratio, random)
    dither = random >> 16 & (1 << DELTA_FRACTION_BITS) - 1
    levels = delta + dither >> DELTA_FRACTION_BITS
    moved = min(level + levels, top) if up else max(level - levels, 0)
    return state + (moved - level << place)


@compiled
def refreshed(shape: SynapseShape, registers: Registers, state: int) -> int:
    """If a channel has run out, both go back to their start, and one restores the sum."""
    top = (1 << shape.weight_bits) - 1
    rising, falling = state & top, state >> shape.weight_bits
    if not (shape.channels == 2 and registers.refresh and (rising == top or falling == 0)):
        return state
    total = rising + falling
    return max(total - top, 0) | min(total, top) << shape.weight_bits


@compiled
def _varied(registers: Registers, step: int, ratio: int, random: int) -> int:
    """From cell to cell, and then from cycle to cycle, by a factor that is uniform around one."""
    uniform = 2 * (random >> 16 + DELTA_FRACTION_BITS) + 1 - (1 << SPREAD_BITS)
    factor = (1 << 2 * SPREAD_BITS) + uniform * registers.cycle_spread
    return (step * ratio >> FACTOR_FRACTION_BITS) * factor >> 2 * SPREAD_BITS
