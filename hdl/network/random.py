"""The counter-based random numbers of `model.network.random`, one round a stage."""

from amaranth import Cat, Const, Value

from trispike.hdl.lib.pipeline import Operand, Pipeline, Staged, stage_of
from trispike.model.network.random import ROUNDS


def random_word(
    pipe: Pipeline,
    seed: Value,
    purpose: Value | int,
    sample: Value,
    step: Operand,
    source: Operand,
    target: Operand,
) -> Staged:
    start = stage_of(step, source, target)
    word = pipe.wire(lambda x, y: Cat(_half(y), _half(x)), pipe.delayed(source, start), target)
    has_high_bits = len(pipe.at(step, start + 2)) > 16
    step_high = pipe.at(step, start + 3)[16:] if has_high_bits else 0
    keys = [
        *(seed, seed[16:], pipe.at(step, start + 2)),
        Value.cast(purpose).shift_left(8) | step_high,
        *(sample[16:], sample, *range(6, ROUNDS)),
    ]
    for key in keys:
        word = pipe.step("random", mix, word, key)
    return word


def _half(value: Value) -> Value:
    return Cat(value, Const(0, 16))[:16]


def mix(word: Value, key: Value) -> Value:
    x = _half(word[16:].rotate_right(7) + word[:16] ^ key)
    return Cat(word[:16].rotate_left(2) ^ x, x)
