"""The answer "unknown", for when no class leads the others by enough."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.design.keys import Design
from trispike.model.network.samples import UNANSWERED, UNKNOWN

UNKNOWN_NAME = "unknown"


def leads(scores: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each sample, how far its best score is above the next best."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return best - second


def with_unknown(
    predicted: NDArray[np.int64], scores: NDArray[np.int64], design: Design
) -> NDArray[np.int64]:
    if not design.readout.unknown_below:
        return predicted
    is_close = leads(scores) < design.readout.unknown_below
    return np.where(is_close & (predicted != UNANSWERED), UNKNOWN, predicted)
