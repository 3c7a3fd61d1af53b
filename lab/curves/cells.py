"""Several cells' fits become one device: their mean its values, their spread its variation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trispike.lab.curves.pulses import KEYS
from trispike.lab.curves.stdp import MAX_AXIS_POINTS
from trispike.model.devices.sections import Branch, FitRecord
from trispike.model.devices.timing import branch_table

Values = dict[str, Any]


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
            nodes = np.linspace(0, 1, max(map(len, given)))
            mean[key] = np.mean([np.interp(nodes, np.linspace(0, 1, len(g)), g) for g in given], 0)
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
    """For pulses measured in one direction only, the other: its mirror image."""
    for measured, missing in (KEYS.values(), reversed(KEYS.values())):
        if measured[0] in values and missing[0] not in values:
            count, beta, table = (values[key] for key in measured)
            mirrored = table[0] + table[-1] - np.asarray(table)
            return dict(zip(missing, (count, beta, mirrored), strict=True))
    return {}


def spread(records: Sequence[FitRecord]) -> dict[str, float]:
    """The keys of `Variation` that the records can tell, each the mean of what tells it."""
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
    def column(key: str) -> np.ndarray:
        return np.array([cell.values[key] for cell in cells if key in cell.values])

    if section == "transfer":
        return [
            ("threshold", column("threshold_v")),
            ("on_off_ratio", column("on_off_ratio")),
            ("conductance", column("slope_per_v")),
        ]
    if section == "pulses":
        # A cell's two curves, fitted one by one, are not two cells.
        usual = max(("beta_p", "beta_d"), key=lambda key: len(column(key)))
        cells = [cell for cell in cells if usual in cell.values]
        # About a beta near zero, or normalised readings, a relative spread would mean nothing.
        return [
            ("response", column("g_max") - column("g_min")),
            *[("conductance", g) for g in [column("g_min")] if np.all(g > 0)],
            *[
                ("nonlinearity", b)
                for b in map(column, ("beta_p", "beta_d"))
                if len(b) and abs(b.mean()) > 0.5
            ],
        ]
    if section == "ppf" or any(cell.unidentified for cell in cells):
        return []
    if section == "retention":
        # How far a cell falls depends on how high it was written, which is no spread of the device.
        exponents = column("drift_exponent")
        errors = [cell.errors.get("drift_exponent", 0) for cell in cells]
        drifts = [exponents] if len(exponents) and exponents.mean() > 10 * np.mean(errors) else []
        return [("time_constant", values) for values in (*column("tau_s").T, *drifts)]
    return [("response", column("amplitude")), *[("time_constant", t) for t in column("tau_s").T]]


def _mean_window(branches: list[Branch]) -> tuple[list[np.ndarray], np.ndarray]:
    axes = [
        np.unique(np.concatenate(given))
        for given in zip(*(b.intervals_s for b in branches), strict=True)
    ]
    most = MAX_AXIS_POINTS[len(axes)]
    axes = [a if len(a) <= most else np.quantile(a, np.linspace(0, 1, most)) for a in axes]
    grid = np.meshgrid(*axes, indexing="ij")
    return axes, np.mean([branch_table(branch, *grid) for branch in branches], axis=0).ravel()
