"""Scores a detector with the tracker, or a file of tracks, against labelled clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trispike.support.errors import InputError
from trispike.support.progress import Progress, no_progress
from trispike.tracking.box_files import read_mot
from trispike.tracking.boxes import NO_ID, Vehicles
from trispike.tracking.camera import Camera
from trispike.tracking.clips import Clip
from trispike.tracking.detector import Detector, cores_for_torch
from trispike.tracking.frames import open_footage, read_picture
from trispike.tracking.metrics import ap50, tracking_score
from trispike.tracking.tracker import track

Scores = dict[str, Any]


@cores_for_torch()
def score_detector(
    clips: Sequence[Clip],
    detector: Detector,
    rate_hz: float | None = None,
    progress: Progress = no_progress,
) -> Scores:
    """AP50 over all clips together, and under "clips" each one's own scores."""
    # Only a clip with identities is tracked, and so needs a frame rate.
    rates_hz = [
        open_footage(clip.folder, rate_hz).rate_hz if clip.has_ids else None for clip in clips
    ]
    frames = [frame for clip in clips for frame in clip.frames]
    found: list[Vehicles] = []
    rows = []
    for clip, clip_rate_hz in zip(clips, rates_hz, strict=True):
        camera = Camera()
        for frame in clip.frames:
            picture = read_picture(frame.picture)
            vehicles = detector.detect(picture)
            found.append(camera.with_shift(picture, vehicles) if clip_rate_hz else vehicles)
            progress("Detecting", len(found), len(frames))
        in_clip = found[-len(clip.frames) :]
        rows.append(_row(clip) | {"ap50": ap50(clip.frames, in_clip)})
        if clip_rate_hz:
            tracked = list(track(in_clip, clip_rate_hz, clip.frames[0].size))
            rows[-1] |= tracking_score(clip.frames, tracked)._asdict()
    overall = rows[0] if len(rows) == 1 else {"frames": len(frames), "ap50": ap50(frames, found)}
    return overall | {"clips": rows}


def score_tracks(clips: Sequence[Clip], path: Path) -> Scores:
    clip = clips[0]
    if len(clips) > 1:
        raise InputError(f"a file of tracks belongs to one clip; name one, such as {clip.folder}")
    if not clip.has_ids:
        raise InputError(f"{clip.folder} has no gt/gt.txt with identities to score tracks against")
    tracks = read_mot(path, clip.frames[0].size, len(clip.frames))
    if (tracks.vehicles.ids == NO_ID).any():
        raise InputError(f"{path} holds detections, not tracks: it has ids of {NO_ID}")
    row = _row(clip) | tracking_score(clip.frames, tracks.by_frame(len(clip.frames)))._asdict()
    return row | {"clips": [row]}


def _row(clip: Clip) -> Scores:
    return {"clip": str(clip.folder), "frames": len(clip.frames)}
