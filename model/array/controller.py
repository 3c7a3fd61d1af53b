"""The golden model of the controller: the procedures, run in front of the virtual array."""

from array import array
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from trispike.model.array import circuit as chips
from trispike.model.array import ports
from trispike.model.array.analog import Analog, Stimulus
from trispike.model.array.layout import Layout
from trispike.model.array.ports import Fault, Port, Reading
from trispike.model.array.procedures import Procedures
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.memory_map import ZONE_SHIFT, Zone, memory_map
from trispike.model.plan.protocol import LABEL_SHIFT, NO_CLASS, VALUE_BITS, Token
from trispike.model.plan.structure import PIXEL_BITS


class Controller(Protocol):
    """What a host can do with a controller: `ModelController`, or a board's `LinkController`."""

    must_stop: Callable[[], bool]
    """Polled during an operation. True ends it with safe pins and the fault ABORTED."""

    def write(self, address: int, words: Sequence[int]) -> None: ...

    def read(self, address: int, count: int) -> list[int]:
        """Words of the controller's memory, as signed numbers."""

    def run(self) -> Fault:
        """Carries out the operation that is given in the memory."""


class _StoppedError(Exception):
    """A fault has stopped the program."""


class ModelController:
    """Runs `Procedures` in Python, and serves its ports as the stepper, guard and meter do."""

    def __init__(self, layout: Layout, analog: Analog, core: GoldenModel) -> None:
        self.layout, self.circuit = layout, layout.circuit
        self.analog, self.core = analog, core
        self.tick = 0
        self.text = bytearray()
        self.must_stop: Callable[[], bool] = lambda: False
        self._memory = memoryview(array("i", [0] * layout.section.memory_words))
        self._procedures = Procedures(layout, self._memory, self)
        self._fault = Fault.NONE

        # Worked out once, since every step needs them.
        self._lowest_code, self._highest_code = self.circuit.gate_limits
        self._overrange = self.circuit.overrange
        self._read_code = self.circuit.read_code
        self._settle_ticks = self.circuit.settle_ticks

        # The front end, and the guard's counters.
        self._selection = self._reading = 0
        self._stimulus = Stimulus()
        self._gating = (0, 0, False)  # If this changes while a gate is on, a new pulse has begun.
        self._pulses = self._gate_ticks = self._light_ticks = 0

        # The core's bus, and the sample that is being sent to the core.
        self._address = self._number = self._begin = 0
        self._pixels = np.zeros(layout.structure.inputs, np.uint8)

    def write(self, address: int, words: Sequence[int]) -> None:
        self._memory[address : address + len(words)] = array("i", words)

    def read(self, address: int, count: int) -> list[int]:
        return self._memory[address : address + count].tolist()

    def run(self) -> Fault:
        self._fault, self._pulses = Fault.NONE, 0
        self._step(1)
        try:
            self._procedures.main()
        except _StoppedError:  # As in the hardware, the program starts again to report the fault.
            self._procedures.main()
        return self._fault

    def put(self, port: Port, value: int) -> None:
        if port == Port.SELECT:
            self._selection = value
        elif port == Port.STEP:
            self._step(value)
        elif port == Port.FINISH:
            self._selection = 0
            self._drive(0, 0, False)
        elif port == Port.FAULT:
            self._stop(Fault(value))
        elif port == Port.RENEW:
            self._pulses = 0
        elif port == Port.SEEK:
            self._address = value
        elif port == Port.TOKEN:
            self._take(Token(value >> VALUE_BITS), value % (1 << VALUE_BITS))
        elif port == Port.TEXT:
            self.text.append(value & 0xFF)

    def get(self, port: Port) -> int:
        if port == Port.READING:
            if self.must_stop():
                self._stop(Fault.ABORTED)
            return self._reading
        if port == Port.ITEM:
            return self._item()
        if port == Port.CLASS:
            return self._classify()
        if port == Port.FAULT:
            return self._fault
        return 1  # Port.TRIGGER: in the model, no frame is kept waiting.

    def _item(self) -> int:
        zone, offset = divmod(self._address, 1 << ZONE_SHIFT)
        name = Zone(zone).name.lower()
        block = memory_map(self.layout.structure)[name].block
        row, column = divmod(offset, 1 << block.column_bits)
        return int(getattr(self.core.state, name)[row, column])

    def _classify(self) -> int:
        learn = Learn(self._begin & Learn.BOTH.value)
        label = self._begin >> LABEL_SHIFT
        found = self.core.present(Sample(self._pixels, self._number, learn, label)).predicted
        return NO_CLASS if found is None else found

    def _take(self, kind: Token, value: int) -> None:
        if kind == Token.NUMBER:
            self._number = value
        elif kind == Token.BEGIN:
            self._begin = value
            self._pixels = np.zeros_like(self._pixels)
        elif kind == Token.PIXEL:
            place, level = divmod(value, 1 << PIXEL_BITS)
            self._pixels[place] = level

    def _stop(self, fault: Fault) -> None:
        self._fault = fault
        raise _StoppedError

    def _drive(self, gates: int, code: int, light: bool) -> None:
        if (gates, code, light) != self._stimulus:
            self._stimulus = Stimulus(gates, code, light)
            self.analog.drive(self.tick, gates, code, light)

    def _step(self, word: int) -> None:
        ticks = (word & ports.MAX_STEP_TICKS) or 1
        kind = word >> ports.READING_SHIFT
        is_connected = word & ports.CONNECT
        light = bool(word & ports.LIGHT)
        gates = (word >> ports.GATES_SHIFT) & 0b11 if is_connected else 0

        rows = self._selection & ports.LINES_MASK
        columns = (self._selection >> ports.COLUMN_SHIFT) & ports.LINES_MASK
        code = self._selection >> ports.CODE_SHIFT
        if code >= chips.DAC_MIDDLE:  # two's complement
            code -= 1 << chips.DAC_BITS
        if not self._lowest_code <= code <= self._highest_code:
            self._stop(Fault.VOLTAGE)

        gating = (gates, self._selection, kind == Reading.CURRENT)
        if gates and gating != self._gating:
            if self._pulses == self.layout.section.max_pulses:
                self._stop(Fault.PULSES)
            self._pulses += 1
        self._gating = gating
        switches = self._gate_switches(gates, rows, columns) if gates else 0
        self._drive(switches, code if switches else 0, light)

        self._gate_ticks = self._gate_ticks + ticks if gates else 0
        self._light_ticks = self._light_ticks + ticks if light else 0
        if gates or light:
            excess_ticks = max(
                self._gate_ticks - self.circuit.max_pulse_ticks,
                self._light_ticks - self.circuit.max_light_ticks,
            )
            if excess_ticks > 0:
                self.tick += ticks - excess_ticks
                self._stop(Fault.WIDTH)

        read_at = self.tick + self._settle_ticks
        self.tick += ticks
        if kind == Reading.CURRENT:
            driven_rows = rows if is_connected else 0
            volts = self.analog.read_v(read_at, driven_rows, columns, self._read_code)
            self._reading = round(volts / chips.SHUNT_STEP_V)
            if abs(self._reading) >= self._overrange:
                self._stop(Fault.OVERRANGE)
        elif kind == Reading.MONITOR:
            volts = self.circuit.monitor_share(code) * self.layout.section.supply_v
            self._reading = round(volts / chips.BUS_STEP_V)
        elif kind == Reading.MAKER:
            self._reading = chips.MAKER_ID
        elif kind:
            self._reading = chips.DIE_ID << chips.REVISION_BITS

    def _gate_switches(self, gates: int, rows: int, columns: int) -> int:
        """A bit for each gate switch that closes, in the order of the chain."""
        section = self.layout.section
        if section.gate_wiring == "global":
            lines = 1
        elif section.gate_wiring == "line":
            lines = columns
        else:
            selected = (row for row in range(section.rows) if (rows >> row) & 1)
            lines = sum(columns << (row * section.columns) for row in selected)
        first = lines if gates & 0b01 else 0
        second = lines if gates & 0b10 else 0
        return first | (second << self.circuit.gate_lines)
