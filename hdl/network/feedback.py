"""Sends a layer's errors back to its inputs, as `model.network.errors.feed_back` does.

This *way back* is a walk through all of the layer's weights. In the read-out, the same walk also
corrects each weight after it has been read.
"""

from typing import Any, NamedTuple

from amaranth import Module, Mux, Signal, signed, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import negated_if, odometer, saturated, times
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, at_most, flag
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network.cells import SYNAPSE_REGISTERS, Cells
from trispike.hdl.network.errors import ERROR, errors_port
from trispike.hdl.network.ports import (
    CHANGE,
    access_port,
    count_bits,
    count_of,
    registers_port,
)
from trispike.hdl.network.random import DRAW, random_word
from trispike.hdl.network.synapse import weight_of
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.errors import WHOLE_ERROR
from trispike.model.network.random import Purpose
from trispike.model.plan.structure import (
    ERROR_BITS,
    FEEDBACK_FRACTION_BITS,
    SLOWING_BITS,
    STEP_BITS,
    TALLY_BITS,
    LayerShape,
    index_bits,
)

FEEDBACK_BITS = 16


def way_back(layer: LayerShape) -> wiring.Signature:
    """The port by which the tutor sends errors back through a layer, as the tutor sees it.

    `start` turns the `errors` of the layer's neurons into those of its inputs, which are
    `returned`.
    """
    return wiring.Signature(
        {
            "errors": Out(errors_port(layer.kernels)),
            "start": Out(1),
            "factor": Out(FEEDBACK_BITS),  # scales what is returned: the layer before has it
            "returned": In(errors_port(layer.connection.patch)),
            "busy": In(1),
        }
    )


class Walk(NamedTuple):
    """The synapse that the walk has reached, and the error of its neuron."""

    job: Staged
    feature: Staged
    """The number of its input."""
    kernel: Staged
    ends_input: Staged
    """It is the last of that input's synapses."""
    state: Staged
    place: Staged
    error: Staged


class Feedback(Unit):
    """Sends a layer's errors back to its inputs through its own weights, one weight a cycle.

    It walks through the inputs, and for each through its taps and the layer's neurons.

    back:      takes the neurons' errors from the tutor, and returns those of the inputs
    synapses:  reads the layer's weights
    """

    def __init__(self, layer: LayerShape, lanes: Lanes, **ports: wiring.Member) -> None:
        self.layer, self.lanes = layer, lanes
        shared = {"back": In(way_back(layer)), "synapses": Out(synapse_port(layer, lanes))}
        super().__init__(shared | ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        walk = self._walk(m, pipe)
        m.d.comb += self.back.busy.eq(pipe.busy(walk.job, self._return(m, pipe, walk)))
        return m

    def _walk(self, m: Module, pipe: Pipeline) -> Walk:
        layer, connection, synapses = self.layer, self.layer.connection, self.synapses
        is_issuing, given = Signal(), self.back.errors
        kernel, tap, index = odometer(
            m, is_issuing, kernel=layer.kernels, tap=connection.taps, index=connection.patch
        )
        m.d.sync += is_issuing.eq(self.back.start | (is_issuing & ~index.ends))
        job, at_index, at_kernel = flag(is_issuing), Staged(index.value), Staged(kernel.value)
        source = pipe.step(
            "source", lambda t, i: times(t, connection.patch) + i, Staged(tap.value), at_index
        )
        m.d.comb += drive(
            synapses.peek,
            valid=pipe.at(job, source.stage),
            lines=source.value,
            kernel=pipe.at(at_kernel, source.stage),
        )
        peeked_at = source.stage + peek_latency(layer, self.lanes)
        store, fetch = memory(m, "errors", ERROR, layer.kernels)
        m.d.comb += drive(store, en=given.valid, addr=given.index, data=given.value)
        error = pipe.look_up("error", fetch, pipe.delayed(at_kernel, peeked_at - 2))
        error = pipe.wire(lambda e: e.as_signed(), error)
        state, place = Staged(synapses.states[0], peeked_at), Staged(synapses.place, peeked_at)
        return Walk(job, at_index, at_kernel, Staged(tap.ends), state, place, error)

    def _return(self, m: Module, pipe: Pipeline, walk: Walk) -> int:
        """Adds up weight times error for each input. Returns the stage at which that leaves."""
        layer = self.layer
        weight = pipe.step("weight", lambda s: weight_of(layer.synapse, s), walk.state)
        product = pipe.multiply("product", weight, walk.error)
        terms = layer.kernels * layer.connection.taps
        total = Signal(signed(layer.synapse.read_bits + ERROR_BITS + 1 + terms.bit_length()))
        is_whole = Signal(init=1)
        with m.If(pipe.at(walk.job, product.stage)):
            m.d.sync += total.eq(Mux(is_whole, 0, total) + product.value)
            m.d.sync += is_whole.eq(pipe.at(walk.ends_input, product.stage))
        summed = Staged(total, product.stage + 1)
        scaled = pipe.multiply("scaled", pipe.step("size", abs, summed), self.back.factor)
        shift = layer.synapse.weight_bits + layer.synapse.fraction_bits + FEEDBACK_FRACTION_BITS
        size = pipe.step("size", lambda s: at_most(s[shift:], WHOLE_ERROR), scaled)
        error = pipe.step("returned", negated_if, Staged(total[-1], summed.stage), size)
        m.d.comb += drive(
            self.back.returned,
            valid=pipe.at(walk.job, error.stage) & pipe.at(walk.ends_input, error.stage),
            index=pipe.at(walk.feature, error.stage),
            value=error.value,
        )
        return error.stage


def correction_port() -> wiring.Signature:
    """What the tutor tells the read-out's corrector.

    `forget` clears the counts of input spikes, and the way back is busy meanwhile. `step` selects
    the random numbers, and `slowing` is how many times the rate is halved.
    """
    members = {"forget": Out(1), "step": Out(STEP_BITS), "slowing": Out(SLOWING_BITS)}
    return wiring.Signature(members)


class Corrector(Feedback):
    """Sends the read-out's errors back, and corrects each of its weights on the way.

    A weight's nudge is the rate, times its input's count of spikes, times its class's error.
    Besides the ports of `Feedback` it has:

    is_learning:  the weights may change in this sample
    spike:        each spike of its inputs. Two of one input are at least three cycles apart
    change:       each new state of a synapse, for the probe
    registers:    the rate, and the synapse's numbers
    access:       the host's writes to the device's tables
    draw:         its random numbers
    correction:   the tutor's step and slowing, and when to forget the counts
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        inputs = layer.connection
        super().__init__(
            layer,
            lanes,
            registers=In(registers_port(layer, ("rate", *SYNAPSE_REGISTERS))),
            access=In(access_port(layer)),
            draw=Out(DRAW),
            correction=In(correction_port()),
            is_learning=In(1),
            spike=In(flow(index=index_bits(inputs.patch), count=count_bits(inputs.most_count))),
            change=Out(CHANGE),
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        walk = self._walk(m, pipe)
        tally, is_forgetting = self._tally(m, pipe, walk)
        last_stage = max(self._return(m, pipe, walk), self._correct(m, pipe, walk, tally))
        m.d.comb += self.back.busy.eq(pipe.busy(walk.job, last_stage) | is_forgetting)
        return m

    def _tally(self, m: Module, pipe: Pipeline, walk: Walk) -> tuple[Staged, Signal]:
        """Returns the count of the walk's input, and whether the counts are being cleared."""
        inputs, spike = self.layer.connection.patch, self.spike
        store, fetch = memory(m, "tallies", TALLY_BITS, inputs)
        is_forgetting = Signal(init=1)
        (cleared,) = odometer(m, is_forgetting, cleared=inputs)
        m.d.sync += is_forgetting.eq(self.correction.forget | (is_forgetting & ~cleared.ends))

        is_spike = flag(spike.valid & self.is_learning)
        index = Staged(Mux(spike.valid, spike.index, walk.feature.value))
        tally = pipe.look_up("tally", fetch, index)
        raised = pipe.wire(lambda t, count: t + count, tally, Staged(count_of(spike.count)))
        m.d.comb += drive(
            store,
            en=is_forgetting | pipe.at(is_spike, raised.stage),
            addr=Mux(is_forgetting, cleared.value, pipe.at(index, raised.stage)),
            data=Mux(is_forgetting, 0, saturated(raised.value, unsigned(TALLY_BITS))),
        )
        return tally, is_forgetting

    def _correct(self, m: Module, pipe: Pipeline, walk: Walk, tally: Staged) -> int:
        """Nudges the walk's synapse. Returns the stage at which it is written."""
        layer, correction = self.layer, self.correction
        product = pipe.multiply("whole_size", tally, self.registers.rate)
        size_shape = unsigned(layer.synapse.amplitude_bits)
        whole_size = pipe.step("whole_size", lambda s: saturated(s, size_shape), product)
        share = pipe.step("share", lambda e: abs(e)[: ERROR_BITS + 1], walk.error)
        size = pipe.step(
            "size",
            lambda s: s[ERROR_BITS:] >> correction.slowing,
            pipe.multiply("shared", whole_size, share),
        )
        nudge = pipe.step("nudge", lambda e, s: negated_if(e[-1], s), walk.error, size)
        purpose = Purpose.READOUT.value
        random = random_word(
            pipe, self.draw, walk.job, purpose, correction.step, walk.feature, walk.kernel
        )
        cells = Cells(m, pipe, self, walk.feature, walk.kernel)
        new = cells.written(walk.state, nudge, random)
        is_changed = pipe.wire(
            lambda valid, before, after: valid & self.is_learning & (before != after),
            walk.job,
            walk.state,
            new,
        )
        return cells.write_back(is_changed, walk.place, new)
