"""Labelled samples, as every reader returns them."""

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
    """The samples of one part of a source: images, or else spikes, sounds or signals."""

    pixels: np.ndarray
    """[image, pixel] in the source's own values; or one `Events`, `Raster` or `Signal` a sample."""
    labels: NDArray[np.str_]
    fingerprints: NDArray[np.int32] | None = None
    """None for images, whose fingerprints can be taken only once they are grey levels."""
    is_lossy: bool = False
    """Its files are of a kind that does not keep values exactly."""
    has_16_bit_files: bool = False
    names: np.ndarray | None = None
    """How a result names each sample: by its file, or by its place in its array."""
    spans: np.ndarray | None = None
    """A `SPAN` for each sample of a signal."""
    step_labels: np.ndarray | None = None
    """For each sample, an array with each step's class. `labels` then has the commonest."""
    layout: Layout | None = None
    picture_shape: tuple[int, ...] = ()
    """The shape that an image had before it was made flat."""

    @classmethod
    def of(cls, pixels: np.ndarray, labels: np.ndarray, origin: Path | str) -> "Images":
        """From a user's arrays of images and labels, which it checks."""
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
        """The samples that `which` selects, in its order."""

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
        """The classes' names, the shorter first, so that 2 comes before 10."""
        labels = self.labels if self.step_labels is None else np.concatenate(list(self.step_labels))
        names = set(np.unique(labels).tolist())
        if self.step_labels is not None:
            names.discard(NO_LABEL)
        return sorted(names, key=lambda name: (len(name), name))

    def found_as(self) -> np.ndarray:
        """Each sample's name, or else its place."""
        return np.arange(len(self.labels)) if self.names is None else self.names

    def scaled(self, scale: Scale) -> "Images":
        """The images in grey levels. Other samples stay as they are."""
        return self._replace(pixels=scale.grey_levels(self.pixels)) if self.needs_scale else self

    def digest(self) -> str:
        digest = hashlib.sha256()
        if self.pixels.ndim > 1:
            digest.update(self.pixels.data)
        else:
            for each in self.pixels:
                digest.update(each.inputs.data if isinstance(each, Events) else each.content())
        digest.update("\0".join(self.labels.tolist()).encode())
        return digest.hexdigest()

    def in_turns(self) -> "Images":
        """The classes take turns, so that the first N images hold all of them."""
        return self.take(np.argsort(self.ranks(), kind="stable"))

    def ranks(self) -> NDArray[np.int64]:
        """For each image, how many of its class come before it."""
        order = np.argsort(self.labels, kind="stable")
        in_order = self.labels[order]
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
        return ranks


Parts = dict[str, Images]  # by TRAIN, VALIDATION and TEST; a source that is not split is TRAIN


def is_one_hot(labels: np.ndarray) -> bool:
    return bool(labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def label_names(labels: np.ndarray, origin: Path | str) -> NDArray[np.str_]:
    """Each sample's class as text, from whole numbers, names or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if is_one_hot(labels):
        labels = labels.argmax(1)
    if labels.dtype.kind in "bf" and np.isfinite(labels).all() and not (labels % 1).any():
        labels = labels.astype(np.int64)
    if labels.ndim != 1 or labels.dtype.kind not in "iuUS":
        raise InputError(f"{origin}: labels must be whole numbers, names or one-hot rows")
    if labels.dtype.kind == "S":
        return np.char.decode(labels, errors="replace")
    return labels.astype(str)
