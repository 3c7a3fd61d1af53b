"""Labelled images, as every reader returns them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.errors import InputError

MAX_BYTES = 4 << 30
TRAIN, TEST = "train", "test"


class Images(NamedTuple):
    pixels: NDArray[np.uint8]
    """One flat image a row. From an event camera, a 1-D array of `Events` objects instead."""
    labels: NDArray[np.str_]

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray, origin: Path | str) -> "Images":
        """Checks both arrays, and brings any scale of brightness to 0-255."""
        if pixels.ndim < 2 or pixels.dtype.kind not in "biuf":
            raise InputError(f"{origin}: images must be numbers, one image along the first axis")
        if not pixels.size:
            raise InputError(f"{origin}: there are no images")
        labels = label_names(labels, origin)
        if len(labels) != len(pixels):
            raise InputError(f"{origin}: {len(pixels)} images but {len(labels)} labels")
        darkest, brightest = float(pixels.min()), float(pixels.max())
        if not (darkest >= 0 and np.isfinite(brightest)):
            raise InputError(f"{origin}: pixels must be finite and not negative; undo any centring")
        if brightest == 0:
            raise InputError(f"{origin}: every image is black")
        if not 127 < brightest <= 255:
            pixels = pixels.astype(np.float32) * np.float32(255 / max(brightest, 1))
        if pixels.dtype.kind == "f":
            pixels = np.rint(pixels)
        return cls(np.ascontiguousarray(pixels.reshape(len(pixels), -1), np.uint8), labels)

    def take(self, which: np.ndarray | slice) -> "Images":
        return Images(self.pixels[which], self.labels[which])

    def in_turns(self) -> "Images":
        """The classes take turns, so that the first N images hold all of them."""
        return self.take(np.argsort(self.ranks(), kind="stable"))

    def ranks(self) -> NDArray[np.int64]:
        """For each image, how many of its class come before it."""
        order = np.argsort(self.labels, kind="stable")
        ranks, in_order = np.empty(len(order), np.int64), self.labels[order]
        ranks[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
        return ranks


Parts = dict[str, Images]  # by TRAIN and TEST; a source that is not split has only TRAIN


def label_names(labels: np.ndarray, origin: Path | str) -> NDArray[np.str_]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.dtype.kind in "bf" and np.isfinite(labels).all() and not (labels % 1).any():
        labels = labels.astype(np.int64)
    if labels.ndim != 1 or labels.dtype.kind not in "iuUS":
        raise InputError(f"{origin}: labels must be whole numbers, names or one-hot rows")
    return (
        np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels.astype(str)
    )
