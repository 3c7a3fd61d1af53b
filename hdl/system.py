"""The core behind its host link: streams of bytes, or of datagrams, in and out."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from trispike.hdl.carrying import CarryingCore
from trispike.hdl.compact.engine import compact_engine
from trispike.hdl.lib.ports import Unit
from trispike.hdl.link.ethernet.datagram_link import DatagramLink
from trispike.hdl.link.serial_link import SerialLink
from trispike.hdl.network.core import Core
from trispike.hdl.target import Target

TOP = "trispike"


def make_core(target: Target) -> Unit:
    """A component with the ports `host` and `probe`."""
    if target.compact:
        return compact_engine(target)
    return CarryingCore(target) if target.carried else Core(target)


class LinkedCore(Unit):
    """The core, joined to the link that serves it. A HELLO on the link resets the core.

    rx, tx:  the host's requests, and the replies
    idle:    no request is waiting or being served
    probe:   every spike and every change to what has been learnt, for `verify`; leave it open
    """

    def __init__(self, target: Target, link: Unit) -> None:
        self.target = target
        self.link = link
        self.core = make_core(target)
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
    """A spiking network behind a host link that takes and gives a byte at a time."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, SerialLink(target.buffer_items, target.slots, target.is_spread))


class DatagramSystem(LinkedCore):
    """A spiking network behind a host link that takes and gives the payloads of UDP datagrams."""

    def __init__(self, target: Target) -> None:
        super().__init__(target, DatagramLink(target.clock_hz, target.is_spread))
