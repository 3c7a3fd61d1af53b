"""The link over datagrams, which may come late, twice, or from anyone."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit
from trispike.hdl.link.ethernet.datagrams import (
    ARRIVING_DATAGRAMS,
    LEAVING_DATAGRAMS,
    SHAPE,
    DatagramReceiver,
    DatagramSender,
)
from trispike.hdl.link.ethernet.holder import Holder
from trispike.hdl.link.server import LINK_PORTS, add_server
from trispike.model.plan.protocol import HOLD_S


class DatagramLink(Unit):
    """The link over datagrams, which may come late, twice, or from anyone.

    rx, tx:      the payloads of UDP datagrams, a word a cycle
    core:        the core that it serves
    reset_core:  a HELLO has come
    idle:        nothing more will be sent until a request comes
    """

    def __init__(self, clock_hz: float, is_spread: bool = False) -> None:
        self.hold_cycles = round(HOLD_S * clock_hz)
        self.is_spread = is_spread
        super().__init__({"rx": In(ARRIVING_DATAGRAMS), "tx": Out(LEAVING_DATAGRAMS)} | LINK_PORTS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = DatagramReceiver()
        m.submodules.sender = sender = DatagramSender()
        holder = Holder(self.hold_cycles)
        departures = add_server(m, self, SHAPE, self.is_spread, receiver.arrivals, holder)
        wiring.connect(m, wiring.flipped(self.rx), receiver.datagrams)
        wiring.connect(m, departures, sender.departures)
        wiring.connect(m, holder.notice, sender.notice)
        wiring.connect(m, sender.datagrams, wiring.flipped(self.tx))
        m.d.comb += sender.peer.eq(holder.judged.payload.peer)
        return m
