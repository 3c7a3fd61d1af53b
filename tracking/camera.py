"""How far a camera pans between frames, from the optical flow of what is not a vehicle."""

from dataclasses import replace

import cv2
import numpy as np

from trispike.tracking.boxes import Floats, Picture, Vehicles
from trispike.tracking.retina import fitted
from trispike.tracking.tracklets import STRONG_SCORE

SIDE_PIXELS = 240  # the frame is scaled down to this longer side
# The flow is that of corners in the background, which OpenCV picks.
MOST_CORNERS = 60
LEAST_CORNERS = 12  # with fewer, the camera counts as still
CORNER_QUALITY = 0.01
CORNER_GAP_PIXELS = 8
STILL_PIXELS = 0.1  # less is noise, which must not add up on a fixed camera


class Camera:
    def __init__(self) -> None:
        self._grey: np.ndarray | None = None
        self._corners: np.ndarray | None = None

    def with_shift(self, frame: Picture, vehicles: Vehicles) -> Vehicles:
        """The vehicles with their `shift` filled in. It must get a video's frames in order."""
        grey = cv2.cvtColor(fitted(frame, SIDE_PIXELS), cv2.COLOR_RGB2GRAY)
        scale = SIDE_PIXELS / max(frame.shape[:2])
        across, down = self._flow(grey) / scale
        background = np.ones_like(grey)
        for left, top, right, bottom in vehicles.boxes[vehicles.scores >= STRONG_SCORE] * scale:
            background[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = 0
        self._grey = grey
        self._corners = cv2.goodFeaturesToTrack(
            grey, MOST_CORNERS, CORNER_QUALITY, CORNER_GAP_PIXELS, mask=background
        )
        return replace(vehicles, shift=(across, down))

    def _flow(self, grey: np.ndarray) -> Floats:
        if self._corners is None or self._grey is None or self._grey.shape != grey.shape:
            return np.zeros(2)
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._corners, None)
        flows = (moved - self._corners)[is_found == 1]
        median = np.median(flows, axis=0) if len(flows) >= LEAST_CORNERS else np.zeros(2)
        return np.where(abs(median) < STILL_PIXELS, 0, median)
