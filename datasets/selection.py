"""Picks samples by their classes and their order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images
from trispike.support.errors import InputError

HOLD_OUT_EVERY = 5
CHANCE_DEVIATIONS = 4  # a shuffled file hardly ever falls this far short of a class


def every_fifth(images: Images) -> NDArray[np.bool_]:
    """Of each class."""
    return images.ranks() % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1


def balanced(images: Images, classes: Sequence[str], origin: object) -> Images:
    """As many of each of these classes as the rarest has, taking turns."""
    present = np.unique(images.labels).tolist()
    for name in classes:
        if name not in present:
            raise InputError(f"{origin} has no class {name!r}; it has {', '.join(present)}")
        if classes.count(name) > 1:
            raise InputError(f"--classes names {name} twice")
    images = images.take(np.isin(images.labels, classes))
    rarest = np.unique(images.labels, return_counts=True)[1].min()
    return images.in_turns().take(slice(rarest * len(classes)))


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")


def limited(images: Images, limit: int | None) -> Images:
    """The first `limit`. If they fall short of a class, each class's share from its first ones."""
    check_limit(limit)
    if limit is None or limit >= len(images.labels):
        return images
    _, classes, counts = np.unique(images.labels, return_inverse=True, return_counts=True)
    if _holds_every_class(np.bincount(classes[:limit], minlength=len(counts)), counts):
        return images.take(slice(limit))
    way_through_class = images.ranks() / counts[classes]
    return images.take(np.sort(np.argsort(way_through_class, kind="stable")[:limit]))


def _holds_every_class(taken: NDArray[np.int64], counts: NDArray[np.int64]) -> bool:
    """As a shuffled order does, or one in which the classes take turns."""
    share = taken.sum() / counts.sum()
    due = np.floor(np.minimum(share * counts, taken.sum() / len(counts)))
    by_chance = CHANCE_DEVIATIONS * np.sqrt(due * (1 - share))
    is_each_in = np.count_nonzero(taken) == min(len(counts), taken.sum())
    return bool(is_each_in and (taken >= due - by_chance).all())
