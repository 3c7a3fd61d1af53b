"""Labelled footage: folders in the YOLO or the MOTChallenge layout."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.support.errors import InputError
from trispike.tracking.box_files import read_mot, read_yolo
from trispike.tracking.boxes import NO_ID, Floats, Vehicles
from trispike.tracking.frames import picture_size, pictures_in, sequence_pictures

MAX_DEPTH = 4  # of folders that are searched for clips
MAX_PICTURES = 1_000_000
HELD_OUT_SPLITS = {"val", "valid", "validation", "test"}


class Frame(NamedTuple):
    picture: Path
    size: tuple[int, int]
    """Width and height."""
    vehicles: Vehicles
    ignored: Floats
    """Regions in which a detection is neither right nor wrong."""


class Clip(NamedTuple):
    folder: Path
    frames: list[Frame]

    @property
    def has_ids(self) -> bool:
        ids = np.concatenate([frame.vehicles.ids for frame in self.frames])
        return bool(len(ids) and (ids != NO_ID).all())


def read_clips(folders: Iterable[Path], classes: int = 1) -> list[Clip]:
    """Each folder as a clip, or else every clip below it."""
    return [clip for folder in folders for clip in _clips_of(folder, classes)]


def _clips_of(folder: Path, classes: int) -> list[Clip]:
    if not folder.is_dir():
        raise InputError(f"no folder at {folder}")
    if clips := list(_clips_within(folder, classes, MAX_DEPTH)):
        return clips
    raise InputError(
        f"{folder} holds no labelled pictures: neither images/ beside labels/ (YOLO), "
        "nor img1/ beside gt/gt.txt (MOTChallenge)"
    )


def _clips_within(folder: Path, classes: int, depth: int) -> Iterator[Clip]:
    if (folder / "gt/gt.txt").exists() or (folder / "img1").is_dir():
        yield _mot_clip(folder, classes)
    elif pictures := pictures_in(folder / "images"):
        yield _yolo_clip(folder, pictures, classes)
    elif (folder / "images").is_dir():
        yield from _clips_within(folder / "images", classes, depth)
    elif (pictures := pictures_in(folder)) and _label_folder(folder).is_dir():
        yield _yolo_clip(folder, pictures, classes)
    elif depth:
        inner = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
        names = {path.name.lower() for path in inner}
        if "train" in names and names & HELD_OUT_SPLITS:
            raise InputError(f"{folder} holds training and held-out data; name one of its folders")
        for path in inner:
            yield from _clips_within(path, classes, depth - 1)


def _label_folder(pictures: Path) -> Path:
    """YOLO mirrors the last images/ of a path as labels/. Darknet keeps both in one folder."""
    if any(pictures.glob("*.txt")) and not (pictures.parent / "labels").is_dir():
        return pictures
    for folder in (pictures, *pictures.parents, pictures.absolute(), *pictures.absolute().parents):
        if folder.name == "images":
            return folder.with_name("labels") / pictures.absolute().relative_to(folder.absolute())
    return pictures


def _yolo_clip(folder: Path, pictures: list[Path], classes: int) -> Clip:
    if len(pictures) > MAX_PICTURES:
        raise InputError(f"{folder} holds more than the limit of {MAX_PICTURES:,} pictures")
    labels = _label_folder(pictures[0].parent)
    frames = []
    for picture in pictures:
        path = labels / f"{picture.stem}.txt"
        if not path.exists():
            raise InputError(
                f"{path} is missing, the labels of {picture.name}; "
                "an empty file marks a picture without vehicles"
            )
        size = picture_size(picture)
        frames.append(Frame(picture, size, read_yolo(path, size, classes), np.empty((0, 4))))
    return Clip(folder, frames)


def _mot_clip(folder: Path, classes: int) -> Clip:
    pictures = sequence_pictures(folder)
    size, length = picture_size(pictures[0]), len(pictures)
    rows = read_mot(folder / "gt/gt.txt", size, length, classes)
    ignored = [regions.boxes for regions in rows.by_frame(length, rows.confidences == 0)]
    if (path := folder / "gt/ignore.txt").exists():
        listed = read_mot(path, size, length).by_frame(length)
        ignored = [
            np.vstack((boxes, more.boxes)) for boxes, more in zip(ignored, listed, strict=True)
        ]
    parts = zip(pictures, rows.by_frame(length, rows.confidences != 0), ignored, strict=True)
    return Clip(folder, [Frame(path, size, seen, regions) for path, seen, regions in parts])
