"""Timed lists of pulses and readings, and their form in the controller's memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from trispike.model.array import ports
from trispike.model.array.circuit import TICK_S, Circuit, ticks_of
from trispike.support.errors import InputError

LONGEST_REPEAT = 16  # the most steps in a pattern that is stored once for all its repeats
LONGEST_STEP_S = 1e6

Pair = tuple[int, int]
"""A step as the controller takes it: a selection word and a step word."""


@dataclass(frozen=True)
class Step:
    """What is on for a while. Gates and readings go to where `rows` cross `columns`."""

    duration_s: float = 0.0
    """Ignored in a reading, whose length is fixed."""
    gate_v: float = 0.0
    light: bool = False
    read: bool = False
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    gate: int = 1
    """Which gate of a hybrid synapse is pulsed: 1 or 2."""


class Encoded(NamedTuple):
    words: list[int]
    ticks: int
    readings: list[tuple[int, Step]]
    """Each with the tick of its start."""


def encode(steps: Iterable[Step], circuit: Circuit) -> Encoded:
    """Refuses what the guard would stop, before any of it has reached a device."""
    pairs: list[Pair] = []
    readings = []
    tick = pulses = 0
    gate_ticks = light_ticks = 0  # for how long a gate and the light have been on
    for step in _merged(steps):
        ticks = circuit.reading_ticks if step.read else ticks_of(step.duration_s)
        selection, flags = _selection(step, circuit), _flags(step)
        gates = flags & (ports.FIRST_GATE | ports.SECOND_GATE)
        last_selection, last_word = pairs[-1] if pairs else (0, 0)
        stays_selected = gate_ticks > 0 and selection == last_selection

        # A pulse starts on its tick only if the step before has set the DAC and the switches.
        if gates and not step.read:
            follows_a_wait = pairs and not last_word & ports.CONNECT
            if follows_a_wait:
                pairs[-1] = selection, last_word | gates
            elif not stays_selected:  # A step of one tick is put in to set them.
                kept_light = flags & last_word & ports.LIGHT
                pairs.append((selection, gates | kept_light | 1))
                tick += 1
                gate_ticks = 0
                light_ticks = light_ticks + 1 if kept_light else 0
        if step.read:
            readings.append((tick, step))

        is_same_pulse = stays_selected and _switching(flags) == _switching(last_word)
        if gates and not is_same_pulse:
            pulses += 1
        gate_ticks = gate_ticks + ticks if gates else 0
        light_ticks = light_ticks + ticks if step.light else 0
        _check_limits(circuit, gate_ticks, light_ticks, pulses)

        while ticks:  # A long wait takes several step words.
            part = min(ticks, ports.MAX_STEP_TICKS)
            pairs.append((selection, flags | part))
            tick += part
            ticks -= part
    return Encoded(blocks_of(pairs), tick, readings)


def _flags(step: Step) -> int:
    """The step's word without its length."""
    flags = ports.LIGHT if step.light else 0
    if step.gate_v:
        flags |= ports.CONNECT | (ports.FIRST_GATE if step.gate == 1 else ports.SECOND_GATE)
    if step.read:
        flags |= ports.CONNECT | (ports.Reading.CURRENT << ports.READING_SHIFT)
    return flags


def _switching(word: int) -> int:
    """The bits of a step word that move switches: all but its length and its light."""
    return word & ~(ports.MAX_STEP_TICKS | ports.LIGHT)


def _merged(steps: Iterable[Step]) -> list[Step]:
    """Without empty waits, and with each run of plain waits as one."""
    merged: list[Step] = []
    for step in steps:
        if not 0 <= step.duration_s <= LONGEST_STEP_S:
            raise InputError(f"a step of {step.duration_s:g} s; it must last from 0 to 1e6 s")
        if not step.read and not ticks_of(step.duration_s):
            if step.gate_v or step.light:
                raise InputError(
                    f"a pulse of {step.duration_s:g} s is under the tick, {TICK_S:g} s"
                )
            continue
        if not (step.gate_v or step.read):
            step = Step(step.duration_s, light=step.light)
            if merged and replace(merged[-1], duration_s=step.duration_s) == step:
                step = replace(step, duration_s=merged.pop().duration_s + step.duration_s)
        merged.append(step)
    return merged


def _selection(step: Step, circuit: Circuit) -> int:
    section = circuit.section
    for name, lines in (("rows", step.rows), ("columns", step.columns)):
        if any(not 0 <= line < getattr(section, name) for line in lines):
            raise InputError(f"the {name} are numbered 0 to {getattr(section, name) - 1}: {lines}")
    if step.gate_v and not 1 <= step.gate <= section.gates_per_cell:
        raise InputError(
            f"gate {step.gate} is beyond array.gates_per_cell = {section.gates_per_cell}"
        )
    if step.gate_v and not step.read:
        every_row = len(set(step.rows)) == section.rows
        every_column = len(set(step.columns)) == section.columns
        reaches = {"cell": True, "line": every_row, "global": every_row and every_column}
        if not reaches[section.gate_wiring]:
            unit = "whole columns" if section.gate_wiring == "line" else "all cells at once"
            raise InputError(
                f'with array.gate_wiring = "{section.gate_wiring}", pulses reach {unit}'
            )
    rows = sum(1 << row for row in set(step.rows))
    columns = sum(1 << column for column in set(step.columns))
    return rows | (columns << ports.COLUMN_SHIFT) | voltage_word(circuit, step.gate_v)


def voltage_word(circuit: Circuit, gate_v: float) -> int:
    """A selection word with this gate voltage and no cells."""
    return (circuit.gate_code(gate_v) & ports.CODE_MASK) << ports.CODE_SHIFT


def _check_limits(circuit: Circuit, gate_ticks: int, light_ticks: int, pulses: int) -> None:
    section = circuit.section
    for kind, ticks, limit, key in (
        ("gate", gate_ticks, circuit.max_pulse_ticks, "max_pulse_s"),
        ("light", light_ticks, circuit.max_light_ticks, "max_light_s"),
    ):
        if ticks > limit:
            raise InputError(
                f"a {kind} pulse of {ticks * TICK_S:g} s is over the limit "
                f"array.{key} = {getattr(section, key):g}"
            )
    if pulses > section.max_pulses:
        raise InputError(f"more gate pulses than the limit array.max_pulses = {section.max_pulses}")


def blocks_of(pairs: Sequence[Pair]) -> list[int]:
    """The words that `Procedures.play` runs. A pattern that repeats is stored once.

    A block has its number of repeats, the place where it ends, and two words for each of its steps.
    A 0 follows the last block.
    """
    blocks: list[tuple[int, list[Pair]]] = []
    at = 0
    while at < len(pairs):
        repeats, length = _best_repeat(pairs, at)
        if repeats == 1 and blocks and blocks[-1][0] == 1:
            blocks[-1][1].append(pairs[at])
        else:
            blocks.append((repeats, list(pairs[at : at + length])))
        at += repeats * length
    words: list[int] = []
    for repeats, pattern in blocks:
        steps = [word for pair in pattern for word in pair]
        end = len(words) + 2 + len(steps)
        words += [repeats, end, *steps]
    return [*words, 0]


def _best_repeat(pairs: Sequence[Pair], at: int) -> tuple[int, int]:
    """The repeats and the length of the pattern from `at` on that saves most steps."""
    best = 1, 1
    most_saved = 2  # To save fewer would not pay for the words that start a block.
    for length in range(1, LONGEST_REPEAT + 1):
        pattern, repeats = pairs[at : at + length], 1
        while pairs[at + repeats * length : at + (repeats + 1) * length] == pattern:
            repeats += 1
        saved = (repeats - 1) * length
        if saved > most_saved:
            best = repeats, length
            most_saved = saved
    return best
