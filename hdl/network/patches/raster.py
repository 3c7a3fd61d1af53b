"""The whole of a sample's input, from which the patches are cut."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import divided
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, taken
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import Connection, index_bits


def line_length(connection: Connection) -> int:
    return connection.grid.width * connection.grid.channels


def lines_port(connection: Connection) -> wiring.Signature:
    """The raster's read port, as its reader sees it.

    `bits` has every step of a `line`, a cycle later. The first `whole` lines will not change.
    """
    lines = range(connection.grid.height + 1)
    bits = data.ArrayLayout(line_length(connection), connection.patch_steps)
    return wiring.Signature({"line": Out(lines), "bits": In(bits), "whole": In(lines)})


class Raster(Unit):
    """Holds a sample's input spikes as bits: for each step, a word for each line of the image.

    spikes:     the layer's input. A START empties the raster
    is_in_use:  the last sample is not finished, so that a START must wait
    lines:      reads the raster. A line is whole once the last step's spikes have passed it
    has_heard:  some input of the sample has spiked, as its END says
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        super().__init__(
            {
                "spikes": In(spike_stream()),
                "is_in_use": In(1),
                "lines": In(lines_port(connection)),
                "has_heard": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        grid, steps, item = self.connection.grid, self.connection.patch_steps, self.spikes.payload
        length = line_length(self.connection)
        value = pipe.delayed(Staged(item.value[: index_bits(max(grid.size, steps))]), 1)
        line, column = divided(pipe, value, length, grid.size)

        def comes(kind: Item, stage: int) -> Any:
            return pipe.at(flag(taken(self.spikes) & (item.kind == kind)), stage)

        # The spikes of a line are neighbours in the stream, so one word gathers them.
        word, place = Signal(length, reset_less=True), Signal(range(grid.height), reset_less=True)
        step = Signal(range(steps), reset_less=True)
        has_word, is_written, is_emptying = Signal(), Signal(), Signal()
        is_spike = comes(Item.SPIKE, line.stage)
        m.d.sync += is_written.eq(is_spike)
        with m.If(is_spike):
            earlier = Mux(has_word & (line.value == place), word, 0)
            m.d.sync += word.eq(earlier | Cat(column.value == n for n in range(length)))
            m.d.sync += [place.eq(line.value), has_word.eq(1)]
        with m.If(comes(Item.STEP, line.stage)):
            m.d.sync += [step.eq(pipe.at(value, line.stage)), has_word.eq(0)]

        with m.If(is_written & (step == steps - 1)):
            m.d.sync += self.lines.whole.eq(place)
        with m.If(comes(Item.END, line.stage)):
            m.d.sync += self.lines.whole.eq(grid.height)
            m.d.sync += self.has_heard.eq(pipe.at(value, line.stage)[0])
        m.d.comb += self.spikes.ready.eq(
            ~is_emptying & ~(self.is_in_use & (item.kind == Item.START))
        )
        with m.If(is_emptying):
            m.d.sync += [place.eq(place + 1), is_emptying.eq(place != grid.height - 1)]
        with m.If(comes(Item.START, 0)):
            m.d.sync += [is_emptying.eq(1), word.eq(0), place.eq(0), self.lines.whole.eq(0)]

        for number, bits in enumerate(self.lines.bits):
            store, fetch = memory(m, f"step{number}", length, grid.height)
            m.d.comb += [
                *drive(store, en=is_emptying | (is_written & (step == number))),
                *drive(store, addr=place, data=word),
                fetch.addr.eq(self.lines.line),
                bits.eq(fetch.data),
            ]
        return m
