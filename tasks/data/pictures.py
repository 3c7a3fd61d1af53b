"""Image files of one size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trispike.model.errors import InputError
from trispike.tasks.data.folders import Labelled
from trispike.tasks.data.images import MAX_BYTES, Images

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
MAX_PIXELS = 8192 * 4320


def read_images(files: Labelled, colour: bool) -> Images:
    paths = list(files)
    folder = paths[0].parents[1]
    first = _read_image(paths[0], colour)
    if first.size * len(paths) > MAX_BYTES:
        raise InputError(f"{folder} holds more than the limit of {MAX_BYTES >> 30} GB of pixels")
    pixels = np.empty((len(paths), *first.shape), np.uint8)
    for row, path in enumerate(paths):
        values = _read_image(path, colour)
        if values.shape != first.shape:
            sizes = ["{1}x{0}".format(*image.shape) for image in (values, first)]
            raise InputError(f"{path} is {sizes[0]} pixels, but {paths[0]} is {sizes[1]}")
        pixels[row] = values
    return Images.of(pixels, np.array(list(files.values())), folder).in_turns()


@contextmanager
def opened_picture(path: Path) -> Iterator[Image.Image]:
    """Whatever goes wrong while it is decoded is put down to the file."""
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
            return _from_16_bits(np.asarray(image), path)[..., None].repeat(1 + 2 * colour, -1)
        bands = np.asarray(ImageOps.exif_transpose(image).convert("RGBA" if colour else "LA"))
    return bands[..., :-1].astype(np.uint16) * bands[..., -1:] // 255  # what is transparent is dark


def _from_16_bits(values: np.ndarray, path: Path) -> np.ndarray:
    if values.dtype.kind == "f" or values.min() < 0 or values.max() >> 16:
        raise InputError(f"{path} has neither 8 nor 16 bits a pixel; use an .npz for such data")
    return values >> 8
