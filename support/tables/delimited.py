"""Text as rows of cells, with whichever separator it turns out to have."""

import csv
import re
from itertools import compress, pairwise

from trispike.support.errors import InputError
from trispike.support.tables.easyexpert import easyexpert_blocks, is_easyexpert
from trispike.support.tables.numbers import is_number
from trispike.support.tables.sheet import MAX_COLUMNS, Sheet, numbered_rows, require_size

MAX_LINE_LENGTH = 40 * MAX_COLUMNS
SEPARATORS = "\t;|, "  # in order of preference; the space stands for any run of spaces
NO_SEPARATOR = "\x1f"  # occurs in no table, so that each line stays one cell
# The separator is told from about so many lines, or fewer if they hold more characters than this.
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 400_000
LAST_LINES = 20  # in which a file with one column of numbers may still show its separator
MOST_LINES_IN_A_ROW = 10
LIKE_READINGS = re.compile(r"\d[,;\t|]|\d +[-+.]?\d")


def text_sheets(text: str) -> list[Sheet]:
    """One sheet, or one for each record of an EasyEXPERT export."""
    require_size(text.count("\n"), 1)
    text = text.rstrip("\0\x1a")  # Some loggers pad a file or its fields with these.
    if text.count("\0") > len(text) / 3:
        raise InputError("not text, or UTF-16 without its byte-order mark; save it as UTF-8")
    lines = text.replace("\0", "").split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"has a line past the limit of {MAX_LINE_LENGTH:,} characters")
    if '"' in text:
        lines = _without_quoted_breaks(lines)
    separator = _separator(lines)
    if separator == " ":
        require_size(sum(len(line.split()) for line in lines), 1)
        lines = _spaces_to_tabs(lines)
        separator = "\t"
    require_size(sum(line.count(separator) + 1 for line in lines), 1)
    rows = numbered_rows(
        _quoted_cells(line, separator) if '"' in line else line.split(separator) for line in lines
    )
    if not is_easyexpert(rows):
        return [Sheet("", rows, semicolons=separator == ";")]
    records = easyexpert_blocks(rows)
    if len(records) == 1:
        return [Sheet("", records[0])]
    return [Sheet(f"record {number}", record) for number, record in enumerate(records, 1)]


def _quoted_cells(line: str, separator: str) -> list[str]:
    """It takes one line at a time, so that a stray quote in a title cannot swallow the table."""
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _without_quoted_breaks(lines: list[str]) -> list[str]:
    """Turns a line break within a quoted cell into a space. Every row keeps its line number."""
    lines = list(lines)
    with_odd_quote = [index for index, line in enumerate(lines) if line.count('"') % 2]
    last_joined = -1
    for first, last in pairwise(with_odd_quote):
        if first == last_joined or last - first >= MOST_LINES_IN_A_ROW:
            continue
        row_lines = lines[first : last + 1]
        if _is_one_row("\n".join(row_lines)):
            lines[first : last + 1] = [" ".join(row_lines)] + [""] * (last - first)
            last_joined = last
    return lines


def _is_one_row(text: str) -> bool:
    """Whether each line break lies in a quoted cell, and not between stray quotes or dittos."""
    pieces = text.split('"')
    for before, quoted, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        is_whole_cell = before[-1:] in SEPARATORS and after[:1] in SEPARATORS
        if "\n" in quoted and (not is_whole_cell or LIKE_READINGS.search(quoted)):
            return False
    return True


def _spaces_to_tabs(lines: list[str]) -> list[str]:
    """A unit in brackets belongs to the name before it, and aligned names may hold spaces."""
    rows = [re.split(r"\s+(?![\s(\[])", line.strip()) for line in lines]
    width = next((len(row) for row in reversed(rows) if is_number(row[-1])), 0)
    for index, row in enumerate(rows):
        if len(row) > width:
            aligned_names = re.split(r"\s{2,}", lines[index].strip())
            if len(aligned_names) == width:
                rows[index] = aligned_names
    return ["\t".join(row) for row in rows]


def _separator(lines: list[str]) -> str:
    """The separator that turns the most characters into numbers."""
    filled = [line for line in lines if line.strip(SEPARATORS)]
    every = max(len(filled) // SAMPLE_LINES, sum(map(len, filled)) // SAMPLE_CHARACTERS, 1)
    sample = [line for line in filled[::every] if re.search(r"\d", line)]

    def characters_in_numbers(separator: str) -> int:
        cells = (cell for line in sample for cell in _quoted_cells(line.strip(), separator))
        # A comma may also be a decimal mark, so it gets no credit for the extra numbers it makes.
        return sum(
            len(cell.strip(' "').replace(",", "")) for cell in cells if is_number(cell.strip())
        )

    best = max(SEPARATORS, key=characters_in_numbers)
    is_in_data = any(best in line.strip() for line in sample if re.search(r"\d\W*$", line))
    if is_in_data and characters_in_numbers(best) > characters_in_numbers(NO_SEPARATOR):
        return best
    return _separator_of_single_numbers(filled)


def _separator_of_single_numbers(lines: list[str]) -> str:
    """For lines that each read as one number. But 1,5 may be two, and only a header can tell."""
    is_numeric = [is_number(line.strip(' "\t;')) for line in lines]
    if not any("," in line and '"' not in line for line in compress(lines, is_numeric)):
        ending = "".join(lines[-LAST_LINES:])
        return next((mark for mark in "\t;" if mark in ending), ",")
    first = is_numeric.index(True)
    if first == 0:
        raise InputError(
            f"{lines[0].strip()!r} may be two columns or one number with a decimal comma; "
            "add a header line"
        )
    header = lines[first - 1]
    return "," if "," in header and ";" not in lines[first] else ";"
