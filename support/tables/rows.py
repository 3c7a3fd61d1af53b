"""A measurement file as rows of text: delimited text, a workbook or an EasyEXPERT export."""

import csv
import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook

from trispike.support.errors import InputError, suggest
from trispike.support.tables.blocks import MIN_DATA_ROWS
from trispike.support.tables.easyexpert import easyexpert_blocks, is_easyexpert
from trispike.support.tables.numbers import Row, is_number
from trispike.support.tables.percent_cells import Factors, percent_cells
from trispike.support.text import read_text

MAX_FILE_BYTES = 64 << 20
MAX_CELLS = 5_000_000
MAX_COLUMNS = 5_000
MAX_LINE_LENGTH = 40 * MAX_COLUMNS
MAX_UNPACKED_BYTES = 80 * MAX_CELLS
FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^>]{0,200}(?<!/)>')
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SAMPLE_LENGTH = 400_000  # characters, from which the separator is told
NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Sheet:
    """One table's rows, without the empty ones. `part` tells it from others of the same file."""

    part: str
    rows: list[Row]
    semicolons: bool = False
    """They separate the columns where the comma marks decimals."""
    hides_percent: bool = False
    """Whether a cell shown as 60% may have been read as 0.6."""


def read_sheets(path: Path, sheet: str | None = None, encoding: str | None = None) -> list[Sheet]:
    """The messages leave naming the file to the caller."""
    try:
        if not path.is_file():
            raise InputError("a folder, not a file" if path.is_dir() else "no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _workbook_sheets(path, sheet)
        return _text_sheets(read_text(path, encoding))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    except (
        CalamineError,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ParseError,
    ) as error:
        raise InputError(f"not a readable table: {error!s:.200}") from None


def _workbook_sheets(path: Path, wanted: str | None) -> list[Sheet]:
    sheets = []
    if zipfile.is_zipfile(path):
        _require_unpacked_size(path)
    with CalamineWorkbook.from_path(path) as book:
        names = [n for n in book.sheet_names if wanted is None or n.lower() == wanted.lower()]
        if wanted is not None and not names:
            raise InputError(f"no sheet named {wanted}; {suggest(wanted, book.sheet_names)}")
        texts = {}
        for name in names:
            page = book.get_sheet_by_name(name, load_merged_cells=False)
            require_size(page.total_height, page.total_width)
            texts[name] = [
                list(map(_as_text, row)) for row in page.to_python(skip_empty_area=False)
            ]
    percents = percent_cells(path)
    for name, cells in texts.items():
        _show_percent(cells, (percents or {}).get(name, {}))
        sheets.append(Sheet(f"sheet {name}", _numbered(cells), hides_percent=percents is None))
    if len(sheets) == 1:
        return sheets if wanted else [replace(sheets[0], part="")]
    # Notes and instruments' settings often fill the other sheets.
    data = [sheet for sheet in sheets if _mostly_numbers(sheet.rows)]
    return data if len(data) > 1 else [replace(data[0], part="") if data else Sheet("", [])]


def _show_percent(cells: list[list[str]], factors: Factors) -> None:
    for (row, column), factor in factors.items():
        if row < len(cells) and column < len(cells[row]) and is_number(cells[row][column]):
            cells[row][column] = f"{float(cells[row][column]) * factor:.14e}%"


def _require_unpacked_size(path: Path) -> None:
    """Calamine takes memory for a sheet's whole rectangle, so one stray cell could use it all."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            letters, rows = {b"A"}, 0
            for cell in FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                rows = max(rows, int(cell[2]))
            last = max(letters, key=lambda letter: (len(letter), letter))
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            require_size(rows * columns // 4, 1)  # leniently: this sheet may not be the one read


def _as_text(cell: object) -> str:
    # The exponent keeps a number such as 1.234 from ever being taken for thousands.
    if isinstance(cell, float) and not cell.is_integer():
        return f"{cell:.17e}"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _mostly_numbers(rows: list[Row]) -> bool:
    shares = ([is_number(cell) for cell in cells if cell] for _, cells in rows[:500])
    return sum(sum(share) > len(share) / 2 for share in shares) >= max(
        MIN_DATA_ROWS, min(len(rows), 500) / 4
    )


def _text_sheets(text: str) -> list[Sheet]:
    require_size(text.count("\n"), 1)
    text = text.rstrip("\0\x1a")  # Some loggers pad a file or its fields with these.
    if text.count("\0") > len(text) / 3:
        raise InputError("not text, or UTF-16 without its byte-order mark; save it as UTF-8")
    text = text.replace("\0", "")
    lines = text.split("\n")
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"has a line past the limit of {MAX_LINE_LENGTH:,} characters")
    separator = _separator(lines)
    if separator == " ":
        require_size(sum(len(line.split()) for line in lines), 1)
        lines, separator = _spaces_to_tabs(lines), "\t"
    require_size(sum(line.count(separator) + 1 for line in lines), 1)
    # Line by line, so that a stray quote in a title cannot swallow the table.
    rows = _numbered(
        next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if '"' in line
        else line.split(separator)
        for line in lines
    )
    if not is_easyexpert(rows):
        return [Sheet("", rows, separator == ";")]
    blocks = easyexpert_blocks(rows)
    return [Sheet(f"record {n}" if len(blocks) > 1 else "", b) for n, b in enumerate(blocks, 1)]


def _spaces_to_tabs(lines: list[str]) -> list[str]:
    """A unit in brackets belongs to the name before it, and aligned names may hold spaces."""
    rows = [re.split(r"\s+(?![\s(\[])", line.strip()) for line in lines]
    width = next((len(row) for row in reversed(rows) if is_number(row[-1])), 0)
    for index, row in enumerate(rows):
        if len(row) > width and len(names := re.split(r"\s{2,}", lines[index].strip())) == width:
            rows[index] = names
    return ["\t".join(row) for row in rows]


def _separator(lines: list[str]) -> str:
    """The one that leaves the least of the numeric lines as text. A space stands for any run."""
    filled = [line for line in lines if line.strip(" \t,;|")]
    every = max(len(filled) // 200, sum(map(len, filled)) // SAMPLE_LENGTH, 1)
    sample = [line for line in filled[::every] if re.search(r"\d", line)]

    def score(separator: str) -> int:
        reader = (
            next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
            for line in sample
        )
        # A comma may also be a decimal mark, so it gets no credit for the extra numbers it makes.
        return sum(
            len(cell.strip(' "').replace(",", ""))
            for row in reader
            for cell in row
            if is_number(cell.strip())
        )

    best = max("\t;|, ", key=score)
    in_data = any(best in line.strip() for line in sample if re.search(r"\d\W*$", line))
    return best if in_data and score(best) > score(NO_SEPARATOR) else _single_or_comma(filled)


def _single_or_comma(lines: list[str]) -> str:
    """Lines such as 1,5 are one number or two, and only a header can tell."""
    numeric = [is_number(line.strip(' "\t;')) for line in lines]
    if not any(
        n and "," in line and '"' not in line for n, line in zip(numeric, lines, strict=True)
    ):
        return next((mark for mark in "\t;" if any(mark in line for line in lines[-20:])), ",")
    first = numeric.index(True)
    if first == 0:
        raise InputError(
            f"{lines[0].strip()!r} may be two columns or one number with a decimal comma; "
            "add a header line"
        )
    return "," if "," in lines[first - 1] and ";" not in lines[first] else ";"


def _numbered(rows: Iterable[list[str]]) -> list[Row]:
    stripped = ((line, list(map(str.strip, row))) for line, row in enumerate(rows, 1))
    return [(line, cells) for line, cells in stripped if any(cells)]


def require_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(f"larger than the limit of {MAX_CELLS:,} cells or {MAX_COLUMNS:,} columns")
