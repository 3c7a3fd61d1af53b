"""Finding the column that counts the pulses, and reading it as labs write it."""

import re

import numpy as np

from trispike.lab.curves.idle import MIN_READINGS
from trispike.lab.curves.ramps import restarts
from trispike.lab.measurements.columns import named, with_role
from trispike.lab.measurements.options import ReadOptions
from trispike.support.tables.table import Column, Table


def pulse_counters(table: Table, options: ReadOptions) -> list[Column]:
    """Those named, or headed as pulses, or as a mere index, or else those that look the part."""
    if options.x:
        return named(table, options.x)
    headed = [c for c in with_role(table, "pulse") if len(np.unique(_known(c))) >= MIN_READINGS]
    return list(filter(names_pulses, headed)) or headed or _unnamed_counters(table, options)


def names_pulses(counter: Column) -> bool:
    return bool(re.search("pulse|spike", counter.heading.name))


def counts_down(counter: Column) -> bool:
    values = _known(counter)
    return bool(values[0] > 0 and len(values) > 1 and np.all(np.diff(values) < 0))


def pulse_numbers(counter: Column) -> np.ndarray:
    """From 0. They may be uneven or fractional, as when they are taken from a figure."""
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


def _known(column: Column) -> np.ndarray:
    return column.values[np.isfinite(column.values)]


def _turns_negative(values: np.ndarray) -> bool:
    return bool(np.any((values[1:] < 0) & (values[:-1] >= MIN_READINGS - 1)))


def _is_clock(counter: Column, values: np.ndarray) -> bool:
    """Whether it tells only the order, with one pulse to a row."""
    steps = np.diff(values)
    if counter.heading.role == "time" or np.ptp(values) < MIN_READINGS - 1:
        return True
    is_even = np.mean(np.isclose(steps, np.median(steps), rtol=0.03, atol=0)) > 0.9
    return bool(is_even and counter.heading.role != "pulse" and np.any(steps != steps.round()))


def _runs_backwards(steps: np.ndarray) -> np.ndarray:
    """Marks the steps of every run of falls that is as long as a ramp."""
    falls = np.pad(steps < 0, 1)
    marked = np.zeros(len(steps), bool)
    for start, end in np.flatnonzero(falls[1:] != falls[:-1]).reshape(-1, 2):
        marked[start:end] = end - start >= MIN_READINGS - 1
    return marked


def _unnamed_counters(table: Table, options: ReadOptions) -> list[Column]:
    numeric = [column for column in table.columns if column.numeric]
    unknown = [c for c in with_role(table, None) if c not in named(table, options.y)]
    counters = [column for column in unknown if _counts(column, numeric)]
    return counters if len(counters) < len(numeric) else []


def _counts(column: Column, numeric: list[Column]) -> bool:
    """Whether it counts evenly until it restarts, or rises beside readings of another range."""
    values = _known(column)
    steps = np.diff(values)
    if len(steps) < 2:
        return False
    is_first = column is numeric[0]
    if column.heading.name == "x" or (is_first and np.std(steps) < 0.02 * np.mean(steps)):
        return True
    is_whole = np.all(values == values.round())
    usual = np.median(steps)
    if is_whole and values.min() <= usual > 0 and np.mean(steps == usual) > 0.8:
        return True
    return is_first and len(numeric) == 2 and _is_axis(values, _known(numeric[1]))


def _is_axis(values: np.ndarray, readings: np.ndarray) -> bool:
    """Whether these are uneven pulse numbers, rather than a rising curve beside another curve."""
    # Points taken from a figure may be a little out of order.
    rises = np.mean(np.diff(values) >= 0) > 0.85 and values.min() > -0.1 * values.max()
    if not rises or np.ptp(values) < MIN_READINGS - 1 or len(readings) < MIN_READINGS:
        return False
    is_another_size = not 0.4 < np.abs(readings).max() / values.max() < 2.5
    is_whole_cycle = abs(readings[-1] - readings[0]) < 0.3 * np.ptp(readings)
    return bool(is_another_size or is_whole_cycle)
