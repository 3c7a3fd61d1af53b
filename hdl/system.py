"""The core behind its host link: streams of bytes, or of datagrams, in and out."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from trispike.hdl.compact.engine import compact_engine
from trispike.hdl.lib.ports import Unit
from trispike.hdl.link.ethernet.datagram_link import DatagramLink
from trispike.hdl.link.serial_link import SerialLink
from trispike.hdl.network.core import Core
from trispike.hdl.target import Target

TOP = "trispike"


def make_core(target: Target) -> Unit:
    """A component with the ports `host` and `probe`."""
    return compact_engine(target) if target.compact else Core(target)


class LinkedCore(Unit):
    """It has its link's `rx`, `tx` and `idle`, and its core's `probe`."""

    def __init__(self, target: Target, link: Unit) -> None:
        self.target, self.link, self.core = target, link, make_core(target)
        streams = {name: link.signature.members[name] for name in ("rx", "tx")}
        super().__init__(streams | {"idle": Out(1), "probe": self.core.signature.members["probe"]})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.link = link = self.link
        core = self.core
        m.submodules.core = ResetInserter(link.reset_core)(core)
        wiring.connect(m, wiring.flipped(self.rx), link.rx)
        wiring.connect(m, link.tx, wiring.flipped(self.tx))
        wiring.connect(m, link.core, core.host)
        wiring.connect(m, core.probe, wiring.flipped(self.probe))
        m.d.comb += self.idle.eq(link.idle)
        return m


class System(LinkedCore):
    """Behind the serial link's bytes. `verify` reaches every design's core this way."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, SerialLink(target.buffer_items, target.slots, target.is_spread))


class DatagramSystem(LinkedCore):
    def __init__(self, target: Target) -> None:
        super().__init__(target, DatagramLink(target.clock_hz, target.is_spread))
