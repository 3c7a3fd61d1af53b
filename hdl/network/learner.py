"""A hidden layer's STDP: what it keeps of a step, and the order of its passes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter, saturated, times
from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.ports import ANSWER, Unit, drive, first_valid, flow, pass_on
from trispike.hdl.network.adaptation import Adaptation, adaptation_banks, adaptation_port
from trispike.hdl.network.fired import FiredList, fired_kernels
from trispike.hdl.network.passes import Passes
from trispike.hdl.network.ports import CHANGE, access_port, connect_registers, registers_port
from trispike.hdl.network.random import DRAW
from trispike.hdl.network.sequencer import commands_port
from trispike.hdl.network.weights import synapse_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import (
    CLOCK_RESTART,
    SAMPLE_BITS,
    STEP_BITS,
    LayerShape,
    index_bits,
)


class Learner(Unit):
    """A hidden layer's STDP: it keeps what spiked in a step, and starts the passes that follow.

    commands:            from the sequencer. None may come while it is `busy`
    is_learning:         STDP is on for this sample
    elapsed:             steps since the last update
    position:            the one position of a convolution that learns from this sample
    source:              each source that spikes at that position
    fired:               each of the layer's own spikes
    synapses:            reads and writes the layer's weights
    copies:              each new adaptation, for the neuron units
    draws:               its random numbers, which the sample's `number` and the `step` select
    claims_dice:         it will draw in three cycles. Folded, it waits while the `dice_are_busy`
    registers:           the layer's numbers
    access:              the host's reads and writes between samples; a read gives an `answer`
    weight_changes:      each new state of a synapse, for the probe
    adaptation_changes:  each new adaptation, for the probe
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        banks = adaptation_banks(lanes)
        super().__init__(
            {
                "registers": In(registers_port(layer)),
                "access": In(access_port(layer)),
                "answer": Out(ANSWER),
                "draws": Out(DRAW).array(lanes.learners),
                "claims_dice": Out(1),
                "dice_are_busy": In(1),
                "number": In(SAMPLE_BITS),
                "step": In(STEP_BITS),
                "elapsed": In(range(layer.longest_gap + 1)),
                "is_learning": In(1),
                "commands": In(commands_port()),
                "position": Out(range(layer.connection.positions)),
                "source": In(flow(index=index_bits(layer.connection.sources))),
                "fired": In(flow(neuron=range(layer.neurons))),
                "synapses": Out(synapse_port(layer, lanes)),
                "copies": Out(adaptation_port(layer)).array(banks),
                "weight_changes": Out(CHANGE).array(lanes.learners),
                "adaptation_changes": Out(CHANGE).array(banks),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, commands = self.layer, self.commands
        m.submodules.passes = passes = Passes(layer, self.lanes)
        m.submodules.fired = fired = FiredList(fired_kernels(layer))
        connect_registers(m, self.registers, passes)
        for ends in (
            (fired.entries, passes.fired),
            (fired.latest, passes.latest),
            (passes.synapses, wiring.flipped(self.synapses)),
            (passes.access, wiring.flipped(self.access)),
            *zip(passes.draws, map(wiring.flipped, self.draws), strict=True),
            *zip(passes.changes, map(wiring.flipped, self.weight_changes), strict=True),
        ):
            wiring.connect(m, *ends)
        m.d.comb += [
            *pass_on(self, passes, "step", "dice_are_busy"),
            self.claims_dice.eq(passes.claims_dice),
            passes.depress.eq(commands.depress),
        ]
        self._keep_time(m, passes)
        self._list_sources(m, passes)
        m.d.comb += fired.clear.eq(passes.forget)

        just_fired = self._queue_spikes(m)
        kernel = Signal.like(just_fired.items.payload)
        parts_are_busy = passes.busy | fired.busy | self._adapt(m, kernel, rises=fired.record)
        m.d.comb += [fired.index.eq(kernel), passes.firing.eq(kernel)]
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(commands.potentiate):
                m.next = "NEXT"
            with m.State("NEXT"), m.If(~parts_are_busy):
                m.d.comb += just_fired.items.ready.eq(1)
                m.d.sync += kernel.eq(just_fired.items.payload)
                with m.If(just_fired.items.valid):
                    m.next = "RECORD"
                with m.Elif(just_fired.is_empty):
                    m.next = "IDLE"
            with m.State("RECORD"):
                m.d.comb += fired.record.eq(1)
                m.next = "POTENTIATE"
            with m.State("POTENTIATE"), m.If(~fired.busy):
                m.d.comb += passes.potentiate.eq(1)
                m.next = "NEXT"
        m.d.comb += self.busy.eq(parts_are_busy | ~fsm.ongoing("IDLE"))
        return m

    def _adapt(self, m: Module, kernel: Signal, rises: Signal) -> Any:
        """Adds the banks of adaptations. Returns whether any of them is busy."""
        count, commands = len(self.copies), self.commands
        banks = [
            Adaptation(self.layer, number, count, self.lanes.is_folded) for number in range(count)
        ]
        decays = commands.begins & commands.decays & self.is_learning
        for number, bank in enumerate(banks):
            m.submodules[f"adaptation{number}"] = bank
            connect_registers(m, self.registers, bank)
            wiring.connect(m, wiring.flipped(self.access), bank.access)
            wiring.connect(m, bank.copy, wiring.flipped(self.copies[number]))
            wiring.connect(m, bank.change, wiring.flipped(self.adaptation_changes[number]))
            m.d.comb += drive(bank, decay=decays, rise=rises, kernel=kernel)
        m.d.comb += first_valid(self.answer, [bank.answer for bank in banks])
        return Cat(bank.busy for bank in banks).any()

    def _keep_time(self, m: Module, passes: Passes) -> None:
        """Runs the rule's clock, and has histories from before its restart forgotten before use.

        The position that learns is chosen anew whenever they are.
        """
        commands, clock, is_stale = self.commands, passes.clock, Signal(init=1)
        restarts = commands.resets | (clock >= CLOCK_RESTART)
        with m.If(commands.begins & restarts):
            m.d.sync += [clock.eq(0), is_stale.eq(1)]
        with m.Elif(commands.arrives):
            gap_shape = unsigned(self.layer.rule.longest_gap.bit_length())
            m.d.sync += clock.eq(clock + saturated(self.elapsed, gap_shape))
        with m.If(commands.begins & self.is_learning & (restarts | is_stale)):
            m.d.comb += passes.forget.eq(1)
            chosen, positions = self.number[: len(self.position)], self.layer.connection.positions
            m.d.sync += is_stale.eq(0)
            m.d.sync += self.position.eq(Mux(chosen < positions, chosen, chosen - positions))

    def _list_sources(self, m: Module, passes: Passes) -> None:
        """Lists the sources that spike in a step, in a list for each learner."""
        lines, index = self.lanes.lines(self.layer), self.source.index
        learner_bits = (self.lanes.learners - 1).bit_length()
        grows_longest = []
        for number, listed in enumerate(passes.sources):
            store, fetch = memory(m, f"sources{number}", len(listed.line), lines)
            is_listed = self.source.valid & self.is_learning & (index[:learner_bits] == number)
            m.d.comb += drive(store, en=is_listed, addr=listed.size, data=index[learner_bits:])
            m.d.comb += fetch.addr.eq(listed.position)
            m.d.sync += listed.line.eq(fetch.data)
            size = counter(m, listed.size)
            m.d.comb += [size.clear.eq(self.commands.potentiate), size.advance.eq(is_listed)]
            grows_longest.append(is_listed & (listed.size == passes.longest))
        if not learner_bits:
            m.d.comb += passes.longest.eq(passes.sources[0].size)
            return
        longest = counter(m, passes.longest)
        m.d.comb += longest.clear.eq(self.commands.potentiate)
        m.d.comb += longest.advance.eq(Cat(grows_longest).any())

    def _queue_spikes(self, m: Module) -> Queue:
        """The kernels that have fired at the position that learns."""
        layer = self.layer
        m.submodules.just_fired = just_fired = Queue(
            index_bits(layer.kernels), 1 if layer.neuron.has_one_winner else layer.kernels
        )
        kernel, is_at_position = self.fired.neuron, 1
        if layer.connection.positions > 1:
            first_neuron = Signal.like(self.fired.neuron)
            m.d.sync += first_neuron.eq(times(self.position, layer.kernels))
            kernel = self.fired.neuron - first_neuron
            is_at_position = (kernel >= 0) & (kernel < layer.kernels)
        m.d.sync += drive(
            just_fired.push,
            valid=self.fired.valid & self.is_learning & is_at_position,
            payload=kernel,
        )
        return just_fired
