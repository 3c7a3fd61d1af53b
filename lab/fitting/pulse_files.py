"""From files of pulse responses to fitted cells: which ramp goes which way, and with which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trispike.lab.curves.pulses import are_partial, fit_pulses
from trispike.lab.curves.ramps import Ramp, split_ramps
from trispike.lab.curves.result import OTHER_BRANCH
from trispike.lab.fitting.cell import Cell
from trispike.lab.fitting.groups import (
    Group,
    Source,
    naming_files,
    read_groups,
    try_each,
    with_unit,
)
from trispike.lab.measurements.columns import with_role
from trispike.lab.measurements.options import DEFAULT_OPTIONS, ReadOptions, is_named, line_range
from trispike.lab.measurements.pulse_series import pulse_series
from trispike.lab.measurements.series import Series
from trispike.support.errors import InputError

DIRECTIONS = {True: "potentiation", False: "depression"}
"""By whether a ramp rises."""
DIRECTION_WORDS = {
    True: re.compile(r"potentiat|ltp|(?<![a-z])(g_?p|pot)(?![a-z])", re.I),
    False: re.compile(r"depress|ltd|(?<![a-z])(g_?d|dep)(?![a-z])", re.I),
}


@dataclass(frozen=True)
class Curves:
    """A series, cut into its ramps."""

    series: Series
    ramps: list[Ramp]

    def lines(self, ramp: Ramp) -> np.ndarray:
        return self.series.table.lines[self.series.rows[ramp.places]]

    def labels(self, ramp: Ramp) -> list[str]:
        """The labels in the middle of the ramp, since its ends may belong to its neighbours."""
        return self.series.labels[ramp.places[len(ramp.places) // 2]].split("|")


def fit_pulse_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    use: str | None = None,
    reverse: Sequence[str] = (),
    branch: str | None = None,
) -> list[Cell]:
    """A table with both directions is a cell. Tables with one are paired in the order given.

    `reverse` names curves that are stored last pulse first. `branch` is one of `DIRECTIONS`.
    """
    groups, unwanted = read_groups(sources, options, pulse_series)
    tables, uncut = try_each(groups, lambda group: _cut_all(group, options), list)
    tables = _with_reversed(tables, reverse)
    if branch is None:
        _require_clear_directions(tables)
    cells = _paired(tables, cell)
    if uncut and branch is None and any(len(_directions(curves)) == 1 for curves in cells):
        # It is more likely the missing curve than a dead cell.
        with naming_files(uncut[0].series):
            raise InputError(
                f"{uncut[0].series[0].left_out[-1].reason}; --branch fits one direction alone"
            )
    fitted, failed = try_each(cells, lambda curves: _fit(curves, cell, use, branch), _series)
    return fitted + uncut + failed + unwanted


def _series(cell: Sequence[Curves]) -> Group:
    return [curves.series for curves in cell]


def _directions(cell: Sequence[Curves]) -> set[bool]:
    return {ramp.rises for curves in cell for ramp in curves.ramps}


def _cut_all(group: Group, options: ReadOptions) -> list[Curves]:
    found = []
    for series in group:
        try:
            found.append(_cut(series, options))
        except InputError as error:
            column = f"{series.columns[-1]}: " if len(group) > 1 else ""
            raise type(error)(f"{column}{error}") from None
    return found


def _cut(series: Series, options: ReadOptions) -> Curves:
    breaks = np.flatnonzero(series.labels[1:] != series.labels[:-1]) + 1
    ramps, left_out = split_ramps(series.x, series.y, breaks, keep_idle=options.keep_all)
    return Curves(series.noting(left_out), ramps)


def _with_reversed(tables: list[list[Curves]], reverse: Sequence[str]) -> list[list[Curves]]:
    unused = set(reverse)

    def turned(curves: Curves) -> Curves:
        names = [{name for name in reverse if _answers_to(name, curves, r)} for r in curves.ramps]
        unused.difference_update(*names)
        if not any(names):
            return curves
        ramps = [r.reversed() if own else r for r, own in zip(curves.ramps, names, strict=True)]
        note = f"read {', '.join(sorted(set().union(*names)))} from its last reading to its first"
        return Curves(replace(curves.series, counts_down=False).with_note(note), ramps)

    tables = [[turned(curves) for curves in table] for table in tables]
    if unused:
        raise InputError(
            f"--reverse {min(unused)}: no curve has that name; give a file, a sheet, a column's "
            "heading or number, a label, or a ramp's lines such as 32-62"
        )
    return tables


def _answers_to(name: str, curves: Curves, ramp: Ramp) -> bool:
    lines = line_range(name)
    if lines and lines[0] < lines[1]:
        return bool(lines[0] <= np.median(curves.lines(ramp)) <= lines[1])
    table, column = curves.series.table, curves.series.columns[-1]
    parts = [
        *table.part.split(", "),
        column.heading.text,
        column.heading.name,
        f"column {column.number}",
    ]
    words = [label for label in curves.labels(ramp) if not label.isdigit()]
    return is_named(name, parts + words, table.path)


def _require_clear_directions(tables: list[list[Curves]]) -> None:
    """A depression curve stored in ascending order looks like potentiation, and the reverse."""
    everything = [curves for table in tables for curves in table]
    directions = _directions(everything)
    with naming_files(_series(everything)):
        _require_names_agree(everything)
        for curves in everything:
            # Beside potentiation, falling readings with falling numbers draw a closed loop.
            if curves.series.counts_down and (
                len(directions) == 1 or True in _directions([curves])
            ):
                raise InputError(
                    f"{curves.series.columns[0]} only counts down, so the order of the pulses is "
                    f"unclear; pass --reverse {_quoted(curves.series.table.path.name)} if the last "
                    "row came first, or --branch depression if this is depression as it stands"
                )
        ramps = [(curves, ramp) for curves in everything for ramp in curves.ramps]
        are_cells = all(c.series.cell or "cell" in c.series.table.part for c in everything)
        if len(directions) == 1 and not are_cells and (len(ramps) == 2 or len(tables) > 1):
            (rises,) = directions
            raise InputError(
                f"all {len(ramps)} curves {'rise' if rises else 'fall'}. If one is "
                f"{DIRECTIONS[not rises]} stored last pulse first, say so, as with "
                f"--reverse {_quoted(_name_of(*ramps[-1], everything))}; if all are "
                f"{DIRECTIONS[rises]}, pass --branch {DIRECTIONS[rises]}"
            )


def _require_names_agree(everything: list[Curves]) -> None:
    found: dict[str, set[bool]] = {}
    for curves in everything:
        table, column = curves.series.table, curves.series.columns[-1]
        for ramp in curves.ramps:
            for name in (table.path.name, table.part, column.heading.text, *curves.labels(ramp)):
                found.setdefault(name, set()).add(ramp.rises)
    for name, directions in found.items():
        meant = {rises for rises, words in DIRECTION_WORDS.items() if words.search(name)}
        if len(meant) == 1 and not meant & directions:
            (rises,) = directions
            raise InputError(
                f"{name!r} is named as {DIRECTIONS[not rises]}, but goes the other way. "
                f"Pass --reverse {_quoted(name)} if it is stored last pulse first, or such as "
                "--y-unit kohm if the readings are resistances"
            )


def _name_of(curves: Curves, ramp: Ramp, everything: list[Curves]) -> str:
    """The simplest name that tells this ramp from those before it."""
    table, first = curves.series.table, everything[0].series.table
    if table.path != first.path:
        return str(table.path)
    if table.part != first.part:
        return table.part.split(", ")[-1]
    if len(everything) > 1:
        return str(curves.series.columns[-1].number)
    return f"{curves.lines(ramp).min()}-{curves.lines(ramp).max()}"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w./-]+", name) else f'"{name}"'


def _paired(tables: list[list[Curves]], cell: str | None) -> list[list[Curves]]:
    if cell is not None:
        return [[curves for table in tables for curves in table]]
    ups, downs, whole = (
        [table for table in tables if _directions(table) == directions]
        for directions in ({True}, {False}, {True, False})
    )
    if not (ups and downs):
        return whole + ups + downs
    if len(ups) != len(downs):
        with naming_files([series for table in ups + downs for series in _series(table)]):
            raise InputError(
                f"{len(ups)} rising and {len(downs)} falling tables do not pair up; give one of "
                "each for every cell, or --cell NAME if all are of one cell, or --reverse NAME "
                "for one that is stored last pulse first"
            )
    return whole + [up + down for up, down in zip(ups, downs, strict=True)]


def _fit(cell: list[Curves], name: str | None, use: str | None, branch: str | None) -> Cell:
    if branch is not None:
        cell = _without(cell, [DIRECTIONS[r.rises] != branch for r in _ramps(cell)], OTHER_BRANCH)
        if not _ramps(cell):
            raise InputError(f"--branch {branch}: no curve goes that way; see --reverse")
    reason = "in a ramp that crosses only part of the range"
    cell = _without(cell, are_partial(_ramps(cell)).tolist(), reason)
    fit, group = fit_pulses(_ramps(cell), use), _series(cell)
    is_against_time = any(len(s.columns) == 1 and with_role(s.table, "time") for s in group)
    if is_against_time:
        if (fit.poor or _directions(cell) == {False}) and use is None and branch is None:
            raise InputError(
                "a trace against time, unlike a pulse response; try `fit decay` or "
                "`fit retention`, or pass --use table if each row is one pulse"
            )
        fit = replace(fit, notes=(*fit.notes, "each row is taken as one pulse"))
    return Cell(group, [with_unit(fit, group)], name)


def _ramps(cell: Sequence[Curves]) -> list[Ramp]:
    return [ramp for curves in cell for ramp in curves.ramps]


def _without(cell: list[Curves], marked: list[bool], reason: str) -> list[Curves]:
    """The cell without the marked ramps. `marked` has an entry for each of its ramps."""
    found, marks = [], iter(marked)
    for curves in cell:
        kept = [ramp for ramp in curves.ramps if not next(marks)]
        lost = np.zeros(len(curves.series.y), bool)
        for ramp in curves.ramps:
            lost[ramp.places] = True
        for ramp in kept:  # Two ramps share the reading at their turn.
            lost[ramp.places] = False
        found.append(Curves(curves.series.noting({reason: lost}), kept))
    return found
