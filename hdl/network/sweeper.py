"""Walks the rows of neurons, and within each the step's spikes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_most, flag
from trispike.hdl.lib.ports import ACCESS, LIST_LATENCY, Unit, drive, loaded_table
from trispike.hdl.network.lanes import operation_port
from trispike.hdl.network.queue import spikes_port
from trispike.model.plan.registers import Window
from trispike.model.plan.structure import DECAY_BITS, STEP_BITS, Structure, index_bits


class Sweeper(Unit):
    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        super().__init__(
            {
                "access": In(ACCESS),
                "integrate": In(1),  # the spikes of `step`
                "search": In(1),  # again, changing nothing
                "silence": In(1),  # `neuron`
                "step": In(STEP_BITS),
                "neuron": In(index_bits(structure.neurons)),
                "spikes": In(spikes_port(structure)),
                # The first row may add up its weights before the last step's winner is known.
                "may_commit": In(1),
                "fresh": In(1),
                "first": In(1),
                "operation": Out(operation_port(structure)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        structure = self.structure
        last_row = (structure.neurons - 1) // self.lanes * self.lanes
        active, adding, silencing, searching = Signal(), Signal(), Signal(), Signal()
        neuron, step, elapsed = Signal.like(self.neuron), Signal(STEP_BITS), Signal(STEP_BITS)
        position, last_position = Signal.like(self.spikes.size), Signal.like(self.spikes.size)
        ends_row = position == last_position
        issue = Signal()
        m.d.comb += issue.eq(active & (~ends_row | self.may_commit))

        m.d.sync += silencing.eq(self.silence)
        with m.If(self.integrate):
            any_spike = self.spikes.size.any()
            m.d.sync += [active.eq(1), neuron.eq(0), searching.eq(0), adding.eq(any_spike)]
            m.d.sync += last_position.eq(self.spikes.size - any_spike)
            m.d.sync += [step.eq(self.step), elapsed.eq(self.step - step)]
        with m.Elif(self.search):
            m.d.sync += [active.eq(1), neuron.eq(0), searching.eq(1), adding.eq(0)]
            m.d.sync += last_position.eq(0)
        with m.Elif(self.silence):
            m.d.sync += neuron.eq(self.neuron)
        with m.Elif(issue & ends_row):
            m.d.sync += [position.eq(0), neuron.eq(neuron + self.lanes)]
            m.d.sync += active.eq(neuron != last_row)
        with m.Elif(issue):
            m.d.sync += position.eq(position + 1)
        m.d.comb += self.spikes.position.eq(position)

        fields: dict[str, Staged] = {
            "restart": flag(issue & (position == 0)),
            "add": flag(issue & adding),
            "commit": flag(issue & ends_row),
            "silence": flag(silencing),
            "source": Staged(self.spikes.source, LIST_LATENCY),
            "neuron": Staged(neuron),
            "fresh": Staged(self.fresh),
            "first": Staged(self.first),
            "step": Staged(step),
        }
        if structure.neuron.leaky:
            top = structure.rule.table_steps - 1
            age = pipe.step("age", lambda steps: at_most(steps, top), Staged(elapsed))
            factor = pipe.look_up(
                "factor", loaded_table(m, structure, Window.LEAK, self.access), age
            )
            fields["leak"] = pipe.step("leak", Mux, searching, 1 << DECAY_BITS, factor)
        stage = max(field.stage for field in fields.values())
        m.d.comb += drive(
            self.operation, **{name: pipe.at(field, stage) for name, field in fields.items()}
        )
        m.d.comb += self.busy.eq(pipe.busy(flag(active | silencing), stage - 1))
        return m
