"""Samples to tokens, and tokens to responses."""

import numpy as np
from numpy.typing import NDArray

from trispike.model.network.samples import Events, Response, Sample
from trispike.model.plan.protocol import (
    FAULT_SHIFT,
    GAP_BITS,
    IMAGE_FLAG,
    LABEL_SHIFT,
    MAX_CYCLES,
    NO_CLASS,
    QUIET_FLAG,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import PIXEL_BITS
from trispike.support.errors import RunError


def tokens_of(sample: Sample) -> NDArray[np.uint32]:
    flags, stimulus = sample.learn.value | QUIET_FLAG * sample.quiet, sample.stimulus
    if isinstance(stimulus, Events):
        inputs, forced = stimulus
        steps = np.union1d(inputs[:, 0], forced[:, 0])
        tokens = np.concatenate(
            (
                Token.STEP.of() | steps,
                Token.INPUT.of() | inputs[:, 1],
                Token.FORCE.of() | forced[:, 1],
            )
        )
        body = tokens[np.lexsort((tokens, np.concatenate((steps, inputs[:, 0], forced[:, 0]))))]
    else:
        flags |= IMAGE_FLAG
        body = _pixel_tokens(stimulus)
    head = [Token.NUMBER.of(sample.number), Token.BEGIN.of(sample.label << LABEL_SHIFT | flags)]
    return np.concatenate((head, body, [Token.END.of()])).astype(np.uint32)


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


def class_token(predicted: int | None) -> int:
    return Token.CLASS.of(NO_CLASS if predicted is None else predicted)


def count_classes(tokens: NDArray[np.uint32]) -> int:
    return int(np.count_nonzero(tokens >> VALUE_BITS == Token.CLASS))


def responses_of(tokens: NDArray[np.uint32]) -> list[Response]:
    """Each sample gives a STEP and a SPIKE for every spike, then CYCLES and CLASS."""
    kinds, values = tokens >> VALUE_BITS, tokens.astype(np.int64) & (1 << VALUE_BITS) - 1
    responses, start = [], 0
    for end in np.flatnonzero(kinds == Token.CLASS):
        expected = [Token.STEP, Token.SPIKE] * ((end - start) // 2) + [Token.CYCLES]
        if kinds[start:end].tolist() != expected:
            raise RunError("the core's results are out of order")
        if faults := (int(values[end]) & ~NO_CLASS) >> FAULT_SHIFT:
            raise RunError(f"the core reports a fault: {Fault(faults).name}")
        answer = int(values[end]) & NO_CLASS
        predicted = None if answer == NO_CLASS else answer
        cycles = int(values[end - 1])
        spikes = values[start : end - 1].reshape(-1, 2)
        responses.append(Response(predicted, spikes, cycles if cycles < MAX_CYCLES else None))
        start = int(end) + 1
    return responses
