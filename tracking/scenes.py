"""Composed occlusions: real vehicles, cut out and moved over a real road, with exact labels.

In each scene a lorry or a bus wholly hides two vehicles that look alike.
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
from trispike.tracking.clips import Clip
from trispike.tracking.frames import read_picture
from trispike.tracking.metrics import matches

KINDS = ("follow", "cross", "stop", "turn")
HIDDEN_IDS, COVER_ID = (1, 2), 3
RATE_HZ = 5
SIZE = (480, 176)  # the near part of a frame
MAX_FRAMES_READ = 300
CAR_SIDES_PIXELS, MIN_COVER_SIDE_PIXELS = (30, 70), 75  # as cut out
CAR_PIXELS, COVER_PIXELS = (30, 42), (105, 130)  # as drawn
SPEEDS_PIXELS = (9, 14)  # a frame
MAX_SLOPE = 0.2
CLEAR_FRAMES = 5  # at least, before and after
STOP_MARGIN_FRAMES = 2
MIN_APART_FRAMES = 40  # so that a look-alike is another vehicle
MIN_DIFFERENCE = 22  # grey levels from the empty road
MIN_FILL = 0.55
MAX_ZOOM_CHANGE, MAX_LIGHT_CHANGE = 0.15, 0.12  # from mid-scene to either end
NOISE_LEVELS = 3
MAX_ATTEMPTS = 200


class Cutout(NamedTuple):
    pixels: Floats
    """RGB, and an opacity from 0 to 1."""
    frame: int

    @property
    def thumbnail(self) -> Floats:
        return cv2.resize(self.pixels, (4, 4), interpolation=cv2.INTER_AREA)[..., :3].ravel()


class Stock(NamedTuple):
    """What one clip offers."""

    road: Picture
    cars: list[Cutout]
    covers: list[Cutout]


class Scene(NamedTuple):
    kind: str
    pictures: list[Picture]
    truth: list[Vehicles]
    """Whole boxes, hidden or not. The scores are the shares of their pixels in view."""


class _Actor(NamedTuple):
    cutout: Cutout
    boxes: Floats
    gains: Floats


def stock_of(clip: Clip) -> Stock:
    """The camera must be fixed, so that the median over time is the empty road."""
    frames = clip.frames[:MAX_FRAMES_READ]
    pictures = [read_picture(frame.picture) for frame in frames]
    road = np.median(pictures[:: len(pictures) // 40 + 1], axis=0).astype(np.uint8)
    cars, covers = list[Cutout](), list[Cutout]()
    for index, (frame, picture) in enumerate(zip(frames, pictures, strict=True)):
        boxes = frame.vehicles.boxes
        is_alone = (intersections(boxes, boxes).sum(axis=1) < 1.05 * areas(boxes)) & (
            (boxes[:, :2] > 2) & (boxes[:, 2:] < np.subtract(frame.size, 2))
        ).all(axis=1)
        for box in boxes[is_alone]:
            least, most = sorted(sides(box))
            is_car = CAR_SIDES_PIXELS[0] <= least and most <= CAR_SIDES_PIXELS[1]
            if (is_car or least >= MIN_COVER_SIDE_PIXELS) and most < 1.4 * least:
                left, top, right, bottom = box.round().astype(int)
                pixels = _cut(picture[top:bottom, left:right], road[top:bottom, left:right])
                if pixels[..., 3].mean() >= MIN_FILL:
                    (cars if is_car else covers).append(Cutout(pixels, index))
    if not covers or not cars or cars[-1].frame - cars[0].frame < 2 * MIN_APART_FRAMES:
        raise InputError(f"{clip.folder} shows too few vehicles on their own to compose scenes")
    scaled = cv2.resize(road, (SIZE[0], max(SIZE[1], road.shape[0] * SIZE[0] // road.shape[1])))
    return Stock(np.asarray(scaled[-SIZE[1] :], np.uint8), cars, covers)


def _cut(picture: Picture, road: Picture) -> Floats:
    differs = (cv2.absdiff(picture, road).max(axis=2) > MIN_DIFFERENCE).astype(np.uint8)
    points = cv2.findNonZero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    opacity = np.zeros(differs.shape, np.float32)
    if points is not None:
        cv2.fillConvexPoly(opacity, cv2.convexHull(points), (1,))
    soft = cv2.blur(opacity, (3, 3), borderType=cv2.BORDER_CONSTANT)
    return np.dstack((picture, soft)).astype(np.float32)


def scenes(stocks: Sequence[Stock], count: int, seed: int) -> Iterator[Scene]:
    """The kinds and the clips take turns."""
    for number in range(count):
        turn, kind = divmod(number, len(KINDS))
        random = np.random.default_rng([seed, number])
        yield _composed(stocks[turn % len(stocks)], KINDS[kind], random)


def _composed(stock: Stock, kind: str, random: np.random.Generator) -> Scene:
    for _ in range(MAX_ATTEMPTS):
        scene = _drawn(stock.road, kind, _cast(stock, kind, random), random)
        if all(_is_full_occlusion(in_view(scene, id_)) for id_ in HIDDEN_IDS):
            return scene
    raise InputError("no large vehicle in these clips can hide a small one")


def in_view(scene: Scene, id_: int) -> Floats:
    """The vehicle's visible share in each frame."""
    return np.array([vehicles.scores[vehicles.ids == id_].sum() for vehicles in scene.truth])


def clear_frames(shares: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Those in which a vehicle is in full view, before and after it is hidden."""
    clear = np.flatnonzero(shares > 0.95)
    hidden = clear[0] + shares[clear[0] : clear[-1] + 1].argmin()
    return clear[clear < hidden], clear[clear > hidden]


def _is_full_occlusion(shares: Floats) -> bool:
    if not (shares > 0.95).any():
        return False
    before, after = clear_frames(shares)
    is_seen = min(len(before), len(after)) >= CLEAR_FRAMES - 1
    return is_seen and (shares[before[-1] : after[0]] < 0.001).sum() >= 2


def _cast(stock: Stock, kind: str, random: np.random.Generator) -> list[_Actor]:
    """From back to front."""
    car = stock.cars[random.integers(len(stock.cars))]
    others = [other for other in stock.cars if abs(other.frame - car.frame) >= MIN_APART_FRAMES]
    twin = others[np.linalg.norm([o.thumbnail for o in others] - car.thumbnail, axis=1).argmin()]
    cover = stock.covers[random.integers(len(stock.covers))]
    car_size, cover_size = random.uniform(*CAR_PIXELS), random.uniform(*COVER_PIXELS)
    speed = random.uniform(*SPEEDS_PIXELS)
    approach = int(np.ceil((cover_size + car_size) / 2 / speed)) + CLEAR_FRAMES
    lag = int(np.ceil(1.5 * car_size / speed)) if kind in ("follow", "stop") else 0
    # When each reaches the middle of the cover and leaves it, from which side and to which.
    plans = {
        "follow": [(0, 0, -1, 1), (lag, lag, -1, 1)],
        "cross": [(0, 0, -1, 1), (0, 0, 1, -1)],
        "stop": [(0, 2 * lag + STOP_MARGIN_FRAMES, -1, 1), (lag, lag, -1, 1)],
        "turn": [(0, STOP_MARGIN_FRAMES, -1, -1), (0, STOP_MARGIN_FRAMES, 1, 1)],
    }[kind]
    times = np.arange(-approach, max(plan[1] for plan in plans) + approach + 1)[:, None]
    phase = np.linspace(-1, 1, len(times))[:, None]
    middle = np.divide(SIZE, 2) + random.uniform(-1, 1, 2) * (40, 8)
    middle = middle + phase * random.uniform(-1, 1, 2) * (25, 6)
    direction = random.choice((-1, 1))

    def actor(cutout: Cutout, size: float, places: Floats) -> _Actor:
        shape = np.array(cutout.pixels.shape[1::-1])
        zoom = 1 + phase * random.uniform(-MAX_ZOOM_CHANGE, MAX_ZOOM_CHANGE)
        gains = 1 + phase[:, 0] * random.uniform(-MAX_LIGHT_CHANGE, MAX_LIGHT_CHANGE)
        return _Actor(cutout, around(places, shape / np.sqrt(shape.prod()) * size * zoom), gains)

    actors = []
    for cutout, (arrives, leaves, source, goal) in zip((car, twin), plans, strict=True):
        slope_in, slope_out = random.uniform(-MAX_SLOPE, MAX_SLOPE, 2)
        way_in = np.array([source * direction, slope_in])
        way_out = -way_in if goal != source else np.array([goal * direction, slope_out])
        offsets = (arrives - times).clip(min=0) * way_in + (times - leaves).clip(min=0) * way_out
        actors.append(actor(cutout, car_size, middle + speed * offsets))
    return [*actors, actor(cover, cover_size, middle)]


def _drawn(road: Picture, kind: str, actors: list[_Actor], random: np.random.Generator) -> Scene:
    noise = random.standard_normal((2 * SIZE[1], SIZE[0], 3), np.float32) * NOISE_LEVELS
    scene = Scene(kind, [], [])
    for frame, offset in enumerate(random.integers(SIZE[1], size=len(actors[0].boxes))):
        canvas = road.astype(np.float32)
        shown, wholes = np.zeros((len(actors), *SIZE[::-1]), np.float32), []
        boxes = np.array([actor.boxes[frame] for actor in actors])
        within = clipped(boxes, *SIZE)
        for index, (actor, box) in enumerate(zip(actors, boxes, strict=True)):
            pixels = actor.cutout.pixels
            wholes.append(pixels[..., 3].mean() * areas(box))
            left, top, right, bottom = within[index].round().astype(int)
            if left == right or top == bottom:
                continue
            zoom = sides(box) / pixels.shape[1::-1]
            matrix = np.column_stack((np.diag(zoom), box[:2] - (left, top) + (zoom - 1) / 2))
            warped = cv2.warpAffine(pixels, matrix, (right - left, bottom - top))
            area, opacity = canvas[top:bottom, left:right], warped[..., 3]
            area += opacity[..., None] * (actor.gains[frame] * warped[..., :3] - area)
            shown[:, top:bottom, left:right] *= 1 - opacity
            shown[index, top:bottom, left:right] = opacity
        canvas += noise[offset : offset + SIZE[1]]
        scene.pictures.append(canvas.clip(0, 255).astype(np.uint8))
        shares = (shown.sum(axis=(1, 2)) / wholes).clip(max=1)
        truth = Vehicles.of(within, (*HIDDEN_IDS, COVER_ID), scores=shares)
        scene.truth.append(truth[areas(within) > 0])
    return scene


def kept_identities(scene: Scene, tracked: Sequence[Vehicles]) -> list[bool]:
    """For each hidden vehicle: one id covers it in most clear frames before, and in most after."""
    kept = []
    for id_ in HIDDEN_IDS:
        names = []
        for frames in clear_frames(in_view(scene, id_)):
            seen: Counter[int] = Counter()
            for frame in frames:
                truth, vehicles = scene.truth[frame], tracked[frame]
                rows, columns = matches(truth.boxes, vehicles.boxes)
                seen.update(vehicles.ids[columns[truth.ids[rows] == id_]].tolist())
            names.append({name for name, times in seen.items() if 2 * times > len(frames)})
        kept.append(bool(names[0] & names[1]))
    return kept
