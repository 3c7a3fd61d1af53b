"""A table laid out like the array, with or without labels along its top and its side."""

from itertools import product
from typing import NamedTuple

import numpy as np

from trispike.lab.array.cell_labels import (
    COLUMN,
    ROW,
    Labels,
    axes_named,
    axis_named,
    read_labels,
    read_line_labels,
)
from trispike.lab.array.cell_units import Statements
from trispike.lab.array.sheet import (
    NOTE_NAMES,
    Grid,
    is_quantity,
    is_unit_row,
    strict_heading,
    text_of,
    uncommented,
    with_units,
)
from trispike.support.errors import InputError
from trispike.support.tables.headers import Unit
from trispike.support.tables.numbers import Row

HOW_TO_LABEL = "label the lines like 'row 0' and 'col 0', from 0 or from 1, or remove the labels"
LITTLE_WORDS = ("the", "of", "for", "in", "on", "at", "from", "by", "with", "and", "to")


class Matrix(NamedTuple):
    body: list[Row]
    top: list[str]
    """The labels above the body, or none."""
    side: list[str]
    """The labels to its left, or none."""
    corner: str


def read_matrix(
    grid: Grid, shape: tuple[int, int], said: Statements
) -> tuple[np.ndarray, list[tuple[Unit | None, Unit | None, Unit | None]]]:
    """The numbers as [row, column], and for each, row after row, the three units that may apply.

    These are the units of its label at the side, of its label at the top, and of its own cell.
    """
    matrix, titles = _matrix(grid, shape)
    for text in [matrix.corner, *titles]:
        said.add_title(text)
    height, width = len(matrix.body), len(matrix.body[0][1])
    side = _labels(matrix.side, height, "side")
    top = _labels(matrix.top, width, "top")
    side_units = _units(matrix.side, height, said)
    top_units = _units(matrix.top, width, said)
    stated = [unit for _, unit in said.units] + top_units
    if top.word == "r" and any(unit and unit.symbol == "ohm" for unit in stated):
        top = top._replace(word="")  # R1 is a resistance here, and no row

    # Where in the file each cell of the array is.
    places = np.arange(height * width).reshape(height, width)
    places = places[np.ix_(np.argsort(side.places), np.argsort(top.places))]
    if _is_transposed(side, top, matrix.corner, titles):
        places = places.T
    if places.shape != shape:
        raise _wrong_size(*places.shape, shape)
    entries = [(line, text) for line, cells in matrix.body for text in cells]
    for (row, column), place in np.ndenumerate(places):
        line, text = entries[place]
        if not is_quantity(text):
            problem = f"is {text[:40]!r}" if text else "is missing"
            raise InputError(f"line {line}: cell {row},{column} {problem}; write a number there")
    values, own_units = grid.quantities(entries, "a cell", "S")
    units = [(side_units[at // width], top_units[at % width], own_units[at]) for at in places.flat]
    return values[places], units


def _matrix(grid: Grid, shape: tuple[int, int]) -> tuple[Matrix, list[str]]:
    """Finds the block of numbers with its labels. Also returns each line of text around it."""
    rows = _with_labels_first(grid.rows)
    counts = [sum(map(is_quantity, cells)) for _, cells in rows]
    numeric = [place for place, count in enumerate(counts) if 2 * count > max(counts)]
    if not numeric:
        raise InputError("holds no table of numbers")
    block = rows[numeric[0] : numeric[-1] + 1]
    width = max(len(cells) for _, cells in block)
    padded = [(line, cells + [""] * (width - len(cells))) for line, cells in block]
    used = [place for place in range(width) if any(cells[place] for _, cells in padded)]
    block = [(line, cells[used[0] : used[-1] + 1]) for line, cells in padded]

    marked = [(line, uncommented(cells)) for line, cells in grid.comments]
    around = sorted(rows[: numeric[0]] + rows[numeric[-1] + 1 :] + marked)
    matrix = _without_numbered_edges(block, shape)
    if not matrix.top:
        above = [row for row in around if row[0] < block[0][0]]
        matrix, taken = _with_header(matrix, above, {line for line, _ in marked})
        around = [row for row in around if row not in taken]
    for line, cells in around:
        if (line, cells) not in marked and _has_labels([cell for cell in cells if cell]):
            raise InputError(
                f"line {line} has labels, but is no header of the table's "
                f"{len(matrix.body[0][1])} columns; keep one header, with a label for each"
            )
    _check_unlabelled_edges(matrix)
    return matrix, [text_of(cells) for _, cells in around]


def _with_labels_first(rows: list[Row]) -> list[Row]:
    """A column headed "row" may stand anywhere, and one headed "note" is left out."""
    for start, (_, header) in enumerate(rows):
        names = [text.lower() for text in header]
        kept = [place for place, name in enumerate(names) if not _is_note(name, place)]
        labels = [names[place] for place in kept if names[place] not in ("", ROW, COLUMN)]
        if len(labels) > 1 and read_line_labels(labels):
            if len(kept) == len(names) and not {ROW, COLUMN} & set(names[1:]):
                break
            kept.sort(key=lambda place: names[place] not in (ROW, COLUMN))
            below = [(line, cells + [""] * len(names)) for line, cells in rows[start:]]
            return rows[:start] + [
                (line, [cells[place] for place in kept] + list(filter(None, cells[len(names) :])))
                for line, cells in below
            ]
    return rows


def _is_note(name: str, place: int) -> bool:
    """In the corner, a word such as "label" heads the labels."""
    return place > 0 and NOTE_NAMES.fullmatch(name) is not None


def _without_numbered_edges(block: list[Row], shape: tuple[int, int]) -> Matrix:
    """Labels may be plain numbers, so it is the array's size that tells them from values."""
    height, width = len(block), len(block[0][1])
    first = block[0][1]
    below_first = block[1:] if height > 1 else block
    has_side_words = width > 1 and not any(is_quantity(cells[0]) for _, cells in below_first)
    side_choices = (1,) if has_side_words else (0, 1)
    # Tries the table both ways round, with and without a row and a column of labels.
    for size, top_rows, side_columns in product((shape, shape[::-1]), (0, 1), side_choices):
        if (height - top_rows, width - side_columns) != size:
            continue
        has_corner = top_rows and side_columns
        matrix = Matrix(
            body=[(line, cells[side_columns:]) for line, cells in block[top_rows:]],
            top=first[side_columns:] if top_rows else [],
            side=[cells[0] for _, cells in block[top_rows:]] if side_columns else [],
            corner=first[0] if has_corner else "",
        )
        if has_corner and not first[-1]:  # R and pandas leave out the corner.
            matrix = matrix._replace(top=first[:-1], corner="")
        numbered = [matrix.top] if has_side_words else [matrix.top, matrix.side]
        if all(read_line_labels(edge) for edge in numbered if edge):
            return matrix
    raise _wrong_size(height, width - 1 if has_side_words else width, shape)


def _wrong_size(height: int, width: int, shape: tuple[int, int]) -> InputError:
    return InputError(
        f"the table is {height}x{width}, but the array is {shape[0]}x{shape[1]}; "
        "numbers that label its lines must count them from 0 or from 1"
    )


def _with_header(matrix: Matrix, above: list[Row], marked: set[int]) -> tuple[Matrix, list[Row]]:
    """Gives the matrix its top labels from the lines above it, and returns the lines it took.

    The header is the last line that is as wide as the table, with any row of units below it.
    `marked` has the numbers of the lines that start as comments do.
    """
    width = len(matrix.body[0][1])
    units: list[str] = []
    taken: list[Row] = []
    for line, cells in reversed(above):
        filled = [cell for cell in cells if cell]
        labels = filled[-width:]
        if len(filled) not in (width, width + 1):
            continue
        is_understood = read_line_labels(labels) or (width > 1 and len(set(labels)) == 1)
        if not units and is_unit_row(labels):
            units, taken = labels, [(line, cells)]
        elif is_understood or not (line in marked or _is_sentence(labels)):
            corner = filled[0] if len(filled) > width else ""
            matrix = matrix._replace(top=with_units(labels, units), corner=corner)
            return matrix, [*taken, (line, cells)]
    return matrix._replace(top=with_units([""] * len(units), units)), taken


def _has_labels(cells: list[str]) -> bool:
    """Whether three cells or more in this line count as labels do."""
    return len(cells) > 2 and any(
        read_labels(cells[start : start + 3]) or read_labels(cells[start:])
        for start in range(len(cells) - 2)
    )


def _is_sentence(words: list[str]) -> bool:
    """A title that its separator happens to cut into as many pieces as there are columns."""
    return len(words) == 1 or any(word.lower() in LITTLE_WORDS for word in words)


def _check_unlabelled_edges(matrix: Matrix) -> None:
    """A table with labels and a line too few has the size of one without labels."""
    rows = [cells for _, cells in matrix.body]
    if all(cell.isdigit() for cells in rows for cell in cells):
        return
    edges = (("row", matrix.top, rows[0]), ("column", matrix.side, [cells[0] for cells in rows]))
    for name, labels, first in edges:
        counted = read_line_labels(first) if all(map(str.isdigit, first)) else None
        if not labels and len(first) > 2 and counted:
            raise InputError(
                f"its first {name} ({', '.join(first)}) looks like labels, and then a {name} is "
                f"missing; if these are values, add labels like 'row 0' and 'col 0'"
            )


def _labels(texts: list[str], count: int, edge: str) -> Labels:
    is_one_heading = count > 1 and len(set(texts)) == 1  # such as "G (uS)" above every column
    if not texts or is_one_heading:
        return Labels(list(range(count)), "")
    labels = read_line_labels(texts)
    if labels is None:
        shown = ", ".join(repr(text[:20]) for text in texts)
        raise InputError(f"the labels along its {edge} ({shown}) give no order; {HOW_TO_LABEL}")
    return labels


def _units(texts: list[str], count: int, said: Statements) -> list[Unit | None]:
    headings = [strict_heading(text) for text in texts]
    # Labels of single letters say nothing of the values: among A to H, the G is no conductance.
    if len(set(texts)) == 1 or any(len(heading.name) > 1 for heading in headings):
        for heading in headings:
            said.add_heading(heading)
    return [heading.unit for heading in headings] or [None] * count


def _is_transposed(side: Labels, top: Labels, corner: str, titles: list[str]) -> bool:
    if side.axis and side.axis == top.axis:
        raise InputError(f"the labels on both its edges are those of {side.axis}s; {HOW_TO_LABEL}")
    if side.axis or top.axis:
        return side.axis == COLUMN or top.axis == ROW
    named = axes_named(corner)
    if named in ([ROW, COLUMN], [COLUMN, ROW]):  # as in "row \ column"
        return named[0] == COLUMN
    # A lone "column" in the corner may head the labels below it, or those to its right.
    doubts = [corner] if named == [COLUMN] else []
    # Two names that are not known may be either way round, unless they are a picture's y and x.
    words = [side.word, top.word] if side.word and top.word else corner.lower().split("\\")
    edges = tuple(word.strip() for word in words)
    if len(edges) == 2 and edges[1] not in ("g", "w") and edges != ("y", "x"):
        doubts.append(" by ".join(edges))
    for text in titles:
        is_caption = len(text.split()) == 1 and axis_named(text) == ROW and not named
        if is_caption or "transpos" in text.lower():
            doubts.append(text)
    if doubts:
        raise InputError(f"{doubts[0][:60]!r} leaves open which lines are the rows; {HOW_TO_LABEL}")
    return False
