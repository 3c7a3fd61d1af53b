"""Applies a nudge to a layer's synapse. On a device, it counts the pulses and renews the weight."""

import numpy as np

from trispike.model.network.cells import own_ratio, own_weight
from trispike.model.network.jit import compiled
from trispike.model.network.runtime import Layer
from trispike.model.network.synapse import (
    NOMINAL,
    bursts_of,
    pulsed,
    refreshed,
    updated,
    weight_of,
)


@compiled
def weight_at(layer: Layer, source: int, kernel: int) -> int:
    if layer.shape.synapse.spare_bits:
        return int(np.int64(layer.own_weights[source, kernel]))
    return weight_of(layer.shape.synapse, layer.weights[source, kernel])


@compiled
def apply(layer: Layer, source: int, kernel: int, nudge: int, random: int) -> None:
    state, random = int(np.int64(layer.weights[source, kernel])), int(np.int64(random))
    if len(layer.cells):
        _apply_to_cell(layer, source, kernel, state, nudge, random)
    else:
        shape, deltas = layer.shape.synapse, layer.tables.deltas
        new = updated(shape, layer.registers, deltas, state, nudge, random, NOMINAL)
        layer.weights[source, kernel] = new


@compiled
def _apply_to_cell(
    layer: Layer, source: int, kernel: int, state: int, nudge: int, random: int
) -> None:
    shape, registers, tables = layer.shape.synapse, layer.registers, layer.tables
    bursts = bursts_of(shape, registers, nudge, random) if shape.channels else 0
    moves = bursts != 0 if shape.channels else nudge != 0
    if not moves:  # a short cut: most nudges round to no pulse
        return
    word = int(np.int64(layer.cells[source, kernel]["word"]))
    ratio = own_ratio(shape, tables.ratios, word, state, nudge) if shape.has_own_steps else NOMINAL
    if shape.channels:
        up = int(nudge > 0)
        moved = pulsed(shape, registers, tables.deltas, state, up, bursts, random, ratio)
        new = refreshed(shape, registers, moved)
        pulses = bursts * tables.pulse_counts[0]
        _count_pulses(layer, source, kernel, pulses if up else -pulses)
        if new != moved:  # a refresh takes pulses too
            top = (1 << shape.weight_bits) - 1
            channel_sum = (new & top) + (new >> shape.weight_bits)
            _count_pulses(layer, source, kernel, tables.pulse_counts[1 + channel_sum])
    else:
        new = updated(shape, registers, tables.deltas, state, nudge, random, ratio)
    layer.weights[source, kernel] = new
    if shape.spare_bits:
        layer.own_weights[source, kernel] = own_weight(shape, registers, tables.lines, word, new)


@compiled
def _count_pulses(layer: Layer, source: int, kernel: int, pulses: int) -> None:
    """`pulses` is negative if they depress."""
    layer.cells[source, kernel]["pulses"] += abs(pulses)
    layer.status[0]["up_pulses"] += max(pulses, 0)
    layer.status[0]["down_pulses"] += max(-pulses, 0)
