"""The convolutional layer: the dense layer's neurons as kernels that slide over the image.

A kernel learns from a patch exactly as a dense neuron learns from a whole image. To classify,
each position adds up its spikes of all steps, and its strongest kernel wins it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.layer import Layer, add_weights, strongest
from trispike.model.network.samples import NO_EVENTS, Events
from trispike.model.plan.structure import ConvShape


def spike_raster(shape: ConvShape, events: Events) -> NDArray[np.bool_]:
    """[step, row, column * channels + channel]"""
    raster = np.zeros((shape.steps, shape.pixels), np.bool_)
    raster[events.inputs[:, 0], events.inputs[:, 1]] = True
    return raster.reshape(shape.steps, shape.height, -1)


def learning_patches(layer: Layer, raster: NDArray[np.bool_]) -> Iterator[Events]:
    """One position in `patch_mask + 1` learns; the sample's number says which.

    Each position has steps of its own, and so random numbers of its own.
    """
    shape, mask = layer.structure.conv, layer.registers.patch_mask
    for position in range(layer.sample & mask, shape.positions, mask + 1):
        top, left = (shape.stride * index for index in divmod(position, shape.columns))
        columns = slice(left * shape.channels, (left + shape.kernel) * shape.channels)
        spikes = np.argwhere(raster[:, top : top + shape.kernel, columns].reshape(shape.steps, -1))
        if len(spikes):
            spikes[:, 0] += position * shape.steps
            yield Events(np.ascontiguousarray(spikes), NO_EVENTS)


def winners(layer: Layer, raster: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Rows of (position, feature, margin). A feature is one kernel within one pooling cell."""
    shape = layer.structure.conv
    found = np.empty((shape.positions, 3), np.int64)
    count = _scan(layer, raster.sum(axis=0), shape.rows, shape.columns, found)
    return found[:count]


@compiled
def _scan(
    layer: Layer, counts: NDArray[np.int64], rows: int, columns: int, found: NDArray[np.int64]
) -> int:
    structure, shape, count = layer.structure, layer.structure.conv, 0
    span = shape.kernel * shape.channels
    for position in range(rows * columns):
        row, column = divmod(position, columns)
        top, left, is_lit = row * shape.stride, column * shape.stride * shape.channels, False
        layer.drive[:] = 0
        for source in range(structure.inputs):
            spikes = counts[top + source // span, left + source % span]
            if spikes:
                add_weights(layer, source, spikes)
                is_lit = True
        if not is_lit:
            continue
        for kernel in range(structure.neurons):
            layer.potential[kernel] = (
                np.int64(layer.drive[kernel]) << structure.neuron.fraction_bits
            )
        winner, margin = strongest(layer)
        if margin > 0:
            cell = row // shape.pool * (columns // shape.pool) + column // shape.pool
            found[count, 0], found[count, 1] = position, cell * structure.neurons + winner
            found[count, 2] = margin
            count += 1
    return count
