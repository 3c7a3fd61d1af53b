"""Folders of IDX files, such as MNIST's and EMNIST's, gzipped or not."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import MAX_BYTES, TEST, TRAIN, Images, Parts
from trispike.support.errors import InputError
from trispike.support.text import read_text

NAME = re.compile(r"(.*)(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?", re.I)
UNSIGNED_BYTES = b"\0\0\x08"  # how such a file begins; the next byte is its count of axes


def find_idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """The folder's IDX files, by their part and by "images" or "labels"."""
    files, data_sets = {}, set()
    for path in sorted(folder.iterdir()):
        match = NAME.fullmatch(path.name)
        if match and path.is_file() and not path.name.startswith("."):
            data_set, part, kind = (word.lower() for word in match.group(1, 2, 3))
            data_sets.add(data_set)
            files[TRAIN if part == "train" else TEST, kind] = path
    if len(data_sets) > 1:
        prefixes = ", ".join(f"{prefix}*" for prefix in sorted(data_sets))
        raise InputError(f"{folder} holds several data sets ({prefixes}); give each its own folder")
    return files


def read_idx_files(files: dict[tuple[str, str], Path]) -> Parts:
    parts = {}
    for (part, kind), path in files.items():
        other = "labels" if kind == "images" else "images"
        if (part, other) not in files:
            raise InputError(f"{path} has no file of {other} beside it")
        if kind == "images":
            pixels, labels = _read_array(path), _read_array(files[part, other])
            if path.name.lower().startswith("emnist") and pixels.ndim == 3:
                pixels = pixels.swapaxes(1, 2)  # EMNIST stores its images column by column
            images = Images.of(pixels, labels, f"{path} and {files[part, other].name}")
            parts[part] = _named(images, path)
    return parts


def _read_array(path: Path) -> NDArray[np.uint8]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            if len(magic) < 4 or magic[:3] != UNSIGNED_BYTES or not 1 <= magic[3] <= 4:
                raise InputError(f"{path} does not start as an IDX file of bytes does")
            shape = [int.from_bytes(file.read(4), "big") for _ in range(magic[3])]
            size = math.prod(shape)
            if size > MAX_BYTES:
                raise InputError(f"{path} announces more than the limit of {MAX_BYTES >> 30} GB")
            content = file.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or unreadable: {error}") from None
    if len(content) < size:
        raise InputError(f"{path} is truncated: it has {len(content)} of {size} bytes")
    if len(content) > size:
        raise InputError(f"{path} is longer than the {size} bytes that its header announces")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _named(images: Images, path: Path) -> Images:
    """EMNIST's mapping file gives each label's character."""
    match = NAME.fullmatch(path.name)
    mapping = path.with_name(f"{match[1] if match else ''}mapping.txt")
    if not mapping.exists():
        return images
    try:
        rows = [line.split() for line in read_text(mapping).splitlines()]
        names = {row[0]: chr(int(row[1])) for row in rows if row}
        return images._replace(labels=np.array([names[label] for label in images.labels]))
    except (InputError, OSError, ValueError, LookupError, OverflowError):
        raise InputError(
            f"{mapping} must give a label and a character code for every class"
        ) from None
