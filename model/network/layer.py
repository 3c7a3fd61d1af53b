"""The STDP layer: leaky integrate-and-fire neurons and the order within a time step.

Only steps that hold an event are visited. Nothing can fire in the others, and all decay is looked
up by the number of elapsed steps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import rule
from trispike.model.network.jit import compiled, of_fixed_types
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.samples import Events
from trispike.model.network.synapse import updated, weight_of
from trispike.model.plan.registers import Registers, Tables
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    DECAY_BITS,
    REQUEST_FRACTION_BITS,
    Structure,
)


class Layer(NamedTuple):
    """The layer during one sample. Only `weights` and `adaptation` outlast it."""

    structure: Structure
    registers: Registers
    tables: Tables
    weights: NDArray[np.uint16]
    adaptation: NDArray[np.uint32]
    sample: int
    learning: bool
    potential: NDArray[np.int64]
    drive: NDArray[np.int32]
    deaf_until: NDArray[np.int64]
    spike_counts: NDArray[np.int64]
    pre: NDArray[np.void]
    post: NDArray[np.void]
    previous_step: NDArray[np.int64]
    randoms: NDArray[np.uint32]
    """Room for those of one neuron's synapses: drawn together, they are drawn much faster."""

    @classmethod
    def at_rest(
        cls,
        structure: Structure,
        registers: Registers,
        tables: Tables,
        weights: NDArray[np.uint16],
        adaptation: NDArray[np.uint32],
        sample: int,
        learning: bool,
    ) -> "Layer":
        neurons = structure.neurons
        return cls(
            *(structure, registers, tables, weights, adaptation, sample, learning),
            potential=np.zeros(neurons, np.int64),
            drive=np.zeros(neurons, np.int32),
            deaf_until=np.zeros(neurons, np.int64),
            spike_counts=np.zeros(neurons, np.int64),
            pre=np.zeros(structure.inputs, rule.HISTORY),
            post=np.zeros(neurons, rule.HISTORY),
            previous_step=np.zeros(1, np.int64),
            randoms=np.empty(structure.inputs, np.uint32),
        )

    def decay_adaptation(self) -> None:
        """Once a sample, before it is learnt."""
        _decay(self.adaptation, self.registers.adaptation_decay)

    def run(self, events: Events) -> NDArray[np.int64]:
        """Returns rows of (step, neuron, margin); a forced spike's margin is 0."""
        room = np.empty((self.structure.neurons + 256, 3), np.int64)
        inputs, forced = (np.ascontiguousarray(rows, np.int64) for rows in events)
        inputs_done, forced_done, count = _run_steps(self, inputs, forced, room)
        spikes = [room[:count].copy()]
        while inputs_done < len(inputs) or forced_done < len(forced):
            inputs, forced = inputs[inputs_done:], forced[forced_done:]
            inputs_done, forced_done, count = _run_steps(self, inputs, forced, room)
            spikes.append(room[:count].copy())
        return np.concatenate(spikes) if len(spikes) > 1 else spikes[0]


@compiled
def _decay(adaptation: NDArray[np.uint32], share: int) -> None:
    for neuron in range(len(adaptation)):
        adaptation[neuron] -= (adaptation[neuron] >> DECAY_BITS) * share


@of_fixed_types
@compiled
def _run_steps(
    layer: Layer, inputs: NDArray[np.int64], forced: NDArray[np.int64], spikes: NDArray[np.int64]
) -> tuple[int, int, int]:
    """Runs until the events end or another step might not fit in `spikes`."""
    next_input = next_forced = count = 0
    while count + layer.structure.neurons <= len(spikes):
        if next_input < len(inputs):
            step = inputs[next_input, 0]
            if next_forced < len(forced):
                step = min(step, forced[next_forced, 0])
        elif next_forced < len(forced):
            step = forced[next_forced, 0]
        else:
            break
        first_input, first_forced = next_input, next_forced
        while next_input < len(inputs) and inputs[next_input, 0] == step:
            next_input += 1
        while next_forced < len(forced) and forced[next_forced, 0] == step:
            next_forced += 1
        count += _step(
            layer,
            step,
            inputs[first_input:next_input, 1],
            forced[first_forced:next_forced, 1],
            spikes[count:],
        )
    return next_input, next_forced, count


@compiled
def _step(
    layer: Layer,
    step: int,
    inputs: NDArray[np.int64],
    forced: NDArray[np.int64],
    spikes: NDArray[np.int64],
) -> int:
    """Integrate, depress, choose who fires, potentiate."""
    _integrate(layer, step, inputs)
    if layer.learning:
        _depress(layer, step, inputs)
    count = 0
    while True:
        if count < len(forced):
            neuron, margin = forced[count], 0
        elif count and layer.structure.neuron.winner_takes_all:
            return count
        else:
            neuron, margin = strongest(layer)
            if margin <= 0:
                return count
        spikes[count, 0], spikes[count, 1], spikes[count, 2] = step, neuron, margin
        count += 1
        _fire(layer, step, neuron)
        if layer.learning:
            _potentiate(layer, step, neuron)


@compiled
def _integrate(layer: Layer, step: int, inputs: NDArray[np.int64]) -> None:
    structure, potential, drive = layer.structure, layer.potential, layer.drive
    shape = structure.synapse
    drive[:] = 0
    rows, fours = layer.weights, len(inputs) & ~3
    for k in range(0, fours, 4):  # four at a time halves the traffic to `drive`
        a, b, c, d = rows[inputs[k]], rows[inputs[k + 1]], rows[inputs[k + 2]], rows[inputs[k + 3]]
        for n in range(structure.neurons):
            two = weight_of(shape, a[n]) + weight_of(shape, b[n])
            drive[n] += two + weight_of(shape, c[n]) + weight_of(shape, d[n])
    for source in inputs[fours:]:
        add_weights(layer, source, 1)

    if structure.neuron.leaky:
        elapsed = min(step - layer.previous_step[0], structure.rule.table_steps - 1)
        for neuron in range(structure.neurons):
            potential[neuron] = potential[neuron] * layer.tables.leak[elapsed] >> DECAY_BITS
    layer.previous_step[0] = step

    floor = -(1 << structure.neuron.threshold_bits)  # only signed weights can reach it
    for neuron in range(structure.neurons):
        raised = potential[neuron] + (np.int64(drive[neuron]) << structure.neuron.fraction_bits)
        potential[neuron] = 0 if step < layer.deaf_until[neuron] else max(raised, floor)


@compiled
def add_weights(layer: Layer, source: int, spikes: int) -> None:
    shape, states, drive = layer.structure.synapse, layer.weights[source], layer.drive
    for neuron in range(layer.structure.neurons):
        drive[neuron] += spikes * weight_of(shape, states[neuron])


@compiled
def _depress(layer: Layer, step: int, inputs: NDArray[np.int64]) -> None:
    shape, registers, tables = layer.structure.rule, layer.registers, layer.tables
    for neuron in range(layer.structure.neurons):
        if layer.spike_counts[neuron]:
            for k in range(len(inputs)):
                layer.randoms[k] = _random(layer, Purpose.DEPRESS.value, step, inputs[k], neuron)
            for k, source in enumerate(inputs):
                pre, post = layer.pre[source], layer.post[neuron]
                request = rule.on_pre(shape, registers, tables, step, pre, post)
                _apply(layer, source, neuron, request, layer.randoms[k])
    for source in inputs:
        rule.record_spike(
            shape, registers, tables.pre_fast, tables.pre_slow, step, layer.pre[source]
        )


@compiled
def strongest(layer: Layer) -> tuple[int, int]:
    """The neuron furthest above its threshold (the lowest index on a tie), and by how much."""
    registers = layer.registers
    threshold = registers.learning_threshold if layer.learning else registers.inference_threshold
    adaptive = layer.learning or registers.adapt_in_inference == 1
    shift = ADAPTATION_BITS - layer.structure.neuron.threshold_bits
    winner, best = 0, 0
    for neuron in range(layer.structure.neurons):
        margin = layer.potential[neuron] - threshold
        if adaptive:
            margin -= np.int64(layer.adaptation[neuron]) >> shift
        if margin > best:
            winner, best = neuron, margin
    return winner, best


@compiled
def _fire(layer: Layer, step: int, neuron: int) -> None:
    layer.spike_counts[neuron] += 1
    if layer.structure.neuron.winner_takes_all:
        layer.potential[:] = 0
    else:
        layer.potential[neuron] = 0
    if layer.structure.neuron.refractory:
        layer.deaf_until[neuron] = step + 1 + layer.registers.refractory_steps
    if layer.learning:
        raised = int(np.int64(layer.adaptation[neuron])) + layer.registers.adaptation_rise
        layer.adaptation[neuron] = min(raised, (1 << ADAPTATION_BITS) - 1)


@compiled
def _potentiate(layer: Layer, step: int, neuron: int) -> None:
    structure, registers, tables = layer.structure, layer.registers, layer.tables
    squares = 0
    for source in range(structure.inputs):
        weight = weight_of(structure.synapse, layer.weights[source, neuron])
        squares += weight * weight
    shrink = rule.shrink(registers, squares, structure.squares_bits)

    post = layer.post[neuron]
    for source in range(structure.inputs):
        layer.randoms[source] = _random(layer, Purpose.POTENTIATE.value, step, source, neuron)
    for source in range(structure.inputs):
        request = rule.on_post(structure.rule, registers, tables, step, layer.pre[source], post)
        weight = weight_of(structure.synapse, layer.weights[source, neuron])
        request -= shrink * weight >> DECAY_BITS - REQUEST_FRACTION_BITS
        _apply(layer, source, neuron, request, layer.randoms[source])
    rule.record_spike(structure.rule, registers, tables.post_fast, tables.post_slow, step, post)


@compiled
def _random(layer: Layer, purpose: int, step: int, source: int, neuron: int) -> int:
    return random_word(layer.registers.seed, purpose, layer.sample, step, source, neuron)


@compiled
def _apply(layer: Layer, source: int, neuron: int, request: int, random: int) -> None:
    shape, deltas = layer.structure.synapse, layer.tables.synapse_deltas
    state, random = int(np.int64(layer.weights[source, neuron])), int(np.int64(random))
    layer.weights[source, neuron] = updated(shape, layer.registers, deltas, state, request, random)
