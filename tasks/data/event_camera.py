"""Event-camera recordings in N-MNIST's format, as address events."""

from pathlib import Path

import numpy as np

from trispike.model.design import NetworkSection
from trispike.model.errors import InputError
from trispike.model.samples import Events
from trispike.model.structure import LAST_STEP
from trispike.tasks.data.folders import Labelled
from trispike.tasks.data.images import Images

EVENT_SUFFIXES = {".bin"}
SIDE, POLARITIES = 34, 2
ADDRESSES = SIDE * SIDE * POLARITIES
EVENT_BYTES = 5  # x, y, then one bit of polarity and 23 of microseconds
MAX_EVENTS = 400_000_000
MAX_FILE_EVENTS = 10_000_000


def read_events(files: Labelled, network: NetworkSection) -> Images:
    folder = next(iter(files)).parents[1]
    if network.inputs != ADDRESSES:
        raise InputError(
            f"{folder} holds event recordings of {SIDE}x{SIDE} pixels and two polarities; "
            f"use --set network.inputs={ADDRESSES}"
        )
    counts = [path.stat().st_size // EVENT_BYTES for path in files]
    if sum(counts) > MAX_EVENTS or max(counts) > MAX_FILE_EVENTS:
        raise InputError(
            f"{folder} is over the limit of {MAX_EVENTS:,} events, or of {MAX_FILE_EVENTS:,} a file"
        )
    recordings = np.fromiter((_read(path, network.step_s) for path in files), object)
    return Images(recordings, np.array(list(files.values()))).in_turns()


def _read(path: Path, step_s: float) -> Events:
    """An address spikes at most once a step, however many of its events fall into it."""
    content = np.fromfile(path, np.uint8)
    if not len(content) or len(content) % EVENT_BYTES:
        raise InputError(f"{path} is empty or truncated: an event has {EVENT_BYTES} bytes")
    x, y, high, middle, low = content.reshape(-1, EVENT_BYTES).T.astype(np.int64)
    if max(x.max(), y.max()) >= SIDE:
        raise InputError(f"{path} has an event outside {SIDE}x{SIDE} pixels")
    time_ns = ((high & 127) << 16 | middle << 8 | low) * 1000
    steps, addresses = time_ns // round(step_s * 1e9), (y * SIDE + x) * POLARITIES + (high >> 7)
    if steps.max() > LAST_STEP:
        raise InputError(f"{path} lasts over {LAST_STEP} steps; raise network.step_s")
    return Events.of(
        np.column_stack(np.divmod(np.unique(steps * ADDRESSES + addresses), ADDRESSES))
    )
