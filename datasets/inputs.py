"""Fits samples to a design's inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import NO_LABEL, Images, Layout
from trispike.datasets.rasters import FOR_IMAGES, Raster, images_refused, takes_spikes
from trispike.datasets.signals.recording import described
from trispike.datasets.signals.scaling import as_readings, holds_signals
from trispike.model.array.images import shrunk
from trispike.model.design.keys import Design
from trispike.model.network.samples import UNLABELLED, Events, Readings
from trispike.model.network.scale import SignalScale
from trispike.support.errors import InputError


@dataclass(frozen=True, slots=True)
class Stepwise:
    """An input with a label for each step."""

    stimulus: Raster | Readings
    labels: NDArray[np.int16]
    """Places in the network's class names, or `UNLABELLED`."""


def as_inputs(
    grey: Images, design: Design, source: object, signal_scale: SignalScale | None = None
) -> np.ndarray:
    """The samples as the design takes them. Images must be in grey levels already."""
    check_size(grey, design, source)
    pixels = grey.pixels
    if signal_scale:
        return np.fromiter(map(Readings, as_readings(grey, signal_scale, source)), object)
    if design.array:
        pixels = shrunk(pixels, design.array, design.network.inputs)
    return _with_bias(pixels, design) if design.encoder.bias else pixels


def with_step_labels(inputs: np.ndarray, names: np.ndarray, places: dict[str, int]) -> np.ndarray:
    """Makes each input a `Stepwise`. `names` has its steps' classes, and `places` their numbers."""

    def stepwise(stimulus: Raster | Readings, labels: NDArray[np.str_]) -> Stepwise:
        distinct, which = np.unique(labels, return_inverse=True)
        found = [UNLABELLED if name == NO_LABEL else places[name] for name in distinct.tolist()]
        return Stepwise(stimulus, np.array(found, np.int16)[which])

    return np.fromiter(map(stepwise, inputs, names), object)


def stimuli(inputs: np.ndarray) -> NDArray[np.uint8] | list[Any]:
    """The inputs as a core takes them. Rasters grow as they unpack, so give a batch at a time."""
    if inputs.ndim > 1:
        return inputs
    bare = (each.stimulus if isinstance(each, Stepwise) else each for each in inputs)
    return [each.events() if isinstance(each, Raster) else each for each in bare]


def step_labels(one_input: object) -> NDArray[np.int64] | None:
    return one_input.labels.astype(np.int64) if isinstance(one_input, Stepwise) else None


def check_size(images: Images, design: Design, source: object) -> None:
    """Refuses samples that do not match the design's inputs."""
    first = images.pixels[:1]
    if design.encoder.takes_readings:
        return _check_channels(images, design, source)
    if first.ndim == 1:  # spikes were checked as they were read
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


def _check_channels(images: Images, design: Design, source: object) -> None:
    if not holds_signals(images):
        raise InputError(
            f'{source} holds no signals, which encoder.kind = "{design.encoder.kind}" takes; '
            + FOR_IMAGES
        )
    count = images.pixels[0].values.shape[1]
    if count != design.channels:
        raise InputError(
            f"{source} has {described(images.layout or Layout(), count)}, but the network "
            f"takes {design.channels}; give it those, or write a design for this data with "
            "`trispike init signal --data`"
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
    """Adds a spike of the last input to every step."""
    steps = np.arange(max(events.length, 1))
    always = np.column_stack((steps, np.full_like(steps, design.data_inputs)))
    return Events.of(np.vstack((events.inputs, always)))
