"""Image files of one size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trispike.datasets.folders import Labelled, file_names
from trispike.datasets.images import MAX_BYTES, Images
from trispike.support.errors import InputError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
LOSSY_SUFFIXES = {".jpg", ".jpeg", ".webp", ".gif"}
MAX_PIXELS = 8192 * 4320
WHITE_16_OVER_8_BITS = np.uint16(65535 // 255)


def read_images(files: Labelled, colour: bool) -> Images:
    paths = list(files)
    folder = paths[0].parents[1]
    pictures = [_read_image(paths[0], colour)]
    if pictures[0].nbytes * len(paths) > MAX_BYTES:
        raise InputError(f"{folder} holds more than the limit of {MAX_BYTES >> 30} GB of pixels")
    for path in paths[1:]:
        pictures.append(_read_image(path, colour))
        if pictures[-1].shape != pictures[0].shape:
            raise InputError(
                f"{path} is {_size(pictures[-1])} pixels, but {paths[0]} is {_size(pictures[0])}"
            )
    pixels = _stacked(pictures, folder)
    pictures.clear()  # before the next copy is made
    images = Images.of(pixels, np.array(list(files.values())), folder)
    return images._replace(
        is_lossy=any(path.suffix.lower() in LOSSY_SUFFIXES for path in paths),
        has_16_bit_files=pixels.dtype == np.uint16,
        names=file_names(files),
    ).in_turns()


def _size(picture: np.ndarray) -> str:
    height, width = picture.shape[:2]
    return f"{width}x{height}"


def _stacked(pictures: list[np.ndarray], folder: Path) -> np.ndarray:
    """One array of all. Beside pictures that use 16 bits, those of 8 are stretched to match."""
    types = {picture.dtype for picture in pictures}
    if len(types) == 1:
        return np.stack(pictures)
    if np.dtype(np.float32) in types:
        raise InputError(f"{folder} mixes pictures of floats with others; save them all alike")
    peaks = [picture.max() for picture in pictures if picture.dtype != np.uint8]
    if np.median(peaks) > 255:
        pictures = [
            each * WHITE_16_OVER_8_BITS if each.dtype == np.uint8 else each for each in pictures
        ]
    return np.stack(pictures)


@contextmanager
def opened_picture(path: Path) -> Iterator[Image.Image]:
    """Opens a picture. An error in decoding it within the block becomes a message that names it."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
        with picture:
            check_size(path, *picture.size)
            yield picture
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the picture {path}: {error}") from None


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: {width}x{height} is over the limit of 8192x4320 pixels")


def _read_image(path: Path, colour: bool) -> np.ndarray:
    with opened_picture(path) as image:
        if image.mode in ("I", "F") or image.mode.startswith("I;16"):
            grey = _deep_values(np.asarray(image))
            return grey[..., None].repeat(3 if colour else 1, axis=-1)
        bands = np.asarray(ImageOps.exif_transpose(image).convert("RGBA" if colour else "LA"))
    colours, alpha = bands[..., :-1], bands[..., -1:]
    opaque = colours.astype(np.uint16) * alpha // 255  # transparent is dark
    return opaque.astype(np.uint8)


def _deep_values(values: np.ndarray) -> np.ndarray:
    """Pillow gives some 16-bit files as 32-bit integers."""
    fits_16_bits = values.dtype.kind != "f" and values.min() >= 0 and int(values.max()) < 1 << 16
    return values.astype(np.uint16 if fits_16_bits else values.dtype.newbyteorder("="))
