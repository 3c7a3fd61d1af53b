"""The microprogram's part of the model's `encoder`, `layer` and `readout`."""

from trispike.hdl.compact.assembler import Assembler, Expression, Op, Operand, Variable
from trispike.hdl.compact.layout import PER_NEURON
from trispike.hdl.compact.plasticity import Plasticity
from trispike.hdl.compact.processor import Output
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
from trispike.model.plan.structure import (
    ADAPTATION_BITS,
    CHANCE_BITS,
    DECAY_BITS,
    NUDGE_FRACTION_BITS,
    PIXEL_BITS,
    SLOPE_FRACTION_BITS,
    Structure,
)

SIGN = 1 << 31
RATE_BITS = 24  # of `spikes_per_step`


class NetworkProgram(Plasticity):
    def __init__(self, code: Assembler, structure: Structure) -> None:
        super().__init__(code, structure)
        self.flags, self.label, self.learning, self.faults, self.predicted = code.variables(5)
        # The lengths of the lists `lit`, `spiking`, `forced` and `fired`.
        self.lit, self.spiking, self.forced, self.fired = code.variables(4)
        self.brightness, self._previous_step, self._spikes = code.variables(3)
        self._outer, self._inner, self._value, self._other, self._margin = code.variables(5)
        self._threshold, self._adapts = code.variables(2)
        if self.neurons:
            self._update = self.updater(self.layer.synapse, "")
            self._apply = code.routine(self._apply_body)
            self._fire = code.routine(self._fire_body)
        self.run_step = code.routine(self._step_body if self.neurons else self._count_inputs)

    def report(self, token: Token, value: Expression) -> None:
        self.code.emit(Op.OUTPUT, value + token.of(), 0, Output.RESULT)

    def _state_address(self) -> Expression:
        return self.source * self.neurons + self.target

    def _load_state(self) -> None:
        self.state.set(Expression(Op.LOAD_STATE, self.source * self.neurons, self.target))

    def begin(self) -> None:
        code, arrays, index, value = self.code, self.arrays, self._outer, self._value
        for place, register in enumerate(vars(self.registers).values()):
            register.set(arrays.registers[place])
        self.set_keys()
        for variable in (self.lit, self.spiking, self.forced, self.fired, self.step):
            variable.set(0)
        for variable in (self.brightness, self._previous_step, self._spikes):
            variable.set(0)
        first = getattr(arrays, PER_NEURON[0])
        with code.count(index, len(PER_NEURON) * self.structure.features):
            first[index] = 0
        self.learning.set(self.flags & Learn.STDP.value)
        if not self.neurons:
            return
        self._threshold.set(self.registers.inference_threshold)
        self._adapts.set(self.registers.adapt_in_inference)
        with code.when(self.learning.differs()):
            self._threshold.set(self.registers.learning_threshold)
            self._adapts.set(1)
            with code.count(index, 3 * self.structure.inputs):
                arrays.pre_last[index] = 0  # and the two traces behind it
            with code.count(index, self.neurons):
                value.set(
                    (arrays.adaptation[index] >> DECAY_BITS) * self.registers.adaptation_decay
                )
                self._set_adaptation(index, arrays.adaptation[index] - value)

    def _set_adaptation(self, neuron: Expression, adaptation: Expression) -> None:
        self._value.set(adaptation)
        with self.code.when(self._value.differs(self.arrays.adaptation[neuron])):
            self.arrays.adaptation[neuron] = self._value
            self.probe(Probe.ADAPTATION, neuron, self._value)

    def finish(self) -> None:
        """After END: the remaining steps, and the read-out."""
        with self.code.when((self.flags & IMAGE_FLAG).differs()):
            self._encode()
        with self.code.otherwise():
            self.run_step()
        self._read_out()

    def _encode(self) -> None:
        code, registers, index, chance = self.code, self.registers, self._outer, self._value
        scale, dividend, remainder = code.variables(1)[0], self._value, self._other
        scale.set(0)
        remainder.set(0)
        dividend.set(registers.spikes_per_step << 32 - RATE_BITS)
        with code.count(index, RATE_BITS + SCALE_SHIFT):
            remainder.set((remainder << 1) + (dividend >> 31))
            dividend.add(dividend)
            scale.add(scale)
            with code.when(remainder >= self.brightness):
                remainder.set(remainder - self.brightness)
                scale.add(1)
            scale.lower_to(registers.max_scale)
        with code.count(self.step, registers.steps):
            self.purpose.set(Purpose.ENCODE.value)
            self.target.set(0)
            with code.count(index, self.lit):
                self.source.set(self.arrays.lit[index])
                chance.set(self.source.low(PIXEL_BITS) * scale >> PIXEL_BITS)
                self.source.set(self.source >> PIXEL_BITS)
                with code.when(registers.poisson.differs()):
                    self.draw()
                with code.otherwise():
                    self.random.set(self.step * chance + CERTAIN // 2)
                with code.when(self.random.low(CHANCE_BITS) + chance >= CERTAIN):
                    self.arrays.spiking[self.spiking] = self.source
                    self.spiking.add(1)
            self.run_step()

    def _step_body(self) -> None:
        code, position = self.code, self.code.variables(1)[0]
        with code.when((self.spiking + self.forced).differs()):
            self._integrate()
            with code.when(self.learning.differs()):
                self._depress()
            if self.layer.neuron.winner_takes_all:
                self._fire_forced_or_winner(position)
            else:
                self._fire_each(position)
            self.spiking.set(0)
            self.forced.set(0)

    def _count_inputs(self) -> None:
        with self.code.count(self._outer, self.spiking):
            self.target.set(self.arrays.spiking[self._outer])
            self._count(self.target)
        self.spiking.set(0)

    def _count(self, feature: Expression) -> None:
        code, arrays = self.code, self.arrays
        with code.when(arrays.counts[feature].equals(0)):
            arrays.fired[self.fired] = feature
            self.fired.add(1)
        arrays.counts[feature] = arrays.counts[feature] + 1
        self._spikes.add(1)
        # Beyond this a score might not fit a word.
        with code.when(self._spikes.equals(SIGN >> self.structure.readout.synapse.weight_bits)):
            self.raise_fault(Fault.TOO_MANY_SPIKES)

    def _integrate(self) -> None:
        code, arrays = self.code, self.arrays
        shape, neuron, index, potential = self.layer.neuron, self._outer, self._inner, self._value
        drive, leak = self._other, self._margin
        if shape.leak_steps:
            leak.set(self.step - self._previous_step)
            leak.lower_to(self.layer.neuron.leak_steps - 1)
            leak.set(arrays.leak[leak])
            self._previous_step.set(self.step)
        with code.count(neuron, self.neurons):
            drive.set(0)
            with code.count(index, self.spiking):
                row = arrays.spiking[index] * self.neurons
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
        self.purpose.set(Purpose.DEPRESS.value)
        with self.code.count(self._outer, self.spiking):
            self.source.set(self.arrays.spiking[self._outer])
            with self.code.count(self._inner, self.fired):
                self.target.set(self.arrays.fired[self._inner])
                self._load_state()
                self.ask_rule(on_post=False)
                self._apply()
            self.record_spike("pre", self.source)

    def _fire_forced_or_winner(self, position: Variable) -> None:
        code, neuron, best = self.code, self._outer, self._inner
        with code.count(position, self.forced):
            self.target.set(self.arrays.forced[position])
            self._fire()
        with code.when(self.forced.equals(0)):
            best.set(0)
            with code.count(neuron, self.neurons):
                self._measure_margin(neuron)
                with code.when(self._margin > best):
                    best.set(self._margin)
                    self.target.set(neuron)
            with code.when(best > 0):
                self._fire()

    def _fire_each(self, position: Variable) -> None:
        code, neuron = self.code, self.code.variables(1)[0]
        position.set(0)
        with code.count(neuron, self.neurons):
            self._measure_margin(neuron)
            with code.when(position < self.forced, self.arrays.forced[position].equals(neuron)):
                position.add(1)
                self._margin.set(1)
            with code.when(self._margin > 0):
                self.target.set(neuron)
                self._fire()

    def _measure_margin(self, neuron: Variable) -> None:
        shift = ADAPTATION_BITS - self.layer.neuron.threshold_bits
        adaptation = (self.arrays.adaptation[neuron] >> shift) * self._adapts
        self._margin.set(self.arrays.potentials[neuron] - adaptation - self._threshold)

    def _fire_body(self) -> None:
        code, arrays, shape, neuron = self.code, self.arrays, self.layer.neuron, self.target
        self.probe(Probe.SPIKE, 1, neuron)
        with code.when((self.flags & QUIET_FLAG).equals(0)):
            self.report(Token.STEP, self.step)
            self.report(Token.SPIKE, neuron)
        self._count(neuron)
        arrays.potentials[neuron] = 0
        if shape.winner_takes_all:
            with code.count(self._outer, self.neurons):
                arrays.potentials[self._outer] = 0
        if shape.refractory_bits:
            arrays.awake_at[neuron] = self.step + self.registers.deaf_steps
        with code.when(self.learning.differs()):
            raised, rise = self._other, self.registers.adaptation_rise
            raised.set(arrays.adaptation[neuron] + rise)
            with code.when((raised ^ SIGN) < (rise ^ SIGN)):
                raised.set(-1)
            self._set_adaptation(neuron, raised)
            self._potentiate()

    def raise_fault(self, fault: Fault) -> None:
        self.faults.set((self.faults & ~fault.value) + fault.value)

    def _potentiate(self) -> None:
        code, structure, registers = self.code, self.structure, self.registers
        shrink, weight = self._other, self._value
        shrink.set(0)
        with code.count(self.source, structure.inputs):
            self._load_state()
            weight.set(self.weight_of(self.layer.synapse, self.state))
            shrink.add(weight * weight)
        excess_bits = self.layer.squares_bits - DECAY_BITS
        top_bits = shrink >> excess_bits if excess_bits > 0 else shrink << -excess_bits
        shrink.set(top_bits - registers.squares_target)
        shrink.raise_to(0)
        shrink.set(shrink * registers.shrink_slope >> SLOPE_FRACTION_BITS)
        shrink.lower_to(registers.shrink_cap)
        self.purpose.set(Purpose.POTENTIATE.value)
        with code.count(self.source, structure.inputs):
            self._load_state()
            self.ask_rule(on_post=True)
            weight.set(self.weight_of(self.layer.synapse, self.state))
            code.scale(weight, weight, shrink, DECAY_BITS - NUDGE_FRACTION_BITS, signed=True)
            self.nudge.set(self.nudge - weight)
            self._apply()
        self.record_spike("post", self.target)

    def _apply_body(self) -> None:
        before = self._value
        with self.code.when(self.nudge.differs()):
            before.set(self.state)
            self._update()
            with self.code.when(self.state.differs(before)):
                self.code.emit(Op.STORE_STATE, self._state_address(), self.state)
                self.probe(Probe.WEIGHTS, (self.source << 16) + self.target, self.state)

    def _report_score(self, score: Expression) -> None:
        sign = 1 << VALUE_BITS - 1
        with self.code.when(((score + sign) >> VALUE_BITS).differs()):
            # Shifts are logical, so the sign is carried round this one.
            top = ((score ^ SIGN) >> VALUE_BITS) - (SIGN >> VALUE_BITS)
            self.report(Token.SCORE_TOP, top.low(VALUE_BITS))
        self.report(Token.SCORE, score.low(VALUE_BITS))

    def _read_out(self) -> None:
        code, arrays, structure = self.code, self.arrays, self.structure
        index, score, rival, direction = self._outer, self._value, self._other, self._inner
        place: Operand = self.source * structure.classes + self.target
        margin = self.registers.readout_margin
        update = self.updater(structure.readout.synapse, "readout_")
        has_evidence = self._margin
        self.predicted.set(0)
        has_evidence.set(0)
        rival.set(-1)
        with code.count(self.target, structure.classes):
            score.set(0)
            with code.count(index, self.fired):
                self.source.set(arrays.fired[index])
                self.state.set(arrays.readout[place])
                score.add(
                    self.weight_of(structure.readout.synapse, self.state)
                    * arrays.counts[self.source]
                )
            arrays.scores[self.target] = score
            with code.when(score.differs()):
                has_evidence.set(1)
            with code.when((self.flags & SCORES_FLAG).differs()):
                self._report_score(score)
            with code.when(score > arrays.scores[self.predicted]):
                self.predicted.set(self.target)
            with code.when(self.target.differs(self.label)):
                with code.when(rival < 0):
                    rival.set(self.target)
                with code.when(score > arrays.scores[rival]):
                    rival.set(self.target)
        with code.when(has_evidence.equals(0)):
            self.predicted.set(NO_CLASS)

        self.step.set(0)
        self.purpose.set(Purpose.READOUT.value)
        learns = (self.flags & Learn.READOUT.value).differs()
        with code.when(learns), code.count(self.target, structure.classes):
            direction.set(-1)
            with code.when(self.target.equals(self.label)):
                direction.set(1)
            with code.when(self.registers.readout_sigmoid_sign.differs()):
                score.set(arrays.scores[self.target] * direction)
            with code.otherwise():
                score.set(arrays.scores[self.label] - arrays.scores[rival])
                with code.when(direction < 0, self.target.differs(rival)):
                    score.set(margin)
            with code.when(score < margin), code.count(index, self.fired):
                self.source.set(arrays.fired[index])
                self.nudge.set(arrays.counts[self.source] << 2)
                code.scale(self.nudge, self.nudge, self.registers.readout_rate, 2)
                self.nudge.set(self.nudge * direction)
                self.state.set(arrays.readout[place])
                update()
                with code.when(self.state.differs(arrays.readout[place])):
                    arrays.readout[place] = self.state
                    self.probe(Probe.READOUT, (self.source << 16) + self.target, self.state)
