"""Gate pulses and readings in ngspice, timed as the gateware times them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trispike.boards.circuit.description import FrontEnd
from trispike.model.array.analog import Analog
from trispike.model.array.circuit import (
    DAC_BITS,
    DAC_MIDDLE,
    DAC_SETTLE_S,
    SHUNT_STEP_V,
    Circuit,
)
from trispike.model.array.tolerances import solve_calibration
from trispike.model.devices.device import load_device
from trispike.sim.array.spice.deck import (
    EXACT,
    Corner,
    Socket,
    circuit_lines,
    code_node,
    latch_node,
    source,
    transient,
)

START_S = 1e-3  # for the supplies and the reference
EDGE_S = 10e-9
GATE_SETTLE_S = 10e-6  # a tenth of the shortest pulse
SETTLED_SHARE = 1e-3  # of a reading, or one step of the meter if that is more
METER_GAIN_ERROR = 1e-3


class Selection(NamedTuple):
    """A bit for each row, column and gate switch that closes, and the gate DAC's code."""

    rows: int = 0
    columns: int = 0
    gates: int = 0
    gate_code: int = 0


class Response(NamedTuple):
    settle_s: float
    """The longest that a reading takes, from the closing of its switches."""
    cell_error: float
    """The worst share by which a cell's reading differs from the golden model's."""
    column_error: float
    """The same for a whole column."""
    calibrated_error: float
    """The worst of both after a calibration on this circuit."""
    gate_error_v: float
    """The worst by which a pulse at a limit differs from what was asked for."""
    idle_gate_v: float
    """The most that a gate which is not selected sees of the others' pulses."""


def response(front_end: FrontEnd, corner: Corner = EXACT) -> Response:
    section, circuit = front_end.section, Circuit(front_end.section)
    socket = _socket(circuit)
    lowest, highest = circuit.gate_limits
    gate_count = circuit.switches - section.rows - section.columns
    last_gate = 1 << (gate_count - 1)
    others = last_gate - 1
    pulses = [
        Selection(gates=last_gate, gate_code=highest),
        Selection(gates=others, gate_code=highest),
        Selection(gates=others | last_gate, gate_code=lowest),
    ]
    diagonal = [
        Selection(1 << (at % section.rows), 1 << (at % section.columns))
        for at in range(max(section.rows, section.columns))
    ]
    whole_column = Selection((1 << section.rows) - 1, 1 << (section.columns - 1))
    darks = [Selection(columns=1 << column) for column in range(section.columns)]
    # The first reading follows the largest pulse at once.
    readings = list(dict.fromkeys([*diagonal, whole_column, *darks, Selection()]))
    run = _Run(front_end, [*pulses, *readings], socket, corner)

    golden = _golden_model(front_end, socket)

    def golden_v(selection: Selection) -> float:
        return golden.read_v(0, selection.rows, selection.columns, circuit.read_code)

    def error(selection: Selection, scale: float = 1.0) -> float:
        """The column's dark reading is subtracted, as in a scan."""
        dark = Selection(columns=selection.columns)
        signal_v = run.meter_v(selection) - run.meter_v(dark)
        return abs(scale * signal_v / (golden_v(selection) - golden_v(dark)) - 1)

    found = solve_calibration(
        circuit,
        (run.meter_v(diagonal[0]) - run.meter_v(darks[0])) / float(socket.cells_s[0, 0]),
        (run.meter_v(Selection()) - run.meter_v(darks[0])) / socket.to_ground_s,
        run.at("MONITOR", Selection(), section.settle_s),
    )
    scale = circuit.read_v * section.feedback_ohm / (found.read_v * found.feedback_ohm)
    return Response(
        settle_s=max(map(run.settle_s, readings)),
        cell_error=max(map(error, diagonal)),
        column_error=error(whole_column),
        calibrated_error=max(error(each, scale) for each in (*diagonal, whole_column)),
        gate_error_v=max(map(run.gate_error_v, pulses)),
        idle_gate_v=max(map(run.idle_gate_v, pulses)),
    )


def _socket(circuit: Circuit) -> Socket:
    """Cells that all differ, of which a column takes up to three quarters of the meter's range."""
    section = circuit.section
    range_a = circuit.overrange * circuit.step_a
    shares = np.linspace(0.3, 0.75, section.cell_count).reshape(section.rows, section.columns)
    cells_s = shares * range_a / (section.rows * circuit.read_v)
    return Socket(cells_s, to_ground_s=range_a / section.supply_v)


def _golden_model(front_end: FrontEnd, socket: Socket) -> Analog:
    """With exact parts and no noise. The resistors take the place of its device."""
    exact = {"noise_v": 0.0, "gates_per_cell": 1}
    section = front_end.section.model_copy(update=exact)
    golden = Analog(section, load_device(section.device))
    golden.fit_resistors(*socket)
    return golden


class _Run:
    """One simulation, in which each selection in turn is loaded and closed."""

    def __init__(
        self, front_end: FrontEnd, selections: Sequence[Selection], socket: Socket, corner: Corner
    ) -> None:
        section = front_end.section
        self._front_end, self._circuit = front_end, Circuit(section)
        self._gates = front_end.lines[section.rows + section.columns :]
        self._closed_s = 2 * max(section.settle_s, GATE_SETTLE_S)
        period_s = self._circuit.load_s + self._closed_s
        self._closes_at_s = {
            selection: START_S + number * period_s + self._circuit.load_s
            for number, selection in enumerate(dict.fromkeys(selections))
        }
        lines = [*circuit_lines(front_end, socket, corner), *self._stimulus()]
        meter = front_end.netlist.placed["meter"].nets
        plus, minus = str(meter["IN+"]), str(meter["IN-"])
        nets = [plus, minus, "MONITOR", "COL0", *self._gates]
        duration_s = START_S + len(self._closes_at_s) * period_s + self._circuit.load_s
        found = dict(transient(lines, duration_s, self._closed_s / 40, nets))
        found["meter"] = (found[plus] - found[minus]) * (1 + corner.sign * METER_GAIN_ERROR)
        self._found: Mapping[str, np.ndarray] = found

    def at(self, net: str, selection: Selection, after_s: float) -> float:
        time_s = self._closes_at_s[selection] + after_s
        return float(np.interp(time_s, self._found["time"], self._found[net]))

    def meter_v(self, selection: Selection) -> float:
        """At the earliest moment that the gateware may start a conversion."""
        return self.at("meter", selection, self._front_end.section.settle_s)

    def settle_s(self, selection: Selection) -> float:
        since_s = self._found["time"] - self._closes_at_s[selection]
        final_v = self.at("meter", selection, self._closed_s)
        allowed_v = max(SETTLED_SHARE * abs(final_v), SHUNT_STEP_V)
        is_off = np.abs(self._found["meter"] - final_v) > allowed_v
        unsettled = np.flatnonzero(is_off & (since_s >= 0) & (since_s < self._closed_s))
        return float(since_s[unsettled[-1] + 1]) if len(unsettled) else 0.0

    def gate_error_v(self, pulse: Selection) -> float:
        reference_v = self.at("COL0", pulse, GATE_SETTLE_S)
        wanted_v = pulse.gate_code * self._circuit.gate_step_v + reference_v
        driven = [gate for bit, gate in enumerate(self._gates) if (pulse.gates >> bit) & 1]
        return max(
            (abs(self.at(gate, pulse, GATE_SETTLE_S) - wanted_v) for gate in driven), default=0
        )

    def idle_gate_v(self, pulse: Selection) -> float:
        """During the pulse, and while its gates return."""
        since_s = self._found["time"] - self._closes_at_s[pulse]
        during = (since_s >= 0) & (since_s < self._closed_s + self._circuit.load_s)
        idle = [gate for bit, gate in enumerate(self._gates) if not (pulse.gates >> bit) & 1]
        seen_v = (np.abs(self._found[gate] - self._found["COL0"])[during].max() for gate in idle)
        return float(max(seen_v, default=0))

    def _stimulus(self) -> Iterator[str]:
        section, circuit = self._front_end.section, self._circuit
        gate_v, full = self._front_end.values.gate_supply_v, 1 << DAC_BITS
        for name, full_v in (("VCC", section.supply_v), ("VPOS", gate_v), ("VNEG", -gate_v)):
            yield source(name, [(0, 0), (START_S / 4, full_v)])
        yield source(code_node("READ_DIN"), [(0, (DAC_MIDDLE + circuit.read_code) / full)])

        def loaded(values: Sequence[float], ahead_s: float) -> list[tuple[float, float]]:
            """Each selection's value, from `ahead_s` before its switches close."""
            waveform = [(0.0, values[0])]
            for closes_at_s, value in zip(self._closes_at_s.values(), values, strict=True):
                if value != waveform[-1][1]:
                    start_s = closes_at_s - ahead_s
                    waveform += [(start_s - EDGE_S, waveform[-1][1]), (start_s, value)]
            return waveform

        codes = [(DAC_MIDDLE + each.gate_code) / full for each in self._closes_at_s]
        yield source(code_node("GATE_DIN"), loaded(codes, DAC_SETTLE_S))
        first_gate = section.rows + section.columns
        chains = [
            each.rows | (each.columns << section.rows) | (each.gates << first_gate)
            for each in self._closes_at_s
        ]
        for place in range(circuit.chain_bits):
            bits = [(chain >> place) & 1 for chain in chains]
            yield source(latch_node(place), loaded(bits, DAC_SETTLE_S))
        enable_n = [(0.0, 0.0), (START_S / 4, section.supply_v)]
        for closes_at_s in self._closes_at_s.values():
            opens_at_s = closes_at_s + self._closed_s
            enable_n += [(closes_at_s - EDGE_S, section.supply_v), (closes_at_s, 0)]
            enable_n += [(opens_at_s, 0), (opens_at_s + EDGE_S, section.supply_v)]
        yield source("ENABLE_N", enable_n)
