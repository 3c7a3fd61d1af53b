"""Tracks the vehicles of a video, and writes them as MOTChallenge text and on a copy of it."""

import logging
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from trispike.support.outputs import Kind, check_output, writing
from trispike.support.progress import Progress, no_progress
from trispike.tracking.annotate import TRACKS_VIDEO, annotated, video_writer
from trispike.tracking.box_files import mot_lines
from trispike.tracking.boxes import Picture, Vehicles
from trispike.tracking.camera import Camera
from trispike.tracking.detector import Detector, cores_for_torch
from trispike.tracking.frames import Footage
from trispike.tracking.tracker import track
from trispike.tracking.tracklets import WEAK_SCORE

MIN_DECODED_SHARE = 0.95  # a trimmed video may state some frames that it does not show
TRACKS = Kind("a list of tracks")

log = logging.getLogger(__name__)


class Run(NamedTuple):
    tracks: Path
    video: Path | None
    frames: int
    vehicles: int
    frames_per_second: float


def observations(frames: Iterable[Picture], detector: Detector) -> Iterator[Vehicles]:
    """What the tracker needs of each frame: its detections, their looks and the camera's shift."""
    camera = Camera()
    return (camera.with_shift(frame, detector.detect(frame, WEAK_SCORE)) for frame in frames)


def _in_a_thread(found: Iterator[Vehicles]) -> Generator[Vehicles, None, None]:
    """Runs the detector in another thread, to keep the memory from growing.

    A thread has its own heap. In a shared one, the tracker's small and lasting arrays settle
    between PyTorch's large ones, whose room is then not used again.
    """
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, found, None)
        while (vehicles := coming.result()) is not None:
            coming = pool.submit(next, found, None)
            yield vehicles


@cores_for_torch()
def run_tracking(
    footage: Footage,
    detector: Detector,
    folder: Path,
    with_video: bool = True,
    progress: Progress = no_progress,
) -> Run:
    text_path, video_path = folder / "tracks.txt", folder / "tracks.mp4"
    check_output(text_path, TRACKS)
    if with_video:
        check_output(video_path, TRACKS_VIDEO, footage.path)
    started_s = time.perf_counter()
    frames = last_id = 0
    height, width, _ = next(iter(footage)).shape
    with ExitStack() as stack:
        found = stack.enter_context(closing(_in_a_thread(observations(footage, detector))))
        temporary = stack.enter_context(writing(text_path, TRACKS))
        text = stack.enter_context(temporary.open("w", encoding="utf-8", newline="\n"))
        if with_video:
            write = stack.enter_context(video_writer(video_path, (width, height), footage.rate_hz))
        # The tracks lag behind the detector. Reading twice spares holding the frames in between.
        lagging = iter(footage)
        for frames, vehicles in enumerate(track(found, footage.rate_hz, (width, height)), 1):
            text.write(mot_lines(frames, vehicles, with_classes=detector.settings.classes > 1))
            last_id = int(vehicles.ids.max(initial=last_id))
            if with_video:
                write(annotated(next(lagging), vehicles))
            if footage.length:
                progress("Tracking", frames, footage.length)
    if frames < MIN_DECODED_SHARE * footage.length:
        log.warning("%s ends after %d of its %d frames.", footage.path, frames, footage.length)
    speed = frames / (time.perf_counter() - started_s)
    return Run(text_path, video_path if with_video else None, frames, last_id, speed)
