"""Runs a protocol on some cells, and keeps every reading."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trispike.host.array import ArrayFault, TakenReading
from trispike.lab.array.protocols import PROTOCOLS, TRIAL_PROTOCOLS, Options, Point, Protocols
from trispike.lab.array.records import Records, Row
from trispike.lab.array.station import On, open_station
from trispike.lab.array.virtual import section_of
from trispike.model.array.circuit import TICK_S, Circuit
from trispike.model.array.steps import Step, encode
from trispike.model.design.keys import Design
from trispike.support.errors import InputError, suggest
from trispike.support.progress import Progress, no_progress

DEFAULT_OPTIONS = Options()

log = logging.getLogger(__name__)


class Measurement(NamedTuple):
    rows: list[Row]
    readings: int
    duration_s: float
    files: list[Path]
    """The output, and for timing windows, whose rows each stand for many readings, a raw file."""


def measure(
    design: Design,
    protocol: str,
    output: Path | None = None,
    *,
    cells: Sequence[tuple[int, int]] = (),
    options: Options = DEFAULT_OPTIONS,
    on: On = "model",
    progress: Progress = no_progress,
) -> Measurement:
    name, section = protocol.lower(), section_of(design)
    if name not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol}; {suggest(protocol, PROTOCOLS)}")
    options.check_for(name)
    records = Records(output, f"measure {name}", section, on, options.steps_file)
    circuit = Circuit(section)
    has_trials = name in TRIAL_PROTOCOLS
    # Should the run stop, `records` saves what its own lists hold by then.
    raw = records.readings
    rows: list[Row] = records.points if has_trials else []
    default_cell = None if has_trials else (0, 0)
    with open_station(design, on=on) as station, records.keeping(station):
        instrument = station.instrument
        points: list[Point] = []
        for cell in dict.fromkeys(cells or (default_cell,)):
            points += PROTOCOLS[name](Protocols(instrument, cell, options))
        ticks = 0
        for point in points:  # All is checked before the first pulse.
            encoded = encode(point.steps, circuit)
            instrument.check_room(len(encoded.words) + len(encoded.readings))
            ticks += encoded.ticks
        log.info("This takes %.1f s on the array.", ticks * TICK_S)
        if section.gate_wiring != "cell":
            log.warning("Every cell on the same gate line gets the pulses too.")
        for done, point in enumerate(points, 1):
            start_s = station.elapsed_s()
            try:
                taken = _rows(instrument.play(point.steps), start_s, circuit)
            except ArrayFault as fault:
                raw += _rows(fault.partial, start_s, circuit)
                raise
            raw += taken
            rows += point.rows(taken)
            progress("Measuring", done, len(points))
        duration_s = station.elapsed_s()
        files = records.save(rows, raw if has_trials else ())
    return Measurement(rows, len(raw), duration_s, files)


def _rows(readings: list[TakenReading], start_s: float, circuit: Circuit) -> list[Row]:
    """A row for each reading but the list's first, which is the dark one."""
    return [
        {
            "cell": _name_of_cells(step),
            "t (s)": start_s + time_s,
            "gate (V)": circuit.gate_code(step.gate_v) * circuit.gate_step_v,
            "light": int(step.light),
            "read voltage (V)": circuit.read_v,
            "raw": code,
            "raw dark": readings[0].code,
            "G (S)": (code - readings[0].code) * circuit.step_s,
        }
        for time_s, step, code in readings[1:]
    ]


def _name_of_cells(step: Step) -> str:
    """Such as "r2c3" for one cell, or "c3" for a whole column."""
    column = f"c{step.columns[0]}"
    return f"r{step.rows[0]}{column}" if len(step.rows) == 1 else column
