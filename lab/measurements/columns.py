"""Choosing a table's columns by their headings or by the user's options, and scaling them to SI."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from trispike.lab.measurements.derived import find_derived, is_function_of
from trispike.lab.measurements.options import ReadOptions
from trispike.support.errors import InputError
from trispike.support.tables.headers import UNIT_OF_ROLE, Unit, read_heading, read_unit
from trispike.support.tables.table import Column, Table

READING_KINDS: Sequence[Sequence[str | None]] = (
    ("conductance", "reading"),
    ("resistance", "reading"),
    ("current", "reading"),
    ("reading",),
    ("dw",),
    (None,),
)
"""The roles that readings may have, the most direct measure of conductance first."""
MAX_CELLS = 256
MAX_LISTED = 8
STEP_TOLERANCE = 0.03
EVEN_SHARE = 0.9
"""An axis is evenly spaced if this share of its steps is that near to the usual step."""
LEAST_VARIATION = 0.1
"""A voltage that spans a smaller fraction of its size is meant to be constant."""


class _Regularity(IntEnum):
    """How much a column's values look set rather than measured."""

    NONE = 0
    MONOTONIC = 1
    RISING_TIME = 2
    EVENLY_SPACED = 3


def with_role(table: Table, *roles: str | None) -> list[Column]:
    return [c for c in table.columns if c.heading.role in roles and _has_numbers(c)]


def named(table: Table, wanted: Sequence[str]) -> list[Column]:
    columns = []
    for name in wanted:
        numeric = [column for column in table.columns if _has_numbers(column)]
        found = (
            [c for c in numeric if c.heading.text.casefold() == name.strip().casefold()]
            or [c for c in numeric if str(c.number) == name]
            or [c for c in numeric if c.heading.name and c.heading.name == read_heading(name).name]
        )
        if len(found) != 1:
            problem = f"{len(found)} columns are" if found else "no column of numbers is"
            choices = listing(table.columns, numbered=True)
            raise InputError(f"{problem} called {name!r}; give a heading or a number: {choices}")
        columns += found
    return columns


def listing(columns: Sequence[Column], numbered: bool = False) -> str:
    shown = []
    for column in columns[:MAX_LISTED]:
        text = str(column)
        if numbered and column.heading.text:
            text = f"{column.number} = {text}"
        if not column.numeric:
            example = str(column.values[len(column.values) // 2])
            text += f" (text such as {example[:20]!r})"
        shown.append(text)
    unlisted = len(columns) - len(shown)
    return ", ".join(shown) + (f" and {unlisted} more" if unlisted else "")


def reading_columns(
    table: Table,
    options: ReadOptions,
    taken: Sequence[Column] = (),
    kinds: Sequence[Sequence[str | None]] = READING_KINDS,
    what: str = "conductance or current",
) -> tuple[list[Column], dict[Column, str]]:
    """The columns that --y names, or else the measured ones of the first kind that is present.

    Also returns the columns that were passed over as derived, each with the reason.
    """
    if options.y:
        return named(table, options.y), {}
    present = []
    for roles in kinds:
        found = [column for column in with_role(table, *roles) if column not in taken]
        if any(column.heading.role == roles[0] for column in found):
            present.append(found)
    if not present:
        raise InputError(
            f"no column of {what} among {listing(table.columns)}; if there is one, name it with --y"
        )
    columns, measured = present[0], _untreated(present[0])
    if not measured:
        # Their source may be of another kind. One that is merely rescaled loses nothing.
        sources = [_untreated(kind) for kind in present[1:] if kind[0].heading.role]
        measured = next(filter(None, sources), columns)
        has_unit = columns[0].heading.unit is not None
        if has_unit and is_function_of(columns[0], measured[0]):
            measured = columns
    derived = {c: "derived, as its heading says" for c in columns if c not in measured}
    derived |= find_derived(measured)
    return [column for column in measured if column not in derived], derived


def _untreated(columns: list[Column]) -> list[Column]:
    return [column for column in columns if not column.heading.is_treated]


def axis_columns(
    table: Table, options: ReadOptions, roles: Sequence[str], what: str
) -> list[Column]:
    """The columns that --x names, or else those of the first of `roles` that is present.

    Failing both, a table of two columns has its axis in the first, if no heading says otherwise.
    """
    if options.x:
        return named(table, options.x)
    for role in roles:
        if found := with_role(table, role):
            return found
    others = [
        column
        for column in table.columns
        if _has_numbers(column) and column not in named(table, options.y)
    ]
    if others and others[0].heading.role is None and len(others) == 2 - len(options.y):
        looks_swapped = _regularity(others[-1], roles) > _regularity(others[0], roles)
        if others[-1].heading.role is None and looks_swapped:
            first, second = (column.number for column in others)
            unit = " and --x-unit" if "time" in roles and not options.x_unit else ""
            raise InputError(
                f"the second column looks like the {what}; if so, pass --x {second} --y {first}"
                f"{unit}, and if not, --x {first} --y {second}"
            )
        return others[:1]
    raise InputError(
        f"no column of {what} among {listing(table.columns)}; if there is one, name it with --x, "
        "and the readings with --y"
    )


def _regularity(column: Column, roles: Sequence[str]) -> _Regularity:
    steps = np.diff(numbers_of(column))
    sizes = np.abs(steps[steps != 0])
    if len(sizes) <= len(steps) / 2:
        return _Regularity.NONE
    if are_even(sizes):
        return _Regularity.EVENLY_SPACED
    rises, falls = np.all(steps >= 0), np.all(steps <= 0)
    if rises and roles[0] == "time":
        return _Regularity.RISING_TIME
    return _Regularity.MONOTONIC if rises or falls else _Regularity.NONE


def are_even(steps: np.ndarray) -> bool:
    is_usual = np.isclose(steps, np.median(steps), rtol=STEP_TOLERANCE, atol=0)
    return bool(np.mean(is_usual) > EVEN_SHARE)


def numbers_of(column: Column) -> np.ndarray:
    """Its values without the gaps."""
    return column.values[np.isfinite(column.values)]


def filled_down(values: np.ndarray) -> np.ndarray:
    """A number or a word that is written once holds until the next, as under a merged cell."""
    if values.dtype.kind == "f":
        is_written = np.isfinite(values)
        first = is_written.argmax()  # The first number also stands for any gap above it.
    else:
        is_written, first = values != "", np.intp(0)
    return values[np.maximum.accumulate(np.where(is_written, np.arange(len(values)), first))]


def axis_of(reading: Column, axes: Sequence[Column], readings: Sequence[Column]) -> Column:
    """Curves saved side by side each have their own axis, as a rule to their left."""
    if len(axes) > len(readings):
        if all(is_function_of(other, axes[0]) for other in axes[1:]):
            return axes[0]  # Such as a clock, and the time since the start.
        raise InputError(f"the x axis may be any of {listing(axes)}; name it with --x")
    if len(axes) == len(readings) and axes[0].number > readings[0].number:
        return axes[readings.index(reading)]
    return [axes[0], *(axis for axis in axes if axis.number < reading.number)][-1]


def unit_of(column: Column, given: str | None, expected: str | None = None) -> Unit | None:
    if given is None:
        return column.heading.unit
    return read_unit(given, expected or UNIT_OF_ROLE.get(column.heading.role or ""))


def in_seconds(column: Column, options: ReadOptions) -> np.ndarray:
    unit = unit_of(column, options.x_unit, "s")
    if unit is None or unit.symbol != "s":
        raise InputError(
            f"{column} has no unit of time; head it like 't (ms)', "
            "or pass --x-unit ms or --x-unit s"
        )
    return column.values * unit.scale


def in_volts(column: Column, given: str | None = None) -> np.ndarray:
    unit = unit_of(column, given, "V") or Unit("V", 1.0)
    if unit.symbol != "V":
        raise InputError(f"{column} is in {unit.symbol}, not volts")
    return column.values * unit.scale


def in_si(
    column: Column, options: ReadOptions, read_v: np.ndarray | float | None
) -> tuple[np.ndarray, str]:
    """The readings in siemens where possible, or else in amperes or as they are."""
    unit = unit_of(column, options.y_unit, "S")
    if (
        unit is None
        and options.read_voltage_v
        and column.heading.role not in ("conductance", "resistance")
    ):
        unit = Unit("A", 1.0)
    if unit is not None and unit.symbol in ("s", "V"):
        raise InputError(f"{column} is in {unit.symbol}, not a conductance or a current")
    values = column.values * (unit.scale if unit else 1)
    symbol = unit.symbol if unit and unit.symbol != "%" else "arbitrary"
    with np.errstate(divide="ignore", invalid="ignore"):
        if symbol == "ohm" or (unit is None and column.heading.role == "resistance"):
            values = 1 / values
            symbol = "S" if unit else "arbitrary"
        elif symbol == "A" and read_v is not None:
            # Meters differ in the sign they give a current, but a conductance is positive.
            values, symbol = values / read_v, "S"
            if np.nanmedian(values) < 0:
                values = -values
    return np.where(np.isfinite(values), values, np.nan), symbol


def varies(column: Column) -> bool:
    """Whether a voltage changes by more than the jitter of one that is meant to be constant."""
    values = numbers_of(column)
    return bool(np.ptp(values) > LEAST_VARIATION * np.max(np.abs(values)))


def read_voltage(
    table: Table, options: ReadOptions, roles: Sequence[str] = ("read",)
) -> float | None:
    if options.read_voltage_v is not None:
        return options.read_voltage_v
    steady = [column for column in with_role(table, *roles) if not varies(column)]
    if len(steady) != 1:
        return None
    return float(np.nanmedian(in_volts(steady[0]))) or None  # Nothing is read at 0 V.


def by_cell(table: Table) -> list[Table]:
    """One table for each value of a column named cell or device, or of row and column."""
    keys = [column for column in table.columns if column.heading.role == "cell"]
    if {key.heading.name for key in keys} == {"row"}:
        keys = []  # On its own, it merely numbers the rows.
    if not keys:
        return [table]
    labels = np.array([",".join(row) for row in zip(*(key.values for key in keys), strict=True)])
    labels = filled_down(labels)
    cells = list(dict.fromkeys(labels.tolist()))
    if len(cells) > MAX_CELLS:
        raise InputError(f"{listing(keys)} name more than the limit of {MAX_CELLS} cells")
    return [table.where(labels == cell, f"cell {cell}") for cell in cells]


def _has_numbers(column: Column) -> bool:
    return column.numeric and bool(np.isfinite(column.values).any())
