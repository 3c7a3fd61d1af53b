"""Finds the scale of training data, and checks other data against a network's scale."""

import logging
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images
from trispike.model.network.scale import GREY_LEVELS, Scale
from trispike.support.errors import InputError

# Enough images to tell what is usual.
PROBED_IMAGES = 400
PROBED_VALUES = 1 << 21  # which makes them fewer if they are large
LEAST_PROBED_IMAGES = 8
LEAST_IN_A_MEDIAN = 3  # with fewer images, a glitch would be the median
# These are shares of the usual range of an image.
OUTLIER_BEYOND = 0.5  # a value this far outside the range is an outlier
END_OF_RANGE = 0.25  # a value this near to an end counts as dark, or as light
NARROW_NOISE = 0.1  # values that scatter less are a flat ground
NEARLY_ZERO = 0.05
CENTRED_BELOW = 0.4  # with more of the range below zero, the sign carries the pattern

FULL_RANGES = (1, 255, 4095, 65535)  # of floats, and of 8, 12 and 16 bits
NEARLY_ALL = 0.95
MOST_STUCK_SHARE = 1 / 8  # of the pixels; more that never change are part of the picture
SAME_SPAN_WITHIN = 1 / 200

log = logging.getLogger(__name__)


class Probe(NamedTuple):
    """Some images of every class, none of them blank."""

    values: NDArray[np.float64]
    labels: NDArray[np.str_]


class Limits(NamedTuple):
    """What an image may be like, in shares of the way from black to white."""

    dimmest_peak: float
    brightest_peak: float
    background_shift: float


USUAL = Limits(dimmest_peak=0.4, brightest_peak=1.5, background_shift=0.1)
USABLE = Limits(dimmest_peak=0.125, brightest_peak=4, background_shift=0.25)


def training_scale(images: Images, origin: object) -> Scale:
    scale = own_scale(images)
    if scale is None:
        raise InputError(f"{origin}: every training image is blank, so there is nothing to learn")
    return scale


def own_scale(images: Images) -> Scale | None:
    """The scale that suits these images; None if all their values are equal.

    Black is the ground, which is the value of most pixels. White is the value furthest from it that
    is no outlier.
    """
    if not images.needs_scale:
        return GREY_LEVELS
    pixels = images.pixels
    probe = _probe(images)
    if probe is None:  # no image has a pattern, but they may differ from each other
        return _between(min(0, float(pixels.min())), float(pixels.max()), pixels)
    values = _without_stuck_pixels(probe.values)
    low, high = _usual_range(values, probe.labels)
    reach = OUTLIER_BEYOND * (high - low)
    lowest, highest = _extremes_within(pixels, low - reach, high + reach)
    dark_share = np.mean(values <= low + END_OF_RANGE * (high - low))
    light_share = np.mean(values >= high - END_OF_RANGE * (high - low))
    ground = float(np.median(values))
    if light_share > max(0.5, 2 * dark_share):  # dark on light
        black, white = _black_of_ground(ground, high, low), lowest
    elif _is_centred(ground, low, high):
        black, white = 0, highest
    elif dark_share > 0.5:  # light on dark
        black, white = _black_of_ground(ground, low, high), highest
    else:  # no ground, as in a photograph
        is_from_zero = 0 <= lowest <= END_OF_RANGE * highest
        black, white = (0 if is_from_zero else lowest), highest
    return _between(black, white, probe.values)


def scale_from_zero(images: Images) -> Scale:
    """A scale whose black is 0, for a network that has none: its data was never shifted."""
    own = own_scale(images) or GREY_LEVELS
    brightest = max(own.black, own.white)
    if own.black == 0 or brightest <= 0:
        return own
    return Scale(black=0, white=_rounded_up(brightest))


def is_alike(one: Scale, other: Scale) -> bool:
    shift = abs((one.black - other.black) / other.span)
    gain = one.span / other.span
    return shift <= USUAL.background_shift and USUAL.dimmest_peak <= gain <= USUAL.brightest_peak


def checked_scale(images: Images, scale: Scale, origin: object) -> Scale:
    """The network's `scale`, in the units of these images. Refuses images that plainly differ."""
    if not images.needs_scale:
        return GREY_LEVELS
    probe = _probe(images)
    if probe is None:
        return scale
    unusual_share = _share_outside(probe, scale, USUAL)
    unusable_share = _share_outside(probe, scale, USABLE)
    own = own_scale(images) if unusual_share > 0.5 else None
    if own is None or is_alike(own, scale):
        if unusable_share:
            log.warning(
                "About %.0f%% of the images of %s have values far from the network's scale (%s).",
                max(1, 100 * unusable_share),
                origin,
                scale,
            )
        return scale
    converted = _in_units_of(own, scale) if unusual_share >= NEARLY_ALL else None
    if converted and _share_outside(probe, converted, USUAL) <= 0.5:
        log.warning("%s has another bit depth than the training data: %s.", origin, converted)
        return converted
    difference = f"in {origin} {own}, but the network learnt from data in which {scale}"
    if unusable_share >= NEARLY_ALL:
        raise InputError(f"{difference}; convert the data to that scale, or train a network on it")
    log.warning("The network keeps its scale, which may cost accuracy: %s.", difference)
    return scale


def _probe(images: Images) -> Probe | None:
    pixels = images.pixels
    (patterned,) = np.nonzero(pixels.min(axis=1) < pixels.max(axis=1))
    if not len(patterned):
        return None
    count = np.clip(PROBED_VALUES // pixels.shape[1], LEAST_PROBED_IMAGES, PROBED_IMAGES)
    by_class = patterned[np.argsort(images.labels[patterned], kind="stable")]
    chosen = by_class[:: math.ceil(len(by_class) / count)]
    return Probe(pixels[chosen].astype(np.float64), images.labels[chosen])


def _without_stuck_pixels(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drops the pixels that stand out from the others, and are much the same in every image."""
    low, middle, high = np.quantile(values, (0.1, 0.5, 0.9), axis=0)
    is_stuck = high - low < NARROW_NOISE * abs(middle - np.median(values))
    others = values[:, ~is_stuck]
    is_few = is_stuck.mean() <= MOST_STUCK_SHARE
    return others if is_few and others.min() < others.max() else values


def _hot_pixels(size: int) -> int:
    """How many hot pixels, or dead ones, are forgiven in an image of `size` values."""
    return math.isqrt(size) // 6


def _usual_range(values: NDArray[np.float64], labels: NDArray[np.str_]) -> tuple[float, float]:
    """The darkest and brightest value of most images, without their hot and dead pixels.

    The range also holds each class's median image, as one class may be far brighter than the rest.
    """
    ordered = np.sort(values, axis=1)
    names, counts = np.unique(labels, return_counts=True)
    medians = [
        np.median(values[labels == name], axis=0) for name in names[counts >= LEAST_IN_A_MEDIAN]
    ]
    for skipped in (_hot_pixels(values.shape[1]), 0):  # a few lit pixels may be all there is
        darkest = np.quantile(ordered[:, skipped], 0.25, method="higher")
        brightest = np.quantile(ordered[:, -1 - skipped], 0.75, method="lower")
        low, high = np.min(medians, initial=darkest), np.max(medians, initial=brightest)
        if low < high:
            return float(low), float(high)
    return float(values.min()), float(values.max())


def _extremes_within(pixels: np.ndarray, floor: float, ceiling: float) -> tuple[float, float]:
    lowest, highest = float(pixels.min()), float(pixels.max())
    if lowest < floor:
        lowest = float(pixels.min(where=pixels >= np.float64(floor), initial=pixels.max()))
    if highest > ceiling:
        highest = float(pixels.max(where=pixels <= np.float64(ceiling), initial=pixels.min()))
    return lowest, highest


def _is_centred(ground: float, low: float, high: float) -> bool:
    """Whether each pixel has had its mean taken off, so that the ground is zero."""
    whole = high - low
    is_ground_zero = abs(ground) <= NEARLY_ZERO * whole
    return is_ground_zero and NARROW_NOISE * whole <= ground - low <= CENTRED_BELOW * whole


def _black_of_ground(ground: float, near_end: float, far_end: float) -> float:
    """The value to call black, if most lie about `ground`, towards the range's `near_end`."""
    whole = abs(far_end - near_end)
    noise = abs(ground - near_end)
    is_zero_in_noise = min(near_end, ground) <= 0 <= max(near_end, ground)
    if is_zero_in_noise or abs(near_end) <= min(noise, NEARLY_ZERO * whole):
        return 0
    return ground if noise < NARROW_NOISE * whole else near_end


def _between(black: float, white: float, values: np.ndarray) -> Scale | None:
    """The scale with these ends, and with the background that the images in `values` have on it."""
    if black == white or values.min() == values.max():
        return None
    if not math.isfinite(white - black):
        raise InputError("the pixels' values are too large to compute with")
    scale = Scale(black=black, white=_rounded_up(white) if black == 0 else white)
    medians = np.median(scale.shares(values[:PROBED_IMAGES]), axis=1).clip(0, 1)
    return scale.model_copy(update={"background": float(np.quantile(medians, NEARLY_ALL))})


def _rounded_up(white: float) -> float:
    """8-bit values and floats up to 1 are taken as they are, even if none is quite white."""
    full = _full_range(white)
    return full if full in (1, 255) else white


def _full_range(largest: float) -> int | None:
    return next((full for full in FULL_RANGES if full / 2 < largest <= full), None)


def _in_units_of(own: Scale, scale: Scale) -> Scale | None:
    """The network's `scale` in the bit depth of `own`. None unless both fill a standard range."""
    new_full = _full_range(max(own.black, own.white))
    learnt_full = _full_range(max(scale.black, scale.white))
    if new_full is None or learnt_full is None or new_full == learnt_full:
        return None
    ends = {
        "black": scale.black * new_full / learnt_full,
        "white": scale.white * new_full / learnt_full,
    }
    converted = scale.model_copy(update=ends)
    # 12 bits are made from 8 by a factor of 16 as often as by one of 4095 / 255.
    is_same_but_for_rounding = own.black == converted.black and (
        abs(own.span / converted.span - 1) < SAME_SPAN_WITHIN
    )
    return own if is_same_but_for_rounding else converted


def _share_outside(probe: Probe, scale: Scale, limits: Limits) -> float:
    """The share of the probed images that break the `limits` on this scale."""
    ordered = np.sort(scale.shares(probe.values), axis=1)
    size = ordered.shape[1]
    medians = np.median(ordered, axis=1)
    is_outside = (
        (ordered[:, -1] < limits.dimmest_peak)
        | (ordered[:, -1 - _hot_pixels(size)] > limits.brightest_peak)
        | (medians > scale.background + limits.background_shift)
        | (medians < -limits.background_shift)
    )
    return float(is_outside.mean())
