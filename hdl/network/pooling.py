"""The pooling of `model.network.pooling`, on a stream of spikes."""

from typing import Any, NamedTuple

from amaranth import Module, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import odometer
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.ports import Item, count_of, spike_stream
from trispike.model.plan.structure import LayerShape


class _Cursor(NamedTuple):
    """Where the pooling has got to. It steps up to each spike's position, to spare a division."""

    is_reached: Value
    """The spike at the input is of this position."""
    entry: Value
    """That spike's place within its line of cells."""
    line_start: Signal
    """The first output of this line of cells."""
    is_inside: Value
    """The position is in a whole cell."""
    ends_line: Value


class SumPooling(Unit):
    """Adds up the spikes of each kernel over a *pooling cell*: a block of neighbouring positions.

    It counts one line of cells at a time, and sends that on once the spikes have moved past it.

    spikes:  the spikes of the neurons
    pooled:  a count of spikes for each cell and kernel that has any, between the same markers
    busy:    it is counting or sending
    """

    def __init__(self, layer: LayerShape) -> None:
        self.layer = layer
        super().__init__(
            {
                "spikes": In(spike_stream(layer.neuron.most_spikes)),
                "pooled": Out(spike_stream(layer.most_output_count)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, spikes, item = self.layer, self.spikes, self.spikes.payload
        advance, rewind, scans = Signal(), Signal(), Signal()
        cursor = self._cursor(m, advance, rewind)
        line_size = layer.connection.across.cells * layer.kernels
        store, fetch = memory(m, "counts", range(layer.most_output_count + 1), line_size)
        (scanned,) = odometer(m, scans, scanned=line_size)
        entry, added, has_counts = Signal(range(line_size)), Signal.like(store.data), Signal()
        with m.If(self.pooled.ready):
            m.d.sync += self.pooled.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("CLEAR"):  # after a reset the counts may be anything
                m.d.comb += [scans.eq(1), *drive(store, en=1, addr=scanned.value)]
                with m.If(scanned.ends):
                    m.next = "TAKE"
            with m.State("TAKE"), m.If(spikes.valid):
                is_spike = item.kind == Item.SPIKE
                with m.If(is_spike & cursor.is_reached):
                    m.d.comb += spikes.ready.eq(1)
                    m.d.sync += [entry.eq(cursor.entry), added.eq(count_of(item.count))]
                    with m.If(cursor.is_inside):
                        m.next = "READ"
                with m.Elif(has_counts & (~is_spike | cursor.ends_line)):
                    m.next = "PRIME"
                with m.Elif(is_spike):
                    m.d.comb += advance.eq(1)
                with m.Else(), self._send(m, item.kind, item.value):
                    m.d.comb += [spikes.ready.eq(1), rewind.eq(1)]
            with m.State("READ"):
                m.d.comb += fetch.addr.eq(entry)
                m.next = "COUNT"
            with m.State("COUNT"):
                m.d.comb += drive(store, en=1, addr=entry, data=fetch.data + added)
                m.d.sync += has_counts.eq(1)
                m.next = "TAKE"
            with m.State("PRIME"):
                m.d.comb += [fetch.addr.eq(scanned.value), scans.eq(1)]
                m.d.sync += [entry.eq(0), has_counts.eq(0)]
                m.next = "FLUSH"
            with m.State("FLUSH"):
                # `entry` is the one whose count has been read; `scanned` is one ahead.
                is_free = ~self.pooled.valid | self.pooled.ready
                is_last = entry == line_size - 1
                m.d.comb += drive(fetch, en=is_free, addr=scanned.value)
                with m.If(fetch.data.any()):
                    self._offer(m, Item.SPIKE, cursor.line_start + entry, fetch.data)
                with m.If(is_free):
                    m.d.comb += [*drive(store, en=1, addr=entry), scans.eq(~is_last)]
                    m.d.sync += entry.eq(entry + 1)
                    with m.If(is_last):
                        m.next = "TAKE"
        m.d.comb += self.busy.eq(self.pooled.valid | ~fsm.ongoing("TAKE"))
        return m

    def _cursor(self, m: Module, advance: Signal, rewind: Signal) -> _Cursor:
        layer, kernels = self.layer, self.layer.kernels
        down, across = layer.connection.down, layer.connection.across
        line_size = across.cells * kernels
        first_neuron = Signal(range(layer.neurons))
        next_first = Signal(range(layer.neurons + 1), init=kernels)
        column = Signal(range(across.positions))
        column_in_cell = Signal(range(across.pool))
        row_in_cell = Signal(range(down.pool))
        cell_start = Signal(range(line_size + 1))
        line_start = Signal(range(layer.output.size + 1))
        ends_row = column == across.positions - 1
        ends_line = ends_row & (row_in_cell == down.pool - 1)
        with m.If(rewind):
            walked = (
                first_neuron,
                next_first,
                column,
                column_in_cell,
                row_in_cell,
                cell_start,
                line_start,
            )
            m.d.sync += [each.eq(each.init) for each in walked]
        with m.Elif(advance):
            m.d.sync += [column.eq(column + 1), column_in_cell.eq(column_in_cell + 1)]
            m.d.sync += [first_neuron.eq(next_first), next_first.eq(next_first + kernels)]
            with m.If(ends_row):
                m.d.sync += [column.eq(0), column_in_cell.eq(0), cell_start.eq(0)]
                m.d.sync += row_in_cell.eq(row_in_cell + 1)
            with m.Elif(column_in_cell == across.pool - 1):
                m.d.sync += [column_in_cell.eq(0), cell_start.eq(cell_start + kernels)]
            with m.If(ends_line):
                m.d.sync += [row_in_cell.eq(0), line_start.eq(line_start + line_size)]
        neuron = self.spikes.payload.value[: len(first_neuron)]
        kernel = (neuron - first_neuron)[: (kernels - 1).bit_length()]
        is_inside = (cell_start != line_size) & (line_start != layer.output.size)
        return _Cursor(neuron < next_first, cell_start + kernel, line_start, is_inside, ends_line)

    def _offer(self, m: Module, kind: Any, value: Any, count: Any = 1) -> None:
        pooled = self.pooled
        with m.If(~pooled.valid | pooled.ready):
            m.d.sync += [
                pooled.valid.eq(1),
                *drive(pooled.payload, kind=kind, value=value, count=count),
            ]

    def _send(self, m: Module, kind: Any, value: Any) -> Any:
        """Offers an item. Returns a context for the cycle in which the output register takes it."""
        self._offer(m, kind, value)
        return m.If(~self.pooled.valid | self.pooled.ready)
