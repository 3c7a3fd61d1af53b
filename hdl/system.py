"""The core behind its host link: byte streams in and out."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.core import PROBE, Core
from trispike.hdl.link import Link
from trispike.hdl.ports import BYTES, Unit
from trispike.model.structure import Structure

TOP = "trispike"


class System(Unit):
    def __init__(self, structure: Structure, lanes: int, clock_hz: float) -> None:
        self.structure, self.lanes, self.clock_hz = structure, lanes, round(clock_hz)
        super().__init__({"rx": In(BYTES), "tx": Out(BYTES), "idle": Out(1), "probe": Out(PROBE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.link = link = Link()
        core = Core(self.structure, self.lanes, self.clock_hz)
        m.submodules.core = ResetInserter(link.reset_core)(core)
        wiring.connect(m, wiring.flipped(self.rx), link.rx)
        wiring.connect(m, link.tx, wiring.flipped(self.tx))
        wiring.connect(m, link.core, core.host)
        wiring.connect(m, core.probe, wiring.flipped(self.probe))
        m.d.comb += self.idle.eq(link.idle)
        return m
