"""A trained detector: from a frame to its vehicles and their looks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from trispike.model.design.keys import Design
from trispike.tracking.appearance import looks, pooled
from trispike.tracking.boxes import Floats, Picture, Vehicles, clipped, ious, sides
from trispike.tracking.network import (
    BOX,
    CLASSES,
    OBJECTNESS,
    STRIDES,
    Network,
    Output,
    as_input,
    decoded,
)
from trispike.tracking.retina import fitted, spike_counts
from trispike.tracking.settings import Settings
from trispike.tracking.stdp_layer import Counts, Kernels

MIN_SCORE = 0.01
SUPPRESSION_IOU, VOTING_IOU = 0.4, 0.5
MAX_DETECTIONS = 300


@contextmanager
def cores_for_torch() -> Iterator[None]:
    """After each product, NumPy's spare threads would spin on the cores that PyTorch needs."""
    with threadpool_limits(1, "blas"):
        yield


@dataclass(frozen=True)
class Detector:
    settings: Settings
    design: Design
    """Of the first layer."""
    network: Network
    metric: Floats
    """For looks."""

    @property
    def kernels(self) -> Kernels:
        return self.network.spiking.kernels.cpu().numpy().astype(np.int64)

    def input_counts(self, frame: Picture) -> tuple[Counts, Floats]:
        """What the first layer is given, and the factors from a frame's boxes to its own."""
        picture = fitted(frame, self.settings.size)
        padding = [(0, -side % STRIDES[-1]) for side in picture.shape[:2]]
        scale = np.divide(picture.shape[1::-1], frame.shape[1::-1])
        return np.pad(spike_counts(picture), [*padding, (0, 0)]), np.tile(scale, 2)

    @torch.inference_mode()
    def detect(self, frame: Picture, min_score: float = MIN_SCORE) -> Vehicles:
        counts, scale = self.input_counts(frame)
        output = self._output(counts)
        cells = decoded(output.heads)[0].cpu()
        scores = cells[:, OBJECTNESS].sigmoid().numpy()
        boxes = clipped(cells[:, BOX].numpy() / scale, frame.shape[1], frame.shape[0])
        rows = np.flatnonzero((scores >= min_score) & (sides(boxes).min(axis=1) >= 1))
        places = np.hstack((boxes[rows, :2], sides(boxes[rows])))
        kept = cv2.dnn.NMSBoxes(places.tolist(), scores[rows].tolist(), 0, SUPPRESSION_IOU)
        best = rows[np.asarray(kept, int)[:MAX_DETECTIONS]]
        # The suppressed boxes still vote on the place, which steadies it.
        votes = (ious(boxes[best], boxes[rows]) > VOTING_IOU) * scores[rows] ** 2
        found = Vehicles.of(
            votes @ boxes[rows] / votes.sum(axis=1, keepdims=True),
            classes=cells[:, CLASSES].numpy()[best].argmax(axis=1),
            scores=scores[best],
        )
        return self._with_looks(found, output, counts, scale)

    @torch.inference_mode()
    def describe(self, frame: Picture, vehicles: Vehicles) -> Vehicles:
        """Gives looks to boxes that come from elsewhere."""
        counts, scale = self.input_counts(frame)
        return self._with_looks(vehicles, self._output(counts), counts, scale)

    def _output(self, counts: Counts) -> Output:
        return self.network(as_input(counts[None], self.network.spiking.kernels.device))

    def _with_looks(
        self, vehicles: Vehicles, output: Output, counts: Counts, scale: Floats
    ) -> Vehicles:
        values: Floats = np.empty((0, len(self.metric) - 1))
        if len(vehicles):
            height, width, _ = counts.shape
            values = pooled(output.detail[0], (width, height), vehicles.boxes * scale)
        return replace(vehicles, looks=looks(values, self.metric))
