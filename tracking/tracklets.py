"""From one frame to the next: chains of detections, which end as soon as a vehicle is hidden.

Lengths are in box sizes and times in seconds, so nothing depends on resolution or frame rate.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from filterpy.kalman import KalmanFilter
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from trispike.tracking.boxes import (
    Floats,
    Vehicles,
    around,
    centres,
    clipped,
    covered,
    sides,
    unit,
)

MIN_SCORE, STRONG_SCORE = 0.15, 0.4  # to carry a tracklet on, and to start one
MAX_UNSEEN_S, MAX_WEAK_S = 0.3, 0.8
HISTORY_S = 4
LOOK_TAU_S = 0.3
EDGES = np.kron([[1, -0.5, 0, 0], [1, 0.5, 0, 0]], np.eye(2))  # from a filter's state
# Standard deviations: of an edge, then of the centre's x and y, the width and the height.
EDGE_NOISE, CUT_EDGE_NOISE = 0.08, 1.0
FIRST_SPEED_PER_S = np.array([2.5, 2.5, 0.5, 0.5])
SPEED_DRIFT_PER_S = np.array([1.2, 1.2, 0.4, 0.4])  # within one second
CUT_TRUST = 0.3  # in a box that the border cuts
TAIL_FREEDOM = 6  # Student's t: a box jumps when part of its vehicle is hidden
MATCH_BIAS = 1.0
LOOK_WEIGHT, NEUTRAL_LIKENESS = 6, 0.5
BORDER_SHARE = 0.005
NEIGHBOURHOOD = 3  # box sizes across


class Sighting(NamedTuple):
    time_s: float
    pan: Floats
    """How far the scene has moved across the picture since the first frame."""
    box: Floats
    look: Floats
    score: float
    overlap: float
    """The share of the box that lies in another vehicle's."""
    has_neighbour: bool
    cut_edges: NDArray[np.bool_]
    """Those at the frame's border."""

    @property
    def size(self) -> float:
        return float(sides(self.box).sum()) / 2

    @property
    def clarity(self) -> float:
        """How much of the box and the look to believe."""
        trust = CUT_TRUST if self.cut_edges.any() else 1
        return trust * self.score**2 * (0.03 + (1 - self.overlap) ** 4)


class Tracklet:
    """Its filter holds a box's centre and sides with their speeds, and measures its four edges."""

    def __init__(self, first: Sighting, rate_hz: float) -> None:
        self.sightings = deque([first], round(HISTORY_S * rate_hz) + 1)
        self.strong_at_s, self.look = first.time_s, first.look
        self._step_s = step_s = 1 / rate_hz
        drift = np.array([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]])
        self._filter = KalmanFilter(dim_x=8, dim_z=4)
        self._filter.F = np.kron([[1, step_s], [0, 1]], np.eye(4))
        self._filter.Q = np.kron(drift, np.diag(SPEED_DRIFT_PER_S**2))
        self._filter.H = EDGES
        self._filter.x = np.concatenate((centres(first.box), sides(first.box), np.zeros(4)))
        deviations = np.concatenate((np.full(4, EDGE_NOISE), FIRST_SPEED_PER_S))
        self._filter.P = np.diag((deviations * first.size) ** 2)

    def predict(self, shift: tuple[float, float]) -> None:
        self._filter.x[:2] += shift
        self._filter.predict(Q=self._filter.Q * self.sightings[-1].size ** 2)

    def log_odds(self, vehicles: Vehicles, frame_size: tuple[int, int]) -> Floats:
        """That each of them is this vehicle, and not another."""
        last, edges = self.sightings[-1], EDGES @ self._filter.x
        expected = clipped(edges, *frame_size)
        if sides(expected).min() <= 0:
            return np.full(len(vehicles), -np.inf)
        free = EDGES * (expected == edges)[:, None]  # the border pins the other edges
        covariance = free @ self._filter.P @ free.T / last.size**2 + EDGE_NOISE**2 * np.eye(4)
        root = np.linalg.cholesky(covariance)
        errors = np.linalg.solve(root, (vehicles.boxes - expected).T / last.size)
        odds = log_density((errors**2).sum(axis=0), root.diagonal())
        odds += MATCH_BIAS + np.log(vehicles.scores)
        if self.look.size:
            weight = LOOK_WEIGHT * (CUT_TRUST if last.cut_edges.any() else 1)
            odds += weight * (vehicles.looks @ self.look - NEUTRAL_LIKENESS)
        return odds

    def extend(self, sighting: Sighting) -> None:
        noise = np.where(sighting.cut_edges, CUT_EDGE_NOISE, EDGE_NOISE) * sighting.size
        self._filter.update(sighting.box, R=np.diag(noise**2))
        self.sightings.append(sighting)
        self.look = unit(self.look + np.expm1(self._step_s / LOOK_TAU_S) * sighting.look)
        if sighting.score >= STRONG_SCORE:
            self.strong_at_s = sighting.time_s

    def follow_on_from(self, earlier: "Tracklet") -> None:
        """Takes over its sightings, and ends it: one vehicle has one tracklet at a time."""
        self.sightings = deque([*earlier.sightings, *self.sightings], self.sightings.maxlen)
        earlier.strong_at_s = -np.inf

    def has_ended(self, time_s: float) -> bool:
        """One missed frame is always forgiven."""
        missed_s = time_s - self.sightings[-1].time_s - self._step_s
        slack_s = self._step_s / 2
        return (
            missed_s > max(MAX_UNSEEN_S, self._step_s) + slack_s
            or time_s - self.strong_at_s > max(MAX_WEAK_S, 2 * self._step_s) + slack_s
        )


class Chainer:
    def __init__(self, rate_hz: float, size: tuple[int, int]) -> None:
        self.rate_hz, self.size = rate_hz, size
        self.live: list[Tracklet] = []
        self._pan = np.zeros(2)

    def update(self, time_s: float, vehicles: Vehicles) -> list[Tracklet | None]:
        """Each vehicle's tracklet, or None if it is too weak to start one."""
        self._pan = self._pan + vehicles.shift
        self.live = [tracklet for tracklet in self.live if not tracklet.has_ended(time_s)]
        odds = np.zeros((len(self.live), len(vehicles)))
        for row, tracklet in enumerate(self.live):
            tracklet.predict(vehicles.shift)
            odds[row] = tracklet.log_odds(vehicles, self.size)
        owners = {column: self.live[row] for row, column in best_pairs(odds)}
        for column, sighting in enumerate(self._sightings(time_s, vehicles)):
            if column in owners:
                owners[column].extend(sighting)
            elif sighting.score >= STRONG_SCORE:
                owners[column] = Tracklet(sighting, self.rate_hz)
                self.live.append(owners[column])
        return [owners.get(column) for column in range(len(vehicles))]

    def _sightings(self, time_s: float, vehicles: Vehicles) -> list[Sighting]:
        boxes = vehicles.boxes
        others = ~np.eye(len(vehicles), dtype=bool) & (vehicles.scores >= STRONG_SCORE)
        overlaps = (covered(boxes, boxes) * others).max(axis=1, initial=0)
        surrounds = around(centres(boxes), NEIGHBOURHOOD * sides(boxes))
        has_neighbour = (covered(surrounds, boxes) * others).any(axis=1)
        cut_edges = (boxes / (self.size * 2) - 0.5) * (-1, -1, 1, 1) > 0.5 - BORDER_SHARE
        columns = boxes, vehicles.looks, vehicles.scores, overlaps, has_neighbour, cut_edges
        return [Sighting(time_s, self._pan, *row) for row in zip(*columns, strict=True)]


def best_pairs(log_odds: Floats) -> list[tuple[int, int]]:
    """The likeliest pairing of rows and columns. Odds below even pair nothing."""
    rows, columns = linear_sum_assignment(log_odds.clip(min=0), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if log_odds[pair] > 0]


def log_density(squared_distance: Floats, deviations: Floats) -> Floats:
    """Of Student's t in as many dimensions as `deviations` has rows, less its constant."""
    power = (TAIL_FREEDOM + len(deviations)) / 2
    return -power * np.log1p(squared_distance / TAIL_FREEDOM) - np.log(deviations).sum(axis=0)
