"""Picks the spikes out of a window, one a cycle, so that silent inputs cost nothing."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network.patches.windows import window_port
from trispike.model.plan.structure import Structure, index_bits


class SpikePicker(Unit):
    """Each `pull` gives a spike, by step and then by source, or else the window's end."""

    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        picked = flow(
            is_first=1,
            is_end=1,
            step=index_bits(structure.conv.steps),
            source=index_bits(structure.inputs),
            neuron=index_bits(structure.neurons),
        )
        super().__init__(
            {
                "windows": In(window_port(structure.conv)),
                "every_row": In(1),  # go through each window once for every row of neurons
                "pull": In(1),
                "picked": Out(picked),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        windows, sources = self.windows, self.structure.inputs
        last_row = (self.structure.neurons - 1) // self.lanes * self.lanes
        left = Signal(len(windows.payload), reset_less=True)
        active, is_first, is_end = Signal(), Signal(), ~left.any()
        neuron, next_neuron = Signal.like(self.picked.neuron), Signal.like(self.picked.neuron)

        free = ~active | self.pull & is_end
        is_last_row = ~self.every_row | (next_neuron == last_row)
        m.d.comb += windows.ready.eq(free & is_last_row)
        with m.If(free):
            m.d.sync += [active.eq(windows.valid), left.eq(windows.payload), is_first.eq(1)]
            with m.If(windows.valid):
                m.d.sync += neuron.eq(next_neuron)
                m.d.sync += next_neuron.eq(Mux(is_last_row, 0, next_neuron + self.lanes))
        with m.Elif(self.pull):
            m.d.sync += [left.eq(left & left - 1), is_first.eq(0)]

        lowest = pipe.step("lowest", lambda bits: bits & ~(bits - 1), Staged(left))
        by_step = pipe.step(
            "by_step",
            lambda bits: Cat(bits[n : n + sources].any() for n in range(0, len(bits), sources)),
            lowest,
        )
        by_source = pipe.step(
            "by_source", lambda bits: Cat(bits[n::sources].any() for n in range(sources)), lowest
        )
        source = pipe.step("source", _place_of_the_one, by_source)
        m.d.comb += drive(
            self.picked,
            valid=pipe.at(flag(active & self.pull), source.stage),
            is_first=pipe.at(Staged(is_first), source.stage),
            is_end=pipe.step("is_end", lambda bits: ~bits.any(), by_step).value,
            step=pipe.step("step", _place_of_the_one, by_step).value,
            source=source.value,
            neuron=pipe.at(Staged(neuron), source.stage),
        )
        return m


def _place_of_the_one(bits: Value) -> Value:
    places = range(len(bits))
    return Cat(
        Cat(bits[n] for n in places if n >> digit & 1).any()
        for digit in range(index_bits(len(bits)))
    )
