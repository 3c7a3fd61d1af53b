"""From a source and `--classes` to the samples that train and those that are held out."""

import hashlib
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.array.images import shrunk
from trispike.model.design import Design
from trispike.model.errors import InputError
from trispike.model.network import History
from trispike.model.samples import Events
from trispike.tasks.data.images import TEST, TRAIN, Images, Parts
from trispike.tasks.data.sources import Loaded, Source, loaded

HOLD_OUT_EVERY = 5

log = logging.getLogger(__name__)


class Dataset(NamedTuple):
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]
    """Places in the network's class names."""


def with_validation(source: Source, design: Design) -> Loaded:
    """A source whose test part is a fifth of the training part, for choosing settings on."""
    source = loaded(source, design)
    images = _training_part(source.parts, source)
    held_out = _held_out(images)
    return Loaded(str(source), {TRAIN: images.take(~held_out), TEST: images.take(held_out)})


def training_set(
    source: Source, design: Design, classes: Sequence[str] = (), limit: int | None = None
) -> tuple[Dataset, History]:
    source = loaded(source, design)
    parts = source.parts
    whole = parts.get(TRAIN) or parts[TEST]
    images = _training_part(parts, source)
    names = list(classes) or sorted(np.unique(images.labels).tolist(), key=lambda n: (len(n), n))
    if classes:
        images = _balanced(images, classes, source)
    if len(names) < 2:
        raise InputError(f"{source} gives only the class {names[0]}; learning needs two")
    if len(names) > design.network.classes:
        raise InputError(
            f"{source} has {len(names)} classes, but the design has {design.network.classes}; "
            f"use --set network.classes={len(names)}, or pick some with --classes"
        )
    data = _dataset(images, names, design, source, limit)
    history = History(
        class_names=tuple(names),
        is_subset=bool(classes),
        source_digest=_digest(whole),
        samples=len(data.labels),
    )
    return data, history


def scoring_set(
    source: Source,
    design: Design,
    history: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
) -> Dataset:
    """The test part, or for `validation` the training images that the network has not seen."""
    source, names = loaded(source, design), history.class_names
    parts = source.parts
    is_own = _digest(parts.get(TRAIN) or parts[TEST]) == history.source_digest
    if validation:
        if not is_own:
            raise InputError(f"--validation needs the data that trained the network, not {source}")
        images = _training_part(parts, source)
        images = _balanced(images, names, source) if history.is_subset else images
        images = images.take(slice(history.samples, None))
        if not len(images.labels):
            raise InputError(
                "the network trained on every image; leave some out with train --limit"
            )
    elif TEST in parts and (TRAIN in parts or not is_own):
        images = parts[TEST]
    else:
        (whole,) = parts.values()
        _say_once(str(source))
        images = whole.take(_held_out(whole))
        if not len(images.labels):
            raise InputError(f"{source} has no test part, and too few images to hold any out")
    if classes or (history.is_subset and not validation):
        images = _balanced(images, classes or names, source)
    if unknown := sorted(set(images.labels.tolist()) - set(names)):
        raise InputError(
            f"{source} has classes that the network never learnt ({', '.join(unknown[:12])}); "
            f"it knows {', '.join(names)}"
        )
    return _dataset(images, names, design, source, limit)


def _training_part(parts: Parts, source: Source) -> Images:
    if len(parts) == 2:
        return parts[TRAIN]
    (whole,) = parts.values()
    _say_once(str(source))
    return whole.take(~_held_out(whole))


@lru_cache(maxsize=1)
def _say_once(source: str) -> None:
    log.info("%s has one part, so every fifth sample of each class is held out to test.", source)


def _held_out(images: Images) -> NDArray[np.bool_]:
    return images.ranks() % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1


def _balanced(images: Images, classes: Sequence[str], source: Source) -> Images:
    present = np.unique(images.labels).tolist()
    for name in classes:
        if name not in present:
            raise InputError(f"{source} has no class {name!r}; it has {', '.join(present)}")
        if classes.count(name) > 1:
            raise InputError(f"--classes names {name} twice")
    images = images.take(np.isin(images.labels, classes))
    rarest = np.unique(images.labels, return_counts=True)[1].min()
    return images.in_turns().take(slice(rarest * len(classes)))


def _dataset(
    images: Images, names: Sequence[str], design: Design, source: Source, limit: int | None
) -> Dataset:
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    pixels, labels = images.take(slice(limit))
    if design.array:
        pixels = shrunk(pixels, design.array, design.network.inputs)
    if pixels.ndim > 1 and pixels.shape[1] != design.data_inputs:
        raise InputError(
            f"the images of {source} have {pixels.shape[1]} values each, "
            f"but network.inputs is {design.network.inputs}" + ", with a bias" * design.encoder.bias
        )
    if design.encoder.bias:
        pixels = _with_bias(pixels, design)
    places = {name: place for place, name in enumerate(names)}
    return Dataset(pixels, np.array([places[name] for name in labels.tolist()], np.int64))


def _with_bias(pixels: np.ndarray, design: Design) -> np.ndarray:
    if pixels.ndim > 1:
        return np.pad(pixels, [(0, 0), (0, 1)], constant_values=255)

    def biased(events: Events) -> Events:
        steps = np.arange(events.inputs[:, 0].max(initial=0) + 1)
        always = np.column_stack((steps, np.full_like(steps, design.data_inputs)))
        return Events.of(np.vstack((events.inputs, always)))

    return np.fromiter(map(biased, pixels), object)


def _digest(images: Images) -> str:
    digest, pixels = hashlib.sha256(), images.pixels
    for array in [pixels] if pixels.ndim > 1 else [events.inputs for events in pixels]:
        digest.update(array.data)
    digest.update("\0".join(images.labels.tolist()).encode())
    return digest.hexdigest()
