"""Gives every lane's sum of weights for one plane of a patch, each cycle.

The sources are taken in groups of five. A table for each group holds the sum for every pattern of
its spikes. The lanes' own accumulators work the tables out, whenever a weight has changed.
"""

import math
import operator
from typing import Any

from amaranth import Cat, Module, Shape, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import fitted, lowest_bit, odometer, place_of_the_one, times
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.network.lanes import DRIVE_LATENCY, drive_shape, work_port
from trispike.hdl.network.weights import row_size
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

GROUP_SOURCES = 5
LOOK_UP_STAGES = 3  # the address's register, the RAM's, and one after it


def _pattern_bits(layer: LayerShape) -> int:
    return min(GROUP_SOURCES, layer.connection.sources)


def _groups(layer: LayerShape) -> range:
    return range(math.ceil(layer.connection.sources / GROUP_SOURCES))


def _entry_shape(layer: LayerShape) -> Shape:
    bits = index_bits(_pattern_bits(layer) << layer.synapse.read_bits)
    return Shape(bits, layer.synapse.reads_signed)


def table_shapes(layer: LayerShape, lanes: Lanes) -> list[tuple[int, int]]:
    """The depth and the width of each memory: one for each group and unit."""
    shape = (lanes.rows(layer) << _pattern_bits(layer), lanes.per_unit * _entry_shape(layer).width)
    return [shape] * len(_groups(layer)) * lanes.units


class PartialSums(Unit):
    """Looks up every lane's sum of weights for one plane of a patch, in tables of partial sums.

    `layer` is the dense layer of a patch's size.

    weight_changed:  a pulse that marks the tables as stale
    fill:            a pulse that refills them if they are stale. They are `busy` meanwhile
    work:            has the lanes add up each entry
    sums:            the results of that
    plane:           a bit for each source that spikes, to be looked up for this `row` of lanes
    totals:          each lane's sum, `latency` cycles later
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        self.pattern_bits, self.groups = _pattern_bits(layer), _groups(layer)
        self.latency = LOOK_UP_STAGES + (len(self.groups) - 1).bit_length()
        self.entry_shape = _entry_shape(layer)
        super().__init__(
            {
                "weight_changed": In(1),
                "fill": In(1),
                "busy": Out(1),
                "work": Out(work_port(layer, lanes)),
                "sums": In(drive_shape(layer)).array(lanes.accumulators),
                "plane": In(layer.connection.sources),
                "row": In(range(lanes.rows(layer))),
                "totals": Out(drive_shape(layer)).array(lanes.accumulators),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        m.submodules.filling = filling = Pipeline()
        tables = self._tables(m, filling, *self._count_through(m, filling))
        totals = self._added(pipe, tables, self.groups, self.latency)
        m.d.comb += [port.eq(total.value) for port, total in zip(self.totals, totals, strict=True)]
        return m

    def _count_through(self, m: Module, pipe: Pipeline) -> tuple[Staged, Staged, Staged]:
        """Has the lanes add up each entry. Returns when one is done, its group and its address."""
        is_stale, is_filling, ends_entry = Signal(init=1), Signal(), Signal()
        pattern, group, row = odometer(
            m,
            ends_entry,
            pattern=1 << self.pattern_bits,
            group=len(self.groups),
            row=self.lanes.rows(self.layer),
        )
        with m.If(self.weight_changed):
            m.d.sync += is_stale.eq(1)
        with m.If(self.fill):
            m.d.sync += [is_filling.eq(is_stale), is_stale.eq(0)]
        with m.Elif(ends_entry & row.ends):
            m.d.sync += is_filling.eq(0)

        left = Signal(self.pattern_bits)
        lowest = lowest_bit(left)
        m.d.comb += ends_entry.eq(is_filling & (left == lowest))
        m.d.sync += left.eq(left & ~lowest)
        with m.If(ends_entry):
            m.d.sync += left.eq(pattern.value + 1)
        first = times(row.value, row_size(self.layer, self.lanes))
        first += times(group.value, self.pattern_bits)
        m.d.sync += drive(
            self.work, add=left.any(), commit=ends_entry, address=first + place_of_the_one(lowest)
        )
        is_complete = flag(ends_entry)
        last_stage = DRIVE_LATENCY + self.lanes.units
        m.d.comb += self.busy.eq(is_filling | pipe.busy(is_complete, last_stage))
        return is_complete, Staged(group.value), Staged(Cat(pattern.value, row.value))

    def _tables(
        self, m: Module, pipe: Pipeline, is_complete: Staged, of_group: Staged, address: Staged
    ) -> list[list[Any]]:
        """The read ports, by group and unit."""
        lanes, depth = self.lanes, self.lanes.rows(self.layer) << self.pattern_bits
        tables: list[list[Any]] = [[] for _ in self.groups]
        for unit in range(lanes.units):
            stage = 1 + DRIVE_LATENCY + unit
            entries = Cat(fitted(each, self.entry_shape) for each in self.sums[unit :: lanes.units])
            for group in self.groups:
                store, fetch = memory(m, f"table{group}_{unit}", len(entries), depth)
                is_ours = pipe.at(is_complete, stage) & (pipe.at(of_group, stage) == group)
                m.d.comb += drive(store, en=is_ours, addr=pipe.at(address, stage), data=entries)
                tables[group].append(fetch)
        return tables

    def _added(
        self, pipe: Pipeline, tables: list[list[Any]], groups: range, stage: int
    ) -> list[Staged]:
        """Each lane's sum over these groups, at `stage`. No table is read before it is needed."""
        if len(groups) > 1:
            middle = (len(groups) + 1) // 2
            halves = (groups[:middle], groups[middle:])
            lower, upper = (self._added(pipe, tables, half, stage - 1) for half in halves)
            return [
                pipe.step("total", operator.add, *two) for two in zip(lower, upper, strict=True)
            ]

        def entry_of(word: Value, slot: int) -> Value:
            return fitted(word.word_select(slot, self.entry_shape.width), self.entry_shape)

        (group,), bits = groups, self.pattern_bits
        pattern = fitted(self.plane[group * bits :], Shape(bits))
        address = pipe.delayed(Staged(Cat(pattern, self.row)), stage - 2)
        words = [pipe.look_up("entries", fetch, address).value for fetch in tables[group]]
        return [
            Staged(entry_of(word, slot), stage)
            for slot in range(self.lanes.per_unit)
            for word in words
        ]
