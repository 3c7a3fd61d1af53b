"""A logger's or a spreadsheet's table as a recording: its channels, its labels and its time."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import NO_LABEL, Layout
from trispike.datasets.signals.clocks import Clock, clock_of, is_named_clock, runs_evenly
from trispike.datasets.signals.one_table import one_table
from trispike.datasets.signals.recording import FILL_GAPS, Recording, filled
from trispike.model.design.keys import SignalSection
from trispike.support.errors import InputError
from trispike.support.tables.numbers import MISSING, is_text
from trispike.support.tables.rows import WORKBOOK_SUFFIXES
from trispike.support.tables.table import Column, Table

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES}
LABEL_NAME = re.compile(
    r"(labels?|class|activity|gesture|target|category|annotation)(id|name|label)?"
)
# These hold numbers, but no readings.
IDENTITY_NAME = re.compile(
    r"(subject|user|person|participant|patient|session|trial|recording|repetition|device)(id|no)?"
)
GAP_INTERVALS = 2.5  # so many usual intervals between two rows are a gap, and no jitter
MOST_FILLED_SHARE = 0.5  # of a recording's rows may be added to fill its gaps
MOST_FALLING_SHARE = 0.1  # of a clock's steps may go back, as when a counter wraps around
MOST_LEADING_CLOCKS = 2  # a count of the rows, and the time

log = logging.getLogger(__name__)


def read_signal_tables(files: Mapping[Path, str], signal: SignalSection) -> dict[Path, Recording]:
    """`files` gives each one's class, which a label column overrides, or else `NO_LABEL`."""
    tables = [one_table(path) for path in files]
    # One file's first channel may happen to rise evenly, but not that of most.
    leading = np.quantile([_leading_clocks(table) for table in tables], 0.5, method="lower")
    recordings = {}
    unused: set[str] = set()
    for (path, label), table in zip(files.items(), tables, strict=True):
        clocks = [
            column
            for place, column in enumerate(table.columns)
            if is_named_clock(column) or (place < leading and _may_be_clock(column))
        ]
        label_column = _label_column(table, clocks, signal, is_needed=label == NO_LABEL)
        no_channels = [*clocks, label_column] if label_column else clocks
        channels = _channels(table, no_channels, signal)
        clocks = [column for column in clocks if column not in channels]
        used = [*channels, *clocks, label_column]
        unused |= {str(column) for column in table.columns if column not in used}
        labels = _labels(label_column) if label_column else label
        recordings[path] = _recording(table, channels, clocks, labels, signal)
    _check_spellings(recordings)
    if unused and not signal.columns:
        log.info("Taken for no channel: %s. signal.columns picks them.", ", ".join(sorted(unused)))
    return recordings


def _check_spellings(recordings: Mapping[Path, Recording]) -> None:
    """Refuses "Walk" beside "walk", which would be two classes. Single letters may so differ."""
    spellings: dict[str, str] = {}
    for recording in recordings.values():
        if isinstance(recording.label, str):
            continue
        for label in np.unique(recording.label).tolist():
            plain = label.casefold().rstrip(".") if len(label) > 1 else label
            if spellings.setdefault(plain, label) != label:
                raise InputError(
                    f"{recording.origin} has the label {label!r}, and {spellings[plain]!r} occurs "
                    "too; spell them alike, or tell them further apart"
                )


def _leading_clocks(table: Table) -> int:
    """How many of the table's first columns look like clocks."""
    candidates = table.columns[: min(MOST_LEADING_CLOCKS, len(table.columns) - 1)]
    has_time = any(column.heading.role == "time" for column in table.columns)
    is_clock = [
        is_named_clock(column) or (runs_evenly(column) and not (has_time and column.heading.text))
        for column in candidates
    ]
    return [*is_clock, False].index(False)


def _may_be_clock(column: Column) -> bool:
    """False for the channel that stands first in a file which lacks the others' time column."""
    return column.numeric and bool(np.mean(np.diff(column.values) < 0) < MOST_FALLING_SHARE)


def _label_column(
    table: Table, clocks: Sequence[Column], signal: SignalSection, is_needed: bool
) -> Column | None:
    if signal.label_column:
        return _named(table, signal.label_column, "signal.label_column")
    found = [column for column in table.columns if LABEL_NAME.fullmatch(column.heading.name)]
    if signal.columns:
        picked = [_named(table, name, "signal.columns") for name in signal.columns]
        found = [column for column in found if column not in picked]
    if not found and is_needed:
        found = [column for column in table.columns if not column.numeric and column not in clocks]
    if len(found) > 1:
        raise InputError(
            f"{table}: both {found[0]} and {found[1]} could hold the labels; name one as "
            "signal.label_column"
        )
    return found[0] if found else None


def _channels(table: Table, others: Sequence[Column], signal: SignalSection) -> list[Column]:
    if signal.columns:
        channels = [_named(table, name, "signal.columns") for name in signal.columns]
    else:
        channels = [
            column
            for column in table.columns
            if column.numeric
            and column not in others
            and not IDENTITY_NAME.fullmatch(column.heading.name)
            and not LABEL_NAME.fullmatch(column.heading.name)
        ]
    if not channels:
        raise InputError(f"{table} has no column of readings; name them in signal.columns")
    for column in channels:
        if not column.numeric:
            raise InputError(f"{table}: line {table.lines[0]}: {column} holds text, not readings")
    return channels


def _named(table: Table, name: str, key: str) -> Column:
    """The column with this heading or number, which the design gives as `key`."""
    wanted = name.strip().casefold()
    by_heading = [
        column
        for column in table.columns
        if wanted in (column.heading.text.casefold(), column.heading.name)
    ]
    found = by_heading or [column for column in table.columns if str(column.number) == wanted]
    if not found:
        known = ", ".join(map(str, table.columns))
        raise InputError(f"{table} has no column {name!r}, which {key} names; it has {known}")
    return found[0]


def _labels(column: Column) -> NDArray[np.str_]:
    """An empty cell or -1 is no label."""
    distinct, places = np.unique(column.values, return_inverse=True)
    names = [
        f"{value:.15g}" if column.numeric else normalize("NFKC", value)
        for value in distinct.tolist()
    ]
    is_missing = [
        name == "-1" or (MISSING.fullmatch(name) and name.lower() != "none") for name in names
    ]
    return np.where(np.array(is_missing, bool), NO_LABEL, names)[places]


def _recording(
    table: Table,
    channels: Sequence[Column],
    clocks: Sequence[Column],
    label: str | NDArray[np.str_],
    signal: SignalSection,
) -> Recording:
    values = np.column_stack([column.values for column in channels])
    is_missing = ~np.isfinite(values)
    if is_missing.any() and (signal.gaps == "refuse" or is_missing.all(axis=0).any()):
        row, channel = np.argwhere(is_missing)[0]
        raise InputError(
            f"{table}: line {table.lines[row]}: {channels[channel]} has no reading; mend the file, "
            + FILL_GAPS
        )
    headings = tuple(column.heading.text for column in channels)
    layout = Layout(headings if any(map(is_text, headings)) else ())
    name = f"{table.path.parent.name}/{table.path.name}"
    recording = Recording(values, label, str(table.path), name, layout)
    readable = [clock for clock in map(clock_of, clocks) if clock]
    if readable:
        clock = next((clock for clock in readable if clock.tick_s), readable[0])
        recording = _timed(recording, clock, table.lines, signal)
    if np.isfinite(recording.values).all():
        return recording
    return recording._replace(values=filled(recording.values))


def _timed(
    recording: Recording, clock: Clock, lines: np.ndarray, signal: SignalSection
) -> Recording:
    """Puts the oldest row first, finds the period, and adds rows of NaN where the clock skips."""
    is_untimed = ~np.isfinite(clock.ticks)
    if is_untimed.any() and signal.gaps == "refuse":
        raise InputError(
            f"{recording.origin}: line {lines[is_untimed.argmax()]} has no time; mend the row or "
            f"take it out, {FILL_GAPS}"
        )
    ticks = filled(clock.ticks[:, None])[:, 0]
    rows = np.arange(len(lines))
    if (np.diff(ticks) <= 0).all() and ticks[-1] < ticks[0]:  # the newest first
        ticks, rows, lines = ticks[::-1], rows[::-1], lines[::-1]
    intervals = np.diff(ticks)
    if not intervals.any():
        return recording
    if intervals.min() < 0:
        if clock.tick_s is None:  # a counter that wraps around
            return recording
        raise InputError(
            f"{recording.origin}: line {lines[intervals.argmin() + 1]}: the time goes back; sort "
            "the rows, or give each recording its own file"
        )
    usual = np.median(intervals[intervals > 0])
    is_gap = intervals > GAP_INTERVALS * usual
    period = float(intervals[~is_gap].mean())
    skipped = np.where(is_gap, np.rint(intervals / period) - 1, 0)
    if is_gap.any() and (signal.gaps == "refuse" or skipped.sum() > MOST_FILLED_SHARE * len(rows)):
        at = int(skipped.argmax())
        way_out = FILL_GAPS if signal.gaps == "refuse" else "as that is too many to fill in"
        raise InputError(
            f"{recording.origin}: line {lines[at + 1]}: there is a gap in time, of about "
            f"{skipped[at]:,.0f} readings; split the file there, {way_out}"
        )
    # The row before a gap is repeated across it, for its label. The repeats have no readings.
    repeats = np.append(skipped, 0).astype(np.int64) + 1
    rows = np.repeat(rows, repeats)
    values = recording.values[rows]
    values[1:][np.diff(rows) == 0] = np.nan
    is_clock_coarse = intervals.min() == 0
    return recording._replace(
        values=values,
        label=recording.label if isinstance(recording.label, str) else recording.label[rows],
        layout=recording.layout._replace(period_s=period * clock.tick_s if clock.tick_s else None),
        period_doubt=float(2 * usual / (ticks[-1] - ticks[0])) if is_clock_coarse else 0,
    )
