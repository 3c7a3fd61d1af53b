"""What the readers of tables of cells and of lists of steps share. Such tables drive devices.

`fit` may pass over a row or a cell that it cannot read. Here each one is understood or refused,
so these readers start from the file's rows, before any is dropped.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from trispike.support.errors import InputError
from trispike.support.tables.headers import Heading, Unit, read_heading, read_unit
from trispike.support.tables.numbers import Row, decimal_mark, is_number, to_numbers
from trispike.support.tables.rows import read_sheets

Entry = tuple[int, str]
"""A line number and one cell of that line."""

QUANTITY = re.compile(r"([-+\u2212]?[\d.,]+(?:[eE][-+\u2212]?\d+)?)\s*([^\d.,].{0,20})?")
BRACKETS = re.compile(r"[(\[{]([^)\]}]*)[)\]}]")
NO_UNIT = re.compile(
    r"|-|1|a\.? ?u\.?|norm\w*\.?|(0|off|no) ?(/|-|\.\.+|to|or) ?(1|on|yes)|on/off|yes/no|1/[02]",
    re.I,
)
COMMENT_MARKS = ("#", "%", "//")
SPREADSHEET_ERROR = re.compile(r"#[^\s\d+-][^\sa-z]*")  # #REF!, #NV, #####, in any language
NOTE_NAMES = re.compile(r"notes?|comments?|remarks?|description|label|name|purpose")
COUNTER_NAMES = re.compile(r"|unnamed0|n|no|nr|number|index|idx|line|steps?(no|nr|number)?")


@dataclass(frozen=True)
class Grid:
    rows: list[Row]
    """The lines that are no comments."""
    comments: list[Row]
    has_semicolons: bool

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, where the numbers show which it is."""
        rows = (cells for _, cells in self.rows if any(map(is_quantity, cells)))
        distinct = dict.fromkeys(cell for cells in rows for cell in cells)
        numbers = [match[1] for match in map(QUANTITY.fullmatch, distinct) if match]
        if self.has_semicolons and any("," in number for number in numbers):
            return decimal_mark(numbers) or ","
        return decimal_mark(numbers)

    def quantities(
        self, entries: Sequence[Entry], what: str, expected: str
    ) -> tuple[np.ndarray, list[Unit | None]]:
        """Each cell's number, and the unit that the cell itself adds, as in "-5 V"."""
        lines, numbers, units = [], [], []
        for line, text in entries:
            match = QUANTITY.fullmatch(text)
            if not (match and is_quantity(text)):
                raise InputError(f"line {line}: {what} is {text[:40]!r}; write a number there")
            lines.append(line)
            numbers.append(match[1])
            units.append(_unit(match[2], expected) if match[2] else None)
        values = to_numbers(numbers, lines, self.mark)
        for line, text in (entries[place] for place in np.flatnonzero(np.isnan(values))):
            raise InputError(f"line {line}: {what} is {text[:40]!r}, a meter's overflow")
        return values, units


@contextmanager
def opened_grid(path: Path) -> Iterator[Grid]:
    """An InputError within the block gets the file's name."""
    try:
        sheets = read_sheets(path)
        if len(sheets) > 1:
            raise InputError(f"holds {len(sheets)} tables; keep one")
        rows = sheets[0].rows
        if not rows:
            raise InputError("is empty, or holds no table of numbers")
        yield Grid(
            [row for row in rows if not is_comment(row[1])],
            [row for row in rows if is_comment(row[1])],
            sheets[0].semicolons,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_comment(cells: list[str]) -> bool:
    first = cells[0]
    if not first.startswith(COMMENT_MARKS):
        return False
    is_rule = set("".join(cells)) == {"#"} and len(list(filter(None, cells))) == 1
    return is_rule or not SPREADSHEET_ERROR.fullmatch(first)


def uncommented(cells: list[str]) -> list[str]:
    """A line without its comment mark. NumPy writes one before a header."""
    first = cells[0].lstrip("#%/ ")
    return [first, *cells[1:]] if first else cells[1:]


@lru_cache(maxsize=1024)
def is_quantity(cell: str) -> bool:
    match = QUANTITY.fullmatch(cell)
    return bool(match and is_number(match[1]) and (not match[2] or _unit(match[2], None)))


@lru_cache(maxsize=64)
def _unit(text: str, expected: str | None) -> Unit | None:
    return read_unit(text, expected)


def is_unit_row(cells: list[str]) -> bool:
    plain = [cell.strip("()[]") for cell in cells]
    has_unit = any(read_unit(cell) for cell in plain)
    return has_unit and all(read_unit(cell) or NO_UNIT.fullmatch(cell) for cell in plain)


def with_units(header: list[str], units: list[str]) -> list[str]:
    """A header, joined with the row of units below it."""
    bare = [unit.strip("()[]") for unit in units] + [""] * len(header)
    return [f"{name} ({unit})" if unit else name for name, unit in zip(header, bare, strict=False)]


def strict_heading(text: str) -> Heading:
    """Whatever stands in brackets could scale the column, so it must be understood."""
    inside = [word.strip() for word in BRACKETS.findall(text)]
    units = {word for word in inside if not NO_UNIT.fullmatch(word)}
    if len(units) > 1 or not all(map(read_unit, units)):
        raise InputError(
            f"the unit of {text[:60]!r} is not understood; give one such as ms, V, uS or nA"
        )
    return read_heading(text)


def is_aside(heading: Heading, entries: Sequence[Entry]) -> bool:
    """Whether a column holds notes, or only counts the lines. No other may be passed over."""
    texts = [text for _, text in entries]
    if NOTE_NAMES.fullmatch(heading.name):
        return True
    if not heading.text and all(is_comment([text]) for text in texts if text):
        return True
    if heading.unit or not COUNTER_NAMES.fullmatch(heading.name):
        return False
    numbers = [int(text) for text in texts if re.fullmatch(r"\d{1,9}", text)]
    rises = len(numbers) == len(texts) and bool(np.all(np.diff(numbers) > 0))
    return rises and numbers[0] <= 1


def columns_under(header: list[str], body: Sequence[Row]) -> list[tuple[str, list[Entry]]]:
    """Each column that has a heading or any content."""
    width = max(len(header), *(len(cells) for _, cells in body))
    columns = []
    for place in range(width):
        name = header[place] if place < len(header) else ""
        entries = [(line, cells[place] if place < len(cells) else "") for line, cells in body]
        if name or any(text for _, text in entries):
            columns.append((name, entries))
    return columns


def text_of(cells: list[str]) -> str:
    """A title or a comment as one line, however the separator has cut it."""
    return unicodedata.normalize("NFKC", " ".join(filter(None, cells)))[:500].lstrip("#%/ ")
