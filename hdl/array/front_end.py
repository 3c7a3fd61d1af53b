"""The part of the controller that drives the front end: steps in, pins out."""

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


class FrontEndDriver(Unit):
    """Joins the stepper, the guard and the meter, and so turns steps into the chips' pins.

    The controller drives the remaining inputs of `stepper` and `guard` directly.

    pins:   of the DACs, the 74HC595s, the INA226 and the light
    tick:   one cycle in every 100 us
    alarm:  a fault that the program raises, or 0
    busy:   a step is starting, a setting is being loaded, or a reading is under way
    """

    def __init__(self, circuit: Circuit, clock_hz: float) -> None:
        self.stepper = Stepper(circuit)
        self.guard = Guard(circuit, clock_hz)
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
                inner_pin, pin = getattr(inner, name), getattr(self.pins, name)
                m.d.comb += pin.eq(inner_pin) if member.flow == Out else inner_pin.eq(pin)

        # A step starts a cycle after its tick. The guard's tick is as late, so that it counts a
        # pulse of n ticks as n, and not as n + 1.
        late_tick = Signal()
        m.d.sync += late_tick.eq(self.tick)
        starting = stepper.started & (stepper.reading != Reading.NONE)
        m.d.comb += drive(stepper, tick=self.tick, measuring=meter.busy | starting)
        m.d.comb += drive(meter, start=starting, kind=stepper.reading)
        m.d.comb += drive(
            guard,
            tick=late_tick,
            choose=stepper.started,
            setting=stepper.setting,
            connect=stepper.connect,
            shine=stepper.shine,
            alarm=Mux(meter.fault.any(), meter.fault, self.alarm),
        )
        m.d.comb += drive(self.pins, enable_n=guard.enable_n, light=guard.light)
        m.d.comb += self.busy.eq(stepper.started | meter.busy | guard.loading)
        return m
