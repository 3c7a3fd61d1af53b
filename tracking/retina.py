"""Turns a picture into the spike counts that the STDP layer takes in.

Weights and spikes are positive, so each kind of contrast has an ON and an OFF channel.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from trispike.tracking.boxes import Picture

STEPS = 16  # of the first layer, and so the most spikes of one input
# A pixel's contrast is against its surround: a mix of the means over a small and a large square.
NEAR_PIXELS = 5
SURROUND_PIXELS = 31
NEAR_SHARE = 0.8  # of the mix; with less, STDP learns flat patches instead of edges
HALF_RATE_CONTRAST = 18  # in grey levels: the contrast that gives half the most spikes
# From RGB to brightness, red against green, and blue against yellow.
OPPONENTS = np.array([[0.3, 0.59, 0.11], [1.5, -1.5, 0], [-0.75, -0.75, 1.5]], np.float32)


def spike_counts(picture: Picture) -> NDArray[np.uint8]:
    """[row, column, channel]: 0 to STEPS for bright, red, blue, dark, green and yellow contrast."""
    opponents = cv2.transform(picture.astype(np.float32), OPPONENTS)
    near, far = (cv2.blur(opponents, (side, side)) for side in (NEAR_PIXELS, SURROUND_PIXELS))
    contrast = opponents - cv2.addWeighted(near, NEAR_SHARE, far, 1 - NEAR_SHARE, 0)
    signed = STEPS * contrast / (abs(contrast) + HALF_RATE_CONTRAST)
    # Adding STEPS keeps the OFF side through OpenCV's rounding to bytes.
    raised = cv2.convertScaleAbs(signed, beta=STEPS)
    rest = np.full_like(raised, STEPS)
    return np.asarray(cv2.merge([cv2.subtract(raised, rest), cv2.subtract(rest, raised)]), np.uint8)


def fitted(picture: Picture, long_side: int) -> Picture:
    """Scaled so that its longer side has this many pixels."""
    height, width = picture.shape[:2]
    scale = long_side / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(picture, size, interpolation=method), np.uint8)
