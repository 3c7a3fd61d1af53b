"""Holds a sample's input spikes, and slides a window over them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import stream
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import Connection


def window_port(connection: Connection) -> stream.Signature:
    """A bit for each step and each of a kernel's inputs, the first step's at the low end."""
    return stream.Signature(unsigned(connection.patch_steps * connection.patch))


class SlidingWindow(Unit):
    """spikes:   a sample's; it is `filled` from their END until a scan
    scan:     gives a window for each position, row by row
    keep:     without this, the scan also empties the store
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        super().__init__(
            {
                "spikes": In(spike_stream()),
                "filled": Out(1),
                "scan": In(1),
                "keep": In(1),
                "windows": Out(window_port(connection)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, events, windows = self.connection.grid, self.spikes, self.windows
        kernel, stride = self.connection.across.kernel, self.connection.across.stride
        steps, line_length = self.connection.patch_steps, shape.width * shape.channels
        span = kernel * shape.channels
        m.submodules.raster = raster = Memory(shape=steps, depth=max(2, shape.size), init=[])
        store, fetch = raster.write_port(granularity=1), raster.read_port()

        # After a reset the store may hold anything, so a first scan empties it unseen.
        scanning, hidden, emptying = Signal(init=1), Signal(init=1), Signal(init=1)
        index, column, row = (Signal(range(n + 1)) for n in (shape.size, line_length, shape.height))
        first_column, first_row = span - 1, kernel - 1
        due_column = Signal(range(2 * line_length + stride * shape.channels), init=first_column)
        due_row = Signal(range(2 * shape.height + stride), init=first_row)
        read, read_completes = Signal(), Signal()
        read_index, read_column = Signal.like(index), Signal.like(column)
        advance = ~windows.valid | windows.ready
        with m.If(advance):
            m.d.sync += [read.eq(scanning), read_index.eq(index), read_column.eq(column)]
            m.d.sync += read_completes.eq(~hidden & (column == due_column) & (row == due_row))
            m.d.sync += windows.valid.eq(read & read_completes)
        with m.If(self.scan):
            m.d.sync += [scanning.eq(1), hidden.eq(0), emptying.eq(~self.keep), self.filled.eq(0)]
        with m.Elif(advance & scanning):
            m.d.sync += [index.eq(index + 1), column.eq(column + 1)]
            with m.If(column == due_column):
                m.d.sync += due_column.eq(due_column + stride * shape.channels)
            with m.If(column == line_length - 1):
                m.d.sync += [column.eq(0), due_column.eq(first_column), row.eq(row + 1)]
                m.d.sync += due_row.eq(Mux(row == due_row, due_row + stride, due_row))
            with m.If(index == shape.size - 1):
                m.d.sync += [scanning.eq(0), index.eq(0), row.eq(0), due_row.eq(first_row)]

        step = Signal(range(steps + 1))
        kind, value = events.payload.kind, events.payload.value
        m.d.comb += [events.ready.eq(~scanning & ~read), *drive(fetch, addr=index, en=advance)]
        m.d.sync += store.en.eq(0)
        with m.If(read & emptying):
            m.d.sync += drive(store, en=-1, addr=read_index, data=0)
        with m.If(events.valid & events.ready), m.Switch(kind):
            with m.Case(Item.STEP):
                m.d.sync += step.eq(value)
            with m.Case(Item.SPIKE):
                m.d.sync += drive(
                    store, en=Cat(step == n for n in range(steps)), addr=value, data=-1
                )
            with m.Case(Item.END):
                m.d.sync += self.filled.eq(1)

        # The rows above the newest come from a line buffer.
        entering = fetch.data
        if kernel > 1:
            store_line, fetch_line = memory(m, "lines", (kernel - 1) * steps, line_length)
            entering = Cat(fetch_line.data, fetch.data)
            m.d.comb += drive(fetch_line, addr=column, en=advance)
            m.d.comb += drive(store_line, en=read, addr=read_column, data=entering[steps:])
        with m.If(advance & read):
            for line in range(kernel):
                for when in range(steps):
                    bits = windows.payload.word_select(when * kernel + line, span)
                    m.d.sync += bits.eq(Cat(bits[1:], entering[line * steps + when]))
        return m
