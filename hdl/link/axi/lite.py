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
from trispike.model.plan.memory_map import ZONE_SHIFT
from trispike.model.plan.registers import WORD_BITS

OKAY, SLVERR = 0, 2
BYTE_BITS = 2  # of an address, below those that choose the item
ZONE_BITS = WORD_BITS - ZONE_SHIFT


def lite_port(target: Target) -> wiring.Signature:
    """The AXI4-Lite port, as the manager sees it."""
    bits = address_bits(target)
    handshakes = ("awvalid", "wvalid", "arvalid", "bready", "rready")
    from_manager = {"awaddr": bits, "awprot": 3, "wdata": WORD_BITS, "wstrb": 4}
    from_manager |= {"araddr": bits, "arprot": 3} | dict.fromkeys(handshakes, 1)
    to_manager = {"bresp": 2, "rdata": WORD_BITS, "rresp": 2}
    to_manager |= dict.fromkeys(("awready", "wready", "arready", "bvalid", "rvalid"), 1)
    return wiring.Signature(
        {name: Out(width) for name, width in from_manager.items()}
        | {name: In(width) for name, width in to_manager.items()}
    )


def _is_among(item: Signal, addresses: Iterable[int]) -> Value:
    return item.matches(*(address // ITEM_BYTES for address in addresses))


class LiteBridge(Unit):
    """Turns AXI4-Lite's accesses into those of the core's bus, one at a time.

    What cannot be done gets SLVERR at once: waiting for a sample's end could hang the bus.

    axi:          from the manager
    bus, answer:  the core's, which it leaves alone while that is `in_sample`
    token_waits:  a token that may begin a sample is on its way in
    hold:         the manager wants no further sample to begin
    busy:         an access is under way, so no sample may begin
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
        item = Signal(len(axi.awaddr) - BYTE_BITS)
        data = Signal(WORD_BITS)
        is_write = Signal()
        is_whole_word = Signal()
        bus_address, is_allowed = self._decode(m, item, is_write)
        # The wrapper's own registers, which can be reached within a sample too.
        readable = {
            STATUS: self.in_sample | self.token_waits,
            CONTROL: self.hold,
            INTERRUPT_ENABLE: self.enabled,
            INTERRUPT_PENDING: self.pending,
        }
        writable = {
            CONTROL: self.hold,
            INTERRUPT_ENABLE: self.enabled,
            INTERRUPT_PENDING: self.cleared,
        }
        m.d.sync += self.cleared.eq(0)
        # A write takes a while to land. Only more writes to its zone may follow it closely.
        settling = Signal(range(SETTLE_CYCLES + 1))
        written_zone = Signal(ZONE_BITS)
        zone = bus_address[ZONE_SHIFT:]
        may_follow = (settling == 0) | (is_write & (zone == written_zone))
        with m.If(settling.any()):
            m.d.sync += settling.eq(settling - 1)
        m.d.comb += [axi.rdata.eq(data), axi.rresp.eq(axi.bresp)]

        def reply(response: Any) -> None:
            m.d.sync += drive(axi, bresp=response, bvalid=is_write, rvalid=~is_write)
            m.next = "REPLY"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                # When both wait, reads and writes take turns.
                with m.If(axi.awvalid & axi.wvalid & ~(axi.arvalid & is_write)):
                    m.d.sync += [*drive(axi, awready=1, wready=1), item.eq(axi.awaddr[BYTE_BITS:])]
                    m.d.sync += [
                        data.eq(axi.wdata),
                        is_whole_word.eq(axi.wstrb.all()),
                        is_write.eq(1),
                    ]
                    m.next = "TAKE"
                with m.Elif(axi.arvalid):
                    m.d.sync += [axi.arready.eq(1), item.eq(axi.araddr[BYTE_BITS:])]
                    m.d.sync += [data.eq(0), is_whole_word.eq(1), is_write.eq(0)]
                    m.next = "TAKE"
            with m.State("TAKE"):
                m.d.sync += drive(axi, awready=0, wready=0, arready=0)
                m.next = "DECIDE"
            with m.State("DECIDE"):
                with m.If(_is_among(item, readable) & ~is_write):
                    for address, value in readable.items():
                        with m.If(_is_among(item, [address])):
                            m.d.sync += data.eq(value)
                    reply(OKAY)
                with m.Elif(_is_among(item, writable) & is_whole_word):
                    for address, register in writable.items():
                        with m.If(_is_among(item, [address])):
                            m.d.sync += register.eq(data)
                    reply(OKAY)
                with m.Elif(~is_allowed | ~is_whole_word | self.in_sample):
                    reply(SLVERR)
                with m.Elif(~self.token_waits & may_follow):
                    m.d.sync += drive(bus, seek=1, data=bus_address)
                    m.next = "SEEK"
            with m.State("SEEK"), m.If(bus.ready):
                m.d.sync += drive(bus, seek=0, read=~is_write, write=is_write, data=data)
                m.next = "ACCESS"
            with m.State("ACCESS"):
                with m.If(bus.ready):
                    m.d.sync += drive(bus, read=0, write=0)
                with m.If(bus.ready & is_write):
                    m.d.sync += [settling.eq(SETTLE_CYCLES), written_zone.eq(zone)]
                    reply(OKAY)
                with m.If(self.answer.valid):
                    m.d.sync += data.eq(self.answer.data)
                    m.next = "RELEASE"
            with m.State("RELEASE"), m.If(bus.ready | ~bus.read):
                m.d.sync += bus.read.eq(0)
                reply(OKAY)
            with m.State("REPLY"), m.If(Mux(is_write, axi.bready, axi.rready)):
                m.d.sync += drive(axi, bvalid=0, rvalid=0)
                m.next = "IDLE"
        is_accessing = ~fsm.ongoing("IDLE") & ~fsm.ongoing("REPLY")
        m.d.comb += self.busy.eq(settling.any() | is_accessing)
        return m

    def _decode(self, m: Module, item: Signal, is_write: Signal) -> tuple[Signal, Signal]:
        """A cycle later: the item's address on the core's bus, and whether it allows the access."""
        bus_address = Signal(WORD_BITS)
        is_allowed = Signal()
        m.d.sync += is_allowed.eq(0)
        for base, memory in self.regions.values():
            block = memory.block
            offset = item[: memory.block.offset_bits]
            region_number = base >> (BYTE_BITS + len(offset))
            column, row = offset[: block.column_bits], offset[block.column_bits :]
            is_within = (column < block.columns) & (row < block.rows)
            is_permitted = Mux(is_write, memory.name != "identity", memory.is_readable)
            with m.If(item[len(offset) :] == region_number):
                m.d.sync += bus_address.eq(memory.address | offset)
                m.d.sync += is_allowed.eq(is_within & is_permitted)
        return bus_address, is_allowed
