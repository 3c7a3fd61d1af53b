"""One long recording through a stream, and its answers into a spreadsheet."""

from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.event_camera import EVENT_SUFFIXES, read_recording, tonic_events
from trispike.datasets.rasters import checked_raster
from trispike.datasets.signals.arrays import array_recording
from trispike.datasets.signals.folders import SIGNAL_SUFFIXES
from trispike.datasets.signals.recording import signal_section
from trispike.datasets.signals.scaling import check_units, checked_order
from trispike.datasets.signals.tables import read_signal_tables
from trispike.datasets.signals.windows import prepared
from trispike.flow.backends import open_core
from trispike.flow.evaluate import answer_names, output_names
from trispike.flow.stream import Stream
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.model.network.runtime import STEP
from trispike.model.network.samples import Answers, Events
from trispike.model.network.scale import SignalScale
from trispike.support.csv_file import write_table
from trispike.support.errors import InputError
from trispike.support.outputs import Kind
from trispike.support.progress import Progress, no_progress

ANSWERS = Kind("a table of a stream's answers")
CHUNK_STEPS = 2048


class Streamed(NamedTuple):
    steps: int
    """With the silent ones that fill the last interval."""
    answers: int
    saturated: bool


def stream_file(
    network: Network,
    path: Path,
    output: Path,
    every: int = 1,
    on: str = "model",
    progress: Progress = no_progress,
) -> Streamed:
    design, scale = network.design, network.signal_scale
    names = output_names(network)
    answer_name = answer_names(network)
    recording = _readings(path, design, scale) if scale else _spikes(path, design)
    length = recording.length if isinstance(recording, Events) else len(recording)
    with open_core(design, network.state, on) as core:
        stream = Stream(core, design, every)

        def rows() -> Iterator[list[object]]:
            for answers in _answers(stream, recording, length, fills=scale is None):
                for step, best, scores in zip(*(part.tolist() for part in answers), strict=True):
                    yield [step, (step + 1) * design.network.step_s, answer_name[best], *scores]
                progress("Streaming", min(stream.step, length), length)

        columns = ["step", "time_s", "predicted", *(f"score {name}" for name in names)]
        write_table(output, ANSWERS, columns, rows())
    return Streamed(stream.step, stream.step // every, stream.saturated)


def _readings(path: Path, design: Design, scale: SignalScale) -> np.ndarray:
    signal = signal_section(design)
    if design.audio or signal.baseline == "remove":
        cause = "sound's loudness" if design.audio else "the mean, by signal.baseline,"
        raise InputError(
            f"this network has {cause} taken off each whole sample, which a stream does not "
            "have; score samples with `trispike eval`"
        )
    if path.suffix.lower() not in SIGNAL_SUFFIXES or not path.is_file():
        raise InputError(f"{path} must be a table or an .npy with a column for each channel")
    if path.suffix.lower() == ".npy":
        recording = array_recording(read_recording(path), path.name, design, str(path), path.name)
    else:
        unlabelled = signal.model_copy(update={"label_column": None})
        recording = read_signal_tables({path: path.name}, unlabelled)[path]
    order = checked_order(recording.layout, recording.values.shape[1], scale, path)
    values = prepared(recording.values[:, order], signal)
    check_units(values, scale, path)
    return scale.readings(values)


def _spikes(path: Path, design: Design) -> Events | np.ndarray:
    """Events, or a raster. That stays in its file, and is checked in chunks before the run."""
    if path.suffix.lower() not in EVENT_SUFFIXES:
        raise InputError(f"{path} must be an .npy with a raster or events, or a camera's file")
    try:
        array = read_recording(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if array.dtype.names:
        return tonic_events(array, design, path)
    if array.ndim < 2 or len(array) <= CHUNK_STEPS or array[0].size != design.data_inputs:
        checked_raster(array, design, path)
    for start in range(0, len(array), CHUNK_STEPS):
        checked_raster(array[start : start + CHUNK_STEPS], design, f"{path}[{start}:]")
    return array


def _answers(
    stream: Stream, recording: Events | np.ndarray, length: int, fills: bool
) -> Iterator[Answers]:
    for start in range(0, length, CHUNK_STEPS):
        end = min(start + CHUNK_STEPS, length)
        if isinstance(recording, Events):
            first, after = (bisect_left(recording.inputs[:, STEP], step) for step in (start, end))
            yield stream.feed_events(recording.inputs[first:after], until=end)
        else:
            yield stream.feed(recording[start:end])
    if fills:  # with silence, which spikes can have but readings cannot
        steps_to_fill = -length % stream.every
        yield stream.feed_events((), until=length + steps_to_fill)
