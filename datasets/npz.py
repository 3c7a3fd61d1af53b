"""An .npz of samples and labels, under the names that are usual for them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.images import MAX_BYTES, PART_NAMES, TEST, TRAIN, VALIDATION
from trispike.support.errors import InputError
from trispike.support.npz_file import read_arrays

ROLES = {
    **dict.fromkeys(("x", "images", "data", "signals", "windows"), "images"),
    **dict.fromkeys(("y", "labels", "target", "targets"), "labels"),
    **dict.fromkeys(("group", "groups", "recording", "recordings"), "groups"),
}


class Arrays(NamedTuple):
    samples: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None
    """For a signal's windows: which recording each is cut from."""
    origin: str


def read_npz(path: Path) -> dict[str, Arrays]:
    """The arrays of each part that the file has."""
    arrays = read_arrays(path, MAX_BYTES)
    keys: dict[tuple[str, str], str] = {}
    for key in arrays:
        part, role = _part_and_role(key)
        place = (part, role)
        if role and place in keys:
            raise InputError(f"{path}: both {keys[place]} and {key} could be the {' '.join(place)}")
        keys[place] = key
    parts = {}
    for part in (TRAIN, VALIDATION, TEST):
        images, labels = keys.get((part, "images")), keys.get((part, "labels"))
        if images and labels:
            groups = arrays.get(keys.get((part, "groups"), ""))
            parts[part] = Arrays(arrays[images], arrays[labels], groups, f"{path}, {images}")
        elif images or labels:
            raise InputError(
                f"{path} has {images or labels} but no {part} {'labels' if images else 'images'}"
            )
    if not parts.keys() - {VALIDATION}:
        raise InputError(
            f"{path} needs x_train, y_train, x_test and y_test, or images and labels; "
            f"it has {', '.join(arrays) or 'nothing'}"
        )
    return parts


def _part_and_role(key: str) -> tuple[str, str]:
    """("train", "images") for x_train. The role is empty for an array of no known use."""
    words = set(re.split(r"[-_ ]", key.lower()))
    role = ROLES.get("".join(words - PART_NAMES.keys()), "")
    named = {PART_NAMES[word] for word in words & PART_NAMES.keys()}
    if TEST in named:
        return TEST, role
    return VALIDATION if named == {VALIDATION} else TRAIN, role
