"""A user's own timed list, as a table with a step on each row."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trispike.model.array.steps import Step
from trispike.model.errors import InputError
from trispike.tasks.measurements.columns import ReadOptions, in_seconds, in_volts, listing
from trispike.tasks.measurements.table import Column, read_tables

NAMES = ("duration", "gate", "light", "read", "channel")
WORDS = dict.fromkeys(("", "no", "off", "false"), 0.0) | dict.fromkeys(("yes", "on", "true"), 1.0)
MAX_STEPS = 100_000


def read_steps(path: Path) -> list[Step]:
    """The columns are `duration`, with its unit, and any of the other `NAMES`."""
    tables = read_tables(path)
    try:
        if len(tables) > 1:
            raise InputError(f"holds {len(tables)} tables; keep one")
        return _steps([column for column in tables[0].columns if not _is_remark(column)])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_remark(column: Column) -> bool:
    """Notes and step numbers. Any other unknown column may be a misspelt stimulus."""
    is_text = not column.numeric and not set(np.char.lower(column.values)) <= set(WORDS)
    known = column.heading.name in NAMES or column.heading.role == "gate"
    return not known and (is_text or column.heading.role == "pulse")


def _steps(found: list[Column]) -> list[Step]:
    columns = {"gate" if c.heading.role == "gate" else c.heading.name: c for c in found}
    if "duration" not in columns or columns.keys() - set(NAMES) or len(columns) < len(found):
        raise InputError(
            "needs a column such as 'duration (ms)', and any of 'gate (V)', 'light', 'read' and "
            f"'channel'; it has {listing(found)}"
        )
    count = len(columns["duration"].values)
    if count > MAX_STEPS:
        raise InputError(f"has more than the limit of {MAX_STEPS:,} steps")
    if not all(columns[name].numeric for name in ("duration", "gate") if name in columns):
        raise InputError("durations and gate voltages must be numbers")
    light, read = (_choices(columns.get(name), count, (0, 1)) for name in ("light", "read"))
    channel = _choices(columns.get("channel"), count, (0, 1, 2))
    gate_v = np.nan_to_num(in_volts(columns["gate"])) if "gate" in columns else np.zeros(count)
    duration_s = in_seconds(columns["duration"], ReadOptions())
    for row in np.flatnonzero(np.isnan(duration_s) & (read == 0)):
        raise InputError(f"step {row + 1} has no duration")
    if not read.any():
        raise InputError("no step has read = 1, so nothing would be measured")
    steps = []
    for row in range(count):
        step = Step(0, float(gate_v[row]), bool(light[row]), gate=int(channel[row]) or 1)
        if duration_s[row] and not np.isnan(duration_s[row]):
            steps.append(replace(step, duration_s=float(duration_s[row])))
        if read[row]:
            steps.append(replace(step, read=True))
    return steps


def _choices(column: Column | None, count: int, allowed: tuple[int, ...]) -> np.ndarray:
    if column is None:
        return np.zeros(count)
    values = column.values
    if not column.numeric:
        values = np.array([WORDS.get(word.lower(), -1) for word in values])
    if not np.isin(np.nan_to_num(values), allowed).all():
        raise InputError(f"{column} may hold only {' or '.join(map(str, allowed))}")
    return np.nan_to_num(values)
