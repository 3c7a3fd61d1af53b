"""Each neuron's threshold adaptation at full precision. The lanes keep a copy of its top bits."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, at_most, flag
from trispike.hdl.lib.ports import (
    ACCESS,
    ANSWER,
    CHANGE,
    LOADED_PREFIX,
    Unit,
    drive,
    memory,
    settings,
)
from trispike.hdl.network.lanes import adaptation_port
from trispike.model.plan.registers import Window
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, Structure, index_bits


class Adaptation(Unit):
    def __init__(self, structure: Structure) -> None:
        self.neurons = structure.neurons
        super().__init__(
            {
                "registers": In(settings(structure, "adaptation_rise", "adaptation_decay")),
                "access": In(ACCESS),
                "answer": Out(ANSWER),
                "decay": In(1),  # of every neuron
                "rise": In(1),  # of `neuron`
                "neuron": In(index_bits(structure.neurons)),
                "copy": Out(adaptation_port(structure)),
                "change": Out(CHANGE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        access, registers = self.access, self.registers
        store, fetch = memory(m, LOADED_PREFIX + "adaptation", ADAPTATION_BITS, self.neurons)
        decaying, rising, loading, reading = Signal(), Signal(), Signal(), Signal()
        neuron, data = Signal.like(self.neuron), Signal(ADAPTATION_BITS, reset_less=True)

        addressed = access.valid & (access.window == Window.ADAPTATION)
        m.d.sync += [loading.eq(addressed & access.write), reading.eq(addressed & ~access.write)]
        m.d.sync += [rising.eq(self.rise), data.eq(access.data)]
        with m.If(decaying):
            m.d.sync += [neuron.eq(neuron + 1), decaying.eq(neuron != self.neurons - 1)]
        with m.Else():
            m.d.sync += decaying.eq(self.decay)
            m.d.sync += neuron.eq(Mux(self.decay, 0, Mux(self.rise, self.neuron, access.column)))

        index, learns = Staged(neuron), flag(decaying | rising)
        old = pipe.look_up("old", fetch, index)
        high = pipe.wire(lambda a: a[DECAY_BITS:], old)
        loss = pipe.multiply("loss", high, registers.adaptation_decay)
        decayed = pipe.step("decayed", lambda a, lost: (a - lost)[:ADAPTATION_BITS], old, loss)
        raised = pipe.step("raised", lambda a: a + registers.adaptation_rise, old)
        new = pipe.step(
            "new",
            lambda load, rise, given, up, down: Mux(
                load, given, Mux(rise, at_most(up, (1 << ADAPTATION_BITS) - 1), down)
            ),
            *(Staged(loading), Staged(rising), Staged(data), raised, decayed),
        )
        stage = new.stage
        writes, target = flag(decaying | rising | loading), pipe.at(index, stage)
        changed = pipe.at(learns, stage) & (new.value != pipe.at(old, stage))
        m.d.comb += [
            *drive(store, en=pipe.at(writes, stage), addr=target, data=new.value),
            *drive(
                self.copy, valid=store.en, neuron=target, value=new.value[-len(self.copy.value) :]
            ),
            *drive(self.answer, valid=pipe.at(flag(reading), old.stage), data=old.value),
            *drive(self.change, valid=changed, column=target, value=new.value),
            self.busy.eq(pipe.busy(writes, stage)),
        ]
        return m
