"""Spikes that the host forces, as a mask for each visit of the neuron units."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import Queue
from trispike.hdl.lib.ports import Unit, drive, stream_of
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.sweeper import visit_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

MOST_NEAR_GROUPS = 64  # with more, the queue is a block RAM that may lie far away


class Forcing(Unit):
    """Turns the spikes that the host forces into a mask for each visit of the neuron units.

    kernels:  the neurons that must fire in one step. They ascend, and come while no update runs
    closes:   the last of them has come. This must be at least five cycles before the first visit
    visit:    from the sweeper
    mask:     in the same cycle, a bit for each unit whose neuron must fire
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "kernels": In(stream_of(index_bits(layer.kernels))),
                "closes": In(1),
                "visit": In(visit_port(layer, lanes)),
                "mask": Out(lanes.units),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        kernels, visit, units = self.kernels, self.visit, self.lanes.units
        layout = data.StructLayout({"first": len(visit.kernel), "mask": units})
        m.submodules.queue = queue = Queue(layout, self.lanes.groups(self.layer))
        if units == 1:
            m.d.comb += kernels.ready.eq(1)
            m.d.sync += queue.push.valid.eq(kernels.valid)
            m.d.sync += drive(queue.push.payload, first=kernels.payload, mask=1)
        else:
            self._gather(m, queue)
        due = relayed(m, "relay", queue.items, self.lanes.groups(self.layer) > MOST_NEAR_GROUPS)
        is_due = visit.valid & due.valid & (due.payload.first == visit.kernel)
        with m.If(is_due):
            m.d.comb += [self.mask.eq(due.payload.mask), due.ready.eq(1)]
        return m

    def _gather(self, m: Module, queue: Queue) -> None:
        """Steps through the groups of kernels, and queues a mask for each that has a forced one."""
        kernels, units = self.kernels, self.lanes.units
        filling: Any = Signal.like(queue.push.payload)
        unit = (kernels.payload - filling.first)[: len(kernels.payload)]
        m.d.comb += kernels.ready.eq(unit < units)
        m.d.sync += [queue.push.valid.eq(0), queue.push.payload.eq(filling)]
        with m.If(kernels.valid & kernels.ready):
            m.d.sync += filling.mask.eq(filling.mask | Cat(unit == each for each in range(units)))
        with m.Elif(kernels.valid | self.closes):
            m.d.sync += queue.push.valid.eq(filling.mask.any())
            m.d.sync += drive(filling, first=filling.first + units, mask=0)
        with m.If(self.closes):
            m.d.sync += filling.first.eq(0)
