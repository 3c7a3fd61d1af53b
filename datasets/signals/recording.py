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
    """How a message names it."""
    name: str | int
    """How a result names it: by its file, or by its place in its array."""
    layout: Layout = Layout()
    period_doubt: float = 0
    """The share by which the period may be off, if the clock ticks less often than the rows."""
    place: tuple[int, int] | None = None
    """For a window that came cut already: its recording's number, and its first row there."""


Recorded = dict[str, list[Recording]]  # by part


def signal_section(design: Design) -> SignalSection:
    return design.signal or SignalSection()


def filled(values: np.ndarray) -> NDArray[np.float64]:
    """A copy with a straight line across every gap. Each channel must have a reading."""
    rows = np.arange(len(values))
    whole = values.astype(np.float64)
    for channel in whole.T:
        is_known = np.isfinite(channel)
        channel[~is_known] = np.interp(rows[~is_known], rows[is_known], channel[is_known])
    return whole


def agreed(recorded: Recorded) -> Recorded:
    """Puts every recording's channels in one order. Refuses one with others, or another rate."""
    recordings = [recording for part in recorded.values() for recording in part]
    usual = _with_usual_channels(recordings)
    count = usual.values.shape[1]
    layout = Layout(usual.layout.channels, _usual_period_s(recordings))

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
    names = [_plain(heading) for heading in layout.channels]
    wanted_names = [_plain(heading) for heading in wanted.channels]
    if not names or not wanted_names or names == wanted_names:
        return slice(None)
    if set(names) != set(wanted_names) or len(set(names)) < count:
        return None
    return [names.index(name) for name in wanted_names]


def described(layout: Layout, count: int) -> str:
    names = f" ({', '.join(layout.channels)})" if layout.channels else ""
    return f"{count} channel{'' if count == 1 else 's'}{names}"


def is_same_rate(period_s: float, other_s: float, doubt: float = 0) -> bool:
    return abs(period_s / other_s - 1) <= RATE_TOLERANCE + doubt


def _with_usual_channels(recordings: Sequence[Recording]) -> Recording:
    """The first recording that has the commonest count of channels, and the commonest headings."""
    counts = Counter(recording.values.shape[1] for recording in recordings)
    usual_count, _ = counts.most_common(1)[0]
    alike = [recording for recording in recordings if recording.values.shape[1] == usual_count]
    headings = Counter(_names(each.layout) for each in alike if each.layout.channels)
    if not headings:
        return alike[0]
    usual_headings, _ = headings.most_common(1)[0]
    return next(each for each in alike if _names(each.layout) == usual_headings)


def _usual_period_s(recordings: Sequence[Recording]) -> float | None:
    """The median period. Refuses a recording whose own is far from that."""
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
