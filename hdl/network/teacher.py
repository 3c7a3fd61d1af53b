"""How a read-out learns alone: its judge picks the classes, and its teacher moves their weights."""

from typing import Any

from amaranth import Module, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import negated_if, saturated
from trispike.hdl.lib.pipeline import Pace, Pipeline, Staged
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network.cells import SYNAPSE_REGISTERS, Cells
from trispike.hdl.network.fired import fired_port, tallied_inputs
from trispike.hdl.network.ports import CHANGE, LIST_LATENCY, access_port, registers_port
from trispike.hdl.network.random import DRAW, random_word
from trispike.hdl.network.weights import peek_latency, synapse_port
from trispike.hdl.target import Lanes
from trispike.model.network.random import Purpose
from trispike.model.plan.structure import LayerShape, index_bits


def lesson_port(layer: LayerShape) -> wiring.Signature:
    """A *lesson*: the weights of the class `target` must rise, or else fall.

    `valid` is a pulse. The other two hold while the teacher is busy.
    """
    return flow(target=index_bits(layer.kernels), rises=1)


class Teacher(Unit):
    """Nudges one class's weights, each by the rate times how often its input has spiked.

    lesson:     from the judge: the class, and the direction
    busy:       high until that lesson has been learnt
    tallies:    the list of the inputs that have spiked, and how often
    synapses:   reads and writes the layer's weights
    change:     each new state of a synapse, for the probe
    draw:       its random numbers
    registers:  the rate, and the synapse's numbers
    access:     the host's writes to the device's tables
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "registers": In(registers_port(layer, ("rate", *SYNAPSE_REGISTERS))),
                "access": In(access_port(layer)),
                "draw": Out(DRAW),
                "lesson": In(lesson_port(layer)),
                "tallies": In(fired_port(tallied_inputs(layer))),
                "synapses": Out(synapse_port(layer, lanes)),
                "change": Out(CHANGE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline(self.lanes.is_folded)
        layer, lesson, tallies, synapses = self.layer, self.lesson, self.tallies, self.synapses
        is_issuing = Signal()
        next_position = tallies.position + 1
        pace = Pace(m, pipe, is_issuing)
        with m.If(pace.advances & (next_position != tallies.size)):
            m.d.sync += tallies.position.eq(next_position)
        with m.Elif(pace.advances | ~is_issuing):
            m.d.sync += [tallies.position.eq(0), is_issuing.eq(lesson.valid & tallies.size.any())]

        job, source = pace.job, Staged(tallies.index, LIST_LATENCY)
        random = random_word(pipe, self.draw, job, Purpose.READOUT.value, 0, source, lesson.target)
        # The state is read as late as can be: it is wider than its address, and dearer to delay.
        peek_at = max(source.stage, random.stage - peek_latency(layer, self.lanes))
        m.d.comb += drive(
            synapses.peek,
            valid=is_issuing if pipe.is_folded else pipe.at(job, peek_at),
            lines=pipe.at(source, peek_at),
            kernel=lesson.target,
        )
        peeked_at = peek_at + peek_latency(layer, self.lanes)
        state, place = Staged(synapses.states[0], peeked_at), Staged(synapses.place, peeked_at)

        # No nudge need be larger than the weight's whole range.
        size_shape = unsigned(layer.synapse.amplitude_bits)
        product = pipe.multiply("size", Staged(tallies.tally, LIST_LATENCY), self.registers.rate)
        size = pipe.light_step("size", lambda s: saturated(s, size_shape), product)
        size = pipe.delayed(size, max(size.stage, random.stage - 1))
        nudge = pipe.step("nudge", lambda s: negated_if(~lesson.rises, s), size)
        new = Cells(m, pipe, self, source, lesson.target).written(state, nudge, random)
        poke = synapses.poke
        # Folded, the item stays a cycle longer, since the write takes its state only then.
        pace.leaves_at(new.stage + 1 if pipe.is_folded else new.stage)
        m.d.comb += drive(
            poke, valid=pipe.at(job, new.stage), place=pipe.at(place, new.stage), states=new.value
        )
        m.d.comb += self.busy.eq(is_issuing | pipe.busy(job, new.stage))

        m.submodules.probe = probe = Pipeline(pipe.is_folded)
        is_changed = poke.valid & (new.value != probe.at(state, new.stage))
        m.d.comb += drive(
            self.change,
            valid=is_changed,
            row=probe.at(source, new.stage),
            column=lesson.target,
            value=new.value,
        )
        return m
