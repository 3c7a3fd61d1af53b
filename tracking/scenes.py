"""Composed occlusions: real vehicles, cut out and moved over a real road, with exact labels.

In each scene a lorry or a bus, the *cover*, wholly hides two cars that look alike.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from trispike.support.errors import InputError
from trispike.tracking.boxes import (
    Floats,
    Picture,
    Vehicles,
    areas,
    around,
    clipped,
    intersections,
    sides,
)
from trispike.tracking.clips import Clip, Frame
from trispike.tracking.frames import read_picture
from trispike.tracking.metrics import matches

KINDS = ("follow", "cross", "stop", "turn")
HIDDEN_IDS, COVER_ID = (1, 2), 3
RATE_HZ = 5
SIZE = (480, 176)  # the near part of a frame
MAX_FRAMES_READ = 300

# Which vehicles are cut out of a clip.
CAR_SIDES_PIXELS = (30, 70)
MIN_COVER_SIDE_PIXELS = 75
MAX_ASPECT = 1.4  # the longer side over the shorter
BORDER_PIXELS = 2  # a box this near the frame's edge may show only a part
MIN_DIFFERENCE = 22  # a pixel is the vehicle's if it is this many grey levels from the empty road
MIN_FILL = 0.55  # the share of its box that a vehicle's pixels must fill
MIN_APART_FRAMES = 40  # so that a look-alike is another vehicle

# How they are drawn and moved. A pair is the range of a random number.
CAR_PIXELS = (30, 42)
COVER_PIXELS = (105, 130)
SPEEDS_PIXELS = (9, 14)  # a frame
MAX_SLOPE = 0.2
STOP_MARGIN_FRAMES = 2
MAX_ZOOM_CHANGE, MAX_LIGHT_CHANGE = 0.15, 0.12  # from mid-scene to either end
NOISE_LEVELS = 3

# What makes a full occlusion.
CLEAR_SHARE = 0.95  # with more of its pixels in view, a vehicle is in full view
HIDDEN_SHARE = 0.001  # and with less, it is hidden
CLEAR_FRAMES = 5  # in full view, before and after
HIDDEN_FRAMES = 2
MAX_ATTEMPTS = 200  # at drawing a scene that is one


class Cutout(NamedTuple):
    pixels: Floats
    """RGB, and an opacity from 0 to 1."""
    frame: int

    @property
    def thumbnail(self) -> Floats:
        return cv2.resize(self.pixels, (4, 4), interpolation=cv2.INTER_AREA)[..., :3].ravel()


class Cutouts(NamedTuple):
    """What one clip gives to compose scenes from: its empty road, and its vehicles."""

    road: Picture
    cars: list[Cutout]
    covers: list[Cutout]


class Scene(NamedTuple):
    kind: str
    pictures: list[Picture]
    truth: list[Vehicles]
    """Whole boxes, hidden or not. The scores are the shares of their pixels in view."""


class _Moving(NamedTuple):
    """A cut-out, with its box and its factor of brightness in each frame."""

    cutout: Cutout
    boxes: Floats
    gains: Floats


class _Route(NamedTuple):
    """A car's way past the middle of the cover. The sides are -1 and 1."""

    arrives_frame: int
    leaves_frame: int
    from_side: int
    to_side: int


def cutouts_of(clip: Clip) -> Cutouts:
    """The camera must be fixed, so that the median over time is the empty road."""
    frames = clip.frames[:MAX_FRAMES_READ]
    pictures = [read_picture(frame.picture) for frame in frames]
    road = np.median(pictures[:: len(pictures) // 40 + 1], axis=0).astype(np.uint8)
    cars: list[Cutout] = []
    covers: list[Cutout] = []
    for index, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
        for box in _whole_boxes(frame):
            least, most = sorted(sides(box))
            is_car = CAR_SIDES_PIXELS[0] <= least and most <= CAR_SIDES_PIXELS[1]
            is_cover = least >= MIN_COVER_SIDE_PIXELS
            if not (is_car or is_cover) or most >= MAX_ASPECT * least:
                continue
            left, top, right, bottom = box.round().astype(int)
            pixels = _cut(picture[top:bottom, left:right], road[top:bottom, left:right])
            if pixels[..., 3].mean() < MIN_FILL:
                continue
            if is_car:
                cars.append(Cutout(pixels, index))
            else:
                covers.append(Cutout(pixels, index))
    if not covers or not cars or cars[-1].frame - cars[0].frame < 2 * MIN_APART_FRAMES:
        raise InputError(f"{clip.folder} shows too few vehicles on their own to compose scenes")
    scaled = cv2.resize(road, (SIZE[0], max(SIZE[1], road.shape[0] * SIZE[0] // road.shape[1])))
    return Cutouts(np.asarray(scaled[-SIZE[1] :], np.uint8), cars, covers)


def _whole_boxes(frame: Frame) -> Floats:
    """The boxes that neither another vehicle nor the frame's border cuts into."""
    boxes = frame.vehicles.boxes
    # The sum includes each box's own area.
    is_alone = intersections(boxes, boxes).sum(axis=1) < 1.05 * areas(boxes)
    starts_inside = (boxes[:, :2] > BORDER_PIXELS).all(axis=1)
    ends_inside = (boxes[:, 2:] < np.subtract(frame.size, BORDER_PIXELS)).all(axis=1)
    return boxes[is_alone & starts_inside & ends_inside]


def _cut(picture: Picture, road: Picture) -> Floats:
    """The picture with an opacity, which covers the hull of what differs from the road."""
    differs = (cv2.absdiff(picture, road).max(axis=2) > MIN_DIFFERENCE).astype(np.uint8)
    points = cv2.findNonZero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    opacity = np.zeros(differs.shape, np.float32)
    if points is not None:
        cv2.fillConvexPoly(opacity, cv2.convexHull(points), (1,))
    soft = cv2.blur(opacity, (3, 3), borderType=cv2.BORDER_CONSTANT)
    return np.dstack((picture, soft)).astype(np.float32)


def scenes(by_clip: Sequence[Cutouts], count: int, seed: int) -> Iterator[Scene]:
    """The kinds and the clips take turns."""
    for number in range(count):
        turn, kind = divmod(number, len(KINDS))
        random = np.random.default_rng([seed, number])
        yield _composed(by_clip[turn % len(by_clip)], KINDS[kind], random)


def _composed(cutouts: Cutouts, kind: str, random: np.random.Generator) -> Scene:
    for _ in range(MAX_ATTEMPTS):
        scene = _drawn(cutouts.road, kind, _moving_vehicles(cutouts, kind, random), random)
        if all(_is_full_occlusion(in_view(scene, id_)) for id_ in HIDDEN_IDS):
            return scene
    raise InputError("no large vehicle in these clips can hide a small one")


def in_view(scene: Scene, id_: int) -> Floats:
    """The vehicle's visible share in each frame."""
    return np.array([vehicles.scores[vehicles.ids == id_].sum() for vehicles in scene.truth])


def clear_frames(shares: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The frames in which a vehicle is in full view: before it is hidden, and after."""
    clear = np.flatnonzero(shares > CLEAR_SHARE)
    hidden = clear[0] + shares[clear[0] : clear[-1] + 1].argmin()
    return clear[clear < hidden], clear[clear > hidden]


def _is_full_occlusion(shares: Floats) -> bool:
    if not (shares > CLEAR_SHARE).any():
        return False
    before, after = clear_frames(shares)
    is_seen = min(len(before), len(after)) >= CLEAR_FRAMES - 1
    return is_seen and (shares[before[-1] : after[0]] < HIDDEN_SHARE).sum() >= HIDDEN_FRAMES


def _moving_vehicles(cutouts: Cutouts, kind: str, random: np.random.Generator) -> list[_Moving]:
    """Two cars and then their cover, in the order in which they are drawn."""
    car = cutouts.cars[random.integers(len(cutouts.cars))]
    others = [other for other in cutouts.cars if abs(other.frame - car.frame) >= MIN_APART_FRAMES]
    thumbnails = np.array([other.thumbnail for other in others])
    twin = others[np.linalg.norm(thumbnails - car.thumbnail, axis=1).argmin()]
    cover = cutouts.covers[random.integers(len(cutouts.covers))]
    car_size, cover_size = random.uniform(*CAR_PIXELS), random.uniform(*COVER_PIXELS)
    speed = random.uniform(*SPEEDS_PIXELS)
    # In frames: the way from full view to the cover's middle, and the gap to a car that follows.
    approach = int(np.ceil((cover_size + car_size) / 2 / speed)) + CLEAR_FRAMES
    lag = int(np.ceil(1.5 * car_size / speed))
    routes = {
        "follow": [_Route(0, 0, -1, 1), _Route(lag, lag, -1, 1)],
        "cross": [_Route(0, 0, -1, 1), _Route(0, 0, 1, -1)],
        "stop": [_Route(0, 2 * lag + STOP_MARGIN_FRAMES, -1, 1), _Route(lag, lag, -1, 1)],
        "turn": [_Route(0, STOP_MARGIN_FRAMES, -1, -1), _Route(0, STOP_MARGIN_FRAMES, 1, 1)],
    }[kind]
    last_leaves = max(route.leaves_frame for route in routes)
    times = np.arange(-approach, last_leaves + approach + 1)[:, None]
    phase = np.linspace(-1, 1, len(times))[:, None]
    # The cover is near the picture's middle, and drifts slowly. The pairs are pixels in x and y.
    middle = np.divide(SIZE, 2) + random.uniform(-1, 1, 2) * (40, 8)
    middle = middle + phase * random.uniform(-1, 1, 2) * (25, 6)
    direction = random.choice((-1, 1))

    def moving(cutout: Cutout, size: float, places: Floats) -> _Moving:
        shape = np.array(cutout.pixels.shape[1::-1])
        zoom = 1 + phase * random.uniform(-MAX_ZOOM_CHANGE, MAX_ZOOM_CHANGE)
        gains = 1 + phase[:, 0] * random.uniform(-MAX_LIGHT_CHANGE, MAX_LIGHT_CHANGE)
        return _Moving(cutout, around(places, shape / np.sqrt(shape.prod()) * size * zoom), gains)

    cars = []
    for cutout, route in zip((car, twin), routes, strict=True):
        slope_in, slope_out = random.uniform(-MAX_SLOPE, MAX_SLOPE, 2)
        way_in = np.array([route.from_side * direction, slope_in])
        if route.to_side == route.from_side:
            way_out = np.array([route.to_side * direction, slope_out])
        else:
            way_out = -way_in
        frames_before = (route.arrives_frame - times).clip(min=0)
        frames_after = (times - route.leaves_frame).clip(min=0)
        offsets = frames_before * way_in + frames_after * way_out
        cars.append(moving(cutout, car_size, middle + speed * offsets))
    return [*cars, moving(cover, cover_size, middle)]


def _drawn(road: Picture, kind: str, vehicles: list[_Moving], random: np.random.Generator) -> Scene:
    # Each frame takes another strip of this, which costs less than noise of its own.
    noise = random.standard_normal((2 * SIZE[1], SIZE[0], 3), np.float32) * NOISE_LEVELS
    scene = Scene(kind, [], [])
    for frame, offset in enumerate(random.integers(SIZE[1], size=len(vehicles[0].boxes))):
        canvas = road.astype(np.float32)
        shown = np.zeros((len(vehicles), *SIZE[::-1]), np.float32)  # each one's visible opacity
        whole_areas = []
        boxes = np.array([vehicle.boxes[frame] for vehicle in vehicles])
        within = clipped(boxes, *SIZE)
        for index, (vehicle, box) in enumerate(zip(vehicles, boxes, strict=True)):
            pixels = vehicle.cutout.pixels
            whole_areas.append(pixels[..., 3].mean() * areas(box))
            left, top, right, bottom = within[index].round().astype(int)
            if left == right or top == bottom:
                continue
            zoom = sides(box) / pixels.shape[1::-1]
            matrix = np.column_stack((np.diag(zoom), box[:2] - (left, top) + (zoom - 1) / 2))
            warped = cv2.warpAffine(pixels, matrix, (right - left, bottom - top))
            area, opacity = canvas[top:bottom, left:right], warped[..., 3]
            area += opacity[..., None] * (vehicle.gains[frame] * warped[..., :3] - area)
            shown[:, top:bottom, left:right] *= 1 - opacity
            shown[index, top:bottom, left:right] = opacity
        canvas += noise[offset : offset + SIZE[1]]
        scene.pictures.append(canvas.clip(0, 255).astype(np.uint8))
        shares = (shown.sum(axis=(1, 2)) / whole_areas).clip(max=1)
        truth = Vehicles.of(within, (*HIDDEN_IDS, COVER_ID), scores=shares)
        scene.truth.append(truth[areas(within) > 0])
    return scene


def kept_identities(scene: Scene, tracked: Sequence[Vehicles]) -> list[bool]:
    """Whether each hidden vehicle has the same id in most clear frames before and after."""
    kept = []
    for id_ in HIDDEN_IDS:
        before, after = clear_frames(in_view(scene, id_))
        ids_before = _usual_ids(scene, tracked, id_, before)
        ids_after = _usual_ids(scene, tracked, id_, after)
        kept.append(bool(ids_before & ids_after))
    return kept


def _usual_ids(
    scene: Scene, tracked: Sequence[Vehicles], true_id: int, frames: np.ndarray
) -> set[int]:
    """The tracker's id for a vehicle in more than half of these frames, if there is one."""
    seen: Counter[int] = Counter()
    for frame in frames:
        truth, vehicles = scene.truth[frame], tracked[frame]
        rows, columns = matches(truth.boxes, vehicles.boxes)
        seen.update(vehicles.ids[columns[truth.ids[rows] == true_id]].tolist())
    return {id_ for id_, times in seen.items() if 2 * times > len(frames)}
