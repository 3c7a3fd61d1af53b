"""A folder of files for each class, with or without train/, val/ and test/ above them."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from trispike.datasets.images import PART_NAMES, TRAIN, VALIDATION
from trispike.support.errors import InputError

Labelled = dict[Path, str]  # each file's class


def labelled_files(
    folder: Path, suffixes: Collection[str], by_name: bool = False
) -> dict[str, Labelled]:
    """By part; empty if there are none. With `by_name`, loose files are CLASS_ANYTHING."""
    folders = _part_folders(folder)
    parts = {part: _labelled(path, suffixes, by_name) for part, path in folders.items()}
    if not parts.get(VALIDATION):
        parts.pop(VALIDATION, None)  # a data set may come with one that has no labels
    empty = [folders[part] for part, files in parts.items() if not files]
    if len(empty) == len(parts):
        return {}
    if empty:
        raise InputError(f"{empty[0]} has no folder of files for each class, as its neighbour has")
    return parts


def file_names(files: Labelled) -> np.ndarray:
    return np.array([f"{path.parent.name}/{path.name}" for path in files])


def _part_folders(folder: Path) -> dict[str, Path]:
    folders: dict[str, Path] = {}
    for path in _visible(folder):
        part = PART_NAMES.get(path.name.lower())
        if part and path.is_dir():
            if part in folders:
                raise InputError(f"both {folders[part]} and {path} could be the {part} part")
            folders[part] = path
    # With neither of the others beside it, valid/ is a class, as beside invalid/.
    return folders if folders.keys() - {VALIDATION} else {TRAIN: folder}


def _labelled(folder: Path, suffixes: Collection[str], by_name: bool) -> Labelled:
    def files(parent: Path) -> list[Path]:
        return [path for path in _visible(parent) if path.suffix.lower() in suffixes]

    found = {path: sub.name for sub in _visible(folder) if sub.is_dir() for path in files(sub)}
    loose = files(folder) if by_name else []
    if found and loose:
        raise InputError(f"{loose[0]} lies outside the folders of the classes; move it into one")
    for path in loose:
        name, underscore, _ = path.stem.partition("_")
        if not (name and underscore):
            raise InputError(
                f"{path} has no class: name it CLASS_ANYTHING, or use a folder for each"
            )
        found[path] = name.lower()
    return found


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
