"""The runs of the tracking study. Each is a job for the runner, and returns plain values."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from trispike.tracking.boxes import Vehicles
from trispike.tracking.bytetrack import bytetrack
from trispike.tracking.camera import Camera
from trispike.tracking.clips import Clip, Frame, read_clips
from trispike.tracking.detector import Detector
from trispike.tracking.detector_file import load_detector
from trispike.tracking.frames import open_footage, read_picture
from trispike.tracking.metrics import tracking_score
from trispike.tracking.network import as_input
from trispike.tracking.run import observations
from trispike.tracking.scenes import (
    KINDS,
    RATE_HZ,
    SIZE,
    Cutouts,
    Scene,
    cutouts_of,
    kept_identities,
    scenes,
)
from trispike.tracking.score import score_detector
from trispike.tracking.settings import Settings
from trispike.tracking.stdp_layer import spikes_by_tile
from trispike.tracking.tracker import track
from trispike.tracking.train import data_digest, train_detector

TRAINING = ("rf100_highway/jam_wet", "rf100_highway/flow_wet", "rf100_highway/night", "topview")
HELD_OUT = ("rf100_highway/jam_morning", "rf100_highway/flow_midday")
KITTI = "kitti_mot/0000"
LARGELY_OCCLUDED = 0.25  # KITTI's level 2, as the visibility column gives it
SCENE_SEED = 1  # the tracker was tuned on other clips, with seed 0

Tracker = Callable[[list[Vehicles], float, tuple[int, int]], Iterable[Vehicles]]


def _without_looks(
    found: list[Vehicles], rate_hz: float, size: tuple[int, int]
) -> Iterator[Vehicles]:
    blind = (replace(vehicles, looks=vehicles.looks[:, :0]) for vehicles in found)
    return track(blind, rate_hz, size)


def _without_camera(
    found: list[Vehicles], rate_hz: float, size: tuple[int, int]
) -> Iterator[Vehicles]:
    return track((replace(vehicles, shift=(0, 0)) for vehicles in found), rate_hz, size)


OURS = "ours"
TRACKERS: dict[str, Tracker] = {
    OURS: track,
    "ours, without appearance": _without_looks,
    "ours, as if the camera were fixed": _without_camera,
    "ByteTrack": partial(bytetrack, matched=False),
    "ByteTrack, matched": partial(bytetrack, matched=True),
}


class Material(NamedTuple):
    """Names the clips that a run learns from and is scored on, so that a worker can read them."""

    root: str
    frame_stride: int
    """Of the held-out frames, one in this many is scored."""
    scenes: int
    """How many scenes are composed."""
    digest: str
    """Covers the data, this package's code and its detector, so that no stale run is reused."""

    @classmethod
    def of(cls, root: Path, frame_stride: int, scenes: int) -> "Material":
        material = cls(str(root.absolute()), frame_stride, scenes, "")
        names = (*TRAINING, *HELD_OUT, KITTI)
        frames = [frame for name in names for frame in material.clip(name).frames]
        files = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix != ".pyc")
        content = b"".join([data_digest(frames).encode(), *(p.read_bytes() for p in files)])
        return material._replace(digest=hashlib.sha256(content).hexdigest())

    def clip(self, name: str, stride: int = 1) -> Clip:
        clip = _clip(Path(self.root, name))
        return clip._replace(frames=clip.frames[::stride])

    def composed(self, count: int | None = None) -> Iterator[Scene]:
        by_clip = [_cutouts(Path(self.root, name)) for name in HELD_OUT]
        return scenes(by_clip, count or self.scenes, SCENE_SEED)


@cache
def _clip(folder: Path) -> Clip:
    return read_clips([folder])[0]


@cache
def _cutouts(folder: Path) -> Cutouts:
    return cutouts_of(_clip(folder))


def variant_run(material: Material, settings: Settings, folder: str) -> dict[str, Any]:
    """Trains a detector, which stays in `folder`, and scores it."""
    _use_one_thread()
    frames = [frame for name in TRAINING for frame in material.clip(name).frames]
    detector = train_detector(frames, settings, Path(folder, "detector.npz"))
    kernels = {"kernels": detector.kernels.tolist()}
    return _detection(material, detector) | _occlusions(material, detector, [OURS]) | kernels


def shipped_run(material: Material) -> dict[str, Any]:
    """Scores the shipped detector, and every tracker on its detections."""
    _use_one_thread()
    detector = load_detector()
    return _detection(material, detector) | _occlusions(material, detector, list(TRACKERS))


def kitti_run(material: Material) -> dict[str, Any]:
    """Scores every tracker on KITTI's own boxes, and on the shipped detector's."""
    _use_one_thread()
    detector = load_detector()
    clip = material.clip(KITTI)
    rate_hz = open_footage(clip.folder).rate_hz
    size = clip.frames[0].size
    pictures = [read_picture(frame.picture) for frame in clip.frames]
    thinned = [
        frame._replace(vehicles=frame.vehicles[frame.vehicles.scores != LARGELY_OCCLUDED])
        for frame in clip.frames
    ]
    # Only the boxes: their ids and visibility stay behind.
    camera = Camera()
    given = [
        camera.with_shift(picture, detector.describe(picture, Vehicles.of(frame.vehicles.boxes)))
        for picture, frame in zip(pictures, thinned, strict=True)
    ]
    detected = list(observations(pictures, detector))

    def rows(boxes: str, truth: list[Frame], found: list[Vehicles]) -> list[dict[str, Any]]:
        return [
            {"boxes": boxes, "tracker": name}
            | tracking_score(truth, list(tracker(found, rate_hz, size)))._asdict()
            for name, tracker in TRACKERS.items()
        ]

    return {"rows": rows("given", thinned, given) + rows("detected", clip.frames, detected)}


def spike_run(material: Material, on: str) -> dict[str, Any]:
    """The shipped detector's own spikes on a held-out frame, against the core's on its tiles."""
    detector = load_detector()
    frame = material.clip(HELD_OUT[0]).frames[0]
    counts, _ = detector.input_counts(read_picture(frame.picture))
    spiking = detector.network.spiking
    _, spikes = spiking(as_input(counts[None], spiking.kernels.device))
    core = spikes_by_tile(detector.design, detector.kernels, counts, on)
    differs = spikes[0].permute(1, 2, 0).cpu().numpy() != core
    return {"spikes": int(core.sum()), "mismatches": int(differs.sum())}


def _detection(material: Material, detector: Detector) -> dict[str, Any]:
    clips = [material.clip(name, material.frame_stride) for name in HELD_OUT]
    scores = score_detector(clips, detector)
    each = {f"ap50_{Path(row['clip']).name}": row["ap50"] for row in scores["clips"]}
    return {"ap50": scores["ap50"], **each}


def _occlusions(material: Material, detector: Detector, trackers: list[str]) -> dict[str, Any]:
    """Which identities each tracker keeps. "films" has our tracks in one scene of each kind."""
    rows: list[dict[str, Any]] = []
    films: list[Any] = []
    for number, scene in enumerate(material.composed()):
        found = list(observations(scene.pictures, detector))
        for name in trackers:
            tracked = list(TRACKERS[name](found, RATE_HZ, SIZE))
            labels = {"tracker": name, "scene": number, "kind": scene.kind}
            rows += [labels | {"kept": kept} for kept in kept_identities(scene, tracked)]
            if name == OURS and number < len(KINDS):
                films.append([(v.boxes.tolist(), v.ids.tolist()) for v in tracked])
    kept = float(np.mean([row["kept"] for row in rows if row["tracker"] == OURS]))
    return {"kept": kept, "occlusions": rows, "films": films}


def _use_one_thread() -> None:
    """The runner has a process for each core. With one thread, sums also have a fixed order."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
