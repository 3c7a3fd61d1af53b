"""Finds the scale that makes a signal's values the chip's readings, and checks other data by it."""

import logging
import math

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Images, Layout
from trispike.datasets.signals.recording import channel_order, described, is_same_rate
from trispike.datasets.signals.windows import Signal
from trispike.model.design.keys import Design
from trispike.model.network.scale import LARGEST_READING, SignalScale
from trispike.support.errors import InputError

COUNTS_PER_DEVIATION = 1024  # the encoders' default edges and steps suit this
COUNTS_PER_DECIBEL = 128
PROBED_VALUES = 1 << 22
GLITCHES = 0.001  # the share of readings at either end that may be wild
# New data gets a notice if it lies this far out, or varies this little, in standard deviations of
# the training data.
UNUSUALLY_FAR = 8
UNUSUALLY_STILL = 0.01

log = logging.getLogger(__name__)


def holds_signals(images: Images) -> bool:
    return images.pixels.ndim == 1 and isinstance(images.pixels[0], Signal)


def probed_rows(images: Images) -> NDArray[np.float64]:
    """Enough rows to judge the data by, as [row, channel], from samples of every class."""
    every = math.ceil(sum(each.values.size for each in images.pixels) / PROBED_VALUES)
    by_class = images.pixels[np.argsort(images.labels, kind="stable")]
    return np.concatenate([each.values for each in by_class[::every]], dtype=np.float64)


def signal_scale(images: Images, design: Design, origin: object) -> SignalScale | None:
    """Each channel's median becomes 0, and its standard deviation a fixed count."""
    if not holds_signals(images):
        return None
    if design.audio:
        middle_db = -design.audio.range_db / 2
        bands = design.audio.bands
        return SignalScale(zero=(middle_db,) * bands, unit=(1 / COUNTS_PER_DECIBEL,) * bands)
    layout = images.layout or Layout()
    rows = probed_rows(images)
    zero = np.median(rows, axis=0)
    low, high = np.quantile(rows, (GLITCHES, 1 - GLITCHES), axis=0, method="nearest")
    with np.errstate(over="ignore"):
        centred = np.where(low < high, rows.clip(low, high), rows) - zero
        deviation = centred.std(axis=0)
    if not np.isfinite(deviation).all():
        raise InputError(f"the values of {origin} are too large to compute with")
    if not deviation.any():
        raise InputError(f"every channel of {origin} is constant, so there is nothing to learn")
    for channel in np.flatnonzero(deviation == 0).tolist():
        name = repr(layout.channels[channel]) if layout.channels else channel + 1
        log.info("Channel %s of %s is constant, so it tells the network nothing.", name, origin)
    unit = np.where(deviation > 0, deviation, np.maximum(abs(zero), 1)) / COUNTS_PER_DEVIATION
    return SignalScale(
        zero=tuple(zero.tolist()),
        unit=tuple(unit.tolist()),
        channels=layout.channels,
        period_s=layout.period_s,
    )


def checked_order(
    layout: Layout, count: int, scale: SignalScale, origin: object
) -> list[int] | slice:
    """Where the network's channels are among these. Refuses others, and another rate."""
    known = Layout(scale.channels)
    order = channel_order(layout, count, known, len(scale.zero))
    if order is None:
        raise InputError(
            f"{origin} has {described(layout, count)}, but the network learnt from "
            f"{described(known, len(scale.zero))}; give it those, or train a new network"
        )
    if layout.period_s and scale.period_s and not is_same_rate(layout.period_s, scale.period_s):
        raise InputError(
            f"{origin} has {1 / layout.period_s:.4g} readings a second, but the network learnt "
            f"from {1 / scale.period_s:.4g}; bring it to that rate, or train a new network"
        )
    return order


def check_units(rows: np.ndarray, scale: SignalScale, origin: object) -> None:
    """Refuses or warns if [row, channel], in the network's order, seems to be in other units."""
    counts = scale.counts(rows)
    typical = np.median(abs(counts), axis=0)
    if np.mean(typical >= LARGEST_READING) > 0.5:
        raise InputError(
            f"most readings of {origin} are beyond the network's range, over 32 standard "
            "deviations from its training data; convert them to the training data's units, or "
            "train a network on them"
        )
    is_far = typical.max() > UNUSUALLY_FAR * COUNTS_PER_DEVIATION
    if is_far or counts.std(axis=0).max() < UNUSUALLY_STILL * COUNTS_PER_DEVIATION:
        log.warning(
            "The readings of %s %s. The network keeps its scale; are they in the same units?",
            origin,
            "lie far from the training data's" if is_far else "vary far less than in training",
        )


def as_readings(images: Images, scale: SignalScale, origin: object) -> list[NDArray[np.int16]]:
    count = images.pixels[0].values.shape[1]
    order = checked_order(images.layout or Layout(), count, scale, origin)
    check_units(probed_rows(images)[:, order], scale, origin)
    return [scale.readings(each.values[:, order]) for each in images.pixels]
