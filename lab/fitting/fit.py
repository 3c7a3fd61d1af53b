"""`fit`, for programs and for the command: from files or arrays to values and a device."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from trispike.lab.fitting.files import FITTERS
from trispike.lab.fitting.groups import Source
from trispike.lab.fitting.pulse_files import DIRECTIONS
from trispike.lab.fitting.report import check_outputs, save_fits
from trispike.lab.fitting.stdp_files import ORDERS, TRIPLETS
from trispike.lab.measurements.arrays import headed, table_of
from trispike.lab.measurements.options import ReadOptions
from trispike.support.errors import InputError, suggest

Readings = str | Path | Mapping[str, ArrayLike] | tuple[ArrayLike, ...] | np.ndarray
CHOICES: dict[str, Sequence[Any]] = {
    "use": ("equations", "table"),
    "law": ("exponential", "power"),
    "terms": (1, 2),
    "triplet": TRIPLETS,
    "dt_sign": (1, -1),
}
BRANCHES = {
    "pulses": tuple(DIRECTIONS.values()),
    "stdp": tuple(ORDERS),
    "transfer": ("rising", "falling"),
}
REPEATABLE_OPTIONS = ("x", "y", "rows", "leave_out", "reverse")
UNUSED_READ_OPTIONS = {
    "pulses": ("x_unit", "dt_sign"),
    "decay": ("dt_sign",),
    "retention": ("dt_sign",),
    "ppf": ("read_voltage_v", "dt_sign"),
    "stdp": ("read_voltage_v",),
    "transfer": ("dt_sign",),
}
"""The fields of `ReadOptions` that mean nothing to a kind of fit, and that it refuses."""
FILE_OPTIONS = ("sheet", "encoding")
TIMED_KINDS = ("decay", "retention", "ppf", "stdp")


class Fitted(NamedTuple):
    values: dict[str, Any]
    """What `trispike fit --json` prints."""
    lines: list[str]
    """What it prints otherwise."""
    figure: Figure

    def __str__(self) -> str:
        return "\n".join(self.lines)


def fit(
    kind: str,
    readings: Readings | list[Readings],
    output: str | Path | None = None,
    *,
    plot: str | Path | None = None,
    **options: Any,
) -> Fitted:
    """Fits one measurement or a list of them. With `output`, adds them to that device file.

    A measurement is a file, a dictionary of arrays under their headings, a pair of arrays (x, y),
    or an array with those columns. The `options` are the command's.
    """
    if kind not in FITTERS:
        raise InputError(f"no kind of fit named {kind}; {suggest(kind, FITTERS)}")
    read_options, choices = _sorted_options(kind, options)
    sources = [_source(kind, each, options) for each in _as_list(readings)]
    paths = [source for source in sources if isinstance(source, Path)]
    for name in FILE_OPTIONS:
        if options.get(name) and not paths:
            raise InputError(f"{name} is for files, and these readings are arrays; leave it out")
    device = Path(output) if output else None
    picture = check_outputs(device, Path(plot) if plot else None, kind, paths)
    cells = FITTERS[kind](sources, read_options, **choices)
    return Fitted(*save_fits(cells, device, picture, read_options.leave_out))


def _as_list(readings: Any) -> list[Any]:
    """A list of numbers is one measurement, and any other list is several."""
    if not isinstance(readings, list):
        return [readings]
    if not readings:
        raise InputError("there are no readings to fit")
    return [readings] if isinstance(readings[0], Real) else readings


def _source(kind: str, readings: Any, options: Mapping[str, Any]) -> Source:
    if isinstance(readings, str | Path):
        return Path(readings)
    if hasattr(readings, "keys"):  # a pandas data frame is no Mapping
        return table_of(dict(readings))
    columns = headed(kind, readings if isinstance(readings, tuple) else np.asarray(readings))
    if kind in TIMED_KINDS and not options.get("x_unit"):
        *axes, last = columns
        columns = {f"{axis} (s)": columns[axis] for axis in axes} | {last: columns[last]}
    return table_of(columns)


def _sorted_options(kind: str, options: Mapping[str, Any]) -> tuple[ReadOptions, dict[str, Any]]:
    """Splits the options into those that say how to read, and those that steer the fit."""
    unused = UNUSED_READ_OPTIONS[kind]
    for_reading = [field.name for field in fields(ReadOptions) if field.name not in unused]
    _sources, _options, *for_fitting = inspect.signature(FITTERS[kind]).parameters
    allowed = CHOICES | {"branch": BRANCHES.get(kind, ())}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in for_reading + for_fitting:
            advice = suggest(name, for_reading + for_fitting)
            raise InputError(f"fit {kind} has no option {name}; {advice}")
        if name in allowed and value not in allowed[name]:
            raise InputError(f"{name} is one of {', '.join(map(str, allowed[name]))}, not {value}")
        if name in REPEATABLE_OPTIONS:
            given[name] = [str(each) for each in np.atleast_1d(value)]
    choices = {name: given.pop(name) for name in for_fitting if name in given}
    return ReadOptions(**given), choices
