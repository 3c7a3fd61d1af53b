"""`array scan`, and what a scan shows of a new board's wiring."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import ArrayFault, Scan
from trispike.lab.array.records import Records, Row
from trispike.lab.array.station import On, Station, open_station
from trispike.lab.array.virtual import section_of
from trispike.model.array.circuit import FULL_SCALE, TICK_S, Circuit
from trispike.model.design.keys import Design
from trispike.support.errors import RunError

NOISE_STEPS = 8  # A smaller reading cannot be told from none.
LARGEST_DARK = FULL_SCALE // 8  # of a column's reading with every row off


class Scanned(NamedTuple):
    conductance_s: np.ndarray
    files: list[Path]
    """The readings and their heat map."""


def scan_rows(scan: Scan, circuit: Circuit) -> list[Row]:
    """A row for each cell that was read. Its time counts the dark reading before each column."""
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


def scan(design: Design, output: Path | None = None, on: On = "model") -> Scanned:
    section = section_of(design)
    circuit = Circuit(section)
    records = Records(output, "scan", section, on)
    with open_station(design, on=on) as station, records.keeping(station):
        try:
            found = station.instrument.scan()
        except ArrayFault as fault:
            records.readings += scan_rows(fault.partial, circuit)
            raise
        files = records.save(scan_rows(found, circuit))
    conductance_s = found.readings * circuit.step_s
    return Scanned(conductance_s, files + records.save_maps({"G (uS)": conductance_s * 1e6}))


def check_meter(found: Scan) -> None:
    if np.abs(found.dark).max() > LARGEST_DARK:
        raise RunError(
            "current flows with every row off; check the amplifier, and that idle lines and "
            "IN+ are at the reference"
        )
    if np.median(found.readings) < -NOISE_STEPS:
        raise RunError("the currents are negative: the INA226's IN+ and IN- are swapped")


def check_wiring(station: Station) -> Scan:
    """Finds the faults that show only when switches close. No gate is driven."""
    found = station.instrument.scan()
    check_meter(found)
    silent = found.readings < NOISE_STEPS
    if silent.all():
        raise RunError(
            "no cell conducts; check enable_n, the switches' supply and the array's bonds, or "
            "raise array.feedback_ohm"
        )
    # A line of a single cell would be named for what may be the cell's own fault.
    rows, columns = silent.shape
    lines = []
    if columns > 1:
        lines += [f"row {row}" for row in np.flatnonzero(silent.all(axis=1))]
    if rows > 1:
        lines += [f"column {column}" for column in np.flatnonzero(silent.all(axis=0))]
    if lines:
        raise RunError(
            f"nothing conducts in {', '.join(lines)}; check the switches and bonds there"
        )
    return found
