"""Cuts recordings into the samples that a network is shown."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.fingerprints import signal_fingerprints
from trispike.datasets.images import MAX_BYTES, NO_LABEL, SPAN, Images
from trispike.datasets.rasters import Raster, checked_raster, takes_spikes
from trispike.datasets.signals.recording import Recording, signal_section
from trispike.model.design.keys import Design, SignalSection
from trispike.support.errors import InputError

MAX_WINDOWS = 1_000_000
LONGEST_BY_STEP = 2048  # steps of a sample with a label for each; a longer one is cut up

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Signal:
    """A sample in the user's units."""

    values: np.ndarray
    """[step, channel]"""

    @property
    def length(self) -> int:
        """In steps."""
        return len(self.values)

    def content(self) -> bytes:
        return self.values.tobytes()


class Window(NamedTuple):
    """Where a sample lies: in which recording, and from which row up to which."""

    recording: int
    run: int
    """A run is a stretch with one label. They are numbered through all the recordings."""
    start: int
    end: int


def is_by_step(recordings: Sequence[Recording], signal: SignalSection) -> bool:
    """Whether each step is taught by its own label, and not each sample by one."""
    has_labelled_rows = any(not isinstance(each.label, str) for each in recordings)
    if signal.labels is None:
        return has_labelled_rows and not signal.window_steps
    return signal.labels == "step"


def runs_of(recording: Recording) -> list[tuple[int, int]]:
    """The first row and the end of each stretch that has one label."""
    labels, rows = recording.label, len(recording.values)
    if isinstance(labels, str):
        return [(0, rows)]
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    runs = pairwise([0, *changes.tolist(), rows])
    return [(start, end) for start, end in runs if labels[start] != NO_LABEL]


def samples_of(recordings: Sequence[Recording], design: Design, origin: object) -> Images:
    signal = signal_section(design)
    if takes_spikes(design) and (signal.readings_per_step > 1 or signal.baseline == "remove"):
        raise InputError(
            "signal.readings_per_step and signal.baseline are for readings, not spikes"
        )
    by_step = is_by_step(recordings, signal)
    windows = _windows(recordings, signal, by_step, origin)
    sources = [recordings[window.recording] for window in windows]
    cuts = [slice(window.start, window.end) for window in windows]
    raw = [source.values[cut] for source, cut in zip(sources, cuts, strict=True)]
    samples: Sequence[Raster | Signal]
    if takes_spikes(design):
        samples = rasters = [
            Raster.of(checked_raster(values, design, source.origin))
            for values, source in zip(raw, sources, strict=True)
        ]
        fingerprints = np.array([raster.fingerprint() for raster in rasters])
    else:
        samples = [Signal(prepared(values, signal)) for values in raw]
        fingerprints = signal_fingerprints(raw)

    step_labels = None
    if by_step:
        every = signal.readings_per_step
        by_row = (_row_labels(each)[cut] for each, cut in zip(sources, cuts, strict=True))
        step_labels = np.fromiter((_step_labels(labels, every) for labels in by_row), object)
        labels = [_commonest(each) for each in step_labels]
    else:
        labels = [_row_labels(each)[cut.start] for each, cut in zip(sources, cuts, strict=True)]
    images = Images(
        np.fromiter(samples, object),
        np.array(labels),
        fingerprints,
        names=np.array([_name(*pair) for pair in zip(sources, windows, strict=True)]),
        spans=_spans(recordings, windows, labels),
        step_labels=step_labels,
        layout=recordings[0].layout,
    )
    return images if by_step else images.in_turns()


def prepared(values: np.ndarray, signal: SignalSection) -> np.ndarray:
    """Averages one sample's [row, channel] into steps, and takes its baseline off, as asked."""
    if signal.readings_per_step > 1:
        every = min(signal.readings_per_step, len(values))
        whole = values[: len(values) - len(values) % every]
        values = whole.reshape(-1, every, values.shape[1]).mean(axis=1, dtype=np.float64)
    if signal.baseline == "remove":
        values = values - values[0].astype(np.float64)  # so that a constant leaves exactly zero
        values -= values.mean(axis=0)
    return values


def _windows(
    recordings: Sequence[Recording], signal: SignalSection, by_step: bool, origin: object
) -> list[Window]:
    steps = signal.window_steps or (LONGEST_BY_STEP if by_step else 0)
    length = steps * signal.readings_per_step
    hop = (signal.hop_steps or steps) * signal.readings_per_step
    windows: list[Window] = []
    too_short = []
    run_number = 0
    size_bytes = 0
    for number, recording in enumerate(recordings):
        row_bytes = recording.values.shape[1] * np.dtype(float).itemsize
        runs = [(0, len(recording.values))] if by_step else runs_of(recording)
        for first, after in runs:
            if after - first < length and not by_step:
                too_short.append(_stretch_name(recording, first, after))
            for start, end in _cuts(first, after, length, hop, by_step):
                if not by_step or (_row_labels(recording)[start:end] != NO_LABEL).any():
                    windows.append(Window(number, run_number, start, end))
                    size_bytes += (end - start) * row_bytes
                if len(windows) > MAX_WINDOWS or size_bytes > MAX_BYTES:
                    raise InputError(
                        f"{origin} gives over {MAX_WINDOWS:,} windows or {MAX_BYTES >> 30} GB of "
                        "them; raise signal.hop_steps"
                    )
            run_number += 1
    if not windows:
        raise InputError(f"no row of {origin} has a label")
    if too_short:
        others = f"So are {len(too_short) - 1} more. " if len(too_short) > 1 else ""
        log.info(
            "%s is shorter than a window of %d rows. %sEach counts as one sample, as it is.",
            too_short[0],
            length,
            others,
        )
    return windows


def _cuts(
    first: int, after: int, length: int, hop: int, by_step: bool
) -> Iterator[tuple[int, int]]:
    """The start and end of each window between two rows.

    What is left after the last whole window is dropped, unless each step has a label of its own.
    """
    if not length or after - first <= length:
        yield first, after
        return
    for start in range(first, after - length + (hop if by_step else 1), hop):
        yield start, min(start + length, after)


def _stretch_name(recording: Recording, first: int, after: int) -> str:
    is_whole = after - first == len(recording.values)
    return recording.origin if is_whole else f"{recording.origin}, rows {first + 1} to {after},"


def _row_labels(recording: Recording) -> NDArray[np.str_]:
    return np.broadcast_to(recording.label, len(recording.values))


def _step_labels(labels: NDArray[np.str_], readings_per_step: int) -> NDArray[np.str_]:
    """A step has the label of its last row."""
    every = min(readings_per_step, len(labels))
    return labels[every - 1 :: every]


def _commonest(labels: NDArray[np.str_]) -> str:
    names, counts = np.unique(labels, return_counts=True)
    return str(names[np.where(names == NO_LABEL, 0, counts).argmax()])


def _name(recording: Recording, window: Window) -> str | int:
    is_whole = window.end - window.start == len(recording.values)
    return recording.name if is_whole else f"{recording.name}[{window.start}:{window.end}]"


def _spans(
    recordings: Sequence[Recording], windows: Sequence[Window], labels: Sequence[str]
) -> np.ndarray:
    """A `SPAN` for each window, by which overlaps are found.

    The recordings are laid on one line of rows, too far apart to touch. Windows that came cut
    already are put back into theirs.
    """
    places = [each.place or (number, 0) for number, each in enumerate(recordings)]
    reach = max(
        abs(row) + len(each.values) for (_, row), each in zip(places, recordings, strict=True)
    )
    runs: dict[tuple[int, object], int] = {}
    spans = []
    for window, label in zip(windows, labels, strict=True):
        number, row = places[window.recording]
        is_precut = recordings[window.recording].place is not None
        run = runs.setdefault((number, label if is_precut else window.run), len(runs))
        offset = 2 * reach * number + row
        spans.append((number, run, offset + window.start, offset + window.end))
    return np.array(spans, SPAN)
