"""Scans, and the check of a new board."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import ArrayFault, Scan
from trispike.lab.array.records import Records, Row
from trispike.lab.array.station import On, Station, open_station, section_of
from trispike.model.array.circuit import FULL_SCALE, TICK_S, Circuit
from trispike.model.design.keys import Design
from trispike.support.errors import RunError

NOISE_STEPS = 8
LARGEST_DARK = FULL_SCALE // 8


class Scanned(NamedTuple):
    conductance_s: np.ndarray
    files: list[Path]
    """The readings and their heat map."""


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


def scan(design: Design, output: Path | None = None, on: On = "model") -> Scanned:
    section = section_of(design)
    circuit, records = Circuit(section), Records(output, "scan", section, on)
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
    """What the controller's own self-test cannot see without closing switches. No gate is used."""
    found = station.instrument.scan()
    check_meter(found)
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
