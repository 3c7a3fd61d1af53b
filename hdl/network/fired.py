"""The neurons that have fired in this sample, and how often.

Only they have a trace to depress by, and only they feed the read-out. The list is a sparse set:
an entry counts if the list and the index point at each other, so emptying it takes one cycle.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import LIST_LATENCY, Unit, bundle, drive, listing, memory
from trispike.model.plan.structure import STEP_BITS, index_bits


def fired_port(neurons: int) -> wiring.Signature:
    return listing(neurons.bit_length(), index=index_bits(neurons), value=STEP_BITS)


def latest_port(neurons: int) -> wiring.Signature:
    """The place in the list of the last neuron recorded."""
    return bundle(position=neurons.bit_length(), is_new=1)


class FiredList(Unit):
    def __init__(self, neurons: int) -> None:
        self.neurons = neurons
        super().__init__(
            {
                "begin": In(1),
                "record": In(1),  # a spike of `neuron`, which holds until `busy` falls
                "neuron": In(index_bits(neurons)),
                "latest": Out(latest_port(neurons)),
                "entries": Out(fired_port(neurons)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        entries, latest = self.entries, self.latest
        store_place, fetch_place = memory(m, "places", len(self.neuron), self.neurons)
        store, fetch = memory(m, "entries", len(self.neuron) + STEP_BITS, self.neurons)
        started = Signal()
        m.d.sync += [started.eq(self.record), Cat(entries.index, entries.value).eq(fetch.data)]
        marker = flag(started)

        place = pipe.look_up("place", fetch_place, Staged(self.neuron))
        m.d.comb += fetch.addr.eq(Mux(pipe.at(marker, place.stage), place.value, entries.position))
        stage = place.stage + LIST_LATENCY
        listed = (pipe.at(place, stage) < entries.size) & (entries.index == self.neuron)
        count = Signal(STEP_BITS)
        with m.If(pipe.at(marker, stage)):
            m.d.sync += count.eq(Mux(listed, entries.value + 1, 1))
            m.d.sync += drive(
                latest, position=Mux(listed, pipe.at(place, stage), entries.size), is_new=~listed
            )
        writing = pipe.at(marker, stage + 1)
        m.d.comb += [
            *drive(store, en=writing, addr=latest.position, data=Cat(self.neuron, count)),
            *drive(store_place, en=writing, addr=self.neuron, data=latest.position),
            self.busy.eq(pipe.busy(marker, stage)),
        ]
        with m.If(self.begin):
            m.d.sync += entries.size.eq(0)
        with m.Elif(writing):
            m.d.sync += entries.size.eq(entries.size + latest.is_new)
        return m
