"""Tracks drawn on frames, and frames as an MP4 file."""

import colorsys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from trispike.support.outputs import Kind, writing
from trispike.tracking.boxes import Picture, Vehicles

HUE_STEP = 0.618  # the golden ratio keeps nearby ids far apart in colour
FRAME_PIXELS_PER_LINE_PIXEL = 640  # lines and text grow with the frame
FONT = cv2.FONT_HERSHEY_SIMPLEX
TRACKS_VIDEO = Kind("a video of tracks")


def annotated(frame: Picture, vehicles: Vehicles) -> Picture:
    """A copy of the frame, with each vehicle's box and id."""
    canvas = frame.copy()
    line_pixels = max(1, round(max(frame.shape) / FRAME_PIXELS_PER_LINE_PIXEL))
    for box, id_ in zip(vehicles.boxes.round().astype(int).tolist(), vehicles.ids, strict=True):
        colour = [round(255 * part) for part in colorsys.hsv_to_rgb(id_ * HUE_STEP % 1, 0.65, 1)]
        cv2.rectangle(canvas, box[:2], box[2:], colour, line_pixels)
        text = str(id_)
        scale = 0.4 * line_pixels
        (width, height), _ = cv2.getTextSize(text, FONT, scale, line_pixels)
        left, bottom = box[0], max(box[1], height + 2)
        cv2.rectangle(
            canvas, (left, bottom - height - 2), (left + width, bottom), colour, cv2.FILLED
        )
        cv2.putText(
            canvas, text, (left, bottom - 1), FONT, scale, (0, 0, 0), line_pixels, cv2.LINE_AA
        )
    return canvas


@contextmanager
def video_writer(
    path: Path, size: tuple[int, int], rate_hz: float
) -> Iterator[Callable[[Picture], None]]:
    """Gives a function that appends a frame. The H.264 that every player takes needs even sides."""
    with (
        writing(path, TRACKS_VIDEO) as temporary,
        av.open(str(temporary.absolute()), "w") as container,
    ):
        rate = Fraction(rate_hz).limit_denominator(1001)
        stream = container.add_stream("h264", rate, {"preset": "ultrafast"})
        stream.width, stream.height = (side + side % 2 for side in size)
        stream.pix_fmt = "yuv420p"

        def write(frame: Picture) -> None:
            if size != (stream.width, stream.height):
                frame = np.pad(frame, [(0, size[1] % 2), (0, size[0] % 2), (0, 0)], "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))

        yield write
        container.mux(stream.encode())
