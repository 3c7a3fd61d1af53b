"""Shifts one setting into the two DAC7311s and the chain of 74HC595s, and lets it settle."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.timebase import cycles_of
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import (
    CHAIN_MARKER_BITS,
    DAC_BITS,
    DAC_FRAME_BITS,
    DAC_MIDDLE,
    DAC_SETTLE_S,
    OPEN_S,
    SHIFT_HZ,
    Circuit,
)

SERIAL_PINS = wiring.Signature(
    {
        "dac_sclk": Out(1, init=1),
        "dac_sync_n": Out(1, init=1),
        "gate_din": Out(1),
        "read_din": Out(1),
        "shift_clock": Out(1),
        "shift_data": Out(1),
        "shift_latch": Out(1),
        "shift_return": In(1),
    }
)


def setting_layout(circuit: Circuit) -> data.StructLayout:
    """What a step needs in the chips.

    rows, columns:  a bit for each selected line
    code:           the gate DAC's, counted from 0 V at a device
    gates:          a bit for each gate of the selected cells that is pulsed
    drive:          the selected rows get the read voltage, and the columns the meter
    """
    section = circuit.section
    return data.StructLayout(
        {
            "rows": section.rows,
            "columns": section.columns,
            "code": signed(DAC_BITS),
            "gates": section.gates_per_cell,
            "drive": 1,
        }
    )


def switches_of(circuit: Circuit, setting: Any) -> Value:
    """A bit for each output of the chain, from the one nearest to the FPGA."""
    rows, columns = list(setting.rows), list(setting.columns)
    lines = {
        "cell": [row & column for row in rows for column in columns],
        "line": columns,
        "global": [Const(1)],
    }[circuit.section.gate_wiring]
    return Cat(
        *(line & setting.drive for line in rows + columns),
        *(line & gate for gate in setting.gates for line in lines),
        Const(0, circuit.chain_bits - circuit.switches),
    )


def frames_of(circuit: Circuit, setting: Any) -> tuple[Value, Value]:
    """The frames of the gate DAC and the read DAC. Two zeros at the top keep a DAC powered."""
    from_zero = setting.code[:-1], ~setting.code[-1]  # Inverting the sign adds DAC_MIDDLE.
    gate = Cat(Const(0, 2), *from_zero, Const(0, 2))
    return gate, Const((DAC_MIDDLE + circuit.read_code) << 2, DAC_FRAME_BITS)


class Loader(Unit):
    """Shifts a setting into the DACs and the 74HC595s, and waits until it has settled.

    Time passes in slots of one serial bit. The first few stay empty, while the switches open.

    pins:     the serial pins of those chips
    start:    begins a load
    setting:  what to load, held while `busy`
    busy:     a load is under way
    done:     in the last cycle of `busy`
    broken:   the chain is not as long as it should be
    """

    def __init__(self, circuit: Circuit, clock_hz: float) -> None:
        self.circuit = circuit
        self.half_cycles = cycles_of(0.5 / SHIFT_HZ, clock_hz)
        slots_hz = clock_hz / (2 * self.half_cycles)
        self.first_slot = cycles_of(OPEN_S, slots_hz)
        self.latch_slot = self.first_slot + CHAIN_MARKER_BITS + circuit.chain_bits
        settled = self.first_slot + DAC_FRAME_BITS + cycles_of(DAC_SETTLE_S, slots_hz)
        self.last_slot = max(settled, self.latch_slot + 1)
        self.load_s = (self.last_slot + 1) / slots_hz
        self.slot = Signal(range(self.last_slot + 1))
        self.second_half = Signal()  # of the slot
        self.timer = Signal(range(self.half_cycles))
        super().__init__(
            {
                "pins": Out(SERIAL_PINS),
                "start": In(1),
                "setting": In(setting_layout(circuit)),
                "busy": Out(1),
                "done": Out(1),
                "broken": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pins, slot, second_half = self.pins, self.slot, self.second_half
        first = self.first_slot
        half_ends = self.timer == self.half_cycles - 1
        with m.If(~self.busy):
            m.d.sync += self.busy.eq(self.start)
        with m.Elif(~half_ends):
            m.d.sync += self.timer.eq(self.timer + 1)
        with m.Else():
            m.d.sync += [
                self.timer.eq(0),
                second_half.eq(~second_half),
                slot.eq(slot + second_half),
            ]
            with m.If(second_half & (slot == self.last_slot)):
                m.d.sync += [self.busy.eq(0), slot.eq(0)]
                m.d.comb += self.done.eq(1)

        def serial(word: Any) -> Any:
            """The word's bit for this slot, from the top one down."""
            return Array([*[0] * first, *reversed(list(word)), 0])[slot]

        gate_frame, read_frame = frames_of(self.circuit, self.setting)
        framing = (slot >= first) & (slot < first + DAC_FRAME_BITS)
        # A one and a zero go first. They must come out of the far end just in time.
        chain = Cat(switches_of(self.circuit, self.setting), Const(0b10, CHAIN_MARKER_BITS))
        m.d.sync += drive(
            pins,
            dac_sync_n=~framing,
            dac_sclk=~(framing & second_half),
            gate_din=serial(gate_frame),
            read_din=serial(read_frame),
            shift_clock=(slot >= first) & (slot < self.latch_slot) & second_half,
            shift_data=serial(chain),
            shift_latch=(slot == self.latch_slot) & second_half,
        )
        returned = Signal()
        m.submodules.returned = FFSynchronizer(pins.shift_return, returned)
        for expected, at in ((1, self.latch_slot - 2), (0, self.latch_slot - 1)):
            with m.If((slot == at) & ~second_half & half_ends):
                m.d.comb += self.broken.eq(returned != expected)
        return m
