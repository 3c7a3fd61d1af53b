"""A user's own timed list, as a table with a step on each row."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.lab.array.sheet import (
    Entry,
    Grid,
    columns_under,
    is_aside,
    is_quantity,
    is_unit_row,
    opened_grid,
    strict_heading,
    text_of,
    uncommented,
    with_units,
)
from trispike.model.array.steps import Step
from trispike.support.errors import InputError
from trispike.support.tables.headers import Heading, Unit, read_heading
from trispike.support.tables.numbers import Row

SYMBOLS = {"duration": "s", "gate": "V", "light": None, "read": None, "channel": None}
COLUMNS = "a column such as 'duration (ms)', and any of 'gate (V)', 'light', 'read' and 'channel'"
WORDS = dict.fromkeys(("", "no", "off", "false"), "0") | dict.fromkeys(("yes", "on", "true"), "1")
SCALED_VOLTS = re.compile(
    r"(?<![\w.])(?<!\d )([mku\u03bc]V|(milli|kilo|micro)volts?)\b", re.IGNORECASE
)
MAX_STEPS = 100_000


class Column(NamedTuple):
    heading: Heading
    entries: list[Entry]


def read_steps(path: Path) -> list[Step]:
    with opened_grid(path) as grid:
        header, body, titles = _parts(grid)
        columns = _columns(header, body)
        if "gate" in columns and not columns["gate"].heading.unit:
            _check_plain_volts(titles)
        return _steps(grid, columns)


def _parts(grid: Grid) -> tuple[list[str], list[Row], list[Row]]:
    """The header, every row below it, and the text around them."""

    def is_header(cells: list[str]) -> bool:
        names = [read_heading(cell).name for cell in cells]
        return "duration" in names and "read" in names

    # A header may start with a mark: "#" as the name of the step numbers, or as NumPy writes it.
    marked = [(line, cells) for line, cells in grid.comments if is_header(uncommented(cells))]
    found = next((row for row in grid.rows if is_header(row[1])), marked[-1] if marked else None)
    if found is None:
        raise InputError(f"needs a header with {COLUMNS}; without 'read' nothing is measured")
    start, header = found
    above = [row for row in grid.rows if row[0] < start]
    for line, cells in above:
        filled = [cell for cell in cells if cell]
        if len(filled) > 1 and all(map(is_quantity, filled)):
            raise InputError(f"line {line} looks like a step, but stands above the header")
    body = [row for row in grid.rows if row[0] > start and row[1] != header]
    if marked and found is marked[-1]:
        if body and len(header) == len(body[0][1]):  # The mark's cell heads a column.
            header = [header[0].lstrip("#%/ "), *header[1:]]
        else:
            header = uncommented(header)
    if body and is_unit_row(body[0][1]):
        header = with_units(header, body.pop(0)[1])
    if not body:
        raise InputError("has no steps below its header")
    if len(body) > MAX_STEPS:
        raise InputError(f"has more than the limit of {MAX_STEPS:,} steps")
    return header, body, above + grid.comments


def _columns(header: list[str], body: list[Row]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for text, entries in columns_under(header, body):
        heading = read_heading(text)
        name = "gate" if heading.role == "gate" else heading.name
        if name not in SYMBOLS or heading.cell:
            if is_aside(heading, entries):
                continue
            line, example = next((entry for entry in entries if entry[1]), entries[0])
            which = repr(text[:60]) if text else "without a heading"
            raise InputError(
                f"the column {which} ({example[:20]!r} in line {line}) is not understood; a list "
                f"has {COLUMNS}, and beside them only 'note' and rising 'step' numbers"
            )
        if name in columns:
            raise InputError(f"{columns[name].heading.text!r} and {text!r} both give the {name}")
        unit = strict_heading(text).unit
        if unit and unit.symbol != SYMBOLS[name]:
            raise InputError(f"{text!r} cannot be in {unit.symbol}; a list has {COLUMNS}")
        columns[name] = Column(heading, entries)
    needed = 1 + max(header.index(column.heading.text) for column in columns.values())
    for line, cells in body:
        if len(cells) < needed:
            raise InputError(
                f"line {line} ({text_of(cells)[:40]!r}) has {len(cells)} of the header's {needed} "
                "cells; complete it, or start it with # if it is a remark"
            )
    return columns


def _check_plain_volts(titles: list[Row]) -> None:
    for line, cells in titles:
        if match := SCALED_VOLTS.search(text_of(cells)):
            raise InputError(
                f"line {line} speaks of {match[0]}, but the gate's column has no unit; "
                "head it 'gate (V)' or 'gate (mV)'"
            )


def _steps(grid: Grid, columns: dict[str, Column]) -> list[Step]:
    count = len(columns["duration"].entries)
    durations_s = _in_si(grid, columns["duration"], "s")
    gates_v = _in_si(grid, columns["gate"], "V") if "gate" in columns else np.zeros(count)
    lights = _choices(grid, columns["light"], (0, 1)) if "light" in columns else np.zeros(count)
    reads = _choices(grid, columns["read"], (0, 1))
    channels = np.ones(count)
    if "channel" in columns:
        channels = _channels(grid, columns["channel"], gates_v)
    if not reads.any():
        raise InputError("no step has read = 1, so nothing would be measured")
    steps = []
    settings = np.column_stack((durations_s, gates_v, lights, reads, channels)).tolist()
    for (line, text), setting in zip(columns["duration"].entries, settings, strict=True):
        duration_s, gate_v, light, read, channel = setting
        if duration_s < 0:
            raise InputError(f"line {line}: the duration is negative")
        if not (duration_s or read) and (gate_v or light or not text):
            raise InputError(f"line {line}: the step has no duration; give one, or delete the line")
        if duration_s:
            steps.append(Step(duration_s, gate_v, bool(light), gate=int(channel)))
        if read:
            steps.append(Step(0, gate_v, bool(light), read=True, gate=int(channel)))
    return steps


def _in_si(grid: Grid, column: Column, symbol: str) -> np.ndarray:
    """An empty cell is 0. Gates are in volts unless something says otherwise."""
    heading, name = column.heading, repr(column.heading.text)
    entries = [(line, text or "0") for line, text in column.entries]
    values, own_units = grid.quantities(entries, name, symbol)
    usual = heading.unit
    if usual is None and symbol == "V" and set(own_units) <= {None, Unit("V", 1.0)}:
        usual = Unit("V", 1.0)
    for row, ((line, text), own) in enumerate(zip(entries, own_units, strict=True)):
        if own and (own.symbol != symbol or heading.unit not in (None, own)):
            raise InputError(f"line {line}: {text!r} does not fit its heading {name}")
        if unit := own or usual:
            values[row] *= unit.scale
        elif values[row]:
            raise InputError(
                f"line {line}: {text} under {name} has no unit; "
                "head the columns like 'duration (ms)' and 'gate (V)'"
            )
    return values


def _choices(grid: Grid, column: Column, allowed: tuple[int, ...]) -> np.ndarray:
    name, choices = repr(column.heading.text), " or ".join(map(str, allowed))
    entries = [(line, WORDS.get(text.lower(), text)) for line, text in column.entries]
    for line, text in entries:
        if not is_quantity(text):
            raise InputError(f"line {line}: {name} may hold only {choices}, not {text[:40]!r}")
    values, units = grid.quantities(entries, name, "s")
    for (line, text), value, unit in zip(entries, values, units, strict=True):
        if unit or value not in allowed:
            raise InputError(f"line {line}: {name} may hold only {choices}, not {text!r}")
    return values


def _channels(grid: Grid, column: Column, gates_v: np.ndarray) -> np.ndarray:
    """An empty cell is the first gate. A 0 beside a pulse is refused as ambiguous."""
    channels = _choices(grid, column, (0, 1, 2))
    for (line, text), gate_v in zip(column.entries, gates_v, strict=True):
        if gate_v and text and not text.startswith(("1", "2")):
            raise InputError(f"line {line}: the channel of a gate pulse is 1 or 2, not {text!r}")
    return np.maximum(channels, 1)
