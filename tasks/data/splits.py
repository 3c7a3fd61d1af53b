"""From a source and `--classes` to the samples that train and those that are held out."""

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
from trispike.model.scale import GREY_LEVELS, Scale
from trispike.tasks.data import format_1
from trispike.tasks.data.fingerprints import (
    Fingerprints,
    are_recorded,
    image_fingerprints,
    with_record_of,
)
from trispike.tasks.data.images import TEST, TRAIN, VALIDATION, Images
from trispike.tasks.data.recordings import FINGERPRINTED
from trispike.tasks.data.scaling import (
    checked_scale,
    is_alike,
    own_scale,
    scale_from_zero,
    training_scale,
)
from trispike.tasks.data.selection import balanced, every_fifth, limited
from trispike.tasks.data.sources import Loaded, Source, loaded

MOST_NAMED = 12

log = logging.getLogger(__name__)


class Dataset(NamedTuple):
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int64]
    """Places in the network's class names."""


def with_validation(source: Source, design: Design) -> Loaded:
    """A source whose test part is for choosing settings on: its val part, or a fifth of train."""
    source = loaded(source, design)
    images = _offered(source)
    if TRAIN in source.parts and VALIDATION in source.parts:
        return Loaded(str(source), {TRAIN: images, TEST: source.parts[VALIDATION]})
    held_out = every_fifth(images)
    return Loaded(str(source), {TRAIN: images.take(~held_out), TEST: images.take(held_out)})


def training_set(
    source: Source,
    design: Design,
    classes: Sequence[str] = (),
    limit: int | None = None,
    start: History | None = None,
) -> tuple[Dataset, History]:
    """For a new network, which also inherits the record of the one that it may `start` from."""
    source = loaded(source, design)
    images = _offered(source)
    names = list(classes) or sorted(np.unique(images.labels).tolist(), key=lambda n: (len(n), n))
    if classes:
        images = balanced(images, classes, source)
    if len(names) < 2:
        raise InputError(f"{source} gives only the class {names[0]}; learning needs two")
    if len(names) > design.network.classes:
        raise InputError(
            f"{source} has {len(names)} classes, but the design has {design.network.classes}; "
            f"use --set network.classes={len(names)}, or pick some with --classes"
        )
    scale = training_scale(images, source)
    if start and start.scale and is_alike(scale, start.scale):
        scale = start.scale
    images = _grey(limited(images, limit), scale)
    history = History(
        class_names=tuple(names),
        is_subset=bool(classes),
        source_digest=_digest(source),
        samples=len(images.labels),
        scale=scale,
        record=start.record if start else b"",
        unrecorded=start.unrecorded if start else None,
    )
    return _lessons(images, source, design, history)


def further_training_set(
    source: Source,
    design: Design,
    known: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
) -> tuple[Dataset, History]:
    """For a network that goes on learning. It keeps its classes, its scale and its record."""
    source = loaded(source, design)
    images = _known_classes(_offered(source), known, classes, source)
    scale = known.scale or scale_from_zero(images)
    images = _grey(limited(images, limit), checked_scale(images, scale, source))
    history = History(
        **known.model_dump(include={"class_names", "is_subset", "unrecorded"}),
        source_digest=_digest(source),
        samples=len(images.labels),
        scale=scale,
        record=known.record,
    )
    return _lessons(images, source, design, history)


def more_lessons(
    source: Source, design: Design, history: History, limit: int | None = None
) -> tuple[Dataset, History]:
    """For learning outside `train`: the samples, and the same history with them in its record."""
    lessons, further = further_training_set(source, design, history, limit=limit)
    return lessons, history.model_copy(update={"record": further.record})


def format_1_training_set(
    source: Loaded, design: Design, history: History
) -> tuple[Dataset, History] | None:
    """What a checkpoint in format 1 is learning from, if that is this source."""
    images = format_1.trained_on(source, history.unrecorded) if history.unrecorded else None
    return _lessons(images, source, design, history) if images else None


def scoring_set(
    source: Source,
    design: Design,
    history: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
) -> Dataset:
    return unseen_samples(source, design, history, classes, limit, validation)[0]


def unseen_samples(
    source: Source,
    design: Design,
    history: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
) -> tuple[Dataset, int]:
    """What there is to score, and how many were left out because they trained the network."""
    source = loaded(source, design)
    if history.unrecorded and history.is_format_1:
        _say_once(
            "This network's file is in format 1, with no scale and no record of its samples. "
            f"If {source} has changed since the training, some of them may be scored."
        )
        images, scale = format_1.held_out(source, history.unrecorded, validation), GREY_LEVELS
    else:
        history = _with_unrecorded(history, source)
        images = _held_out(source, history, validation)
        _check_size(images, design, source)
        scale = checked_scale(images, history.scale or scale_from_zero(images), source)
    is_seen = _have_trained(images, scale, history)
    left_out = int(is_seen.sum())
    if is_seen.all() and validation:
        raise InputError("the network trained on every image; leave some out with train --limit")
    if is_seen.all():
        raise InputError(
            f"all {left_out} samples that {source} has to score trained the network; "
            "give it samples that it has not seen"
        )
    if left_out:
        _say_once(f"Left out {left_out} samples of {source} that trained the network.")
        images = images.take(~is_seen)
    if history.is_format_1:
        if classes or (history.is_subset and not validation):
            images = balanced(images, classes or history.class_names, source)
        _check_known(images, history, source)
        images = limited(images.take(slice(limit)), limit)
    else:
        images = limited(_known_classes(images, history, classes, source), limit)
    return _dataset(_grey(images, scale), history.class_names, design, source), left_out


def _is_split(source: Loaded) -> bool:
    return TRAIN in source.parts and len(source.parts) > 1


def _offered(source: Loaded) -> Images:
    """All that may train."""
    whole = source.training_part
    if _is_split(source):
        return whole
    _say_once(f"{source} has one part, so every fifth sample of each class is held out to test.")
    return whole.take(~every_fifth(whole))


def _held_out(source: Loaded, history: History, validation: bool) -> Images:
    """All that is to be scored, unless it has trained the network."""
    parts = source.parts
    if validation:
        return parts.get(VALIDATION) or _offered(source)
    if _is_split(source):
        return parts.get(TEST) or parts[VALIDATION]
    whole = source.training_part
    if _digest(source) != history.source_digest:
        return whole
    # The same fifth whatever --limit and --classes left unused, so that runs can be compared.
    if not every_fifth(whole).any():
        raise InputError(f"{source} has no test part, and too few images to hold any out")
    return whole.take(every_fifth(whole))


def _digest(source: Loaded) -> str:
    """A training part by itself is another source than it is beside a test part."""
    return ("train " if _is_split(source) else "whole ") + source.training_part.digest()


@lru_cache(maxsize=1)
def _say_once(notice: str) -> None:
    log.info("%s", notice)


def _known_classes(
    images: Images, history: History, classes: Sequence[str], source: Loaded
) -> Images:
    """Classes that were picked for training are picked again."""
    if history.is_subset and not classes:
        present = set(images.labels.tolist())
        classes = [name for name in history.class_names if name in present]
    if classes:
        images = balanced(images, classes, source)
    _check_known(images, history, source)
    return images


def _check_known(images: Images, history: History, source: Loaded) -> None:
    if unknown := sorted(set(images.labels.tolist()) - set(history.class_names)):
        raise InputError(
            f"{source} has classes that the network never learnt "
            f"({', '.join(unknown[:MOST_NAMED])}); it knows {', '.join(history.class_names)}. "
            "Pick from those with --classes, or train a new network on all the classes"
        )


def _grey(images: Images, scale: Scale) -> Images:
    if not images.needs_scale:
        return images
    return images._replace(pixels=scale.grey_levels(images.pixels))


def _fingerprints(grey: Images) -> Fingerprints:
    return image_fingerprints(grey.pixels) if grey.fingerprints is None else grey.fingerprints


def _lessons(
    grey: Images, source: Loaded, design: Design, history: History
) -> tuple[Dataset, History]:
    lessons = _dataset(grey, history.class_names, design, source)
    return lessons, with_record_of(_with_unrecorded(history, source), _fingerprints(grey))


def _with_unrecorded(history: History, source: Loaded) -> History:
    """If a network in format 1 learnt from this very source, its samples can be recorded now."""
    images = format_1.trained_on(source, history.unrecorded) if history.unrecorded else None
    return with_record_of(history, _fingerprints(images)) if images else history


def _have_trained(images: Images, scale: Scale, history: History) -> NDArray[np.bool_]:
    size = images.pixels.shape[1] if images.needs_scale else FINGERPRINTED[1]
    is_seen = np.zeros(len(images.labels), bool)
    if not history.record:
        return is_seen
    # A copy with another gain or offset looks like its original once it has its own scale.
    scales = {(each.black, each.white): each for each in (scale, own_scale(images) or scale)}
    for each in scales.values():
        is_seen |= are_recorded(_fingerprints(_grey(images, each)), history, size, images.is_lossy)
    return is_seen


def _check_size(images: Images, design: Design, source: Loaded) -> None:
    first = images.pixels[:1]
    if first.ndim == 1:
        return
    if design.array:
        first = shrunk(np.zeros_like(first, np.uint8), design.array, design.network.inputs)
    if first.shape[1] != design.data_inputs:
        bias = ", with a bias" if design.encoder.bias else ""
        raise InputError(
            f"the images of {source} have {first.shape[1]} values each, "
            f"but network.inputs is {design.network.inputs}{bias}"
        )


def _dataset(grey: Images, names: Sequence[str], design: Design, source: Loaded) -> Dataset:
    _check_size(grey, design, source)
    pixels = grey.pixels
    if design.array:
        pixels = shrunk(pixels, design.array, design.network.inputs)
    if design.encoder.bias:
        pixels = _with_bias(pixels, design)
    places = {name: place for place, name in enumerate(names)}
    return Dataset(pixels, np.array([places[name] for name in grey.labels.tolist()], np.int64))


def _with_bias(pixels: np.ndarray, design: Design) -> np.ndarray:
    if pixels.ndim > 1:
        return np.pad(pixels, [(0, 0), (0, 1)], constant_values=255)

    def biased(events: Events) -> Events:
        steps = np.arange(events.inputs[:, 0].max(initial=0) + 1)
        always = np.column_stack((steps, np.full_like(steps, design.data_inputs)))
        return Events.of(np.vstack((events.inputs, always)))

    return np.fromiter(map(biased, pixels), object)
