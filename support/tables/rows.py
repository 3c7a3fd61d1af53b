"""A measurement file as rows of text: delimited text, a workbook or an EasyEXPERT export."""

import csv
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook

from trispike.support.errors import InputError, suggest
from trispike.support.tables.blocks import MIN_DATA_ROWS
from trispike.support.tables.delimited import text_sheets
from trispike.support.tables.numbers import Row, is_number
from trispike.support.tables.percent_cells import Factors, percent_cells
from trispike.support.tables.sheet import MAX_CELLS, Sheet, numbered_rows, require_size
from trispike.support.text import read_text

MAX_FILE_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 80 * MAX_CELLS
FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^>]{0,200}(?<!/)>')
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JUDGED_ROWS = 500  # from the top of a sheet, to tell data from notes


def read_sheets(path: Path, sheet: str | None = None, encoding: str | None = None) -> list[Sheet]:
    """All the file's tables, or those of one `sheet`. The caller adds its name to a message."""
    try:
        if not path.is_file():
            raise InputError("a folder, not a file" if path.is_dir() else "no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _workbook_sheets(path, sheet)
        return text_sheets(read_text(path, encoding))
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
        names = [
            name for name in book.sheet_names if wanted is None or name.lower() == wanted.lower()
        ]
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
        sheets.append(Sheet(f"sheet {name}", numbered_rows(cells), hides_percent=percents is None))
    if len(sheets) == 1:
        return sheets if wanted else [replace(sheets[0], part="")]
    # Notes and instruments' settings often fill the other sheets.
    data = [sheet for sheet in sheets if _mostly_numbers(sheet.rows)]
    if not data:
        return [Sheet("", [])]
    return data if len(data) > 1 else [replace(data[0], part="")]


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
            columns = max(map(_column_number, letters))
            require_size(rows * columns // 4, 1)  # leniently: this sheet may not be the one read


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _as_text(cell: object) -> str:
    # The exponent keeps a number such as 1.234 from ever being taken for thousands.
    if isinstance(cell, float) and not cell.is_integer():
        return f"{cell:.17e}"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _mostly_numbers(rows: list[Row]) -> bool:
    """Whether a quarter of the sheet's rows hold more numbers than words."""
    judged = rows[:JUDGED_ROWS]
    numeric_rows = 0
    for _, cells in judged:
        filled = [cell for cell in cells if cell]
        if sum(map(is_number, filled)) > len(filled) / 2:
            numeric_rows += 1
    return numeric_rows >= max(MIN_DATA_ROWS, len(judged) / 4)
