"""The golden model of the controller: the procedures, run in front of the virtual array."""

from array import array
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from trispike.model.array import circuit as chips
from trispike.model.array import ports
from trispike.model.array.analog import Analog
from trispike.model.array.layout import Layout
from trispike.model.array.ports import Fault, Port, Reading
from trispike.model.array.procedures import Procedures
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Learn, Sample
from trispike.model.plan.memory_map import ZONE_SHIFT, Zone, memory_map
from trispike.model.plan.protocol import LABEL_SHIFT, NO_CLASS, VALUE_BITS, Token
from trispike.model.plan.structure import PIXEL_BITS


class Controller(Protocol):
    """The model of it, or that of a virtual or a real board."""

    must_stop: Callable[[], bool]
    """Asked during an operation, which then ends with safe pins and the fault ABORTED."""

    def write(self, address: int, words: Sequence[int]) -> None: ...

    def read(self, address: int, count: int) -> list[int]:
        """Signed."""

    def run(self) -> Fault:
        """Carries out the operation that is given in the memory."""


class _StoppedError(Exception):
    pass


class ModelController:
    def __init__(self, layout: Layout, analog: Analog, core: GoldenModel) -> None:
        self.layout, self.circuit, self.analog, self.core = layout, layout.circuit, analog, core
        self.tick, self.text = 0, bytearray()
        self.must_stop: Callable[[], bool] = lambda: False
        self._memory = memoryview(array("i", [0] * layout.section.memory_words))
        self._procedures = Procedures(layout, self._memory, self)
        self._limits, self._overrange = self.circuit.gate_limits, self.circuit.overrange
        self._read_code, self._settle_ticks = self.circuit.read_code, self.circuit.settle_ticks
        self._selection = self._reading = self._pulses = self._address = 0
        self._gate_ticks = self._light_ticks = self._number = self._begin = 0
        self._gating, self._driving = (0, 0, False), (0, 0, False)
        self._pixels, self._fault = np.zeros(layout.structure.inputs, np.uint8), Fault.NONE

    def write(self, address: int, words: Sequence[int]) -> None:
        self._memory[address : address + len(words)] = array("i", words)

    def read(self, address: int, count: int) -> list[int]:
        return self._memory[address : address + count].tolist()

    def run(self) -> Fault:
        self._fault, self._pulses = Fault.NONE, 0
        self._step(1)
        try:
            self._procedures.main()
        except _StoppedError:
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
            self._take(Token(value >> VALUE_BITS), value & (1 << VALUE_BITS) - 1)
        elif port == Port.TEXT:
            self.text.append(value & 0xFF)

    def get(self, port: Port) -> int:
        if port == Port.READING:
            if self.must_stop():
                self._stop(Fault.ABORTED)
            return self._reading
        if port == Port.ITEM:
            zone, offset = divmod(self._address, 1 << ZONE_SHIFT)
            name = Zone(zone).name.lower()
            block, items = (
                memory_map(self.layout.structure)[name].block,
                getattr(self.core.state, name),
            )
            return int(items[divmod(offset, 1 << block.column_bits)])
        if port == Port.CLASS:
            learn, label = Learn(self._begin & Learn.BOTH.value), self._begin >> LABEL_SHIFT
            found = self.core.present(Sample(self._pixels, self._number, learn, label)).predicted
            return NO_CLASS if found is None else found
        # Here the trigger never keeps a frame waiting.
        return self._fault if port == Port.FAULT else 1

    def _take(self, kind: Token, value: int) -> None:
        if kind == Token.NUMBER:
            self._number = value
        elif kind == Token.BEGIN:
            self._begin, self._pixels = value, np.zeros_like(self._pixels)
        elif kind == Token.PIXEL:
            self._pixels[value >> PIXEL_BITS] = value & (1 << PIXEL_BITS) - 1

    def _stop(self, fault: Fault) -> None:
        self._fault = fault
        raise _StoppedError

    def _drive(self, gates: int, code: int, light: bool) -> None:
        if (gates, code, light) != self._driving:
            self._driving = gates, code, light
            self.analog.drive(self.tick, gates, code, light)

    def _step(self, word: int) -> None:
        ticks, kind = word & ports.MAX_STEP_TICKS or 1, word >> ports.READING_SHIFT
        rows, columns = self._selection & 0xFF, self._selection >> ports.COLUMN_SHIFT & 0xFF
        code = (self._selection >> ports.CODE_SHIFT ^ chips.DAC_MIDDLE) - chips.DAC_MIDDLE
        if not self._limits[0] <= code <= self._limits[1]:
            self._stop(Fault.VOLTAGE)
        connected, light = word & ports.CONNECT, bool(word & ports.LIGHT)
        banks = word // ports.FIRST_GATE & 3 if connected else 0
        gates = self._gate_switches(banks, rows, columns) if banks else 0
        gating = (banks, self._selection, kind == Reading.CURRENT)
        if banks and gating != self._gating:
            if self._pulses == self.layout.section.max_pulses:
                self._stop(Fault.PULSES)
            self._pulses += 1
        self._gating = gating
        self._drive(gates, code if gates else 0, light)

        self._gate_ticks = self._gate_ticks + ticks if banks else 0
        self._light_ticks = self._light_ticks + ticks if light else 0
        if banks or light:
            over = max(
                self._gate_ticks - self.circuit.max_pulse_ticks,
                self._light_ticks - self.circuit.max_light_ticks,
            )
            if over > 0:
                self.tick += ticks - over
                self._stop(Fault.WIDTH)
        started, self.tick = self.tick, self.tick + ticks
        if kind == Reading.CURRENT:
            at, driven = started + self._settle_ticks, rows if connected else 0
            volts = self.analog.read_v(at, driven, columns, self._read_code)
            self._reading = round(volts / chips.SHUNT_STEP_V)
            if abs(self._reading) >= self._overrange:
                self._stop(Fault.OVERRANGE)
        elif kind == Reading.MONITOR:
            volts = self.circuit.monitor_share(code) * self.layout.section.supply_v
            self._reading = round(volts / chips.BUS_STEP_V)
        elif kind:
            self._reading = chips.MAKER_ID if kind == Reading.MAKER else chips.DIE_ID << 4

    def _gate_switches(self, banks: int, rows: int, columns: int) -> int:
        section = self.layout.section
        lines = {"line": columns, "global": 1}.get(section.gate_wiring)
        if lines is None:
            lines = sum(
                columns << r * section.columns for r in range(section.rows) if rows >> r & 1
            )
        return (banks & 1) * lines | (banks >> 1) * lines << self.circuit.gate_lines
