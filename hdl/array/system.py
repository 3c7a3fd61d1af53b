"""The host link, the array's controller and the core: bytes on one side, pins on the other."""

from collections.abc import Mapping
from typing import Any

from amaranth import Module, Mux, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.array.controller import CLASS_LEDS, Controller
from trispike.hdl.array.front_end import PINS
from trispike.hdl.array.timebase import Timebase
from trispike.hdl.lib.ports import BYTES, Unit, drive
from trispike.hdl.link.serial_link import SerialLink
from trispike.hdl.system import make_core
from trispike.hdl.target import Target
from trispike.model.array.layout import Layout
from trispike.model.array.section import ArraySection

QUIET_CYCLES = 8  # Within these, whatever a tick sets off has made the controller busy.


class ArraySystem(Unit):
    """The whole of an array's bitstream: the host link, the controller and the core.

    `carried` is from `carried_words`. Only a `skippable` system, which is for simulation, has the
    last two ports.

    rx, tx:            bytes from and to the host. The camera's reports go between the frames
    idle:              the link has no frame to finish
    pins:              of the front end's chips
    trigger:           a pin whose rising edge starts a frame
    running:           an operation is under way
    failed:            the last operation stopped with a fault
    leds:              the class or, in binary, the fault
    skippable_cycles:  for how long nothing will happen
    skip:              lets those cycles pass within this one
    """

    def __init__(
        self,
        target: Target,
        section: ArraySection,
        carried: Mapping[int, int] | None = None,
        skippable: bool = False,
    ) -> None:
        self.target, self.skippable = target, skippable
        self.timebase = Timebase(target.clock_hz)
        layout = Layout(section, target.structure)
        self.controller = Controller(layout, target.clock_hz, carried or {})
        members = {
            "rx": In(BYTES),
            "tx": Out(BYTES),
            "idle": Out(1),
            "pins": Out(PINS),
            "trigger": In(1),
            "running": Out(1),
            "failed": Out(1),
            "leds": Out(CLASS_LEDS),
        }
        if skippable:
            members |= {"skip": In(1), "skippable_cycles": Out(32)}
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.link = link = SerialLink(self.target.buffer_items, self.target.slots)
        m.submodules.timebase = timebase = self.timebase
        m.submodules.controller = controller = self.controller
        core = make_core(self.target)
        m.submodules.core = ResetInserter(link.reset_core)(core)
        wiring.connect(m, wiring.flipped(self.rx), link.rx)
        wiring.connect(m, link.core, controller.host)
        wiring.connect(m, controller.core, core.host)
        wiring.connect(m, controller.pins, wiring.flipped(self.pins))
        # Reports go between frames, where a host takes them for noise.
        for source, chosen in ((controller.text, link.idle), (link.tx, ~link.idle)):
            with m.If(chosen):
                wiring.connect(m, source, wiring.flipped(self.tx))
        m.d.comb += drive(
            controller, tick=timebase.tick, abort=link.reset_core, trigger=self.trigger
        )
        m.d.comb += drive(self, idle=link.idle, running=controller.running)
        m.d.comb += drive(self, failed=controller.failed, leds=controller.leds)
        if self.skippable:
            is_quiet = timebase.left < timebase.period - QUIET_CYCLES
            only_waits = controller.waiting & (is_quiet | controller.front_end.stepper.lasting)
            m.d.comb += self.skippable_cycles.eq(Mux(only_waits & link.idle, timebase.left, 0))
            m.d.comb += timebase.skip.eq(self.skip)
        return m
