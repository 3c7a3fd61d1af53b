"""Tokens as another host might send them."""

import numpy as np

from trispike.hdl.target import Target
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.plan.protocol import (
    CONTINUE_FLAG,
    FAULT_SHIFT,
    GAP_BITS,
    IMAGE_FLAG,
    LABEL_SHIFT,
    LABELLED_FLAG,
    LAYER_SHIFT,
    SLOWING_SHIFT,
    VALUE_BITS,
    Fault,
    Token,
)
from trispike.model.plan.structure import PIXEL_BITS, READING_BITS, Structure
from trispike.sim.benches.rig import Rig, expect, expect_state

PACKINGS = 24
TOKEN_FAULTS = 0xFF ^ Fault.SATURATED.value
FIRST, AFTER_BEGIN, LAST = 0, 2, -1  # where a token is put in
RESULT_KINDS = (7, 8, 9, 12, 13, 14, 15)  # with the one kind that is unused

Case = tuple[int, int, Fault]
"""Where a bad token is put into a sample, the token, and the fault that it must cause."""


def any_packing(rig: Rig) -> None:
    """PIXEL and PAIR in any mix, some with dark pixels, give the same image."""
    core, model = rig.loaded()
    random = np.random.default_rng(rig.seed)
    count = rig.target.built.inputs
    for number in range(PACKINGS if rig.target.built.has_encoder else 0):
        pixels = np.zeros(count, np.uint8)
        tokens = []
        previous = -1
        places = sorted(random.permutation(count)[: 2 + number % 7].tolist())
        pixels[places] = random.integers(-40, 256, len(places)).clip(0)
        while places:
            taken = places[: random.integers(1, 3)]
            gaps = np.diff(taken, prepend=previous) - 1
            if len(taken) == 2 and gaps.max() < 1 << GAP_BITS:
                first, second = ((gaps << PIXEL_BITS) | pixels[taken]).tolist()
                tokens.append(Token.PAIR.of((second << (GAP_BITS + PIXEL_BITS)) | first))
            else:
                tokens += [Token.PIXEL.of((at << PIXEL_BITS) | int(pixels[at])) for at in taken]
            places = places[len(taken) :]
            previous = taken[-1]
        sample = Sample(pixels, number, Learn.BOTH)
        usual = rig.tokens(sample)
        results = core.stream(np.array([*usual[:2], *tokens, usual[-1]], np.uint32), owed=1)
        rig.expect_results(results, sample, model)
    expect_state(core, model)


def bad_tokens(rig: Rig) -> None:
    """Each is dropped and reported, and the sample around it runs as the model's does."""
    core, model = rig.loaded()
    structure = rig.target.built
    pixels = np.zeros(structure.inputs, np.uint8)
    pixels[[0, -1]] = 200
    forced = [(1, structure.forceable - 1)] if structure.forceable else []
    image = Sample(pixels, 5, Learn.BOTH, 1)
    events = Sample(
        Events.of([(0, 0), (_last_step(structure), structure.inputs - 1)], forced), 6, Learn.BOTH
    )
    trials = [(events, _among_events(structure) + _anywhere(rig.target))]
    if structure.has_encoder:
        trials.append((image, _in_an_image(structure)))
    for sample, cases in trials:
        for place, token, fault in cases:
            results = core.stream(np.insert(rig.tokens(sample), place, token), owed=1).copy()
            reported = (results[-1] >> FAULT_SHIFT) & TOKEN_FAULTS
            expect(f"the fault of token {token:#x}", reported, fault)
            results[-1] ^= int(fault) << FAULT_SHIFT
            rig.expect_results(results, sample, model)
    expect_state(core, model)


def _last_step(structure: Structure) -> int:
    return 0 if structure.most_steps == 1 else 1


def _beyond(count: int, bits: int = VALUE_BITS) -> list[int]:
    """The first value out of range, and each higher bit alone."""
    return [count, *(1 << bit for bit in range(count.bit_length(), bits))]


def _anywhere(target: Target) -> list[Case]:
    """The tokens that are bad around and within any kind of sample."""
    structure = target.built
    layers = len(target.built.hidden)
    has_asks = not (target.compact or structure.first.is_patches)
    bad_begins = [
        label << LABEL_SHIFT for label in _beyond(structure.classes, LAYER_SHIFT - LABEL_SHIFT)
    ]
    if structure.learns_by_error:
        bad_begins = [
            each for each in bad_begins if not 1 << SLOWING_SHIFT <= each <= LABELLED_FLAG
        ]
        bad_begins.append(IMAGE_FLAG | LABELLED_FLAG)
    first_unknown = layers + 1 if layers > 1 else 1
    bad_begins += [
        layer << LAYER_SHIFT for layer in _beyond(first_unknown, VALUE_BITS - LAYER_SHIFT)
    ]
    if not structure.has_encoder:
        bad_begins.append(IMAGE_FLAG)
    if not (has_asks and structure.has_streams):
        bad_begins.append(CONTINUE_FLAG)
    asks = [(LAST, Token.ASK.of(), Fault.MISPLACED)]
    if has_asks:
        asks = [(LAST, Token.ASK.of(value), Fault.OUT_OF_RANGE) for value in _beyond(1)]
    outside = [Token.END, Token.STEP, Token.ASK]
    if not structure.signal.channels:
        outside.append(Token.PIXEL)
    return [
        *asks,
        *((LAST, kind.of(), Fault.MISPLACED) for kind in (Token.NUMBER, Token.BEGIN)),
        *((FIRST, kind.of(), Fault.MISPLACED) for kind in outside),
        *((LAST, kind << VALUE_BITS, Fault.MISPLACED) for kind in RESULT_KINDS),
        *((LAST, Token.END.of(value), Fault.OUT_OF_RANGE) for value in _beyond(1)),
        *((FIRST, Token.BEGIN.of(value), Fault.OUT_OF_RANGE) for value in bad_begins),
    ]


def _in_an_image(structure: Structure) -> list[Case]:
    last_pixel = Token.PIXEL.of(((structure.inputs - 1) << PIXEL_BITS) | 1)
    kinds = (Token.STEP, Token.INPUT, Token.FORCE, Token.ASK)
    return [
        *((LAST, kind.of(), Fault.MISPLACED) for kind in kinds),
        *((LAST, token, Fault.OUT_OF_ORDER) for token in (last_pixel, Token.PIXEL.of(1))),
        *(
            (LAST, Token.PIXEL.of(index << PIXEL_BITS), Fault.OUT_OF_RANGE)
            for index in _beyond(structure.inputs, VALUE_BITS - PIXEL_BITS)
        ),
    ]


def _among_events(structure: Structure) -> list[Case]:
    forceable = structure.forceable
    counts = {
        Token.STEP: structure.most_steps,
        Token.INPUT: structure.inputs,
        Token.FORCE: forceable,
    }
    out_of_order = [
        Token.STEP.of(_last_step(structure)),
        Token.STEP.of(0),
        Token.INPUT.of(structure.inputs - 1),
        Token.INPUT.of(0),
    ]
    if forceable:
        out_of_order.append(Token.FORCE.of(forceable - 1))
    stray = [(LAST, Token.PIXEL.of(), Fault.MISPLACED)]
    if channels := structure.signal.channels:
        beyond = _beyond(channels, VALUE_BITS - READING_BITS)
        stray = [(LAST, Token.READING.of(n << READING_BITS), Fault.OUT_OF_RANGE) for n in beyond]
    return [
        *((AFTER_BEGIN, kind.of(), Fault.MISPLACED) for kind in (Token.INPUT, Token.FORCE)),
        *((FIRST, kind.of(), Fault.MISPLACED) for kind in (Token.INPUT, Token.FORCE)),
        *stray,
        *((LAST, token, Fault.OUT_OF_ORDER) for token in out_of_order),
        *(
            (LAST, kind.of(value), Fault.OUT_OF_RANGE)
            for kind, count in counts.items()
            for value in _beyond(count)
        ),
    ]
