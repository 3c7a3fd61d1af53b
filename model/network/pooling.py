"""Pooling: the spikes of one kernel within a cell of positions become one output's count."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.runtime import COUNT, INDEX, STEP
from trispike.model.plan.structure import Axis, LayerShape


def pooled(shape: LayerShape, spikes: NDArray[np.int64]) -> NDArray[np.int64]:
    """From a list of the neurons' spikes to one of the outputs', both in ascending order."""
    if shape.pool_area == 1:
        return spikes
    counts, out = np.zeros(shape.output.size, np.int64), np.empty_like(spikes)
    connection = shape.connection
    return out[: pool(connection.down, connection.across, shape.kernels, spikes, counts, out)]


@compiled
def output_of(down: Axis, across: Axis, kernels: int, neuron: int) -> int:
    """-1 for a neuron at a position that fills no cell."""
    position, kernel = divmod(neuron, kernels)
    row, column = divmod(position, across.positions)
    row, column, cells_across = (
        row // down.pool,
        column // across.pool,
        across.positions // across.pool,
    )
    if row >= down.positions // down.pool or column >= cells_across:
        return -1
    return (row * cells_across + column) * kernels + kernel


@of_fixed_types
@compiled
def pool(
    down: Axis,
    across: Axis,
    kernels: int,
    spikes: NDArray[np.int64],
    counts: NDArray[np.int64],
    out: NDArray[np.int64],
) -> int:
    listed = 0
    for row in range(len(spikes)):
        step, output = spikes[row, STEP], output_of(down, across, kernels, spikes[row, INDEX])
        if output >= 0:
            counts[output] += spikes[row, COUNT]
        if row + 1 < len(spikes) and spikes[row + 1, STEP] == step:
            continue
        for output in range(len(counts)):
            if counts[output]:
                out[listed, STEP], out[listed, INDEX] = step, output
                out[listed, COUNT], counts[output] = counts[output], 0
                listed += 1
    return listed
