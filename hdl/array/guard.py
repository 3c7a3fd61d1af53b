"""The logic between the steps and the devices. Its limits are proved to hold for any inputs."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.loader import SERIAL_PINS, Loader, setting_layout
from trispike.hdl.lib.ports import Unit, drive
from trispike.model.array.circuit import Circuit
from trispike.model.array.ports import FAULT_BITS, Fault


class WidthLimit(Unit):
    """Counts the ticks that a pulse touches. Pulses less than a tick apart count as one.

    tick:   one cycle in every 100 us
    on:     the pulse
    spent:  it has reached its limit, and must end now
    """

    def __init__(self, limit_ticks: int) -> None:
        self.limit_ticks = limit_ticks
        self.ticks = Signal(range(limit_ticks + 1))
        self.touched = Signal()  # The pulse has been on since the last tick.
        super().__init__({"tick": In(1), "on": In(1), "spent": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        used = self.on | self.touched
        m.d.sync += self.touched.eq(used & ~self.tick)
        m.d.comb += self.spent.eq(self.ticks == self.limit_ticks)
        with m.If(self.tick):
            m.d.sync += self.ticks.eq(Mux(used, self.ticks + 1, 0))
            m.d.comb += self.spent.eq(used & (self.ticks == self.limit_ticks - 1))
        return m


class Guard(Unit):
    """Closes the switches and lights the light only within the design's limits.

    The first fault opens the switches and puts the light out, until the next operation begins.

    serial:    the pins of the DACs and the 74HC595s
    enable_n:  low closes the selected switches; while it is high, resistors hold every line at the
               reference
    light:     the light's pin
    tick:      one cycle in every 100 us
    choose:    takes `setting`, and loads it if it is new
    setting:   the lines to select, and the gate's voltage
    connect:   asks for the switches to be closed
    shine:     asks for the light
    begin:     an operation starts, which clears the fault
    renew:     counts pulses from zero
    driven:    a host drives this operation, and must keep polling
    heard:     the host has polled
    alarm:     a fault that was found elsewhere, or 0
    fault:     the first fault of this operation, or 0
    loading:   a setting is being shifted out, or is settling
    """

    def __init__(self, circuit: Circuit, clock_hz: float) -> None:
        self.circuit = circuit
        self.loader = Loader(circuit, clock_hz)
        self.gate_width = WidthLimit(circuit.max_pulse_ticks)
        self.light_width = WidthLimit(circuit.max_light_ticks)
        # The state is in attributes, so that the proofs can refer to it.
        self.held: Any = Signal(setting_layout(circuit))  # the last setting that was accepted
        self.ready = Signal()  # It is in the chips, and has settled.
        self.gating = Signal()  # A gate pulse is on.
        self.pulses = Signal(range(circuit.section.max_pulses + 1))
        self.silence = Signal(range(circuit.timeout_ticks + 1))  # ticks since the host's last poll
        super().__init__(
            {
                "serial": Out(SERIAL_PINS),
                "enable_n": Out(1, init=1),
                "light": Out(1),
                "tick": In(1),
                "choose": In(1),
                "setting": In(setting_layout(circuit)),
                "connect": In(1),
                "shine": In(1),
                "begin": In(1),
                "renew": In(1),
                "driven": In(1),
                "heard": In(1),
                "alarm": In(FAULT_BITS),
                "fault": Out(FAULT_BITS),
                "loading": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.loader = loader = self.loader
        m.submodules.gate_width = gate_width = self.gate_width
        m.submodules.light_width = light_width = self.light_width
        wiring.connect(m, loader.pins, wiring.flipped(self.serial))
        circuit, held, ready = self.circuit, self.held, self.ready
        found = Signal(FAULT_BITS)  # this cycle's fault; of several, the last one below counts
        faultless = self.fault == Fault.NONE

        # A new setting opens the switches, and is loaded only if its voltage is within the limits.
        lowest, highest = circuit.gate_limits
        changing = self.choose & ((self.setting != held) | ~ready)
        with m.If(loader.done):
            m.d.sync += ready.eq(1)
        with m.If(changing & faultless):
            with m.If(loader.busy):
                m.d.comb += found.eq(Fault.ABORTED)
            with m.Elif((self.setting.code < lowest) | (self.setting.code > highest)):
                m.d.comb += found.eq(Fault.VOLTAGE)
            with m.Else():
                m.d.sync += [held.eq(self.setting), ready.eq(0)]
                m.d.comb += loader.start.eq(1)
        with m.If(~faultless):
            m.d.sync += ready.eq(0)
        with m.If(loader.broken):
            m.d.comb += found.eq(Fault.SWITCH_CHAIN)

        # The switches close, and the light shines, only until a pulse reaches a limit.
        wanted = self.connect & ready & faultless & ~changing
        has_gates = held.gates.any()
        out_of_pulses = ~self.gating & (self.pulses == circuit.section.max_pulses)
        closing = wanted & ~(has_gates & (gate_width.spent | out_of_pulses))
        shining = self.shine & faultless
        m.d.sync += [
            self.enable_n.eq(~closing),
            self.gating.eq(closing & has_gates),
            self.light.eq(shining & ~light_width.spent),
        ]
        with m.If(wanted & has_gates & out_of_pulses):
            m.d.comb += found.eq(Fault.PULSES)
        with m.If((wanted & has_gates & gate_width.spent) | (shining & light_width.spent)):
            m.d.comb += found.eq(Fault.WIDTH)
        pulse_begins = closing & has_gates & ~self.gating
        m.d.sync += self.pulses.eq(Mux(self.begin | self.renew, 0, self.pulses) + pulse_begins)

        # An operation that a host drives stops when the host has been silent for too long.
        with m.If(self.heard | ~self.driven):
            m.d.sync += self.silence.eq(0)
        with m.Elif(self.silence != circuit.timeout_ticks):
            m.d.sync += self.silence.eq(self.silence + self.tick)
        with m.If(self.silence == circuit.timeout_ticks):
            m.d.comb += found.eq(Fault.HOST_SILENT)

        with m.If(self.alarm != Fault.NONE):
            m.d.comb += found.eq(self.alarm)
        with m.If(faultless | self.begin):
            m.d.sync += self.fault.eq(found)
        m.d.comb += drive(gate_width, tick=self.tick, on=self.gating)
        m.d.comb += drive(light_width, tick=self.tick, on=self.light)
        m.d.comb += loader.setting.eq(held)
        m.d.comb += self.loading.eq(loader.busy)
        return m
