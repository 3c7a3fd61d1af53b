"""AXI4-Lite to the core's bus, one access at a time."""

from collections.abc import Iterable
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import ANSWER, BUS, SETTLE_CYCLES, Unit, drive
from trispike.hdl.link.axi.addresses import (
    CONTROL,
    INTERRUPT_ENABLE,
    INTERRUPT_PENDING,
    ITEM_BYTES,
    STATUS,
    Interrupt,
    address_bits,
    regions,
)
from trispike.hdl.target import Target
from trispike.model.plan.registers import WORD_BITS

OKAY, SLVERR = 0, 2


def lite_port(target: Target) -> wiring.Signature:
    """As the manager sees it."""
    bits = address_bits(target)
    requests = {"awaddr": bits, "awprot": 3, "wdata": WORD_BITS, "wstrb": 4, "araddr": bits}
    requests |= {"arprot": 3} | dict.fromkeys(
        ("awvalid", "wvalid", "arvalid", "bready", "rready"), 1
    )
    replies = {"bresp": 2, "rdata": WORD_BITS, "rresp": 2}
    replies |= dict.fromkeys(("awready", "wready", "arready", "bvalid", "rvalid"), 1)
    return wiring.Signature(
        {name: Out(width) for name, width in requests.items()}
        | {name: In(width) for name, width in replies.items()}
    )


def _is_among(item: Signal, addresses: Iterable[int]) -> Value:
    return item.matches(*(address // ITEM_BYTES for address in addresses))


class LiteBridge(Unit):
    """Turns AXI4-Lite's accesses into those of the core's bus, one at a time.

    What cannot be done gets SLVERR at once: waiting for a sample's end could hang the bus.

    axi:          from the manager
    bus, answer:  the core's, which it leaves alone while that is `in_sample`
    token_waits:  one that may begin a sample is on its way in
    hold:         the manager wants no further sample to begin
    busy:         with an access, so that no sample may begin
    enabled, pending, cleared:  the causes of the interrupt, a bit each
    """

    def __init__(self, target: Target) -> None:
        self.regions = regions(target)
        super().__init__(
            {
                "axi": In(lite_port(target)),
                "bus": Out(BUS),
                "answer": In(ANSWER),
                "in_sample": In(1),
                "token_waits": In(1),
                "hold": Out(1),
                "busy": Out(1),
                "enabled": Out(len(Interrupt)),
                "pending": In(len(Interrupt)),
                "cleared": Out(len(Interrupt)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axi, bus = self.axi, self.bus
        item, data = Signal(len(axi.awaddr) - 2), Signal(WORD_BITS)
        writing, whole = Signal(), Signal()
        target, allowed = self._decode(m, item, writing)
        # The wrapper's own registers, which can be reached within a sample too.
        shown = {
            STATUS: self.in_sample | self.token_waits,
            CONTROL: self.hold,
            INTERRUPT_ENABLE: self.enabled,
            INTERRUPT_PENDING: self.pending,
        }
        taking = {
            CONTROL: self.hold,
            INTERRUPT_ENABLE: self.enabled,
            INTERRUPT_PENDING: self.cleared,
        }
        m.d.sync += self.cleared.eq(0)
        # A write takes a while to land. Only more writes to its zone may follow it closely.
        settling, written = Signal(range(SETTLE_CYCLES + 1)), Signal(4)
        zone = target[-len(written) :]
        with m.If(settling.any()):
            m.d.sync += settling.eq(settling - 1)
        m.d.comb += [axi.rdata.eq(data), axi.rresp.eq(axi.bresp)]

        def reply(response: Any) -> None:
            m.d.sync += drive(axi, bresp=response, bvalid=writing, rvalid=~writing)
            m.next = "REPLY"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                # When both wait, reads and writes take turns.
                with m.If(axi.awvalid & axi.wvalid & ~(axi.arvalid & writing)):
                    m.d.sync += [*drive(axi, awready=1, wready=1), item.eq(axi.awaddr[2:])]
                    m.d.sync += [data.eq(axi.wdata), whole.eq(axi.wstrb.all()), writing.eq(1)]
                    m.next = "TAKE"
                with m.Elif(axi.arvalid):
                    m.d.sync += [axi.arready.eq(1), item.eq(axi.araddr[2:])]
                    m.d.sync += [data.eq(0), whole.eq(1), writing.eq(0)]
                    m.next = "TAKE"
            with m.State("TAKE"):
                m.d.sync += drive(axi, awready=0, wready=0, arready=0)
                m.next = "DECIDE"
            with m.State("DECIDE"):
                with m.If(_is_among(item, shown) & ~writing):
                    for address, value in shown.items():
                        with m.If(_is_among(item, [address])):
                            m.d.sync += data.eq(value)
                    reply(OKAY)
                with m.Elif(_is_among(item, taking) & whole):
                    for address, register in taking.items():
                        with m.If(_is_among(item, [address])):
                            m.d.sync += register.eq(data)
                    reply(OKAY)
                with m.Elif(~allowed | ~whole | self.in_sample):
                    reply(SLVERR)
                with m.Elif(~self.token_waits & ((settling == 0) | writing & (zone == written))):
                    m.d.sync += drive(bus, seek=1, data=target)
                    m.next = "SEEK"
            with m.State("SEEK"), m.If(bus.ready):
                m.d.sync += drive(bus, seek=0, read=~writing, write=writing, data=data)
                m.next = "ACCESS"
            with m.State("ACCESS"):
                with m.If(bus.ready):
                    m.d.sync += drive(bus, read=0, write=0)
                with m.If(bus.ready & writing):
                    m.d.sync += [settling.eq(SETTLE_CYCLES), written.eq(zone)]
                    reply(OKAY)
                with m.If(self.answer.valid):
                    m.d.sync += data.eq(self.answer.data)
                    m.next = "RELEASE"
            with m.State("RELEASE"), m.If(bus.ready | ~bus.read):
                m.d.sync += bus.read.eq(0)
                reply(OKAY)
            with m.State("REPLY"), m.If(Mux(writing, axi.bready, axi.rready)):
                m.d.sync += drive(axi, bvalid=0, rvalid=0)
                m.next = "IDLE"
        m.d.comb += self.busy.eq(settling.any() | ~fsm.ongoing("IDLE") & ~fsm.ongoing("REPLY"))
        return m

    def _decode(self, m: Module, item: Signal, writing: Signal) -> tuple[Signal, Signal]:
        """A cycle later: the item's address on the core's bus, and whether it allows the access."""
        target, allowed = Signal(WORD_BITS), Signal()
        m.d.sync += allowed.eq(0)
        for base, memory in self.regions.values():
            block, offset = memory.block, item[: memory.block.offset_bits]
            with m.If(item[len(offset) :] == base >> 2 + len(offset)):
                m.d.sync += target.eq(memory.address | offset)
                m.d.sync += allowed.eq(
                    (offset[: block.column_bits] < block.columns)
                    & (offset[block.column_bits :] < block.rows)
                    & Mux(writing, memory.name != "identity", memory.is_readable)
                )
        return target, allowed
