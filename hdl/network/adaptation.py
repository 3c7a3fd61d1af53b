"""Each kernel's threshold adaptation at full precision. The neuron units keep its top bits."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, unsigned
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import ANSWER, Unit, drive
from trispike.hdl.network.ports import CHANGE, access_port, settings
from trispike.hdl.network.units import adaptation_port
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, LayerShape, index_bits


class Adaptation(Unit):
    """decay:  of every kernel's
    rise:   of that of `kernel`
    copy:   each value that is written, by these or by the host
    """

    def __init__(self, layer: LayerShape) -> None:
        self.kernels = layer.kernels
        super().__init__(
            {
                "registers": In(settings(layer, ("adaptation_rise", "adaptation_decay"))),
                "access": In(access_port(layer)),
                "answer": Out(ANSWER),
                "decay": In(1),
                "rise": In(1),
                "kernel": In(index_bits(layer.kernels)),
                "copy": Out(adaptation_port(layer)),
                "change": Out(CHANGE),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        access, registers = self.access, self.registers
        store, fetch = memory(m, "adaptation", ADAPTATION_BITS, self.kernels)
        decaying, rising, reading = Signal(), Signal(), Signal()
        kernel = Signal.like(self.kernel)
        m.d.sync += [rising.eq(self.rise), reading.eq(access.adaptation & ~access.write)]
        with m.If(decaying):
            m.d.sync += [kernel.eq(kernel + 1), decaying.eq(kernel != self.kernels - 1)]
        with m.Else():
            m.d.sync += decaying.eq(self.decay)
            m.d.sync += kernel.eq(Mux(self.decay, 0, Mux(self.rise, self.kernel, access.column)))

        index, learns, is_rising = Staged(kernel), flag(decaying | rising), Staged(rising)
        old = pipe.look_up("old", fetch, index)
        loss = pipe.multiply(
            "loss", pipe.wire(lambda a: a[DECAY_BITS:], old), registers.adaptation_decay
        )
        # One adder serves both: it adds the loss's complement and a carry.
        moved = pipe.step(
            "moved",
            lambda up, a, lost: a + Mux(up, registers.adaptation_rise, ~lost) + ~up,
            is_rising,
            old,
            loss,
        )
        stage, shape = moved.stage, unsigned(ADAPTATION_BITS)
        overflows = moved.value[ADAPTATION_BITS] & pipe.at(is_rising, stage)
        new = saturated(Cat(moved.value[:ADAPTATION_BITS], overflows), shape)
        # The host writes only between samples, and so never while the pipeline does.
        is_learnt = pipe.at(learns, stage)
        m.d.comb += drive(
            store,
            en=is_learnt | access.adaptation & access.write,
            addr=Mux(is_learnt, pipe.at(index, stage), access.column),
            data=Mux(is_learnt, new, access.data),
        )
        top_bits = store.data[-len(self.copy.value) :]
        m.d.sync += drive(self.copy, valid=store.en, kernel=store.addr, value=top_bits)
        m.d.comb += [
            *drive(self.answer, valid=pipe.at(flag(reading), old.stage), data=old.value),
            self.busy.eq(pipe.busy(learns, stage)),
        ]
        m.submodules.probe = probe = Pipeline()
        is_changed = is_learnt & (new != probe.at(old, stage))
        m.d.comb += drive(self.change, valid=is_changed, column=store.addr, value=new)
        return m
