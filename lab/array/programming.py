"""`array program`: a backup, the search for each cell's ends, and write-verify."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import ArrayFault, Ends, Instrument, Range, Scan, Written
from trispike.lab.array.records import BACKUP, Records, Row
from trispike.lab.array.scanning import NOISE_STEPS, check_meter, scan_rows
from trispike.lab.array.station import On, Station, is_real, open_station
from trispike.lab.array.tables import CellTable, given_cells, read_cells
from trispike.lab.array.virtual import check_device, section_of
from trispike.model.array.cells import holds_weights
from trispike.model.array.circuit import Circuit
from trispike.model.array.section import ArraySection
from trispike.model.array.steps import Step
from trispike.model.design.keys import Design
from trispike.support.errors import InputError, RunError
from trispike.support.outputs import check_output, free_path

NO_CURVES = "has no conductance curves to hold weights by; add them with `trispike fit pulses`"


class Programming(NamedTuple):
    written: Written
    reach: Range
    """The range of which the tolerance and the errors are shares."""
    errors: np.ndarray
    """Each cell's miss after the hold."""
    duration_s: float
    is_shared: bool
    """All cells reach `reach`. Otherwise it is the narrowest cell's own range."""


class Programmed(NamedTuple):
    result: Programming
    backup: Path | None
    files: list[Path]


class Goal(NamedTuple):
    """What is to be written, in steps of the meter."""

    targets: np.ndarray
    aims: np.ndarray
    """For each target, the nearest reading that its cell can give."""
    reach: Range
    is_shared: bool


def program(
    design: Design,
    targets: Path | np.ndarray,
    output: Path | None = None,
    *,
    unit: str | None = None,
    refresh: bool = False,
    on: On = "model",
) -> Programmed:
    section = section_of(design)
    circuit = Circuit(section)
    table_path = _name_of(targets)
    records = Records(output, "program", section, on, table_path)
    backup = _backup_name(table_path, output)
    check_output(free_path(backup, BACKUP), BACKUP)
    if refresh and section.gates_per_cell == 1:
        raise InputError("--refresh is for hybrid synapses, with array.gates_per_cell = 2")
    if not is_real(on):
        check_device(design, holds_weights, NO_CURVES)
    table = read_targets(targets, section, unit)
    with open_station(design, on=on) as station, records.keeping(station):
        station.instrument.check_writable()
        try:
            before = station.instrument.scan()
            check_meter(before)
            _check_above_noise(table_path, table, before, circuit)
            records.save_backup(backup, scan_rows(before, circuit))
            result = _write_or_put_back(station, table, before, refresh)
        except ArrayFault as fault:
            if isinstance(fault.partial, Scan):
                records.readings += scan_rows(fault.partial, circuit)
            raise
        files = records.save(_result_rows(result, circuit))
    files += records.save_maps(_maps(result, circuit), result.written.status != "ok")
    return Programmed(result, records.backup, files)


def _name_of(targets: Path | np.ndarray) -> Path:
    return targets if isinstance(targets, Path) else Path("targets")


def _backup_name(table_path: Path, output: Path | None) -> Path:
    """Without an output it goes to the working folder, as the table's may be read-only."""
    if output:
        return output.with_suffix(".before.csv")
    return Path(re.sub(r"\.before(\.\d+)?$", "", table_path.stem) + ".before.csv")


def read_targets(
    targets: Path | np.ndarray, section: ArraySection, unit: str | None = None
) -> CellTable:
    """Weights from 0 to 1, or conductances that the meter can read."""
    path, circuit = _name_of(targets), Circuit(section)
    if isinstance(targets, Path):
        table = read_cells(targets, section, unit)
    else:
        table = given_cells(targets, section, unit)
    if table.is_calibrated not in (None, circuit.is_calibrated):
        was, now = ("with", "without") if table.is_calibrated else ("without", "with")
        raise InputError(
            f"{path} was read {was} calibration, so writing it {now} would change every cell; "
            "give --design the design that it was read with"
        )
    if table.is_siemens:
        # A scan reads a dead cell either side of zero.
        least = -np.inf if table.is_scan else -NOISE_STEPS * circuit.step_s
        most = (circuit.overrange - 1) * circuit.step_s
        symbol = " S"
        advice = (
            f"the meter reads 0 to {most:.3g} S. Check the table's unit, or "
            "array.feedback_ohm, array.read_v and array.max_current_a"
        )
    else:
        least, most = 0, 1
        symbol = ""
        advice = "give weights from 0 to 1, or conductances with --unit uS or the like"
    for row, column in np.argwhere((table.values < least) | (table.values > most)):
        raise InputError(
            f"{path}: the target of cell {row},{column} is {table.values[row, column]:g}{symbol}, "
            f"outside the range; {advice}"
        )
    return table


def _check_above_noise(path: Path, table: CellTable, before: Scan, circuit: Circuit) -> None:
    """Only a cell that reads nothing now may have a target that would read as nothing."""
    if not table.is_siemens or table.is_scan:
        return
    is_unreadable = (table.values > 0) & (table.values < circuit.step_s)
    is_blank = table.values.max() < circuit.step_s
    for row, column in np.argwhere((is_unreadable | is_blank) & (before.readings >= NOISE_STEPS)):
        raise InputError(
            f"{path}: the target of cell {row},{column} is {table.values[row, column]:g} S, under "
            f"the meter's range, whose step is {circuit.step_s:.3g} S. Check the table's unit, or "
            "raise array.feedback_ohm"
        )


def _write_or_put_back(
    station: Station, table: CellTable, before: Scan, refresh: bool
) -> Programming:
    """Finds the cells' ends, which erases them. If the table is then refused, it restores them."""
    instrument = station.instrument
    ends = instrument.find_ends()
    try:
        goal = _goal(instrument, ends, table)
    except (InputError, RunError) as error:
        if not instrument.is_resolved(ends.narrowest):
            raise
        earlier = CellTable(
            before.readings * instrument.circuit.step_s, is_siemens=True, is_scan=True
        )
        status = _write(station, _goal(instrument, ends, earlier), refresh=False).written.status
        back = f"{np.sum(status == 'ok')} of {status.size} cells are back at their earlier values"
        raise type(error)(f"{error}. After the search for their range, {back}") from None
    return _write(station, goal, refresh)


def write_cells(
    station: Station, values: np.ndarray, is_siemens: bool = False, refresh: bool = False
) -> Programming:
    """Writes without making a backup, and so is only for virtual arrays."""
    ends = station.instrument.find_ends()
    return _write(station, _goal(station.instrument, ends, CellTable(values, is_siemens)), refresh)


def _goal(instrument: Instrument, ends: Ends, table: CellTable) -> Goal:
    if not table.is_siemens:
        reach = instrument.shared_range(ends)
        targets = np.rint(reach.low + table.values * (reach.high - reach.low))
        return Goal(targets, targets, reach, is_shared=True)
    step_s, reach = instrument.circuit.step_s, ends.shared
    targets = np.rint(table.values / step_s)
    is_within = (reach.low <= targets) & (targets <= reach.high)
    is_shared = instrument.is_resolved(reach) and bool(np.all(is_within | ends.stuck))
    if not is_shared:
        reach = ends.narrowest
        instrument.check_resolved(reach)
    aims = np.clip(targets, ends.bottoms, ends.tops)
    tolerance = instrument.tolerance(reach)
    if table.is_scan:
        # The search has also moved cells that count as stuck, so a backup restores those too.
        reach = reach._replace(stuck=ends.stuck & (ends.spans <= tolerance))
        return Goal(targets, aims, reach, is_shared)
    for row, column in np.argwhere(~ends.stuck & (np.abs(aims - targets) > tolerance)):
        low_s, high_s = ends.bottoms[row, column] * step_s, ends.tops[row, column] * step_s
        raise InputError(
            f"the target of cell {row},{column} is {table.values[row, column]:.4g} S, outside "
            f"the range of that cell, {low_s:.4g} to {high_s:.4g} S; give one within it"
        )
    return Goal(targets, aims, reach, is_shared)


def _write(station: Station, goal: Goal, refresh: bool) -> Programming:
    instrument, reach = station.instrument, goal.reach
    start_s = station.elapsed_s()
    written = instrument.program(goal.aims.astype(np.int64), reach, refresh)
    duration_s = station.elapsed_s() - start_s
    written = _with_drift(instrument, written, reach)
    misses = written.scan.readings - goal.targets
    is_short = (written.status == "ok") & (np.abs(misses) > instrument.tolerance(reach))
    written = written._replace(
        targets=goal.targets.astype(np.int64),
        status=np.where(is_short, "out of reach", written.status),
    )
    errors = misses / (reach.high - reach.low)
    return Programming(written, reach, errors, duration_s, goal.is_shared)


def _with_drift(instrument: Instrument, written: Written, reach: Range) -> Written:
    """A cell may forget so fast that no pass finds it on target. A second hold shows that."""
    section = instrument.section
    are_missed = written.status == "not reached"
    if not (are_missed.any() and section.hold_s):
        return written
    instrument.play([Step(section.hold_s)])
    later = np.mean([instrument.scan().readings for _ in range(section.verify_scans)], axis=0)
    growth = np.abs(later - written.targets) - np.abs(written.scan.readings - written.targets)
    has_drifted = are_missed & (growth > instrument.tolerance(reach))
    return written._replace(status=np.where(has_drifted, "drifted", written.status))


def _result_rows(result: Programming, circuit: Circuit) -> list[Row]:
    written = result.written
    rows = scan_rows(written.scan, circuit)
    for row in rows:
        cell = row["row"], row["column"]
        row["target"] = written.targets[cell] * circuit.step_s
        row["error (%)"] = 100 * result.errors[cell]
        row["status"] = written.status[cell]
    return rows


def _maps(result: Programming, circuit: Circuit) -> dict[str, np.ndarray]:
    written, step_us = result.written, circuit.step_s * 1e6

    def without_stuck(values: np.ndarray) -> np.ndarray:
        return np.where(result.reach.stuck, np.nan, values)

    return {
        "Target (uS)": written.targets * step_us,
        f"After {circuit.section.hold_s:g} s (uS)": without_stuck(written.scan.readings * step_us),
        "Error (% of the range)": without_stuck(100 * result.errors),
    }
