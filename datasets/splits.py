"""From a source and `--classes` to the samples that train and those that are held out."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets import format_1
from trispike.datasets.examples import with_examples
from trispike.datasets.images import TEST, TRAIN, VALIDATION, Images
from trispike.datasets.inputs import as_inputs, check_size, with_step_labels
from trispike.datasets.record import have_trained, with_trained_on
from trispike.datasets.scaling import checked_scale, is_alike, scale_from_zero, training_scale
from trispike.datasets.selection import (
    HOLD_OUT_EVERY,
    balanced,
    check_limit,
    every_fifth,
    every_nth,
    limited,
    without,
)
from trispike.datasets.signals.scaling import signal_scale
from trispike.datasets.sources import Loaded, Source, loaded
from trispike.model.design.keys import Design
from trispike.model.network.file import History
from trispike.model.network.samples import UNKNOWN
from trispike.model.network.scale import GREY_LEVELS
from trispike.support.errors import InputError

MOST_NAMED = 12  # classes in one message

log = logging.getLogger(__name__)


class Dataset(NamedTuple):
    """Samples that are fitted to a network's inputs and classes."""

    pixels: np.ndarray
    """Grey levels, or objects that hold spikes. `stimuli` makes either ready for a core."""
    labels: NDArray[np.int64]
    """Places in the network's class names; `UNKNOWN` for a class that it never learnt."""


class Unseen(NamedTuple):
    """The samples to score, none of which has trained the network."""

    samples: Dataset
    left_out: int
    """How many are not among them, because they trained the network."""
    names: np.ndarray
    """Each one's file, or its place in its array."""


def with_validation(source: Source, design: Design, fold: int = 0) -> Loaded:
    """A source whose test part is for choosing settings on: its val part, or a fifth of train."""
    source = loaded(source, design)
    images = offered(source)
    if TRAIN in source.parts and VALIDATION in source.parts:
        return Loaded(str(source), {TRAIN: images, TEST: source.parts[VALIDATION]})
    held_out = every_nth(images, HOLD_OUT_EVERY, fold)
    return Loaded(str(source), {TRAIN: without(images, held_out), TEST: images.take(held_out)})


def training_set(
    source: Source,
    design: Design,
    classes: Sequence[str] = (),
    limit: int | None = None,
    start: History | None = None,
) -> tuple[Dataset, History]:
    """The samples that train a new network, and the history that it will have.

    If it starts from another network's weights, `start` is that one's history, whose record it
    inherits.
    """
    source = loaded(source, design)
    images = offered(source)
    check_size(images, design, source)
    images = without(images, _set_aside(images, source, design))
    names = list(classes) or images.classes()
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
    inherited = start.signal_scale if start else None
    scale_of_signals = inherited or signal_scale(images, design, source)
    images = limited(images, limit).scaled(scale)
    history = History(
        class_names=tuple(names),
        is_subset=bool(classes),
        source_digest=_digest(source),
        samples=len(images.labels),
        scale=scale,
        signal_scale=scale_of_signals,
        record=start.record if start else b"",
        unrecorded=start.unrecorded if start else None,
    )
    return _dataset_and_history(images, source, design, history)


def further_training_set(
    source: Source,
    design: Design,
    known: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
) -> tuple[Dataset, History]:
    """As `training_set`, for a network that goes on learning.

    It keeps its classes, its scale and its record. New classes take its spare outputs.
    """
    source = loaded(source, design)
    images = _picked(offered(source), known, classes, source)
    check_size(images, design, source)
    scale = known.scale or scale_from_zero(images)
    images = limited(images, limit).scaled(checked_scale(images, scale, source))
    history = History(
        **known.model_dump(include={"is_subset", "unrecorded", "signal_scale"}),
        class_names=with_new_classes(known, images.classes(), design, source),
        source_digest=_digest(source),
        samples=len(images.labels),
        scale=scale,
        record=known.record,
        examples=known.examples,
    )
    return _dataset_and_history(images, source, design, history)


def with_new_classes(
    known: History, classes: Sequence[str], design: Design, source: object
) -> tuple[str, ...]:
    """The network's class names with any new `classes` after them, if it has outputs for those."""
    new = [name for name in classes if name not in known.class_names]
    names = (*known.class_names, *new)
    outputs = design.network.classes
    if len(names) > outputs:
        raise InputError(
            f"{source} has classes that the network never learnt ({', '.join(new[:MOST_NAMED])}), "
            f"and it has {outputs - len(known.class_names) or 'no'} spare output for them beside "
            f"{', '.join(known.class_names)}. Add outputs with --set network.classes={len(names)}, "
            "after which a board needs a new bitstream, or pick classes with --classes"
        )
    return names


def more_lessons(
    source: Source, design: Design, history: History, limit: int | None = None
) -> tuple[Dataset, History]:
    """For learning outside `train`: the samples, and the same history with them in its record."""
    source = loaded(source, design)
    _known_classes(offered(source), history, (), source)  # refuses new ones
    dataset, further = further_training_set(source, design, history, limit=limit)
    return dataset, history.model_copy(update={"record": further.record})


def format_1_training_set(
    source: Loaded, design: Design, history: History, limit: int | None
) -> tuple[Dataset, History] | None:
    """What a checkpoint in format 1 is learning from, if this source and limit give that."""
    images = format_1.offered(source, history.unrecorded) if history.unrecorded else None
    if images is None or len(images.labels[:limit]) != history.samples:
        return None
    return _dataset_and_history(images.take(slice(limit)), source, design, history)


def scoring_set(
    source: Source,
    design: Design,
    history: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
) -> Dataset:
    return unseen_samples(source, design, history, classes, limit, validation).samples


def unseen_samples(
    source: Source,
    design: Design,
    history: History,
    classes: Sequence[str] = (),
    limit: int | None = None,
    validation: bool = False,
) -> Unseen:
    source = loaded(source, design)
    check_limit(limit)
    if history.unrecorded and history.is_format_1:
        images, scale = format_1.held_out(source, history.unrecorded, validation), GREY_LEVELS
    else:
        images = _held_out(source, history, validation)
        check_size(images, design, source)
        scale = checked_scale(images, history.scale or scale_from_zero(images), source)

    is_seen = have_trained(images, scale, history, source)
    left_out = int(is_seen.sum())
    if is_seen.all() and validation:
        raise InputError("the network trained on every image; leave some out with train --limit")
    if is_seen.all():
        raise InputError(
            f"all {left_out} samples that {source} has to score trained the network; "
            "give it samples that it has not seen"
        )
    if left_out:
        log.info("Left out %d samples of %s that trained the network.", left_out, source)
        images = images.take(~is_seen)

    if history.is_format_1:
        if classes or (history.is_subset and not validation):
            images = balanced(images, classes or history.class_names, source)
        _check_known(images, history, source)
        images = images.take(slice(limit))
    elif design.readout.unknown_below:  # the right answer for any other class is "unknown"
        images = limited(balanced(images, classes, source) if classes else images, limit)
    else:
        images = limited(_known_classes(images, history, classes, source), limit)
    return Unseen(
        as_dataset(images.scaled(scale), history, design, source), left_out, images.found_as()
    )


def validation_set(
    source: Loaded, design: Design, history: History, limit: int | None, most: int
) -> Dataset | None:
    """Up to `most` samples for a learning curve: from the val part, or else unused ones."""
    images = source.parts.get(VALIDATION)
    if images is None:
        if not (limit or design.training.validation_share):
            return None
        images = offered(source)
    scale = checked_scale(images, history.scale or scale_from_zero(images), source)
    is_known = np.isin(images.labels, history.class_names)
    images = images.take(is_known & ~have_trained(images, scale, history, source))
    if not len(images.labels) or set(images.classes()) - set(history.class_names):
        return None
    return as_dataset(limited(images, most).scaled(scale), history, design, source)


def _set_aside(images: Images, source: Loaded, design: Design) -> NDArray[np.bool_]:
    """Marks the samples that `training.validation_share` keeps from training."""
    share = design.training.validation_share
    if not share or VALIDATION in source.parts:
        return np.zeros(len(images.labels), bool)
    return every_nth(images, round(1 / share))


def _is_split(source: Loaded) -> bool:
    return TRAIN in source.parts and len(source.parts) > 1


def offered(source: Loaded) -> Images:
    """The samples that may train: the train part, less a fifth if the source has no other part."""
    whole = source.training_part
    if _is_split(source):
        return whole
    _say_once(str(source), is_signal=whole.spans is not None)
    return without(whole, every_fifth(whole))


def _held_out(source: Loaded, history: History, validation: bool) -> Images:
    """The samples to score, before those that trained the network are taken out."""
    parts = source.parts
    if validation and VALIDATION in parts:
        return parts[VALIDATION]
    if _is_split(source):
        if validation:
            return parts[TRAIN]
        return parts.get(TEST) or parts[VALIDATION]
    whole = source.training_part
    if _digest(source) != history.source_digest:
        return whole
    if validation:
        return without(whole, every_fifth(whole))
    # The same fifth whatever --limit and --classes left unused, so that runs can be compared.
    if not every_fifth(whole).any():
        raise InputError(f"{source} has no test part, and too few images to hold any out")
    return whole.take(every_fifth(whole))


def _digest(source: Loaded) -> str:
    """Identifies the training part, and whether it stands alone, as that changes what trains."""
    return ("train " if _is_split(source) else "whole ") + source.training_part.digest()


@lru_cache(maxsize=1)
def _say_once(source: str, is_signal: bool) -> None:
    held_out = "about a fifth, by recording," if is_signal else "every fifth sample of each class"
    log.info("%s has one part, so %s is held out to test.", source, held_out)


def _picked(images: Images, history: History, classes: Sequence[str], source: Loaded) -> Images:
    """The samples of `classes`, or else of the classes that were picked for training."""
    if history.is_subset and not classes:
        present = set(images.labels.tolist())
        classes = [name for name in history.class_names if name in present]
    return balanced(images, classes, source) if classes else images


def _known_classes(
    images: Images, history: History, classes: Sequence[str], source: Loaded
) -> Images:
    images = _picked(images, history, classes, source)
    _check_known(images, history, source)
    return images


def _check_known(images: Images, history: History, source: Loaded) -> None:
    if unknown := sorted(set(images.classes()) - set(history.class_names)):
        raise InputError(
            f"{source} has classes that the network never learnt "
            f"({', '.join(unknown[:MOST_NAMED])}); it knows {', '.join(history.class_names)}. "
            "Pick from those with --classes, or teach it the others with `trispike train NET`"
        )


def _dataset_and_history(
    grey: Images, source: Loaded, design: Design, history: History
) -> tuple[Dataset, History]:
    """The samples as a dataset, and the history with them in its record and its kept examples."""
    dataset = as_dataset(grey, history, design, source)
    most_kept = design.training.kept_per_class
    examples = with_examples(history.examples, dataset.pixels, dataset.labels, most_kept)
    history = with_trained_on(history, grey, source)
    return dataset, history.model_copy(update={"examples": examples})


def as_dataset(grey: Images, history: History, design: Design, source: object) -> Dataset:
    places = dict.fromkeys(grey.classes(), UNKNOWN)
    places |= {name: place for place, name in enumerate(history.class_names)}
    labels = np.array([places[name] for name in grey.labels.tolist()], np.int64)
    inputs = as_inputs(grey, design, source, history.signal_scale)
    if grey.step_labels is not None:
        inputs = with_step_labels(inputs, grey.step_labels, places)
    return Dataset(inputs, labels)
