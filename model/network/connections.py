"""From a step's spikes to each neuron's drive: the sum of the weights that they pass."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.runtime import COUNT, INDEX, SPIKES, Layer
from trispike.model.network.synapse import weight_of


@compiled
def gather(layer: Layer, spikes: NDArray[np.int64]) -> None:
    """Sums a step's spikes into `layer.drive`. While the layer learns, lists their `sources`."""
    connection, status = layer.shape.connection, layer.status[0]
    layer.drive[:] = 0
    layer.read_counts[:] = 0
    status["source_count"] = 0
    slots = len(layer.recent)
    if slots:
        _remember(layer, spikes)
    for tap in range(connection.taps):
        arriving = spikes
        if slots:
            delay = connection.delay_steps + tap * connection.tap_steps
            slot = (status["slot"] - delay) % slots
            arriving = layer.recent[slot][: layer.recent_sizes[slot]]
        if connection.is_dense:
            _dense(layer, arriving, tap * connection.patch)
        else:
            _convolve(layer, arriving, tap * connection.patch)
    first_recurrent = connection.taps * connection.patch
    for neuron in range(connection.recurrent):
        count = layer.neurons[SPIKES, neuron]
        if count:
            arrive(layer, 0, first_recurrent + neuron, count)
    add_to_weight_sum(layer)


@compiled
def add_to_weight_sum(layer: Layer) -> None:
    """Keeps a total of the weights that are read, on which a device's energy depends."""
    if len(layer.cells):
        total = 0
        for neuron in range(len(layer.drive)):
            total += layer.drive[neuron]
        layer.status[0]["weight_sum"] += total


@compiled
def arrive(layer: Layer, position: int, source: int, count: int) -> None:
    """Spikes pass the synapses from one source to the neurons of one position."""
    shape, status = layer.shape, layer.status[0]
    states = layer.weights[source]
    drive = layer.drive[position * shape.kernels :]
    if shape.synapse.spare_bits:
        weights = layer.own_weights[source]
        for kernel in range(shape.kernels):
            drive[kernel] += np.int32(count) * np.int32(weights[kernel])
        if shape.synapse.has_noise:
            layer.read_counts[position] += count
    else:
        for kernel in range(shape.kernels):
            drive[kernel] += np.int32(count) * np.int32(weight_of(shape.synapse, states[kernel]))
    status["operations"] += count * shape.kernels
    if position == status["position"]:
        _note_source(layer, source)


@compiled
def count_of(spikes: NDArray[np.int64], row: int) -> int:
    return spikes[row, COUNT] if spikes.shape[1] > COUNT else 1


@compiled
def _note_source(layer: Layer, source: int) -> None:
    status = layer.status[0]
    if status["is_learning"]:
        layer.sources[status["source_count"]] = source
        status["source_count"] += 1


@compiled
def _remember(layer: Layer, spikes: NDArray[np.int64]) -> None:
    """Puts this step's spikes into the ring from which the delay taps read."""
    status = layer.status[0]
    slot = status["slot"] = (status["slot"] + 1) % len(layer.recent)
    layer.recent_sizes[slot] = len(spikes)
    for row in range(len(spikes)):
        layer.recent[slot, row, INDEX] = spikes[row, INDEX]
        layer.recent[slot, row, COUNT] = count_of(spikes, row)


@compiled
def _dense(layer: Layer, spikes: NDArray[np.int64], first: int) -> None:
    shape, drive, rows = layer.shape, layer.drive, layer.weights[first:]
    # Adding four spikes' weights at a time halves the traffic to `drive`.
    is_plain = shape.connection.most_count == 1 and not shape.synapse.spare_bits
    grouped = len(spikes) - len(spikes) % 4 if is_plain else 0
    for k in range(0, grouped, 4):
        a, b = rows[spikes[k, INDEX]], rows[spikes[k + 1, INDEX]]
        c, d = rows[spikes[k + 2, INDEX]], rows[spikes[k + 3, INDEX]]
        for n in range(shape.kernels):
            two = weight_of(shape.synapse, a[n]) + weight_of(shape.synapse, b[n])
            drive[n] += two + weight_of(shape.synapse, c[n]) + weight_of(shape.synapse, d[n])
    layer.status[0]["operations"] += grouped * shape.kernels
    for k in range(grouped):
        _note_source(layer, first + spikes[k, INDEX])
    for k in range(grouped, len(spikes)):
        arrive(layer, 0, first + spikes[k, INDEX], count_of(spikes, k))


@compiled
def _convolve(layer: Layer, spikes: NDArray[np.int64], first: int) -> None:
    """Each spike goes to every position whose kernel covers it."""
    connection = layer.shape.connection
    grid, down, across = connection.grid, connection.down, connection.across
    for k in range(len(spikes)):
        pixel, channel = divmod(spikes[k, INDEX], grid.channels)
        y, x = divmod(pixel, grid.width)
        y, x = y + down.padding, x + across.padding
        first_row = max(0, (y - down.kernel) // down.stride + 1)
        first_column = max(0, (x - across.kernel) // across.stride + 1)
        for row in range(first_row, min(down.positions, y // down.stride + 1)):
            for column in range(first_column, min(across.positions, x // across.stride + 1)):
                within = (y - row * down.stride) * across.kernel + x - column * across.stride
                source = first + within * grid.channels + channel
                arrive(layer, row * across.positions + column, source, count_of(spikes, k))
