"""Turns a patch that is to be learnt into the operations of a dense layer."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import lowest_bit, odometer, place_of_the_one
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, stream_of
from trispike.hdl.network.ports import operation_stream
from trispike.model.plan.structure import LayerShape


class SpikePicker(Unit):
    """Picks the spikes out of one plane of a patch, one a cycle, and skips the silent inputs.

    planes:      a bit for each source. Each plane is gone through once for every row of lanes
    operations:  for each row, an operation for each spike and then one that ends the row
    """

    def __init__(self, layer: LayerShape, rows: int) -> None:
        self.rows = rows
        planes = In(stream_of(layer.connection.patch))
        super().__init__({"planes": planes, "operations": Out(operation_stream(layer))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        planes, operations = self.planes, self.operations
        advance, loads = Signal(), Signal()
        pipe = Pipeline()
        m.submodules.pipe = EnableInserter(advance)(pipe)
        m.d.comb += advance.eq(~operations.valid | operations.ready)

        left = Signal(len(planes.payload), reset_less=True)
        is_active, is_last_row = Signal(), Signal()
        is_free = advance & (~is_active | ~left.any())
        (row,) = odometer(m, loads, row=self.rows)
        m.d.comb += [loads.eq(is_free & planes.valid), planes.ready.eq(is_free & row.ends)]
        with m.If(is_free):
            m.d.sync += [is_active.eq(planes.valid), left.eq(planes.payload)]
            m.d.sync += is_last_row.eq(row.ends)
        with m.Elif(advance):
            m.d.sync += left.eq(left & (left - 1))  # clears the lowest bit

        lowest = pipe.step("lowest", lowest_bit, Staged(left))
        source = pipe.step("source", lambda bit: Cat(place_of_the_one(bit), 0), lowest)
        adds = pipe.step("adds", lambda bit: bit.any(), lowest)
        ends_step = Staged(is_last_row)
        m.d.comb += operations.valid.eq(pipe.at(flag(is_active), source.stage))
        m.d.comb += drive(
            operations.payload,
            source=source.value,
            adds=adds.value,
            is_distinct=1,
            ends_row=~adds.value,
            ends_position=pipe.at(ends_step, source.stage),
            ends_step=pipe.at(ends_step, source.stage),
        )
        return m
