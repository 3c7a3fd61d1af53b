"""Lets a stream cross a large chip without slowing its clock."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit


class Relay(Unit):
    """Two registers in a stream, so that neither its data nor its `ready` passes within a cycle.

    Passes an item a cycle. A spare register takes the one that comes as `outlet` stalls.

    inlet, outlet:  the stream before and after it
    """

    def __init__(self, signature: wiring.Signature) -> None:
        super().__init__({"inlet": In(signature), "outlet": Out(signature)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        inlet, outlet = self.inlet, self.outlet
        spare = Signal(len(Value.cast(inlet.payload)), reset_less=True)
        is_spare_full = Signal()
        m.d.comb += inlet.ready.eq(~is_spare_full)
        with m.If(inlet.ready):
            m.d.sync += spare.eq(inlet.payload)
        with m.If(~outlet.valid | outlet.ready):
            m.d.sync += [outlet.valid.eq(is_spare_full | inlet.valid), is_spare_full.eq(0)]
            m.d.sync += outlet.payload.eq(Mux(is_spare_full, spare, inlet.payload))
        with m.Elif(inlet.valid):
            m.d.sync += is_spare_full.eq(1)
        return m


def relayed(m: Module, name: str, source: Any, is_needed: bool) -> Any:
    """The stream `source`, behind a relay if it needs one."""
    if not is_needed:
        return source
    m.submodules[name] = relay = Relay(source.signature)
    wiring.connect(m, source, relay.inlet)
    return relay.outlet
