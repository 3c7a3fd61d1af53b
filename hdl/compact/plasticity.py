"""The microprogram's part of the model's `random`, `rule` and `synapse`."""

from collections.abc import Callable
from itertools import accumulate
from types import SimpleNamespace
from typing import NamedTuple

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

HALF_BITS = 16  # the random numbers' cipher works on halves of a word


class Side(NamedTuple):
    """One end of a synapse: "pre" with its input, or "post" with its neuron."""

    name: str
    number: Variable


class Plasticity:
    """Assembles the random numbers, the rule and the synapses' updates.

    Routines take their arguments from these variables, and leave their results in them:

    sample, step, purpose:  the place of a random number, together with the synapse
    source, neuron:         the synapse in hand
    random:                 the word that `draw` gave last
    state, nudge:           the synapse's state, and the change that is asked of it

    `arrays` has the arrays of `layout`, and `registers` a variable for each of the network's
    registers in the memory map.
    """

    def __init__(self, code: Assembler, structure: Structure) -> None:
        self.code, self.structure = code, structure
        sizes = array_words(structure)
        bases = zip(sizes, accumulate(sizes.values(), initial=0), strict=False)
        self.arrays = SimpleNamespace(**{name: Array(code, base) for name, base in bases})
        self.layer, self.neuron_count = structure.first, structure.forceable
        names = [register.name for register in memory_map(structure)["registers"].registers]
        self.registers = SimpleNamespace(**{name: code.variable() for name in names})
        self.sample, self.step, self.purpose, self.source, self.neuron = code.variables(5)
        self.random, self.state, self.nudge = code.variables(3)
        self._scratch = code.variables(7)  # any routine here may overwrite these
        self._keys = code.variables(2)  # the high halves of the seed and of the sample's number
        self.draw = code.routine(self._draw)
        if self.neuron_count:
            self._decay = code.routine(self._decay_body)

    def set_keys(self) -> None:
        """Comes after `sample` or the registers have changed, and before the next `draw`."""
        for key, value in zip(self._keys, (self.registers.seed, self.sample), strict=True):
            key.set(value >> HALF_BITS)

    def probe(self, signal: Probe, place: Operand, value: Operand) -> None:
        self.code.emit(Op.OUTPUT, self.step, place, Output.PROBE_PLACE)
        self.code.emit(Op.OUTPUT, signal.value, value, Output.PROBE)

    def _draw(self) -> None:
        """Sets `random` to the model's `random_word`."""
        seed_high, sample_high = self._keys
        self.random.set((self.source << HALF_BITS) + self.neuron)
        step_key = (self.purpose << 8) + (self.step >> HALF_BITS)
        keys = (self.registers.seed, seed_high, self.step, step_key, sample_high, self.sample)
        for key in (*keys, *range(len(keys), ROUNDS)):
            self.random.set(Expression(Op.MIX, self.random, key))

    def _decay_body(self) -> None:
        """Decays a trace, given the address of its table and the step of its last spike."""
        value, table, elapsed, *_ = self._scratch
        shape = self.layer.rule
        elapsed.set(self.step - elapsed)
        elapsed.lower_to(shape.table_steps - 1)
        # Twice the value and one bit less of shift leave the half to round by.
        table.set(Expression(Op.LOAD, table, elapsed) << 1)
        self.code.scale(value, value, table, shape.fraction_bits)
        value.set((value + 1) >> 1)

    def _traces(self, side: Side, speed: str) -> Array:
        traces: Array = getattr(self.arrays, f"{side.name}_{speed}_trace")
        return traces

    def _last_spikes(self, side: Side) -> Array:
        steps: Array = getattr(self.arrays, f"{side.name}_last")
        return steps

    def _decayed(self, side: Side, speed: str) -> Variable:
        """The side's "fast" or "slow" trace in this step, in the first scratch variable."""
        value, table, last, *_ = self._scratch
        value.set(self._traces(side, speed)[side.number])
        table.set(getattr(self.arrays, f"{side.name}_{speed}").base)
        last.set(self._last_spikes(side)[side.number])
        self._decay()
        return value

    def ask_rule(self, on_post: bool) -> None:
        """Sets `nudge` for the synapse in hand, at its neuron's spike or else at its input's."""
        code, shape, registers = self.code, self.layer.rule, self.registers
        pre = Side("pre", self.source)
        post = Side("post", self.neuron)
        own, other = (post, pre) if on_post else (pre, post)
        sign = "plus" if on_post else "minus"
        a2 = getattr(registers, f"a2_{sign}")
        if shape.interval_bits:
            self._look_up(on_post, own, other)
            code.scale(self.nudge, self.nudge, a2, shape.fraction_bits, signed=True)
            return
        self.nudge.set(self._decayed(other, "fast"))
        with code.when(self.nudge.is_nonzero()):
            gain = self._decayed(own, "slow")
            code.scale(gain, gain, getattr(registers, f"a3_{sign}"), shape.fraction_bits)
            gain.add(a2)
            code.scale(self.nudge, self.nudge, gain, shape.fraction_bits)
            if not on_post:
                self.nudge.set(-self.nudge)

    def _look_up(self, on_post: bool, own: Side, other: Side) -> None:
        """Sets `nudge` to a device's table item for the last two intervals between spikes."""
        code, shape = self.code, self.layer.rule
        first, second, last, *_ = self._scratch
        longest = (1 << shape.interval_bits) - 1  # it also stands for a spike that never came
        last.set(self._last_spikes(other)[other.number])
        second.set(self.step - last)
        first.set(last - self._last_spikes(own)[own.number])
        for interval, side in ((first, own), (second, other)):
            interval.lower_to(longest)
            with code.when(self._traces(side, "fast")[side.number].equals(0)):
                interval.set(longest)
        # Within one step, an input's spike counts as coming before a neuron's.
        with code.when(first < (1 if on_post else 0)):
            first.set(longest)
        first_row = 1 << shape.interval_bits if on_post else 0
        place = ((first + first_row) << shape.interval_bits) + second
        sign_bit = 1 << (shape.fraction_bits + 1)
        self.nudge.set((self.arrays.intervals[place] ^ sign_bit) - sign_bit)

    def record_spike(self, side: Side) -> None:
        """Raises the side's traces. With a device's table they only say that it has spiked."""
        shape = self.layer.rule
        trace = self._scratch[0]
        for speed in ("fast", "slow"):
            trace.set(1)
            if not shape.interval_bits:
                trace.set(0)
                with self.code.when(self.registers.nearest.equals(0)):
                    self._decayed(side, speed)  # into `trace`
                trace.add(1 << shape.fraction_bits)
                trace.lower_to((1 << shape.trace_bits) - 1)
            self._traces(side, speed)[side.number] = trace
        self._last_spikes(side)[side.number] = self.step

    def weight_of(self, shape: SynapseShape, state: Expression) -> Expression:
        bits = shape.weight_bits
        level = state
        if shape.channels == 2:  # the mean of the two channels' levels
            level = (state.low(bits) + (state >> bits)) >> 1
        zero_level = 1 << (bits - 1) if shape.signed else 0
        return level - zero_level

    def updater(self, shape: SynapseShape, prefix: str) -> Callable[[], None]:
        """A routine that moves `state` by `nudge`. The layer's names in the map have `prefix`."""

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
        """Moves a device's `state` by as many bursts of pulses as `nudge` asks for."""

        def register(name: str) -> Variable:
            return getattr(self.registers, prefix + name)

        code, state, random = self.code, self.state, self.random
        deltas = getattr(self.arrays, f"{prefix}deltas")
        bursts, up, level, delta, factor, rising, falling = self._scratch
        bits = shape.weight_bits
        top = (1 << shape.weight_bits) - 1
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
        bursts.set((bursts + random.low(NUDGE_FRACTION_BITS)) >> NUDGE_FRACTION_BITS)
        bursts.lower_to((1 << BURST_BITS) - 1)
        level.set(state.low(bits))
        if shape.channels == 2:
            rising.set(level)
            falling.set(state >> bits)
            with code.when(up.equals(0)):
                level.set(falling)

        # The high half of the random word has the step's dither, and above that its spread.
        dither = (random >> HALF_BITS).low(DELTA_FRACTION_BITS)
        spread_draw = random >> (HALF_BITS + DELTA_FRACTION_BITS)
        centred_draw = (spread_draw << 1) + (1 - (1 << SPREAD_BITS))
        factor_bits = 2 * SPREAD_BITS
        factor.set(centred_draw * register("cycle_spread") + (1 << factor_bits))
        row = up + bursts  # of the table [up, bursts, level]
        delta.set(deltas[(row << bits) + level])
        code.scale(delta, delta, factor, factor_bits)
        delta.set((delta + dither) >> DELTA_FRACTION_BITS)
        with code.when(up.is_nonzero()):
            rising.set(level + delta)
            rising.lower_to(top)
            state.set(rising)
        with code.otherwise():
            falling.set(level - delta)
            falling.raise_to(0)
            state.set(falling)
        if shape.channels == 2:
            # One of the channels is at the end of its range.
            runs_out = ((rising - top) * falling).equals(0)
            with code.when(register("refresh").is_nonzero(), bursts.is_nonzero(), runs_out):
                falling.add(rising)
                rising.set(falling - top)
                rising.raise_to(0)
                falling.lower_to(top)
            state.set((falling << bits) + rising)
