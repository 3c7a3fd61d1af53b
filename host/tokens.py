"""Samples to tokens, and tokens to responses."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.samples import UNANSWERED, Answers, Events, Response, Sample
from trispike.model.plan.protocol import (
    CONTINUE_FLAG,
    FAULT_SHIFT,
    GAP_BITS,
    IMAGE_FLAG,
    LABEL_SHIFT,
    LAYER_SHIFT,
    MAX_CYCLES,
    NO_CLASS,
    QUIET_FLAG,
    SCORES_FLAG,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import PIXEL_BITS, Structure
from trispike.support.errors import RunError

Tokens = NDArray[np.uint32]


def tokens_of(sample: Sample, structure: Structure, scores: bool = True) -> Tokens:
    flags = sample.learn.value | SCORES_FLAG * scores | sample.label << LABEL_SHIFT
    flags |= QUIET_FLAG * sample.quiet | CONTINUE_FLAG * sample.continues
    if sample.layer is not None and len(structure.hidden) > 1:
        flags |= sample.layer + 1 << LAYER_SHIFT
    if isinstance(sample.stimulus, Events):
        body = _event_tokens(sample.stimulus, sample.asks)
    else:
        flags |= IMAGE_FLAG
        body = _pixel_tokens(sample.stimulus)
    head = [Token.NUMBER.of(sample.number), Token.BEGIN.of(flags)]
    return np.concatenate((head, body, [Token.END.of()])).astype(np.uint32)


def _event_tokens(events: Events, asks: NDArray[np.int64]) -> NDArray[np.int64]:
    """A step is named if something happens in it, or if it is the last."""
    inputs, forced = events.inputs, events.forced
    last = np.arange(max(events.length - 1, 0), events.length)
    steps = np.unique(np.concatenate((inputs[:, 0], forced[:, 0], asks, last)))
    parts = {
        Token.STEP: (steps, steps),
        Token.INPUT: (inputs[:, 0], inputs[:, 1]),
        Token.FORCE: (forced[:, 0], forced[:, 1]),
        Token.ASK: (asks, np.zeros_like(asks)),
    }
    tokens = np.concatenate([kind.of() | values for kind, (_, values) in parts.items()])
    their_steps = np.concatenate([when for when, _ in parts.values()])
    return tokens[np.argsort(their_steps, kind="stable")]


def _pixel_tokens(pixels: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Only lit pixels are sent, two to a token wherever the gaps before them are short enough."""
    lit = np.flatnonzero(pixels)
    tokens = Token.PIXEL.of() | lit << PIXEL_BITS | pixels[lit]
    gaps = np.diff(lit, prepend=-1) - 1
    firsts = np.arange(0, len(lit) - 1, 2)
    firsts = firsts[(gaps[firsts] | gaps[firsts + 1]) >> GAP_BITS == 0]
    halves = gaps << PIXEL_BITS | pixels[lit]
    tokens[firsts] = Token.PAIR.of() | halves[firsts + 1] << GAP_BITS + PIXEL_BITS | halves[firsts]
    return np.delete(tokens, firsts + 1)


def class_token(response: Response) -> int:
    faults = Fault.SATURATED << FAULT_SHIFT if response.saturated else 0
    return Token.CLASS.of(faults | (NO_CLASS if response.predicted is None else response.predicted))


def count_classes(tokens: Tokens) -> int:
    return int(np.count_nonzero(tokens >> VALUE_BITS == Token.CLASS))


def responses_of(tokens: Tokens, samples: list[Sample], classes: int) -> list[Response]:
    ends = np.flatnonzero(tokens >> VALUE_BITS == Token.CLASS) + 1
    if len(ends) != len(samples):
        raise RunError(f"the core gave {len(ends)} classes for {len(samples)} samples")
    parts = np.split(tokens, ends)
    return [_response(part, sample, classes) for part, sample in zip(parts, samples, strict=False)]


def _response(tokens: Tokens, sample: Sample, classes: int) -> Response:
    """Each spike is a STEP and a SPIKE. Between those come the scores and class of each answer."""
    kinds, values = tokens >> VALUE_BITS, tokens.astype(np.int64) & (1 << VALUE_BITS) - 1
    faults = Fault((int(values[-1]) & ~NO_CLASS) >> FAULT_SHIFT)
    if faults & ~Fault.SATURATED:
        raise RunError(f"the core reports a fault: {faults.name}")
    at_spike, at_top, at_answer = (
        np.flatnonzero(kinds == kind) for kind in (Token.SPIKE, Token.SCORE_TOP, Token.ANSWER)
    )
    is_score = kinds == Token.SCORE
    score_count = (len(sample.asks) + 1) * classes
    is_in_order = (
        len(tokens) == 2 * len(at_spike) + len(at_top) + len(at_answer) + score_count + 2
        and kinds[-2] == Token.CYCLES
        and (kinds[at_spike - 1] == Token.STEP).all()
        and np.count_nonzero(is_score) == score_count
        and len(at_answer) == len(sample.asks)
    )
    if not is_in_order:
        raise RunError("the core's results are out of order")

    scores = _signed(values[is_score])
    if len(at_top):  # each belongs to the next score
        topped = np.cumsum(is_score)[at_top]
        scores[topped] = _signed(values[at_top]) << VALUE_BITS | values[is_score][topped]
    scores = scores.reshape(-1, classes)
    answers = None
    if len(sample.asks):
        given = values[at_answer]
        answers = Answers(sample.asks, np.where(given == NO_CLASS, UNANSWERED, given), scores[:-1])
    answer, cycles = int(values[-1]) & NO_CLASS, int(values[-2])
    return Response(
        None if answer == NO_CLASS else answer,
        np.column_stack((values[at_spike - 1], values[at_spike])),
        cycles if cycles < MAX_CYCLES else None,
        scores[-1],
        answers,
        saturated=bool(faults),
    )


def _signed(values: NDArray[np.int64]) -> NDArray[np.int64]:
    sign = 1 << VALUE_BITS - 1
    return (values ^ sign) - sign
