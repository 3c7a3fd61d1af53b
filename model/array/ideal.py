"""What `array infer` would decide with devices that hold their weights exactly."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.array.layout import LEVEL_BITS, Layout
from trispike.model.network.state import State
from trispike.model.network.synapse import weights_of
from trispike.model.plan.structure import PIXEL_BITS


def spike_counts(pixels: NDArray[np.uint8], steps: int) -> NDArray[np.int64]:
    levels = pixels.astype(np.int64) >> PIXEL_BITS - LEVEL_BITS
    return -(-levels * steps >> LEVEL_BITS)


def have_spikes(pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return np.asarray(spike_counts(pixels, 1).any(axis=1))


def ideal_classes(layout: Layout, state: State, pixels: NDArray[np.uint8]) -> list[int | None]:
    structure, leaders = layout.structure, layout.leaders
    counts = spike_counts(pixels, layout.section.spike_steps)
    charges = counts @ weights_of(structure.first.synapse, state.weights)
    ranked = np.argsort(charges, axis=1, kind="stable")[:, -leaders:]
    scores = (
        np.arange(1, leaders + 1) @ weights_of(structure.readout.synapse, state.readout)[ranked]
    )
    return [
        int(each.argmax()) if has_evidence and np.ptp(each) else None
        for each, has_evidence in zip(scores, have_spikes(pixels), strict=True)
    ]
