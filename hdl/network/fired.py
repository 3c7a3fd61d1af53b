"""Which of many things have spiked since a clearing, and how often.

Only the neurons that have fired have a trace to depress by, and only the inputs that have spiked
teach the read-out. The list is a sparse set: an entry counts if the list and the index point at
each other, so that clearing it takes one cycle.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, bundle, drive
from trispike.hdl.network.ports import LIST_LATENCY, listing
from trispike.model.plan.structure import index_bits


def fired_port(things: int, tally_bits: int = 0) -> wiring.Signature:
    return listing(things.bit_length(), index=index_bits(things), tally=tally_bits)


def latest_port(things: int) -> wiring.Signature:
    """The place in the list of the last one recorded."""
    return bundle(position=things.bit_length(), is_new=1)


class FiredList(Unit):
    """record:  `count` spikes of `index`, which both hold until `busy` falls"""

    def __init__(self, things: int, tally_bits: int = 0, most_count: int = 1) -> None:
        self.things = things
        super().__init__(
            {
                "clear": In(1),
                "record": In(1),
                "index": In(index_bits(things)),
                "count": In(range(most_count + 1), init=1),
                "latest": Out(latest_port(things)),
                "entries": Out(fired_port(things, tally_bits)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        entries, latest = self.entries, self.latest
        store_place, fetch_place = memory(m, "places", len(self.index), self.things)
        store, fetch = memory(m, "entries", len(self.index) + len(entries.tally), self.things)
        started = Signal()
        m.d.sync += [started.eq(self.record), Cat(entries.index, entries.tally).eq(fetch.data)]
        marker = flag(started)

        place = pipe.look_up("place", fetch_place, Staged(self.index))
        m.d.comb += fetch.addr.eq(Mux(pipe.at(marker, place.stage), place.value, entries.position))
        stage = place.stage + LIST_LATENCY
        raised, is_listed = Signal(len(entries.tally) + 1, reset_less=True), Signal()
        tally = saturated(raised, unsigned(len(entries.tally)))
        # As a condition, so that a simulator takes a place that was never written for no match.
        with m.If((place.value < entries.size) & (entries.index == self.index)):
            m.d.comb += is_listed.eq(1)
        with m.If(pipe.at(marker, stage)):
            m.d.sync += raised.eq(entries.tally + self.count)
            with m.If(~is_listed):
                m.d.sync += raised.eq(self.count)
            m.d.sync += drive(
                latest, position=Mux(is_listed, place.value, entries.size), is_new=~is_listed
            )
        is_writing = pipe.at(marker, stage + 1)
        m.d.comb += [
            *drive(store, en=is_writing, addr=latest.position, data=Cat(self.index, tally)),
            *drive(store_place, en=is_writing, addr=self.index, data=latest.position),
            self.busy.eq(pipe.busy(marker, stage)),
        ]
        with m.If(self.clear):
            m.d.sync += entries.size.eq(0)
        with m.Elif(is_writing):
            m.d.sync += entries.size.eq(entries.size + latest.is_new)
        return m
