"""The array's operations in physical units, on the model or on a board."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.array import ports
from trispike.model.array.circuit import BUS_STEP_V, TICK_S, ticks_of
from trispike.model.array.controller import Controller
from trispike.model.array.layout import LEVEL_BITS, Layout
from trispike.model.array.ports import CAUSES, Fault, Given, Operation
from trispike.model.array.procedures import GAIN_BITS, MAX_GAIN
from trispike.model.array.settings import FRAME_FLAGS, check_camera, givens, name_words
from trispike.model.array.steps import Step, blocks_of, encode
from trispike.model.network.samples import Learn
from trispike.model.plan.protocol import LABEL_SHIFT, NO_CLASS
from trispike.model.plan.structure import PIXEL_BITS
from trispike.support.errors import InputError, RunError

LEAST_SWING = 0.25  # of the median cell's; a cell that moves less is stuck
RANGE_MARGIN = 0.05  # left out at each end of the shared range, where cells move only slowly
LEAST_TOLERANCE = 4  # steps of a reading
LEAST_SHARED = 0.25  # of the median cell's range; cells that share less differ too much
LEFT_ALONE = -1  # as a cell's target
MAX_FACTOR = 0xFFFF  # that the controller can multiply by
# By the status that `Procedures.program` leaves. Only the verdict after the hold makes a cell ok.
STATUS_NAMES = ("ok", "drifted", "ok", "not reached")


class ArrayFault(RunError):
    """The controller stopped, with its pins safe. `partial` is what it had measured by then."""

    def __init__(self, fault: Fault, partial: Any = None) -> None:
        super().__init__(f"{fault.name}: {CAUSES[fault]}")
        self.fault, self.partial = fault, partial


class Scan(NamedTuple):
    """In steps of the INA226; NaN where a fault came first."""

    readings: NDArray[np.float64]
    """[row, column], with the dark reading subtracted."""
    dark: NDArray[np.float64]


class TakenReading(NamedTuple):
    time_s: float
    """From the start of the list."""
    step: Step
    code: int


class Range(NamedTuple):
    """The readings that every healthy cell can reach."""

    low: int
    high: int
    stuck: NDArray[np.bool_]


class Ends(NamedTuple):
    """Each cell's lowest and highest reading."""

    bottoms: NDArray[np.float64]
    tops: NDArray[np.float64]
    stuck: NDArray[np.bool_]

    @property
    def spans(self) -> NDArray[np.float64]:
        return self.tops - self.bottoms

    @property
    def shared(self) -> Range:
        """What all healthy cells can reach. If that is nothing, `low` lies above `high`."""
        low, high = self.bottoms[~self.stuck].max(), self.tops[~self.stuck].min()
        margin = RANGE_MARGIN * (high - low)
        return Range(round(low + margin), round(high - margin), self.stuck)

    @property
    def narrowest(self) -> Range:
        """The range of the healthy cell that moves least."""
        cell = np.argmin(np.where(self.stuck, np.inf, self.spans))
        return Range(round(self.bottoms.flat[cell]), round(self.tops.flat[cell]), self.stuck)


class Written(NamedTuple):
    targets: NDArray[np.int64]
    scan: Scan
    """After the hold."""
    status: NDArray[np.str_]
    """ok, stuck, not reached or drifted; after a restoring, also out of reach."""
    pulses: int


def _class_of(word: int) -> int | None:
    return None if word == NO_CLASS else word


class Instrument:
    """Loads each operation's numbers into a controller, runs it, and reads its results."""

    def __init__(self, controller: Controller, layout: Layout) -> None:
        self.controller, self.layout = controller, layout
        self.section, self.circuit = layout.section, layout.circuit
        self.shape = self.section.rows, self.section.columns
        self.pulses = 0
        """How many write-verify has given so far."""
        self.rewrites = 0
        """How often `infer` has had to write a drifting tile again."""

    def self_test(self) -> None:
        self._run(Operation.SELF_TEST)

    def scan(self) -> Scan:
        try:
            self._run(Operation.SCAN)
        except ArrayFault as error:
            error.partial = self._last_scan(complete=False)
            raise
        return self._last_scan()

    def play(self, steps: Sequence[Step]) -> list[TakenReading]:
        """Runs a timed list of steps, and returns its readings."""
        words, _, planned = encode(steps, self.circuit)
        self.check_room(len(words) + len(planned))
        self._write("buffer", words)

        def taken() -> list[TakenReading]:
            codes = self._read("buffer", self._result(Given.DONE), len(words))
            return [
                TakenReading(tick * TICK_S, step, code)
                for (tick, step), code in zip(planned, codes, strict=False)
            ]

        try:
            self._run(Operation.PLAY, {Given.RESULTS: len(words)})
        except ArrayFault as error:
            error.partial = taken()
            raise
        return taken()

    def monitor_v(self) -> float:
        """The divider between the DACs, with the gate's at 0 V. No switch closes."""
        step = (ports.Reading.MONITOR << ports.READING_SHIFT) | self.circuit.reading_ticks
        words = blocks_of([(0, step)])
        self._write("buffer", words)
        self._run(Operation.PLAY, {Given.RESULTS: len(words)})
        return self._read("buffer", 1, len(words))[0] * BUS_STEP_V

    def check_room(self, words: int) -> None:
        buffer = self.layout.regions["buffer"]
        if words > len(buffer):
            raise InputError(
                f"the list and its readings need array.memory_words = {buffer.start + words}; "
                "shorten it, or build with that"
            )

    def swing(self, rising: bool) -> list[Step]:
        """The steps that take all cells to one end of their range, and let them recover."""
        section = self.section
        up = section.potentiate_v, 1
        down = section.depress_v, section.gates_per_cell
        pulses = [up if rising else down]
        if section.gates_per_cell == 2:  # The other channel goes back to its start.
            other_v, other_gate = down if rising else up
            pulses.append((-other_v, other_gate))
        return self._long_pulses(pulses)

    def refresh(self) -> list[Step]:
        """The steps that return both channels of every hybrid synapse to their start."""
        return self._long_pulses([(-self.section.potentiate_v, 1), (-self.section.depress_v, 2)])

    def _long_pulses(self, pulses: list[tuple[float, int]]) -> list[Step]:
        """Each of `pulses` is a voltage and a gate, which all cells get for array.full_swing_s."""
        section, given = self.section, givens(self.layout)
        rows, columns = (tuple(range(count)) for count in self.shape)
        steps = []
        for gate_v, gate in pulses:
            pulse = Step(given[Given.SWING] * TICK_S, gate_v, rows=rows, columns=columns, gate=gate)
            steps += [Step(TICK_S), pulse] * given[Given.SWING_PULSES]
        return [*steps, Step(section.recover_s)]

    def check_writable(self) -> None:
        """Refuses, without a pulse, what would stop the search for the cells' ends."""
        self._check_addressable()
        for rising in (True, False):
            self.check_room(len(encode(self.swing(rising), self.circuit).words))

    def find_ends(self) -> Ends:
        """Swings every cell up and then down."""
        self.check_writable()
        ends = []
        for rising in (True, False):
            self.play(self.swing(rising))
            ends.append(self.scan().readings)
        tops, bottoms = ends
        spans = tops - bottoms
        stuck = spans < max(LEAST_SWING * np.median(spans), LEAST_TOLERANCE)
        if stuck.all():
            raise RunError(
                "no cell follows the gate; check the gate amplifier and its switches, and the "
                "signs of array.potentiate_v and array.depress_v"
            )
        return Ends(bottoms, tops, stuck)

    def find_range(self) -> Range:
        return self.shared_range(self.find_ends())

    def shared_range(self, ends: Ends) -> Range:
        found, healthy = ends.shared, ~ends.stuck
        is_spread = found.high - found.low < LEAST_SHARED * np.median(ends.spans[healthy])
        if is_spread and not self.is_resolved(found):
            bottoms_s = ends.bottoms[healthy] * self.circuit.step_s
            tops_s = ends.tops[healthy] * self.circuit.step_s
            raise RunError(
                "the spread from cell to cell leaves no usable range that all share: their lowest "
                f"conductances span {bottoms_s.min():.3g} to {bottoms_s.max():.3g} S, and their "
                f"highest {tops_s.min():.3g} to {tops_s.max():.3g} S. Weights need cells with less "
                "variation; `array program` can still give each cell a conductance of its own"
            )
        self.check_resolved(found)
        return found

    def is_resolved(self, reach: Range) -> bool:
        """Whether the meter's steps are fine enough to write this range within the tolerance."""
        return self.tolerance(reach) >= LEAST_TOLERANCE

    def check_resolved(self, reach: Range) -> None:
        if not self.is_resolved(reach):
            raise RunError(
                f"the cells have a range of only {reach.high - reach.low} steps of the INA226, "
                "too few for array.tolerance; raise it, array.feedback_ohm or array.read_v"
            )

    def tolerance(self, reach: Range) -> int:
        return int(self.section.tolerance * (reach.high - reach.low))

    def program(self, targets: NDArray[np.int64], reach: Range, refresh: bool = False) -> Written:
        """Write-verify, a hold, and a final scan. `refresh` first resets hybrid synapses.

        `reach` sets the tolerance. Each target must be one that its cell can reach.
        """
        self._check_addressable()
        self._write("target", np.where(reach.stuck, LEFT_ALONE, targets).ravel().tolist())
        self._write("buffer", [0] * self.section.cell_count)
        scan_bits = self.section.verify_scans.bit_length() - 1
        given = {Given.REFRESH_FIRST: refresh, Given.SCAN_BITS: scan_bits}
        try:
            self._run(Operation.PROGRAM, self._writing(reach) | given)
        except ArrayFault as error:
            error.partial = self._last_scan(complete=False)
            raise
        flags = np.reshape(self._read("status", self.section.cell_count), self.shape)
        status = np.array(STATUS_NAMES)[flags]
        status = np.where(reach.stuck, "stuck", status)
        return Written(targets, self._last_scan(), status, self._result(Given.PULSES))

    def multiply(self, pixels: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Each column's summed readings, for a spike train on each row at its pixel's rate."""
        self.scan()  # for the dark readings
        self._write("buffer", [*self._levels(pixels), *[0] * self.section.columns])
        self._run(Operation.MULTIPLY)
        return np.array(self._read("buffer", self.section.columns, 1))

    def infer(self, batch: NDArray[np.uint8], reach: Range, top_level: int) -> list[int | None]:
        """The class of each image, by the core's weights. `top_level` is the largest of them."""
        self._check_addressable()
        record_words = self.layout.record_words
        records = []
        for image in batch:
            levels = self._levels(image)
            records += levels + [0] * (record_words - len(levels))
        self._write("buffer", records)
        self._write("target", np.where(reach.stuck, LEFT_ALONE, 0).ravel().tolist())
        # The largest weight is written as the top of the range.
        weight_bits = self.layout.structure.first.synapse.weight_bits
        slope = min(((reach.high - reach.low) << weight_bits) // max(1, top_level), MAX_FACTOR)
        given = {Given.LOW: reach.low, Given.SLOPE: slope, Given.IMAGES: len(batch)}
        self._run(Operation.INFER, self._writing(reach) | given)
        first_words = self._read("buffer", len(records))[::record_words]
        return [_class_of(word) for word in first_words]

    def flat_field(self) -> None:
        """The scene must be blank and bright."""
        check_camera(self.layout)
        self._run(Operation.FLAT_FIELD)

    def frame(self, number: int, learn: Learn = Learn.NOTHING, label: int = 0) -> int | None:
        begin = (label << LABEL_SHIFT) | FRAME_FLAGS | learn.value
        self._run(Operation.FRAME, {Given.NUMBER: number, Given.BEGIN: begin})
        return _class_of(self._result(Given.CLASS))

    def last_frame(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The pixels that the network saw, and what the light added to each reading."""
        cells = self.section.cell_count
        return np.array(self._read("gain", cells), np.uint8), np.array(self._read("error", cells))

    def prepare_camera(self, names: Sequence[str], frames: int = 0) -> None:
        """The next start takes a flat field and then `frames` frames, or no end of them."""
        check_camera(self.layout)
        self._write("names", name_words(self.layout, names))
        self._give(Operation.CAMERA, {Given.IMAGES: frames})

    def _check_addressable(self) -> None:
        section = self.section
        shared = {"cell": 1, "line": section.rows, "global": section.cell_count}
        if shared[section.gate_wiring] > 1:
            raise InputError(
                f'with array.gate_wiring = "{section.gate_wiring}", cells share their gates and '
                "cannot be written one by one"
            )

    def _writing(self, reach: Range) -> dict[Given, int]:
        gain = (ticks_of(self.section.crossing_s) << GAIN_BITS) // (reach.high - reach.low)
        return {
            Given.TOLERANCE: self.tolerance(reach),
            Given.FIRST_GAIN: min(max(gain, 1), MAX_GAIN),
        }

    def _levels(self, pixels: NDArray[np.uint8]) -> list[int]:
        """A word for each group of inputs, with the top bits of a pixel for each row."""
        levels = (pixels >> (PIXEL_BITS - LEVEL_BITS)).tolist()
        rows = self.section.rows
        words = [
            sum(level << (row * LEVEL_BITS) for row, level in enumerate(levels[at : at + rows]))
            for at in range(0, len(levels), rows)
        ]
        return np.array(words, np.uint32).astype(np.int32).tolist()

    def _last_scan(self, complete: bool = True) -> Scan:
        rows, columns = self.shape
        readings = np.array(self._read("reading", rows * columns), float).reshape(self.shape)
        dark = np.array(self._read("dark", columns), float)
        if not complete and (done := self._result(Given.DONE)) < rows * columns:
            order_of_reading = np.arange(rows * columns).reshape(columns, rows).T
            readings[order_of_reading >= done] = np.nan
            dark[np.isnan(readings[0])] = np.nan
        return Scan(readings, dark)

    def _write(self, region: str, words: Sequence[int]) -> None:
        self.controller.write(self.layout.regions[region].start, words)

    def _read(self, region: str, count: int, offset: int = 0) -> list[int]:
        return self.controller.read(self.layout.regions[region].start + offset, count)

    def _result(self, name: Given) -> int:
        return self._read("given", 1, name)[0]

    def _give(self, operation: Operation, given: dict[Given, int] | None) -> None:
        words = givens(self.layout) | (given or {}) | {Given.OPERATION: operation}
        self._write("given", [int(word) for word in words.values()])

    def _run(self, operation: Operation, given: dict[Given, int] | None = None) -> None:
        if self.controller.must_stop():
            self._give(Operation.NONE, given)  # so that no earlier readings count as this one's
            raise ArrayFault(Fault.ABORTED)
        self._give(operation, given)
        fault = self.controller.run()
        pulses, rewrites = self._read("given", 2, Given.PULSES)  # REWRITES is the next word.
        self.pulses += pulses
        self.rewrites += rewrites
        if fault:
            raise ArrayFault(fault)
