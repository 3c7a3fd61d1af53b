"""A signal encoder's values, from the readings that it will get."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The shares of a channel's readings that lie below each edge, by the count of levels.
EDGE_SHARES = {8: (0.04, 0.15, 0.32, 0.5, 0.68, 0.85, 0.96), 4: (0.15, 0.5, 0.85)}
DELTA_TO_USUAL_CHANGE = 1.5  # so that a channel spikes in under half of its steps


def level_edges(samples: Sequence[NDArray[np.int16]], levels: int) -> list[list[int]]:
    """For each channel, the readings at which one level ends. Samples are [step, channel]."""
    return [_edges(channel, EDGE_SHARES[levels]) for channel in np.concatenate(samples).T]


def deltas(samples: Sequence[NDArray[np.int16]]) -> list[int]:
    """For each channel, the change of a reading that gives a spike."""
    changes = np.concatenate([abs(np.diff(each.astype(np.int64), axis=0)) for each in samples])
    usual = changes.sum(axis=0) / max(len(changes), 1)
    return [int(each) for each in np.clip(DELTA_TO_USUAL_CHANGE * usual, 1, np.iinfo(np.int16).max)]


def _edges(readings: NDArray[np.int16], shares: Sequence[float]) -> list[int]:
    """Each lies midway between two readings that occur, so that no rounding moves one across.

    Where one reading is so common that edges would coincide, the spare ones divide the others.
    """
    distinct, counts = np.unique(readings.astype(np.int64), return_counts=True)
    if len(distinct) == 1:
        return [int(distinct[0])] * len(shares)
    middles = (distinct[:-1] + distinct[1:] + 1) // 2
    without_commonest = np.where(counts == counts.max(), 1, counts)
    edges: list[int] = []
    for weights in (counts, without_commonest):
        below = np.cumsum(weights)[:-1] / weights.sum()
        edges += [int(middles[abs(below - share).argmin()]) for share in shares]
    unique = list(dict.fromkeys(edges))[: len(shares)]
    missing = len(shares) - len(unique)
    return sorted(unique + [unique[-1]] * missing)
