"""Whether a vehicle that comes into view is one that was lost: its path, its size and its look."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trispike.tasks.tracking.boxes import Floats, areas, centres, unit
from trispike.tasks.tracking.tracklets import CUT_TRUST, Sighting, log_density

MOTION_TAU_S, LOOK_TAU_S = 0.5, 1.5
STRETCHES = 4
SPEED_PRIOR_S = 0.05  # sightings that span much less than this give no speed
# Standard deviations, in box sizes.
PLACE_NOISE, PLACE_DRIFT_PER_S, TRAVEL_ERROR = 0.2, 0.15, 0.2
UNKNOWN_SPEED_PER_S = 1.0
SIZE_NOISE, SIZE_DRIFT_PER_S, CUT_SIZE_NOISE = 0.12, 0.05, 0.3
# The chance that it stopped or turned, if it went behind a vehicle and if it just vanished.
MANOEUVRE_HIDDEN, MANOEUVRE_OPEN = 0.5, 0.02
LOOK_WEIGHT, NEUTRAL_LIKENESS, MAX_LIKENESS = 10, 0.55, 0.99
ZOOM_TOLERANCE, MAX_LOOK_VETO = 1.0, 4
NO_LOOK_ODDS = 3  # what a fair likeness gives, so that a path alone can convince
LEAVING_SPEED_PER_S, FOLLOWING_SIZES = 0.2, 0.5
BIAS = 1.0
FORGETTING_PER_S = 0.4


class End(NamedTuple):
    """One end of a vehicle's sightings, judged mostly by the clear ones near it."""

    outermost: Sighting
    time_s: float
    place: Floats
    """In the scene, whichever way the camera points."""
    velocity_per_s: Floats
    speed_doubt: float
    """From 0, after many sightings, to 1 after one."""
    size: float
    growth_per_s: float
    """Of the size's logarithm."""
    cut_share: float
    """Of the evidence, what comes from boxes that the border cuts: their size says little."""
    looks: Floats
    """The mean one, then one for each stretch of time: any of them may come back."""
    is_behind: bool
    """Another vehicle is close enough to hide it."""

    @property
    def is_leaving(self) -> bool:
        """It is at the frame's border and heading out."""
        outwards_per_s = np.concatenate((-self.velocity_per_s, self.velocity_per_s)) / self.size
        return bool((outwards_per_s[self.outermost.cut_edges] > LEAVING_SPEED_PER_S).any())

    @classmethod
    def of(cls, inwards: Iterable[Sighting]) -> "End":
        sightings = list(inwards)
        times_s = np.array([sighting.time_s for sighting in sightings])
        boxes = np.array([sighting.box for sighting in sightings])
        clarity = np.array([sighting.clarity for sighting in sightings])
        away_s = abs(times_s - times_s[0])
        weights = clarity * np.exp(-away_s / MOTION_TAU_S)
        weights /= weights.sum()
        places = centres(boxes) - [sighting.pan for sighting in sightings]
        values = np.column_stack((places, np.log(areas(boxes)) / 2))
        time_s, mean = weights @ times_s, weights @ values
        offsets_s = times_s - time_s
        spread = weights @ offsets_s**2 + SPEED_PRIOR_S**2
        slope = (weights * offsets_s) @ (values - mean) / spread
        cut_share = weights @ [sighting.cut_edges.any() for sighting in sightings]
        seen = clarity[:, None] * [sighting.look for sighting in sightings]
        stretches = [part.sum(axis=0) for part in np.array_split(seen, min(STRETCHES, len(seen)))]
        looks = unit(np.vstack((np.exp(-away_s / LOOK_TAU_S) @ seen, *stretches)))
        is_behind = not sightings[0].cut_edges.any() and any(s.has_neighbour for s in sightings[:3])
        return cls(
            *(sightings[0], time_s, mean[:2], slope[:2], SPEED_PRIOR_S**2 / spread),
            *(np.exp(mean[2]), slope[2] * (1 - cut_share), cut_share, looks, is_behind),
        )


def log_odds(lost: End, found: End) -> float:
    """That both are one vehicle, against the second being new."""
    if found.outermost.time_s <= lost.outermost.time_s:
        return -np.inf
    if lost.is_leaving and not _may_be_back(lost, found):
        return -np.inf
    gap_s, zoom = found.time_s - lost.time_s, found.size / lost.size
    size = np.sqrt(lost.size * found.size)
    moved = (found.place - lost.place) / size
    # In perspective, a steady vehicle's way across the picture scales with its change of size.
    ways = [end.velocity_per_s * gap_s * k / size for end, k in ((lost, zoom), (found, 1 / zoom))]
    lengths = np.linalg.norm(ways, axis=1)
    drifts = PLACE_DRIFT_PER_S + UNKNOWN_SPEED_PER_S * np.array(
        [lost.speed_doubt, found.speed_doubt]
    )
    deviations = PLACE_NOISE + drifts * gap_s + TRAVEL_ERROR * lengths
    steady = [_log_density(moved - way, sd) for way, sd in zip(ways, deviations, strict=True)]
    reach = 1 + lengths.max() / 2
    chance = MANOEUVRE_HIDDEN if lost.is_behind and found.is_behind else MANOEUVRE_OPEN
    path = np.logaddexp(
        np.log((1 - chance) / 2) + np.logaddexp.reduce(steady),
        np.log(chance) + _log_density(moved, reach),
    )
    growth = gap_s * (lost.growth_per_s + found.growth_per_s) / 2
    deviation = SIZE_NOISE + SIZE_DRIFT_PER_S * gap_s + abs(growth) / 3
    deviation += CUT_SIZE_NOISE * max(lost.cut_share, found.cut_share)
    sizes = _log_density(np.array([np.log(zoom) - growth]), deviation)
    return float(BIAS + path + sizes + _look_odds(lost, found) - FORGETTING_PER_S * gap_s)


def _may_be_back(lost: End, found: End) -> bool:
    """At the border that it left by, or because the camera has turned that way."""
    shift = (found.outermost.pan - lost.outermost.pan) / lost.size
    has_followed = np.concatenate((shift, -shift)) > FOLLOWING_SIZES
    return bool((lost.outermost.cut_edges & (found.outermost.cut_edges | has_followed)).any())


def _look_odds(lost: End, found: End) -> float:
    if not lost.looks.size:
        return NO_LOOK_ODDS
    # On Fisher's scale, near-equal looks count for much more than merely similar ones.
    likeness = np.arctanh(MAX_LIKENESS * (lost.looks @ found.looks.T).max())
    # From nearer or further away, a vehicle shows another side and other detail.
    expected = NEUTRAL_LIKENESS * np.exp(-ZOOM_TOLERANCE * abs(np.log(found.size / lost.size)))
    odds = max(LOOK_WEIGHT * (likeness - expected), -MAX_LOOK_VETO)
    # The look of a box that the border cuts is that of a part, and says as little as its size.
    doubt = (1 - CUT_TRUST) * max(lost.cut_share, found.cut_share)
    return (1 - doubt) * odds + doubt * NO_LOOK_ODDS


def _log_density(error: Floats, deviation: float) -> float:
    return float(log_density((error**2).sum() / deviation**2, np.full(len(error), deviation)))
