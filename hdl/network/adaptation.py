"""Each kernel's threshold adaptation at full precision. The neuron units keep its top bits."""

import math
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, unsigned
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pace, Pipeline, Staged, flag
from trispike.hdl.lib.ports import ANSWER, Unit, drive, flow
from trispike.hdl.network.ports import CHANGE, access_port, registers_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import ADAPTATION_BITS, DECAY_BITS, LayerShape, index_bits


def adaptation_banks(lanes: Lanes) -> int:
    """The count of banks, which decay at the same time. Kernel k is in bank k % this count.

    It divides the count of units, so that all of a unit's kernels are in one bank.
    """
    return math.gcd(lanes.learners, lanes.units)


def adaptation_port(layer: LayerShape) -> wiring.Signature:
    return flow(kernel=index_bits(layer.kernels), value=layer.neuron.threshold_bits)


class Adaptation(Unit):
    """One bank of the kernels' threshold adaptations. It ignores the kernels of the other banks.

    decay:      a pulse that makes every adaptation in the bank decay once
    rise:       a pulse that raises the adaptation of `kernel`
    copy:       the top bits of each value that is written, for the neuron units
    registers:  by how much an adaptation rises and decays
    access:     the host's reads and writes between samples; a read gives an `answer`
    change:     each new value, for the probe
    busy:       a decay or a rise is under way
    """

    def __init__(
        self, layer: LayerShape, bank: int = 0, banks: int = 1, is_folded: bool = False
    ) -> None:
        self.is_folded = is_folded
        self.bank = Const(bank, range(banks))
        self.count = len(range(bank, layer.kernels, banks))
        super().__init__(
            {
                "registers": In(registers_port(layer, ("adaptation_rise", "adaptation_decay"))),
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
        m.submodules.pipe = pipe = Pipeline(self.is_folded)
        access, registers = self.access, self.registers
        store, fetch = memory(m, "adaptation", ADAPTATION_BITS, self.count)
        decaying, rising, reading = Signal(), Signal(), Signal()
        place = Signal(range(self.count))
        bank_bits = len(self.bank)
        is_accessed = access.adaptation & (access.column[:bank_bits] == self.bank)
        hosts_place = access.column[bank_bits:]
        pace = Pace(m, pipe, decaying | rising)
        is_ours = self.kernel[:bank_bits] == self.bank
        m.d.sync += rising.eq((self.rise & is_ours) | (rising & ~pace.advances))
        m.d.sync += reading.eq(is_accessed & ~access.write)
        with m.If(decaying & pace.advances):
            m.d.sync += [place.eq(place + 1), decaying.eq(place != self.count - 1)]
        with m.Elif(~decaying & ~rising):
            chosen = Mux(self.rise, self.kernel[bank_bits:], hosts_place)
            m.d.sync += [decaying.eq(self.decay), place.eq(Mux(self.decay, 0, chosen))]

        index, learns, is_rising = Staged(place), pace.job, Staged(rising)
        old = pipe.look_up("old", fetch, index)
        loss = pipe.multiply(
            "loss", pipe.wire(lambda a: a[DECAY_BITS:], old), registers.adaptation_decay
        )
        # One adder serves the rise and the decay: to subtract, it adds the complement and a carry.
        moved = pipe.step(
            "moved",
            lambda up, a, lost: a + Mux(up, registers.adaptation_rise, ~lost) + ~up,
            is_rising,
            old,
            loss,
        )
        stage, shape = moved.stage, unsigned(ADAPTATION_BITS)
        pace.leaves_at(stage)
        overflows = moved.value[ADAPTATION_BITS] & pipe.at(is_rising, stage)
        new = saturated(Cat(moved.value[:ADAPTATION_BITS], overflows), shape)
        # The host writes only between samples, and so never while the pipeline does.
        is_learnt = pipe.at(learns, stage)
        m.d.comb += drive(
            store,
            en=is_learnt | (is_accessed & access.write),
            addr=Mux(is_learnt, pipe.at(index, stage), hosts_place),
            data=Mux(is_learnt, new, access.data),
        )
        kernel = Cat(self.bank, store.addr)
        top_bits = store.data[-len(self.copy.value) :]
        m.d["comb" if self.is_folded else "sync"] += drive(
            self.copy, valid=store.en, kernel=kernel, value=top_bits
        )
        m.d.comb += [
            *drive(self.answer, valid=pipe.at(flag(reading), old.stage), data=old.value),
            self.busy.eq(decaying | pipe.busy(learns, stage)),
        ]
        m.submodules.probe = probe = Pipeline()
        is_changed = is_learnt & (new != probe.at(old, stage))
        m.d.comb += drive(self.change, valid=is_changed, column=kernel, value=new)
        return m
