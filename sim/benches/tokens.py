"""Tokens as another host might send them."""

import numpy as np

from trispike.host.tokens import responses_of, tokens_of
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.protocol import (
    FAULT_SHIFT,
    GAP_BITS,
    LABEL_SHIFT,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import LAST_STEP, PIXEL_BITS, Structure
from trispike.sim.benches.rig import Rig, expect, expect_responses, expect_state

PACKINGS = 24
FIRST, AFTER_BEGIN, LAST = 0, 2, -1  # where a token is put in


def any_packing(rig: Rig) -> None:
    """PIXEL and PAIR in any mix, some with dark pixels, give the same image."""
    (core, model), random = rig.loaded(), np.random.default_rng(rig.seed)
    count = rig.target.structure.pixels
    for number in range(PACKINGS):
        pixels, tokens, previous = np.zeros(count, np.uint8), [], -1
        places = sorted(random.permutation(count)[: 2 + number % 7].tolist())
        pixels[places] = random.integers(-40, 256, len(places)).clip(0)
        while places:
            taken = places[: random.integers(1, 3)]
            gaps = np.diff(taken, prepend=previous) - 1
            if len(taken) == 2 and gaps.max() < 1 << GAP_BITS:
                first, second = (gaps << PIXEL_BITS | pixels[taken]).tolist()
                tokens.append(Token.PAIR.of(second << GAP_BITS + PIXEL_BITS | first))
            else:
                tokens += [Token.PIXEL.of(at << PIXEL_BITS | int(pixels[at])) for at in taken]
            places, previous = places[len(taken) :], taken[-1]
        sample = Sample(pixels, number, Learn.BOTH)
        usual = tokens_of(sample)
        results = core.stream(np.array([*usual[:2], *tokens, usual[-1]], np.uint32), owed=1)
        expect_responses(responses_of(results), [model.present(sample)])
    expect_state(core, model)


def bad_tokens(rig: Rig) -> None:
    """Each is dropped and reported, and the sample around it runs as the model's does."""
    (core, model), structure = rig.loaded(), rig.target.structure
    pixels = np.zeros(structure.pixels, np.uint8)
    pixels[[0, -1]] = 200
    forced = [] if structure.is_conv or not structure.neurons else [(1, structure.neurons - 1)]
    image = Sample(pixels, 5, Learn.BOTH, 1)
    events = Sample(
        Events.of([(0, 0), (_last_step(structure), structure.pixels - 1)], forced), 6, Learn.BOTH
    )
    for sample, cases in ((image, _in_an_image(structure)), (events, _among_events(structure))):
        for place, token, fault in cases:
            results = core.stream(np.insert(tokens_of(sample), place, token), owed=1).copy()
            expect(f"the fault of token {token:#x}", results[-1] >> FAULT_SHIFT & 0xFF, fault)
            results[-1] ^= int(fault) << FAULT_SHIFT
            expect_responses(responses_of(results), [model.present(sample)])
    expect_state(core, model)


def _last_step(structure: Structure) -> int:
    return int(structure.conv.steps != 1)


def _beyond(count: int, bits: int = VALUE_BITS) -> list[int]:
    """The first value out of range, and each higher bit alone."""
    return [count, *(1 << bit for bit in range(count.bit_length(), bits))]


def _in_an_image(structure: Structure) -> list[tuple[int, int, Fault]]:
    last_pixel = Token.PIXEL.of(structure.pixels - 1 << PIXEL_BITS | 1)
    kinds = (Token.NUMBER, Token.BEGIN, Token.STEP, Token.INPUT, Token.FORCE, Token.CLASS)
    return [
        *((LAST, kind.of(), Fault.MISPLACED) for kind in kinds),
        *((FIRST, kind.of(), Fault.MISPLACED) for kind in (Token.PIXEL, Token.END, Token.STEP)),
        *((LAST, kind << VALUE_BITS, Fault.MISPLACED) for kind in (7, 8, 11, 12, 13, 14, 15)),
        *((LAST, token, Fault.OUT_OF_ORDER) for token in (last_pixel, Token.PIXEL.of(1))),
        *((LAST, Token.END.of(value), Fault.OUT_OF_RANGE) for value in _beyond(1)),
        *(
            (FIRST, Token.BEGIN.of(label << LABEL_SHIFT), Fault.OUT_OF_RANGE)
            for label in _beyond(structure.classes, VALUE_BITS - LABEL_SHIFT)
        ),
        *(
            (LAST, Token.PIXEL.of(index << PIXEL_BITS), Fault.OUT_OF_RANGE)
            for index in _beyond(structure.pixels, VALUE_BITS - PIXEL_BITS)
        ),
    ]


def _among_events(structure: Structure) -> list[tuple[int, int, Fault]]:
    forceable = 0 if structure.is_conv else structure.neurons
    counts = {
        Token.STEP: structure.conv.steps or LAST_STEP + 1,
        Token.INPUT: structure.pixels,
        Token.FORCE: forceable,
    }
    again = [
        Token.STEP.of(_last_step(structure)),
        Token.STEP.of(0),
        Token.INPUT.of(structure.pixels - 1),
    ]
    again += [Token.INPUT.of(0), *([Token.FORCE.of(forceable - 1)] if forceable else [])]
    return [
        *((AFTER_BEGIN, kind.of(), Fault.MISPLACED) for kind in (Token.INPUT, Token.FORCE)),
        *((FIRST, kind.of(), Fault.MISPLACED) for kind in (Token.INPUT, Token.FORCE)),
        (LAST, Token.PIXEL.of(), Fault.MISPLACED),
        *((LAST, token, Fault.OUT_OF_ORDER) for token in again),
        *(
            (LAST, kind.of(value), Fault.OUT_OF_RANGE)
            for kind, count in counts.items()
            for value in _beyond(count)
        ),
    ]
