"""Finds which of some ready-cut windows overlap, so that a split never runs between them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

HEAD_STEPS = 4  # the shortest overlap that is found
MOST_TRIED = 4  # for each window, since a flat stretch matches any number of others


def places_in_recordings(windows: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """For each window, a number for its recording and its first row there, in any order."""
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
    """Each is two windows, and the row of the first at which the second begins."""
    if len(windows[0]) <= HEAD_STEPS:
        return []
    heads = np.array([_marks(window[:HEAD_STEPS])[0] for window in windows])
    order = np.argsort(heads)
    sorted_heads, found = heads[order], []
    for number, window in enumerate(windows):
        marks = _marks(window)[1:]
        nearest = np.searchsorted(sorted_heads, marks).clip(max=len(heads) - 1)
        for index in np.flatnonzero(sorted_heads[nearest] == marks)[:MOST_TRIED].tolist():
            other, shift = int(order[nearest[index]]), index + 1
            shared = window[shift:]
            if _is_telling(shared) and np.array_equal(shared, windows[other][: len(shared)]):
                found.append((number, other, shift))
                break
    return found


def _marks(window: np.ndarray) -> NDArray[np.uint64]:
    """For each row, a number that stands for it and the next few."""
    words = np.ascontiguousarray(window, np.float64).view(np.uint64)
    words = words ^ words >> np.uint64(32)
    rows = (words * _odd_numbers(words.shape[1])).sum(axis=1)
    heads = np.lib.stride_tricks.sliding_window_view(rows, HEAD_STEPS)
    return (heads * _odd_numbers(HEAD_STEPS) ** 2).sum(axis=1)


def _odd_numbers(count: int) -> NDArray[np.uint64]:
    return np.full(count, 0x9E3779B97F4A7C15, np.uint64).cumprod(dtype=np.uint64)


def _is_telling(shared: np.ndarray) -> bool:
    """A few coarse readings may be equal by chance."""
    return int(np.count_nonzero(shared[1:] != shared[:-1])) >= 2 * HEAD_STEPS
