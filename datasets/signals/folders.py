"""Folders of tables or .npy files, each a recording; or one long table."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trispike.datasets.event_camera import read_recording
from trispike.datasets.folders import Labelled, files_by_part
from trispike.datasets.images import MAX_BYTES, NO_LABEL, TRAIN
from trispike.datasets.signals.arrays import array_recording
from trispike.datasets.signals.recording import Recorded, Recording, agreed, signal_section
from trispike.datasets.signals.tables import TABLE_SUFFIXES, read_signal_tables
from trispike.model.design.keys import Design
from trispike.support.errors import InputError

SIGNAL_SUFFIXES = TABLE_SUFFIXES | {".npy"}
MAX_FILES = 200_000
NOTES = ("readme", "license", "licence", "notes", "citation")


def signal_files(path: Path) -> dict[str, Labelled]:
    """Each part's files. A file's class is its folder's name; a loose one has `NO_LABEL`."""
    if not path.is_dir():
        return {TRAIN: {path: NO_LABEL}}
    parts = files_by_part(path, SIGNAL_SUFFIXES, NOTES)
    all_files = [file for files in parts.values() for file in files]
    if len(all_files) > MAX_FILES or sum(file.stat().st_size for file in all_files) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GB")
    return parts


def read_signal_files(parts: Mapping[str, Labelled], design: Design) -> Recorded:
    files = {path: label for found in parts.values() for path, label in found.items()}
    tables = {path: label for path, label in files.items() if path.suffix.lower() != ".npy"}
    recordings = read_signal_tables(tables, signal_section(design)) if tables else {}
    for path in files.keys() - tables.keys():
        name = f"{path.parent.name}/{path.name}"
        array = np.array(read_recording(path))
        recordings[path] = array_recording(array, files[path], design, str(path), name)
    recordings = _with_classes(recordings, files)
    return agreed({part: [recordings[path] for path in found] for part, found in parts.items()})


def _with_classes(recordings: dict[Path, Recording], files: Labelled) -> dict[Path, Recording]:
    """A label column that never changes within a file gives that file its class."""
    by_row = {
        path: each.label for path, each in recordings.items() if not isinstance(each.label, str)
    }
    if all((labels == labels[0]).all() and labels[0] != NO_LABEL for labels in by_row.values()):
        # If it only repeats what the folders say, their names are the better ones.
        pairs = {(files[path], str(labels[0])) for path, labels in by_row.items()}
        folders = {folder for folder, _ in pairs}
        labels = {label for _, label in pairs}
        keeps_folders = len(pairs) == len(folders) == len(labels) and NO_LABEL not in folders
        for path, own in by_row.items():
            label = files[path] if keeps_folders else str(own[0])
            recordings[path] = recordings[path]._replace(label=label)
    for path, recording in recordings.items():
        if isinstance(recording.label, str) and recording.label == NO_LABEL:
            recordings[path] = recording._replace(label=_class_in_name(path, files))
    return recordings


def _class_in_name(path: Path, files: Labelled) -> str:
    name, underscore, _ = path.stem.partition("_")
    if name and underscore and len(files) > 1:
        return name.lower()
    raise InputError(
        f"{path} has no class: put it into a folder for each class, name it CLASS_ANYTHING, or "
        "name its label column as signal.label_column"
    )
