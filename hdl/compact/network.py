"""The microprogram's part of the model's `encoder`, `layer` and `readout`."""

from collections.abc import Callable

from trispike.hdl.compact.assembler import Assembler, Expression, Op, Variable
from trispike.hdl.compact.layout import PER_NEURON
from trispike.hdl.compact.plasticity import Plasticity, Side
from trispike.hdl.compact.processor import PROBE_ROW_SHIFT, Output
from trispike.model.network.encoder import CERTAIN, SCALE_SHIFT
from trispike.model.network.random import Purpose
from trispike.model.network.samples import Learn
from trispike.model.plan.protocol import (
    IMAGE_FLAG,
    NO_CLASS,
    QUIET_FLAG,
    SCORES_FLAG,
    VALUE_BITS,
    Fault,
    Probe,
    Token,
)
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CHANCE_BITS,
    DECAY_BITS,
    NUDGE_FRACTION_BITS,
    PIXEL_BITS,
    SLOPE_FRACTION_BITS,
    Structure,
)

SIGN = 1 << (WORD_BITS - 1)
RATE_BITS = 24  # the width of `spikes_per_step`


class NetworkProgram(Plasticity):
    """Assembles what a sample does: `begin`, `run_step` for each step, and `finish`."""

    def __init__(self, code: Assembler, structure: Structure) -> None:
        super().__init__(code, structure)
        self.flags, self.label, self.learning, self.faults, self.predicted = code.variables(5)
        # The lengths of the lists `lit`, `spiking`, `forced` and `fired`.
        self.lit_count, self.spiking_count, self.forced_count, self.fired_count = code.variables(4)
        self.brightness = code.variable()  # the sum of the image's grey levels
        self._previous_step, self._spike_count = code.variables(2)
        # Registers are few, so the methods share these and give them names of their own.
        self._outer, self._inner, self._value, self._other, self._excess = code.variables(5)
        self._threshold, self._adapts = code.variables(2)
        if self.neuron_count:
            self._update = self.updater(self.layer.synapse, "")
            self._apply = code.routine(self._apply_body)
            self._fire = code.routine(self._fire_body)
        self.run_step = code.routine(self._step_body if self.neuron_count else self._count_inputs)

    def report(self, token: Token, value: Expression) -> None:
        self.code.emit(Op.OUTPUT, value + token.of(), 0, Output.RESULT)

    def _synapse_place(self) -> Expression:
        """The synapse in hand, as the probe names it."""
        return (self.source << PROBE_ROW_SHIFT) + self.neuron

    def _state_address(self) -> Expression:
        return self.source * self.neuron_count + self.neuron

    def _load_state(self) -> None:
        self.state.set(Expression(Op.LOAD_STATE, self.source * self.neuron_count, self.neuron))

    def begin(self) -> None:
        """After BEGIN: loads the registers, clears the last sample, and decays the adaptation."""
        code, arrays, index, loss = self.code, self.arrays, self._outer, self._value
        for place, register in enumerate(vars(self.registers).values()):
            register.set(arrays.registers[place])
        self.set_keys()
        lengths = (self.lit_count, self.spiking_count, self.forced_count, self.fired_count)
        totals = (self.step, self.brightness, self._previous_step, self._spike_count)
        for variable in (*lengths, *totals):
            variable.set(0)
        all_per_neuron = getattr(arrays, PER_NEURON[0])  # the others follow it in memory
        with code.for_range(index, len(PER_NEURON) * self.structure.features):
            all_per_neuron[index] = 0
        self.learning.set(self.flags & Learn.STDP.value)
        if not self.neuron_count:
            return
        self._threshold.set(self.registers.inference_threshold)
        self._adapts.set(self.registers.adapt_in_inference)
        with code.when(self.learning.is_nonzero()):
            self._threshold.set(self.registers.learning_threshold)
            self._adapts.set(1)
            with code.for_range(index, 3 * self.structure.inputs):
                arrays.pre_last[index] = 0  # and the two traces behind it
            with code.for_range(index, self.neuron_count):
                decay = self.registers.adaptation_decay
                loss.set((arrays.adaptation[index] >> DECAY_BITS) * decay)
                self._set_adaptation(index, arrays.adaptation[index] - loss)

    def _set_adaptation(self, neuron: Expression, adaptation: Expression) -> None:
        self._value.set(adaptation)
        with self.code.when(self._value.differs(self.arrays.adaptation[neuron])):
            self.arrays.adaptation[neuron] = self._value
            self.probe(Probe.ADAPTATION, neuron, self._value)

    def finish(self) -> None:
        """After END: the remaining steps, and the read-out."""
        with self.code.when((self.flags & IMAGE_FLAG).is_nonzero()):
            self._encode()
        with self.code.otherwise():
            self.run_step()
        self._read_out()

    def _image_scale(self) -> Variable:
        """The spikes asked for in a step over the image's brightness, by long division."""
        code, registers = self.code, self.registers
        index, dividend, remainder = self._outer, self._value, self._other
        scale = code.variable()
        scale.set(0)
        remainder.set(0)
        dividend.set(registers.spikes_per_step << (WORD_BITS - RATE_BITS))
        with code.for_range(index, RATE_BITS + SCALE_SHIFT):
            remainder.set((remainder << 1) + (dividend >> (WORD_BITS - 1)))
            dividend.add(dividend)
            scale.add(scale)
            with code.when(remainder >= self.brightness):
                remainder.set(remainder - self.brightness)
                scale.add(1)
            scale.lower_to(registers.max_scale)
        return scale

    def _encode(self) -> None:
        """Draws the spikes of each of an image's steps, and runs that step."""
        code, registers = self.code, self.registers
        index, chance = self._outer, self._value
        scale = self._image_scale()
        with code.for_range(self.step, registers.steps):
            self.purpose.set(Purpose.ENCODE.value)
            self.neuron.set(0)
            with code.for_range(index, self.lit_count):
                self.source.set(self.arrays.lit[index])
                grey_level = self.source.low(PIXEL_BITS)
                chance.set((grey_level * scale) >> PIXEL_BITS)
                self.source.set(self.source >> PIXEL_BITS)
                with code.when(registers.poisson.is_nonzero()):
                    self.draw()
                with code.otherwise():
                    self.random.set(self.step * chance + CERTAIN // 2)
                with code.when(self.random.low(CHANCE_BITS) + chance >= CERTAIN):
                    self.arrays.spiking[self.spiking_count] = self.source
                    self.spiking_count.add(1)
            self.run_step()

    def _step_body(self) -> None:
        code = self.code
        position = self.code.variable()
        with code.when((self.spiking_count + self.forced_count).is_nonzero()):
            self._integrate()
            with code.when(self.learning.is_nonzero()):
                self._depress()
            if self.layer.neuron.winner_takes_all:
                self._fire_forced_or_winner(position)
            else:
                self._fire_each(position)
            self.spiking_count.set(0)
            self.forced_count.set(0)

    def _count_inputs(self) -> None:
        """A step of a network that is only a read-out: its inputs are its features."""
        with self.code.for_range(self._outer, self.spiking_count):
            self.neuron.set(self.arrays.spiking[self._outer])
            self._count_spike(self.neuron)
        self.spiking_count.set(0)

    def _count_spike(self, feature: Expression) -> None:
        """Counts a spike for the read-out, and lists the feature at its first."""
        code, arrays = self.code, self.arrays
        with code.when(arrays.counts[feature].equals(0)):
            arrays.fired[self.fired_count] = feature
            self.fired_count.add(1)
        arrays.counts[feature] = arrays.counts[feature] + 1
        self._spike_count.add(1)
        # Beyond this a score might not fit a word.
        with code.when(
            self._spike_count.equals(SIGN >> self.structure.readout.synapse.weight_bits)
        ):
            self.raise_fault(Fault.TOO_MANY_SPIKES)

    def _integrate(self) -> None:
        """Leaks each neuron's potential, and adds the weights of this step's inputs."""
        code, arrays = self.code, self.arrays
        shape, neuron, index, potential = self.layer.neuron, self._outer, self._inner, self._value
        drive, leak = self._other, self._excess
        if shape.leak_steps:
            leak.set(self.step - self._previous_step)
            leak.lower_to(self.layer.neuron.leak_steps - 1)
            leak.set(arrays.leak[leak])
            self._previous_step.set(self.step)
        with code.for_range(neuron, self.neuron_count):
            drive.set(0)
            with code.for_range(index, self.spiking_count):
                row = arrays.spiking[index] * self.neuron_count
                self.state.set(Expression(Op.LOAD_STATE, row, neuron))
                drive.add(self.weight_of(self.layer.synapse, self.state))
            potential.set(arrays.potentials[neuron])
            if shape.leak_steps:
                code.scale(potential, potential, leak, DECAY_BITS, signed=True)
            potential.add(drive << shape.fraction_bits)
            potential.raise_to(-(1 << shape.threshold_bits))
            if shape.refractory_bits:
                with code.when(self.step < arrays.awake_at[neuron]):
                    potential.set(0)
            arrays.potentials[neuron] = potential

    def _depress(self) -> None:
        """Applies the rule to each synapse from a spiking input to a neuron that has fired."""
        self.purpose.set(Purpose.DEPRESS.value)
        with self.code.for_range(self._outer, self.spiking_count):
            self.source.set(self.arrays.spiking[self._outer])
            with self.code.for_range(self._inner, self.fired_count):
                self.neuron.set(self.arrays.fired[self._inner])
                self._load_state()
                self.ask_rule(on_post=False)
                self._apply()
            self.record_spike(Side("pre", self.source))

    def _fire_forced_or_winner(self, position: Variable) -> None:
        code, neuron, best = self.code, self._outer, self._inner
        with code.for_range(position, self.forced_count):
            self.neuron.set(self.arrays.forced[position])
            self._fire()
        with code.when(self.forced_count.equals(0)):
            best.set(0)
            with code.for_range(neuron, self.neuron_count):
                self._measure_excess(neuron)
                with code.when(self._excess > best):
                    best.set(self._excess)
                    self.neuron.set(neuron)
            with code.when(best > 0):
                self._fire()

    def _fire_each(self, position: Variable) -> None:
        code = self.code
        neuron = self.code.variable()
        position.set(0)
        with code.for_range(neuron, self.neuron_count):
            self._measure_excess(neuron)
            with code.when(
                position < self.forced_count, self.arrays.forced[position].equals(neuron)
            ):
                position.add(1)
                self._excess.set(1)
            with code.when(self._excess > 0):
                self.neuron.set(neuron)
                self._fire()

    def _measure_excess(self, neuron: Variable) -> None:
        """Sets `_excess` to how far the neuron's potential is above its threshold."""
        shift = ADAPTATION_BITS - self.layer.neuron.threshold_bits
        adaptation = (self.arrays.adaptation[neuron] >> shift) * self._adapts
        self._excess.set(self.arrays.potentials[neuron] - adaptation - self._threshold)

    def _fire_body(self) -> None:
        """All that follows from a spike of `neuron`."""
        code, arrays, shape, neuron = self.code, self.arrays, self.layer.neuron, self.neuron
        self.probe(Probe.SPIKE, 1, neuron)
        with code.when((self.flags & QUIET_FLAG).equals(0)):
            self.report(Token.STEP, self.step)
            self.report(Token.SPIKE, neuron)
        self._count_spike(neuron)
        arrays.potentials[neuron] = 0
        if shape.winner_takes_all:
            with code.for_range(self._outer, self.neuron_count):
                arrays.potentials[self._outer] = 0
        if shape.refractory_bits:
            arrays.awake_at[neuron] = self.step + self.registers.deaf_steps
        with code.when(self.learning.is_nonzero()):
            raised, rise = self._other, self.registers.adaptation_rise
            raised.set(arrays.adaptation[neuron] + rise)
            has_wrapped = (raised ^ SIGN) < (rise ^ SIGN)  # the flips make it an unsigned test
            with code.when(has_wrapped):
                raised.set(-1)  # all ones
            self._set_adaptation(neuron, raised)
            self._potentiate()

    def raise_fault(self, fault: Fault) -> None:
        # There is no OR, so the bit is cleared and then added.
        self.faults.set((self.faults & ~fault.value) + fault.value)

    def _measure_shrink(self) -> Variable:
        """Normalisation's share of each weight, from the sum of the neuron's squared weights."""
        code, structure, registers = self.code, self.structure, self.registers
        shrink, weight = self._other, self._value
        shrink.set(0)
        with code.for_range(self.source, structure.inputs):
            self._load_state()
            weight.set(self.weight_of(self.layer.synapse, self.state))
            shrink.add(weight * weight)
        excess_bits = self.layer.squares_bits - DECAY_BITS
        top_bits = shrink >> excess_bits if excess_bits > 0 else shrink << -excess_bits
        shrink.set(top_bits - registers.squares_target)
        shrink.raise_to(0)
        shrink.set((shrink * registers.shrink_slope) >> SLOPE_FRACTION_BITS)
        shrink.lower_to(registers.shrink_cap)
        return shrink

    def _potentiate(self) -> None:
        """Applies the rule, and normalisation, to every synapse of the neuron that has fired."""
        code, structure, weight = self.code, self.structure, self._value
        shrink = self._measure_shrink()
        self.purpose.set(Purpose.POTENTIATE.value)
        with code.for_range(self.source, structure.inputs):
            self._load_state()
            self.ask_rule(on_post=True)
            weight.set(self.weight_of(self.layer.synapse, self.state))
            code.scale(weight, weight, shrink, DECAY_BITS - NUDGE_FRACTION_BITS, signed=True)
            self.nudge.set(self.nudge - weight)
            self._apply()
        self.record_spike(Side("post", self.neuron))

    def _apply_body(self) -> None:
        """Moves the synapse in hand by `nudge`, and stores it if it has changed."""
        before = self._value
        with self.code.when(self.nudge.is_nonzero()):
            before.set(self.state)
            self._update()
            with self.code.when(self.state.differs(before)):
                self.code.emit(Op.STORE_STATE, self._state_address(), self.state)
                self.probe(Probe.WEIGHTS, self._synapse_place(), self.state)

    def _report_score(self, score: Expression) -> None:
        sign = 1 << (VALUE_BITS - 1)
        needs_two_tokens = ((score + sign) >> VALUE_BITS).is_nonzero()
        with self.code.when(needs_two_tokens):
            # Shifts are logical, so the sign is carried round this one.
            top = ((score ^ SIGN) >> VALUE_BITS) - (SIGN >> VALUE_BITS)
            self.report(Token.SCORE_TOP, top.low(VALUE_BITS))
        self.report(Token.SCORE, score.low(VALUE_BITS))

    def _read_out(self) -> None:
        update = self.updater(self.structure.readout.synapse, "readout_")
        rival = self._other
        self._score_classes(rival)
        self._teach_readout(rival, update)

    def _readout_place(self) -> Expression:
        return self.source * self.structure.classes + self.neuron

    def _score_classes(self, rival: Variable) -> None:
        """Sets the scores, `predicted`, and in `rival` the best class that is not the label."""
        code, arrays, structure = self.code, self.arrays, self.structure
        index, score, has_evidence = self._outer, self._value, self._excess
        place = self._readout_place()
        self.predicted.set(0)
        has_evidence.set(0)
        rival.set(-1)
        with code.for_range(self.neuron, structure.classes):
            score.set(0)
            with code.for_range(index, self.fired_count):
                self.source.set(arrays.fired[index])
                self.state.set(arrays.readout[place])
                weight = self.weight_of(structure.readout.synapse, self.state)
                score.add(weight * arrays.counts[self.source])
            arrays.scores[self.neuron] = score
            with code.when(score.is_nonzero()):
                has_evidence.set(1)
            with code.when((self.flags & SCORES_FLAG).is_nonzero()):
                self._report_score(score)
            with code.when(score > arrays.scores[self.predicted]):
                self.predicted.set(self.neuron)
            with code.when(self.neuron.differs(self.label)):
                with code.when(rival < 0):
                    rival.set(self.neuron)
                with code.when(score > arrays.scores[rival]):
                    rival.set(self.neuron)
        with code.when(has_evidence.equals(0)):
            self.predicted.set(NO_CLASS)

    def _teach_readout(self, rival: Variable, update: Callable[[], None]) -> None:
        """Raises the label's weights and lowers wrong classes', where the margin is not met."""
        code, arrays, structure = self.code, self.arrays, self.structure
        index, score, direction = self._outer, self._value, self._inner
        place = self._readout_place()
        margin = self.registers.readout_margin
        self.step.set(0)
        self.purpose.set(Purpose.READOUT.value)
        learns = (self.flags & Learn.READOUT.value).is_nonzero()
        with code.when(learns), code.for_range(self.neuron, structure.classes):
            direction.set(-1)
            with code.when(self.neuron.equals(self.label)):
                direction.set(1)
            with code.when(self.registers.readout_sigmoid_sign.is_nonzero()):
                score.set(arrays.scores[self.neuron] * direction)
            with code.otherwise():
                score.set(arrays.scores[self.label] - arrays.scores[rival])
                with code.when(direction < 0, self.neuron.differs(rival)):
                    score.set(margin)  # so that no other class learns
            with code.when(score < margin), code.for_range(index, self.fired_count):
                self.source.set(arrays.fired[index])
                # `scale` needs a shift of two bits at least, so the count is raised by as much.
                self.nudge.set(arrays.counts[self.source] << 2)
                code.scale(self.nudge, self.nudge, self.registers.readout_rate, 2)
                self.nudge.set(self.nudge * direction)
                self.state.set(arrays.readout[place])
                update()
                with code.when(self.state.differs(arrays.readout[place])):
                    arrays.readout[place] = self.state
                    self.probe(Probe.READOUT, self._synapse_place(), self.state)
