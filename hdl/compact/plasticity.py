"""The microprogram's part of the model's `random`, `rule` and `synapse`."""

from collections.abc import Callable
from itertools import accumulate
from types import SimpleNamespace

from trispike.hdl.compact.assembler import Array, Assembler, Expression, Op, Operand, Variable
from trispike.hdl.compact.layout import array_words
from trispike.hdl.compact.processor import Output
from trispike.model.network.random import ROUNDS
from trispike.model.plan.memory_map import memory_map
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import (
    BURST_BITS,
    DELTA_FRACTION_BITS,
    NUDGE_FRACTION_BITS,
    SPREAD_BITS,
    Structure,
    SynapseShape,
)


class Plasticity:
    """Routines take their arguments from the variables here, and leave their results in them."""

    def __init__(self, code: Assembler, structure: Structure) -> None:
        self.code, self.structure = code, structure
        sizes = array_words(structure)
        bases = zip(sizes, accumulate(sizes.values(), initial=0), strict=False)
        self.arrays = SimpleNamespace(**{name: Array(code, base) for name, base in bases})
        self.layer, self.neurons = structure.first, structure.forceable
        names = [register.name for register in memory_map(structure)["registers"].registers]
        self.registers = SimpleNamespace(
            **dict(zip(names, code.variables(len(names)), strict=True))
        )
        self.sample, self.step, self.purpose, self.source, self.target = code.variables(5)
        self.random, self.state, self.nudge = code.variables(3)
        self._scratch = code.variables(7)
        self._keys = code.variables(2)
        self.draw = code.routine(self._draw)
        if self.neurons:
            self._decay = code.routine(self._decay_body)

    def set_keys(self) -> None:
        """After `sample` or the registers have changed."""
        for key, value in zip(self._keys, (self.registers.seed, self.sample), strict=True):
            key.set(value >> 16)

    def probe(self, signal: Probe, place: Operand, value: Operand) -> None:
        self.code.emit(Op.OUTPUT, self.step, place, Output.PROBE_PLACE)
        self.code.emit(Op.OUTPUT, signal.value, value, Output.PROBE)

    def _draw(self) -> None:
        seed_high, sample_high = self._keys
        self.random.set((self.source << 16) + self.target)
        step_key = (self.purpose << 8) + (self.step >> 16)
        keys = (self.registers.seed, seed_high, self.step, step_key, sample_high, self.sample)
        for key in (*keys, *range(len(keys), ROUNDS)):
            self.random.set(Expression(Op.MIX, self.random, key))

    def _decay_body(self) -> None:
        value, table, elapsed, *_ = self._scratch
        shape = self.layer.rule
        elapsed.set(self.step - elapsed)
        elapsed.lower_to(shape.table_steps - 1)
        # Twice the value and one bit less of shift leave the half to round by.
        table.set(Expression(Op.LOAD, table, elapsed) << 1)
        self.code.scale(value, value, table, shape.fraction_bits)
        value.set(value + 1 >> 1)

    def _decayed(self, side: str, speed: str, index: Variable) -> Variable:
        value, table, last, *_ = self._scratch
        value.set(getattr(self.arrays, f"{side}_{speed}_trace")[index])
        table.set(getattr(self.arrays, f"{side}_{speed}").base)
        last.set(getattr(self.arrays, f"{side}_last")[index])
        self._decay()
        return value

    def ask_rule(self, on_post: bool) -> None:
        """Sets `nudge` for the synapse from `source` to `target`."""
        code, shape, registers = self.code, self.layer.rule, self.registers
        sides = [("pre", self.source), ("post", self.target)]
        (own, own_index), (other, other_index) = sides[::-1] if on_post else sides
        sign = "plus" if on_post else "minus"
        a2 = getattr(registers, f"a2_{sign}")
        if shape.interval_bits:
            self._look_up(on_post, own, own_index, other, other_index)
            code.scale(self.nudge, self.nudge, a2, shape.fraction_bits, signed=True)
            return
        self.nudge.set(self._decayed(other, "fast", other_index))
        with code.when(self.nudge.differs()):
            gain = self._decayed(own, "slow", own_index)
            code.scale(gain, gain, getattr(registers, f"a3_{sign}"), shape.fraction_bits)
            gain.add(a2)
            code.scale(self.nudge, self.nudge, gain, shape.fraction_bits)
            if not on_post:
                self.nudge.set(-self.nudge)

    def _look_up(
        self, on_post: bool, own: str, own_index: Variable, other: str, other_index: Variable
    ) -> None:
        code, shape, arrays = self.code, self.layer.rule, self.arrays
        first, second, last, *_ = self._scratch
        far, sign = (1 << shape.interval_bits) - 1, 1 << shape.fraction_bits + 1
        last.set(getattr(arrays, f"{other}_last")[other_index])
        second.set(self.step - last)
        first.set(last - getattr(arrays, f"{own}_last")[own_index])
        for interval, side, index in ((first, own, own_index), (second, other, other_index)):
            interval.lower_to(far)
            with code.when(getattr(arrays, f"{side}_fast_trace")[index].equals(0)):
                interval.set(far)
        with code.when(first < int(on_post)):
            first.set(far)
        place = (first + (on_post << shape.interval_bits) << shape.interval_bits) + second
        self.nudge.set((arrays.intervals[place] ^ sign) - sign)

    def record_spike(self, side: str, index: Variable) -> None:
        shape, trace = self.layer.rule, self._scratch[0]
        for speed in ("fast", "slow"):
            trace.set(1)
            if not shape.interval_bits:
                trace.set(0)
                with self.code.when(self.registers.nearest.equals(0)):
                    self._decayed(side, speed, index)
                trace.add(1 << shape.fraction_bits)
                trace.lower_to((1 << shape.trace_bits) - 1)
            getattr(self.arrays, f"{side}_{speed}_trace")[index] = trace
        getattr(self.arrays, f"{side}_last")[index] = self.step

    def weight_of(self, shape: SynapseShape, state: Expression) -> Expression:
        bits = shape.weight_bits
        level = state.low(bits) + (state >> bits) >> 1 if shape.channels == 2 else state
        return level - (shape.signed << bits - 1)

    def updater(self, shape: SynapseShape, prefix: str) -> Callable[[], None]:
        """A routine that moves `state` by `nudge`. `prefix` is the layer's, in the map."""

        def body() -> None:
            self.draw()
            self.nudge.lower_to((1 << shape.amplitude_bits) - 1)
            self.nudge.raise_to(-(1 << shape.amplitude_bits))
            if shape.channels:
                self._pulse(shape, prefix)
                return
            dither = self.random.low(NUDGE_FRACTION_BITS)
            self.state.set((self.state << NUDGE_FRACTION_BITS) + self.nudge + dither)
            self.state.raise_to(0)
            self.state.set(self.state >> NUDGE_FRACTION_BITS)
            self.state.lower_to((1 << shape.weight_bits) - 1)

        return self.code.routine(body)

    def _pulse(self, shape: SynapseShape, prefix: str) -> None:
        def register(name: str) -> Variable:
            return getattr(self.registers, prefix + name)

        code, state, random = self.code, self.state, self.random
        deltas = getattr(self.arrays, f"{prefix}deltas")
        bursts, up, level, delta, factor, rising, falling = self._scratch
        bits, top = shape.weight_bits, (1 << shape.weight_bits) - 1
        with code.when(self.nudge > 0):
            up.set(1 << BURST_BITS)
            bursts.set(self.nudge)
        with code.otherwise():
            up.set(0)
            bursts.set(-self.nudge)
            bursts.lower_to((1 << shape.amplitude_bits) - 1)
        # Both factors are doubled, for `scale` needs a shift of two bits at least.
        bursts.set(bursts << 1)
        code.scale(bursts, bursts, register("bursts_per_range") << 1, bits + 2)
        bursts.set(bursts + random.low(NUDGE_FRACTION_BITS) >> NUDGE_FRACTION_BITS)
        bursts.lower_to((1 << BURST_BITS) - 1)
        level.set(state.low(bits))
        if shape.channels == 2:
            rising.set(level)
            falling.set(state >> bits)
            with code.when(up.equals(0)):
                level.set(falling)

        uniform = (random >> 16 + DELTA_FRACTION_BITS << 1) + (1 - (1 << SPREAD_BITS))
        factor.set(uniform * register("cycle_spread") + (1 << 2 * SPREAD_BITS))
        delta.set(deltas[(up + bursts << bits) + level])
        code.scale(delta, delta, factor, 2 * SPREAD_BITS)
        delta.set(delta + (random >> 16).low(DELTA_FRACTION_BITS) >> DELTA_FRACTION_BITS)
        with code.when(up.differs()):
            rising.set(level + delta)
            rising.lower_to(top)
            state.set(rising)
        with code.otherwise():
            falling.set(level - delta)
            falling.raise_to(0)
            state.set(falling)
        if shape.channels == 2:
            runs_out = ((rising - top) * falling).equals(0)
            with code.when(register("refresh").differs(), bursts.differs(), runs_out):
                falling.add(rising)
                rising.set(falling - top)
                rising.raise_to(0)
                falling.lower_to(top)
            state.set((falling << bits) + rising)
