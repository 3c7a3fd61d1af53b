"""Signals that are arrays already: an .npz, .npy files, or pairs in memory."""

import logging
import math

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import NO_LABEL, is_one_hot, label_names
from trispike.datasets.rasters import checked_raster, takes_spikes
from trispike.datasets.signals.overlaps import places_in_recordings
from trispike.datasets.signals.recording import FILL_GAPS, Recording, filled, signal_section
from trispike.model.design.keys import Design
from trispike.support.errors import InputError

# A flat array with labels that stay the same for this many times its width is one long recording.
LEAST_RUN_TO_WIDTH = 4
LEAST_WINDOW_STEPS = 8

log = logging.getLogger(__name__)


def has_step_labels(array: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the labels are [sample, step], or one-hot as [sample, step, class]."""
    if array.ndim < 2 or labels.shape[:2] != array.shape[:2] or labels.shape[1] == 1:
        return False
    return not is_one_hot(labels)


def array_recordings(
    array: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, design: Design, origin: str
) -> list[Recording]:
    """From [sample, step, channel]. `groups` says which recording or person each sample is of."""
    if array.ndim == 0 or not array.size:
        raise InputError(f"{origin} holds no signal")
    if len(np.atleast_1d(labels)) != len(array):
        raise InputError(f"{origin}: {len(array)} samples but {len(np.atleast_1d(labels))} labels")
    if _is_one_recording(array, labels):
        log.info("%s is taken for one long recording, with a label for each row.", origin)
        return [array_recording(array, labels, design, origin, 0)]
    names = labels if has_step_labels(array, labels) else label_names(labels, origin)
    recordings = [
        array_recording(each, label, design, f"{origin}[{number}]", number)
        for number, (each, label) in enumerate(zip(array, names, strict=True))
    ]
    if groups is not None:
        if groups.shape != (len(array),):
            raise InputError(f"{origin}: its groups must be one name or number for each sample")
        # The windows of a group are laid one after another, so that none overlaps the next.
        numbers = np.unique(groups, return_inverse=True)[1].tolist()
        places = [(group, number * array.shape[1]) for number, group in enumerate(numbers)]
    elif takes_spikes(design):
        return recordings
    else:
        places = places_in_recordings([recording.values for recording in recordings])
    return [each._replace(place=place) for each, place in zip(recordings, places, strict=True)]


def array_recording(
    array: np.ndarray, label: object, design: Design, origin: str, name: str | int
) -> Recording:
    """From [step, channel], or [step] for one channel; and one label, or one for each step."""
    if takes_spikes(design):
        values: np.ndarray = checked_raster(array, design, origin)
    else:
        values = _checked_values(array, design, origin)
    labels = np.asarray(label)
    if labels.size == 1:
        return Recording(values, str(label_names(labels.reshape(1), origin)[0]), origin, name)
    if len(labels) != len(values):
        raise InputError(f"{origin}: {len(values)} steps but {len(labels)} labels")
    return Recording(values, _step_labels(labels, origin), origin, name)


def _checked_values(array: np.ndarray, design: Design, origin: str) -> np.ndarray:
    if array.ndim == 0 or array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{origin} must be a signal: numbers as [step, channel]")
    values = array.reshape(len(array), math.prod(array.shape[1:]))
    is_missing = ~np.isfinite(values)
    if not is_missing.any():
        return values
    if signal_section(design).gaps == "fill" and not is_missing.all(axis=0).any():
        return filled(values)
    step, channel = np.argwhere(is_missing)[0]
    raise InputError(
        f"{origin}: step {step}: channel {channel} has {values[step, channel]} for a reading; "
        f"mend the array, {FILL_GAPS}"
    )


def _step_labels(labels: np.ndarray, origin: str) -> NDArray[np.str_]:
    """-1, NaN and a one-hot row of zeros are no label."""
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not np.isin(labels, (0, 1)).all() or labels.sum(axis=1).max() > 1:
            raise InputError(f"{origin}: a step's label must be a number, a name or a one-hot row")
        labels = np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels)
    distinct, places = np.unique(labels.ravel(), return_inverse=True)
    names = [NO_LABEL if name == "-1" else name for name in label_names(distinct, origin).tolist()]
    return np.array(names)[places]


def _is_one_recording(array: np.ndarray, labels: np.ndarray) -> bool:
    """Whether a flat array is [step, channel], and not windows of one channel as [sample, step].

    Only the labels can tell. Those of a recording last long and come back, whereas those of
    windows are shuffled or sorted.
    """
    if array.ndim == 1:
        return True
    if array.ndim > 2 or labels.size != len(array):
        return False
    rows, width = array.shape
    classes, class_of_row = np.unique(labels.ravel(), return_inverse=True)
    runs = np.count_nonzero(np.diff(class_of_row)) + 1
    last_long = rows / runs >= LEAST_RUN_TO_WIDTH * width
    come_back = runs > len(classes)
    return bool(last_long and (come_back or width < LEAST_WINDOW_STEPS))
