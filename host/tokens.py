"""Samples to tokens, and tokens to responses, in compiled loops."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.batches import (
    UNCOUNTED,
    Batch,
    Lists,
    Responses,
    checked_batches,
    starts_of,
)
from trispike.model.network.jit import as_rows, compiled, of_fixed_types
from trispike.model.network.samples import (
    NO_EVENTS,
    UNANSWERED,
    Answers,
    Readings,
    Response,
    Sample,
)
from trispike.model.plan.protocol import (
    CONTINUE_FLAG,
    FAULT_SHIFT,
    GAP_BITS,
    IMAGE_FLAG,
    LABEL_SHIFT,
    LABELLED_FLAG,
    LAYER_SHIFT,
    MAX_CYCLES,
    NO_CLASS,
    QUIET_FLAG,
    SCORES_FLAG,
    SLOWING_SHIFT,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import PIXEL_BITS, READING_BITS, Structure
from trispike.support.errors import RunError

Tokens = NDArray[np.uint32]
FRAMING_TOKENS = 3  # NUMBER, BEGIN and END
VALUE_MASK = (1 << VALUE_BITS) - 1
PAIR_HALF_BITS = GAP_BITS + PIXEL_BITS


def tokens_of(sample: Sample, structure: Structure, scores: bool = True) -> Tokens:
    return tokens_of_all(checked_batches([sample], structure), structure, scores)


def tokens_of_all(batches: Sequence[Batch], structure: Structure, scores: bool = True) -> Tokens:
    """The tokens of all the samples, in order. The batches must have passed `checked_batches`."""
    tokens = np.empty(sum(map(_most_tokens, batches)), np.uint32)
    count = 0
    for batch in batches:
        begins = _flags(batch, structure, scores) | (batch.labels << LABEL_SHIFT)
        if isinstance(batch.stimuli, np.ndarray):
            lit = np.empty(structure.inputs + 1, np.uint32)
            count += _pack_images(batch.stimuli, batch.numbers, begins, lit, tokens[count:])
            continue
        asks = as_rows(batch.asks)
        for place in range(len(batch)):
            stimulus = batch.stimuli[place]
            if isinstance(stimulus, Readings):
                kind = Token.READING
                inputs = _reading_rows(stimulus)
                forced = NO_EVENTS
            else:
                kind = Token.INPUT
                inputs = as_rows(stimulus.inputs)
                forced = as_rows(stimulus.forced)
            count += _pack_events(
                kind.value,
                inputs,
                forced,
                asks,
                as_rows(batch.ask_labels[place]),
                stimulus.length - 1,
                batch.numbers[place],
                begins[place],
                tokens[count:],
            )
    return tokens[:count]


def _reading_rows(readings: Readings) -> NDArray[np.int64]:
    """Rows of (step, the value of a token)."""
    steps, channels = np.indices(readings.values.shape)
    values = (channels << READING_BITS) | readings.values.astype(np.uint16)
    return as_rows(np.column_stack((steps.ravel(), values.ravel())))


def _flags(batch: Batch, structure: Structure, scores: bool) -> int:
    """The value of the batch's BEGIN tokens, without the label."""
    flags = int(batch.learn) | (batch.slowing << SLOWING_SHIFT)
    for flag, is_set in (
        (IMAGE_FLAG, isinstance(batch.stimuli, np.ndarray)),
        (QUIET_FLAG, batch.quiet),
        (SCORES_FLAG, scores),
        (CONTINUE_FLAG, batch.continues),
        (LABELLED_FLAG, batch.ask_labels.size > 0),
    ):
        if is_set:
            flags |= flag
    if batch.layer is not None and len(structure.hidden) > 1:
        flags |= (batch.layer + 1) << LAYER_SHIFT
    return flags


def _most_tokens(batch: Batch) -> int:
    framing = FRAMING_TOKENS * len(batch)
    if isinstance(batch.stimuli, np.ndarray):
        return framing + int(np.count_nonzero(batch.stimuli))
    # Each event or ask may need a STEP of its own, and so may a silent last step.
    events = sum(
        each.values.size if isinstance(each, Readings) else len(each.inputs) + len(each.forced)
        for each in batch.stimuli
    )
    return framing + 2 * events + (2 * len(batch.asks) + 1) * len(batch)


@compiled
def _token(kind: Token, value: int) -> int:
    return (kind.value << VALUE_BITS) | value


@of_fixed_types
@compiled
def _pack_images(
    images: NDArray[np.uint8],
    numbers: NDArray[np.int64],
    begins: NDArray[np.int64],
    lit: NDArray[np.uint32],
    out: Tokens,
) -> int:
    """Writes each image's tokens to `out`, and returns their count. `lit` is room to work in."""
    count = 0
    for sample in range(len(images)):
        out[count] = _token(Token.NUMBER, numbers[sample])
        out[count + 1] = _token(Token.BEGIN, begins[sample])
        count += 2 + _pack_pixels(images[sample], lit, out[count + 2 :])
        out[count] = _token(Token.END, 0)
        count += 1
    return count


@compiled
def _pack_pixels(pixels: NDArray[np.uint8], lit: NDArray[np.uint32], out: Tokens) -> int:
    """Only lit pixels are sent, two to a token wherever the gaps before them are short enough."""
    lit_count = 0
    for index in range(len(pixels)):  # it counts without a branch, which would be mispredicted
        lit[np.uint64(lit_count)] = index
        lit_count += pixels[index] != 0
    count = 0
    previous = -1
    for pair_start in range(0, lit_count - 1, 2):
        first = int(np.int64(lit[pair_start]))
        second = int(np.int64(lit[pair_start + 1]))
        first_gap = first - previous - 1
        second_gap = second - first - 1
        first_level = int(np.int64(pixels[first]))
        second_level = int(np.int64(pixels[second]))
        if (first_gap | second_gap) >> GAP_BITS:
            out[count] = _token(Token.PIXEL, (first << PIXEL_BITS) | first_level)
            out[count + 1] = _token(Token.PIXEL, (second << PIXEL_BITS) | second_level)
            count += 2
        else:
            low = (first_gap << PIXEL_BITS) | first_level
            high = (second_gap << PIXEL_BITS) | second_level
            out[count] = _token(Token.PAIR, (high << PAIR_HALF_BITS) | low)
            count += 1
        previous = second
    if lit_count % 2:
        last = int(np.int64(lit[lit_count - 1]))
        out[count] = _token(Token.PIXEL, (last << PIXEL_BITS) | int(np.int64(pixels[last])))
        count += 1
    return count


@of_fixed_types
@compiled
def _pack_events(
    input_kind: int,
    inputs: NDArray[np.int64],
    forced: NDArray[np.int64],
    asks: NDArray[np.int64],
    ask_labels: NDArray[np.int64],
    last_step: int,
    number: int,
    begin: int,
    out: Tokens,
) -> int:
    """Writes a sample's tokens to `out`, and returns their count.

    A step gets a STEP token if something happens in it, or if it is the last.
    """
    out[0] = _token(Token.NUMBER, number)
    out[1] = _token(Token.BEGIN, begin)
    count = 2
    step = -1
    next_input = next_forced = next_ask = 0
    while step < last_step:
        step = last_step
        if next_input < len(inputs):
            step = min(step, inputs[next_input, 0])
        if next_forced < len(forced):
            step = min(step, forced[next_forced, 0])
        if next_ask < len(asks):
            step = min(step, asks[next_ask])
        out[count] = _token(Token.STEP, step)
        count += 1
        while next_input < len(inputs) and inputs[next_input, 0] == step:
            out[count] = (input_kind << VALUE_BITS) | inputs[next_input, 1]
            count += 1
            next_input += 1
        while next_forced < len(forced) and forced[next_forced, 0] == step:
            out[count] = _token(Token.FORCE, forced[next_forced, 1])
            count += 1
            next_forced += 1
        if next_ask < len(asks) and asks[next_ask] == step:
            out[count] = _token(Token.ASK, ask_labels[next_ask] + 1 if len(ask_labels) else 0)
            count += 1
            next_ask += 1
    out[count] = _token(Token.END, 0)
    return count + 1


def class_token(response: Response) -> int:
    """The CLASS token that the core must give for this response."""
    faults = Fault.SATURATED << FAULT_SHIFT if response.saturated else 0
    given = NO_CLASS if response.predicted is None else response.predicted
    return Token.CLASS.of(faults | given)


def count_classes(tokens: Tokens) -> int:
    return int(np.count_nonzero(tokens >> VALUE_BITS == Token.CLASS.value))


class _Results(NamedTuple):
    """The values of result tokens. A sample has an answer for each ask, and then its own."""

    answer_starts: NDArray[np.int64]
    answers: NDArray[np.int64]
    scores: NDArray[np.int64]
    """For each answer in turn, a score for each class."""
    spike_starts: NDArray[np.int64]
    spikes: NDArray[np.int64]
    cycles: NDArray[np.int64]


def responses_of(tokens: Tokens, samples: Sequence[Sample], classes: int) -> Responses:
    asks = _asks_by_place(samples)
    tokens = np.ascontiguousarray(tokens, np.uint32)
    kinds = tokens >> VALUE_BITS
    ends = tokens[kinds == Token.CLASS.value].astype(np.int64) & VALUE_MASK
    if len(ends) != len(samples):
        raise RunError(f"the core gave {len(ends)} classes for {len(samples)} samples")
    faults = (ends & ~NO_CLASS) >> FAULT_SHIFT
    harmful = faults[(faults & ~Fault.SATURATED.value) != 0]
    if len(harmful):
        raise RunError(f"the core reports a fault: {Fault(int(harmful[0])).name}")

    answer_counts = np.ones(len(samples), np.int64)
    for place, steps in asks.items():
        answer_counts[place] += len(steps)
    starts = starts_of(answer_counts)
    results = _Results(
        starts,
        answers=np.empty(starts[-1], np.int64),
        scores=np.empty(starts[-1] * classes, np.int64),
        spike_starts=np.zeros(len(samples) + 1, np.int64),
        spikes=np.empty((np.count_nonzero(kinds == Token.SPIKE.value), 2), np.int64),
        cycles=np.empty(len(samples), np.int64),
    )
    if not _unpack(tokens, classes, results):
        raise RunError("the core's results are out of order")

    given = results.answers & NO_CLASS
    scores = results.scores.reshape(-1, classes)
    predicted = np.where(given == NO_CLASS, UNANSWERED, given)
    own = starts[1:] - 1  # the place of each sample's last answer
    answers = {}
    for place, steps in asks.items():
        asked = slice(starts[place], own[place])
        answers[place] = Answers(steps, predicted[asked], scores[asked])
    cycles = np.where(results.cycles < MAX_CYCLES, results.cycles, UNCOUNTED)
    spikes = Lists(results.spikes, results.spike_starts)
    return Responses(predicted[own], spikes, cycles, scores[own], answers, faults != 0)


def _asks_by_place(samples: Sequence[Sample]) -> dict[int, NDArray[np.int64]]:
    if isinstance(samples, Batch) and not len(samples.asks):
        return {}
    return {place: sample.asks for place, sample in enumerate(samples) if len(sample.asks)}


@of_fixed_types
@compiled
def _unpack(tokens: Tokens, classes: int, out: _Results) -> bool:
    """Each spike is a STEP and a SPIKE. Between those come the scores and class of each answer.

    Returns whether the tokens were in that order.
    """
    sample = answer = score = spike = at = 0
    top, has_top = 0, False
    while sample < len(out.cycles):
        # No sample ends with fewer than two tokens, and no CLASS is passed without being counted.
        if at + 1 >= len(tokens):
            return False
        kind, value = _parts(tokens[at])
        next_kind, next_value = _parts(tokens[at + 1])
        is_last_answer = answer + 1 == out.answer_starts[sample + 1]
        at += 1
        if kind == Token.STEP.value and next_kind == Token.SPIKE.value:
            out.spikes[spike, 0], out.spikes[spike, 1] = value, next_value
            spike += 1
            at += 1
        elif kind == Token.SCORE_TOP.value:  # it belongs to the next score
            top = _signed(value)
            has_top = True
        elif kind == Token.SCORE.value and score < out.answer_starts[sample + 1] * classes:
            out.scores[score] = (top << VALUE_BITS) | value if has_top else _signed(value)
            score += 1
            has_top = False
        elif kind == Token.ANSWER.value and not is_last_answer:
            out.answers[answer] = value
            answer += 1
        elif kind == Token.CYCLES.value and next_kind == Token.CLASS.value:
            if not is_last_answer or score != (answer + 1) * classes or has_top:
                return False
            out.answers[answer], out.cycles[sample] = next_value, value
            out.spike_starts[sample + 1] = spike
            sample += 1
            answer += 1
            at += 1
        else:
            return False
    return at == len(tokens)


@compiled
def _parts(token: np.uint32) -> tuple[int, int]:
    word = int(np.int64(token))
    return word >> VALUE_BITS, word & VALUE_MASK


@compiled
def _signed(value: int) -> int:
    sign = 1 << (VALUE_BITS - 1)
    return (value ^ sign) - sign
