"""Moves training images by a few pixels, so that a read-out sees more than the data holds."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.jit import compiled
from trispike.model.network.random import Purpose, random_word


def shifted(
    grids: NDArray[np.uint8], numbers: NDArray[np.int64], most: int, seed: int
) -> NDArray[np.uint8]:
    """Moves each of [sample, row, column, channel] by up to `most` pixels. New pixels are dark."""
    count, height, _, channels = grids.shape
    rows = np.ascontiguousarray(grids).reshape(count, height, -1)
    moved = np.zeros_like(rows)
    _shift(rows, numbers, channels, most, seed, moved)
    return moved.reshape(grids.shape)


@compiled
def _shift(
    images: NDArray[np.uint8],
    numbers: NDArray[np.int64],
    channels: int,
    most: int,
    seed: int,
    moved: NDArray[np.uint8],
) -> None:
    _, height, row_size = images.shape
    span = 2 * most + 1
    for sample in range(len(images)):
        word = random_word(seed, Purpose.SHIFT.value, numbers[sample], 0, 0, 0)
        top, left = divmod(word % (span * span), span)
        down, across = top - most, (left - most) * channels
        for row in range(max(0, -down), min(height, height - down)):
            source = images[sample, row + down][max(0, across) :]
            target = moved[sample, row][max(0, -across) :]
            for k in range(row_size - abs(across)):
                target[k] = source[k]
