"""Gives tracklets their identities.

A vehicle that comes out from behind another is at first a sliver with the wrong size and look. So
each frame is held back for a moment, and a new tracklet gets an id only once it has been seen well.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from trispike.tracking.boxes import NO_ID, Vehicles
from trispike.tracking.reunion import End, log_odds
from trispike.tracking.tracklets import WEAK_SCORE, Chainer, Sighting, Tracklet, best_pairs

DELAY_S = 2  # how long a frame is held back
MEMORY_S = 8  # how long a lost vehicle's id waits for it
# A tracklet is confirmed once its scores add up to this long at full confidence, and to at least 1.
MIN_EVIDENCE_S = 0.1


def track(frames: Iterable[Vehicles], rate_hz: float, size: tuple[int, int]) -> Iterator[Vehicles]:
    """Each frame's vehicles with their ids. Detections of no confirmed tracklet are left out."""
    chainer = Chainer(rate_hz, size)
    identities = _Identities(rate_hz)
    held: deque[tuple[Vehicles, list[Tracklet | None]]] = deque()

    def release() -> Vehicles:
        vehicles, tracklets = held.popleft()
        ids = np.array([identities.id_of(each) if each else NO_ID for each in tracklets], np.int64)
        return replace(vehicles, ids=ids)[ids != NO_ID]

    for index, found in enumerate(frames):
        vehicles = found[found.scores >= WEAK_SCORE]
        held.append((vehicles, chainer.update(index / rate_hz, vehicles)))
        identities.update(index / rate_hz, chainer.live)
        if len(held) > DELAY_S * rate_hz:
            yield release()
    while held:
        yield release()


class _Identities:
    def __init__(self, rate_hz: float) -> None:
        self._min_evidence = max(1, MIN_EVIDENCE_S * rate_hz)
        self._new_ids = count(1)
        self._ids: dict[Tracklet, int | None] = {}
        """None while a tracklet waits for its id."""
        self._latest: dict[int, Tracklet] = {}
        """The last tracklet that got each id."""

    def update(self, time_s: float, live: list[Tracklet]) -> None:
        """Takes in new tracklets, and forgets those that ended too long ago."""
        for tracklet in live:
            self._ids.setdefault(tracklet, None)
        oldest_s = time_s - DELAY_S - MEMORY_S
        self._ids = {
            tracklet: id_
            for tracklet, id_ in self._ids.items()
            if tracklet.sightings[-1].time_s >= oldest_s
        }
        self._latest = {
            id_: tracklet for id_, tracklet in self._latest.items() if tracklet in self._ids
        }

    def id_of(self, tracklet: Tracklet) -> int:
        id_ = self._ids[tracklet]
        if id_ is None:
            if not self._is_confirmed(tracklet):
                return NO_ID  # only for this frame: later sightings may confirm it
            id_ = self._ids[tracklet] = self._choose(tracklet)
        return id_

    def _choose(self, tracklet: Tracklet) -> int:
        """The id of the lost vehicle that this one most likely is, or else a new id."""
        first, last = tracklet.sightings[0], tracklet.sightings[-1]
        lost = [
            id_
            for id_, earlier in self._latest.items()
            if earlier.sightings[-1].time_s < first.time_s
        ]
        ends = [End.of(reversed(self._latest[id_].sightings)) for id_ in lost]
        # Others that are in view with it may have a better claim.
        rivals = [other for other in self._waiting(last) if other is not tracklet]
        starts = [End.of(claimant.sightings) for claimant in (tracklet, *rivals)]
        column_of_row = dict(best_pairs(log_odds(ends, starts)))
        column = column_of_row.get(0)  # this tracklet is the first row
        if column is None:
            id_ = next(self._new_ids)
        else:
            id_ = lost[column]
            tracklet.follow_on_from(self._latest[id_])
        self._latest[id_] = tracklet
        return id_

    def _waiting(self, until: Sighting) -> list[Tracklet]:
        """The confirmed tracklets without an id that had begun by this sighting."""
        return [
            tracklet
            for tracklet, id_ in self._ids.items()
            if id_ is None
            and tracklet.sightings[0].time_s <= until.time_s
            and self._is_confirmed(tracklet)
        ]

    def _is_confirmed(self, tracklet: Tracklet) -> bool:
        return sum(sighting.score for sighting in tracklet.sightings) >= self._min_evidence
