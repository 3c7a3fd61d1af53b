"""Timed lists of pulses and readings, and their form in the controller's memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from trispike.model.array import ports
from trispike.model.array.circuit import TICK_S, Circuit, ticks_of
from trispike.support.errors import InputError

LONGEST_REPEAT = 16  # steps in a pattern that is looked for


@dataclass(frozen=True)
class Step:
    """What is on for a while. Gates and readings go to where `rows` cross `columns`."""

    duration_s: float = 0.0
    """A reading has its own length."""
    gate_v: float = 0.0
    light: bool = False
    read: bool = False
    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    gate: int = 1
    """Of a hybrid synapse: 1 or 2."""


class Encoded(NamedTuple):
    words: list[int]
    ticks: int
    readings: list[tuple[int, Step]]
    """Each with the tick of its start."""


def encode(steps: Iterable[Step], circuit: Circuit) -> Encoded:
    """Refuses what the guard would stop, before any of it has reached a device."""
    pairs: list[tuple[int, int]] = []
    readings, tick, pulses, gate_ticks, light_ticks = [], 0, 0, 0, 0
    for step in _merged(steps):
        ticks = circuit.reading_ticks if step.read else ticks_of(step.duration_s)
        selection, flags = _selection(step, circuit), ports.LIGHT * step.light
        gates = bool(step.gate_v) * (ports.FIRST_GATE if step.gate == 1 else ports.SECOND_GATE)
        before_selection, before = pairs[-1] if pairs else (0, 0)
        if gates and not step.read and not before & ports.CONNECT and pairs:
            # The wait before a pulse prepares it, so that it starts on the tick.
            pairs[-1] = selection, before | gates
        elif gates and not step.read and not (gate_ticks and selection == before_selection):
            pairs.append((selection, gates | flags & before | 1))
            tick, gate_ticks, light_ticks = tick + 1, 0, light_ticks + 1 if flags & before else 0
        if step.read:
            flags |= ports.Reading.CURRENT << ports.READING_SHIFT
            readings.append((tick, step))
        flags |= gates | ports.CONNECT * bool(gates or step.read)
        goes_on = gate_ticks and (selection, flags >> 24 | 8) == (
            before_selection,
            before >> 24 | 8,
        )
        pulses += bool(gates and not goes_on)
        gate_ticks, light_ticks = (
            (gate_ticks + ticks) * bool(gates),
            (light_ticks + ticks) * step.light,
        )
        _check_limits(circuit, gate_ticks, light_ticks, pulses)
        whole, rest = divmod(ticks - 1, ports.MAX_STEP_TICKS)
        pairs += [(selection, flags | ports.MAX_STEP_TICKS)] * whole + [
            (selection, flags | rest + 1)
        ]
        tick += ticks
    return Encoded(blocks_of(pairs), tick, readings)


def _merged(steps: Iterable[Step]) -> list[Step]:
    """Without empty waits, and with each run of plain waits as one."""
    merged: list[Step] = []
    for step in steps:
        if not 0 <= step.duration_s <= 1e6:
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
        every_row, every_column = (
            len(set(step.rows)) == section.rows,
            len(set(step.columns)) == section.columns,
        )
        reaches = {"cell": True, "line": every_row, "global": every_row and every_column}
        if not reaches[section.gate_wiring]:
            unit = "whole columns" if section.gate_wiring == "line" else "all cells at once"
            raise InputError(
                f'with array.gate_wiring = "{section.gate_wiring}", pulses reach {unit}'
            )
    rows, columns = (sum(1 << line for line in set(lines)) for lines in (step.rows, step.columns))
    return rows | columns << ports.COLUMN_SHIFT | voltage_word(circuit, step.gate_v)


def voltage_word(circuit: Circuit, gate_v: float) -> int:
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


def blocks_of(pairs: Sequence[tuple[int, int]]) -> list[int]:
    """A pattern that repeats is stored once."""
    blocks: list[tuple[int, list[tuple[int, int]]]] = []
    at = 0
    while at < len(pairs):
        best = 1, 1
        for length in range(1, LONGEST_REPEAT + 1):
            pattern, repeats = pairs[at : at + length], 1
            while pairs[at + repeats * length : at + (repeats + 1) * length] == pattern:
                repeats += 1
            if (repeats - 1) * length > max(2, (best[0] - 1) * best[1]):
                best = repeats, length
        repeats, length = best
        if repeats == 1 and blocks and blocks[-1][0] == 1:
            blocks[-1][1].append(pairs[at])
        else:
            blocks.append((repeats, list(pairs[at : at + length])))
        at += repeats * length
    words: list[int] = []
    for repeats, pattern in blocks:
        words += [
            repeats,
            len(words) + 2 + 2 * len(pattern),
            *(w for pair in pattern for w in pair),
        ]
    return [*words, 0]
