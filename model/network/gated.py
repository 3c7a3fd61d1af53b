"""The error-gated rule in a hidden layer: STDP's potentiation, with the sign of a neuron's error.

The error's size is the chance that this happens. So the update is that of the rule without labels,
from the same traces and through the same synapses, and a small error costs few cycles.
"""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network import learner, rule
from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, in_layer, random_word
from trispike.model.network.runtime import SPIKES, Layer
from trispike.model.network.writing import apply
from trispike.model.plan.structure import ERROR_BITS


@compiled
def bar_of(count: int) -> int:
    """What an error must exceed for its neuron to learn: the count's low bits, reversed.

    Successive counts give bars that are spread evenly, so they serve in place of random numbers.
    """
    bar = 0
    for bit in range(ERROR_BITS):
        bar = (bar << 1) | ((count >> bit) & 1)
    return bar


@compiled
def learn(
    layer: Layer, step: int, excess: NDArray[np.int64], errors: NDArray[np.int64], slowing: int
) -> None:
    """Learns after a step in which the neurons were `excess` above their thresholds."""
    shape, registers, tables = layer.shape.rule, layer.registers, layer.tables
    status = layer.status[0]
    clock = status["clock"]
    for source in layer.sources[: status["source_count"]]:
        # Only depression reads r2 and o1, so they have no tables and borrow those of r1 and o2.
        pre = layer.pre[source]
        rule.record_spike(shape, registers, tables.pre_fast, tables.pre_fast, clock, pre)
    for kernel in range(layer.shape.kernels):
        is_near = excess[kernel] > -registers.reach
        if is_near and abs(errors[kernel]) > bar_of(status["sample"] + step + kernel):
            _potentiate(layer, step, kernel, errors[kernel] < 0, slowing)
        if layer.neurons[SPIKES, kernel]:
            post = layer.post[kernel]
            rule.record_spike(shape, registers, tables.post_slow, tables.post_slow, clock, post)


@compiled
def _potentiate(layer: Layer, step: int, kernel: int, is_reversed: bool, slowing: int) -> None:
    shape, status, post = layer.shape, layer.status[0], layer.post[kernel]
    registers, tables = layer.registers, layer.tables
    seed, sample, clock = status["seed"], status["sample"], status["clock"]
    purpose = in_layer(shape.number, Purpose.POTENTIATE.value)
    for source in range(len(layer.weights)):
        layer.randoms[source] = random_word(seed, purpose, sample, step, source, kernel)
    for source in range(len(layer.weights)):
        pre, pace = layer.pre[source], learner.pace_at(layer, source, kernel)
        random = int(np.int64(layer.randoms[source]))
        nudge = rule.on_post(shape.rule, registers, tables, clock, pre, post, pace, random)
        nudge >>= slowing
        if nudge:
            nudge = -nudge if is_reversed else nudge
            apply(layer, source, kernel, nudge, random)
