"""Sweeps through an update: every position, each row of lanes, and each neuron of that row."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, drive, flow, taken
from trispike.hdl.network.lanes import work_port
from trispike.hdl.network.ports import operation_stream
from trispike.hdl.network.weights import row_size
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits


def visit_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """One visit: a *group* of neighbouring kernels at one position, a neuron for each unit."""
    return flow(
        group=range(lanes.groups(layer)),
        position=range(layer.connection.positions),
        address=range(layer.connection.positions * lanes.groups(layer)),  # of their state
        kernel=range(layer.kernels),  # the first unit's
        first_neuron=range(layer.neurons - layer.kernels + 1),  # the position's
        ends_position=1,
    )


class Sweeper(Unit):
    """Hands a connection's operations to the lanes, and each finished row to the neurons.

    operations:  from the connection
    begin:       a pulse that begins an update
    sweeping:    high from then until the update's last operation has been taken
    may_add:     the first sums may begin before `begin`. They may not while a rule changes weights
    has_room:    the emitter can take the spikes of one more row
    work:        for the lanes
    visit:       for the neuron units. A row's first visit comes in the cycle of its `work.commit`,
                 and the others follow at once
    source:      for the learner: each source that spikes at the `learning_position`
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "operations": In(operation_stream(layer)),
                "begin": In(1),
                "sweeping": Out(1),
                "may_add": In(1),
                "has_room": In(1, init=1),
                "work": Out(work_port(layer, lanes)),
                "visit": Out(visit_port(layer, lanes)),
                "learning_position": In(range(layer.connection.positions)),
                "source": Out(flow(index=index_bits(layer.connection.sources))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, operations, operation = self.layer, self.operations, self.operations.payload
        is_free = Signal()  # the neurons have had all of the last row, or get the last of it now
        may_end_row = self.sweeping & self.has_room & is_free
        may_add = self.sweeping | self.may_add
        m.d.comb += operations.ready.eq(Mux(operation.ends_row, may_end_row, may_add))
        is_taken = taken(operations)
        ends_row = is_taken & operation.ends_row

        # A lane's memory holds one row after another.
        row_start, position = Signal.like(self.work.address), Signal.like(self.learning_position)
        with m.If(self.begin):
            m.d.sync += self.sweeping.eq(1)
        with m.If(ends_row & operation.ends_position):
            m.d.sync += [row_start.eq(0), position.eq(position + 1)]
            with m.If(operation.ends_step):
                m.d.sync += [self.sweeping.eq(0), position.eq(0)]
        if self.lanes.rows(layer) > 1:
            with m.If(ends_row & ~operation.ends_position):
                m.d.sync += row_start.eq(row_start + row_size(layer, self.lanes))
        m.d.sync += drive(
            self.work,
            add=is_taken & operation.adds,
            commit=ends_row,
            address=row_start + operation.source,
        )
        is_learnt = (row_start == 0) & (position == self.learning_position)
        m.d.sync += drive(
            self.source,
            valid=is_taken & operation.adds & operation.is_distinct & is_learnt,
            index=operation.source,
        )
        self._visit(m, ends_row, is_free)
        return m

    def _visit(self, m: Module, ends_row: Any, is_free: Signal) -> None:
        layer, lanes, visit = self.layer, self.lanes, self.visit
        slot = Signal(range(lanes.per_unit))
        m.d.comb += visit.ends_position.eq(visit.group == lanes.groups(layer) - 1)
        ends_visits = visit.ends_position | (slot == lanes.per_unit - 1)
        m.d.comb += is_free.eq(~visit.valid | ends_visits)
        with m.If(is_free):
            m.d.sync += [visit.valid.eq(ends_row), slot.eq(0)]
        with m.Else():
            m.d.sync += slot.eq(slot + 1)

        strides = [(visit.group, 1)]
        if lanes.units > 1:
            strides.append((visit.kernel, lanes.units))
        for count, stride in strides:
            with m.If(visit.valid):
                m.d.sync += count.eq(Mux(visit.ends_position, 0, count + stride))
        if lanes.units == 1:
            m.d.comb += visit.kernel.eq(visit.group)
        if layer.connection.positions == 1:
            m.d.comb += visit.address.eq(visit.group)
            return
        with m.If(self.begin):
            m.d.sync += drive(visit, address=0, position=0, first_neuron=0)
        with m.Elif(visit.valid):
            m.d.sync += visit.address.eq(visit.address + 1)
            with m.If(visit.ends_position):
                m.d.sync += visit.position.eq(visit.position + 1)
                m.d.sync += visit.first_neuron.eq(visit.first_neuron + layer.kernels)
