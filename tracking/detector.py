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
from trispike.tracking.boxes import MAX_DETECTIONS, Floats, Picture, Vehicles, clipped, ious, sides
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

MIN_DETECTION_SCORE = 0.01
SUPPRESSION_IOU = 0.4  # a box that overlaps a better one by more is dropped
VOTING_IOU = 0.5  # a box that overlaps a kept one by more has a say in its place


@contextmanager
def cores_for_torch() -> Iterator[None]:
    """Gives NumPy one thread, since its spare ones would spin on the cores that PyTorch needs."""
    with threadpool_limits(1, "blas"):
        yield


@dataclass(frozen=True)
class Detector:
    settings: Settings
    design: Design
    """The design of the first layer, the spiking one."""
    network: Network
    metric: Floats
    """Turns the values that are pooled within a box into a look."""

    @property
    def kernels(self) -> Kernels:
        return self.network.spiking.kernels.cpu().numpy().astype(np.int64)

    def input_counts(self, frame: Picture) -> tuple[Counts, Floats]:
        """The first layer's input, and the factors that scale a frame's box to that input."""
        picture = fitted(frame, self.settings.size)
        padding = [(0, -side % STRIDES[-1]) for side in picture.shape[:2]]
        scale = np.divide(picture.shape[1::-1], frame.shape[1::-1])
        return np.pad(spike_counts(picture), [*padding, (0, 0)]), np.tile(scale, 2)

    @torch.inference_mode()
    def detect(self, frame: Picture, min_score: float = MIN_DETECTION_SCORE) -> Vehicles:
        counts, scale = self.input_counts(frame)
        output = self._output(counts)
        cells = decoded(output.heads)[0].cpu()
        scores = cells[:, OBJECTNESS].sigmoid().numpy()
        boxes = clipped(cells[:, BOX].numpy() / scale, frame.shape[1], frame.shape[0])
        candidates = np.flatnonzero((scores >= min_score) & (sides(boxes).min(axis=1) >= 1))
        places = np.hstack((boxes[candidates, :2], sides(boxes[candidates])))
        kept = cv2.dnn.NMSBoxes(places.tolist(), scores[candidates].tolist(), 0, SUPPRESSION_IOU)
        best = candidates[np.asarray(kept, int)[:MAX_DETECTIONS]]
        # The suppressed boxes still vote on the place, which steadies it.
        is_voter = ious(boxes[best], boxes[candidates]) > VOTING_IOU
        votes = np.where(is_voter, scores[candidates] ** 2, 0)
        found = Vehicles.of(
            votes @ boxes[candidates] / votes.sum(axis=1, keepdims=True),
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
