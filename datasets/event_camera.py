"""Event recordings as address events: arrays in Tonic's layout, and N-MNIST's files."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trispike.datasets.fingerprints import Fingerprints, exact_fingerprint
from trispike.datasets.folders import Labelled
from trispike.datasets.images import TEST, TRAIN, VALIDATION, Images, Parts, label_names
from trispike.model.design.keys import Design
from trispike.model.network.samples import Events
from trispike.model.plan.structure import LAST_STEP
from trispike.support.errors import InputError
from trispike.support.npz_file import UNREADABLE_ARRAY

EVENT_SUFFIXES = {".bin", ".npy"}
NMNIST_ADDRESSES = 34 * 34 * 2
NMNIST_EVENT_BYTES = 5  # x, y, then one bit of polarity and 23 of microseconds
MAX_EVENTS = 400_000_000
MAX_RECORDING_EVENTS = 10_000_000
LAYOUT = "a structured array with the fields x, y, t (microseconds) and p; y may be absent"

# As a Tonic data set gives them: pairs of events and a label.
Recordings = Iterable[tuple[np.ndarray, Any]] | Mapping[str, Iterable[tuple[np.ndarray, Any]]]


def tonic_events(array: np.ndarray, design: Design, origin: object = "the recording") -> Events:
    """An address spikes at most once a step, however many of its events fall into it."""
    names = getattr(getattr(array, "dtype", None), "names", None) or ()
    if not {"x", "t", "p"} <= set(names) or array.ndim != 1:
        raise InputError(f"{origin} must be {LAYOUT}")
    _check_count(len(array), MAX_RECORDING_EVENTS, origin)
    x, time_us, polarity = (_whole(array, name, origin) for name in "xtp")
    y = _whole(array, "y", origin) if "y" in names else np.zeros_like(x)
    width, polarities = _sensor(design, "y" in names, polarity, origin)
    height = design.data_inputs // (width * polarities)
    if not len(array):
        return Events.of()
    if min(x.min(), y.min()) < 0 or x.max() >= width or y.max() >= height:
        raise InputError(
            f"{origin} has an event outside {width}x{height} pixels; "
            "set network.inputs and sensor.width for your sensor"
        )
    step_ns = round(design.network.step_s * 1e9)
    if time_us.min() < 0 or int(time_us.max()) * 1000 > min(LAST_STEP * step_ns, 1 << 62):
        raise InputError(
            f"{origin} has times outside the first {LAST_STEP} steps; count them from the "
            "recording's start, or raise network.step_s"
        )
    addresses = (y * width + x) * polarities + (polarity > 0) * (polarities - 1)
    keys = np.sort(time_us * 1000 // step_ns * design.data_inputs + addresses)
    keys = keys[np.diff(keys, prepend=-1) > 0]  # np.unique hashes, which is slow past the caches
    return Events.of()._replace(inputs=np.column_stack(np.divmod(keys, design.data_inputs)))


def read_events(files: Labelled, design: Design) -> Images:
    folder = next(iter(files)).parents[1]
    _check_count(sum(_count(path) for path in files), MAX_EVENTS, folder)
    recordings, fingerprints = [], []
    for path in files:
        array = _read(path)
        recordings.append(tonic_events(array, design, path))
        fingerprints.append(_fingerprint(array))
    labels = np.array(list(files.values()))
    return Images(np.fromiter(recordings, object), labels, np.array(fingerprints)).in_turns()


def take_recordings(source: Recordings, design: Design) -> Parts:
    """One set alone is a test part."""
    sets = source if isinstance(source, Mapping) else {TEST: source}
    if not sets or not set(sets) <= {TRAIN, VALIDATION, TEST} or set(sets) == {VALIDATION}:
        raise InputError(
            f"a dictionary of data takes the keys {TRAIN} and {TEST}, and beside them {VALIDATION}"
        )
    return {part: _taken(pairs, design) for part, pairs in sets.items()}


def _taken(pairs: Iterable[Any], design: Design) -> Images:
    recordings, fingerprints, labels, count = [], [], [], 0
    for number, pair in enumerate(pairs):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"data in memory is pairs of a label after its events, {LAYOUT}")
        recordings.append(tonic_events(pair[0], design, f"recording {number}"))
        fingerprints.append(_fingerprint(pair[0]))
        labels.append(pair[1])
        _check_count(count := count + len(pair[0]), MAX_EVENTS, "the data")
    if not recordings:
        raise InputError("the data holds no recording")
    names = label_names(np.array(labels), "the data")
    return Images(np.fromiter(recordings, object), names, np.array(fingerprints)).in_turns()


def _fingerprint(array: np.ndarray) -> Fingerprints:
    """Of the events themselves, so that no step, sensor, order or start of time changes it."""
    x, time_us = (array[name].astype(np.int64) for name in "xt")
    y = array["y"].astype(np.int64) if "y" in (array.dtype.names or ()) else 0
    since_first_us = time_us - time_us.min() if len(array) else time_us
    # Times past half an hour wrap around, which leaves a recording no less its own.
    keys = since_first_us << 32 | y << 16 | x << 1 | (array["p"] > 0)
    return exact_fingerprint(np.sort(keys).astype("<i8"))


def _sensor(design: Design, has_y: bool, polarity: np.ndarray, origin: object) -> tuple[int, int]:
    """Its width and its count of polarities."""
    inputs, side = design.data_inputs, math.isqrt(design.data_inputs // 2)
    if design.sensor:
        return design.sensor.width, design.sensor.polarities
    if design.conv and design.conv.channels <= 2:
        return design.conv.width, design.conv.channels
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
    if not is_number or not (abs(values.astype(float)) < 1 << 62).all() or (values % 1).any():
        unit = " of microseconds" * (name == "t")
        raise InputError(f"{origin}: the field {name} must hold whole numbers{unit}")
    return values.astype(np.int64)


def _check_count(count: int, limit: int, origin: object) -> None:
    if count > limit:
        raise InputError(f"{origin} is over the limit of {limit:,} events")


def _count(path: Path) -> int:
    is_array = path.suffix.lower() == ".npy"
    count = _read(path).size if is_array else path.stat().st_size // NMNIST_EVENT_BYTES
    _check_count(count, MAX_RECORDING_EVENTS, path)
    return count


def _read(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            return np.lib.format.open_memmap(path, "r")
        except UNREADABLE_ARRAY as error:
            raise InputError(f"{path} is no plain .npy array: {error}") from None
    content = np.fromfile(path, np.uint8)
    if not len(content) or len(content) % NMNIST_EVENT_BYTES:
        raise InputError(f"{path} is empty or truncated: an event has {NMNIST_EVENT_BYTES} bytes")
    x, y, high, middle, low = content.reshape(-1, NMNIST_EVENT_BYTES).T.astype(np.int32)
    time_us = (high & 127) << 16 | middle << 8 | low
    return np.rec.fromarrays((x, y, time_us, high >> 7), [(name, np.int32) for name in "xytp"])
