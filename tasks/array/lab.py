"""Scans, write-verify, and the check of a new board."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import ArrayFault, Range, Scan, Written
from trispike.model.array.circuit import FULL_SCALE, TICK_S, Circuit
from trispike.model.array.section import ArraySection
from trispike.model.design import Design
from trispike.model.errors import InputError, RunError
from trispike.model.outputs import free_path
from trispike.tasks.array.bench import Bench, open_bench, section_of
from trispike.tasks.array.records import (
    KEPT_READINGS,
    READINGS,
    Row,
    check_readings_path,
    draw_maps,
    kept_on_failure,
)
from trispike.tasks.array.tables import read_cells
from trispike.tasks.csv_file import write_rows

LARGEST_PLAIN_S = 1e-3  # a table without a unit that stays below this is in siemens
NOISE_STEPS = 8
LARGEST_DARK = FULL_SCALE // 8


class Programming(NamedTuple):
    written: Written
    reach: Range
    errors: np.ndarray
    """After the hold, as shares of the range."""
    duration_s: float


def scan_rows(scan: Scan, circuit: Circuit) -> list[Row]:
    """In the order of reading. Each column's dark reading comes just before its cells."""
    rows = len(scan.readings)
    return [
        {
            "row": row,
            "column": column,
            "t (s)": (column * (rows + 1) + row + 1) * circuit.reading_ticks * TICK_S,
            "raw": int(code + scan.dark[column]),
            "raw dark": int(scan.dark[column]),
            "read voltage (V)": circuit.read_v,
            "I (A)": code * circuit.step_a,
            "G (S)": code * circuit.step_s,
        }
        for (column, row), code in np.ndenumerate(scan.readings.T)
        if np.isfinite(code)
    ]


def scan(design: Design, output: Path | None = None, on: str = "model") -> np.ndarray:
    """Each cell's conductance. Writes `output`, and a heat map beside it."""
    check_readings_path(output)
    circuit, rows = Circuit(section_of(design)), list[Row]()
    with open_bench(design, on=on) as bench, kept_on_failure(output, rows):
        try:
            found = bench.instrument.scan()
        except ArrayFault as fault:
            rows += scan_rows(fault.partial, circuit)
            raise
    if output:
        write_rows(output, READINGS, scan_rows(found, circuit))
        draw_maps(output.with_suffix(".png"), {"G (uS)": found.readings * circuit.step_s * 1e6})
    return found.readings * circuit.step_s


def read_targets(path: Path, section: ArraySection, unit: str | None) -> tuple[np.ndarray, bool]:
    """Weights from 0 to 1, or conductances; and whether they are the latter."""
    values, is_siemens = read_cells(path, section, unit)
    is_siemens = is_siemens or bool(0 < np.nanmax(values) < LARGEST_PLAIN_S)
    for row, column in np.argwhere(~((values >= 0) & (values <= 1))):
        value = values[row, column]
        problem = "is missing" if np.isnan(value) else f"is {value:g}, outside the range"
        raise InputError(
            f"{path}: the target of cell {row},{column} {problem}; give weights from 0 to 1, "
            "or conductances with a unit such as --unit uS"
        )
    return values, is_siemens


def write_cells(
    bench: Bench, values: np.ndarray, is_siemens: bool = False, refresh: bool = False
) -> Programming:
    instrument = bench.instrument
    reach = instrument.find_range()
    span, start_s = reach.high - reach.low, bench.elapsed_s()
    codes = values / instrument.circuit.step_s if is_siemens else reach.low + values * span
    written = instrument.program(np.rint(codes).astype(np.int64), reach, refresh)
    errors = (written.scan.readings - written.targets) / span
    return Programming(written, reach, errors, bench.elapsed_s() - start_s)


def program(
    design: Design,
    weights: Path,
    output: Path | None = None,
    *,
    unit: str | None = None,
    refresh: bool = False,
    on: str = "model",
) -> Programming:
    """Finds the range that all cells reach, writes them, and judges them after the hold."""
    check_readings_path(output, weights)
    section = section_of(design)
    circuit, rows = Circuit(section), list[Row]()
    if refresh and section.gates_per_cell == 1:
        raise InputError("--refresh is for hybrid synapses, with array.gates_per_cell = 2")
    values, is_siemens = read_targets(weights, section, unit)
    with open_bench(design, on=on) as bench, kept_on_failure(output, rows):
        if output:  # finding the range erases the cells, even if a target is then refused
            before = scan_rows(bench.instrument.scan(), circuit)
            backup = free_path(output.with_suffix(".before.csv"), KEPT_READINGS)
            write_rows(backup, KEPT_READINGS, before)
        try:
            result = write_cells(bench, values, is_siemens, refresh)
        except ArrayFault as fault:
            rows += scan_rows(fault.partial, circuit) if isinstance(fault.partial, Scan) else []
            raise
    if output:
        written, micro = result.written, circuit.step_s * 1e6
        rows = scan_rows(written.scan, circuit)
        for row in rows:
            cell = row["row"], row["column"]
            row["target"] = written.targets[cell] * circuit.step_s
            row["error (%)"], row["status"] = 100 * result.errors[cell], written.status[cell]
        write_rows(output, READINGS, rows)
        healthy = np.where(result.reach.stuck, np.nan, 1)
        maps = {
            "Target (uS)": written.targets * micro,
            f"After {section.hold_s:g} s (uS)": written.scan.readings * micro * healthy,
            "Error (% of the range)": 100 * result.errors * healthy,
        }
        draw_maps(output.with_suffix(".png"), maps, written.status != "ok")
    return result


def check_wiring(bench: Bench) -> Scan:
    """What the controller's own self-test cannot see without closing switches. No gate is used."""
    found = bench.instrument.scan()
    if np.abs(found.dark).max() > LARGEST_DARK:
        raise RunError(
            "current flows with every row off; check the amplifier, and that idle lines and "
            "IN+ are at the reference"
        )
    if np.median(found.readings) < -NOISE_STEPS:
        raise RunError("the currents are negative: the INA226's IN+ and IN- are swapped")
    silent = found.readings < NOISE_STEPS
    if silent.all():
        raise RunError(
            "no cell conducts; check enable_n, the switches' supply and the array's bonds, or "
            "raise array.feedback_ohm"
        )
    lines = [
        f"{name} {line}"
        for name, axis in (("row", 1), ("column", 0))
        for line in np.flatnonzero(silent.all(axis=axis) & (silent.shape[axis] > 1))
    ]
    if lines:
        raise RunError(
            f"nothing conducts in {', '.join(lines)}; check the switches and bonds there"
        )
    return found
