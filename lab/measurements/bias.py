"""Voltages that step between levels: which rows were read, and at what voltage."""

from dataclasses import dataclass

import numpy as np

from trispike.lab.curves.noise import SURE_SIGMAS, point_noise
from trispike.lab.measurements.columns import filled_down, in_volts, varies
from trispike.support.errors import InputError
from trispike.support.tables.table import Column

JITTER = 0.002
"""A voltage below this fraction of the largest one is 0 V."""
LEAST_STEP = 0.02
"""A measured voltage that changes by a smaller fraction of itself is holding still."""
SAME_LEVEL = 0.1
"""Voltages within this fraction of each other are one level."""
USUAL_SHARE = 0.22
"""A read voltage holds in more than this share of the rows: one row in four is enough."""
MAX_READ_VOLTAGE = 0.7
"""A read voltage is at most this fraction of the pulses', or it would write too."""
LEAST_CURRENT_AT_ZERO = 1e-3
"""At 0 V, a smaller fraction of the large readings is the meter's offset."""
MIN_PULSES = 5
MIN_STRETCH = 8
SWEEP_BINS = 50
SWEEP_LEVELS = 8
MAX_SWEEP_DWELL = 0.3
"""A swept voltage takes more levels than that, and spends less than this share of rows at each."""
VOLTAGE_ROLES = ("gate", "read", "voltage")


@dataclass(frozen=True)
class Stretches:
    """The runs of rows over which a voltage holds still."""

    starts: np.ndarray
    lengths: np.ndarray
    levels_v: np.ndarray

    def at(self, level_v: float) -> np.ndarray:
        return _is_at(self.levels_v, level_v)

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths)


@dataclass(frozen=True)
class Reads:
    """The rows that read the cell between its programming pulses."""

    is_read: np.ndarray
    pulses: np.ndarray
    """How many pulses came before each row."""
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
    volts = filled_down(in_volts(column))
    jitter_v = JITTER * np.abs(volts).max()
    larger = np.maximum(np.abs(volts[1:]), np.abs(volts[:-1]))
    is_step = np.abs(np.diff(volts)) > LEAST_STEP * larger + jitter_v
    starts = np.append(0, np.flatnonzero(is_step) + 1)
    lengths = np.diff(starts, append=len(volts))
    levels_v = np.add.reduceat(volts, starts) / lengths
    return Stretches(starts, lengths, np.where(np.abs(levels_v) > jitter_v, levels_v, 0.0))


def _is_at(volts: np.ndarray, level_v: float) -> np.ndarray:
    return np.isclose(volts, level_v, rtol=SAME_LEVEL, atol=0)


def is_sweep(column: Column) -> bool:
    """Whether the voltage takes many values, and rests at none of them."""
    if not varies(column):
        return False
    values = column.values[np.isfinite(column.values)]
    _, counts = np.unique(np.round(SWEEP_BINS * values / np.ptp(values)), return_counts=True)
    return len(counts) > SWEEP_LEVELS and counts.max() < MAX_SWEEP_DWELL * len(values)


def reads_by_voltage(column: Column, readings: Column) -> Reads | None:
    """The reads, if the voltage returns to a small level, or to 0 V, after each pulse."""
    found = stretches_of(column)
    volts = found.for_rows(found.levels_v)
    if len(found.starts) < 2 * MIN_PULSES or not volts.any():
        return None
    is_gate = column.heading.role == "gate"
    usual = [level for level in _usual_levels(volts) if level or _reads_at_zero(column, readings)]
    for level_v in usual:
        is_read = _is_at(volts, level_v)
        is_pulse = ~is_read & (volts != 0)
        if not is_pulse.any() or abs(level_v) > MAX_READ_VOLTAGE * np.median(
            np.abs(volts[is_pulse])
        ):
            continue
        read_v = None if is_gate or not level_v else float(np.median(volts[is_read]))
        reads = _alternating(is_read, is_pulse, np.sign(volts - level_v).astype(str), read_v)
        if reads is None:
            continue
        # Long stretches of two signs in turn are the ramps themselves, a pulse to a row.
        is_long = is_pulse.sum() >= MIN_PULSES * reads.pulses[-1]
        if not (is_long and np.all(volts[is_pulse] * level_v < 0)):
            return reads
    return None


def reads_by_label(column: Column) -> Reads | None:
    """The reads, if rows labelled "read" take turns with others."""
    words = np.char.lower(column.values)
    is_read = np.char.find(words, "read") >= 0
    return _alternating(is_read, ~is_read, words, None)


def _alternating(
    is_read: np.ndarray, is_pulse: np.ndarray, kinds: np.ndarray, read_v: float | None
) -> Reads | None:
    """The reads, unless the pulses are few or their kind changes more often than not."""
    active = np.flatnonzero(is_read | is_pulse)
    begins = np.zeros(len(is_read), bool)
    begins[active] = is_pulse[active] & ~np.append(False, is_pulse[active[:-1]])
    kinds = kinds[begins]
    if len(kinds) < MIN_PULSES or np.mean(kinds[1:] != kinds[:-1]) > 0.5:
        return None
    pulses = np.cumsum(begins)
    return Reads(is_read, pulses.astype(float), kinds[np.maximum(pulses - 1, 0)], read_v)


def _usual_levels(volts: np.ndarray) -> list[float]:
    """The voltages that a good part of the rows are at: the smallest first, but 0 V last."""
    levels = np.unique(np.quantile(volts, np.linspace(0.05, 0.95, 19), method="nearest"))
    usual = [v for v in levels.tolist() if _is_at(volts, v).mean() > USUAL_SHARE]
    return sorted(usual, key=lambda level: abs(level) or np.inf)


def _reads_at_zero(column: Column, readings: Column) -> bool:
    """Whether the voltage is a stimulus, and another one drives the current."""
    if column.heading.role != "voltage":
        return column.heading.role == "gate"
    found = stretches_of(column)
    at_zero = readings.values[found.for_rows(found.levels_v == 0) & np.isfinite(readings.values)]
    if len(at_zero) == 0:
        return False
    large = np.nanquantile(np.abs(readings.values), 0.95)
    least = max(LEAST_CURRENT_AT_ZERO * large, SURE_SIGMAS * point_noise(at_zero))
    return bool(abs(np.median(at_zero)) > least)


def last_rest(
    column: Column, readings: Column, read_v: float | None
) -> tuple[np.ndarray, float] | None:
    """If the voltage steps, the rows of its last long stretch at rest, and its level there.

    A gate rests where it ends. A bias rests at `read_v`, or at its smallest level.
    """
    found = stretches_of(column)
    if not varies(column):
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
