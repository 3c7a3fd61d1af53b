"""The outside tracker that ours is compared with: ByteTrack, from the `trackers` library."""

from collections.abc import Iterable, Iterator

import supervision
from trackers import ByteTrackTracker

from trispike.tracking.boxes import NO_ID, Vehicles
from trispike.tracking.tracker import MEMORY_S
from trispike.tracking.tracklets import STRONG_SCORE

BUFFER_RATE_HZ = 30  # ByteTrack counts its memory in frames of this rate


def bytetrack(
    frames: Iterable[Vehicles], rate_hz: float, _: tuple[int, int], matched: bool
) -> Iterator[Vehicles]:
    """Tracks with its defaults, or `matched` to our tracker's memory and confidence threshold."""
    tracker = ByteTrackTracker(frame_rate=rate_hz)
    if matched:
        tracker = ByteTrackTracker(
            lost_track_buffer=MEMORY_S * BUFFER_RATE_HZ,
            frame_rate=rate_hz,
            track_activation_threshold=STRONG_SCORE,
            high_conf_det_threshold=STRONG_SCORE,
            minimum_consecutive_frames=1,
        )
    for vehicles in frames:
        found = tracker.update(supervision.Detections(vehicles.boxes, confidence=vehicles.scores))
        assert found.tracker_id is not None
        yield Vehicles.of(found.xyxy, found.tracker_id)[found.tracker_id != NO_ID]
