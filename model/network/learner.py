"""STDP in a hidden layer: which synapses the rule is applied to, and when.

A dense layer has one position. A convolution learns at one of its positions, which the sample's
number chooses, exactly as a dense layer would learn from the patch under it.
"""

import numpy as np

from trispike.model.network import rule
from trispike.model.network.cells import own_pace
from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, in_layer, random_word
from trispike.model.network.runtime import Layer
from trispike.model.network.writing import apply, weight_at
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, NUDGE_FRACTION_BITS


@compiled
def forget(layer: Layer) -> None:
    """Clears the histories, and chooses the position that learns from here on."""
    status = layer.status[0]
    positions = len(layer.drive) // layer.shape.kernels
    for history in layer.pre:
        history["last"] = history["fast"] = history["slow"] = 0
    for history in layer.post:
        history["last"] = history["fast"] = history["slow"] = 0
    # The hardware takes the sample's number modulo a power of two, which needs no divider.
    span = 1
    while span < positions:
        span *= 2
    position = status["sample"] % span
    status["position"] = position if position < positions else position - positions
    status["fired_count"] = status["is_stale"] = 0


@compiled
def decay_adaptation(layer: Layer) -> None:
    adaptation, lost_share = layer.adaptation, layer.registers.adaptation_decay
    for kernel in range(len(adaptation)):
        adaptation[kernel] -= (adaptation[kernel] >> DECAY_BITS) * lost_share


@compiled
def depress(layer: Layer, step: int) -> None:
    """Depresses each synapse from a source that spikes to a neuron that has fired earlier.

    Then the sources' traces take their spikes.
    """
    shape, registers, tables = layer.shape.rule, layer.registers, layer.tables
    status = layer.status[0]
    clock, sources = status["clock"], layer.sources[: status["source_count"]]
    for kernel in layer.fired[: status["fired_count"]]:
        for k in range(len(sources)):
            layer.randoms[k] = _random(layer, Purpose.DEPRESS.value, step, sources[k], kernel)
        for k, source in enumerate(sources):
            pre, post = layer.pre[source], layer.post[kernel]
            pace = pace_at(layer, source, kernel)
            random = int(np.int64(layer.randoms[k]))
            nudge = rule.on_pre(shape, registers, tables, clock, pre, post, pace, random)
            apply(layer, source, kernel, nudge, random)
    for source in sources:
        pre = layer.pre[source]
        rule.record_spike(shape, registers, tables.pre_fast, tables.pre_slow, clock, pre)


@compiled
def potentiate(layer: Layer, step: int, kernel: int) -> None:
    """Potentiates and normalises every synapse of a neuron that fires.

    Then the neuron's traces take the spike, and its adaptation rises.
    """
    shape, registers, tables = layer.shape, layer.registers, layer.tables
    status = layer.status[0]
    clock, post = status["clock"], layer.post[kernel]
    sources = len(layer.weights)
    squares = 0
    for source in range(sources):
        weight = weight_at(layer, source, kernel)
        squares += weight * weight
    nominal_squares_bits = shape.squares_bits - 2 * shape.synapse.spare_bits
    shrink = rule.shrink(registers, squares, nominal_squares_bits)
    # From the fraction bits of shrink * weight to those of a nudge.
    loss_shift = DECAY_BITS - NUDGE_FRACTION_BITS + shape.synapse.fraction_bits

    for source in range(sources):
        layer.randoms[source] = _random(layer, Purpose.POTENTIATE.value, step, source, kernel)
    for source in range(sources):
        pre, pace = layer.pre[source], pace_at(layer, source, kernel)
        random = int(np.int64(layer.randoms[source]))
        nudge = rule.on_post(shape.rule, registers, tables, clock, pre, post, pace, random)
        loss = (shrink * weight_at(layer, source, kernel)) >> loss_shift
        apply(layer, source, kernel, nudge - loss, random)

    if not post["fast"]:  # its first spike since the reset
        layer.fired[status["fired_count"]] = kernel
        status["fired_count"] += 1
    rule.record_spike(shape.rule, registers, tables.post_fast, tables.post_slow, clock, post)
    raised = int(np.int64(layer.adaptation[kernel])) + registers.adaptation_rise
    layer.adaptation[kernel] = min(raised, (1 << ADAPTATION_BITS) - 1)


@compiled
def pace_at(layer: Layer, source: int, kernel: int) -> int:
    """The pace of this synapse's cell, or 0 if the cells have none of their own."""
    if not layer.shape.synapse.has_own_pace:
        return 0
    return own_pace(layer.tables.paces, int(np.int64(layer.cells[source, kernel]["word"])))


@compiled
def _random(layer: Layer, purpose: int, step: int, source: int, kernel: int) -> int:
    status = layer.status[0]
    purpose = in_layer(layer.shape.number, purpose)
    return random_word(status["seed"], purpose, status["sample"], step, source, kernel)
