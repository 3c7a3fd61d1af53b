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
MOT_DEFAULTS = (1, 1, -1)  # confidence, class, visibility
MAX_OVERHANG = 0.02  # of the picture; labelling tools round, and some let a box slip a little
MAX_WHOLE_NUMBER = 2**31


class _Numbers(NamedTuple):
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
        """Counted from 0. A single class takes in all."""
        if count == 1:
            return np.zeros(len(self.values), np.int64)
        classes = self.whole(column, "class", first) - first
        self.refuse(classes >= count, f"the class is past the last of {count}")
        return classes


def read_yolo(path: Path, size: tuple[int, int], classes: int = 1) -> Vehicles:
    numbers = _read(path, YOLO_COLUMNS, most=len(YOLO_COLUMNS))
    numbers.whole(0, "class", 0)
    shares = around(numbers.values[:, 1:3], numbers.values[:, 3:5])
    boxes = clipped(shares * (size * 2), *size)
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
        rows = np.argsort(self.frames, kind="stable")
        rows = rows if chosen is None else rows[chosen[rows]]
        ends = np.searchsorted(self.frames[rows], np.arange(1, length), side="right")
        return [self.vehicles[part] for part in np.split(rows, ends)]


def read_mot(path: Path, size: tuple[int, int], length: int, classes: int = 1) -> MotRows:
    """The format lets a box reach over the image's edge; it is cut there."""
    numbers = _read(path, MOT_COLUMNS, most=10, defaults=MOT_DEFAULTS)
    values = numbers.values
    frames, ids = numbers.whole(0, "frame", 1), numbers.whole(1, "id", NO_ID)
    numbers.refuse(frames > length, f"the frame is past the last, {length}")
    numbers.refuse((values[:, 4:6] <= 0).any(axis=1), "the box has no area")
    boxes = clipped(np.hstack((values[:, 2:4], values[:, 2:4] + values[:, 4:6])), *size)
    numbers.refuse(areas(boxes) <= 0, "the box is outside the image of {}x{}".format(*size))
    is_repeat = ids != NO_ID
    is_repeat[np.unique(np.column_stack((frames, ids)), axis=0, return_index=True)[1]] = False
    numbers.refuse(is_repeat, "this frame already has a box with this id")
    values[values[:, 6] == 0, 7] = 1  # a region to ignore has no class
    vehicles = Vehicles.of(boxes, ids, numbers.classes(7, 1, classes), values[:, 8])
    return MotRows(frames, vehicles, values[:, 6])


def mot_lines(frame: int, vehicles: Vehicles, with_classes: bool) -> str:
    """MOTChallenge's ten columns. The eighth, unused there, takes the class, counted from 1."""
    places = np.hstack((vehicles.boxes[:, :2], sides(vehicles.boxes)))
    classes = vehicles.classes + 1 if with_classes else np.full(len(vehicles), -1)
    return "".join(
        f"{frame},{id_},{','.join(f'{pixels:.2f}' for pixels in place)},{score:.4f},{kind},-1,-1\n"
        for id_, place, score, kind in zip(
            vehicles.ids, places, vehicles.scores, classes, strict=True
        )
    )


def _read(path: Path, columns: dict[str, str], most: int, defaults: Sequence[int] = ()) -> _Numbers:
    least, width = len(columns), len(columns) + len(defaults)
    try:
        sheet = read_sheets(path)[0]
        rows = [(line, cells) for line, cells in sheet.rows if not cells[0].startswith("#")]
        start = next((n for n, (_, cells) in enumerate(rows) if _is_data(cells)), len(rows))
        if rows and start == len(rows) and len(rows[-1][1]) < least:
            start = 0  # Not a header above no boxes, but some other file.
        if start:
            _check_header(*rows[start - 1], columns)
        lines, table = [line for line, _ in rows[start:]], []
        for line, cells in rows[start:]:
            count = max(place for place, cell in enumerate(cells, 1) if cell)
            if not least <= count <= most:
                raise InputError(
                    f"line {line}: {count} values where {', '.join(columns)} are expected"
                )
            table.append([*cells[:count], *map(str, defaults[count - least :])][:width])
        flat = [cell for cells in table for cell in cells]
        mark = decimal_mark(flat) or ("," if any("," in cell for cell in flat) else ".")
        values = to_numbers(flat, np.repeat(lines, width).tolist(), mark).reshape(-1, width)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    numbers = _Numbers(path, lines, values)
    numbers.refuse(np.isnan(values).any(axis=1), "a value is missing")
    return numbers


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


def _check_header(line: int, cells: list[str], columns: dict[str, str]) -> None:
    """The formats go by position, so a header that puts a column elsewhere means another format."""
    patterns = [f"{name}|{others}" for name, others in columns.items()]
    for place, cell in enumerate(cells[: len(columns)] if len(cells) >= len(columns) else []):
        words = re.findall("[a-z0-9]+", cell.lower())
        named = {n for n, p in enumerate(patterns) if any(re.fullmatch(p, w) for w in words)}
        if (named and place not in named) or {"right", "bottom", "x2", "xmax"} & set(words):
            raise InputError(f"line {line}: the columns must be {', '.join(columns)}, in order")
