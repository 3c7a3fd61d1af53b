"""The synapse: (state, request, random word) to a new state, and a state to a weight.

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
    REQUEST_FRACTION_BITS,
    SPREAD_BITS,
    SynapseShape,
)


@compiled
def weight_of(shape: SynapseShape, state: int) -> int:
    level = np.int32(state)
    if shape.channels == 2:
        level = np.int32(
            ((level & (1 << shape.weight_bits) - 1) + (level >> shape.weight_bits)) >> 1
        )
    return int(level) - (1 << shape.weight_bits - 1 if shape.signed else 0)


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
    request: int,
    random: int,
) -> int:
    """Rounding is stochastic, so that requests far below one level still add up."""
    top = (1 << shape.weight_bits) - 1
    dither = random & (1 << REQUEST_FRACTION_BITS) - 1
    if shape.channels == 0:
        return min(max(state + (request + dither >> REQUEST_FRACTION_BITS), 0), top)

    # A device takes whole bursts of pulses.
    size = min(abs(request), (1 << shape.weight_bits + REQUEST_FRACTION_BITS) - 1)
    bursts = (size * registers.bursts_per_range >> shape.weight_bits) + dither
    bursts = min(bursts >> REQUEST_FRACTION_BITS, (1 << BURST_BITS) - 1)
    up = int(request > 0)
    noise = random >> 16
    if shape.channels == 1:
        return _pulsed(shape, registers, deltas, state, up, bursts, noise)

    rising, falling = state & top, state >> shape.weight_bits
    if up:
        rising = _pulsed(shape, registers, deltas, rising, up, bursts, noise)
    else:
        falling = _pulsed(shape, registers, deltas, falling, up, bursts, noise)
    if registers.refresh and bursts and (rising == top or falling == 0):
        # Both channels go back to their start, and one is programmed to restore the sum.
        total = rising + falling
        rising, falling = max(total - top, 0), min(total, top)
    return rising | falling << shape.weight_bits


@compiled
def _pulsed(
    shape: SynapseShape,
    registers: Registers,
    deltas: NDArray[np.int64],
    level: int,
    up: int,
    bursts: int,
    noise: int,
) -> int:
    delta = deltas[(up << BURST_BITS | bursts) << shape.weight_bits | level]
    # Cycle-to-cycle variation: a factor that is uniform around one.
    uniform = 2 * (noise >> DELTA_FRACTION_BITS) + 1 - (1 << SPREAD_BITS)
    factor = (1 << 2 * SPREAD_BITS) + uniform * registers.cycle_spread
    dither = noise & (1 << DELTA_FRACTION_BITS) - 1
    levels = (delta * factor >> 2 * SPREAD_BITS) + dither >> DELTA_FRACTION_BITS
    return min(level + levels, (1 << shape.weight_bits) - 1) if up else max(level - levels, 0)
