"""The timed side of the controller: steps in, pins out."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.guard import Guard
from trispike.hdl.array.i2c import I2C_PINS
from trispike.hdl.array.loader import SERIAL_PINS
from trispike.hdl.array.meter import Meter
from trispike.hdl.array.stepper import Stepper
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import Circuit
from trispike.model.array.ports import FAULT_BITS, Reading
from trispike.support.errors import InputError

PINS = wiring.Signature(
    {**SERIAL_PINS.members, **I2C_PINS.members, "enable_n": Out(1, init=1), "light": Out(1)}
)


class FrontEnd(Unit):
    """Joins the stepper, the guard and the meter, and so turns steps into the chips' pins.

    Its owner drives the requests of `stepper` and `guard` that this file leaves open.

    pins:   of the DACs, the 74HC595s, the INA226 and the light
    tick:   one cycle in every 100 us
    alarm:  a fault that the program raises, or 0
    busy:   a step is starting, a setting is being loaded, or a reading is under way
    """

    def __init__(self, circuit: Circuit, clock_hz: float) -> None:
        self.stepper, self.guard = Stepper(circuit), Guard(circuit, clock_hz)
        self.meter = Meter(circuit, clock_hz)
        if self.guard.loader.load_s > circuit.load_s:
            raise InputError("the array's serial clock needs a faster hardware.clock_hz")
        super().__init__(
            {"pins": Out(PINS), "tick": In(1), "alarm": In(FAULT_BITS), "busy": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.stepper = stepper = self.stepper
        m.submodules.guard = guard = self.guard
        m.submodules.meter = meter = self.meter
        for inner in (guard.serial, meter.pins):
            for name, member in inner.signature.members.items():
                source, sink = getattr(inner, name), getattr(self.pins, name)
                m.d.comb += sink.eq(source) if member.flow == Out else source.eq(sink)

        # The guard sees the tick with the step, so a pulse of n ticks touches just n.
        late_tick = Signal()
        m.d.sync += late_tick.eq(self.tick)
        starting = stepper.started & (stepper.reading != Reading.NONE)
        m.d.comb += [
            *drive(stepper, tick=self.tick, measuring=meter.busy | starting),
            *drive(meter, start=starting, kind=stepper.reading),
            *drive(guard, tick=late_tick, choose=stepper.started, setting=stepper.setting),
            *drive(guard, connect=stepper.connect, shine=stepper.shine),
            guard.alarm.eq(Mux(meter.fault.any(), meter.fault, self.alarm)),
            *drive(self.pins, enable_n=guard.enable_n, light=guard.light),
            self.busy.eq(stepper.started | meter.busy | guard.loading),
        ]
        return m
