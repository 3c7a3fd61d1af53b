"""Where a sheet's tables end: at a footer of settings or results, or at another table's header."""

import re
from collections import Counter
from itertools import pairwise

from trispike.support.tables.numbers import Row, is_number, is_text

MIN_DATA_ROWS = 3
"""So many rows of numbers, one after another, are readings and no settings."""
MIN_TABLE_ROWS = 5
"""A smaller table below the readings holds results."""
MAX_FOOTER_ROWS = 2000
ROWS_BELOW_HEADER = 8
"""A header's readings must show within so many rows."""
SUMMARY = re.compile(
    r"(mean|average|avg|median|std|stdev|sd|standard|min|max|sum|total|count)", re.I
)


def is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "%", "//")) and is_text(cells[0])


def stacked_tables(rows: list[Row]) -> list[list[Row]]:
    """Splits the rows into the tables that stand one below the other.

    A new table has a header that differs from the last table's, with readings above and below it.
    It begins with the titles right above that header.
    """
    worded = [index for index, (_, cells) in enumerate(rows) if not _has_number(cells)]
    starts = [0]
    headers_seen: set[tuple[str, ...]] = set()
    title_start = 0
    follows_table = False
    for before, index, after in zip([-1, *worded], worded, [*worded[1:], len(rows)], strict=False):
        cells = rows[index][1]
        if index > before + 1:  # rows with numbers lie between this row and the last worded one
            title_start = index
            follows_table |= _are_readings(rows[before + 1 : index])
        is_header = sum(map(is_text, cells)) > 1 and not is_comment(cells)
        if follows_table and is_header and headers_seen and tuple(cells) not in headers_seen:
            below = rows[index + 1 : index + 1 + ROWS_BELOW_HEADER]
            heads_a_single_row = after == index + 2  # as the names of some results do
            with_numbers = [row for row in below if _has_number(row[1])]
            if _are_readings(with_numbers) and not heads_a_single_row:
                starts.append(title_start)
                headers_seen = set()
                follows_table = False
        if is_header:
            headers_seen.add(tuple(cells))
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def footer_start(rows: list[Row]) -> int:
    """The index of the first row below the readings."""
    tail = rows[-MAX_FOOTER_ROWS:]
    labels = [_label(cells) for _, cells in tail]
    # Names of cells, dates and the like repeat, or differ only in their digits.
    counts = Counter(_stem(label) for label in labels)
    is_reading = [
        _has_number(cells) and not is_comment(cells) and not _is_setting(label, counts)
        for (_, cells), label in zip(tail, labels, strict=True)
    ]
    end = _end_of_last_run(is_reading, MIN_TABLE_ROWS)
    if end is None:
        end = _end_of_last_run(is_reading, MIN_DATA_ROWS)
    if end is None:
        return len(rows)
    # A few more readings may follow a remark or a failed one, but not the header of some results.
    for index in range(end, len(tail)):
        cells = tail[index][1]
        if is_reading[index]:
            end = index + 1
        elif not is_comment(cells) and (sum(map(is_text, cells)) > 1 or _has_number(cells)):
            break
    footer = tail[end:]
    if footer and _has_number(footer[0][1]) and not _names_a_result(labels[end]):
        # This may be a reading with a word in place of a number, which must not be dropped.
        is_amid_readings = any(is_reading[end:])
        follows_directly = footer[0][0] <= tail[end - 1][0] + 1
        if is_amid_readings or (len(footer) == 1 and follows_directly):
            return len(rows)
    return len(rows) - len(footer)


def _has_number(cells: list[str]) -> bool:
    # The first test is only a quick way to the usual answer.
    return cells[0].replace(".", "", 1).isdecimal() or any(map(is_number, cells))


def _are_readings(rows: list[Row]) -> bool:
    labels = [_label(cells) for _, cells in rows[-2 * MIN_TABLE_ROWS :]]
    counts = Counter(map(_stem, labels))
    return sum(not _is_setting(label, counts) for label in labels) >= MIN_TABLE_ROWS


def _label(cells: list[str]) -> str:
    """The word with which a row begins; empty if it begins with a number."""
    first = next(filter(None, cells), "")
    return first if is_text(first) else ""


def _stem(label: str) -> str:
    """Without digits and single letters, so that "cell 1" and "cell B" are alike."""
    return re.sub(r"\d|\b[a-z]\b", "", label.lower()) if label else ""


def _names_a_result(label: str) -> bool:
    """As "slope =", "Vth:" and "Mean" do."""
    return bool(re.search(r"=|:$", label) or SUMMARY.match(label))


def _is_setting(label: str, counts: Counter[str]) -> bool:
    """A setting's name stands only once or twice, whereas the labels of readings repeat."""
    is_word = bool(re.search(r"[^\W\d]", _stem(label)))
    return "=" in label or (is_word and counts[_stem(label)] < MIN_DATA_ROWS)


def _end_of_last_run(marked: list[bool], length: int) -> int | None:
    """The index after the last `length` consecutive items that are all true."""
    ends = range(len(marked), length - 1, -1)
    return next((end for end in ends if all(marked[end - length : end])), None)
