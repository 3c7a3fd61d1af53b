"""Picks samples by their classes and their order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images
from trispike.support.errors import InputError

HOLD_OUT_EVERY = 5
CHANCE_DEVIATIONS = 4  # a shuffled file hardly ever falls this far short of a class


def every_fifth(images: Images) -> NDArray[np.bool_]:
    return every_nth(images, HOLD_OUT_EVERY)


def every_nth(images: Images, every: int, fold: int = 0) -> NDArray[np.bool_]:
    """Marks one sample in `every` of each class, to be held out.

    Windows of a signal are nearly copies of their neighbours. So it marks whole recordings if it
    can, or else whole runs of one label, or else the last stretch.
    Each further `fold` marks those just before the ones that the last fold marked.
    """
    if images.spans is None:
        return (images.ranks() + fold) % every == every - 1
    recordings, runs = images.spans["recording"], images.spans["run"]
    labels = images.labels
    labels_change = len(np.unique(runs)) > len(np.unique(recordings))
    if labels_change or images.step_labels is not None:
        is_held = _every_nth_group(recordings, every, fold)
        if is_held.any() and images.take(~is_held).classes() == images.classes():
            return is_held
    if images.step_labels is not None:
        return _last_stretch(images.spans, every)
    is_held = np.zeros(len(labels), bool)
    for name in np.unique(labels):
        (places,) = np.nonzero(labels == name)
        of_runs = _every_nth_group(runs[places], every, fold)
        is_held[places] = of_runs if of_runs.any() else _last_stretch(images.spans[places], every)
    return is_held


def _every_nth_group(groups: NDArray[np.int64], every: int, fold: int) -> NDArray[np.bool_]:
    """Marks one group in `every`; the last, if there are fewer; and none, if there is only one."""
    distinct = np.unique(groups)
    if len(distinct) < 2:
        return np.zeros(len(groups), bool)
    first_held = (-1 - fold) % min(every, len(distinct))
    return np.isin(groups, distinct[first_held::every])


def _last_stretch(spans: np.ndarray, every: int) -> NDArray[np.bool_]:
    """Marks the last one in `every` of the windows, unless all the others overlap those."""
    first_held = np.sort(spans["start"])[-max(1, len(spans) // every)]
    return (spans["start"] >= first_held) & (spans["end"].min() <= first_held)


def with_overlapping(images: Images, is_marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The marked samples, and the windows that share a reading with one of them."""
    if images.spans is None or not is_marked.any():
        return is_marked
    starts, ends = (np.sort(images.spans[field][is_marked]) for field in ("start", "end"))
    # A window overlaps a marked one if more of those begin before its end than end by its start.
    begun = np.searchsorted(starts, images.spans["end"], side="left")
    over = np.searchsorted(ends, images.spans["start"], side="right")
    return begun > over


def without(images: Images, is_held: NDArray[np.bool_]) -> Images:
    """The samples that are not held out, and overlap none that is."""
    return images.take(~with_overlapping(images, is_held))


def balanced(images: Images, classes: Sequence[str], origin: object) -> Images:
    """As many of each of these classes as the rarest has, taking turns."""
    if images.step_labels is not None:
        raise InputError(f"--classes picks whole samples, but {origin} has a label for each step")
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
    """The first `limit` samples. If those fall short of a class, the first ones of each class."""
    check_limit(limit)
    if limit is None or limit >= len(images.labels):
        return images
    _, classes, counts = np.unique(images.labels, return_inverse=True, return_counts=True)
    if _holds_every_class(np.bincount(classes[:limit], minlength=len(counts)), counts):
        return images.take(slice(limit))
    way_through_class = images.ranks() / counts[classes]
    return images.take(np.sort(np.argsort(way_through_class, kind="stable")[:limit]))


def _holds_every_class(taken: NDArray[np.int64], counts: NDArray[np.int64]) -> bool:
    """Whether `taken` has as fair a share of each class as a shuffled order would give."""
    share = taken.sum() / counts.sum()
    due = np.floor(np.minimum(share * counts, taken.sum() / len(counts)))
    by_chance = CHANCE_DEVIATIONS * np.sqrt(due * (1 - share))
    is_each_in = np.count_nonzero(taken) == min(len(counts), taken.sum())
    return bool(is_each_in and (taken >= due - by_chance).all())
