"""What a file cannot say itself, and which of its readings the user wants."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trispike.support.errors import InputError
from trispike.support.tables.headers import read_unit

READ_VOLTAGE_LIMITS_V = (1e-9, 1e4)
LINE_RANGE = re.compile(r"(\d{0,9})\s*(?:-|:|\.\.)\s*(\d{0,9})|(\d{1,9})")


@dataclass(frozen=True)
class ReadOptions:
    """How to read the files. `x` and `y` name columns by heading, or by number from 1."""

    x: Sequence[str] = ()
    y: Sequence[str] = ()
    x_unit: str | None = None
    y_unit: str | None = None
    read_voltage_v: float | None = None
    sheet: str | None = None
    encoding: str | None = None
    rows: Sequence[str] = ()
    """Lines, such as "5-40,62-", or for one of several files "up.csv=5-40"."""
    leave_out: Sequence[str] = ()
    """Names of cells."""
    keep_all: bool = False
    """Whether readings that look lone or idle stay in."""
    dt_sign: int | None = None
    """1 if the file's dt is t_post - t_pre, and -1 if it is t_pre - t_post."""

    def __post_init__(self) -> None:
        for option, unit in (("--x-unit", self.x_unit), ("--y-unit", self.y_unit)):
            if unit is not None and read_unit(unit) is None:
                raise InputError(f"{option} {unit}: not a unit such as ms, mV, uS, nA, kohm or %")
        least_v, most_v = READ_VOLTAGE_LIMITS_V
        if self.read_voltage_v is not None and not least_v < abs(self.read_voltage_v) < most_v:
            raise InputError(f"--read-voltage {self.read_voltage_v}: must be volts other than 0")
        try:
            "t".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding}: not a known text encoding") from None


DEFAULT_OPTIONS = ReadOptions()


def line_range(text: str) -> tuple[float, float] | None:
    """The first and last line of "5-40", "5-", "-40" or "5"."""
    match = LINE_RANGE.fullmatch(text.strip())
    if not match or not any(match.groups()):
        return None
    first, last, single = match.groups()
    if single:
        first = last = single
    return int(first or 1), int(last) if last else np.inf


def picked_ranges(rows: Sequence[str], paths: Sequence[Path]) -> list[list[tuple[float, float]]]:
    """For each file, the ranges of lines that --rows gives it. No range means every line."""
    picked: list[list[tuple[float, float]]] = [[] for _ in paths]
    for given in rows:
        name, _, listed = given.rpartition("=")
        ranges = [line_range(text) for text in listed.split(",")]
        if any(lines is None or lines[0] > lines[1] for lines in ranges):
            raise InputError(f"--rows {given}: not lines such as 5-40, 62- or up.csv=2-20,25-40")
        files = [index for index, path in enumerate(paths) if not name or is_named(name, [], path)]
        if not files:
            raise InputError(f"--rows {given}: {name} is none of the files given")
        for index in files:
            picked[index] += filter(None, ranges)
    return picked


def is_named(name: str, parts: Iterable[str], path: Path | None = None) -> bool:
    """Whether `name` is the file's, or one of `parts` such as "cell a", with or without "cell"."""
    if path and (name in (path.name, path.stem) or Path(name).resolve() == path.resolve()):
        return True
    known = {part.casefold() for part in parts}
    known |= {re.sub("^(cell|sheet|record|table|column) ", "", part) for part in known}
    return name.strip().casefold() in known - {""}
