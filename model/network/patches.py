"""A layer of patches: kernels that integrate a whole sample, with one winner at each position.

A kernel learns from a patch exactly as a dense neuron learns from a whole image. To classify,
each position adds up its spikes of all steps, and its strongest kernel wins it. One dense layer,
as large as a patch, serves every position in turn.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.competition import strongest
from trispike.model.network.connections import add_to_weight_sum, arrive
from trispike.model.network.jit import compiled
from trispike.model.network.neurons import measure_excess
from trispike.model.network.noise import add_noise
from trispike.model.network.pooling import output_of
from trispike.model.network.runtime import COUNT, INDEX, PEAK, POTENTIAL, SPIKES, STEP, Layer
from trispike.model.network.samples import Events
from trispike.model.plan.registers import LayerPlan
from trispike.model.plan.structure import LAST_STEP, Connection


def as_dense(plan: LayerPlan) -> LayerPlan:
    return plan._replace(shape=plan.shape.as_dense)


def spike_raster(connection: Connection, events: Events) -> NDArray[np.bool_]:
    """[step, row, column * channels + channel]"""
    raster = np.zeros((connection.patch_steps, connection.grid.size), np.bool_)
    raster[events.inputs[:, STEP], events.inputs[:, INDEX]] = True
    return raster.reshape(connection.patch_steps, connection.grid.height, -1)


def learning_patches(
    connection: Connection, raster: NDArray[np.bool_], sample: int, mask: int
) -> Iterator[NDArray[np.int64]]:
    """The spikes of each position that learns: one in `mask + 1`, chosen by the sample's number.

    Each position has steps of its own, and so random numbers of its own.
    """
    axis = connection.across  # patches are square
    channels, steps = connection.grid.channels, connection.patch_steps
    for position in range(sample & mask, connection.positions, mask + 1):
        row, column = divmod(position, axis.positions)
        top, left = row * axis.stride, column * axis.stride
        columns = slice(left * channels, (left + axis.kernel) * channels)
        spikes = np.argwhere(raster[:, top : top + axis.kernel, columns].reshape(steps, -1))
        if len(spikes):
            spikes[:, STEP] += position * steps
            yield np.ascontiguousarray(spikes)


def winners(layer: Layer, connection: Connection, events: Events) -> NDArray[np.int64]:
    """Each position's winner, as a list of spikes in which the positions stand for steps.

    Afterwards the layer's PEAK row has each kernel's potential, summed over the positions.
    """
    found = np.empty((connection.positions, COUNT + 1), np.int64)
    inputs = np.ascontiguousarray(events.inputs, np.int64)
    counts = np.empty(connection.grid.size, np.int64)
    listed = scan(layer, connection, inputs, counts, found)
    return found[:listed]


@compiled
def scan(
    layer: Layer,
    connection: Connection,
    inputs: NDArray[np.int64],
    counts: NDArray[np.int64],
    found: NDArray[np.int64],
) -> int:
    """Lists the winners in `found`, and returns how many. `counts` is scratch for each input."""
    counts[:] = 0
    for spike in range(len(inputs)):
        counts[inputs[spike, INDEX]] += 1
    row_size = connection.grid.width * connection.grid.channels
    down, across, kernels = connection.down, connection.across, layer.shape.kernels
    span = across.kernel * connection.grid.channels  # the inputs in one line of a patch
    listed = 0
    potential, peaks, excess = layer.neurons[POTENTIAL], layer.neurons[PEAK], layer.neurons[SPIKES]
    peaks[:] = 0
    for position in range(down.positions * across.positions):
        row, column = divmod(position, across.positions)
        top, left = row * down.stride, column * across.stride * connection.grid.channels
        layer.drive[:] = 0
        layer.read_counts[:] = 0
        is_lit = False
        for line in range(down.kernel):
            first = (top + line) * row_size + left
            for place, spikes in enumerate(counts[first : first + span]):
                if spikes:
                    arrive(layer, 0, line * span + place, spikes)
                    is_lit = True
        if not is_lit:
            continue
        add_to_weight_sum(layer)
        if layer.shape.synapse.has_noise:
            add_noise(layer, 0, LAST_STEP, position)  # in a step that no learning patch has
        floor = -(1 << layer.shape.neuron.threshold_bits)
        shift = layer.shape.neuron.fraction_bits - layer.shape.synapse.fraction_bits
        for k in range(kernels):
            potential[k] = max(np.int64(layer.drive[k]) << shift, floor)
            peaks[k] += potential[k]
        measure_excess(layer, 0, excess)
        winner = strongest(excess)
        if excess[winner] > 0:
            output = output_of(down, across, kernels, position * kernels + winner)
            found[listed, STEP], found[listed, INDEX], found[listed, COUNT] = position, output, 1
            listed += 1
    layer.status[0]["spikes"] += listed
    return listed
