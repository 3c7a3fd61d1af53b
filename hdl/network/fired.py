"""A list of the neurons or inputs that have spiked, so that learning can skip all the others.

Only the neurons that have fired have a trace to depress by, and only the inputs that have spiked
teach the read-out. The list is a sparse set: a second memory gives each one's place in the list,
and an entry counts only if the two point at each other. So clearing the list takes one cycle.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, bundle, drive
from trispike.hdl.network.ports import LIST_LATENCY, listing
from trispike.model.plan.structure import LayerShape, index_bits


class ListShape(NamedTuple):
    candidates: int
    """The neurons or inputs that could be listed."""
    most_listed: int
    tally_bits: int = 0
    """Of each entry's count of spikes; 0 if none is kept."""
    most_count: int = 1
    """The most spikes that are recorded at once."""


def fired_kernels(layer: LayerShape) -> ListShape:
    in_a_step = 1 if layer.neuron.has_one_winner else layer.kernels
    return ListShape(layer.kernels, min(layer.kernels, layer.most_steps * in_a_step))


def tallied_inputs(layer: LayerShape) -> ListShape:
    inputs = layer.connection
    most_listed = min(inputs.patch, layer.most_steps * inputs.most_active)
    return ListShape(inputs.patch, most_listed, layer.tally_bits, inputs.most_count)


def fired_port(shape: ListShape) -> wiring.Signature:
    position_bits = shape.most_listed.bit_length()
    return listing(position_bits, index=index_bits(shape.candidates), tally=shape.tally_bits)


def latest_port(shape: ListShape) -> wiring.Signature:
    """Where in the list the latest record went, and whether its entry is a new one."""
    return bundle(position=shape.most_listed.bit_length(), is_new=1)


class FiredList(Unit):
    """Lists which of many inputs or neurons have spiked since a clearing, and how often.

    record:   a pulse that adds `count` spikes of `index`. Both must hold until `busy` falls
    clear:    empties the list
    latest:   the entry that the last record went to
    entries:  lets a reader go through the list
    """

    def __init__(self, shape: ListShape) -> None:
        self.shape = shape
        super().__init__(
            {
                "clear": In(1),
                "record": In(1),
                "index": In(index_bits(shape.candidates)),
                "count": In(range(shape.most_count + 1), init=1),
                "latest": Out(latest_port(shape)),
                "entries": Out(fired_port(shape)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        entries, latest = self.entries, self.latest
        candidates, most_listed, *_ = self.shape
        store_place, fetch_place = memory(m, "places", index_bits(most_listed), candidates)
        store, fetch = memory(m, "entries", len(self.index) + len(entries.tally), most_listed)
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
