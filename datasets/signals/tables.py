"""A logger's or a spreadsheet's table as a recording: a row a reading, a column a channel."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trispike.datasets.images import NO_LABEL, Layout
from trispike.datasets.signals.clocks import Clock, clock_of, is_named_clock, runs_evenly
from trispike.datasets.signals.recording import FILL_GAPS, Recording, filled
from trispike.model.design.keys import SignalSection
from trispike.support.errors import InputError
from trispike.support.tables.blocks import SUMMARY
from trispike.support.tables.numbers import MISSING, is_number, is_text, to_numbers
from trispike.support.tables.plain import plain_table
from trispike.support.tables.rows import WORKBOOK_SUFFIXES
from trispike.support.tables.table import Column, Table, read_tables

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES}
LABEL_NAME = re.compile(
    r"(labels?|class|activity|gesture|target|category|annotation)(id|name|label)?"
)
# These hold numbers, but no readings.
IDENTITY_NAME = re.compile(
    r"(subject|user|person|participant|patient|session|trial|recording|repetition|device)(id|no)?"
)
GAP_INTERVALS = 2.5  # a logger's jitter stays below this
MOST_FILLED_SHARE = 0.5
MOST_LEADING_CLOCKS = 2  # a count of the rows, and the time

log = logging.getLogger(__name__)


def read_signal_tables(files: Mapping[Path, str], signal: SignalSection) -> dict[Path, Recording]:
    """`files` gives each one's class, which a label column overrides, or else `NO_LABEL`."""
    tables = [_table(path) for path in files]
    # One file's first channel may happen to rise evenly, but not that of most.
    leading = np.quantile([_leading_clocks(table) for table in tables], 0.5, method="lower")
    recordings, unused = {}, set[str]()
    for (path, label), table in zip(files.items(), tables, strict=True):
        clocks = [
            column
            for place, column in enumerate(table.columns)
            if is_named_clock(column) or (place < leading and _may_be_clock(column))
        ]
        labels = _label_column(table, clocks, signal, is_needed=label == NO_LABEL)
        channels = _channels(table, [*clocks, *filter(None, [labels])], signal)
        clocks = [column for column in clocks if column not in channels]
        used = [*channels, *clocks, labels]
        unused |= {str(column) for column in table.columns if column not in used}
        recordings[path] = _recording(
            table, channels, clocks, _labels(labels) if labels else label, signal
        )
    if unused and not signal.columns:
        log.info("Taken for no channel: %s. signal.columns picks them.", ", ".join(sorted(unused)))
    return recordings


def _table(path: Path) -> Table:
    table = plain_table(path)
    if table is None:
        table, *others = read_tables(path)
        if others:
            raise InputError(
                f"{path} holds another table ({others[0].part}, from line {others[0].lines[0]}); "
                "give each recording its own file"
            )
        _check_no_row_is_lost(table)
        table = replace(table, columns=[_numeric_if_it_can(table, c) for c in table.columns])
    if len(table.lines) < 2:
        raise InputError(
            f"{path} has one row of numbers; a recording has a row for each reading, and a column "
            "for each channel"
        )
    return _without_numbered_header(table)


def _check_no_row_is_lost(table: Table) -> None:
    """A row with a word in it can pass for a header or a footer, at either end of a table."""
    numeric = [column for column in table.columns if column.numeric]
    headings = [column.heading.text for column in numeric]
    is_reading_above = bool(table.titles) and all(map(is_number, table.titles[-1].split()))
    if is_reading_above or any(is_number(text) and not text.isdigit() for text in headings):
        word = next(filter(is_text, headings), None)
        if word:
            raise InputError(f"{table}: line {table.lines[0] - 1}: {word[:40]!r} is not a number")
    for line, text in table.footer:
        cells = text.split()
        words = [cell for cell in cells if is_text(cell)]
        is_like_a_row = len(cells) == len(table.columns) and len(words) < len(cells) / 2
        if is_like_a_row and words and not SUMMARY.match(text):
            raise InputError(f"{table}: line {line}: {words[0][:40]!r} is not a number")


def _numeric_if_it_can(table: Table, column: Column) -> Column:
    """Headings such as "phase" make a lab's column text, whatever it holds."""
    cells = column.values[:: max(len(column.values) // 200, 1)].tolist()
    if column.numeric or sum(map(is_number, cells)) <= len(cells) / 2:
        return column
    try:
        return replace(column, values=to_numbers(column.values.tolist(), table.lines.tolist(), "."))
    except InputError as error:
        raise InputError(f"{table}: {error}") from None


def _without_numbered_header(table: Table) -> Table:
    """pandas heads nameless columns 0, 1, 2 and so on, and its index with nothing."""
    if any(column.heading.text or not column.numeric for column in table.columns):
        return table
    first = np.array([column.values[0] for column in table.columns])
    numbers = first[1:] if np.isnan(first[0]) else first
    is_header = len(first) > 1 and np.array_equal(numbers, np.arange(len(numbers)))
    return table.where(np.arange(len(table.lines)) > 0) if is_header else table


def _leading_clocks(table: Table) -> int:
    candidates = table.columns[: min(MOST_LEADING_CLOCKS, len(table.columns) - 1)]
    has_time = any(column.heading.role == "time" for column in table.columns)
    is_clock = [
        is_named_clock(column) or (runs_evenly(column) and not (has_time and column.heading.text))
        for column in candidates
    ]
    return [*is_clock, False].index(False)


def _may_be_clock(column: Column) -> bool:
    """In a file that lacks the time column of the others, this is a channel."""
    return column.numeric and bool(np.mean(np.diff(column.values) < 0) < 0.1)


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
    wanted = name.strip().casefold()
    by_heading = [c for c in table.columns if wanted in (c.heading.text.casefold(), c.heading.name)]
    found = by_heading or [column for column in table.columns if str(column.number) == wanted]
    if not found:
        known = ", ".join(map(str, table.columns))
        raise InputError(f"{table} has no column {name!r}, which {key} names; it has {known}")
    return found[0]


def _labels(column: Column) -> NDArray[np.str_]:
    """An empty cell or -1 is no label."""
    distinct, places = np.unique(column.values, return_inverse=True)
    names = [f"{value:.15g}" if column.numeric else value for value in distinct.tolist()]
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
    """In the order of time and with its period. Rows that the clock skipped become NaN."""
    ticks, rows = filled(clock.ticks[:, None])[:, 0], np.arange(len(lines))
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
    repeats = np.append(skipped, 0).astype(np.int64) + 1
    rows = np.repeat(rows, repeats)
    values = recording.values[rows]
    values[1:][np.diff(rows) == 0] = np.nan
    return recording._replace(
        values=values,
        label=recording.label if isinstance(recording.label, str) else recording.label[rows],
        layout=recording.layout._replace(period_s=period * clock.tick_s if clock.tick_s else None),
        period_doubt=0 if intervals.min() > 0 else float(2 * usual / (ticks[-1] - ticks[0])),
    )
