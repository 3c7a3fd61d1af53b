"""What `--data` may name, and which reader takes it."""

import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.datasets.event_camera import (
    EVENT_SUFFIXES,
    Pairs,
    event_images,
    numbered_pairs,
    read_events,
)
from trispike.datasets.folders import Labelled, labelled_files
from trispike.datasets.idx import find_idx_files, read_idx_files
from trispike.datasets.images import TEST, TRAIN, VALIDATION, Images, Parts
from trispike.datasets.mnist import EXCERPT, downloaded_mnist
from trispike.datasets.npz import Arrays, read_npz
from trispike.datasets.pictures import IMAGE_SUFFIXES, read_images
from trispike.datasets.rasters import labelled_rasters, takes_spikes
from trispike.datasets.recordings import AUDIO_SUFFIXES, read_sounds
from trispike.datasets.signals.arrays import array_recording, array_recordings, has_step_labels
from trispike.datasets.signals.folders import read_signal_files, signal_files
from trispike.datasets.signals.recording import Recorded, agreed
from trispike.datasets.signals.tables import TABLE_SUFFIXES
from trispike.datasets.signals.windows import samples_of
from trispike.model.design.keys import Design, EncoderSection, NetworkSection
from trispike.model.design.layers import input_conv
from trispike.support.errors import InputError


class Loaded(NamedTuple):
    """Data that has been read already."""

    name: str
    parts: Parts

    def __str__(self) -> str:
        return self.name

    @property
    def training_part(self) -> Images:
        """A source with nothing else trains on its test part."""
        return self.parts.get(TRAIN) or self.parts[TEST]


Source = str | Path | Loaded | Pairs


def read_parts(source: Source, design: Design) -> Parts:
    """The samples of each part of the source."""
    found = read_source(source, design)
    name = source_name(source)
    return {
        part: samples_of(each, design, name) if isinstance(each, list) else each
        for part, each in found.items()
    }


def read_source(source: Source, design: Design) -> Parts | Recorded:
    """As `read_parts`, but signals come as their recordings, which have yet to be cut.

    A path that exists comes before the names "mnist" and "excerpt".
    """
    if isinstance(source, Loaded):
        return source.parts
    if not isinstance(source, str | os.PathLike):
        return _take_pairs(source, design)
    path = Path(source)
    if not path.exists() and str(source).lower() in ("mnist", "excerpt"):
        path = downloaded_mnist() if str(source).lower() == "mnist" else EXCERPT
    try:
        if path.is_dir():
            return _read_folder(path, design)
        if path.exists() and path.suffix.lower() in TABLE_SUFFIXES:
            return _read_signal_files(signal_files(path), design, path)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if path.suffix.lower() == ".npz":
        return _take_arrays(read_npz(path), design)
    raise InputError(
        f"{source} {'is none of these' if path.exists() else 'does not exist'}: --data takes "
        "a folder of IDX files, an .npz, a folder with a folder for each class, a table with a "
        "label column, mnist or excerpt"
    )


def source_name(source: Source) -> str:
    return str(source) if isinstance(source, str | os.PathLike | Loaded) else "the data"


def loaded(source: Source, design: Design) -> Loaded:
    return Loaded(source_name(source), read_parts(source, design))


def reading_design(design: Design) -> Design:
    """Keeps only what reading depends on, so that similar designs can share their data."""
    network, encoder = design.network, design.encoder
    return Design(
        network=NetworkSection(inputs=network.inputs, neurons=1, step_s=network.step_s),
        encoder=EncoderSection(bias=encoder.bias) if encoder.takes_images else encoder,
        conv=input_conv(design),
        audio=design.audio,
        sensor=design.sensor,
        signal=design.signal,
    )


def _take_arrays(parts: dict[str, Arrays], design: Design) -> Parts | Recorded:
    if design.encoder.takes_images:
        return {part: Images.of(x, y, origin) for part, (x, y, _, origin) in parts.items()}
    is_stepwise = any(has_step_labels(each.samples, each.labels) for each in parts.values())
    is_grouped = any(each.groups is not None for each in parts.values())
    if design.encoder.takes_readings or design.signal or is_stepwise or is_grouped:
        return agreed(
            {
                part: array_recordings(x, y, groups, design, origin)
                for part, (x, y, groups, origin) in parts.items()
            }
        )
    return {
        part: labelled_rasters(x, y, design, origin) for part, (x, y, _, origin) in parts.items()
    }


def _take_pairs(source: Pairs, design: Design) -> Parts | Recorded:
    """Takes data in memory: a dictionary of parts, or the pairs alone, which are a test part."""
    sets = source if isinstance(source, Mapping) else {TEST: source}
    if not sets or not set(sets) <= {TRAIN, VALIDATION, TEST} or set(sets) == {VALIDATION}:
        raise InputError(
            f"a dictionary of data takes the keys {TRAIN} and {TEST}, and beside them {VALIDATION}"
        )
    parts: Parts = {}
    recorded: Recorded = {}
    for part, pairs in sets.items():
        labelled = numbered_pairs(pairs)
        first = next(labelled, None)
        if first is None:
            raise InputError("the data holds no recording")
        array, label, _ = first
        holds_events = bool(array.dtype.names)
        # A raster is read as a signal if it is to be cut into windows, or has a label a step.
        is_cut_raster = takes_spikes(design) and (design.signal or np.size(label) > 1)
        if holds_events or not (design.encoder.takes_readings or is_cut_raster):
            parts[part] = event_images(chain([first], labelled), design, "the data").in_turns()
        else:
            recorded[part] = [
                array_recording(array, label, design, origin, number)
                for number, (array, label, origin) in enumerate(chain([first], labelled))
            ]
    if parts and recorded:
        raise InputError("the parts of the data are of different kinds; give them all alike")
    return parts or agreed(recorded)


def _read_folder(folder: Path, design: Design) -> Parts | Recorded:
    if files := find_idx_files(folder):
        return read_idx_files(files)
    if design.audio:
        return read_sounds(folder, design)
    conv = input_conv(design)
    colour = conv is not None and conv.channels == 3
    if design.encoder.takes_readings and (paths := signal_files(folder)):
        return _read_signal_files(paths, design, folder)
    if paths := labelled_files(folder, IMAGE_SUFFIXES):
        return {part: read_images(found, colour) for part, found in paths.items()}
    if paths := labelled_files(folder, EVENT_SUFFIXES):
        if design.signal and takes_spikes(design):
            return _read_signal_files(paths, design, folder)
        return {part: read_events(found, design) for part, found in paths.items()}
    if any(path.suffix.lower() in AUDIO_SUFFIXES for path in folder.glob("**/*.*")):
        raise InputError(
            f"{folder} holds recordings; the preset acoustic has their [audio] table, and "
            "`trispike init signal --data` writes one"
        )
    if paths := signal_files(folder):
        return _read_signal_files(paths, design, folder)
    raise InputError(
        f"{folder} holds neither IDX files nor a folder of images or signals for each class"
    )


def _read_signal_files(paths: dict[str, Labelled], design: Design, source: Path) -> Recorded:
    if design.encoder.takes_images:
        raise InputError(
            f"{source} holds tables, which are read as signals, but the design takes images; "
            f"write one for them with: trispike init signal --data {source} -o design.toml"
        )
    return read_signal_files(paths, design)
