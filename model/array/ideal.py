"""What `array infer` would decide with devices that hold their weights exactly."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.array.layout import LEVEL_BITS, Layout
from trispike.model.network.state import State
from trispike.model.network.synapse import weights_of
from trispike.model.plan.structure import PIXEL_BITS


def spike_counts(pixels: NDArray[np.uint8], steps: int) -> NDArray[np.int64]:
    """A pixel spikes in the share of the steps that its top bits give, rounded up."""
    levels = pixels.astype(np.int64) >> (PIXEL_BITS - LEVEL_BITS)
    full_level = 1 << LEVEL_BITS
    return (levels * steps + full_level - 1) // full_level


def have_spikes(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray(spike_counts(pixels, 1).any(axis=1))


def ideal_classes(layout: Layout, state: State, pixels: NDArray[np.uint8]) -> list[int | None]:
    structure, leaders = layout.structure, layout.leaders
    counts = spike_counts(pixels, layout.section.spike_steps)
    charges = counts @ weights_of(structure.first.synapse, state.weights)
    ranked = np.argsort(charges, axis=1, kind="stable")[:, -leaders:]
    leaders_spikes = np.arange(1, leaders + 1)  # The neuron with the most charge comes last.
    scores = leaders_spikes @ weights_of(structure.readout.synapse, state.readout)[ranked]
    are_decided = have_spikes(pixels) & (np.ptp(scores, axis=1) > 0)
    return [
        int(each.argmax()) if is_decided else None
        for each, is_decided in zip(scores, are_decided, strict=True)
    ]
