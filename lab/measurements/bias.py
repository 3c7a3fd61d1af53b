"""Voltages that step between levels: which rows were read, and at what voltage."""

from dataclasses import dataclass

import numpy as np

from trispike.lab.curves.result import point_noise
from trispike.lab.measurements.columns import in_volts, is_swept
from trispike.support.errors import InputError
from trispike.support.tables.table import Column

JITTER = 0.002
"""Of the largest voltage. Anything smaller is 0 V."""
MIN_PULSES = 5
MIN_STRETCH = 8
SWEEP_LEVELS = 8
"""A voltage that takes more values than this is being swept, not pulsed."""
VOLTAGE_ROLES = ("gate", "read", "voltage")


@dataclass(frozen=True)
class Stretches:
    """The runs of rows over which a voltage holds still."""

    starts: np.ndarray
    lengths: np.ndarray
    levels_v: np.ndarray

    def at(self, level_v: float) -> np.ndarray:
        return np.isclose(self.levels_v, level_v, rtol=0.1, atol=0)

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths)


@dataclass(frozen=True)
class Reads:
    """The rows that read the cell between its programming pulses."""

    is_read: np.ndarray
    pulses: np.ndarray
    """How many came before each row."""
    directions: np.ndarray
    """For each row, a word for the kind of the latest pulse."""
    read_v: float | None = None

    @property
    def is_settled(self) -> np.ndarray:
        """Marks the last read before each pulse."""
        places = np.flatnonzero(self.is_read)
        marked = np.zeros(len(self.is_read), bool)
        marked[places[np.diff(self.pulses[places], append=np.inf) > 0]] = True
        return marked


def stretches_of(column: Column) -> Stretches:
    volts = held(in_volts(column))
    jitter_v = JITTER * np.abs(volts).max()
    larger = np.maximum(np.abs(volts[1:]), np.abs(volts[:-1]))
    starts = np.append(0, np.flatnonzero(np.abs(np.diff(volts)) > 0.02 * larger + jitter_v) + 1)
    lengths = np.diff(starts, append=len(volts))
    levels_v = np.add.reduceat(volts, starts) / lengths
    return Stretches(starts, lengths, np.where(np.abs(levels_v) > jitter_v, levels_v, 0.0))


def held(values: np.ndarray) -> np.ndarray:
    """A number written once holds until the next, as under a merged cell."""
    known = np.isfinite(values)
    return values[np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))]


def is_sweep(column: Column) -> bool:
    """Whether the voltage takes many values, and rests at none of them."""
    if not is_swept(column):
        return False
    values = column.values[np.isfinite(column.values)]
    _, counts = np.unique(np.round(50 * values / np.ptp(values)), return_counts=True)
    return len(counts) > SWEEP_LEVELS and counts.max() < 0.3 * len(values)


def reads_by_voltage(column: Column, readings: Column) -> Reads | None:
    """Where the voltage returns to a small level, or to 0 V, after each pulse."""
    found = stretches_of(column)
    volts = found.for_rows(found.levels_v)
    if len(found.starts) < 2 * MIN_PULSES or not volts.any():
        return None
    is_gate = column.heading.role == "gate"
    usual = [level for level in _usual_levels(volts) if level or _reads_at_zero(column, readings)]
    for level_v in usual:
        is_read = np.isclose(volts, level_v, rtol=0.1, atol=0)
        is_pulse = ~is_read & (volts != 0)
        if not is_pulse.any() or abs(level_v) > 0.7 * np.median(np.abs(volts[is_pulse])):
            continue
        read_v = None if is_gate or not level_v else float(np.median(volts[is_read]))
        reads = _alternating(is_read, is_pulse, np.sign(volts - level_v).astype(str), read_v)
        # Long stretches of two signs in turn are the ramps themselves, a pulse to a row.
        is_long = reads and is_pulse.sum() >= MIN_PULSES * reads.pulses[-1]
        if reads and not (is_long and np.all(volts[is_pulse] * level_v < 0)):
            return reads
    return None


def reads_by_label(column: Column) -> Reads | None:
    """Where rows labelled "read" take turns with others."""
    words = np.char.lower(column.values)
    is_read = np.char.find(words, "read") >= 0
    return _alternating(is_read, ~is_read, words, None)


def _alternating(
    is_read: np.ndarray, is_pulse: np.ndarray, kinds: np.ndarray, read_v: float | None
) -> Reads | None:
    active = np.flatnonzero(is_read | is_pulse)
    begins = np.zeros(len(is_read), bool)
    begins[active] = is_pulse[active] & ~np.append(False, is_pulse[active[:-1]])
    kinds = kinds[begins]
    if len(kinds) < MIN_PULSES or np.mean(kinds[1:] != kinds[:-1]) > 0.5:
        return None
    pulses = np.cumsum(begins)
    return Reads(is_read, pulses.astype(float), kinds[np.maximum(pulses - 1, 0)], read_v)


def _usual_levels(volts: np.ndarray) -> list[float]:
    """Those that a good part of the rows are at: the smallest first, but 0 V last."""
    levels = np.unique(np.quantile(volts, np.linspace(0.05, 0.95, 19), method="nearest"))
    usual = [v for v in levels.tolist() if np.isclose(volts, v, rtol=0.1, atol=0).mean() > 0.22]
    return sorted(usual, key=lambda level: abs(level) or np.inf)


def _reads_at_zero(column: Column, readings: Column) -> bool:
    """Whether the voltage is a stimulus, and another one drives the current."""
    if column.heading.role != "voltage":
        return column.heading.role == "gate"
    found = stretches_of(column)
    at_zero = readings.values[found.for_rows(found.levels_v == 0) & np.isfinite(readings.values)]
    if len(at_zero) == 0:
        return False
    least = max(1e-3 * np.nanquantile(np.abs(readings.values), 0.95), 3 * point_noise(at_zero))
    return bool(abs(np.median(at_zero)) > least)


def last_rest(
    column: Column, readings: Column, read_v: float | None
) -> tuple[np.ndarray, float] | None:
    """Of a voltage that steps, the rows of the last long stretch at rest, and its level.

    A gate rests where it ends. A bias rests at `read_v`, or at its smallest level.
    """
    found = stretches_of(column)
    if not is_swept(column):
        return None
    usable = found.lengths >= MIN_STRETCH
    if not _reads_at_zero(column, readings):
        usable &= found.levels_v != 0
    if not usable.any():
        return None
    if column.heading.role != "gate":
        level_v = min(found.levels_v[usable], key=abs)
        if read_v is not None and level_v != 0:
            level_v = read_v if (usable & found.at(read_v)).any() else -read_v
        usable &= found.at(level_v)
        if not usable.any():
            raise InputError(f"--read-voltage {read_v:g}: {column} does not stay at that voltage")
    last = np.flatnonzero(usable)[-1]
    return found.for_rows(np.arange(len(usable)) == last), float(found.levels_v[last])
