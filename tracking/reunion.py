"""Whether a vehicle that comes into view is one that was lost: its path, its size and its look."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.tracking.boxes import Floats, areas, centres, unit
from trispike.tracking.tracklets import CUT_TRUST, Sighting, log_density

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

Flags = NDArray[np.bool_]


class End(NamedTuple):
    """One end of a vehicle's sightings, judged mostly by the clear ones near it.

    Every field is an array, so that ends stack: a jam has thousands of pairs to weigh a second.
    """

    outermost_s: Floats
    pan: Floats
    cut_edges: Flags
    """These three are the outermost sighting's."""
    time_s: Floats
    place: Floats
    """In the scene, whichever way the camera points."""
    velocity_per_s: Floats
    speed_doubt: Floats
    """From 0, after many sightings, to 1 after one."""
    size: Floats
    growth_per_s: Floats
    """Of the size's logarithm."""
    cut_share: Floats
    """Of the evidence, what comes from boxes that the border cuts: their size says little."""
    looks: Floats
    """The mean one, then one for each stretch of time: any of them may come back."""
    is_behind: Flags
    """Another vehicle is close enough to hide it."""

    @classmethod
    def of(cls, inwards: Iterable[Sighting]) -> "End":
        sightings = list(inwards)
        times_s = np.array([sighting.time_s for sighting in sightings])
        pans = np.array([sighting.pan for sighting in sightings])
        boxes = np.array([sighting.box for sighting in sightings])
        cut_edges = np.array([sighting.cut_edges for sighting in sightings])
        clarity = np.array([sighting.clarity for sighting in sightings])
        away_s = abs(times_s - times_s[0])
        weights = clarity * np.exp(-away_s / MOTION_TAU_S)
        weights /= weights.sum()
        values = np.column_stack((centres(boxes) - pans, np.log(areas(boxes)) / 2))
        time_s, mean = weights @ times_s, weights @ values
        offsets_s = times_s - time_s
        spread = weights @ offsets_s**2 + SPEED_PRIOR_S**2
        slope = (weights * offsets_s) @ (values - mean) / spread
        cut_share = weights @ cut_edges.any(axis=1)
        seen = clarity[:, None] * [sighting.look for sighting in sightings]
        # With fewer sightings than stretches, the mean look stands in for the empty ones.
        mean_look = np.exp(-away_s / LOOK_TAU_S) @ seen
        parts = np.array_split(seen, STRETCHES)
        looks = np.vstack([mean_look] + [p.sum(axis=0) if len(p) else mean_look for p in parts])
        is_behind = ~cut_edges[0].any() & any(s.has_neighbour for s in sightings[:3])
        return cls(
            outermost_s=times_s[0],
            pan=pans[0],
            cut_edges=cut_edges[0],
            time_s=time_s,
            place=mean[:2],
            velocity_per_s=slope[:2],
            speed_doubt=SPEED_PRIOR_S**2 / spread,
            size=np.exp(mean[2]),
            growth_per_s=slope[2] * (1 - cut_share),
            cut_share=cut_share,
            looks=unit(looks),
            is_behind=is_behind,
        )


def log_odds(lost_ends: Sequence[End], found_ends: Sequence[End]) -> Floats:
    """[found, lost]: that both are one vehicle, against the found one being new."""
    odds = np.full((len(found_ends), len(lost_ends)), -np.inf)
    if not odds.size:
        return odds
    lost = _stacked(lost_ends)
    has_stayed = ~_is_leaving(lost)
    for row, end in zip(odds, found_ends, strict=True):
        found = _stacked([end])
        may_be = (found.outermost_s > lost.outermost_s) & (has_stayed | _may_be_back(lost, found))
        if may_be.any():
            row[may_be] = _pair_odds(End._make(field[may_be] for field in lost), found)
    return odds


def _stacked(ends: Sequence[End]) -> End:
    return End._make(np.array(field) for field in zip(*ends, strict=True))


def _pair_odds(lost: End, found: End) -> Floats:
    gap_s, zoom = found.time_s - lost.time_s, found.size / lost.size
    size = np.sqrt(lost.size * found.size)
    moved = (found.place - lost.place) / size[:, None]
    steady, lengths = [], []
    # In perspective, a steady vehicle's way across the picture scales with its change of size.
    for end, scale in ((lost, zoom), (found, 1 / zoom)):
        way = end.velocity_per_s * (gap_s * scale / size)[:, None]
        lengths.append(np.linalg.norm(way, axis=1))
        drift_per_s = PLACE_DRIFT_PER_S + UNKNOWN_SPEED_PER_S * end.speed_doubt
        deviation = PLACE_NOISE + drift_per_s * gap_s + TRAVEL_ERROR * lengths[-1]
        steady.append(_log_density(moved - way, deviation))
    reach = 1 + np.max(lengths, axis=0) / 2
    chance = np.where(lost.is_behind & found.is_behind, MANOEUVRE_HIDDEN, MANOEUVRE_OPEN)
    path = np.logaddexp(
        np.log((1 - chance) / 2) + np.logaddexp.reduce(steady),
        np.log(chance) + _log_density(moved, reach),
    )
    growth = gap_s * (lost.growth_per_s + found.growth_per_s) / 2
    deviation = SIZE_NOISE + SIZE_DRIFT_PER_S * gap_s + abs(growth) / 3
    deviation += CUT_SIZE_NOISE * np.maximum(lost.cut_share, found.cut_share)
    sizes = _log_density((np.log(zoom) - growth)[:, None], deviation)
    return BIAS + path + sizes + _look_odds(lost, found) - FORGETTING_PER_S * gap_s


def _is_leaving(end: End) -> Flags:
    """It is at the frame's border and heading out."""
    outwards_per_s = np.hstack((-end.velocity_per_s, end.velocity_per_s)) / end.size[:, None]
    return np.any(end.cut_edges & (outwards_per_s > LEAVING_SPEED_PER_S), axis=1)


def _may_be_back(lost: End, found: End) -> Flags:
    """At the border that it left by, or because the camera has turned that way."""
    shift = (found.pan - lost.pan) / lost.size[:, None]
    has_followed = np.hstack((shift, -shift)) > FOLLOWING_SIZES
    return np.any(lost.cut_edges & (found.cut_edges | has_followed), axis=1)


def _look_odds(lost: End, found: End) -> Floats | float:
    if not lost.looks.size:
        return NO_LOOK_ODDS
    # On Fisher's scale, near-equal looks count for much more than merely similar ones.
    closest = (lost.looks @ found.looks.swapaxes(1, 2)).max(axis=(1, 2))
    likeness = np.arctanh(MAX_LIKENESS * closest)
    # From nearer or further away, a vehicle shows another side and other detail.
    expected = NEUTRAL_LIKENESS * np.exp(-ZOOM_TOLERANCE * abs(np.log(found.size / lost.size)))
    odds = np.maximum(LOOK_WEIGHT * (likeness - expected), -MAX_LOOK_VETO)
    # The look of a box that the border cuts is that of a part, and says as little as its size.
    doubt = (1 - CUT_TRUST) * np.maximum(lost.cut_share, found.cut_share)
    return (1 - doubt) * odds + doubt * NO_LOOK_ODDS


def _log_density(errors: Floats, deviation: Floats) -> Floats:
    deviations = np.broadcast_to(deviation, errors.T.shape)
    return log_density((errors**2).sum(axis=1) / deviation**2, deviations)
