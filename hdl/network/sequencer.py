"""The order within a step, as in `model.network.layer`: integrate and fire, depress, potentiate."""

from typing import Any

from amaranth import Module, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.ports import Unit, bundle, drive
from trispike.hdl.network.ports import TASKS, Item, Task, spike_stream
from trispike.model.plan.structure import STEP_BITS, LayerShape


def commands_port() -> wiring.Signature:
    """The sequencer's commands to a learner, each a pulse."""
    return bundle(
        begins=1,  # a sample or a patch begins
        resets=1,  # with `begins`: the histories must be forgotten
        decays=1,  # with `begins`: the adaptations must decay
        arrives=1,  # an update begins, `elapsed` steps after the last
        depress=1,  # the step's input spikes are known
        potentiate=1,  # so are the neurons' own
    )


class Sequencer(Unit):
    """Keeps the order within a layer's step: integrate and fire, depress, potentiate.

    tasks:        from the connection
    markers:      all that the layer sends on but its spikes
    continues:    this sample goes on from the last, without a reset
    is_learning:  STDP is on for this sample
    sweep:        a pulse that begins an update, whose work lasts while the sweeper is `sweeping`
    is_settling:  the update's spikes are still on their way
    ends_update:  a pulse once they have all gone
    commands:     for the learner. The sequencer waits while the `learner_is_busy`
    step:         the update's step. This port and the next three hold throughout an update
    elapsed:      steps since the last update
    is_fresh:     this is the first update since a reset
    is_forced:    the host forces some neuron to fire in it
    is_between:   no step is under way, so that no weight is about to change
    busy:         it is working on a task
    """

    def __init__(self, layer: LayerShape, has_rests: bool = False) -> None:
        self.layer, self.has_rests = layer, has_rests
        super().__init__(
            {
                "tasks": In(TASKS),
                "continues": In(1),
                "is_learning": In(1),
                "markers": Out(spike_stream()),
                "sweep": Out(1),
                "sweeping": In(1),
                "is_settling": In(1),
                "commands": Out(commands_port()),
                "learner_is_busy": In(1),
                "step": Out(STEP_BITS if has_rests else layer.step_bits),
                "elapsed": Out(range(layer.longest_gap + 1)),
                "is_fresh": Out(1),
                "is_forced": Out(1),
                "is_between": Out(1),
                "ends_update": Out(1),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, markers, commands = self.tasks.payload, self.markers, self.commands
        gap_shape = unsigned(len(self.elapsed))
        kind, has_heard = Signal(Task), Signal()
        gap, idle_steps = Signal.like(self.step, reset_less=True), Signal(gap_shape)
        m.d.comb += markers.payload.value.eq(self.step)

        def send(item: Item) -> Any:
            """Offers a marker. Returns a context for the cycle in which it is taken."""
            m.d.comb += [markers.valid.eq(1), markers.payload.kind.eq(item)]
            return m.If(markers.ready)

        def start(resets: Any, decays: int) -> None:
            m.d.comb += drive(commands, begins=1, resets=resets, decays=decays)
            with m.If(resets):
                m.d.sync += [self.is_fresh.eq(1), idle_steps.eq(0)]
            m.next = "PREPARE"

        with m.FSM() as fsm:
            with m.State("IDLE"):
                m.d.comb += self.tasks.ready.eq(1)
                m.d.sync += [kind.eq(task.kind), has_heard.eq(task.value[0])]
                m.d.sync += gap.eq(task.value - self.step)
                with m.If(self.tasks.valid), m.Switch(task.kind):
                    with m.Case(Task.START):
                        m.next = "START"
                    with m.Case(Task.ASK, Task.END):
                        m.next = "ANSWER"
                    if self.has_rests:
                        with m.Case(Task.REST):
                            start(resets=1, decays=0)
                    with m.Default():
                        m.d.sync += [self.step.eq(task.value), self.is_forced.eq(task.is_forced)]
                        m.next = "PASS_TIME" if gap_shape.width else "OPEN"
            with m.State("START"), send(Item.START):
                start(resets=~self.continues, decays=1)
            with m.State("PREPARE"), m.If(~self.learner_is_busy):
                m.next = "IDLE"
            with m.State("ANSWER"):
                m.d.comb += markers.payload.value[0].eq(has_heard)
                with m.If(kind == Task.ASK), send(Item.ASK):
                    m.next = "IDLE"
                with m.If(kind == Task.END), send(Item.END):
                    m.next = "IDLE"
            if gap_shape.width:
                with m.State("PASS_TIME"):
                    passed = idle_steps + saturated(gap, gap_shape)
                    m.d.sync += idle_steps.eq(saturated(passed, gap_shape))
                    m.next = "OPEN"
            with m.State("OPEN"), send(Item.STEP):
                m.next = "CLOSE"
                with m.If(kind != Task.PASS):
                    m.d.sync += [self.elapsed.eq(idle_steps), idle_steps.eq(0)]
                    m.d.comb += self.sweep.eq(1)
                    m.next = "SWEEP"
            with m.State("SWEEP"), m.If(~self.sweeping):
                m.next = "DEPRESS"
            with m.State("DEPRESS"):
                m.d.comb += commands.depress.eq(self.is_learning)
                m.next = "SETTLE"
            with m.State("SETTLE"), m.If(~self.is_settling & ~self.learner_is_busy):
                m.d.comb += [commands.potentiate.eq(self.is_learning), self.ends_update.eq(1)]
                m.d.sync += self.is_fresh.eq(0)
                m.next = "CLOSE"
            with m.State("CLOSE"), m.If(~self.learner_is_busy), send(Item.CLOSE):
                m.next = "IDLE"
        with m.If(commands.begins):
            m.d.sync += self.step.eq(-1)
        m.d.sync += commands.arrives.eq(self.sweep)
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        m.d.comb += self.is_between.eq(fsm.ongoing("IDLE") | fsm.ongoing("PREPARE"))
        return m
