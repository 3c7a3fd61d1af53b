"""Choosing a table's columns by their headings or by the user's options, and scaling them to SI."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trispike.model.errors import InputError
from trispike.tasks.measurements.headers import UNIT_OF_ROLE, Unit, read_heading, read_unit
from trispike.tasks.measurements.table import Column, Table

READING_ROLES = ("conductance", "resistance", "current")
MAX_CELLS = 256


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say itself. A column is given by its heading or its number from 1."""

    x: Sequence[str] = ()
    y: Sequence[str] = ()
    x_unit: str | None = None
    y_unit: str | None = None
    read_voltage_v: float | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for option, unit in (("--x-unit", self.x_unit), ("--y-unit", self.y_unit)):
            if unit is not None and read_unit(unit) is None:
                raise InputError(f"{option} {unit}: not a unit such as ms, mV, uS, nA, kohm or %")
        if self.read_voltage_v is not None and not 1e-9 < abs(self.read_voltage_v) < 1e4:
            raise InputError(f"--read-voltage {self.read_voltage_v}: must be volts other than 0")
        try:
            "t".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding}: not a known text encoding") from None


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
    shown = [
        f"{c.number} = " * bool(numbered and c.heading.text)
        + str(c)
        + ("" if c.numeric else f" (text such as {str(c.values[len(c.values) // 2])[:20]!r})")
        for c in columns[:8]
    ]
    return ", ".join(shown) + (f" and {len(columns) - 8} more" if len(columns) > 8 else "")


def reading_columns(
    table: Table, options: ReadOptions, taken: Sequence[Column] = ()
) -> list[Column]:
    """Those named, or the most direct measure of conductance, or those of unknown meaning."""
    if options.y:
        return named(table, options.y)
    for roles in [*((role, "reading") for role in READING_ROLES), ("reading",), ("dw",), (None,)]:
        found = [column for column in with_role(table, *roles) if column not in taken]
        if any(column.heading.role == roles[0] for column in found):
            return found
    raise InputError(
        f"no column of conductance or current among {listing(table.columns)}; name it with --y"
    )


def axis_columns(
    table: Table, options: ReadOptions, roles: Sequence[str], what: str
) -> list[Column]:
    """Those named, or those of the first role present, or the first of two without a meaning."""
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
        return others[:1]
    raise InputError(
        f"no column of {what} among {listing(table.columns)}; if there is one, name it with --x"
    )


def axis_of(reading: Column, axes: Sequence[Column], readings: int) -> Column:
    """Curves saved side by side each have their own axis, to their left."""
    if len(axes) > readings:
        raise InputError(f"the x axis may be any of {listing(axes)}; name it with --x")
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
    return column.values * unit.scale * column.heading.sign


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
            values, symbol = 1 / values, "S" if unit else symbol
        elif symbol == "A" and read_v is not None:
            # Meters differ in the sign they give a current, but a conductance is positive.
            values, symbol = values / read_v, "S"
            values = values * (-1 if np.nanmedian(values) < 0 else 1)
    return np.where(np.isfinite(values), values, np.nan), symbol


def is_swept(column: Column) -> bool:
    """More than the jitter of a measured voltage that is meant to be constant."""
    values = column.values[np.isfinite(column.values)]
    return bool(np.ptp(values) > 0.1 * np.max(np.abs(values)))


def read_voltage(
    table: Table, options: ReadOptions, roles: Sequence[str] = ("read",)
) -> float | None:
    if options.read_voltage_v is not None:
        return options.read_voltage_v
    steady = [column for column in with_role(table, *roles) if not is_swept(column)]
    return float(np.nanmedian(in_volts(steady[0]))) or None if len(steady) == 1 else None


def by_cell(table: Table) -> list[Table]:
    """One table for each value of a column named cell or device, or of row and column."""
    keys = [column for column in table.columns if column.heading.role == "cell"]
    if {key.heading.name for key in keys} == {"row"}:
        keys = []  # On its own, it merely numbers the rows.
    if not keys:
        return [table]
    labels = np.array([",".join(row) for row in zip(*(key.values for key in keys), strict=True)])
    cells = list(dict.fromkeys(labels.tolist()))
    if len(cells) > MAX_CELLS:
        raise InputError(f"{listing(keys)} name more than the limit of {MAX_CELLS} cells")
    return [table.where(labels == cell, f"cell {cell}") for cell in cells]


def _has_numbers(column: Column) -> bool:
    return column.numeric and bool(np.isfinite(column.values).any())
