"""Cuts the patches out of the raster: a position a cycle, and no time for an empty one."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import lowest_bit, odometer, place_of_the_one
from trispike.hdl.lib.ports import Unit, drive, stream_of
from trispike.hdl.network.patches.raster import line_length, lines_port
from trispike.model.plan.structure import LayerShape

MASK_BITS = 16
# The lines of the raster that one line of positions covers, as [step][line of the kernel].
Band = list[list[Signal]]


def patch_stream(layer: LayerShape) -> stream.Signature:
    connection = layer.connection
    fields = {
        "planes": data.ArrayLayout(connection.patch, connection.patch_steps),  # one for each step
        "position": range(connection.positions),
        "first_output": range(layer.output.size),  # of the position's pooling cell
        "is_end": 1,  # there are no more patches, and the fields above are unused
    }
    return stream_of(fields)


class PatchSlider(Unit):
    """Slides over the raster, and gives the patch at each position that has a spike.

    scan:     a pulse that starts a scan
    mask:     a scan gives only the positions whose bits under this mask are those of `number`
    lines:    reads the raster. A scan follows its lines as they become whole
    patches:  each one's position and planes, in the order of the positions; and then an end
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
                "patches": Out(patch_stream(layer)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection, lines = self.layer.connection, self.lines
        lines_to_read = Signal(range(max(connection.down.kernel, connection.down.stride) + 1))
        reads, was_read, is_free = Signal(), Signal(), Signal()
        takes_band, ends_scan = Signal(), Signal()
        band = self._band()
        m.d.sync += was_read.eq(reads)
        with m.If(was_read):
            for plane, bits in zip(band, lines.bits, strict=True):
                m.d.sync += Cat(plane).eq(Cat(plane[1:], bits))

        # The next line of positions is fetched while the patches of this one are picked.
        with m.FSM():
            with m.State("IDLE"), m.If(self.scan):
                m.d.sync += [lines.line.eq(0), lines_to_read.eq(connection.down.kernel)]
                m.next = "READ"
            with m.State("READ"), m.If(lines.line != lines.whole):
                m.d.comb += reads.eq(1)
                m.d.sync += [lines.line.eq(lines.line + 1), lines_to_read.eq(lines_to_read - 1)]
                with m.If(lines_to_read == 1):
                    m.next = "SHIFT"
            with m.State("SHIFT"):
                m.next = "OFFER"
            with m.State("OFFER"), m.If(is_free):
                m.d.comb += takes_band.eq(1)
                m.d.sync += lines_to_read.eq(connection.down.stride)
                m.next = "READ"
                with m.If(lines.line == connection.grid.height):
                    m.next = "END"
            with m.State("END"), m.If(is_free):
                m.d.comb += ends_scan.eq(1)
                m.next = "IDLE"
        m.d.comb += is_free.eq(self._pick(m, band, takes_band, ends_scan))
        return m

    def _band(self) -> Band:
        connection = self.layer.connection
        length, lines = line_length(connection), range(connection.down.kernel)
        return [
            [Signal(length, name="band", reset_less=True) for _ in lines]
            for _ in range(connection.patch_steps)
        ]

    def _pick(self, m: Module, band: Band, takes_band: Signal, ends_scan: Signal) -> Value:
        """Gives a band's chosen patches, one a cycle. Returns whether it could take a new band."""
        layer, patches, shown = self.layer, self.patches, self._band()
        down, across = layer.connection.down, layer.connection.across
        band_lines = [line for plane in band for line in plane]
        lit_columns = Cat(Cat(bits).any() for bits in zip(*band_lines, strict=True))
        left = Signal(across.positions)  # the band's positions that are still to be given
        first_position, first_output = (
            Signal.like(field, reset_less=True)
            for field in (patches.payload.position, patches.payload.first_output)
        )
        within_cell, cell_line = odometer(
            m, takes_band, within_cell=down.pool, cell_line=down.cells
        )
        next_position, next_output = Signal(len(first_position)), Signal(len(first_output))

        # The positions that the mask chooses. They settle before the next band is complete.
        chosen_column, chosen = Signal(MASK_BITS), Signal(across.positions)
        m.d.sync += chosen_column.eq(self.number - next_position)
        mismatches = [(chosen_column ^ column) & self.mask for column in range(across.positions)]
        m.d.sync += chosen.eq(Cat(bits == 0 for bits in mismatches))

        advance, lowest = ~patches.valid | patches.ready, lowest_bit(left)
        cells = [column // across.pool * layer.kernels for column in range(across.positions)]
        offset = Signal(range(self.offsets[-1] + 1), reset_less=True)
        column = Signal(range(across.positions), reset_less=True)
        cell = Signal(range(cells[-1] + 1), reset_less=True)
        is_picked, is_end = Signal(), Signal()
        with m.If(advance):
            m.d.sync += [
                left.eq(left & ~lowest),
                is_picked.eq(left.any() | ends_scan),
                is_end.eq(ends_scan),
            ]
            m.d.sync += [
                offset.eq(place_of_the_one(lowest, self.offsets)),
                column.eq(place_of_the_one(lowest)),
                cell.eq(place_of_the_one(lowest, cells)),
                patches.valid.eq(is_picked),
            ]
            m.d.sync += drive(
                patches.payload,
                planes=Cat(line.bit_select(offset, self.span) for plane in shown for line in plane),
                position=first_position + column,
                first_output=first_output + cell,
                is_end=is_end,
            )
        with m.If(takes_band):
            have_spikes = Cat(lit_columns[at : at + self.span].any() for at in self.offsets)
            m.d.sync += [
                left.eq(have_spikes & chosen),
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
