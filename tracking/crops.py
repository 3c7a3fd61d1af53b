"""Random crops of labelled frames, to train on. Each depends only on the generator it is given."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from trispike.support.errors import InputError
from trispike.tracking.boxes import Floats, Picture, areas, centres, clipped, covered, sides
from trispike.tracking.clips import Frame
from trispike.tracking.frames import read_picture
from trispike.tracking.retina import SURROUND_PIXELS, fitted, spike_counts
from trispike.tracking.stdp_layer import TILE_PIXELS, Counts

CROP_PIXELS = 160
CACHE_BYTES = 2 << 30
ZOOMS = (0.5, 1.3)  # the smallest and the largest
OUTSIDE_GREY = 114  # fills what a crop shows beyond its frame
ANYWHERE_SHARE = 0.12  # of the crops; the others are placed on a vehicle
PASTED_SHARE = 0.5  # of the crops, that get another frame's vehicle pasted in
# A vehicle is learnt from only if this much of its box is in the crop, and if it is large enough.
MIN_INSIDE_SHARE = 0.35
MIN_SIDE_PIXELS = 4
MAX_COVERED_SHARE = 0.7  # a vehicle that is covered by more counts as hidden
TILES_PER_CROP = 4  # at most


class Crop(NamedTuple):
    picture: Picture
    boxes: Floats
    """The boxes of all the frame's vehicles, inside the crop or not, in the crop's pixels."""
    classes: np.ndarray
    ignored: Floats

    @property
    def inside_shares(self) -> Floats:
        return areas(clipped(self.boxes, CROP_PIXELS, CROP_PIXELS)) / areas(self.boxes)

    @property
    def is_learnable(self) -> np.ndarray:
        is_large = sides(self.boxes).min(axis=1, initial=np.inf) >= MIN_SIDE_PIXELS
        return is_large & (self.inside_shares >= MIN_INSIDE_SHARE)


class Cropper:
    def __init__(self, frames: Sequence[Frame], long_side: int) -> None:
        self.frames = frames = [_without_hidden(frame) for frame in frames]
        self._with_vehicles = [n for n, frame in enumerate(frames) if len(frame.vehicles)]
        if not self._with_vehicles:
            raise InputError("the labels hold no vehicle to learn from")
        self._picture = lru_cache(CACHE_BYTES // (3 * long_side**2))(
            lambda index: fitted(read_picture(frames[index].picture), long_side)
        )

    def random_crop(self, random: np.random.Generator) -> Crop:
        if random.random() < ANYWHERE_SHARE:
            index = int(random.integers(len(self.frames)))
            middle: Floats = random.random(2) * self.frames[index].size
        else:
            index, middle = self.random_vehicle(random)
        crop = self.crop(index, middle, random, mirror=random.random() < 0.5)
        return self._with_pasted_vehicle(crop, random) if random.random() < PASTED_SHARE else crop

    def _with_pasted_vehicle(self, crop: Crop, random: np.random.Generator) -> Crop:
        """Pastes in another frame's vehicle: a fixed camera shows each size in one place only."""
        source = self.crop(*self.random_vehicle(random), random)
        # Each box covers itself, which makes 1 of this sum.
        is_alone = covered(source.boxes, source.boxes).sum(axis=1) < 1.1
        is_whole = (source.inside_shares >= 1) & source.is_learnable
        rows = np.flatnonzero(is_alone & is_whole)
        if not len(rows):
            return crop
        row = random.choice(rows)
        left, top, right, bottom = source.boxes[row].round().astype(int)
        width, height = right - left, bottom - top
        x, y = random.integers(0, (CROP_PIXELS - width + 1, CROP_PIXELS - height + 1))
        # Rounded and soft, so that no straight edge gives it away.
        across, down = (np.linspace(-1, 1, side) ** 4 for side in (width, height))
        opacity = (2.2 - 2 * np.add.outer(down, across)).clip(0, 1)[..., None]
        area = crop.picture[y : y + height, x : x + width]
        area[:] = opacity * source.picture[top:bottom, left:right] + (1 - opacity) * area
        box = np.array([[x, y, x + width, y + height]], float)
        in_view = covered(crop.boxes, box)[:, 0] < MAX_COVERED_SHARE
        boxes = np.vstack((crop.boxes[in_view], box))
        return crop._replace(
            boxes=boxes, classes=np.append(crop.classes[in_view], source.classes[row])
        )

    def random_vehicle(self, random: np.random.Generator) -> tuple[int, Floats]:
        """A frame, and the centre of a vehicle in it."""
        index = self._with_vehicles[random.integers(len(self._with_vehicles))]
        boxes = self.frames[index].vehicles.boxes
        return index, centres(boxes[random.integers(len(boxes))])

    def crop(
        self,
        index: int,
        middle: Floats,
        random: np.random.Generator,
        mirror: bool = False,
        recolouring: float = 1,
    ) -> Crop:
        """Zooms and recolours frame `index` at random, and cuts out a square near `middle`."""
        frame = self.frames[index]
        picture = self._picture(index)
        extent = np.array(picture.shape[1::-1])
        zoom = np.exp(random.uniform(*np.log(ZOOMS)) + random.uniform(-0.1, 0.1, 2))
        scale = zoom * extent / frame.size
        shift = CROP_PIXELS * random.uniform(0.2, 0.8, 2) - middle * scale
        slack = CROP_PIXELS - extent * zoom  # the crop stays within the frame where it can
        shift = shift.clip(np.minimum(slack, 0), np.maximum(slack, 0))
        # OpenCV counts from the first pixel's centre, and boxes from its corner.
        matrix = np.column_stack((np.diag(zoom), shift + (zoom - 1) / 2))
        warped = cv2.warpAffine(
            picture, matrix, (CROP_PIXELS,) * 2, borderValue=(OUTSIDE_GREY,) * 3
        )
        boxes, ignored = (
            labelled * np.tile(scale, 2) + np.tile(shift, 2)
            for labelled in (frame.vehicles.boxes, frame.ignored)
        )
        if mirror:
            warped = cv2.flip(warped, 1)
            boxes = _mirrored(boxes)
            ignored = _mirrored(ignored)
        recoloured = _recoloured(np.asarray(warped, np.uint8), random, recolouring)
        return Crop(recoloured, boxes, frame.vehicles.classes, ignored)

    def vehicle_tiles(self, random: np.random.Generator) -> Iterator[Counts]:
        """Endlessly yields the spike counts of tiles that lie on vehicles, for STDP."""
        margin = SURROUND_PIXELS // 2
        while True:
            crop = self.crop(*self.random_vehicle(random), random)
            counts = spike_counts(crop.picture)
            for box in crop.boxes[crop.inside_shares > 0][:TILES_PER_CROP]:
                corner = random.uniform(box[:2], box[2:]) - TILE_PIXELS / 2
                left, top = corner.clip(margin, CROP_PIXELS - TILE_PIXELS - margin).astype(int)
                yield counts[top : top + TILE_PIXELS, left : left + TILE_PIXELS]


def _without_hidden(frame: Frame) -> Frame:
    """MOTChallenge labels hidden vehicles too, and a detector must not learn to imagine them."""
    visible_shares = frame.vehicles.scores
    is_hidden = (visible_shares >= 0) & (visible_shares < 1 - MAX_COVERED_SHARE)
    ignored = np.vstack((frame.ignored, frame.vehicles.boxes[is_hidden]))
    return frame._replace(vehicles=frame.vehicles[~is_hidden], ignored=ignored)


def _mirrored(boxes: Floats) -> Floats:
    """Left and right change places, and are then counted from the crop's other side."""
    return boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (CROP_PIXELS, 0, CROP_PIXELS, 0)


def _recoloured(picture: Picture, random: np.random.Generator, strength: float) -> Picture:
    """Other weather and another camera: saturation, tint, contrast, brightness and focus."""
    saturation, contrast, gamma = np.exp(strength * random.uniform(-1, 1, 3) * (0.6, 0.45, 0.35))
    tint = np.exp(strength * random.uniform(-0.08, 0.08, (3, 1)))
    mixing = contrast * tint * (saturation * np.eye(3) + (1 - saturation) / 3)
    mixed = cv2.transform(picture, np.column_stack((mixing, np.full(3, 110 * (1 - contrast)))))
    curved = cv2.LUT(mixed, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))
    sharpening = random.uniform(-0.7, 0.7)
    blurred = cv2.blur(curved, (3, 3))
    return np.asarray(cv2.addWeighted(curved, 1 + sharpening, blurred, -sharpening, 0), np.uint8)
