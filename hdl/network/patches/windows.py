"""Slides a window over the raster: a position a cycle, and no time for an empty one."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import lowest_bit, odometer, place_of_the_one
from trispike.hdl.lib.ports import Unit, drive, stream_of
from trispike.hdl.network.patches.raster import line_length, lines_port
from trispike.model.plan.structure import LayerShape

MASK_BITS = 16
Band = list[list[Signal]]  # [step][line of the kernel]: those lines of the raster


def window_port(layer: LayerShape) -> stream.Signature:
    connection = layer.connection
    fields = {
        "planes": data.ArrayLayout(connection.patch, connection.patch_steps),  # one for each step
        "position": range(connection.positions),
        "first_output": range(layer.output.size),  # of the position's pooling cell
        "is_end": 1,  # in place of all those: there are no more
    }
    return stream_of(fields)


class SlidingWindow(Unit):
    """Slides a window over the raster: a position a cycle, and no time for an empty one.

    scan:     gives each window that holds a spike, in the order of their positions, and an end
    mask:     a scan gives only the positions whose bits under it are those of `number`
    lines:    of the raster. A scan follows them as they become whole
    windows:  each one's position, and its spikes by step
    """

    def __init__(self, layer: LayerShape) -> None:
        self.layer, connection = layer, layer.connection
        self.span = connection.across.kernel * connection.grid.channels
        pitch = connection.across.stride * connection.grid.channels
        self.offsets = [column * pitch for column in range(connection.across.positions)]
        super().__init__(
            {
                "scan": In(1),
                "mask": In(MASK_BITS),
                "number": In(MASK_BITS),
                "lines": Out(lines_port(connection)),
                "windows": Out(window_port(layer)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection, lines = self.layer.connection, self.lines
        owed = Signal(range(max(connection.down.kernel, connection.down.stride) + 1))
        reads, was_read, is_free, takes, ends = (Signal() for _ in range(5))
        band = self._band()
        m.d.sync += was_read.eq(reads)
        with m.If(was_read):
            for plane, bits in zip(band, lines.bits, strict=True):
                m.d.sync += Cat(plane).eq(Cat(plane[1:], bits))

        # The next line of positions is fetched while the windows of this one are picked.
        with m.FSM():
            with m.State("IDLE"), m.If(self.scan):
                m.d.sync += [lines.line.eq(0), owed.eq(connection.down.kernel)]
                m.next = "READ"
            with m.State("READ"), m.If(lines.line != lines.whole):
                m.d.comb += reads.eq(1)
                m.d.sync += [lines.line.eq(lines.line + 1), owed.eq(owed - 1)]
                with m.If(owed == 1):
                    m.next = "SHIFT"
            with m.State("SHIFT"):
                m.next = "OFFER"
            with m.State("OFFER"), m.If(is_free):
                m.d.comb += takes.eq(1)
                m.d.sync += owed.eq(connection.down.stride)
                m.next = "READ"
                with m.If(lines.line == connection.grid.height):
                    m.next = "END"
            with m.State("END"), m.If(is_free):
                m.d.comb += ends.eq(1)
                m.next = "IDLE"
        m.d.comb += is_free.eq(self._pick(m, band, takes, ends))
        return m

    def _band(self) -> Band:
        connection = self.layer.connection
        length, lines = line_length(connection), range(connection.down.kernel)
        return [
            [Signal(length, name="band", reset_less=True) for _ in lines]
            for _ in range(connection.patch_steps)
        ]

    def _pick(self, m: Module, band: Band, takes: Signal, ends: Signal) -> Value:
        """Returns whether it could take another band."""
        layer, windows, shown = self.layer, self.windows, self._band()
        down, across = layer.connection.down, layer.connection.across
        lit_columns = Cat(
            Cat(line[n] for plane in band for line in plane).any() for n in range(len(band[0][0]))
        )
        left = Signal(across.positions)
        first_position, first_output = (
            Signal.like(field, reset_less=True)
            for field in (windows.payload.position, windows.payload.first_output)
        )
        within_cell, cell_line = odometer(m, takes, within_cell=down.pool, cell_line=down.cells)
        next_position, next_output = Signal(len(first_position)), Signal(len(first_output))

        # Known by the time that the next band is.
        chosen_column, chosen = Signal(MASK_BITS), Signal(across.positions)
        m.d.sync += chosen_column.eq(self.number - next_position)
        m.d.sync += chosen.eq(Cat((chosen_column ^ n) & self.mask == 0 for n in range(len(chosen))))

        advance, lowest = ~windows.valid | windows.ready, lowest_bit(left)
        cells = [column // across.pool * layer.kernels for column in range(across.positions)]
        offset, column, cell = (
            Signal(range(most + 1), name="picked", reset_less=True)
            for most in (self.offsets[-1], across.positions - 1, cells[-1])
        )
        is_picked, is_end = Signal(), Signal()
        with m.If(advance):
            m.d.sync += [left.eq(left & ~lowest), is_picked.eq(left.any() | ends), is_end.eq(ends)]
            m.d.sync += [
                offset.eq(place_of_the_one(lowest, self.offsets)),
                column.eq(place_of_the_one(lowest)),
                cell.eq(place_of_the_one(lowest, cells)),
                windows.valid.eq(is_picked),
            ]
            m.d.sync += drive(
                windows.payload,
                planes=Cat(line.bit_select(offset, self.span) for plane in shown for line in plane),
                position=first_position + column,
                first_output=first_output + cell,
                is_end=is_end,
            )
        with m.If(takes):
            m.d.sync += [
                left.eq(
                    Cat(lit_columns[at : at + self.span].any() for at in self.offsets) & chosen
                ),
                Cat(shown).eq(Cat(band)),
                first_position.eq(next_position),
                first_output.eq(next_output),
                next_position.eq(next_position + across.positions),
            ]
            with m.If(cell_line.ends):
                m.d.sync += [next_position.eq(0), next_output.eq(0)]
            with m.Elif(within_cell.ends):
                m.d.sync += next_output.eq(next_output + across.cells * layer.kernels)
        return advance & ~left.any()
