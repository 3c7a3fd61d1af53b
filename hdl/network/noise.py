"""The read noise of `model.network.noise`: one draw for each neuron's sum of weights."""

from typing import Any

from amaranth import Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import fitted
from trispike.hdl.lib.pipeline import Pipeline, Staged
from trispike.hdl.lib.ports import Unit, bundle
from trispike.hdl.network.ports import access_port, loaded_table, registers_port
from trispike.hdl.network.random import WORD_STAGE, own_random_word, purpose_in
from trispike.hdl.target import Lanes
from trispike.model.network.random import Purpose
from trispike.model.plan.structure import (
    BELL_MIDDLE,
    NOISE_FRACTION_BITS,
    NOISE_READS_BITS,
    SAMPLE_BITS,
    LayerShape,
)

NOISE_LATENCY = WORD_STAGE + 5  # from a visit to unit 0's noise


def noise_shape(layer: LayerShape) -> Shape:
    return signed(layer.synapse.most_noise(layer.most_reads).bit_length() + 1)


class ReadNoise(Unit):
    """Draws the read noise of each neuron's sum of weights.

    registers:  the cells' seed
    access:     the host's writes to the table of the noise's sizes
    work:       what the lanes do: each `add` reads a weight, and a `commit` ends a row's sums
    visit:      the position and the first kernel of the neurons whose sums are due
    number:     the sample's number, which holds throughout an update, as the `step` does
    noises:     one for each unit. That of unit u comes `NOISE_LATENCY` + u cycles after the visit
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        visit = bundle(position=range(layer.connection.positions), kernel=range(layer.kernels))
        super().__init__(
            {
                "registers": In(registers_port(layer, ("cell_seed",))),
                "access": In(access_port(layer)),
                "work": In(bundle(add=1, commit=1)),
                "visit": In(visit),
                "number": In(SAMPLE_BITS),
                "step": In(layer.step_bits),
                "noises": Out(data.ArrayLayout(noise_shape(layer), lanes.units)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        size = self._size(m, pipe, self._count_readings(m))
        purpose = purpose_in(self.layer, Purpose.NOISE)
        key = self.registers.cell_seed, self.number, purpose, self.step
        position, first_kernel = Staged(self.visit.position), Staged(self.visit.kernel)
        for unit in range(self.lanes.units):
            kernel = Staged(pipe.at(first_kernel, unit) + unit, unit)
            word = own_random_word(m, pipe, f"dice{unit}", key, position, kernel)
            # The sum of a random word's four bytes is bell-shaped.
            low = pipe.step("low_bytes", lambda w: w[:8] + w[8:16], word)
            high = pipe.step("high_bytes", lambda w: w[16:24] + w[24:], word)
            bell = pipe.step("bell", lambda a, b: a + b - BELL_MIDDLE, low, high)
            noise = pipe.step("noise", self._rounded, pipe.multiply("scaled", bell, size))
            m.d.comb += self.noises[unit].eq(pipe.at(noise, NOISE_LATENCY + unit))
        return m

    def _count_readings(self, m: Module) -> Staged:
        """How many weights went into the sums of the row that is being visited.

        One register is enough, since a row's visits all come between its commit and the next.
        """
        counted, readings = (Signal(range(self.layer.most_reads + 1)) for _ in range(2))
        with m.If(self.work.commit):
            m.d.sync += [readings.eq(counted + self.work.add), counted.eq(0)]
        with m.Else():
            m.d.sync += counted.eq(counted + self.work.add)
        return Staged(readings, 1)

    def _size(self, m: Module, pipe: Pipeline, readings: Staged) -> Staged:
        """The noise's deviation after so many readings.

        Four times the readings have twice the deviation, so a short table serves any count.
        """
        most_doublings = self.layer.synapse.noise_doublings(self.layer.most_reads)

        def doublings_of(count: Value) -> Value:
            doublings = Value.cast(0)
            for each in range(most_doublings):
                doublings = Mux(count[NOISE_READS_BITS + 2 * each :].any(), each + 1, doublings)
            return doublings

        readings = pipe.delayed(readings, WORD_STAGE - 3)  # it is narrower than the size
        doublings = pipe.step("doublings", doublings_of, readings)
        place = pipe.step("place", lambda count, d: count >> (2 * d), readings, doublings)
        size = pipe.look_up("size", loaded_table(m, self.layer, self.access, "noises"), place)
        return pipe.step(
            "size",
            lambda count, s, d: Mux(count.any(), s << d, 0)[: len(s) + most_doublings],
            readings,
            size,
            doublings,
        )

    def _rounded(self, scaled: Value) -> Value:
        half = 1 << (NOISE_FRACTION_BITS - 1)
        rounded = (scaled + half).shift_right(NOISE_FRACTION_BITS)
        return fitted(rounded, noise_shape(self.layer))
