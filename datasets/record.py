"""A network's record of the samples that have trained it."""

import logging

import numpy as np
from numpy.typing import NDArray

from trispike.datasets import format_1
from trispike.datasets.fingerprints import (
    Fingerprints,
    are_recorded,
    image_fingerprints,
    with_record_of,
)
from trispike.datasets.images import Images
from trispike.datasets.recordings import FINGERPRINTED_SIZE
from trispike.datasets.scaling import own_scale, scale_from_zero
from trispike.datasets.selection import with_overlapping
from trispike.datasets.signals.scaling import holds_signals
from trispike.datasets.sources import Loaded
from trispike.model.network.file import History
from trispike.model.network.scale import Scale

log = logging.getLogger(__name__)


def with_trained_on(history: History, grey: Images, source: Loaded) -> History:
    """The same history, in which these samples of `source` too have trained the network."""
    history = _with_unrecorded(history, source) or history
    return with_record_of(history, fingerprints_of(grey))


def have_trained(
    images: Images, scale: Scale, history: History, source: Loaded
) -> NDArray[np.bool_]:
    """Which of these samples of `source` are in the record, as they are or as copies.

    A window that overlaps one of those counts too.
    """
    if history.unrecorded and not history.is_format_1:
        completed = _with_unrecorded(history, source)
        if completed is None:
            log.info("The network comes from one in format 1, whose samples are not on record.")
        history = completed or history
    is_seen = np.zeros(len(images.labels), bool)
    if not history.record:
        return is_seen
    # A copy with another gain or offset looks like its original once it has its own scale.
    scales = [scale, own_scale(images) or scale]
    if history.unrecorded:
        scales.append(scale_from_zero(images))
    size = _fingerprinted_size(images)
    distinct_scales = {(each.black, each.white): each for each in scales}
    for each in distinct_scales.values():
        fingerprints = fingerprints_of(images.scaled(each))
        is_seen |= are_recorded(fingerprints, history, size, images.is_lossy)
    return with_overlapping(images, is_seen)


def _fingerprinted_size(images: Images) -> int:
    """How many values go into a sample's fingerprint."""
    if images.needs_scale:
        return int(images.pixels.shape[1])
    if images.spans is not None and holds_signals(images):
        return int(np.median([each.values.size for each in images.pixels]))
    return FINGERPRINTED_SIZE


def _with_unrecorded(history: History, source: Loaded) -> History | None:
    """If a network in format 1 learnt from this very source, its samples can be recorded now."""
    unrecorded = history.unrecorded
    images = format_1.offered(source, unrecorded) if unrecorded else None
    if unrecorded is None or images is None:
        return None
    return with_record_of(history, fingerprints_of(images.take(slice(unrecorded.samples))))


def fingerprints_of(grey: Images) -> Fingerprints:
    return image_fingerprints(grey.pixels) if grey.fingerprints is None else grey.fingerprints
