"""A folder of files for each class, with or without train/, val/ and test/ above them."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np

from trispike.datasets.images import NO_LABEL, PART_NAMES, TRAIN, VALIDATION
from trispike.support.errors import InputError

Labelled = dict[Path, str]  # each file's class
HIDDEN = (".", "__MACOSX", "~$")  # the last marks a workbook that is open

log = logging.getLogger(__name__)


def labelled_files(
    folder: Path, suffixes: Collection[str], by_name: bool = False
) -> dict[str, Labelled]:
    """Each part's files with these suffixes, and their classes; empty if there are none.

    A file's class is its folder's name. With `by_name`, it may also lie loose as CLASS_ANYTHING.
    """
    folders = _part_folders(folder)
    parts = {part: _labelled(path, suffixes, by_name) for part, path in folders.items()}
    return _filled_parts(parts, folders)


def files_by_part(
    folder: Path, suffixes: Collection[str], notes: Collection[str]
) -> dict[str, Labelled]:
    """As `labelled_files`, for files that may hold their own labels. Loose ones have `NO_LABEL`.

    A loose file beside folders of classes only describes the data, and is left out. So is any file
    whose name is in `notes`.
    """

    def files(parent: Path) -> list[Path]:
        return [path for path in _files(parent, suffixes) if path.stem.lower() not in notes]

    def found(top: Path) -> Labelled:
        inner = {path: sub.name for sub in _visible(top) if sub.is_dir() for path in files(sub)}
        if inner and files(top):
            log.info("Left out %s, which lies outside the folders of the classes.", files(top)[0])
        return inner or dict.fromkeys(files(top), NO_LABEL)

    folders = _part_folders(folder)
    parts = _filled_parts({part: found(path) for part, path in folders.items()}, folders)
    if len(parts) == 1:  # the files themselves may be the parts, as train.csv and test.csv are
        loose = parts.get(TRAIN, {})
        named = {PART_NAMES.get(path.stem.lower(), ""): {path: NO_LABEL} for path in loose}
        if len(named) == len(loose) > 1 and "" not in named:
            return named
    return parts


def _filled_parts(parts: dict[str, Labelled], folders: dict[str, Path]) -> dict[str, Labelled]:
    """Refuses an empty part beside one that has files."""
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
    folders = [path for path in _visible(folder) if path.is_dir()]
    found = {path: sub.name for sub in folders for path in _files(sub, suffixes)}
    loose = _files(folder, suffixes) if by_name else []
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


def _files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(HIDDEN))
