"""Makes a layer's output stream from its neurons' spikes and its sequencer's markers."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import Queue
from trispike.hdl.lib.ports import Unit, drive, flow, pass_on
from trispike.hdl.network.ports import Item, spike_stream
from trispike.hdl.network.units import most_stages, volley_layout
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape


class Emitter(Unit):
    """Queues the neurons' spikes, and sends them on one at a time, between the markers.

    volley:   the spikes of one visit. It cannot wait, so a row is begun only while `has_room`
    markers:  from the sequencer, which sends them only while this block is not `busy`
    spikes:   the spikes and the markers, in order
    fired:    each spike as it leaves the queue, for the learner and the probe
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        most_spikes = layer.neuron.most_spikes
        super().__init__(
            {
                "volley": In(flow(payload=volley_layout(layer, lanes))),
                "has_room": Out(1, init=1),
                "markers": In(spike_stream()),
                "spikes": Out(spike_stream(most_spikes)),
                "fired": Out(flow(neuron=range(layer.neurons), count=range(most_spikes + 1))),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, lanes, spikes, fired = self.layer, self.lanes, self.spikes, self.fired
        volleys_a_position = 1 if layer.neuron.has_one_winner else lanes.groups(layer)
        volleys_a_step = layer.connection.positions * volleys_a_position
        on_their_way = most_stages(layer) + lanes.units + lanes.per_unit
        depth = min(volleys_a_step, 1 << (on_their_way + lanes.per_unit).bit_length())
        m.submodules.queue = queue = Queue(volley_layout(layer, lanes), depth)
        m.d.comb += pass_on(self.volley, queue.push, "valid", "payload")
        if depth < volleys_a_step:
            m.d.sync += self.has_room.eq(queue.level < depth - on_their_way)

        is_free = ~spikes.valid | spikes.ready
        has_spike, is_holding = self._pick(m, queue.items, is_free)
        m.d.comb += [
            fired.valid.eq(has_spike & is_free),
            self.markers.ready.eq(is_free),
            self.busy.eq(~queue.is_empty | is_holding),
        ]
        with m.If(is_free):
            m.d.sync += spikes.valid.eq(self.markers.valid | has_spike)
            with m.If(has_spike):
                m.d.sync += drive(
                    spikes.payload, kind=Item.SPIKE, value=fired.neuron, count=fired.count
                )
            with m.Else():
                m.d.sync += pass_on(self.markers.payload, spikes.payload, "kind", "value")
        return m

    def _pick(self, m: Module, volleys: Any, is_free: Any) -> tuple[Any, Any]:
        """Shows a volley's spikes as `fired`, the lowest neuron first.

        Returns whether it shows one, and whether it holds any that have left the queue.
        """
        fired, together = self.fired, len(volleys.payload.counts)
        if together == 1:
            m.d.comb += drive(fired, neuron=volleys.payload.first, count=volleys.payload.counts[0])
            m.d.comb += volleys.ready.eq(is_free)
            return volleys.valid, 0
        held: Any = Signal.like(volleys.payload, reset_less=True)
        left, unit = Signal(together), Signal(range(together))
        for each in reversed(range(together)):  # the last assignment wins, and so the lowest unit
            with m.If(left[each]):
                m.d.comb += unit.eq(each)
        m.d.comb += drive(fired, neuron=held.first + unit, count=held.counts[unit])
        others = Cat(left[each] & left[:each].any() for each in range(together))
        m.d.comb += volleys.ready.eq(~left.any() | (is_free & ~others.any()))
        with m.If(volleys.ready):
            spiking = Cat(volleys.valid & count.any() for count in volleys.payload.counts)
            m.d.sync += [held.eq(volleys.payload), left.eq(spiking)]
        with m.Elif(is_free):
            m.d.sync += left.eq(others)
        return left.any(), left.any()
