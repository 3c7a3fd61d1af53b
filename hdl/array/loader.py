"""Shifts one setting into the two DAC7311s and the chain of 74HC595s, and lets it settle."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.i2c import cycles_of
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import (
    CHAIN_MARKER_BITS,
    DAC_BITS,
    DAC_MIDDLE,
    DAC_SETTLE_S,
    OPEN_S,
    SHIFT_HZ,
    Circuit,
)

FRAME_BITS = 16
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
    """For the gate's DAC and the read voltage's. The top two bits, at 0, keep them powered."""
    gate = Cat(Const(0, 2), setting.code[:-1], ~setting.code[-1], Const(0, 2))
    return gate, Const(DAC_MIDDLE + circuit.read_code << 2, FRAME_BITS)


class Loader(Unit):
    """Shifts a setting into the DACs and the 74HC595s, and waits until it has settled.

    It counts slots of one bit each, and leaves the first empty for the switches to open.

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
        self.first = cycles_of(OPEN_S, slots_hz)
        self.latch_slot = self.first + CHAIN_MARKER_BITS + circuit.chain_bits
        settled = self.first + FRAME_BITS + cycles_of(DAC_SETTLE_S, slots_hz)
        self.last = max(settled, self.latch_slot + 1)
        self.load_s = (self.last + 1) / slots_hz
        self.slot, self.half = Signal(range(self.last + 1)), Signal()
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
        pins, slot, half, first = self.pins, self.slot, self.half, self.first
        turning = self.timer == self.half_cycles - 1
        with m.If(~self.busy):
            m.d.sync += self.busy.eq(self.start)
        with m.Elif(~turning):
            m.d.sync += self.timer.eq(self.timer + 1)
        with m.Else():
            m.d.sync += [self.timer.eq(0), half.eq(~half), slot.eq(slot + half)]
            with m.If(half & (slot == self.last)):
                m.d.sync += [self.busy.eq(0), slot.eq(0)]
                m.d.comb += self.done.eq(1)

        def serial(word: Any) -> Any:
            leading_zeros, top_bit_first = [0] * first, reversed(list(word))
            return Array([*leading_zeros, *top_bit_first, 0])[slot]

        gate_frame, read_frame = frames_of(self.circuit, self.setting)
        framing = (slot >= first) & (slot < first + FRAME_BITS)
        # A one and a zero go first. They must come out of the far end just in time.
        chain = Cat(switches_of(self.circuit, self.setting), Const(0b10, CHAIN_MARKER_BITS))
        m.d.sync += drive(
            pins,
            dac_sync_n=~framing,
            dac_sclk=~(framing & half),
            gate_din=serial(gate_frame),
            read_din=serial(read_frame),
            shift_clock=(slot >= first) & (slot < self.latch_slot) & half,
            shift_data=serial(chain),
            shift_latch=(slot == self.latch_slot) & half,
        )
        returned = Signal()
        m.submodules.returned = FFSynchronizer(pins.shift_return, returned)
        for expected, at in ((1, self.latch_slot - 2), (0, self.latch_slot - 1)):
            with m.If((slot == at) & ~half & turning):
                m.d.comb += self.broken.eq(returned != expected)
        return m
