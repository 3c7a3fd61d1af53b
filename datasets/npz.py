"""An .npz of images or rasters, and labels, under the names that are usual for them."""

import re
from pathlib import Path

from trispike.datasets.images import MAX_BYTES, PART_NAMES, TEST, TRAIN, VALIDATION, Images, Parts
from trispike.datasets.rasters import labelled_rasters, takes_spikes
from trispike.model.design.keys import Design
from trispike.support.errors import InputError
from trispike.support.npz_file import read_arrays

ROLES = {
    **dict.fromkeys(("x", "images", "data"), "images"),
    **dict.fromkeys(("y", "labels", "target", "targets"), "labels"),
}


def read_npz(path: Path, design: Design) -> Parts:
    arrays = read_arrays(path, MAX_BYTES)
    names = list(arrays)
    keys: dict[tuple[str, str], str] = {}
    for key in names:
        words = set(re.split(r"[-_ ]", key.lower()))
        role = ROLES.get("".join(words - PART_NAMES.keys()), "")
        named = {PART_NAMES[word] for word in words & PART_NAMES.keys()}
        place = (TEST if TEST in named else min(named, default=TRAIN), role)
        if role and place in keys:
            raise InputError(f"{path}: both {keys[place]} and {key} could be the {' '.join(place)}")
        keys[place] = key
    parts = {}
    for part in (TRAIN, VALIDATION, TEST):
        images, labels = keys.get((part, "images")), keys.get((part, "labels"))
        if images and labels and takes_spikes(design):
            origin = f"{path}, {images}"
            parts[part] = labelled_rasters(arrays.pop(images), arrays[labels], design, origin)
        elif images and labels:
            parts[part] = Images.of(arrays[images], arrays[labels], f"{path}, {images}")
        elif images or labels:
            raise InputError(
                f"{path} has {images or labels} but no {part} {'labels' if images else 'images'}"
            )
    if not parts.keys() - {VALIDATION}:
        raise InputError(
            f"{path} needs x_train, y_train, x_test and y_test, or images and labels; "
            f"it has {', '.join(names) or 'nothing'}"
        )
    return parts
