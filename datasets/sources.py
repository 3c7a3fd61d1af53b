"""What `--data` may name, and which reader takes it."""

import os
from pathlib import Path
from typing import NamedTuple

from trispike.datasets.event_camera import (
    EVENT_SUFFIXES,
    Recordings,
    read_events,
    take_recordings,
)
from trispike.datasets.folders import labelled_files
from trispike.datasets.idx import find_idx_files, read_idx_files
from trispike.datasets.images import TEST, TRAIN, Images, Parts
from trispike.datasets.mnist import EXCERPT, downloaded_mnist
from trispike.datasets.npz import read_npz
from trispike.datasets.pictures import IMAGE_SUFFIXES, read_images
from trispike.datasets.rasters import takes_spikes
from trispike.datasets.recordings import AUDIO_SUFFIXES, read_recordings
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


Source = str | Path | Loaded | Recordings


def read_parts(source: Source, design: Design) -> Parts:
    """A path that exists comes before the names "mnist" and "excerpt"."""
    if isinstance(source, Loaded):
        return source.parts
    if not isinstance(source, str | os.PathLike):
        return take_recordings(source, design)
    path = Path(source)
    if not path.exists() and str(source).lower() in ("mnist", "excerpt"):
        path = downloaded_mnist() if str(source).lower() == "mnist" else EXCERPT
    try:
        if path.is_dir():
            return _read_folder(path, design)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if path.suffix.lower() == ".npz":
        return read_npz(path, design)
    raise InputError(
        f"{source} {'is none of these' if path.exists() else 'does not exist'}: --data takes "
        "a folder of IDX files, an .npz, a folder with a folder for each class, mnist or excerpt"
    )


def loaded(source: Source, design: Design) -> Loaded:
    is_named = isinstance(source, str | os.PathLike | Loaded)
    return Loaded(str(source) if is_named else "the data", read_parts(source, design))


def reading_design(design: Design) -> Design:
    """Only what reading depends on, so that designs which differ otherwise can share their data."""
    network, encoder = design.network, design.encoder
    return Design(
        network=NetworkSection(inputs=network.inputs, neurons=1, step_s=network.step_s),
        encoder=EncoderSection(
            kind=encoder.kind if takes_spikes(design) else "poisson", bias=encoder.bias
        ),
        conv=input_conv(design),
        audio=design.audio,
        sensor=design.sensor,
    )


def _read_folder(folder: Path, design: Design) -> Parts:
    if files := find_idx_files(folder):
        return read_idx_files(files)
    if design.audio:
        return read_recordings(folder, design.audio, design.network.inputs)
    conv = input_conv(design)
    colour = conv is not None and conv.channels == 3
    if paths := labelled_files(folder, IMAGE_SUFFIXES):
        return {part: read_images(found, colour) for part, found in paths.items()}
    if paths := labelled_files(folder, EVENT_SUFFIXES):
        return {part: read_events(found, design) for part, found in paths.items()}
    if any(path.suffix.lower() in AUDIO_SUFFIXES for path in folder.glob("**/*.*")):
        raise InputError(f"{folder} holds recordings; the preset acoustic has their [audio] table")
    raise InputError(f"{folder} holds neither IDX files nor a folder of images for each class")
