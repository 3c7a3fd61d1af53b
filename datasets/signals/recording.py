"""A sensor's recording, as every reader of signals returns it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import Layout
from trispike.model.design.keys import Design, SignalSection
from trispike.support.errors import InputError

RATE_TOLERANCE = 0.05
FILL_GAPS = 'or set signal.gaps = "fill", which draws a straight line across'


class Recording(NamedTuple):
    values: np.ndarray
    """[row, channel], in the user's units."""
    label: str | NDArray[np.str_]
    """Its class, or each row's."""
    origin: str
    """For messages."""
    name: str | int
    """By which the user finds it among the others: its file, or its place in its array."""
    layout: Layout = Layout()
    period_doubt: float = 0
    """The share by which the period may be off, as the clock was coarse."""
    place: tuple[int, int] | None = None
    """Of a window that came cut already: its recording's number, and its first row there."""


Recorded = dict[str, list[Recording]]  # by part


def signal_section(design: Design) -> SignalSection:
    return design.signal or SignalSection()


def filled(values: np.ndarray) -> NDArray[np.float64]:
    """With a straight line across every gap. Each channel must have a reading."""
    rows, whole = np.arange(len(values)), values.astype(np.float64)
    for channel in whole.T:
        is_known = np.isfinite(channel)
        channel[~is_known] = np.interp(rows[~is_known], rows[is_known], channel[is_known])
    return whole


def agreed(recorded: Recorded) -> Recorded:
    """With the channels of all in one order. One that has others, or another rate, is refused."""
    everyone = [recording for part in recorded.values() for recording in part]
    counts = Counter(recording.values.shape[1] for recording in everyone)
    ((count, _),) = counts.most_common(1)
    alike = [recording for recording in everyone if recording.values.shape[1] == count]
    sets = Counter(_names(each.layout) for each in alike if each.layout.channels)
    usual = alike[0]
    if sets:
        usual = next(each for each in alike if _names(each.layout) == sets.most_common(1)[0][0])
    layout = Layout(usual.layout.channels, _usual_period_s(everyone))

    def like_the_rest(recording: Recording) -> Recording:
        found = recording.values.shape[1]
        order = channel_order(recording.layout, found, layout, count)
        if order is None:
            raise InputError(
                f"{recording.origin} has {described(recording.layout, found)}, but "
                f"{usual.origin} has {described(layout, count)}; take the file out, or pick the "
                "channels that all have with signal.columns"
            )
        return recording._replace(values=recording.values[:, order], layout=layout)

    return {part: [like_the_rest(each) for each in found] for part, found in recorded.items()}


def channel_order(
    layout: Layout, count: int, wanted: Layout, wanted_count: int
) -> list[int] | slice | None:
    """Where each wanted channel is: by its heading if both have any. None if they differ."""
    if count != wanted_count:
        return None
    ours, theirs = ([_plain(name) for name in each.channels] for each in (layout, wanted))
    if not ours or not theirs or ours == theirs:
        return slice(None)
    if set(ours) != set(theirs) or len(set(ours)) < count:
        return None
    return [ours.index(name) for name in theirs]


def described(layout: Layout, count: int) -> str:
    names = f" ({', '.join(layout.channels)})" if layout.channels else ""
    return f"{count} channel{'' if count == 1 else 's'}{names}"


def is_same_rate(period_s: float, other_s: float, doubt: float = 0) -> bool:
    return abs(period_s / other_s - 1) <= RATE_TOLERANCE + doubt


def _usual_period_s(recordings: Sequence[Recording]) -> float | None:
    timed = [(each.layout.period_s, each) for each in recordings if each.layout.period_s]
    if not timed:
        return None
    usual_s, usual = sorted(timed, key=lambda pair: pair[0])[len(timed) // 2]
    for period_s, recording in timed:
        if not is_same_rate(period_s, usual_s, recording.period_doubt + usual.period_doubt):
            raise InputError(
                f"{recording.origin} has {1 / period_s:.4g} readings a second, but {usual.origin} "
                f"has {1 / usual_s:.4g}; bring the files to one rate, or take the odd one out"
            )
    return usual_s


def _plain(heading: str) -> str:
    return "".join(heading.casefold().split())


def _names(layout: Layout) -> frozenset[str]:
    return frozenset(map(_plain, layout.channels))
