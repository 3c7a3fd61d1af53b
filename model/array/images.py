"""Shrinks images to what an array can take."""

import math

import numpy as np
from numpy.typing import NDArray

from trispike.model.array.section import ArraySection

BORDER = 1 / 14  # the blank margin of MNIST and EMNIST, on each side


def shrunk(pixels: NDArray[np.uint8], section: ArraySection, inputs: int) -> NDArray[np.uint8]:
    """Flat images with a pixel for each cell or, if `inputs` is the rows, a mean for each row.

    Images that have that size already, or that are not square, come back as they are.
    """
    size, side = pixels.shape[1], math.isqrt(pixels.shape[1])
    if size == inputs or inputs not in (section.cell_count, section.rows):
        return pixels
    if size == section.cell_count:
        images = pixels.reshape(-1, section.rows, section.columns).astype(np.float32)
    elif side * side == size:
        border = int(side * BORDER + 1e-9)
        inner = pixels.reshape(-1, side, side)[:, border : side - border, border : side - border]
        down = _shares(side - 2 * border, section.rows)
        across = _shares(side - 2 * border, section.columns)
        images = down @ inner @ across.T
    else:
        return pixels
    values = images.reshape(len(images), inputs, -1).mean(axis=2)
    brightest = np.maximum(values.max(axis=1, keepdims=True), 1)
    return np.rint(values * 255 / brightest).astype(np.uint8)


def _shares(pixels: int, cells: int) -> NDArray[np.float32]:
    """How much of each cell each pixel covers."""
    fine = np.repeat(np.eye(pixels, dtype=np.float32), cells, axis=0)
    return fine.reshape(cells, pixels, pixels).mean(axis=1)
