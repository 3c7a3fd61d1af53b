"""The controller, between the host's link and the core. It has the core during an operation."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.compiler import compile_procedures
from trispike.hdl.array.front_end import PINS, FrontEndDriver
from trispike.hdl.array.processor import Processor
from trispike.hdl.lib.ports import BYTES, HOST, Unit, drive
from trispike.hdl.network.tokens import TOKEN
from trispike.model.array.layout import Layout
from trispike.model.array.ports import CONTROL, FAULT_BITS, ZONE, Command, Port
from trispike.model.plan.memory_map import ZONE_SHIFT
from trispike.model.plan.protocol import NO_CLASS, Token
from trispike.model.plan.registers import WORD_BITS

CLASS_LEDS = 5


class Controller(Unit):
    """Runs the array's procedures, and lets the host reach their memory and the core in between.

    It holds the `Processor` that runs them, the memory, and the `FrontEndDriver` that makes their
    steps into pins. With `carried` words in its memory, it starts by itself.

    host:     the link's way in. While an operation runs, only the control word answers
    core:     to the learning core: the host's accesses, or the running program's
    pins:     of the front end's chips
    trigger:  a pin whose rising edge starts a frame
    text:     the camera's reports, for the serial port
    tick:     one cycle in every 100 us; operations and steps start on it
    abort:    ends the operation at once
    running:  an operation is under way
    failed:   the last operation stopped with a fault
    leds:     the class or, in binary, the fault
    waiting:  the program waits for nothing but a tick
    """

    def __init__(self, layout: Layout, clock_hz: float, carried: Mapping[int, int]) -> None:
        self.layout = layout
        self.starts_alone = bool(carried)
        program = compile_procedures(layout)
        words = layout.section.memory_words
        keys = zip(layout.regions["keys"], layout.circuit.fixed_keys.values(), strict=True)
        contents = {**carried, **program.constants, **dict(keys)}
        self.contents = [contents.get(at, 0) % (1 << WORD_BITS) for at in range(words)]
        self.processor = Processor(program.instructions, words)
        self.front_end = FrontEndDriver(layout.circuit, clock_hz)
        super().__init__(
            {
                "host": In(HOST),
                "core": Out(HOST),
                "pins": Out(PINS),
                "trigger": In(1),
                "text": Out(BYTES),
                "tick": In(1),
                "abort": In(1),
                "running": Out(1),
                "failed": Out(1),
                "leds": Out(CLASS_LEDS),
                "waiting": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.processor = self.processor
        m.submodules.front_end = self.front_end
        wiring.connect(m, self.front_end.pins, wiring.flipped(self.pins))
        m.d.comb += self.front_end.tick.eq(self.tick)
        self._serve_host(m)
        self._serve_program(m)
        return m

    def _serve_host(self, m: Module) -> None:
        """Serves the memory and the core while idle, and the control word at any time."""
        host, core, bus, running = self.host, self.core, self.host.bus, self.running
        guard, program = self.front_end.guard, self.processor.memory
        m.submodules.memory = memory = Memory(
            shape=WORD_BITS, depth=len(self.contents), init=self.contents
        )
        store, fetch = memory.write_port(), memory.read_port()
        address = Signal.like(store.addr)
        in_own_zone = Signal()  # The host's last seek was to the controller, and not to the core.
        at_control = Signal()
        pending = Signal(init=self.starts_alone)  # An operation starts on the next tick.
        driven = Signal()  # It stops if the host goes silent.
        late = Signal()  # One of its conversions outlasted the data sheet's time.
        is_own_access = Mux(bus.seek, bus.data[ZONE_SHIFT:] == ZONE, in_own_zone)

        with m.If(bus.seek):
            m.d.sync += [in_own_zone.eq(is_own_access), address.eq(bus.data)]
            m.d.sync += at_control.eq((bus.data & CONTROL).any())
        with m.Elif(bus.read | bus.write):
            m.d.sync += address.eq(address + 1)
        with m.If(running):
            m.d.comb += drive(store, addr=program.address, data=program.data, en=program.write)
            m.d.comb += bus.ready.eq(1)
        with m.Else():
            m.d.comb += drive(store, addr=address, data=bus.data)
            m.d.comb += store.en.eq(bus.write & in_own_zone & ~at_control)
            wiring.connect(m, wiring.flipped(host), wiring.flipped(core))
            with m.If(is_own_access):
                m.d.comb += drive(core.bus, seek=0, read=0, write=0)
                m.d.comb += bus.ready.eq(1)
        m.d.comb += drive(fetch, addr=store.addr, en=~store.en)
        m.d.comb += program.answer.eq(fetch.data)

        answering = Signal()
        m.d.sync += answering.eq(bus.read & in_own_zone & (at_control | ~running))
        with m.If(answering):
            status = Cat(guard.fault, running | pending, late)
            m.d.comb += drive(host.answer, valid=1, data=Mux(at_control, status, fetch.data))

        with m.If(self.front_end.meter.late):
            m.d.sync += late.eq(1)
        with m.If(pending & self.tick & ~self.front_end.busy):
            m.d.sync += [pending.eq(0), running.eq(1), late.eq(0)]
            m.d.comb += guard.begin.eq(1)
        with m.If(bus.write & in_own_zone & at_control & ~running):
            m.d.sync += [pending.eq(1), driven.eq(bus.data[:2] != Command.RELEASE)]
        with m.If(self.abort):
            m.d.sync += [pending.eq(0), running.eq(0)]
        m.d.comb += drive(guard, driven=driven & running, heard=bus.seek)

    def _serve_program(self, m: Module) -> None:
        """Answers the program's accesses to each `Port`."""
        processor, front_end, core = self.processor, self.front_end, self.core
        port, ready = processor.port, processor.ready
        stepper, guard, meter = front_end.stepper, front_end.guard, front_end.meter

        is_high = Signal()  # the trigger pin, synchronised
        was_high = Signal()
        triggered = Signal()  # The pin has risen since the program last looked.
        m.submodules.trigger = FFSynchronizer(self.trigger, is_high)

        # After a fault the program is restarted, so that it reports it. That waits for its next
        # timed access, and so never leaves the core in the middle of a sample.
        is_timed = Signal()
        restart = Signal()
        has_restarted = Signal()
        must_restart = self.failed & ~has_restarted
        m.d.sync += restart.eq(is_timed & must_restart)
        m.d.sync += has_restarted.eq(self.running & (has_restarted | restart))
        m.d.comb += self.failed.eq(guard.fault.any())
        m.d.comb += processor.run.eq(self.running & ~restart)
        m.d.comb += drive(stepper, word=port.data, run=self.running & ~self.failed)

        asked = Signal()  # The core has taken a read, and has yet to answer.
        class_leds = Signal(CLASS_LEDS)
        m.d.sync += self.leds.eq(Mux(self.failed, guard.fault[:FAULT_BITS], class_leds))

        is_class = TOKEN(core.results.payload).kind == Token.CLASS
        with m.If(self.running):
            m.d.comb += [core.bus.data.eq(port.data), core.tokens.payload.eq(port.data)]
            m.d.comb += core.results.ready.eq(~is_class)
        with m.Else():
            m.d.sync += asked.eq(0)
        active = self.running & ~restart & (port.read | port.write)
        with m.Switch(port.number):
            with m.Case(Port.SELECT):
                m.d.comb += [stepper.select.eq(active), ready.eq(1)]
            with m.Case(Port.STEP, Port.FINISH):
                m.d.comb += [is_timed.eq(active), ready.eq(stepper.due & ~must_restart)]
                m.d.comb += stepper.step.eq(active & (port.number == Port.STEP))
                m.d.comb += self.waiting.eq(active & ~front_end.busy & ~must_restart)
                with m.If(active & ready & (port.number == Port.FINISH)):
                    m.d.sync += self.running.eq(0)
            with m.Case(Port.READING):
                m.d.comb += [is_timed.eq(active), ready.eq(~stepper.measuring & ~must_restart)]
                m.d.comb += port.answer.eq(meter.value)
            with m.Case(Port.FAULT):
                m.d.comb += [port.answer.eq(guard.fault), ready.eq(port.read)]
                m.d.comb += is_timed.eq(port.write)
                m.d.comb += front_end.alarm.eq(Mux(active & port.write, port.data, 0))
            with m.Case(Port.RENEW):
                m.d.comb += [guard.renew.eq(active), ready.eq(1)]
            with m.Case(Port.TRIGGER):
                m.d.comb += [port.answer.eq(triggered), ready.eq(1)]
                m.d.sync += triggered.eq(triggered & ~active)
            with m.Case(Port.SEEK), m.If(active):
                m.d.comb += [core.bus.seek.eq(1), ready.eq(core.bus.ready)]
            with m.Case(Port.ITEM), m.If(active):
                m.d.comb += drive(core.bus, write=port.write, read=port.read & ~asked)
                m.d.comb += ready.eq(Mux(port.write, core.bus.ready, core.answer.valid))
                m.d.comb += port.answer.eq(core.answer.data[:16])
                m.d.sync += asked.eq((asked | core.bus.ready) & ~ready)
            with m.Case(Port.TOKEN), m.If(active):
                m.d.comb += [core.tokens.valid.eq(1), ready.eq(core.tokens.ready)]
            with m.Case(Port.CLASS), m.If(active):
                m.d.comb += [core.results.ready.eq(1), ready.eq(core.results.valid & is_class)]
                m.d.comb += port.answer.eq(core.results.payload & NO_CLASS)
            with m.Case(Port.LEDS), m.If(active):
                has_led_for_each_class = self.layout.structure.classes <= CLASS_LEDS
                m.d.sync += class_leds.eq(
                    1 << port.data[:3] if has_led_for_each_class else port.data
                )
                m.d.comb += ready.eq(1)
            with m.Case(Port.TEXT), m.If(active):
                m.d.comb += drive(self.text, valid=1, payload=port.data)
                m.d.comb += ready.eq(self.text.ready)
        m.d.sync += was_high.eq(is_high)
        with m.If(is_high & ~was_high):
            m.d.sync += triggered.eq(1)
