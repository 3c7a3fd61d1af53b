"""Rasters: for each step and input, 1 if it spikes and otherwise 0."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.fingerprints import Fingerprints, exact_fingerprint
from trispike.datasets.images import Images, label_names
from trispike.model.design.keys import Design
from trispike.model.design.layers import input_conv
from trispike.model.network.samples import NO_EVENTS, Events
from trispike.model.plan.structure import LAST_STEP
from trispike.support.errors import InputError

FOR_IMAGES = 'for images, set encoder.kind = "poisson" or "regular"'


@dataclass(frozen=True, slots=True)
class Raster:
    """A bit for each step and input. As `Events`, a busy raster would be many times as large."""

    bits: NDArray[np.uint8]
    """[step, byte]"""
    inputs: int

    @classmethod
    def of(cls, spikes: NDArray[np.bool_]) -> "Raster":
        return cls(np.ascontiguousarray(np.packbits(spikes, axis=1)), spikes.shape[1])

    def spikes(self) -> NDArray[np.bool_]:
        return np.unpackbits(self.bits, axis=1, count=self.inputs).view(bool)

    @property
    def length(self) -> int:
        """In steps."""
        return len(self.bits)

    def content(self) -> bytes:
        return self.bits.tobytes()

    def events(self) -> Events:
        rows = np.column_stack(np.divmod(np.flatnonzero(self.spikes()), self.inputs))
        return Events(rows, NO_EVENTS, len(self.bits))

    def fingerprint(self) -> Fingerprints:
        """The same however many silent steps pad it at the end."""
        last_step = np.flatnonzero(self.bits.any(axis=1)).max(initial=-1)
        return exact_fingerprint(self.bits[: last_step + 1])


def takes_spikes(design: Design) -> bool:
    return design.encoder.kind == "spikes"


def images_refused(source: object) -> InputError:
    return InputError(
        f'{source} holds images, but with encoder.kind = "spikes" the network takes rasters of 0 '
        f"and 1 as [sample, step, channel], or event recordings; {FOR_IMAGES}"
    )


def labelled_rasters(array: np.ndarray, labels: np.ndarray, design: Design, origin: str) -> Images:
    """From an array [sample, step, channel]."""
    if array.ndim < 3 or (array.shape[1] > 1 and math.prod(array.shape[1:]) == design.data_inputs):
        raise images_refused(f"{origin}, of shape {array.shape},")
    names = label_names(labels, origin)
    if not len(array) or len(names) != len(array):
        raise InputError(f"{origin}: {len(array)} rasters but {len(names)} labels")
    rasters = [
        Raster.of(checked_raster(each, design, f"{origin}[{number}]"))
        for number, each in enumerate(array)
    ]
    fingerprints = np.array([raster.fingerprint() for raster in rasters])
    return Images(np.fromiter(rasters, object), names, fingerprints)


def checked_raster(array: np.ndarray, design: Design, origin: object) -> NDArray[np.bool_]:
    """A user's array as spikes [step, input]. Each of its steps may be flat, or an image."""
    if array.ndim < 2 or array.dtype.kind not in "biuf" or len(array) > LAST_STEP + 1:
        raise InputError(
            f"{origin} must be a raster [step, channel] of at most {LAST_STEP + 1} steps"
        )
    if not len(array):
        raise InputError(f"{origin} has no steps")
    channels, wanted = math.prod(array.shape[1:]), design.data_inputs
    if channels != wanted:
        way_out = f"a design for it needs network.inputs = {channels + int(design.encoder.bias)}"
        if len(array) == wanted or math.prod(array.shape[:-1]) == wanted:
            way_out = "if its last axis is time, move that before the channels"
        raise InputError(
            f"{origin} has {len(array)} steps of {channels} channels, but the network takes "
            f"{wanted} channels; {way_out}"
        )
    spikes = array != 0
    if array.dtype != bool and np.count_nonzero(array == 1) != np.count_nonzero(spikes):
        place = tuple(np.argwhere(spikes & (array != 1))[0].tolist())
        raise InputError(
            f"{origin} has the value {array[place]:g} in step {place[0]}, but a raster holds only "
            f"0 and 1, as an input spikes at most once a step; bin counts more finely, or "
            f"{FOR_IMAGES}"
        )
    return _channels_last(spikes, design, origin).reshape(len(spikes), wanted)


def _channels_last(spikes: np.ndarray, design: Design, origin: object) -> np.ndarray:
    """Puts each step in the order row, column, channel, if the design takes it for an image."""
    channels: int
    if design.sensor:
        width, channels = design.sensor.width, design.sensor.polarities
    elif conv := input_conv(design):
        width, channels = conv.width, conv.channels
    else:
        return spikes
    height = design.data_inputs // (width * channels)
    given = _long_axes(spikes.shape[1:])
    fits_last = given == _long_axes((height, width, channels))
    fits_first = given == _long_axes((channels, height, width))
    is_either_order = channels == 1 or height * width == 1
    if spikes.ndim == 2 or (fits_last and (is_either_order or not fits_first)):
        return spikes
    if fits_first and not fits_last:
        return spikes.reshape(len(spikes), channels, height * width).swapaxes(1, 2)
    cause = "which could have its channels first or last" if fits_last else "which does not fit"
    raise InputError(
        f"{origin} has steps of shape {spikes.shape[1:]}, {cause}: the network takes {height} "
        f"rows, {width} columns and {channels} channels; flatten each step in that order"
    )


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    """Axes of length 1 may be left out or added, and say nothing of the order."""
    return [length for length in shape if length > 1]
