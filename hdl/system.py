"""The core behind its host link: byte streams in and out."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.compact.engine import compact_engine
from trispike.hdl.lib.ports import BYTES, Unit
from trispike.hdl.link.server import Link
from trispike.hdl.network.core import Core
from trispike.hdl.target import Target

TOP = "trispike"


def make_core(target: Target) -> Unit:
    """A component with the ports `host` and `probe`."""
    return compact_engine(target) if target.compact else Core(target)


class System(Unit):
    def __init__(self, target: Target) -> None:
        self.target, self.core = target, make_core(target)
        probe = self.core.signature.members["probe"]
        super().__init__({"rx": In(BYTES), "tx": Out(BYTES), "idle": Out(1), "probe": probe})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core, target = self.core, self.target
        m.submodules.link = link = Link(target.buffer_items, target.slots, target.is_spread)
        m.submodules.core = ResetInserter(link.reset_core)(core)
        wiring.connect(m, wiring.flipped(self.rx), link.rx)
        wiring.connect(m, link.tx, wiring.flipped(self.tx))
        wiring.connect(m, link.core, core.host)
        wiring.connect(m, core.probe, wiring.flipped(self.probe))
        m.d.comb += self.idle.eq(link.idle)
        return m
