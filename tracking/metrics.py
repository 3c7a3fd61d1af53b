"""Scores against labels: AP from pycocotools; HOTA, MOTA and IDF1 from `trackers`."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from trispike.tracking.boxes import MAX_DETECTIONS, Floats, Vehicles, areas, covered, ious, sides
from trispike.tracking.clips import Frame

MATCH_IOU = 0.5
MAX_IGNORED_SHARE = 0.5  # of a box, that may lie in an ignored region


class TrackingScore(NamedTuple):
    hota: float
    mota: float
    idf1: float
    id_switches: int


def ap50(frames: Sequence[Frame], found: Sequence[Vehicles]) -> float | None:
    """COCO's average precision at an IoU of 0.5, over the classes. None without any label."""
    classes = sorted({kind for frame in frames for kind in frame.vehicles.classes.tolist()})
    if not classes:
        return None
    truth, results = [], []
    for image, (frame, vehicles) in enumerate(zip(frames, found, strict=True)):
        truth += _records(image, frame.vehicles)
        results += _records(image, vehicles)
        for kind in classes:
            truth += _records(image, Vehicles.of(frame.ignored, classes=kind), is_region=True)
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its progress
        evaluation = COCOeval(
            _coco(truth, len(frames), classes), _coco(results, len(frames), classes), "bbox"
        )
        evaluation.params.iouThrs = np.array([MATCH_IOU])
        evaluation.params.maxDets = [MAX_DETECTIONS]
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.params.areaRngLbl = ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def _records(image: int, vehicles: Vehicles, is_region: bool = False) -> list[dict[str, Any]]:
    return [
        {
            "image_id": image,
            "category_id": int(kind),
            "iscrowd": int(is_region),  # COCO ignores whatever is found within a crowd
            "bbox": [*box[:2], *sides(box)],
            "area": areas(box),
            "score": score,
        }
        for box, kind, score in zip(vehicles.boxes, vehicles.classes, vehicles.scores, strict=True)
    ]


def _coco(records: list[dict[str, Any]], images: int, classes: list[int]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": kind} for kind in classes],
        "annotations": [record | {"id": n} for n, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco


def tracking_score(frames: Sequence[Frame], tracked: Sequence[Vehicles]) -> TrackingScore:
    from trackers import eval as measures  # slow to import

    kept = [_not_ignored(frame, vehicles) for frame, vehicles in zip(frames, tracked, strict=True)]
    matching = (
        [frame.vehicles.ids for frame in frames],
        [vehicles.ids for vehicles in kept],
        [ious(f.vehicles.boxes, v.boxes) for f, v in zip(frames, kept, strict=True)],
    )
    clear = measures.compute_clear_metrics(*matching, MATCH_IOU)
    return TrackingScore(
        float(measures.compute_hota_metrics(*matching)["HOTA"]),
        float(clear["MOTA"]),
        float(measures.compute_identity_metrics(*matching, MATCH_IOU)["IDF1"]),
        int(clear["IDSW"]),
    )


def matches(truth: Floats, found: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Pairs up boxes that overlap. Returns the pairs' rows in `truth`, and those in `found`."""
    overlaps = ious(truth, found)
    enough = np.where(overlaps >= MATCH_IOU, overlaps, 0)
    rows, columns = linear_sum_assignment(enough, maximize=True)
    is_match = overlaps[rows, columns] >= MATCH_IOU
    return rows[is_match], columns[is_match]


def _not_ignored(frame: Frame, vehicles: Vehicles) -> Vehicles:
    """KITTI's rule: a box that matches no label is dropped if it is mostly in an ignored region."""
    keep = covered(vehicles.boxes, frame.ignored).max(axis=1, initial=0) <= MAX_IGNORED_SHARE
    _, matched = matches(frame.vehicles.boxes, vehicles.boxes)
    keep[matched] = True
    return vehicles[keep]
