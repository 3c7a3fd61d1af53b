"""Fits samples to a design's inputs."""

import numpy as np

from trispike.datasets.images import Images
from trispike.model.array.images import shrunk
from trispike.model.design.keys import Design
from trispike.model.network.samples import Events
from trispike.support.errors import InputError


def as_inputs(grey: Images, design: Design, source: object) -> np.ndarray:
    check_size(grey, design, source)
    pixels = grey.pixels
    if design.array:
        pixels = shrunk(pixels, design.array, design.network.inputs)
    return _with_bias(pixels, design) if design.encoder.bias else pixels


def check_size(images: Images, design: Design, source: object) -> None:
    first = images.pixels[:1]
    if first.ndim == 1:
        return
    if design.array:
        first = shrunk(np.zeros_like(first, np.uint8), design.array, design.network.inputs)
    if first.shape[1] != design.data_inputs:
        bias = ", with a bias" if design.encoder.bias else ""
        raise InputError(
            f"the images of {source} have {first.shape[1]} values each, "
            f"but network.inputs is {design.network.inputs}{bias}"
        )


def _with_bias(pixels: np.ndarray, design: Design) -> np.ndarray:
    if pixels.ndim > 1:
        return np.pad(pixels, [(0, 0), (0, 1)], constant_values=255)

    def biased(events: Events) -> Events:
        steps = np.arange(events.inputs[:, 0].max(initial=0) + 1)
        always = np.column_stack((steps, np.full_like(steps, design.data_inputs)))
        return Events.of(np.vstack((events.inputs, always)))

    return np.fromiter(map(biased, pixels), object)
