"""Which cells of a workbook are shown as percent. They hold a hundredth of what they show."""

import re
import warnings
import zipfile
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from trispike.support.errors import InputError
from trispike.support.tables.numbers import is_number

Factors = dict[tuple[int, int], float]
"""From the number in a cell to the percent shown, by row and column from 0."""

PERCENT_STYLE = re.compile(rb'<(?:\w+:)?xf [^>]*numFmtId="(?:9|10)"|formatCode="[^"]*%')
LITERAL = re.compile(r'"[^"]*"|\\.')
ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
ODS_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def percent_cells(path: Path) -> dict[str, Factors] | None:
    """The factors by sheet name. None for the binary formats, whose styles cannot be read."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            content = archive.read("content.xml")
            return _in_ods(content) if b'"percentage"' in content else {}
        if "xl/workbook.xml" not in archive.namelist():
            return None
        styles = [name for name in archive.namelist() if name.endswith("styles.xml")]
        has_any = any(PERCENT_STYLE.search(archive.read(name)) for name in styles)
    return _in_xlsx(path) if has_any else {}


def _in_xlsx(path: Path) -> dict[str, Factors]:
    import openpyxl  # type: ignore[import-untyped,unused-ignore]  # Slow, and seldom needed.

    # It warns of styles and extensions that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _in_sheet(sheet) for sheet in book.worksheets}
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"its cells' formats cannot be read ({error!s:.100}); save it again"
            ) from None


def _in_sheet(sheet: Any) -> Factors:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    factors = {}
    for cell in chain.from_iterable(sheet.iter_rows()):
        if cell.value is None or "%" not in cell.number_format:
            continue
        is_scaled = "%" in LITERAL.sub("", cell.number_format)  # A sign in quotes is only a label.
        if isinstance(cell.value, int | float):
            factors[cell.row - 1, cell.column - 1] = 100.0 if is_scaled else 1.0
            continue
        text = str(cell.value).strip()
        if is_scaled and is_number(text) and "%" not in text:
            raise InputError(
                f"line {cell.row}: {text} is text in a cell formatted as percent, so it may be "
                "a fraction or percent; convert the column to numbers"
            )
    return factors


def _in_ods(content: bytes) -> dict[str, Factors]:
    found: dict[str, Factors] = {}
    for sheet in ElementTree.fromstring(content).iter(f"{ODS_TABLE}table"):
        factors = found.setdefault(sheet.get(f"{ODS_TABLE}name", ""), {})
        top = 0
        for row in sheet.iter(f"{ODS_TABLE}table-row"):
            left = 0
            height = int(row.get(f"{ODS_TABLE}number-rows-repeated", 1))
            for cell in row:
                width = int(cell.get(f"{ODS_TABLE}number-columns-repeated", 1))
                if cell.get(ODS_TYPE) == "percentage":
                    factors |= {
                        (top + down, left + right): 100.0
                        for down in range(height)
                        for right in range(width)
                    }
                left += width
            top += height
    return found
