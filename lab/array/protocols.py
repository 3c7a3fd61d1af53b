"""Measurements, as timed lists. Each gives rows that `trispike fit` reads."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trispike.host.array import Instrument
from trispike.lab.array.records import Row
from trispike.lab.array.step_file import read_steps
from trispike.model.array.circuit import TICK_S, ticks_of
from trispike.model.array.steps import Step
from trispike.support.errors import InputError, RunError

PAIR_INTERVALS_S = (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.75)
TRIPLET_INTERVALS_S = (0.01, 0.03, 0.06, 0.12, 0.25)
PAIRED_GAPS_S = tuple(np.geomspace(0.002, 2, 16).round(4).tolist())  # between the two pulses
TRIAL_READINGS = 12  # at least, before a trial's spikes and after them
LEAST_RESPONSE = 8  # steps of a reading, to one light pulse
READ_DELAY_S = 1e-3
UNIT_TRIALS = 4  # of one pulse alone, whose mean response is the unit of weight changes
# A fading is read in bands, each with a spacing this many times that of the band before.
BANDS = 4
BAND_GROWTH = 4
OPTION_NAMES = {
    "width_s": "--width",
    "gate_v": "--gate",
    "intervals_s": "--intervals",
    "points": "--points",
    "duration_s": "--duration",
    "repeats": "--repeats",
    "steps_file": "--steps",
}
OPTIONS_OF = {
    "pairs": ("--intervals", "--width", "--gate", "--repeats"),
    "triplets": ("--intervals", "--width", "--gate", "--repeats"),
    "ppf": ("--intervals", "--width", "--gate", "--repeats"),
    "pulses": ("--points", "--width", "--gate", "--repeats"),
    "decay": ("--width", "--duration", "--points"),
    "retention": ("--duration", "--points"),
    "transfer": ("--points", "--gate", "--repeats"),
    "list": ("--steps", "--repeats"),
}


@dataclass(frozen=True)
class Options:
    """What is left out takes the protocol's own value."""

    width_s: float | None = None
    gate_v: float | None = None
    """The size of the gate pulses; their signs are those of the design."""
    intervals_s: Sequence[float] = ()
    points: int | None = None
    duration_s: float | None = None
    repeats: int | None = None
    steps_file: Path | None = None

    def __post_init__(self) -> None:
        numbers = (self.width_s, self.duration_s, *self.intervals_s)
        if not all(TICK_S <= value <= 1e6 for value in numbers if value is not None):
            raise InputError(f"widths, durations and intervals must be from {TICK_S:g} to 1e6 s")
        if self.gate_v is not None and not abs(self.gate_v) > 0:
            raise InputError(f"--gate {self.gate_v:g} is no pulse; give its size, or leave it out")
        for name, count in (("points", self.points), ("repeats", self.repeats)):
            if count is not None and not (isinstance(count, Integral) and count > 0):
                raise InputError(f"{name} must be a whole number from 1 on, not {count!r}")

    def check_for(self, protocol: str) -> None:
        taken = OPTIONS_OF[protocol]
        for key, option in OPTION_NAMES.items():
            if getattr(self, key) not in (None, (), []) and option not in taken:
                raise InputError(
                    f"the protocol {protocol} has no use for {option}; it takes {', '.join(taken)}"
                )


class Point(NamedTuple):
    """One list, timed by the FPGA as a whole, and what its readings mean."""

    steps: list[Step]
    rows: Callable[[list[Row]], list[Row]] = lambda _: []
    """Turns the rows of its readings into rows of the output. `list` keeps them as they are."""


class Spike(NamedTuple):
    onset_s: float
    gate_v: float = 0.0
    """With 0, it is light."""


FLASH = Spike(0)


class Protocols:
    """The protocols for one cell, each a method that yields its points.

    Without a cell they take the mean of the whole array, which has far less noise. A *trial* is an
    erase, readings of the baseline, some spikes, and readings of the response.
    """

    def __init__(
        self, instrument: Instrument, cell: tuple[int, int] | None, options: Options
    ) -> None:
        self.instrument, self.options = instrument, options
        self.section = section = instrument.section
        every_row, every_column = (tuple(range(count)) for count in instrument.shape)
        rows, columns = ((cell[0],), (cell[1],)) if cell else (every_row, every_column)
        self.name = f"r{cell[0]}c{cell[1]}" if cell else "mean"
        self.read = Step(read=True, rows=rows, columns=columns[:1])
        self.dark = replace(self.read, rows=())
        reads = [replace(self.read, columns=(column,)) for column in columns]
        self.trial_reads = reads * math.ceil(TRIAL_READINGS / len(reads))
        self.gated = Step(
            rows=rows if section.gate_wiring == "cell" else every_row,
            columns=columns if section.gate_wiring != "global" else every_column,
        )
        self.up_v = math.copysign(options.gate_v or section.potentiate_v, section.potentiate_v)
        self.down_v = math.copysign(options.gate_v or section.depress_v, section.depress_v)
        self._lone_responses: list[float] = []

    def pulse(self, gate_v: float, width_s: float) -> Step:
        lowers = gate_v * self.section.depress_v > 0 and gate_v != self.up_v
        gate = self.section.gates_per_cell if lowers else 1
        return replace(self.gated, duration_s=width_s, gate_v=gate_v, gate=gate)

    def swing(self, rising: bool) -> Point:
        return self._on_own_cells(self.instrument.swing(rising))

    def _on_own_cells(self, steps: list[Step]) -> Point:
        rows, columns = self.gated.rows, self.gated.columns
        return Point([replace(step, rows=rows, columns=columns) for step in steps])

    def pairs(self) -> Iterator[Point]:
        yield from self._measure_unit()
        intervals_s = self.options.intervals_s or PAIR_INTERVALS_S
        for _, dt_s in product(range(self.options.repeats or 4), intervals_s):
            yield self._timing_point("E-L", {"dt (s)": dt_s}, [Spike(0, self.up_v), Spike(dt_s)])
            yield self._timing_point("L-E", {"dt (s)": -dt_s}, [Spike(0), Spike(dt_s, self.down_v)])

    def triplets(self) -> Iterator[Point]:
        yield from self._measure_unit()
        intervals_s = self.options.intervals_s or TRIPLET_INTERVALS_S
        for _, dt1_s, dt2_s in product(range(self.options.repeats or 1), intervals_s, intervals_s):
            last_s = dt1_s + dt2_s
            yield self._timing_point(
                "L-E-L",
                {"dt1 (s)": -dt1_s, "dt2 (s)": dt2_s},
                [Spike(0), Spike(dt1_s, self.down_v), Spike(last_s)],
            )
            yield self._timing_point(
                "E-L-E",
                {"dt1 (s)": dt1_s, "dt2 (s)": -dt2_s},
                [Spike(0, self.down_v), Spike(dt1_s), Spike(last_s, self.down_v)],
            )

    def ppf(self) -> Iterator[Point]:
        """Two flashes, or with --gate two gate pulses. Both responses count from the rest level."""
        first = Spike(0, self.up_v if self.options.gate_v else 0)
        intervals_s = self.options.intervals_s or [
            round(self._width_s + gap_s, 4) for gap_s in PAIRED_GAPS_S
        ]
        if min(intervals_s) <= self._width_s:
            raise InputError(
                f"an interval of {min(intervals_s) * 1e3:g} ms from onset to onset would join two "
                f"pulses of {self._width_s * 1e3:g} ms; lengthen --intervals or shorten --width"
            )
        yield from self._measure_unit(first, READ_DELAY_S)
        for _, dt_s in product(range(self.options.repeats or 2), intervals_s):

            def summary(rows: list[Row], dt_s: float = dt_s) -> list[Row]:
                (second,) = self._responses(rows)
                alone = self._unit_response()
                row = {"cell": self.name, "dt (s)": dt_s, "PPF (%)": 100 * second / alone}
                row |= {"t (s)": rows[0]["t (s)"], "gate (V)": first.gate_v}
                return [row | {"width (s)": self._width_s, "raw A1": alone, "raw A2": second}]

            spikes = [first, first._replace(onset_s=dt_s)]
            yield Point([self.dark, *self._trial(spikes, dt_s, READ_DELAY_S)], summary)

    def pulses(self) -> Iterator[Point]:
        count = self.options.points or 128
        width_s = self.options.width_s or 0.02
        is_hybrid = self.section.gates_per_cell == 2
        if not is_hybrid:
            yield self.swing(rising=False)
        for ramp, gate_v in enumerate((self.up_v, self.down_v) * (self.options.repeats or 1)):
            if is_hybrid and ramp % 2 == 0:
                yield self._on_own_cells(self.instrument.refresh())  # a cycle uses up both channels
            pulse_and_read = [
                Step(TICK_S),
                self.pulse(gate_v, width_s),
                Step(self.section.recover_s),
                self.read,
            ]

            def numbered(rows: list[Row], ramp: int = ramp, gate_v: float = gate_v) -> list[Row]:
                first = ramp * count + 1 if ramp else 0  # Pulse 0 is the reading before any pulse.
                return [
                    row | {"pulse": n, "gate (V)": gate_v, "width (s)": width_s if n else 0.0}
                    for n, row in enumerate(rows, first)
                ]

            first_read = [] if ramp else [self.read]
            yield Point([self.dark, *first_read, *(pulse_and_read * count)], numbered)

    def decay(self) -> Iterator[Point]:
        yield self.swing(rising=False)
        flash = Step(self.options.width_s or self.section.exposure_s, light=True)
        steps = [self.dark, self.read, flash, replace(self.read, light=True)]
        yield Point(steps + self._watch(self.options.duration_s or 1), list)

    def retention(self) -> Iterator[Point]:
        yield self.swing(rising=True)
        watch = self._watch(self.options.duration_s or 1000)
        yield Point([self.dark, Step(self.section.recover_s), *watch], list)

    def transfer(self) -> Iterator[Point]:
        size_v, section = self.options.gate_v, self.section
        ends_v = (-size_v, size_v) if size_v else (section.min_gate_v, section.max_gate_v)
        volts = np.linspace(*ends_v, self.options.points or 41).round(9).tolist()
        steps = [self.dark]
        for gate_v in volts + volts[-2::-1]:  # there and back
            steps += [replace(self.read, gate_v=gate_v), Step(READ_DELAY_S)]
        yield from [Point(steps, list)] * (self.options.repeats or 1)

    def listed(self) -> Iterator[Point]:
        if self.options.steps_file is None:
            raise InputError("the protocol list needs --steps FILE")
        steps = [self.dark]
        for step in read_steps(self.options.steps_file):
            on = self.read if step.read else self.gated
            steps.append(replace(step, rows=on.rows, columns=on.columns))
        yield from [Point(steps, list)] * (self.options.repeats or 1)

    def _watch(self, duration_s: float) -> list[Step]:
        """Readings over this time, which lie closer together at its start."""
        points = self.options.points or 160
        steps = []
        counts = [len(band) for band in np.array_split(range(points), BANDS)]
        spacings = BAND_GROWTH ** np.arange(BANDS)
        reading_s = self.instrument.circuit.reading_ticks * TICK_S
        spacings_s = spacings * duration_s / (spacings @ counts)
        for spacing_s, count in zip(spacings_s, counts, strict=True):
            steps += [self.read, Step(max(0, spacing_s - reading_s))] * count
        return steps

    def _measure_unit(self, spike: Spike = FLASH, delay_s: float = 0) -> Iterator[Point]:
        """Erases, and measures the response to one spike alone: the unit of weight changes."""

        def keep(rows: list[Row]) -> list[Row]:
            self._lone_responses.append(self._responses(rows)[0])
            return []

        yield self.swing(rising=False)
        yield from [Point([self.dark, *self._trial([spike], 0, delay_s)], keep)] * UNIT_TRIALS

    def _unit_response(self) -> float:
        if np.mean(self._lone_responses) < LEAST_RESPONSE:
            raise RunError(f"one pulse hardly moves the cell ({self.name}); try --width")
        return float(np.mean(self._lone_responses))

    def _timing_point(self, name: str, intervals: Row, spikes: list[Spike]) -> Point:
        """What the last spike adds after the others, beyond what it does alone."""
        trials = (spikes, spikes[:-1], spikes[-1:])

        def summary(rows: list[Row]) -> list[Row]:
            unit = self._unit_response()
            together, earlier, last = self._responses(rows)
            gate_v = next(spike.gate_v for spike in spikes if spike.gate_v)
            row = {"cell": self.name, "protocol": name, **intervals}
            row["dw"] = (together - earlier - last) / unit
            row |= {"t (s)": rows[0]["t (s)"], "gate (V)": gate_v, "width (s)": self._width_s}
            raw = {"together": together, "earlier": earlier, "last": last, "unit": unit}
            return [row | {f"raw {key}": value for key, value in raw.items()}]

        steps = []
        for trial in trials:
            steps += self._trial(trial, spikes[-1].onset_s, READ_DELAY_S)
        return Point([self.dark, *steps], summary)

    @property
    def _width_s(self) -> float:
        return self.options.width_s or 0.01

    def _trial(self, spikes: list[Spike], last_s: float, delay_s: float) -> list[Step]:
        """Erase, read the baseline, play the spikes, and read when the last would have ended."""
        section = self.section
        erase = [self.pulse(section.depress_v, section.erase_s)] if section.erase_s else []
        steps = [*erase, Step(section.recover_s), *self.trial_reads, Step(READ_DELAY_S)]

        # Spikes may overlap, so a new step begins wherever one starts or ends. These are ticks.
        width = ticks_of(self._width_s)
        onsets = [(ticks_of(spike.onset_s), spike.gate_v) for spike in spikes]
        edges = {0, ticks_of(last_s + delay_s) + width}
        edges |= {edge for onset, _ in onsets for edge in (onset, onset + width)}
        for start, end in pairwise(sorted(edges)):
            active_v = [gate_v for onset, gate_v in onsets if onset <= start < onset + width]
            step = self.pulse(max(active_v, key=abs, default=0), (end - start) * TICK_S)
            steps.append(replace(step, light=FLASH.gate_v in active_v))
        return steps + self.trial_reads

    def _responses(self, rows: list[Row]) -> list[float]:
        """For each trial, its mean reading after the spikes less that before them."""
        trials = np.reshape([row["raw"] for row in rows], (-1, 2, len(self.trial_reads)))
        return np.diff(trials.mean(axis=2)).ravel().tolist()


# Each row of their output sums up trials, so their readings go to a second file.
TRIAL_PROTOCOLS = ("pairs", "triplets", "ppf")
PROTOCOLS: dict[str, Callable[[Protocols], Iterator[Point]]] = {
    "pairs": Protocols.pairs,
    "triplets": Protocols.triplets,
    "ppf": Protocols.ppf,
    "pulses": Protocols.pulses,
    "decay": Protocols.decay,
    "retention": Protocols.retention,
    "transfer": Protocols.transfer,
    "list": Protocols.listed,
}
