"""Pooling: a kernel's spikes in a block of positions, a *pooling cell*, become one output."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.runtime import COUNT, INDEX, STEP
from trispike.model.plan.structure import Axis, LayerShape


def pooled(shape: LayerShape, spikes: NDArray[np.int64]) -> NDArray[np.int64]:
    """From a list of the neurons' spikes to one of the outputs', both in ascending order."""
    if shape.pool_area == 1:
        return spikes
    counts = np.zeros(shape.output.size, np.int64)
    out = np.empty_like(spikes)
    down, across = shape.connection.down, shape.connection.across
    listed = pool(down, across, shape.kernels, spikes, counts, out)
    return out[:listed]


@compiled
def output_of(down: Axis, across: Axis, kernels: int, neuron: int) -> int:
    """The output that a neuron's spikes go to, or -1 if its position is in no whole cell."""
    position, kernel = divmod(neuron, kernels)
    row, column = divmod(position, across.positions)
    cell_row, cell_column = row // down.pool, column // across.pool
    cells_down, cells_across = down.positions // down.pool, across.positions // across.pool
    if cell_row >= cells_down or cell_column >= cells_across:
        return -1
    return (cell_row * cells_across + cell_column) * kernels + kernel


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
    """Lists the outputs' spikes in `out`, and returns how many. `counts` is scratch, all zero."""
    listed = 0
    for row in range(len(spikes)):
        step = spikes[row, STEP]
        output = output_of(down, across, kernels, spikes[row, INDEX])
        if output >= 0:
            counts[output] += spikes[row, COUNT]
        if row + 1 < len(spikes) and spikes[row + 1, STEP] == step:
            continue  # this step has more spikes
        for output in range(len(counts)):
            if counts[output]:
                out[listed, STEP], out[listed, INDEX] = step, output
                out[listed, COUNT] = counts[output]
                counts[output] = 0
                listed += 1
    return listed
