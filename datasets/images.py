"""Labelled images, as every reader returns them."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.samples import Events
from trispike.model.network.scale import Scale
from trispike.support.errors import InputError

MAX_BYTES = 4 << 30
TRAIN, VALIDATION, TEST = "train", "val", "test"
# What users call each part, in the names of folders and arrays.
PART_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


# Where a window lies. Rows are counted on through all the recordings of a part.
SPAN = np.dtype([(field, np.int64) for field in ("recording", "run", "start", "end")])
NO_LABEL = ""


class Layout(NamedTuple):
    """What the files of a signal say about its channels."""

    channels: tuple[str, ...] = ()
    """Their headings, if they have any."""
    period_s: float | None = None


class Images(NamedTuple):
    pixels: np.ndarray
    """One flat image a row, with the source's own values. Or `Events`, a `Raster` or `Signal`."""
    labels: NDArray[np.str_]
    fingerprints: NDArray[np.int32] | None = None
    """Of sounds and events, whose `pixels` depend on the design and need no scale."""
    is_lossy: bool = False
    """Its files are of a kind that does not keep values exactly."""
    has_16_bit_files: bool = False
    names: np.ndarray | None = None
    """By which the user finds each sample: its file, or its place in its array."""
    spans: np.ndarray | None = None
    """A `SPAN` for each sample of a signal."""
    step_labels: np.ndarray | None = None
    """For each sample, an array with each step's class. `labels` then has the commonest."""
    layout: Layout | None = None
    picture_shape: tuple[int, ...] = ()
    """Of an image before it was made flat."""

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray, origin: Path | str) -> "Images":
        """Checks both arrays."""
        if pixels.ndim < 2 or pixels.dtype.kind not in "biuf":
            raise InputError(f"{origin}: images must be numbers, one image along the first axis")
        if not pixels.size:
            raise InputError(f"{origin}: there are no images")
        labels = label_names(labels, origin)
        if len(labels) != len(pixels):
            raise InputError(f"{origin}: {len(pixels)} images but {len(labels)} labels")
        if not (np.isfinite(pixels.min()) and np.isfinite(pixels.max())):
            raise InputError(f"{origin}: pixels must be finite; replace any NaN or infinity")
        flat = np.ascontiguousarray(pixels.reshape(len(pixels), -1))
        return cls(flat, labels, picture_shape=pixels.shape[1:])

    @property
    def needs_scale(self) -> bool:
        return self.fingerprints is None

    def take(self, which: np.ndarray | slice) -> "Images":
        def part(array: np.ndarray | None) -> np.ndarray | None:
            return None if array is None else array[which]

        return self._replace(
            pixels=self.pixels[which],
            labels=self.labels[which],
            fingerprints=part(self.fingerprints),
            names=self.found_as()[which],
            spans=part(self.spans),
            step_labels=part(self.step_labels),
        )

    def classes(self) -> list[str]:
        """Numbers come in their order."""
        labels = self.labels if self.step_labels is None else np.concatenate(list(self.step_labels))
        names = set(np.unique(labels).tolist())
        if self.step_labels is not None:
            names.discard(NO_LABEL)
        return sorted(names, key=lambda name: (len(name), name))

    def found_as(self) -> np.ndarray:
        return np.arange(len(self.labels)) if self.names is None else self.names

    def scaled(self, scale: Scale) -> "Images":
        """In grey levels."""
        return self._replace(pixels=scale.grey_levels(self.pixels)) if self.needs_scale else self

    def digest(self) -> str:
        digest, pixels = hashlib.sha256(), self.pixels
        if pixels.ndim > 1:
            digest.update(pixels.data)
        else:
            for each in pixels:
                digest.update(each.inputs.data if isinstance(each, Events) else each.content())
        digest.update("\0".join(self.labels.tolist()).encode())
        return digest.hexdigest()

    def in_turns(self) -> "Images":
        """The classes take turns, so that the first N images hold all of them."""
        return self.take(np.argsort(self.ranks(), kind="stable"))

    def ranks(self) -> NDArray[np.int64]:
        """For each image, how many of its class come before it."""
        order = np.argsort(self.labels, kind="stable")
        ranks, in_order = np.empty(len(order), np.int64), self.labels[order]
        ranks[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
        return ranks


Parts = dict[str, Images]  # by TRAIN, VALIDATION and TEST; one that is not split is TRAIN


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
