"""A layer's sums of weights. Each lane has one accumulator.

When a row ends, each sum moves to a second register. From there the sums shift out to the lanes'
neuron unit, one a cycle, while the next row is already being added up.
"""

from typing import Any

from amaranth import Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import fitted
from trispike.hdl.lib.pipeline import Pipeline, flag
from trispike.hdl.lib.ports import ANSWER, Unit, bundle, drive
from trispike.hdl.network.ports import access_port
from trispike.hdl.network.synapse import weight_of
from trispike.hdl.network.weights import STATE_LATENCY, Weights, addresses, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

DRIVE_LATENCY = STATE_LATENCY + 1  # from a commit to its first drive at unit 0


def drive_shape(layer: LayerShape) -> Shape:
    """A neuron's *drive* is the sum of the weights that one step's spikes bring it."""
    return Shape(index_bits(layer.drive_limit), layer.synapse.reads_signed)


def work_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """`add` adds the weights at `address` to the sums. `commit` ends the sums, after any `add`."""
    return bundle(add=1, commit=1, address=addresses(layer, lanes))


class Accumulators(Unit):
    """Adds up each neuron's weights from the inputs that spike, with one accumulator for each lane.

    work:      from the sweeper: which weights to add, and when a row ends
    drives:    each unit's next sum. Those of unit u begin `DRIVE_LATENCY` + u cycles after the
               commit
    sums:      only if it `shows_sums`: every lane's sum, in the cycle of its unit's first drive
    synapses:  lets the learners read and write the weights
    access:    the host's reads and writes between samples; a read gives an `answer`
    """

    def __init__(self, layer: LayerShape, lanes: Lanes, shows_sums: bool = False) -> None:
        self.layer, self.lanes, self.shows_sums = layer, lanes, shows_sums
        ports = {
            "work": In(work_port(layer, lanes)),
            "drives": Out(data.ArrayLayout(drive_shape(layer), lanes.units)),
            "synapses": In(synapse_port(layer, lanes)),
            "access": In(access_port(layer)),
            "answer": Out(ANSWER),
        }
        if shows_sums:
            ports["sums"] = Out(drive_shape(layer)).array(lanes.accumulators)
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.weights = weights = Weights(self.layer, self.lanes)
        m.submodules.pipe = pipe = Pipeline()
        for name in ("synapses", "access", "answer"):
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(weights, name))
        m.d.comb += drive(weights.row, valid=self.work.add, address=self.work.address)

        add, commit = flag(self.work.add), flag(self.work.commit)
        for unit in range(self.lanes.units):
            # It starts high, so that a reset empties the sums too.
            empties = Signal(init=1, name="empties")
            m.d.sync += empties.eq(pipe.at(commit, STATE_LATENCY + unit - 1))
            adds = pipe.at(add, STATE_LATENCY + unit)
            shifted_in = None
            for lane in reversed(range(unit, self.lanes.accumulators, self.lanes.units)):
                weight = weight_of(self.layer.synapse, weights.states[lane])
                shifted_in = self._lane(m, lane, weight, adds, empties, shifted_in)
            m.d.comb += self.drives[unit].eq(shifted_in)
        return m

    def _lane(
        self,
        m: Module,
        lane: int,
        weight: Value,
        adds: Value,
        empties: Value,
        shifted_in: Signal | None,
    ) -> Signal:
        """Adds one lane. Returns the register that takes its finished sum, or else `shifted_in`."""
        shape = drive_shape(self.layer)
        total = Signal(shape, name=f"sum{lane}", reset_less=True)
        finished = Signal(shape, name=f"finished{lane}", reset_less=True)
        raised = fitted(total + weight, shape)
        with m.If(empties):
            m.d.sync += total.eq(0)
        with m.Elif(adds):
            m.d.sync += total.eq(raised)
        m.d.sync += finished.eq(raised if shifted_in is None else Mux(empties, raised, shifted_in))
        if self.shows_sums:
            m.d.comb += self.sums[lane].eq(finished)
        return finished
