"""The random numbers of `model.network.random`. Each is a hash of the place where it is used.

The hash has several rounds, one a stage, and a set of those rounds is called *dice*. Dice are the
largest part of a small core, so the encoder, one learner and the read-out take turns at one set.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Operand, Pipeline, Staged, flag, stage_of
from trispike.hdl.lib.ports import Unit
from trispike.model.network.random import LAYER_SHIFT, ROUNDS, Purpose
from trispike.model.plan.registers import WORD_BITS
from trispike.model.plan.structure import SAMPLE_BITS, STEP_BITS, LayerShape

HALF_BITS = WORD_BITS // 2
# Cycles after `valid` at which each part of a draw is taken or given.
STEP_STAGE = 3
PURPOSE_STAGE = 4
WORD_STAGE = ROUNDS + 1
# One random word, as the block that wants it sees it.
DRAW = wiring.Signature(
    {
        "valid": Out(1),
        "counter": Out(WORD_BITS),
        "step": Out(HALF_BITS),
        "purpose": Out(HALF_BITS),
        "word": In(WORD_BITS),
    }
)


def purpose_in(layer: LayerShape, purpose: Purpose) -> int:
    """A purpose with the layer's number in it, so that no two layers draw the same words."""
    return (layer.number << LAYER_SHIFT) | purpose.value


def random_word(
    pipe: Pipeline,
    draw: Any,
    is_wanted: Staged,
    purpose: Value | int,
    step: Operand,
    source: Operand,
    target: Operand,
) -> Staged:
    """The random word of this purpose, step, source and target, from the dice behind `draw`."""
    start = stage_of(step, source, target)
    # A step's high bits go below the purpose. Only a step that holds still is wide enough for any.
    step_high = pipe.at(step, start)[HALF_BITS:]
    parts = (
        (draw.valid, pipe.at(is_wanted, start)),
        (draw.counter, Cat(_half(pipe.at(target, start)), _half(pipe.at(source, start)))),
        (draw.step, pipe.at(step, start + STEP_STAGE)),
        (draw.purpose, Value.cast(purpose).shift_left(STEP_BITS - HALF_BITS) | step_high),
    )
    for port, value in parts:
        pipe.drive(port, Staged(value))
    return Staged(draw.word, start + WORD_STAGE)


def own_random_word(
    m: Module,
    pipe: Pipeline,
    name: str,
    key: tuple[Value, Value | int, int, Value | int],
    source: Operand,
    target: Operand,
) -> Staged:
    """A random word from new dice, which no one shares. `key` is (seed, sample, purpose, step)."""
    seed, sample, purpose, step = key
    m.submodules[name] = dice = Dice(users=1)
    m.d.comb += [dice.seed.eq(seed), dice.number.eq(sample)]
    return random_word(pipe, dice.draws[0], flag(Const(1)), purpose, step, source, target)


class Dice(Unit):
    """Works out random numbers from their place: the seed, the sample, the step and a counter.

    Folded dice have one round, which a word goes through again and again. A draw must then hold
    still, and no other may come, until its word is ready. The word stays until the next draw.

    draws:   one for each user. No two may be valid in the same cycle
    seed:    the network's seed
    number:  the sample's number
    """

    def __init__(self, users: int, is_folded: bool = False) -> None:
        self.is_folded = is_folded
        ports = {"seed": In(WORD_BITS), "number": In(SAMPLE_BITS), "draws": In(DRAW).array(users)}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        usual, *others = self.draws
        turns = [flag(draw.valid) for draw in others]
        begins = Cat(draw.valid for draw in self.draws).any()
        last_turns = Signal(len(others))
        if self.is_folded:
            m.d.sync += last_turns.eq(Mux(begins, Cat(draw.valid for draw in others), last_turns))

        def chosen(name: str, stage: int) -> Value:
            """That member of the draw whose word is now at `stage`."""
            value = getattr(usual, name)
            for number, (draw, turn) in enumerate(zip(others, turns, strict=True)):
                is_its_turn = (
                    last_turns[number] if self.is_folded and stage else pipe.at(turn, stage)
                )
                value = Mux(is_its_turn, getattr(draw, name), value)
            return value

        keys = [
            self.seed[:HALF_BITS],
            self.seed[HALF_BITS:],
            chosen("step", STEP_STAGE),
            chosen("purpose", PURPOSE_STAGE),
            self.number[HALF_BITS:],
            self.number[:HALF_BITS],
        ]
        if self.is_folded:
            word = _folded_rounds(m, begins, chosen("counter", 0), keys)
        else:
            word = pipe.step("counter", Value.cast, chosen("counter", 0))
            for key in (*keys, *range(len(keys), ROUNDS)):
                word = pipe.step("random", mix, word, key)
        m.d.comb += [draw.word.eq(word.value) for draw in self.draws]
        return m


def _folded_rounds(m: Module, begins: Value, counter: Value, keys: list[Value]) -> Staged:
    """Takes the word through a round a cycle. After the given keys, a round's number is its key."""
    word, number = Signal(WORD_BITS, reset_less=True), Signal(range(ROUNDS + 1), init=ROUNDS)
    following, key = Signal.like(number), Signal(HALF_BITS, reset_less=True)
    m.d.comb += following.eq(Mux(begins, 0, number + 1))
    with m.If(begins | (number != ROUNDS)):
        m.d.sync += [word.eq(Mux(begins, counter, mix(word, key))), number.eq(following)]
    m.d.sync += key.eq(following)
    for place, given in enumerate(keys):
        with m.If(following == place):
            m.d.sync += key.eq(given)
    return Staged(word)


def _half(value: Value) -> Value:
    return Cat(value, Const(0, HALF_BITS))[:HALF_BITS]


def mix(word: Value, key: Value) -> Value:
    """One round of the hash."""
    low, high = word[:HALF_BITS], word[HALF_BITS:]
    new_high = _half((high.rotate_right(7) + low) ^ key)
    new_low = low.rotate_left(2) ^ new_high
    return Cat(new_low, new_high)
