"""Knows a sample again by its content, whatever its name, its place and its file's format.

An image's fingerprint is a few weighted sums of its grey levels. Images that are close have close
fingerprints, so a copy is found even if saving it again has rounded or compressed it.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.file import FINGERPRINT_TYPE, FINGERPRINT_WORDS, MAX_RECORDED, History
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from scipy.spatial import KDTree

Fingerprints = NDArray[np.int32]  # one a row

# Network files hold sums that were made with these, so they belong to the format.
WEIGHTS = np.array([-3, -1, 1, 3], np.float32)
WEIGHTS_SEED = b"trispike fingerprint"
MOST_SUMMED = 32768  # beyond this many values, float32 would round the sums

VALUES_AT_ONCE = 1 << 20
# The distance between close training samples is the one that this share of them fall below.
CLOSE_PAIRS = 0.01
PAIRS_MEASURED = 1000
# If over this share of a source are inexact copies, the whole source was probably converted. Then
# a sample counts as a copy up to so many times their usual error.
MANY_COPIES = 0.1
WORST_TO_USUAL_ERROR = 2.5
LEAST_SIZE_FOR_COPIES = 16  # among fewer values, neighbours come that near by chance

# A signal is first made into grey levels, about the middle one.
MIDDLE_LEVEL = 128
LEVELS_PER_DEVIATION = 32
LEVELS_PER_OCTAVE = 8


class Allowance(NamedTuple):
    """How far a copy may be from its original. It must keep within both."""

    levels: float
    """The root mean square of the grey levels' errors."""
    share: float
    """A share of the distance between close training samples."""


ROUNDING = Allowance(levels=1.5, share=0.4)
COMPRESSION = Allowance(levels=12, share=0.75)


def image_fingerprints(levels: NDArray[np.uint8]) -> Fingerprints:
    levels = levels[:, :: math.ceil(levels.shape[1] / MOST_SUMMED)]
    size = levels.shape[1]
    draws = np.frombuffer(hashlib.shake_128(WEIGHTS_SEED).digest(size * FINGERPRINT_WORDS), "u1")
    weights = WEIGHTS[draws % len(WEIGHTS)].reshape(size, FINGERPRINT_WORDS)
    sums = np.empty((len(levels), FINGERPRINT_WORDS), np.int32)
    rows = VALUES_AT_ONCE // size
    for start in range(0, len(levels), rows):
        sums[start : start + rows] = levels[start : start + rows].astype(np.float32) @ weights
    return sums


def signal_fingerprints(signals: Sequence[np.ndarray]) -> Fingerprints:
    """For arrays [row, channel]. A fingerprint depends on no design and on no other sample."""
    places_by_shape = defaultdict(list)
    for place, values in enumerate(signals):
        places_by_shape[values.shape].append(place)
    sums = np.empty((len(signals), FINGERPRINT_WORDS), np.int32)
    for shape, places in places_by_shape.items():
        at_once = max(1, VALUES_AT_ONCE // math.prod(shape))
        for start in range(0, len(places), at_once):
            chosen = places[start : start + at_once]
            stacked = np.array([signals[place] for place in chosen], np.float64)
            sums[chosen] = image_fingerprints(_signal_levels(stacked))
    return sums


def _signal_levels(signals: NDArray[np.float64]) -> NDArray[np.uint8]:
    """[signal, row, channel] as images, in which each channel has the same contrast.

    Two levels give a channel's size and its spread, and the others its course about its mean.
    """
    with np.errstate(all="ignore"):
        mean = signals.mean(axis=1, keepdims=True)
        spread = signals.std(axis=1, keepdims=True)
        spread[np.ptp(signals, axis=1, keepdims=True) == 0] = 0
        course = np.where(spread > 0, (signals - mean) / spread, 0) * LEVELS_PER_DEVIATION
        octaves = np.log2(np.concatenate((abs(mean) + spread, spread), axis=1))
    octaves = np.where(np.isfinite(octaves), octaves, 0)
    size_levels = (np.rint(octaves * LEVELS_PER_OCTAVE) + MIDDLE_LEVEL) % 256
    course_levels = np.rint(np.nan_to_num(course) + MIDDLE_LEVEL).clip(0, 255)
    levels = np.concatenate((size_levels, course_levels), axis=1)
    return levels.reshape(len(signals), -1).astype(np.uint8)


def exact_fingerprint(content: np.ndarray) -> Fingerprints:
    """A plain hash, for spikes and events, which no file format rounds."""
    size = FINGERPRINT_WORDS * np.dtype(FINGERPRINT_TYPE).itemsize
    return np.frombuffer(hashlib.shake_128(content.tobytes()).digest(size), FINGERPRINT_TYPE)


def with_record_of(history: History, fingerprints: Fingerprints) -> History:
    """The same history, in which these samples too have trained the network."""
    rows = np.concatenate((history.fingerprints, fingerprints)).astype(FINGERPRINT_TYPE)
    distinct = np.unique(_as_items(rows))
    if len(distinct) > MAX_RECORDED:
        raise InputError(f"a network learns from at most {MAX_RECORDED:,} samples; use --limit")
    return history.model_copy(update={"record": distinct.tobytes()})


def are_recorded(
    fingerprints: Fingerprints, history: History, size: int, is_lossy: bool
) -> NDArray[np.bool_]:
    """Which of these samples, of `size` values each, trained the network."""
    from scipy.spatial import KDTree  # late, since only scoring needs it

    tree = KDTree(history.fingerprints, balanced_tree=False, compact_nodes=False)
    tolerance = _tolerance(tree, size, COMPRESSION if is_lossy else ROUNDING)

    def distances_within(bound: float) -> NDArray[np.float64]:
        return np.asarray(tree.query(fingerprints, distance_upper_bound=bound + 0.5)[0])

    distances = distances_within(tolerance)
    errors = distances[(distances > 0) & np.isfinite(distances)]
    if len(errors) > max(2, MANY_COPIES * len(distances)):
        distances = distances_within(max(tolerance, WORST_TO_USUAL_ERROR * np.median(errors)))
    return np.isfinite(distances)


def _tolerance(tree: "KDTree", size: int, allowance: Allowance) -> float:
    """How far a copy's fingerprint may lie from its original's, given the record in `tree`."""
    if size < LEAST_SIZE_FOR_COPIES:
        return 0
    terms = min(size, MOST_SUMMED) * FINGERPRINT_WORDS
    largest_error = allowance.levels * math.sqrt(terms * np.mean(WEIGHTS**2))
    measured = tree.data[:: math.ceil(tree.n / PAIRS_MEASURED)]
    # Few samples tell little of how near the nearest pairs may be.
    caution = math.sqrt(min(1, tree.n * CLOSE_PAIRS / 2))
    share = allowance.share * caution
    distances, _ = tree.query(measured, k=[2], distance_upper_bound=largest_error / share)
    close = np.sort(np.ravel(distances))[int(CLOSE_PAIRS * len(measured))]
    return min(largest_error, share * float(close))


def _as_items(rows: Fingerprints) -> np.ndarray:
    """Each row as one value, which sorts many times faster."""
    return rows.view(f"V{rows.itemsize * FINGERPRINT_WORDS}").ravel()
