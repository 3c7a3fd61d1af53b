"""Fits samples to a design's inputs."""

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images
from trispike.datasets.rasters import Raster, images_refused, takes_spikes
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


def stimuli(inputs: np.ndarray) -> NDArray[np.uint8] | list[Events]:
    """Rasters grow as they are unpacked, so this is for a batch at a time."""
    if inputs.ndim > 1:
        return inputs
    return [each.events() if isinstance(each, Raster) else each for each in inputs]


def check_size(images: Images, design: Design, source: object) -> None:
    first = images.pixels[:1]
    if first.ndim == 1:
        return
    if takes_spikes(design):
        raise images_refused(source)
    if design.array:
        first = shrunk(np.zeros_like(first, np.uint8), design.array, design.network.inputs)
    if first.shape[1] != design.data_inputs:
        bias = ", with a bias" if design.encoder.bias else ""
        is_raster = first.shape[1] % design.data_inputs == 0 and np.isin(first, (0, 1)).all()
        hint = '; if they are rasters, set encoder.kind = "spikes"' if is_raster else ""
        raise InputError(
            f"the images of {source} have {first.shape[1]} values each, "
            f"but network.inputs is {design.network.inputs}{bias}{hint}"
        )


def _with_bias(pixels: np.ndarray, design: Design) -> np.ndarray:
    if pixels.ndim > 1:
        return np.pad(pixels, [(0, 0), (0, 1)], constant_values=255)

    def biased(spikes: Events | Raster) -> Events | Raster:
        if isinstance(spikes, Events):
            return events_with_bias(spikes, design)
        return Raster.of(np.pad(spikes.spikes(), [(0, 0), (0, 1)], constant_values=True))

    return np.fromiter(map(biased, pixels), object)


def events_with_bias(events: Events, design: Design) -> Events:
    steps = np.arange(max(events.length, 1))
    always = np.column_stack((steps, np.full_like(steps, design.data_inputs)))
    return Events.of(np.vstack((events.inputs, always)))
