"""Whether a vehicle that comes into view is one that was lost.

The last sightings of the lost vehicle and the first of the found one are each summed up as an
`End`. Their paths, sizes and looks each add to the log odds that both are one vehicle.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.tracking.boxes import Floats, areas, centres, unit
from trispike.tracking.tracklets import CUT_TRUST, Sighting, log_density

# A sighting counts for less the further it is from the end, by these time constants.
MOTION_TAU_S = 0.5
LOOK_TAU_S = 1.5
STRETCHES = 4  # the sightings are cut into this many, and each stretch has a look
SPEED_PRIOR_S = 0.05  # sightings that span much less than this give no speed
OUTERMOST_SIGHTINGS = 3  # those that tell whether another vehicle was near the end

# Standard deviations of where a vehicle comes back, in box sizes.
PLACE_NOISE = 0.2
PLACE_DRIFT_PER_S = 0.15
TRAVEL_ERROR = 0.2  # as a share of the way that it has gone
UNKNOWN_SPEED_PER_S = 1.0
# Standard deviations of its size's logarithm.
SIZE_NOISE = 0.12
SIZE_DRIFT_PER_S = 0.05
CUT_SIZE_NOISE = 0.3
# The chance that it stopped or turned, if it went behind a vehicle and if it just vanished.
MANOEUVRE_HIDDEN = 0.5
MANOEUVRE_OPEN = 0.02

LOOK_WEIGHT = 10
NEUTRAL_LIKENESS = 0.55  # speaks neither for nor against
MAX_LIKENESS = 0.99  # keeps two equal looks from giving infinite odds
ZOOM_TOLERANCE = 1.0  # how fast the likeness that is expected falls as the size changes
MAX_LOOK_VETO = 4  # the most log odds that unlike looks take away
NO_LOOK_ODDS = 3  # what a fair likeness gives, so that a path alone can convince

LEAVING_SPEED_PER_S = 0.2  # in box sizes, outwards at the border
FOLLOWING_SIZES = 0.5  # a pan of this many box sizes may bring a vehicle back that has left
BIAS = 1.0  # the log odds before any evidence
FORGETTING_PER_S = 0.4  # the log odds that each second of absence takes away

Flags = NDArray[np.bool_]


class End(NamedTuple):
    """One end of a vehicle's sightings, judged mostly by the clear ones near it.

    Every field is an array, so that ends stack: a jam has thousands of pairs to weigh a second.
    """

    outermost_s: Floats
    pan: Floats
    cut_edges: Flags
    """The three fields above are those of the outermost sighting."""
    time_s: Floats
    """The weighted mean time. The place, the velocity and the size are for this moment."""
    place: Floats
    """The box's centre in the scene, with the camera's pan taken out."""
    velocity_per_s: Floats
    speed_doubt: Floats
    """How unsure the velocity is: 1 after one sighting, and towards 0 after many."""
    size: Floats
    growth_per_s: Floats
    """The slope of the size's logarithm."""
    cut_share: Floats
    """The share of the evidence from boxes that the frame's border cuts, whose size says little."""
    looks: Floats
    """The mean one, then one for each stretch of time: any of them may come back."""
    is_behind: Flags
    """Another vehicle is close enough to hide it."""

    @classmethod
    def of(cls, inwards: Iterable[Sighting]) -> "End":
        """Sums up a vehicle's sightings, of which the outermost must come first."""
        sightings = list(inwards)
        times_s = np.array([sighting.time_s for sighting in sightings])
        pans = np.array([sighting.pan for sighting in sightings])
        boxes = np.array([sighting.box for sighting in sightings])
        cut_edges = np.array([sighting.cut_edges for sighting in sightings])
        clarity = np.array([sighting.clarity for sighting in sightings])
        away_s = abs(times_s - times_s[0])
        weights = clarity * np.exp(-away_s / MOTION_TAU_S)
        weights /= weights.sum()
        # A weighted straight line through x, y and the size's logarithm, against time.
        values = np.column_stack((centres(boxes) - pans, np.log(areas(boxes)) / 2))
        time_s = weights @ times_s
        mean = weights @ values
        offsets_s = times_s - time_s
        spread = weights @ offsets_s**2 + SPEED_PRIOR_S**2
        slope = (weights * offsets_s) @ (values - mean) / spread
        cut_share = weights @ cut_edges.any(axis=1)
        weighted_looks = clarity[:, None] * [sighting.look for sighting in sightings]
        mean_look = np.exp(-away_s / LOOK_TAU_S) @ weighted_looks
        looks = [mean_look]
        for stretch in np.array_split(weighted_looks, STRETCHES):
            # With fewer sightings than stretches, the mean look stands in for the empty ones.
            looks.append(stretch.sum(axis=0) if len(stretch) else mean_look)
        has_neighbour = any(each.has_neighbour for each in sightings[:OUTERMOST_SIGHTINGS])
        is_behind = ~cut_edges[0].any() & has_neighbour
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
            looks=unit(np.vstack(looks)),
            is_behind=is_behind,
        )


def log_odds(lost_ends: Sequence[End], found_ends: Sequence[End]) -> Floats:
    """[found, lost]: the log odds that both are one vehicle, against the found one being new."""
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
    gap_s = found.time_s - lost.time_s
    path = _path_odds(lost, found, gap_s)
    size = _size_odds(lost, found, gap_s)
    return BIAS + path + size + _look_odds(lost, found) - FORGETTING_PER_S * gap_s


def _path_odds(lost: End, found: End, gap_s: Floats) -> Floats:
    """Either it drove on steadily, at the one end's velocity or the other's, or it manoeuvred."""
    zoom = found.size / lost.size
    size = np.sqrt(lost.size * found.size)
    moved = (found.place - lost.place) / size[:, None]
    steady, lengths = [], []
    # In perspective, a steady vehicle's way across the picture scales with its change of size.
    for end, scale in ((lost, zoom), (found, 1 / zoom)):
        way = end.velocity_per_s * (gap_s * scale / size)[:, None]
        length = np.linalg.norm(way, axis=1)
        drift_per_s = PLACE_DRIFT_PER_S + UNKNOWN_SPEED_PER_S * end.speed_doubt
        deviation = PLACE_NOISE + drift_per_s * gap_s + TRAVEL_ERROR * length
        steady.append(_log_density(moved - way, deviation))
        lengths.append(length)
    reach = 1 + np.max(lengths, axis=0) / 2  # how far a manoeuvre may have taken it
    chance = np.where(lost.is_behind & found.is_behind, MANOEUVRE_HIDDEN, MANOEUVRE_OPEN)
    return np.logaddexp(
        np.log((1 - chance) / 2) + np.logaddexp.reduce(steady),
        np.log(chance) + _log_density(moved, reach),
    )


def _size_odds(lost: End, found: End, gap_s: Floats) -> Floats:
    """While it was hidden, it should have grown as it did at both ends."""
    growth = gap_s * (lost.growth_per_s + found.growth_per_s) / 2
    deviation = SIZE_NOISE + SIZE_DRIFT_PER_S * gap_s + abs(growth) / 3
    deviation += CUT_SIZE_NOISE * np.maximum(lost.cut_share, found.cut_share)
    error = np.log(found.size / lost.size) - growth
    return _log_density(error[:, None], deviation)


def _is_leaving(end: End) -> Flags:
    """Whether the vehicle is at the frame's border and heading out."""
    outwards_per_s = np.hstack((-end.velocity_per_s, end.velocity_per_s)) / end.size[:, None]
    return np.any(end.cut_edges & (outwards_per_s > LEAVING_SPEED_PER_S), axis=1)


def _may_be_back(lost: End, found: End) -> Flags:
    """A vehicle that has left can come back at the same border, or if the camera follows it."""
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
