"""`array calibrate`: the true read voltage and gain, from known resistors in the socket."""

import logging
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import ArrayFault, Instrument
from trispike.lab.array.scanning import NOISE_STEPS
from trispike.lab.array.station import is_real, open_station
from trispike.lab.array.tables import read_cells
from trispike.lab.array.virtual import section_of
from trispike.model.array.circuit import SHUNT_STEP_V, Circuit
from trispike.model.array.ports import Fault
from trispike.model.array.section import CALIBRATION_KEYS, ArraySection
from trispike.model.array.steps import Step
from trispike.model.array.tolerances import Calibration, solve_calibration
from trispike.model.design.file import changed
from trispike.model.design.keys import Design
from trispike.support.errors import InputError

SCANS = 16
LEAST_STEPS = 200  # of a resistor's reading, so that the meter's step is half a percent of it
SUGGESTED_STEPS = 1000  # of a resistor that Trispike proposes for the cells
MOST_OF_RANGE = 0.75  # leaves room for the errors that are to be measured
# What resistors of 1%, on the board and in the socket, can explain together with the chips' limits.
LARGEST_SPREAD = 0.025
LARGEST_GAIN_ERROR = 0.03
LARGEST_READ_ERROR_V = 0.025
LARGEST_SUPPLY_ERROR = 0.05
RESISTANCE = re.compile(r"([-+]?[\d.,]+(?:e[-+]?\d+)?) *([kKMG]?) *(?i:ohms?|\u03a9|\u2126)?")
PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}

log = logging.getLogger(__name__)


class Resistors(NamedTuple):
    cells_s: np.ndarray
    """[row, column]; 0 where none is fitted."""
    to_ground_s: float
    may_be_empty: bool = False
    """One value was given for all cells, and those that read nothing have no resistor."""


class Calibrated(NamedTuple):
    design: Design
    """With the calibration in its [array] table."""
    found: Calibration
    error_before: float
    """The share by which uncalibrated conductances are too large."""
    spread: float
    """The most by which a calibrated resistor differs from its given value, as a share."""
    resistors: int


def front_end_named(section: ArraySection, on: str) -> str:
    """The text of array.calibrated_for: all of the design that a calibration depends on."""
    keys = ["supply_v", "read_v", "feedback_ohm"]
    if not is_real(on):
        keys += ["resistor_tolerance", "seed"]
    values = ", ".join(f"{key} {getattr(section, key):.9g}" for key in keys)
    kind = "real" if is_real(on) else "virtual"
    return f"a {kind} array with {values}"


def without_calibration(design: Design) -> Design:
    return changed(design, {"array": dict.fromkeys(CALIBRATION_KEYS)})


def with_own_calibration(design: Design, on: str) -> Design:
    """Drops the calibration of another front end, which would be worse than none."""
    section = design.array
    if section is None or section.calibrated_for in (None, front_end_named(section, on)):
        return design
    log.warning(
        "The calibration is left out. It is of %s, and this is %s.",
        section.calibrated_for,
        front_end_named(section, on),
    )
    return without_calibration(design)


def read_resistors(section: ArraySection, cells: str | None, to_ground: str | None) -> Resistors:
    """`cells` is a resistance or a table's name. Left out, each is one that suits the meter."""
    circuit = Circuit(Circuit(section).built)  # without any earlier calibration
    ground_v = section.supply_v / 2
    half_range_ohm = ground_v / (circuit.overrange / 2 * circuit.step_a)
    shape = section.rows, section.columns
    is_table = cells is not None and _names_a_file(cells)
    if cells is None:
        ohm = float(f"{min(half_range_ohm, 1 / (SUGGESTED_STEPS * circuit.step_s)):.1g}")
        cells_s = np.full(shape, 1 / ohm)
        to_ground = to_ground or f"{half_range_ohm:.1g}"
    elif is_table:
        cells_s, is_siemens, *_ = read_cells(Path(cells), section)
        if not is_siemens or cells_s.min() < 0 or cells_s.max() < circuit.step_s:
            raise InputError(f"{cells} must hold resistors; give it a title such as 'R (kohm)'")
        cells_s = np.where(cells_s < circuit.step_s, 0, cells_s)
        if to_ground is None:
            raise InputError("with a table of resistors, give --to-ground as well")
    else:
        cells_s = np.full(shape, 1 / _ohm_of(cells, "--resistors"))
    ground_s = 1 / _ohm_of(to_ground, "--to-ground") if to_ground else float(cells_s.max())
    for siemens in np.unique(cells_s[cells_s > 0]):
        _check_readable(circuit, 1 / siemens, circuit.read_v, "in a cell (--resistors)")
    _check_readable(circuit, 1 / ground_s, ground_v, "to ground (--to-ground)")
    return Resistors(cells_s, ground_s, may_be_empty=not is_table)


def _names_a_file(text: str) -> bool:
    """The suffix of "r.csv" starts with a letter, and that of "1.2M" does not."""
    return Path(text).suffix[1:2].isalpha() or Path(text).is_file()


def _ohm_of(text: str, option: str) -> float:
    found = RESISTANCE.fullmatch(text.strip())
    try:
        ohm = float(found[1]) * PREFIXES[found[2]] if found else math.nan
    except ValueError:
        ohm = math.nan
    if not 0 < ohm < math.inf:
        raise InputError(f"{option} takes a resistance such as 1M, 470kohm or 1.2e6, not {text}")
    return ohm


def _check_readable(circuit: Circuit, ohm: float, across_v: float, where: str) -> None:
    least_ohm = across_v / (MOST_OF_RANGE * circuit.overrange * circuit.step_a)
    most_ohm = across_v / (LEAST_STEPS * circuit.step_a)
    if not least_ohm <= ohm <= most_ohm:
        raise InputError(
            f"a resistor of {ohm:.4g} ohm {where} is outside what the meter reads well; "
            f"fit one of {least_ohm:.3g} to {most_ohm:.3g} ohm"
        )


def calibrate(design: Design, resistors: Resistors, on: str = "model") -> Calibrated:
    """It only reads: no gate is driven. A virtual array gets these resistors in its socket."""
    design = without_calibration(design)
    with open_station(design, on=on) as station:
        if station.analog:
            station.analog.fit_resistors(resistors.cells_s, resistors.to_ground_s)
        found, misses = measure_calibration(station.instrument, resistors)
    section, circuit = section_of(design), Circuit(section_of(design))
    keys = {
        "measured_read_v": float(f"{found.read_v:.6g}"),
        "measured_feedback_ohm": float(f"{found.feedback_ohm:.6g}"),
        "calibrated_for": front_end_named(section, on),
    }
    error = found.read_v * found.feedback_ohm / (circuit.read_v * section.feedback_ohm) - 1
    spread = float(np.abs(misses).max())
    return Calibrated(changed(design, {"array": keys}), found, error, spread, len(misses))


def measure_calibration(
    instrument: Instrument, resistors: Resistors
) -> tuple[Calibration, np.ndarray]:
    """The calibration, and the share by which each fitted resistor differs from the others."""
    try:
        scans = [instrument.scan() for _ in range(SCANS)]
    except ArrayFault as error:
        if error.fault != Fault.OVERRANGE:
            raise
        raise InputError(
            "a reading is over the meter's range: a resistor in the socket is smaller than given, "
            "or shorted"
        ) from None
    # With no column selected, the meter reads only its own offset and the amplifier's.
    zero = np.mean([reading.code for reading in instrument.play([Step(read=True)] * SCANS)])
    ground_steps = zero - np.mean([scan.dark[0] for scan in scans])
    if ground_steps < LEAST_STEPS / 2:
        raise InputError(
            "no current flows from column 0 to ground; fit the resistor of --to-ground between "
            "the socket's COL0 and GND, and switch the gate supplies on"
        )
    cells_steps = np.mean([scan.readings for scan in scans], axis=0)
    steps_per_s, misses = _steps_per_siemens(cells_steps, resistors)
    found = solve_calibration(
        instrument.circuit,
        steps_per_s * SHUNT_STEP_V,
        float(ground_steps) * SHUNT_STEP_V / resistors.to_ground_s,
        instrument.monitor_v(),
    )
    _check_plausible(found, instrument.circuit)
    return found, misses


def _steps_per_siemens(cells_steps: np.ndarray, resistors: Resistors) -> tuple[float, np.ndarray]:
    """The mean reading for each siemens, and the share by which each cell misses that mean."""
    conducts, is_fitted = cells_steps >= NOISE_STEPS, resistors.cells_s > 0
    if not conducts.any():
        raise InputError(
            "no cell conducts; fit the resistors between the socket's rows and columns"
        )
    for row, column in np.argwhere(conducts & ~is_fitted):
        raise InputError(f"cell {row},{column} conducts, but the table gives it no resistor")
    if resistors.may_be_empty:
        is_fitted = conducts
    per_s = cells_steps[is_fitted] / resistors.cells_s[is_fitted]
    misses = per_s / np.median(per_s[per_s > 0]) - 1
    worst = np.argmax(np.abs(misses))
    if abs(misses[worst]) > LARGEST_SPREAD:
        row, column = np.argwhere(is_fitted)[worst]
        raise InputError(
            f"the socket does not hold the resistors that were given: against the others, cell "
            f"{row},{column} conducts {abs(misses[worst]):.1%} too "
            f"{'much' if misses[worst] > 0 else 'little'}. Fit resistors of 1% or better, or give "
            "a table of their measured values"
        )
    return float(per_s.mean()), per_s / per_s.mean() - 1


def _check_plausible(found: Calibration, circuit: Circuit) -> None:
    gain_error = found.feedback_ohm / circuit.section.feedback_ohm - 1
    allowed_v = LARGEST_READ_ERROR_V + LARGEST_SUPPLY_ERROR * circuit.read_v
    if abs(gain_error) > LARGEST_GAIN_ERROR or abs(found.read_v - circuit.read_v) > allowed_v:
        raise InputError(
            f"these resistors would mean a gain of {found.feedback_ohm:.4g} ohm and a read voltage "
            f"of {found.read_v:.3g} V, which no tolerance explains. Either they are not the values "
            "that were given, or the board's are not array.feedback_ohm and array.read_v"
        )
