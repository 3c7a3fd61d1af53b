"""What kind of signal a source holds, and the keys with which it can be read."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.event_camera import EVENT_SUFFIXES, read_recording
from trispike.datasets.folders import labelled_files
from trispike.datasets.idx import find_idx_files
from trispike.datasets.images import TEST, TRAIN, Parts
from trispike.datasets.pictures import IMAGE_SUFFIXES
from trispike.datasets.recordings import AUDIO_SUFFIXES
from trispike.datasets.signals.folders import signal_files
from trispike.datasets.signals.recording import Recorded
from trispike.datasets.sources import Source, read_source
from trispike.flow.choosing.trials import Keys, Template, significant
from trispike.support.errors import InputError

SOUND_BANDS, SOUND_RANGE_DB, SOUND_STEP_S = 24, 50, 0.01
PROBED_FILES = 20
MOST_ADDRESSES = 1200  # of an event camera, after binning
EVENT_STEPS = 100  # that a usual recording of events is to last
MOST_BINNING = 4096
MOST_NAMED_CHANNELS = 12  # in the description
READING_KEYS = ("signal.columns", "signal.label_column", "signal.gaps", "sensor.", "audio.")


class Sensor(NamedTuple):
    data: Recorded | Parts
    """Recordings that have yet to be cut, or else samples."""
    channels: int
    gives_spikes: bool
    keys: Keys
    """The design's keys with which the data was read."""
    description: str


def sensor_of(template: Template, source: Source) -> Sensor:
    folder = Path(source) if isinstance(source, str | os.PathLike) else None
    if folder and not folder.exists() and str(source).lower() in ("mnist", "excerpt"):
        raise _images_refused(source)
    if folder and folder.is_dir():
        if labelled_files(folder, AUDIO_SUFFIXES, by_name=True):
            return _microphone(template, folder)
        files = labelled_files(folder, EVENT_SUFFIXES)
        paths = list(files.get(TRAIN) or files.get(TEST) or ())
        if paths and read_recording(paths[0]).dtype.names:
            return _camera(template, folder, paths)
        has_images = find_idx_files(folder) or labelled_files(folder, IMAGE_SUFFIXES)
        if has_images and not signal_files(folder):
            raise _images_refused(source)
    return _logger(template, source)


def _read(template: Template, source: Source, keys: Keys) -> Recorded | Parts:
    """Uses only those of the user's keys that bear on reading: the sizes are not yet known."""
    given = {
        key: value
        for key, value in template.overrides.items()
        if key.startswith(READING_KEYS) or key in keys
    }
    # A network that is valid for any count of inputs and any step.
    small: Keys = {"network.neurons": 1, "connection.taps": 1}
    if step_s := (keys | given).get("network.step_s"):
        small |= dict.fromkeys(("neuron.leak_tau_s", "rule.tau_plus_s", "rule.tau_y_s"), step_s)
    return read_source(source, template._replace(overrides=given).filled(small | keys))


def _logger(template: Template, source: Source) -> Sensor:
    """Any sensor whose readings come as tables or arrays."""
    data = _read(template, source, {})
    part = data.get(TRAIN) or data[TEST]
    if not isinstance(part, list):
        raise InputError(f"{source} has been cut into samples already; give its files or arrays")
    channels = part[0].values.shape[1]
    layout = part[0].layout
    is_binary = all(((each.values == 0) | (each.values == 1)).all() for each in part)
    gives_spikes = template.given("encoder.kind", "spikes" if is_binary else "") == "spikes"
    description = f"{channels} channels" if channels > 1 else f"{channels} channel"
    if gives_spikes:
        description += " of spikes"
    if 0 < len(layout.channels) <= MOST_NAMED_CHANNELS:
        description += f" ({', '.join(layout.channels)})"
    if layout.period_s:
        description += f" at {1 / layout.period_s:.4g} readings a second"
    return Sensor(data, channels, gives_spikes, {}, description)


def _microphone(template: Template, folder: Path) -> Sensor:
    bands = template.given("audio.bands", SOUND_BANDS)
    keys = {
        "audio.features": "bands",
        "audio.bands": bands,
        "audio.range_db": SOUND_RANGE_DB,
        "network.step_s": SOUND_STEP_S,
    }
    return Sensor(_read(template, folder, keys), bands, False, keys, f"sound in {bands} bands")


def _camera(template: Template, folder: Path, paths: list[Path]) -> Sensor:
    """An event camera. Its size is taken from the furthest events in a few training files."""
    reaches = []  # of each file: the highest row and column
    durations_us = []
    has_y = True
    for path in paths[:: math.ceil(len(paths) / PROBED_FILES)]:
        events = read_recording(path)
        fields = set(events.dtype.names or ())
        if {"x", "t"} <= fields and events.size:
            has_y = "y" in fields
            reaches.append((events["y"].max() if has_y else 0, events["x"].max()))
            durations_us.append(events["t"].max())
    if not reaches:
        raise InputError(f"the files of {folder} hold no events with the fields x, y, t and p")
    whole = np.max(reaches, axis=0).astype(np.int64) + 1
    corner = template.given("sensor.crop", 0)
    rows, columns = np.maximum(whole - np.broadcast_to(corner, 2), 1).tolist()
    polarities = template.given("sensor.polarities", 2 if has_y else 1)

    def sides(binning: int) -> tuple[int, int]:
        return math.ceil(rows / binning), math.ceil(columns / binning)

    binnings = range(1, MOST_BINNING + 1)
    fitting = (each for each in binnings if math.prod(sides(each)) * polarities <= MOST_ADDRESSES)
    binning = template.given("sensor.binning", None) or next(fitting, MOST_BINNING)
    height, width = sides(binning)
    width = template.given("sensor.width", width)
    inputs = template.given("network.inputs", height * width * polarities)
    keys = {
        "encoder.kind": "spikes",
        "network.inputs": inputs,
        "network.step_s": significant(max(np.median(durations_us) / EVENT_STEPS, 1) * 1e-6, 1),
        "sensor.width": width,
        "sensor.polarities": polarities,
        "sensor.binning": binning,
        "sensor.crop": corner,
    }
    description = f"events of {whole[1]}x{whole[0]} pixels"
    if binning > 1:
        description += f", binned to {width}x{inputs // (width * polarities)}"
    return Sensor(_read(template, folder, keys), inputs, True, keys, description)


def _images_refused(source: Source) -> InputError:
    return InputError(f"{source} holds images; give it to a preset for those, such as tiny")
