"""Small data sets, and the forms in which users keep them."""

from functools import cache

import numpy as np
from PIL import Image

from trispike.datasets.mnist import EXCERPT

# A read-out alone for `bars`, with an output to spare.
BARS_DESIGN = "[network]\ninputs = 16\nneurons = 0\nclasses = 4\n"


def bars(labels, seed):
    """4x4 floats up to 1: the class's row is lit, over faint noise."""
    labels = np.asarray(labels)
    is_lit = np.arange(16) // 4 == labels[:, None]
    noise = np.random.default_rng(seed).random(is_lit.shape)
    return (0.9 * is_lit + 0.1 * noise).astype(np.float32), labels


@cache
def digits(start, stop):
    """Of the embedded training images."""
    with np.load(EXCERPT) as excerpt:
        return excerpt["x_train"][start:stop].reshape(-1, 28, 28), excerpt["y_train"][start:stop]


def save_npz(path, **parts):
    """Each part is a pair of images and labels."""
    arrays = {}
    for part, (images, labels) in parts.items():
        arrays |= {f"x_{part}": images, f"y_{part}": labels}
    np.savez(path, **arrays)
    return path


def save_folder(folder, images, labels, suffix=".png", prefix=""):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{prefix}{number:04}{suffix}")
    return folder
