"""From measurement files to fitted cells, for each kind of measurement."""

from collections.abc import Callable, Sequence

import numpy as np

from trispike.lab.curves.decay import fit_decay
from trispike.lab.curves.facilitation import fit_facilitation
from trispike.lab.curves.result import Fit
from trispike.lab.curves.retention import fit_retention
from trispike.lab.curves.transfer import fit_transfer
from trispike.lab.fitting.cell import Cell
from trispike.lab.fitting.groups import (
    Group,
    Select,
    Source,
    joined,
    noting,
    read_groups,
    try_each,
    with_unit,
)
from trispike.lab.fitting.pulse_files import fit_pulse_files
from trispike.lab.fitting.stdp_files import fit_stdp_files
from trispike.lab.measurements.decay_series import decay_series
from trispike.lab.measurements.options import DEFAULT_OPTIONS, ReadOptions
from trispike.lab.measurements.ppf_series import ppf_series
from trispike.lab.measurements.transfer_series import transfer_series
from trispike.support.errors import InputError


def fit_decay_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    use: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
) -> list[Cell]:
    def fit(t_s: np.ndarray, y: np.ndarray) -> Fit:
        return fit_decay(t_s, y, terms, start_s, use, options.keep_all)

    return _fit_curves(sources, options, decay_series, cell, fit)


def fit_retention_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    law: str | None = None,
    terms: int | None = None,
    start_s: float | None = None,
) -> list[Cell]:
    def fit(t_s: np.ndarray, y: np.ndarray) -> Fit:
        return fit_retention(t_s, y, law, terms, start_s, options.keep_all)

    return _fit_curves(sources, options, decay_series, cell, fit)


def fit_ppf_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    terms: int | None = None,
) -> list[Cell]:
    def fit(interval_s: np.ndarray, index: np.ndarray) -> Fit:
        return fit_facilitation(interval_s, index, terms, options.keep_all)

    return _fit_curves(sources, options, ppf_series, cell, fit, has_unit=False)


def fit_transfer_files(
    sources: Sequence[Source],
    options: ReadOptions = DEFAULT_OPTIONS,
    cell: str | None = None,
    use: str | None = None,
    branch: str | None = None,
) -> list[Cell]:
    def fit(gate_v: np.ndarray, current: np.ndarray) -> Fit:
        return fit_transfer(gate_v, current, use, branch, options.keep_all)

    return _fit_curves(sources, options, transfer_series, cell, fit)


FITTERS: dict[str, Callable[..., list[Cell]]] = {
    "pulses": fit_pulse_files,
    "decay": fit_decay_files,
    "retention": fit_retention_files,
    "ppf": fit_ppf_files,
    "stdp": fit_stdp_files,
    "transfer": fit_transfer_files,
}


def _fit_curves(
    sources: Sequence[Source],
    options: ReadOptions,
    select: Select,
    cell: str | None,
    fit_curve: Callable[[np.ndarray, np.ndarray], Fit],
    has_unit: bool = True,
) -> list[Cell]:
    def fit(group: Group) -> Cell:
        found = fit_curve(*joined(group))
        found = with_unit(found, group) if has_unit else found
        return Cell(noting(group, found.left_out), [found], cell)

    groups, unwanted = read_groups(sources, options, select)
    if cell is not None and len(groups) > 1:
        raise InputError(f"--cell names one cell, but the files hold {len(groups)} curves")
    fitted, failed = try_each(groups, fit, list)
    return fitted + failed + unwanted
