"""Finds which of some ready-cut windows overlap, so that a split never runs between them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HEAD_STEPS = 4  # a window is looked for by so many of its first steps
MOST_TRIED = 4  # matches for each window, since a flat stretch matches any number of others
HASH_FACTOR = 0x9E3779B97F4A7C15  # odd, with well-mixed bits


def places_in_recordings(windows: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """For each window, a number for its recording, and the row of that at which it begins.

    Windows that overlap, directly or through others, are of one recording. Its rows are counted
    from the first of them in `windows`, so they may be negative.
    """
    neighbours: list[list[tuple[int, int]]] = [[] for _ in windows]
    for earlier, later, shift in _overlaps(windows):
        neighbours[earlier].append((later, shift))
        neighbours[later].append((earlier, -shift))
    places: dict[int, tuple[int, int]] = {}
    for first in range(len(windows)):
        waiting = [(first, 0)]
        while waiting:
            number, row = waiting.pop()
            if number not in places:
                places[number] = first, row
                waiting += [(other, row + shift) for other, shift in neighbours[number]]
    return [places[number] for number in range(len(windows))]


def _overlaps(windows: Sequence[np.ndarray]) -> list[tuple[int, int, int]]:
    """For each overlap: the earlier window, the later one, and the row at which that begins."""
    if len(windows[0]) <= HEAD_STEPS:
        return []
    heads = np.array([_hashes(window[:HEAD_STEPS])[0] for window in windows])
    order = np.argsort(heads)
    sorted_heads = heads[order]
    found = []
    for number, window in enumerate(windows):
        hashes = _hashes(window)[1:]
        nearest = np.searchsorted(sorted_heads, hashes).clip(max=len(heads) - 1)
        for index in np.flatnonzero(sorted_heads[nearest] == hashes)[:MOST_TRIED].tolist():
            other = int(order[nearest[index]])
            shift = index + 1
            shared = window[shift:]
            if _is_telling(shared) and np.array_equal(shared, windows[other][: len(shared)]):
                found.append((number, other, shift))
                break
    return found


def _hashes(window: np.ndarray) -> NDArray[np.uint64]:
    """For each row, a hash of the `HEAD_STEPS` rows that begin there."""
    words = np.ascontiguousarray(window, np.float64).view(np.uint64)
    words = words ^ (words >> np.uint64(32))  # the low bits of a round number are all zero
    rows = (words * _odd_numbers(words.shape[1])).sum(axis=1)
    heads = np.lib.stride_tricks.sliding_window_view(rows, HEAD_STEPS)
    return (heads * _odd_numbers(HEAD_STEPS) ** 2).sum(axis=1)


def _odd_numbers(count: int) -> NDArray[np.uint64]:
    return np.full(count, HASH_FACTOR, np.uint64).cumprod(dtype=np.uint64)


def _is_telling(shared: np.ndarray) -> bool:
    """Whether the shared rows vary so much that they cannot be equal by chance."""
    return int(np.count_nonzero(shared[1:] != shared[:-1])) >= 2 * HEAD_STEPS
