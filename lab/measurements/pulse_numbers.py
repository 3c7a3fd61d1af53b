"""Finding the column that counts the pulses, and reading it as labs write it."""

import re

import numpy as np

from trispike.lab.curves.glitches import true_runs
from trispike.lab.curves.idle import MIN_RAMP_READINGS
from trispike.lab.curves.ramps import restarts
from trispike.lab.measurements.columns import are_even, named, numbers_of, with_role
from trispike.lab.measurements.options import ReadOptions
from trispike.support.tables.table import Column, Table

COUNTER_JITTER = 0.02
"""A first column whose steps scatter by less than this fraction of their size is a counter."""
COUNTING_SHARE = 0.8
"""So is a column of whole numbers that takes its usual step this often; the rest are restarts."""
RISING_SHARE = 0.85
MAX_BELOW_ZERO = 0.1
"""Pulse numbers taken from a figure may be a little out of order, and start a little below 0."""
SAME_SIZE = (0.4, 2.5)
"""Two columns whose peaks have a ratio within these limits may both be readings."""
MAX_CYCLE_GAP = 0.3
"""Readings that end within this fraction of their range from their start are a whole cycle."""


def pulse_counters(table: Table, options: ReadOptions) -> list[Column]:
    """The columns that count the pulses.

    --x goes first, then a heading like "pulse", then one like "index", then the numbers alone.
    """
    if options.x:
        return named(table, options.x)
    headed = [
        c for c in with_role(table, "pulse") if len(np.unique(numbers_of(c))) >= MIN_RAMP_READINGS
    ]
    return list(filter(names_pulses, headed)) or headed or _unnamed_counters(table, options)


def names_pulses(counter: Column) -> bool:
    return bool(re.search("pulse|spike", counter.heading.name))


def counts_down(counter: Column) -> bool:
    values = numbers_of(counter)
    return bool(values[0] > 0 and len(values) > 1 and np.all(np.diff(values) < 0))


def pulse_numbers(counter: Column) -> np.ndarray:
    """Each row's pulse number from 0. Those taken from a figure may be uneven or fractional."""
    numbers = counter.values.copy()
    known = np.isfinite(numbers)
    values = numbers[known]
    if np.all(values <= 0) or _turns_negative(values):
        values = np.abs(values)  # Depressing pulses, counted below zero.
    steps = np.diff(values)
    if _is_clock(counter, values):
        starts_again = np.isin(np.arange(1, len(values)), restarts(values))
        steps = np.where(starts_again, -len(values), np.sign(steps))
    # A counter may run backwards for depression, so as to draw a closed loop.
    numbers[known] = np.cumsum(np.append(0, np.where(_runs_backwards(steps), -steps, steps)))
    return numbers


def _turns_negative(values: np.ndarray) -> bool:
    return bool(np.any((values[1:] < 0) & (values[:-1] >= MIN_RAMP_READINGS - 1)))


def _is_clock(counter: Column, values: np.ndarray) -> bool:
    """Whether it tells only the order, with one pulse to a row."""
    steps = np.diff(values)
    if counter.heading.role == "time" or np.ptp(values) < MIN_RAMP_READINGS - 1:
        return True
    is_fractional = np.any(steps != steps.round())
    return bool(are_even(steps) and counter.heading.role != "pulse" and is_fractional)


def _runs_backwards(steps: np.ndarray) -> np.ndarray:
    """Marks the steps of every run of falls that is as long as a ramp."""
    marked = np.zeros(len(steps), bool)
    for start, end in true_runs(steps < 0):
        marked[start:end] = end - start >= MIN_RAMP_READINGS - 1
    return marked


def _unnamed_counters(table: Table, options: ReadOptions) -> list[Column]:
    numeric = [column for column in table.columns if column.numeric]
    unknown = [c for c in with_role(table, None) if c not in named(table, options.y)]
    counters = [column for column in unknown if _counts(column, numeric)]
    return counters if len(counters) < len(numeric) else []


def _counts(column: Column, numeric: list[Column]) -> bool:
    """Whether it counts evenly until it restarts, or rises beside readings of another range."""
    values = numbers_of(column)
    steps = np.diff(values)
    if len(steps) < 2:
        return False
    is_first = column is numeric[0]
    if column.heading.name == "x" or (is_first and np.std(steps) < COUNTER_JITTER * np.mean(steps)):
        return True
    is_whole = np.all(values == values.round())
    usual = np.median(steps)
    starts_low = usual > 0 and values.min() <= usual
    if is_whole and starts_low and np.mean(steps == usual) > COUNTING_SHARE:
        return True
    return is_first and len(numeric) == 2 and _is_axis(values, numbers_of(numeric[1]))


def _is_axis(values: np.ndarray, readings: np.ndarray) -> bool:
    """Whether these are uneven pulse numbers, rather than a rising curve beside another curve."""
    mostly_rises = np.mean(np.diff(values) >= 0) > RISING_SHARE
    rises = mostly_rises and values.min() > -MAX_BELOW_ZERO * values.max()
    if not rises or np.ptp(values) < MIN_RAMP_READINGS - 1 or len(readings) < MIN_RAMP_READINGS:
        return False
    is_another_size = not SAME_SIZE[0] < np.abs(readings).max() / values.max() < SAME_SIZE[1]
    is_whole_cycle = abs(readings[-1] - readings[0]) < MAX_CYCLE_GAP * np.ptp(readings)
    return bool(is_another_size or is_whole_cycle)
