import gc
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the track extra")

import cv2

from trispike.tracking.boxes import Vehicles, around, covered, unit
from trispike.tracking.camera import Camera
from trispike.tracking.clips import Frame
from trispike.tracking.metrics import ap50, tracking_score
from trispike.tracking.scenes import Scene, kept_identities
from trispike.tracking.tracker import MEMORY_S, track
from trispike.tracking.tracklets import Tracklet

SIZE = (640, 200)
LORRY = np.array([[250.0, 30, 390, 170]])
# The two cars' looks have a cosine of 0.8.
LOOKS = unit(np.array([[3.0, 1, 0], [3, -1, 0], [0, 0, 1]]))
# Each car's x at 0, 3, 6 and 9 seconds.
PATHS = {
    "cross": ([50, 230, 410, 590], [590, 410, 230, 50]),
    "turn": ([120, 320, 320, 120], [520, 320, 320, 520]),
    "stop": ([180, 320, 320, 520], [40, 240, 440, 610]),
}


def sightings(kind, rate_hz):
    """Each frame's boxes, with the true ids."""
    random = np.random.default_rng(1)
    for time_s in np.arange(0, 9, 1 / rate_hz):
        places = [(np.interp(time_s, (0, 3, 6, 9), path), 100) for path in PATHS[kind]]
        cars = around(np.array(places) + random.normal(0, 1, (2, 2)), np.full((2, 2), 36.0))
        vehicles = replace(
            Vehicles.of(np.vstack((cars, LORRY)), [0, 1, 2], scores=0.8), looks=LOOKS
        )
        yield vehicles[np.append(covered(cars, LORRY)[:, 0] < 0.4, True)]


def labelled(vehicles, ignored=()):
    return Frame(None, SIZE, vehicles, np.reshape(ignored, (-1, 4)))


def scored(truth, rate_hz, given=lambda vehicles: vehicles):
    nameless = (replace(given(v), ids=np.full(len(v), -1)) for v in truth)
    return tracking_score([labelled(v) for v in truth], list(track(nameless, rate_hz, SIZE)))


@pytest.mark.parametrize("rate_hz", [5, 25])
@pytest.mark.parametrize("kind", PATHS)
def test_identities_outlast_a_full_occlusion(kind, rate_hz):
    truth = list(sightings(kind, rate_hz))
    assert min(map(len, truth)) == 1
    assert scored(truth, rate_hz)[2:] == (1, 0)


def test_motion_alone_follows_a_crossing_but_not_a_turn():
    def blind(vehicles):
        return replace(vehicles, looks=vehicles.looks[:, :0])

    assert scored(list(sightings("cross", 5)), 5, blind).id_switches == 0
    assert scored(list(sightings("turn", 5)), 5, blind).id_switches == 2


def ids_of(frames):
    return sorted({id_ for vehicles in track(frames, 5, SIZE) for id_ in vehicles.ids.tolist()})


def car(x, look=0, score=0.8):
    box = np.clip([x - 20, 80, x + 20, 120], 0, SIZE[0])
    return replace(Vehicles.of(box, scores=score), looks=LOOKS[[look]])


def test_a_newcomer_inherits_no_identity():
    nobody = [car(0)[np.array([False])]]
    parked = [car(300)] * 10
    assert ids_of(parked + nobody * 10 + parked) == [1]
    assert ids_of(parked + nobody * 5 * (MEMORY_S + 1) + parked) == [1, 2]
    assert ids_of(parked + nobody * 10 + [car(450, look=2)] * 10) == [1, 2]
    leaving = [car(x) for x in range(500, 651, 15)]
    assert ids_of(leaving + nobody * 5 + [car(550)] * 10) == [1, 2]


def test_flickers_make_no_track():
    assert ids_of([car(300, score=0.6)] + [car(100, score=0.2)] * 20) == []


def test_a_vehicle_that_flickers_at_first_is_tracked_later():
    flicker = [car(300, score=0.4)] + [car(0)[np.array([False])]] * 9
    *_, last = track(flicker * 8 + [car(300)] * 10, 30, SIZE)
    assert last.ids.tolist() == [1]


def test_the_tracker_forgets():
    def passing():
        for frame in range(600):
            yield car(100 + 20 * (frame % 6) + 250 * (frame // 6 % 2), look=frame // 6 % 3)

    for frame, _ in enumerate(track(passing(), 5, SIZE)):
        if frame == 550:
            gc.collect()
            assert sum(type(each) is Tracklet for each in gc.get_objects()) < 15


def test_average_precision_by_hand():
    truth = [labelled(Vehicles.of([[0, 0, 10, 10], [20, 0, 30, 10]]), [50, 0, 90, 40])]
    boxes = [[0, 0, 10, 10], [60, 5, 70, 15], [100, 0, 110, 10], [20, 0, 30, 10]]
    found = Vehicles.of(boxes, scores=[0.9, 0.8, 0.7, 0.6])
    # Right, ignored, wrong, right: precision is 1 at 51 of the 101 recalls, and 2/3 at the rest.
    assert ap50(truth, [found]) == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert ap50(truth, [Vehicles.of([])]) == 0
    assert ap50([labelled(Vehicles.of([]))], [found]) is None


def test_tracking_scores_by_hand():
    box, region = [0, 0, 10, 10], [50, 0, 90, 40]
    truth = [labelled(Vehicles.of(box, 1), region)] * 4
    tracked = [Vehicles.of([box, [60, 5, 70, 15]], [id_, 9]) for id_ in (5, 5, 6, 6)]
    assert tracking_score(truth, tracked) == pytest.approx((0.5**0.5, 0.75, 0.5, 1))


def test_a_swap_or_a_miss_is_not_a_kept_identity():
    boxes = [[0, 0, 10, 10], [50, 0, 60, 10]]
    scene = Scene("cross", [], [Vehicles.of(boxes, [1, 2], scores=s) for s in (1, 1, 0, 1, 1)])
    same, swapped = Vehicles.of(boxes, [7, 8]), Vehicles.of(boxes, [8, 7])
    assert kept_identities(scene, [same] * 5) == [True, True]
    assert kept_identities(scene, [same] * 3 + [swapped] * 2) == [False, False]
    assert kept_identities(scene, [same] * 4 + [Vehicles.of(boxes[0], 7)]) == [True, False]


def test_an_identity_outlasts_a_turn_of_the_camera():
    scene = cv2.GaussianBlur(
        np.random.default_rng(0).integers(0, 256, (200, 900, 3), np.uint8), None, 3
    )
    scene = cv2.normalize(scene, None, 0, 255, cv2.NORM_MINMAX)
    camera, found = Camera(), []
    for frame in range(45):
        left = 8 * min(max(frame - 12, 0), 20)  # it turns while a parked vehicle is hidden
        boxes = [] if 12 <= frame < 33 else [[300 - left, 80, 330 - left, 100]]
        found.append(camera.with_shift(scene[:, left : left + 480], Vehicles.of(boxes)))
    assert sum(vehicles.shift[0] for vehicles in found) == pytest.approx(-160, abs=3)

    def ids(frames):
        return {int(id_) for vehicles in track(frames, 10, (480, 200)) for id_ in vehicles.ids}

    assert ids(found) == {1}
    assert ids([replace(vehicles, shift=(0, 0)) for vehicles in found]) == {1, 2}
