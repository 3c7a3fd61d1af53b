"""YOLO label files and MOTChallenge text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.support.errors import InputError
from trispike.support.tables.numbers import decimal_mark, is_number, to_numbers
from trispike.support.tables.rows import read_sheets
from trispike.tracking.boxes import NO_ID, Floats, Vehicles, areas, around, clipped, sides

# Each column's name, and what else a header may call it.
YOLO_COLUMNS = {
    "class": "cls|label",
    "x": "cx|xc",
    "y": "cy|yc",
    "width": "w",
    "height": "h",
}
MOT_COLUMNS = {
    "frame": "image",
    "id": "track",
    "left": "x|x1|xmin",
    "top": "y|y1|ymin",
    "width": "w",
    "height": "h",
}
# MOTChallenge's further columns: their places, and their values if a line ends before them.
CONFIDENCE, CLASS, VISIBILITY = 6, 7, 8
MOT_DEFAULTS = (1, 1, -1)
MOST_MOT_COLUMNS = 10
# A header with one of these is that of a format with two corners.
CORNER_WORDS = {"right", "bottom", "x2", "xmax"}
MAX_OVERHANG = 0.02  # of the picture; labelling tools round, and some let a box slip a little
MAX_WHOLE_NUMBER = 2**31


class _Numbers(NamedTuple):
    """A file's table. Each row keeps its line's number, for the error messages."""

    path: Path
    lines: list[int]
    values: Floats

    def refuse(self, is_wrong: NDArray[np.bool_] | np.bool_, cause: str) -> None:
        if is_wrong.any():
            raise InputError(f"{self.path}: line {self.lines[is_wrong.argmax()]}: {cause}")

    def whole(self, column: int, name: str, least: int) -> NDArray[np.int64]:
        values = self.values[:, column]
        is_wrong = (values % 1 != 0) | (values < least) | (values > MAX_WHOLE_NUMBER)
        self.refuse(is_wrong, f"the {name} must be a whole number from {least} up")
        return values.astype(np.int64)

    def classes(self, column: int, first: int, count: int) -> NDArray[np.int64]:
        """Counted from 0, where the file counts from `first`. A `count` of 1 merges them all."""
        if count == 1:
            return np.zeros(len(self.values), np.int64)
        classes = self.whole(column, "class", first) - first
        self.refuse(classes >= count, f"the class is past the last of {count}")
        return classes


def read_yolo(path: Path, size: tuple[int, int], classes: int = 1) -> Vehicles:
    numbers = _read(path, YOLO_COLUMNS, most=len(YOLO_COLUMNS))
    numbers.whole(0, "class", 0)
    shares = around(numbers.values[:, 1:3], numbers.values[:, 3:5])
    width, height = size
    boxes = clipped(shares * (width, height, width, height), width, height)
    numbers.refuse((sides(shares) <= 0).any(axis=1), "the box has no area")
    numbers.refuse(
        (abs(shares - 0.5) > 0.5 + MAX_OVERHANG).any(axis=1) | (areas(boxes) <= 0),
        "the box is outside the image; YOLO gives its centre and size as shares from 0 to 1",
    )
    return Vehicles.of(boxes, classes=numbers.classes(0, 0, classes), scores=-1)


class MotRows(NamedTuple):
    frames: NDArray[np.int64]
    """Counted from 1."""
    vehicles: Vehicles
    """The scores are the visibility column."""
    confidences: Floats

    def by_frame(self, length: int, chosen: NDArray[np.bool_] | None = None) -> list[Vehicles]:
        """The vehicles of each of `length` frames, from all rows or from the chosen ones."""
        rows = np.argsort(self.frames, kind="stable")
        if chosen is not None:
            rows = rows[chosen[rows]]
        ends = np.searchsorted(self.frames[rows], np.arange(1, length), side="right")
        return [self.vehicles[part] for part in np.split(rows, ends)]


def read_mot(path: Path, size: tuple[int, int], length: int, classes: int = 1) -> MotRows:
    """The format lets a box reach over the image's edge; it is cut there."""
    numbers = _read(path, MOT_COLUMNS, most=MOST_MOT_COLUMNS, defaults=MOT_DEFAULTS)
    values = numbers.values
    frames = numbers.whole(0, "frame", 1)
    ids = numbers.whole(1, "id", NO_ID)
    corners, extents = values[:, 2:4], values[:, 4:6]
    numbers.refuse(frames > length, f"the frame is past the last, {length}")
    numbers.refuse((extents <= 0).any(axis=1), "the box has no area")
    boxes = clipped(np.hstack((corners, corners + extents)), *size)
    numbers.refuse(areas(boxes) <= 0, f"the box is outside the image of {size[0]}x{size[1]}")
    _, first_rows = np.unique(np.column_stack((frames, ids)), axis=0, return_index=True)
    is_repeat = ids != NO_ID
    is_repeat[first_rows] = False
    numbers.refuse(is_repeat, "this frame already has a box with this id")
    values[values[:, CONFIDENCE] == 0, CLASS] = 1  # a region to ignore has no class
    vehicles = Vehicles.of(boxes, ids, numbers.classes(CLASS, 1, classes), values[:, VISIBILITY])
    return MotRows(frames, vehicles, values[:, CONFIDENCE])


def mot_lines(frame: int, vehicles: Vehicles, with_classes: bool) -> str:
    """MOTChallenge's ten columns. The eighth, unused there, takes the class, counted from 1."""
    places = np.hstack((vehicles.boxes[:, :2], sides(vehicles.boxes)))
    classes = vehicles.classes + 1 if with_classes else np.full(len(vehicles), -1)
    lines = []
    for id_, place, score, kind in zip(vehicles.ids, places, vehicles.scores, classes, strict=True):
        box = ",".join(f"{pixels:.2f}" for pixels in place)
        lines.append(f"{frame},{id_},{box},{score:.4f},{kind},-1,-1\n")
    return "".join(lines)


def _read(path: Path, columns: dict[str, str], most: int, defaults: Sequence[int] = ()) -> _Numbers:
    """A line has `columns` and at most `most` values. Those after `columns` have `defaults`."""
    least = len(columns)
    width = least + len(defaults)
    try:
        sheet = read_sheets(path)[0]
        rows = [(line, cells) for line, cells in sheet.rows if not cells[0].startswith("#")]
        start = next((n for n, (_, cells) in enumerate(rows) if _is_data(cells)), len(rows))
        if rows and start == len(rows) and len(rows[-1][1]) < least:
            start = 0  # Not a header above no boxes, but some other file.
        if start:
            _check_header(*rows[start - 1], columns)
        lines = [line for line, _ in rows[start:]]
        table = []
        for line, cells in rows[start:]:
            count = max(place for place, cell in enumerate(cells, 1) if cell)
            if not least <= count <= most:
                raise InputError(
                    f"line {line}: {count} values where {', '.join(columns)} are expected"
                )
            completed = [*cells[:count], *map(str, defaults[count - least :])]
            table.append(completed[:width])
        flat = [cell for cells in table for cell in cells]
        mark = decimal_mark(flat) or ("," if any("," in cell for cell in flat) else ".")
        values = to_numbers(flat, np.repeat(lines, width).tolist(), mark).reshape(-1, width)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    numbers = _Numbers(path, lines, values)
    numbers.refuse(np.isnan(values).any(axis=1), "a value is missing")
    return numbers


def _is_data(cells: list[str]) -> bool:
    """Most of the filled cells are numbers."""
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


def _check_header(line: int, cells: list[str], columns: dict[str, str]) -> None:
    """The formats go by position, so a header that puts a column elsewhere means another format."""
    if len(cells) < len(columns):
        return  # a title, not a header
    names = [{name, *others.split("|")} for name, others in columns.items()]
    for place, cell in enumerate(cells[: len(columns)]):
        words = set(re.findall("[a-z0-9]+", cell.lower()))
        named_places = {column for column, known in enumerate(names) if known & words}
        if (named_places and place not in named_places) or words & CORNER_WORDS:
            raise InputError(f"line {line}: the columns must be {', '.join(columns)}, in order")
