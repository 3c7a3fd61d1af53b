"""Turns a signal's readings into input spikes."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.samples import NO_EVENTS, Events, Readings
from trispike.model.plan.registers import LayerPlan


class SignalEncoder:
    """The delta encoder remembers a reference for each channel, until a reset."""

    def __init__(self, first: LayerPlan) -> None:
        self._shape, self._edges = first.shape.signal, first.tables.edges
        self._references: NDArray[np.int64] | None = None

    def reset(self) -> None:
        self._references = None

    def encode(self, readings: Readings) -> Events:
        values = readings.values.astype(np.int64, order="C")
        spikes = np.empty((values.size, 2), np.int64)
        count = len(spikes)
        if self._shape.levels:
            _by_levels(values, self._edges.reshape(self._shape.channels, -1), spikes)
        elif len(values):
            if self._references is None:
                self._references = values[0].copy()
            count = _by_changes(values, self._edges, self._references, spikes)
        return Events(spikes[:count], NO_EVENTS, len(values))


@compiled
def _by_levels(
    values: NDArray[np.int64], edges: NDArray[np.int64], spikes: NDArray[np.int64]
) -> None:
    """In each step, each channel spikes on the input of its level: how many edges it reaches."""
    channels, levels = len(edges), edges.shape[1] + 1
    for step in range(len(values)):
        for channel in range(channels):
            level = 0
            for edge in range(levels - 1):
                level += values[step, channel] >= edges[channel, edge]
            row = step * channels + channel
            spikes[row, 0], spikes[row, 1] = step, channel * levels + level


@compiled
def _by_changes(
    values: NDArray[np.int64],
    deltas: NDArray[np.int64],
    references: NDArray[np.int64],
    spikes: NDArray[np.int64],
) -> int:
    """A reading more than a delta from its reference spikes, and moves that one delta its way.

    So a jump is caught up with over several steps. Returns how many spikes there are.
    """
    count = 0
    for step in range(len(values)):
        for channel, delta in enumerate(deltas):
            change = values[step, channel] - references[channel]
            if abs(change) > delta:
                falls = change < 0
                references[channel] += -delta if falls else delta
                up_input = 2 * channel
                spikes[count, 0], spikes[count, 1] = step, up_input + 1 if falls else up_input
                count += 1
    return count
