"""Chains detections from frame to frame into *tracklets*, which end when a vehicle is hidden.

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

WEAK_SCORE = 0.15  # a detection with this score can carry a tracklet on
STRONG_SCORE = 0.4  # and with this one it can start a tracklet
# A tracklet ends after this long without any detection, or without a strong one.
MAX_UNSEEN_S = 0.3
MAX_WEAK_S = 0.8
HISTORY_S = 4  # of sightings that a tracklet keeps
LOOK_TAU_S = 0.3  # a tracklet's look is a running mean with this time constant

# The Kalman filter's state is the centre's x and y, the width, the height, and their four speeds.
# This matrix turns it into the box's left, top, right and bottom edges.
EDGES = np.kron([[1, -0.5, 0, 0], [1, 0.5, 0, 0]], np.eye(2))
# Standard deviations of a measured edge. One that the frame's border cuts says little.
EDGE_NOISE = 0.08
CUT_EDGE_NOISE = 1.0
# Standard deviations of the four speeds: at the start, and of their change within one second.
FIRST_SPEED_PER_S = np.array([2.5, 2.5, 0.5, 0.5])
SPEED_DRIFT_PER_S = np.array([1.2, 1.2, 0.4, 0.4])

CUT_TRUST = 0.3  # how much a box counts that the border cuts, where a whole one counts 1
TAIL_FREEDOM = 6  # of Student's t: a box jumps when part of its vehicle is hidden
MATCH_BIAS = 1.0  # the log odds before any evidence
LOOK_WEIGHT = 6
NEUTRAL_LIKENESS = 0.5  # the cosine of two looks that speaks neither for nor against a match
BORDER_SHARE = 0.005  # of the frame's side: an edge this near the border counts as cut
NEIGHBOURHOOD = 3  # the side of the area in which another vehicle is a neighbour, in box sizes


class Sighting(NamedTuple):
    """One detection, with what its frame says about it."""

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
    """Which of the left, top, right and bottom edges lie at the frame's border."""

    @property
    def size(self) -> float:
        return float(sides(self.box).sum()) / 2

    @property
    def clarity(self) -> float:
        """How much of the box and the look to believe."""
        trust = CUT_TRUST if self.cut_edges.any() else 1
        return trust * self.score**2 * (0.03 + (1 - self.overlap) ** 4)


class Tracklet:
    """One vehicle's sightings while it stays in view, and a Kalman filter that predicts its box."""

    def __init__(self, first: Sighting, rate_hz: float) -> None:
        self.sightings = deque([first], maxlen=round(HISTORY_S * rate_hz) + 1)
        self.strong_at_s = first.time_s
        """The time of its last strong detection."""
        self.look = first.look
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
        """For each of the vehicles, the log odds that it is this one and not another."""
        last = self.sightings[-1]
        edges = EDGES @ self._filter.x
        expected = clipped(edges, *frame_size)
        if sides(expected).min() <= 0:
            return np.full(len(vehicles), -np.inf)
        # An edge that is predicted beyond the border is pinned there, and has no uncertainty.
        is_free = expected == edges
        free = np.where(is_free[:, None], EDGES, 0)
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
    """Gives each frame's detections to the live tracklets, and starts new ones."""

    def __init__(self, rate_hz: float, size: tuple[int, int]) -> None:
        self.rate_hz = rate_hz
        self.size = size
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
        # [i, j]: vehicle j is not vehicle i, and is surely there.
        others = ~np.eye(len(vehicles), dtype=bool) & (vehicles.scores >= STRONG_SCORE)
        overlaps = covered(boxes, boxes).max(axis=1, initial=0, where=others)
        surrounds = around(centres(boxes), NEIGHBOURHOOD * sides(boxes))
        is_near = covered(surrounds, boxes) > 0
        has_neighbour = np.any(is_near & others, axis=1)
        width, height = self.size
        from_middle = boxes / (width, height, width, height) - 0.5
        outwards = from_middle * (-1, -1, 1, 1)
        cut_edges = outwards > 0.5 - BORDER_SHARE
        columns = boxes, vehicles.looks, vehicles.scores, overlaps, has_neighbour, cut_edges
        return [Sighting(time_s, self._pan, *row) for row in zip(*columns, strict=True)]


def best_pairs(log_odds: Floats) -> list[tuple[int, int]]:
    """The likeliest pairing of rows and columns. A pair needs odds better than even."""
    rows, columns = linear_sum_assignment(log_odds.clip(min=0), maximize=True)
    pairs = zip(rows.tolist(), columns.tolist(), strict=True)
    return [pair for pair in pairs if log_odds[pair] > 0]


def log_density(squared_distance: Floats, deviations: Floats) -> Floats:
    """The log density of Student's t, without its constant. `deviations` has a row a dimension."""
    power = (TAIL_FREEDOM + len(deviations)) / 2
    return -power * np.log1p(squared_distance / TAIL_FREEDOM) - np.log(deviations).sum(axis=0)
