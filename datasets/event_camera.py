"""Event recordings as address events: arrays in Tonic's layout, and cameras' files."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trispike.datasets.camera_files import CAMERA_SUFFIXES, read_camera_file
from trispike.datasets.fingerprints import Fingerprints, exact_fingerprint
from trispike.datasets.folders import Labelled, file_names
from trispike.datasets.images import Images, label_names
from trispike.datasets.rasters import Raster, checked_raster, takes_spikes
from trispike.model.design.keys import Design, SensorSection
from trispike.model.design.layers import input_conv
from trispike.model.network.samples import Events
from trispike.model.plan.structure import LAST_STEP
from trispike.support.errors import InputError
from trispike.support.npz_file import UNREADABLE_ARRAY

EVENT_SUFFIXES = {".bin", ".npy", *CAMERA_SUFFIXES}
NMNIST_ADDRESSES = 34 * 34 * 2
NMNIST_EVENT_BYTES = 5  # x, y, then one bit of polarity and 23 of microseconds
LARGEST_WHOLE = 1 << 62  # which leaves room in a 64-bit integer
MAX_EVENTS = 400_000_000
MAX_RECORDING_EVENTS = 10_000_000
LAYOUT = "a structured array with the fields x, y, t (microseconds) and p; y may be absent"

# As a Tonic data set gives them: pairs of events and a label.
Pairs = Iterable[tuple[np.ndarray, Any]] | Mapping[str, Iterable[tuple[np.ndarray, Any]]]

log = logging.getLogger(__name__)


def tonic_events(array: np.ndarray, design: Design, origin: object = "the recording") -> Events:
    """Turns an array of a camera's events into input spikes.

    An address spikes at most once a step. Its further events in that step are merged or, for a
    network of spikes, put off.
    """
    events, crowded = _binned(array, design, origin)
    _say_crowded(crowded, len(array), design, origin)
    return events


def _binned(array: np.ndarray, design: Design, origin: object) -> tuple[Events, int]:
    """The input spikes, and how many events found their step taken by another."""
    names = getattr(getattr(array, "dtype", None), "names", None) or ()
    if not {"x", "t", "p"} <= set(names) or array.ndim != 1:
        raise InputError(f"{origin} must be {LAYOUT}")
    _check_count(len(array), MAX_RECORDING_EVENTS, origin)
    x, time_us, polarity = (_whole(array, name, origin) for name in "xtp")
    y = _whole(array, "y", origin) if "y" in names else np.zeros_like(x)
    width, polarities = _sensor(design, "y" in names, polarity, origin)
    height = design.data_inputs // (width * polarities)
    if not len(array):
        return Events.of(), 0
    sensor = design.sensor or SensorSection()
    top, left = np.broadcast_to(sensor.crop or 0, 2)
    x = (x - left) // sensor.binning
    y = (y - top) // sensor.binning
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    if not is_inside.all():
        if sensor.crop is None:
            raise InputError(
                f"{origin} has an event outside {width * sensor.binning}x{height * sensor.binning} "
                "pixels; set network.inputs and sensor.width for your sensor, and for a large one "
                "sensor.binning or sensor.crop"
            )
        x, y, time_us, polarity = (field[is_inside] for field in (x, y, time_us, polarity))
        if not len(x):
            return Events.of(), 0
    step_ns = round(design.network.step_s * 1e9)
    if time_us.min() < 0 or int(time_us.max()) * 1000 > min(LAST_STEP * step_ns, LARGEST_WHOLE):
        raise InputError(
            f"{origin} has times outside the first {LAST_STEP} steps; count them from the "
            "recording's start, or raise network.step_s"
        )
    addresses = (y * width + x) * polarities
    if polarities == 2:
        addresses += polarity > 0
    steps = time_us * 1000 // step_ns
    keys = np.sort(steps * design.data_inputs + addresses)
    is_first = np.diff(keys, prepend=-1) > 0  # np.unique hashes, which is slow past the caches
    crowded = len(keys) - int(np.count_nonzero(is_first))
    if crowded and _puts_off(design):
        keys = _put_off(keys, design.data_inputs)
        if keys[-1] // design.data_inputs > LAST_STEP:
            raise InputError(f"{origin} needs over {LAST_STEP} steps to give each event its own")
    else:
        keys = keys[is_first]
    rows = np.column_stack(np.divmod(keys, design.data_inputs))
    return Events.of()._replace(inputs=rows), crowded


def _puts_off(design: Design) -> bool:
    """Whether crowded events wait for a free step. Those of binned pixels would queue forever."""
    return takes_spikes(design) and (design.sensor is None or design.sensor.binning == 1)


def _put_off(keys: np.ndarray, inputs: int) -> np.ndarray:
    """Moves each event to its address's next free step. A key is step * inputs + address."""
    steps, addresses = np.divmod(keys[np.argsort(keys % inputs, kind="stable")], inputs)
    # Addresses are set so far apart that no queue of one reaches the next.
    offsets = addresses * (int(steps.max()) + len(steps) + 1)
    places = np.arange(len(steps))
    free_steps = np.maximum.accumulate(steps + offsets - places) + places - offsets
    return np.sort(free_steps * inputs + addresses)


def _say_crowded(crowded: int, total: int, design: Design, origin: object) -> None:
    if crowded:
        fate = "were put off to its next free step" if _puts_off(design) else "were merged"
        share = f"{crowded:,} of {total:,} events ({100 * crowded / total:.2g}%)"
        log.info(
            "In %s, %s met another of their address within a step, and %s; "
            "a shorter network.step_s parts them.",
            origin,
            share,
            fate,
        )


def read_events(files: Labelled, design: Design) -> Images:
    folder = next(iter(files)).parents[1]
    # A camera's file is counted only as it is decoded.
    plain = [path for path in files if path.suffix.lower() not in CAMERA_SUFFIXES]
    _check_count(sum(map(_count, plain)), MAX_EVENTS, folder)
    labelled = ((read_recording(path), name, path) for path, name in files.items())
    return event_images(labelled, design, folder)._replace(names=file_names(files)).in_turns()


def numbered_pairs(pairs: Iterable[Any]) -> Iterator[tuple[np.ndarray, Any, str]]:
    """Checks data in memory, and gives each pair as its array, its label and a name."""
    count = 0
    for number, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"data in memory is pairs of a label after its signal or events, {LAYOUT}"
            )
        array = np.asarray(pair[0])
        count += array.size if array.dtype.names else 0
        _check_count(count, MAX_EVENTS, "the data")
        yield array, pair[1], f"recording {number}"


def event_images(
    labelled: Iterable[tuple[np.ndarray, Any, object]], design: Design, source: object
) -> Images:
    """Samples from each recording's array, label and origin. An array may also be a raster."""
    if design.encoder.takes_readings:
        raise InputError(f'{source} holds events, which need encoder.kind = "spikes"')
    recordings: list[Events | Raster] = []
    fingerprints, labels = [], []
    crowded = total = 0
    for array, label, origin in labelled:
        labels.append(label)
        if takes_spikes(design) and not array.dtype.names:
            raster = Raster.of(checked_raster(array, design, origin))
            recordings.append(raster)
            fingerprints.append(raster.fingerprint())
        else:
            events, own_crowded = _binned(array, design, origin)
            recordings.append(events)
            fingerprints.append(_fingerprint(array))
            crowded += own_crowded
            total += len(array)
            _check_count(total - crowded, MAX_EVENTS, source)
    _say_crowded(crowded, total, design, source)
    names = label_names(np.array(labels), "the data")
    return Images(np.fromiter(recordings, object), names, np.array(fingerprints))


def _fingerprint(array: np.ndarray) -> Fingerprints:
    """It depends on the events alone: not on the design, their order or when time starts."""
    x, time_us = (array[name].astype(np.int64) for name in "xt")
    y = array["y"].astype(np.int64) if "y" in (array.dtype.names or ()) else 0
    since_first_us = time_us - time_us.min() if len(array) else time_us
    # Times past half an hour wrap around, which leaves a recording no less its own.
    keys = (since_first_us << 32) | (y << 16) | (x << 1) | (array["p"] > 0)
    return exact_fingerprint(np.sort(keys).astype("<i8"))


def _sensor(design: Design, has_y: bool, polarity: np.ndarray, origin: object) -> tuple[int, int]:
    """The sensor's width and its count of polarities, as the design gives or implies them."""
    inputs = design.data_inputs
    if design.sensor and design.sensor.polarities > 2:
        raise InputError(
            f"{origin} holds events, which have two polarities, but the network takes "
            f"{design.sensor.polarities} values a pixel; give it rasters"
        )
    if design.sensor:
        return design.sensor.width, design.sensor.polarities
    conv = input_conv(design)
    if conv and conv.channels <= 2:
        return conv.width, conv.channels
    side = math.isqrt(inputs // 2)
    if has_y and 2 * side**2 == inputs:
        return side, 2
    if not has_y and len(np.unique(polarity)) <= 1:
        return inputs, 1
    raise InputError(
        f"{origin} holds events, but no sensor follows from network.inputs = {inputs}; set it to "
        f"width x height x 2, as --set network.inputs={NMNIST_ADDRESSES} for N-MNIST, and unless "
        "the sensor is square set sensor.width"
    )


def _whole(array: np.ndarray, name: str, origin: object) -> np.ndarray:
    values = array[name]
    is_number = values.ndim == 1 and values.dtype.kind in "biuf"
    if not is_number or not (abs(values.astype(float)) < LARGEST_WHOLE).all() or (values % 1).any():
        unit = " of microseconds" if name == "t" else ""
        raise InputError(f"{origin}: the field {name} must hold whole numbers{unit}")
    return values.astype(np.int64)


def _check_count(count: int, limit: int, origin: object) -> None:
    if count > limit:
        raise InputError(f"{origin} is over the limit of {limit:,} events")


def _count(path: Path) -> int:
    """The events in a .bin or .npy file, without reading them."""
    count = path.stat().st_size // NMNIST_EVENT_BYTES
    if path.suffix.lower() == ".npy":
        array = read_recording(path)
        count = array.size if array.dtype.names else 0
    _check_count(count, MAX_RECORDING_EVENTS, path)
    return count


def read_recording(path: Path) -> np.ndarray:
    """A camera's or N-MNIST's file in Tonic's layout, or whatever array an .npy file holds."""
    if path.suffix.lower() in CAMERA_SUFFIXES:
        return read_camera_file(path, MAX_RECORDING_EVENTS)
    if path.suffix.lower() == ".npy":
        try:
            return np.lib.format.open_memmap(path, "r")
        except UNREADABLE_ARRAY as error:
            raise InputError(f"{path} is no plain .npy array: {error}") from None
    return _read_nmnist(path)


def _read_nmnist(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    if not len(content) or len(content) % NMNIST_EVENT_BYTES:
        raise InputError(f"{path} is empty or truncated: an event has {NMNIST_EVENT_BYTES} bytes")
    x, y, high, middle, low = content.reshape(-1, NMNIST_EVENT_BYTES).T.astype(np.int32)
    polarity = high >> 7
    time_us = ((high & 0x7F) << 16) | (middle << 8) | low
    return np.rec.fromarrays((x, y, time_us, polarity), [(name, np.int32) for name in "xytp"])
