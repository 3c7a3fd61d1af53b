"""Boxes are rows of (left, top, right, bottom), in pixels counted from 0."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Picture = NDArray[np.uint8]  # [row, column, RGB]
NO_ID = -1
MAX_DETECTIONS = 300  # in a frame


@dataclass(frozen=True, eq=False)
class Vehicles:
    """One frame's vehicles: labelled, detected or tracked. Every array has a row for each."""

    boxes: Floats
    ids: NDArray[np.int64]
    classes: NDArray[np.int64]
    scores: Floats
    """The detector's confidence. In labels, the visible share, or -1 if that is unknown."""
    looks: Floats
    """Appearance, as unit vectors. Without columns unless a detector has described them."""
    shift: tuple[float, float] = (0, 0)
    """In pixels, how far the camera has moved the scene since the frame before."""

    @classmethod
    def of(
        cls, boxes: ArrayLike, ids: ArrayLike = NO_ID, classes: ArrayLike = 0, scores: ArrayLike = 1
    ) -> Self:
        rows = np.asarray(boxes, float).reshape(-1, 4)
        return cls(
            rows,
            np.full(len(rows), ids, np.int64),
            np.full(len(rows), classes, np.int64),
            np.full(len(rows), scores, float),
            np.empty((len(rows), 0)),
        )

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        arrays = {name: value for name, value in vars(self).items() if name != "shift"}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})


def sides(boxes: Floats) -> Floats:
    """Width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Floats) -> Floats:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def areas(boxes: Floats) -> Floats:
    return sides(boxes).prod(axis=-1)


def around(middles: Floats, extents: Floats) -> Floats:
    """The boxes with these centres and sides."""
    return np.concatenate((middles - extents / 2, middles + extents / 2), axis=-1)


def clipped(boxes: Floats, width: int, height: int) -> Floats:
    return boxes.clip(0, (width, height, width, height))


def intersections(first: Floats, second: Floats) -> Floats:
    """[i, j] is the area that first[i] and second[j] share."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    return (high - low).clip(min=0).prod(axis=-1)


def covered(first: Floats, second: Floats) -> Floats:
    """[i, j] is the share of first[i] that lies within second[j]."""
    return intersections(first, second) / areas(first)[:, None]


def ious(first: Floats, second: Floats) -> Floats:
    """[i, j] is the intersection over union (IoU) of first[i] and second[j]."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
