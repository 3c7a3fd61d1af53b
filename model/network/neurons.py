"""A neuron's equations. Each term is a loop of its own, which a layer without it skips.

current   = current * its decay + drive + bias
potential = potential * its decay + current
it fires if potential > threshold + fatigue + adaptation
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled, viewing
from trispike.model.network.noise import add_noise
from trispike.model.network.runtime import (
    CURRENT,
    DEAF_STEPS,
    FATIGUE,
    PEAK,
    POTENTIAL,
    SPIKES,
    Layer,
)
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, Reset

NO_FLOOR = -(1 << 62)  # below every potential


@compiled
def integrate(layer: Layer, position: int, elapsed: int) -> None:
    """Takes the neurons of one position through `elapsed` steps, the last with their drive."""
    neuron, tables = layer.shape.neuron, layer.tables
    potential = of_position(layer, POTENTIAL, position)
    current = of_position(layer, CURRENT, position)
    drive = layer.drive[position * len(potential) :]
    top = (1 << neuron.potential_bits) - 1
    shift = neuron.fraction_bits - layer.shape.synapse.fraction_bits  # from a weight to a potential
    if layer.shape.synapse.has_noise:
        add_noise(layer, position, layer.status[0]["step"], position)

    if neuron.has_current:
        _decay(current, _table_at(layer, tables.current_decays, position))
        for k in range(len(current)):
            current[k] += np.int64(drive[k]) << shift
    else:
        for k in range(len(current)):
            current[k] = np.int64(drive[k]) << shift
    if neuron.has_bias:
        biases = _table_at(layer, tables.biases, position)
        for k in range(len(current)):
            current[k] += biases[k]
    if neuron.has_current:
        saturate(layer, current, top)

    if not neuron.keeps_potential:
        potential[:] = 0
    elif neuron.has_leak:
        _decay(potential, _table_at(layer, tables.potential_decays, position))
    elif neuron.leak_steps:
        kept = tables.leak[min(elapsed, neuron.leak_steps - 1)]
        for k in range(len(potential)):
            potential[k] = (potential[k] * kept) >> DECAY_BITS
    if neuron.reset == Reset.SUBTRACT_LATE.value:
        spikes = of_position(layer, SPIKES, position)
        for k in range(len(potential)):
            potential[k] -= spikes[k] * threshold_of(layer, position, k)
    # However long it is inhibited, a neuron that fires sinks no further than any threshold is high.
    floor = -(1 << neuron.threshold_bits) if neuron.fires else NO_FLOOR
    for k in range(len(potential)):
        potential[k] = max(potential[k] + current[k], floor)
    if neuron.is_clocked:
        saturate(layer, potential, top)

    if neuron.refractory_bits:
        deaf_steps = of_position(layer, DEAF_STEPS, position)
        for k in range(len(potential)):
            deaf_steps[k] = max(deaf_steps[k] - elapsed, 0)
            potential[k] = 0 if deaf_steps[k] else potential[k]
    if neuron.has_fatigue:
        fatigue = of_position(layer, FATIGUE, position)
        _decay(fatigue, _table_at(layer, tables.fatigue_decays, position))
    if layer.status[0]["is_watched"]:
        peaks = of_position(layer, PEAK, position)
        for k in range(len(potential)):
            peaks[k] = potential[k]


@compiled
def measure_excess(layer: Layer, position: int, excess: NDArray[np.int64]) -> None:
    """How far each neuron of a position is above the point at which it fires."""
    neuron, potential = layer.shape.neuron, of_position(layer, POTENTIAL, position)
    threshold = _common_threshold(layer)
    for k in range(len(potential)):
        excess[k] = potential[k] - threshold
    if neuron.has_thresholds:
        _subtract(excess, _table_at(layer, layer.tables.thresholds, position))
    if neuron.has_fatigue:
        _subtract(excess, of_position(layer, FATIGUE, position))
    if layer.status[0]["is_learning"] or layer.registers.adapt_in_inference:
        shift = ADAPTATION_BITS - neuron.threshold_bits
        for k in range(len(potential)):
            excess[k] -= np.int64(layer.adaptation[k]) >> shift


@compiled
def spikes_of(layer: Layer, position: int, kernel: int, excess: int) -> int:
    """A neuron spikes once for being above its threshold, and once for each whole one beyond."""
    threshold = threshold_of(layer, position, kernel)
    count = 1
    while count < layer.shape.neuron.most_spikes and excess > count * threshold:
        count += 1
    return count


@compiled
def fire(layer: Layer, position: int, kernel: int, count: int) -> None:
    """Resets a neuron that has spiked `count` times, makes it refractory, and tires it."""
    shape, registers, state = layer.shape.neuron, layer.registers, layer.neurons
    neuron = position * layer.shape.kernels + kernel
    if shape.reset == Reset.ZERO.value:
        state[POTENTIAL, neuron] = 0
    elif shape.reset == Reset.SUBTRACT.value:
        state[POTENTIAL, neuron] -= count * threshold_of(layer, position, kernel)
    state[DEAF_STEPS, neuron] = registers.deaf_steps
    raised = state[FATIGUE, neuron] + registers.fatigue_rise
    state[FATIGUE, neuron] = min(raised, (1 << shape.threshold_bits) - 1)


@compiled
def threshold_of(layer: Layer, position: int, kernel: int) -> int:
    if not layer.shape.neuron.has_thresholds:
        return _common_threshold(layer)
    return _common_threshold(layer) + _table_at(layer, layer.tables.thresholds, position)[kernel]


@viewing
def of_position(layer: Layer, quantity: int, position: int) -> NDArray[np.int64]:
    first = position * layer.shape.kernels
    return layer.neurons[quantity][first : first + layer.shape.kernels]


@compiled
def saturate(layer: Layer, values: NDArray[np.int64], top: int) -> None:
    """Clips signed values to their range. If any was beyond it, sets the layer's `is_saturated`."""
    is_beyond = False
    for k in range(len(values)):
        held = min(max(values[k], -top - 1), top)
        is_beyond |= held != values[k]
        values[k] = held
    layer.status[0]["is_saturated"] |= is_beyond


@compiled
def _common_threshold(layer: Layer) -> int:
    registers, is_learning = layer.registers, layer.status[0]["is_learning"]
    return registers.learning_threshold if is_learning else registers.inference_threshold


@viewing
def _table_at(layer: Layer, table: NDArray[np.int64], position: int) -> NDArray[np.int64]:
    """A position's part of a table that has an item for each kernel or for each neuron."""
    first = position * layer.shape.kernels if layer.shape.neuron.differs_by_position else 0
    return table[first:]


@compiled
def _decay(values: NDArray[np.int64], kept: NDArray[np.int64]) -> None:
    for k in range(len(values)):
        values[k] = (values[k] * kept[k]) >> DECAY_BITS


@compiled
def _subtract(values: NDArray[np.int64], by: NDArray[np.int64]) -> None:
    for k in range(len(values)):
        values[k] -= by[k]
