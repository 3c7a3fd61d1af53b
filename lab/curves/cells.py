"""Several cells' fits become one device: their mean its values, their spread its variation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trispike.lab.curves.pulses import FALLING_KEYS, RISING_KEYS
from trispike.lab.curves.stdp import table_axis
from trispike.model.devices.sections import Branch, FitRecord
from trispike.model.devices.timing import branch_table

Values = dict[str, Any]
LEAST_BETA = 0.5
"""About a smaller beta, a relative spread would mean nothing."""
LEAST_DRIFT_SIGMAS = 10
"""The spread of a drift exponent that is fewer standard errors above zero is mostly noise."""


def mean_values(records: Sequence[FitRecord]) -> Values:
    """One table of the device file from the records that belong in it."""
    cells = [record.values for record in records]
    if len(cells) == 1:
        return dict(cells[0])
    mean: Values = {}
    for key in dict.fromkeys(key for cell in cells for key in cell):
        given = [cell[key] for cell in cells if key in cell]
        if key == "use":
            mean[key] = "table" if "table" in given else "equations"
        elif isinstance(given[0], str):
            mean[key] = given[0]
        elif key in ("pulses_up", "pulses_down"):
            mean[key] = round(np.mean(given))
        elif key in ("potentiation", "depression"):
            mean[key] = _mean_pulse_table(given)
        elif key in ("t_s", "gate_v"):
            mean[key] = max(given, key=len)
            tables = [np.interp(mean[key], cell[key], cell["readings"]) for cell in cells]
            mean["readings"] = np.mean(tables, axis=0)
        elif key == "intervals_s":
            mean[key], mean["dw"] = _mean_window([Branch(**cell) for cell in cells])
        elif key not in ("readings", "dw"):
            mean[key] = np.mean(given, axis=0)
    return mean


def assumed_values(values: Values) -> Values:
    """If pulses were measured in one direction only, its mirror image as the other's values."""
    for measured, missing in ((RISING_KEYS, FALLING_KEYS), (FALLING_KEYS, RISING_KEYS)):
        if measured.pulses in values and missing.pulses not in values:
            table = values[measured.table]
            return {
                missing.pulses: values[measured.pulses],
                missing.beta: values[measured.beta],
                missing.table: table[0] + table[-1] - np.asarray(table),
            }
    return {}


def spread(records: Sequence[FitRecord]) -> dict[str, float]:
    """The values of `[variation]`. Where several quantities bear on a key, it is their mean."""
    found: dict[str, list[float]] = {}
    for section in dict.fromkeys(record.section for record in records):
        cells = [record for record in records if record.section == section]
        if len(cells) < 2:
            continue
        for key, values in _varying(section, cells):
            if len(values) > 1 and np.mean(values):
                found.setdefault(key, []).append(np.std(values, ddof=1) / abs(np.mean(values)))
    if cycles := [r.cycle_variation for r in records if r.cycle_variation is not None]:
        found["cycle"] = cycles
    return {key: float(np.mean(values)) for key, values in found.items()}


def _varying(section: str, cells: Sequence[FitRecord]) -> list[tuple[str, np.ndarray]]:
    """Pairs of a key of `[variation]` and the cells' values of a quantity that bears on it."""
    if section == "transfer":
        return [
            ("threshold", _values_of("threshold_v", cells)),
            ("on_off_ratio", _values_of("on_off_ratio", cells)),
            ("conductance", _values_of("slope_per_v", cells)),
        ]
    if section == "pulses":
        return _varying_in_pulses(cells)
    if section == "ppf" or any(cell.unidentified for cell in cells):
        return []
    varying = [("time_constant", taus_s) for taus_s in _values_of("tau_s", cells).T]
    if section != "retention":
        return [("response", _values_of("amplitude", cells)), *varying]
    # How far a cell falls depends on how high it was written, so its amplitude does not count.
    exponents = _values_of("drift_exponent", cells)
    errors = [cell.errors.get("drift_exponent", 0) for cell in cells]
    if len(exponents) and exponents.mean() > LEAST_DRIFT_SIGMAS * np.mean(errors):
        varying.append(("time_constant", exponents))
    return varying


def _varying_in_pulses(records: Sequence[FitRecord]) -> list[tuple[str, np.ndarray]]:
    # A cell's two curves, fitted one by one, are not two cells.
    usual = max(("beta_p", "beta_d"), key=lambda key: len(_values_of(key, records)))
    cells = [record for record in records if usual in record.values]
    g_min = _values_of("g_min", cells)
    varying = [("response", _values_of("g_max", cells) - g_min)]
    if np.all(g_min > 0):  # Normalised readings have no level of their own.
        varying.append(("conductance", g_min))
    for key in ("beta_p", "beta_d"):
        betas = _values_of(key, cells)
        if len(betas) and abs(betas.mean()) > LEAST_BETA:
            varying.append(("nonlinearity", betas))
    return varying


def _values_of(key: str, cells: Sequence[FitRecord]) -> np.ndarray:
    return np.array([cell.values[key] for cell in cells if key in cell.values])


def _mean_pulse_table(tables: list[Sequence[float]]) -> np.ndarray:
    """Each table is first stretched to the length of the longest."""
    nodes = np.linspace(0, 1, max(map(len, tables)))
    stretched = [np.interp(nodes, np.linspace(0, 1, len(table)), table) for table in tables]
    return np.mean(stretched, axis=0)


def _mean_window(branches: list[Branch]) -> tuple[list[np.ndarray], np.ndarray]:
    """The axes and the table of the cells' mean timing window."""
    by_axis = list(zip(*(branch.intervals_s for branch in branches), strict=True))
    axes = [table_axis(np.concatenate(given), len(by_axis)) for given in by_axis]
    grid = np.meshgrid(*axes, indexing="ij")
    return axes, np.mean([branch_table(branch, *grid) for branch in branches], axis=0).ravel()
