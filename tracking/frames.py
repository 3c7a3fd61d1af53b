"""A video file or a folder of pictures, read one frame at a time."""

import configparser
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps

from trispike.datasets.pictures import check_size, opened_picture
from trispike.support.errors import InputError
from trispike.support.text import read_text
from trispike.tracking.boxes import Picture

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
FRAME_FOLDERS = ("img1", "images")
MAX_INFO_BYTES = 1 << 20
MIN_RATE_HZ, MAX_RATE_HZ = 0.5, 1000
QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations


@dataclass(frozen=True)
class Footage:
    """Iterating gives its frames, and can be done more than once."""

    path: Path
    pictures: list[Path]
    """Empty for a video file."""
    rate_hz: float
    length: int
    """The number of frames, or 0 if a video does not say."""

    def __iter__(self) -> Iterator[Picture]:
        frames = map(read_picture, self.pictures) if self.pictures else _decoded(self.path)
        first_shape = None
        for index, frame in enumerate(frames):
            first_shape = first_shape or frame.shape
            if frame.shape != first_shape:
                where = self.pictures[index] if self.pictures else f"{self.path}: frame {index + 1}"
                raise InputError(
                    f"{where} is {frame.shape[1]}x{frame.shape[0]}, but the frames before it are "
                    f"{first_shape[1]}x{first_shape[0]}"
                )
            yield frame
        if first_shape is None:
            raise InputError(f"{self.path} holds no frames")


def open_footage(path: Path, rate_hz: float | None = None) -> Footage:
    """`rate_hz` overrides the video's own rate, or that of a folder's seqinfo.ini."""
    pictures: list[Path] = []
    if path.is_dir():
        pictures = sequence_pictures(path)
        length = len(pictures)
        stated = _sequence_info(pictures[0].parent).get("framerate")
    else:
        with _video(path) as stream:
            rate = stream.average_rate or stream.guessed_rate
            length = stream.frames
            stated = str(float(rate)) if rate else None
    if rate_hz is None:
        try:
            rate_hz = float((stated or "").replace(",", "."))
        except ValueError:
            raise InputError(f"{path} does not state its frame rate; give it with --fps") from None
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"{path}: {rate_hz:g} frames a second is outside {MIN_RATE_HZ} to {MAX_RATE_HZ}; "
            "give the true rate with --fps"
        )
    return Footage(path, pictures, rate_hz, length)


def pictures_in(folder: Path) -> list[Path]:
    """The folder's pictures in natural order, so that frame 10 follows frame 9."""

    def natural(path: Path) -> list[int | str]:
        parts = re.split(r"(\d+)", path.name.lower())
        return [int(part) if place % 2 else part for place, part in enumerate(parts)]

    found = (p for p in folder.glob("[!.]*") if p.suffix.lower() in PICTURE_SUFFIXES)
    return sorted(found, key=natural)


def sequence_pictures(folder: Path) -> list[Path]:
    """The pictures of a MOTChallenge or YOLO folder, or else those in the folder itself."""
    info = _sequence_info(folder)
    names = [*FRAME_FOLDERS, "."]
    if info.get("imdir"):
        names.insert(0, info["imdir"])
    for name in names:
        if pictures := pictures_in(folder / name):
            stated = info.get("seqlength", "")
            if stated.isdecimal() and int(stated) != len(pictures):
                raise InputError(
                    f"{folder / name} holds {len(pictures)} frames, but seqinfo.ini says {stated}"
                )
            return pictures
    raise InputError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)})")


def _sequence_info(folder: Path) -> dict[str, str]:
    """The keys, in lower case, of the seqinfo.ini in a folder or beside a folder of frames."""
    path = (folder.parent if folder.name in FRAME_FOLDERS else folder) / "seqinfo.ini"
    if path.is_file() and path.stat().st_size > MAX_INFO_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_INFO_BYTES >> 20} MB")
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(path) if path.is_file() else "", path.name)
    except (configparser.Error, InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    return {key: value for section in parser.values() for key, value in section.items()}


def read_picture(path: Path) -> Picture:
    with opened_picture(path) as picture:
        upright = ImageOps.exif_transpose(picture)
        if upright.mode.startswith("I;16"):  # Pillow would clip these to white
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.asarray(upright.convert("RGB"))


def picture_size(path: Path) -> tuple[int, int]:
    """Width and height, without decoding."""
    with opened_picture(path) as picture:
        is_turned = picture.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (picture.height, picture.width) if is_turned else picture.size


@contextmanager
def _video(path: Path) -> Iterator[av.VideoStream]:
    if not path.is_file():
        raise InputError(f"no video or folder of frames at {path}")
    try:
        # Absolute, because FFmpeg takes a name such as 12:30.mp4 for a protocol.
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            # FFmpeg offers to render a text file as a film of a terminal.
            if not container.streams.video or container.format.name == "tty":
                raise InputError(f"{path} holds no video")
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"cannot read the video {path}: its codec is unknown")
            check_size(path, stream.width, stream.height)
            yield stream
    except av.FFmpegError as error:
        raise InputError(f"cannot read the video {path}: {error.strerror}") from None


def _decoded(path: Path) -> Iterator[Picture]:
    with _video(path) as stream:
        assert isinstance(stream.container, av.container.InputContainer)
        count = 0
        try:
            for frame in stream.container.decode(stream):
                # Phones store their frames as the sensor saw them, with the turn beside them.
                upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield np.ascontiguousarray(upright, np.uint8)
                count += 1
        except av.FFmpegError as error:
            raise InputError(f"{path} is damaged at frame {count + 1}: {error.strerror}") from None
