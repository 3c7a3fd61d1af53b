"""The synapse: (state, nudge, random word) to a new state, and a state to a weight.

An ideal synapse or a one-channel device holds a level. A two-channel device holds two: the
potentiation channel in the low bits and the depression channel above it.

Rounding is stochastic: a random fraction, the *dither*, is added before a number's own fraction
is cut off. One random word of 32 bits serves a whole update. Its lowest bits round the nudge, its
third byte rounds a device's step, and its top byte gives the spread from pulse to pulse.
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

NOMINAL = 1 << FACTOR_FRACTION_BITS  # a ratio of one
NUDGE_DITHER_MASK = (1 << NUDGE_FRACTION_BITS) - 1
DELTA_DITHER_MASK = (1 << DELTA_FRACTION_BITS) - 1
DELTA_DITHER_SHIFT = 16
SPREAD_SHIFT = DELTA_DITHER_SHIFT + DELTA_FRACTION_BITS
MAX_BURSTS = (1 << BURST_BITS) - 1


@compiled
def level_of(shape: SynapseShape, state: int) -> int:
    """The level of a two-channel device is the mean of its channels."""
    level = np.int32(state)  # narrow, so that the compiler works on many at once
    if shape.channels == 2:
        top = (1 << shape.weight_bits) - 1
        rising, falling = level & top, level >> shape.weight_bits
        level = np.int32((rising + falling) >> 1)
    return int(level)


@compiled
def weight_of(shape: SynapseShape, state: int) -> int:
    """The weight of a nominal cell. A signed weight is zero in the middle of the range."""
    zero_level = 1 << (shape.weight_bits - 1) if shape.signed else 0
    return level_of(shape, state) - zero_level


def states_of(shape: SynapseShape, levels: NDArray[np.int64]) -> NDArray[np.uint16]:
    """The states of freshly programmed synapses at these levels."""
    if shape.channels == 2:
        top = (1 << shape.weight_bits) - 1
        rising, falling = np.maximum(2 * levels - top, 0), np.minimum(2 * levels, top)
        levels = (falling << shape.weight_bits) | rising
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
    """The state after a nudge. Thanks to the dither, nudges far below one level still add up.

    `ratio` is the cell's own step over the nominal one.
    """
    if shape.channels:
        bursts = bursts_of(shape, registers, nudge, random)
        moved = pulsed(shape, registers, deltas, state, int(nudge > 0), bursts, random, ratio)
        return refreshed(shape, registers, moved) if bursts else moved
    if shape.has_own_steps:
        nudge = _varied(registers, nudge, ratio, random)
    dither = random & NUDGE_DITHER_MASK
    levels = (nudge + dither) >> NUDGE_FRACTION_BITS
    top = (1 << shape.weight_bits) - 1
    return min(max(state + levels, 0), top)


@compiled
def bursts_of(shape: SynapseShape, registers: Registers, nudge: int, random: int) -> int:
    """How many whole bursts of pulses a device gets for a nudge."""
    whole_range = 1 << (shape.weight_bits + NUDGE_FRACTION_BITS)
    size = min(abs(nudge), whole_range - 1)
    fine_bursts = (size * registers.bursts_per_range) >> shape.weight_bits
    dither = random & NUDGE_DITHER_MASK
    return min((fine_bursts + dither) >> NUDGE_FRACTION_BITS, MAX_BURSTS)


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
    """The state after so many bursts, which potentiate if `up` is 1 and depress if it is 0."""
    bits = shape.weight_bits
    top = (1 << bits) - 1
    channel_shift = bits if shape.channels == 2 and not up else 0
    level = (state >> channel_shift) & top

    row = (up << BURST_BITS) | bursts  # `deltas` is [up, bursts, level], flattened
    delta = _varied(registers, deltas[(row << bits) | level], ratio, random)
    dither = (random >> DELTA_DITHER_SHIFT) & DELTA_DITHER_MASK
    levels = (delta + dither) >> DELTA_FRACTION_BITS
    moved = min(level + levels, top) if up else max(level - levels, 0)
    return state + ((moved - level) << channel_shift)


@compiled
def refreshed(shape: SynapseShape, registers: Registers, state: int) -> int:
    """If a channel has run out, both go back to their start, and one restores the sum."""
    top = (1 << shape.weight_bits) - 1
    rising, falling = state & top, state >> shape.weight_bits
    if not (shape.channels == 2 and registers.refresh and (rising == top or falling == 0)):
        return state
    total = rising + falling
    new_rising, new_falling = max(total - top, 0), min(total, top)
    return (new_falling << shape.weight_bits) | new_rising


@compiled
def _varied(registers: Registers, step: int, ratio: int, random: int) -> int:
    """A step times the cell's own ratio, and times a random factor that is uniform around one."""
    own_step = (step * ratio) >> FACTOR_FRACTION_BITS
    uniform = 2 * (random >> SPREAD_SHIFT) + 1 - (1 << SPREAD_BITS)  # odd, and centred on zero
    fraction_bits = 2 * SPREAD_BITS
    factor = (1 << fraction_bits) + uniform * registers.cycle_spread
    return (own_step * factor) >> fraction_bits
