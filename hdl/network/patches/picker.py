"""Picks the spikes out of a window, one a cycle, so that silent inputs cost nothing."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import odometer
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.patches.windows import window_port
from trispike.hdl.network.ports import operation_stream
from trispike.model.plan.structure import LayerShape, index_bits


class SpikePicker(Unit):
    """windows:     each is gone through once for every row of lanes
    ends_step:   with a window: it is the last of its update
    operations:  a row's spikes, and then its end; a row without any is skipped
    """

    def __init__(self, layer: LayerShape, rows: int) -> None:
        self.layer, self.rows = layer, rows
        super().__init__(
            {
                "windows": In(window_port(layer.connection)),
                "ends_step": In(1),
                "operations": Out(operation_stream(layer)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        windows, operations, sources = self.windows, self.operations, self.layer.connection.patch
        advance, loads, pipe = Signal(), Signal(), Pipeline()
        m.submodules.pipe = EnableInserter(advance)(pipe)
        m.d.comb += advance.eq(~operations.valid | operations.ready)

        left = Signal(len(windows.payload), reset_less=True)
        is_active, is_first, ends_position, ends_step = Signal(), Signal(), Signal(), Signal()
        is_free = advance & (~is_active | ~left.any())
        (row,) = odometer(m, loads, row=self.rows)
        m.d.comb += [loads.eq(is_free & windows.valid), windows.ready.eq(is_free & row.ends)]
        with m.If(is_free):
            m.d.sync += [is_active.eq(windows.valid), left.eq(windows.payload), is_first.eq(1)]
            m.d.sync += [ends_position.eq(row.ends), ends_step.eq(row.ends & self.ends_step)]
        with m.Elif(advance):
            m.d.sync += [left.eq(left & left - 1), is_first.eq(0)]

        lowest = pipe.step("lowest", lambda bits: bits & ~(bits - 1), Staged(left))
        by_source = pipe.step(
            "by_source", lambda bits: Cat(bits[n::sources].any() for n in range(sources)), lowest
        )
        source = pipe.step("source", _place_of_the_one, by_source)
        ends_row = pipe.step("ends_row", lambda bits: ~bits.any(), by_source).value
        stage = source.stage
        m.d.comb += operations.valid.eq(pipe.at(flag(is_active), stage))
        m.d.comb += drive(
            operations.payload,
            source=source.value,
            adds=~ends_row,
            is_distinct=1,
            ends_row=ends_row,
            ends_position=pipe.at(Staged(ends_position), stage),
            ends_step=pipe.at(Staged(ends_step), stage),
            skips=ends_row & pipe.at(Staged(is_first), stage),
        )
        return m


def _place_of_the_one(bits: Value) -> Value:
    places = range(len(bits))
    return Cat(
        Cat(bits[n] for n in places if n >> digit & 1).any()
        for digit in range(index_bits(len(bits)))
    )
