"""Gives tracklets their identities.

A vehicle that comes out from behind another is at first a sliver with the wrong size and look. So
each frame is held back for a moment, and a new tracklet is named only once it has been seen well.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from trispike.tracking.boxes import NO_ID, Vehicles
from trispike.tracking.reunion import End, log_odds
from trispike.tracking.tracklets import MIN_SCORE, Chainer, Sighting, Tracklet, best_pairs

DELAY_S = 2
MEMORY_S = 8
MIN_EVIDENCE_S = 0.1  # of sightings at full confidence; and at least one such


def track(frames: Iterable[Vehicles], rate_hz: float, size: tuple[int, int]) -> Iterator[Vehicles]:
    """Each frame's vehicles with their ids, less those that no track bears out."""
    chainer, names = Chainer(rate_hz, size), _Names(rate_hz)
    held: deque[tuple[Vehicles, list[Tracklet | None]]] = deque()

    def release() -> Vehicles:
        vehicles, tracklets = held.popleft()
        ids = np.array([names.id_of(t) if t else NO_ID for t in tracklets], np.int64)
        return replace(vehicles, ids=ids)[ids != NO_ID]

    for index, found in enumerate(frames):
        vehicles = found[found.scores >= MIN_SCORE]
        held.append((vehicles, chainer.update(index / rate_hz, vehicles)))
        names.update(index / rate_hz, chainer.live)
        if len(held) > DELAY_S * rate_hz:
            yield release()
    while held:
        yield release()


class _Names:
    def __init__(self, rate_hz: float) -> None:
        self._min_evidence = max(1, MIN_EVIDENCE_S * rate_hz)
        self._new_ids = count(1)
        self._ids: dict[Tracklet, int | None] = {}
        """None while a tracklet waits for its id."""
        self._latest: dict[int, Tracklet] = {}

    def update(self, time_s: float, live: list[Tracklet]) -> None:
        self._ids |= {tracklet: None for tracklet in live if tracklet not in self._ids}
        oldest_s = time_s - DELAY_S - MEMORY_S
        self._ids = {t: id_ for t, id_ in self._ids.items() if t.sightings[-1].time_s >= oldest_s}
        self._latest = {id_: t for id_, t in self._latest.items() if t in self._ids}

    def id_of(self, tracklet: Tracklet) -> int:
        if (id_ := self._ids[tracklet]) is None:
            if not self._is_borne_out(tracklet):
                return NO_ID  # for this frame; it may yet be
            id_ = self._ids[tracklet] = self._choose(tracklet)
        return id_

    def _choose(self, tracklet: Tracklet) -> int:
        first, last = tracklet.sightings[0], tracklet.sightings[-1]
        lost = [id_ for id_, t in self._latest.items() if t.sightings[-1].time_s < first.time_s]
        ends = [End.of(reversed(self._latest[id_].sightings)) for id_ in lost]
        # Others that are in view with it may have a better claim.
        rivals = [other for other in self._waiting(last) if other is not tracklet]
        starts = [End.of(claimant.sightings) for claimant in (tracklet, *rivals)]
        if (column := dict(best_pairs(log_odds(ends, starts))).get(0)) is None:
            id_ = next(self._new_ids)
        else:
            id_ = lost[column]
            tracklet.follow_on_from(self._latest[id_])
        self._latest[id_] = tracklet
        return id_

    def _waiting(self, until: Sighting) -> list[Tracklet]:
        waiting = (tracklet for tracklet, id_ in self._ids.items() if id_ is None)
        return [
            t for t in waiting if t.sightings[0].time_s <= until.time_s and self._is_borne_out(t)
        ]

    def _is_borne_out(self, tracklet: Tracklet) -> bool:
        return sum(sighting.score for sighting in tracklet.sightings) >= self._min_evidence
