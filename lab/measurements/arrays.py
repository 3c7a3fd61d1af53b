"""Readings that a program holds in arrays, as the table that a file of them would give."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from trispike.support.errors import InputError
from trispike.support.tables.headers import read_heading
from trispike.support.tables.sheet import require_size
from trispike.support.tables.table import Column, Table

AXES = {
    "pulses": ("pulse",),
    "decay": ("t",),
    "retention": ("t",),
    "ppf": ("dt",),
    "stdp": ("dt",),
    "transfer": ("Vg",),
}
"""The headings given to the axes of arrays that come without any."""
TRIPLET_AXES = ("dt1", "dt2")
READINGS = {"stdp": "dw", "ppf": "PPF"}


def headed(kind: str, arrays: tuple[ArrayLike, ...] | np.ndarray) -> dict[str, ArrayLike]:
    """Gives headings to (x, y), or to an array whose columns are those. Pulses need no x."""
    columns = list(arrays if isinstance(arrays, tuple) else np.atleast_2d(arrays.T))
    axes: tuple[str, ...] = AXES[kind]
    if kind == "stdp" and len(columns) == 1 + len(TRIPLET_AXES):
        axes = TRIPLET_AXES
    elif kind == "pulses" and len(columns) == 1:
        axes = ()
    if len(columns) != 1 + len(axes):
        raise InputError(
            f"fit {kind} takes the two arrays ({axes[0]}, readings), not {len(columns)}; give more "
            'in a dictionary with their headings, such as {"t (s)": t, "G cell 1 (uS)": g}'
        )
    return dict(zip([*axes, READINGS.get(kind, "")], columns, strict=True))


def table_of(columns: Mapping[str, ArrayLike]) -> Table:
    """The table is named after its content, so that other readings count as another cell."""
    arrays = {str(heading): _as_column(heading, values) for heading, values in columns.items()}
    rows = max(map(len, arrays.values()), default=0)
    if not rows:
        raise InputError("the arrays are empty")
    if any(len(values) != rows for values in arrays.values()):
        lengths = ", ".join(str(len(values)) for values in arrays.values())
        raise InputError(f"the arrays differ in length ({lengths}); fill the shorter with NaN")
    require_size(rows, len(arrays))
    digest = hashlib.sha256(b"".join(values.tobytes() for values in arrays.values())).hexdigest()
    found = [
        Column(number, read_heading(heading), values)
        for number, (heading, values) in enumerate(arrays.items(), 1)
    ]
    return Table(Path(f"arrays {digest[:8]}"), "", found, np.arange(1, rows + 1))


def _as_column(heading: object, given: ArrayLike) -> np.ndarray:
    values = np.asarray(given)
    if values.ndim != 1:
        raise InputError(f"{heading or 'the readings'} must have one dimension, not {values.ndim}")
    if read_heading(str(heading)).role in ("cell", "label") or values.dtype.kind not in "biuf":
        return values.astype(str)
    return np.where(np.isfinite(values), values.astype(float), np.nan)
