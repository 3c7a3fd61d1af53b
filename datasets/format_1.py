"""The data of a network in format 1, which keeps neither a scale nor a record of its samples.

Its weights were learnt from data that was scaled and split by the rules here, and its scores rest
on them, so they must not change.
"""

import logging

import numpy as np

from trispike.datasets.images import TEST, TRAIN, Images
from trispike.datasets.scaling import is_alike, own_scale
from trispike.datasets.selection import balanced, every_fifth
from trispike.datasets.sources import Loaded
from trispike.model.network.file import IMPORTED, Unrecorded
from trispike.model.network.scale import GREY_LEVELS
from trispike.support.errors import InputError

log = logging.getLogger(__name__)


def offered(source: Loaded, unrecorded: Unrecorded) -> Images | None:
    """The images that could train the network, in grey levels; it took the first ones of them.

    None unless this is the very source that trained it.
    """
    try:
        images = _grey(source.training_part, source)
    except InputError:
        return None
    if images.digest() != unrecorded.source_digest:
        return None
    if not (TRAIN in source.parts and TEST in source.parts):
        images = images.take(~every_fifth(images))
    return (
        balanced(images, unrecorded.picked_classes, source) if unrecorded.picked_classes else images
    )


def held_out(source: Loaded, unrecorded: Unrecorded, validation: bool) -> Images:
    """The images to score, in grey levels."""
    parts = source.parts
    own = offered(source, unrecorded)  # None for a source that did not train the network
    if own is None and unrecorded.source_digest != IMPORTED:
        log.warning(
            "This network's file is in format 1, with no record of its samples. If any of %s "
            "trained it, they may be scored; a network that is trained anew leaves them out.",
            source,
        )
    if validation:
        if own is None:
            raise InputError(f"--validation needs the data that trained the network, not {source}")
        return own.take(slice(unrecorded.samples, None))
    if TEST in parts and (TRAIN in parts or own is None):
        return _grey_to_score(parts[TEST], source)
    whole = _grey_to_score(source.training_part, source)
    if not every_fifth(whole).any():
        raise InputError(f"{source} has no test part, and too few images to hold any out")
    return whole.take(every_fifth(whole))


def _grey_to_score(part: Images, source: Loaded) -> Images:
    grey = _grey(part, source)
    own = own_scale(grey)
    if own and not is_alike(own, GREY_LEVELS):
        log.warning(
            "A network in format 1 scales %s by its brightest value, which serves it badly: it has "
            "outliers, an offset or a light ground. A network that is trained anew handles these.",
            source,
        )
    return grey


def _grey(part: Images, source: Loaded) -> Images:
    """Stretches the part so that its brightest value is 255, unless that is nearly so already."""
    if not part.needs_scale:
        return part
    pixels = part.pixels >> 8 if part.has_16_bit_files else part.pixels
    darkest, brightest = float(pixels.min()), float(pixels.max())
    if darkest < 0 or brightest == 0:
        cause = "has negative values" if darkest < 0 else "is black"
        raise InputError(f"{source} {cause} to a network in format 1; train the network anew")
    if not 127 < brightest <= 255:
        pixels = pixels.astype(np.float32) * np.float32(255 / max(brightest, 1))
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels)
    return part._replace(pixels=np.ascontiguousarray(pixels, np.uint8))
