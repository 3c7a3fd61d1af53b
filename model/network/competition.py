"""Who fires: every neuron that is above its threshold, or only the strongest of each position."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import neurons
from trispike.model.network.jit import compiled
from trispike.model.network.runtime import COUNT, INDEX, POTENTIAL, SPIKES, STEP, Layer


@compiled
def compete(
    layer: Layer, step: int, position: int, forced: NDArray[np.int64], out: NDArray[np.int64]
) -> int:
    """Fires the neurons of one position, and lists them in `out`. Returns how many."""
    has_winner = layer.shape.neuron.winner_takes_all
    # This row first holds each neuron's excess, which the last loop replaces by its spike count.
    spikes = neurons.of_position(layer, SPIKES, position)
    neurons.measure_excess(layer, position, spikes)
    first, last = 0, len(spikes)
    if has_winner and len(forced):  # the forced neurons take the winner's place
        spikes[:] = 0
    elif has_winner:
        winner = strongest(spikes)
        excess = spikes[winner]
        spikes[:] = 0
        spikes[winner] = excess
        first, last = winner, winner + 1
    for row in range(len(forced)):
        spikes[forced[row, INDEX]] = max(1, spikes[forced[row, INDEX]])

    listed = 0
    for kernel in range(first, last):
        if spikes[kernel] <= 0:
            spikes[kernel] = 0
            continue
        count = neurons.spikes_of(layer, position, kernel, spikes[kernel])
        spikes[kernel] = count
        neurons.fire(layer, position, kernel, count)
        out[listed, STEP] = step
        out[listed, INDEX] = position * len(spikes) + kernel
        out[listed, COUNT] = count
        layer.status[0]["spikes"] += count
        listed += 1
    if has_winner and listed:
        neurons.of_position(layer, POTENTIAL, position)[:] = 0
    return listed


@compiled
def strongest(excess: NDArray[np.int64]) -> int:
    """The neuron with the largest excess, the lowest on a tie. If none is above zero, neuron 0."""
    best = 0
    for k in range(len(excess)):
        best = max(best, excess[k])
    if not best:
        return 0
    for k in range(len(excess)):
        if excess[k] == best:
            return k
    return 0
