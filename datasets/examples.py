"""The samples of each class that a network file keeps, as the core takes them."""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.inputs import Stepwise
from trispike.datasets.rasters import Raster
from trispike.model.network.samples import NO_EVENTS, Events, Readings
from trispike.support.errors import InputError

MAX_BYTES = 16 << 20  # of all the classes, which share it equally
# Network files hold these, so they belong to the format. Each example is a head, its array's
# values, and its steps' labels.
IMAGE, EVENTS, RASTER, READINGS = range(4)
VALUE_TYPES = {IMAGE: "u1", EVENTS: "<i4", RASTER: "u1", READINGS: "<i2"}
STEP_LABEL_TYPE = "<i2"
HEAD = struct.Struct("<6I")


class Head(NamedTuple):
    """What stands before each example in the file."""

    label: int
    kind: int
    rows: int
    columns: int
    extent: int
    """The steps of events, or the inputs of a raster."""
    step_labels: int
    """How many follow the values; 0 for a sample with one label."""


class Example(NamedTuple):
    label: int
    """Its class's place in the network's class names."""
    input: Any


def with_examples(old: bytes, inputs: np.ndarray, labels: NDArray[np.int64], most: int) -> bytes:
    """The packed examples after a training: up to `most` of each class, from all through the data.

    Where a class has enough of both, half are new and half come from the `old` examples.
    """
    earlier = unpacked(old)
    classes = sorted({*labels.tolist(), *(example.label for example in earlier)})
    kept = []
    for label in classes:
        old_inputs = [example.input for example in earlier if example.label == label]
        new_places = np.flatnonzero(labels == label)
        room_for_new = max(most - len(old_inputs), (most + 1) // 2)
        new_count = min(len(new_places), room_for_new)
        chosen = [inputs[new_places[place]] for place in _spread(len(new_places), new_count)]
        chosen += [old_inputs[place] for place in _spread(len(old_inputs), most - new_count)]
        packed = [_packed(label, each) for each in chosen]
        fitting_share = MAX_BYTES / len(classes) / max(sum(map(len, packed)), 1)
        kept += [packed[place] for place in _spread(len(packed), int(fitting_share * len(packed)))]
    return b"".join(kept)


def unpacked(examples: bytes) -> list[Example]:
    found, offset = [], 0
    try:
        while offset < len(examples):
            head = Head(*HEAD.unpack_from(examples, offset))
            offset += HEAD.size
            values = np.frombuffer(
                examples, VALUE_TYPES[head.kind], head.rows * head.columns, offset
            ).reshape(head.rows, head.columns)
            offset += values.nbytes
            labels = np.frombuffer(examples, STEP_LABEL_TYPE, head.step_labels, offset)
            offset += labels.nbytes
            bare = _input(head, values.copy())
            found.append(Example(head.label, Stepwise(bare, labels) if len(labels) else bare))
    except (struct.error, KeyError, ValueError, OverflowError):
        raise InputError("the network file is damaged: its kept examples cannot be read") from None
    return found


def _spread(count: int, wanted: int) -> list[int]:
    """Up to `wanted` evenly spaced places among `count`."""
    wanted = min(wanted, count)
    return [place * count // wanted for place in range(wanted)]


def _packed(label: int, each: Any) -> bytes:
    labels = np.empty(0, STEP_LABEL_TYPE)
    if isinstance(each, Stepwise):
        each, labels = each.stimulus, each.labels.astype(STEP_LABEL_TYPE)
    values: np.ndarray
    if isinstance(each, Events):
        kind, values, extent = EVENTS, each.inputs, each.steps
    elif isinstance(each, Raster):
        kind, values, extent = RASTER, each.bits, each.inputs
    elif isinstance(each, Readings):
        kind, values, extent = READINGS, each.values, 0
    else:
        kind, values, extent = IMAGE, each[None], 0
    head = HEAD.pack(label, kind, *values.shape, extent, len(labels))
    return head + values.astype(VALUE_TYPES[kind]).tobytes() + labels.tobytes()


def _input(head: Head, values: np.ndarray) -> Any:
    if head.kind == EVENTS:
        return Events.of(values, NO_EVENTS)._replace(steps=head.extent)
    if head.kind == RASTER:
        return Raster(values, head.extent)
    return Readings.of(values) if head.kind == READINGS else values.ravel()
