"""Tokens as docs/reference/protocol.md gives them."""

import numpy as np
import pytest
from draws import small_design, structure_of

from trispike.host.tokens import responses_of, tokens_of, tokens_of_all
from trispike.model.network.batches import checked_batches
from trispike.model.network.samples import Events, Learn, Sample
from trispike.sim.stimuli import random_samples
from trispike.support.errors import RunError

STRUCTURE = structure_of(small_design(network__inputs=200))
ASKING = Sample(Events.of([(0, 1), (0, 7), (4, 2)], [(2, 3)], steps=9), 6, asks=np.array([4]))
STEP, SPIKE, CYCLES, CLASS, ANSWER, SCORE, TOP = (kind << 28 for kind in (3, 7, 8, 9, 12, 13, 14))
RESULTS = [STEP | 2, SPIKE | 3, SCORE | 5, SCORE | 0xFFFFFFF, ANSWER | 0]
RESULTS += [SCORE | 0, TOP | 0xFFFFFFE, SCORE | 1, CYCLES | 77, CLASS | 0x1000]
RESULTS += [SCORE | 0, SCORE | 0, CYCLES | 0xFFFFFFF, CLASS | 0x100FF]


def responses(tokens):
    return responses_of(np.array(tokens, np.uint32), [ASKING, Sample(Events.of())], classes=2)


def test_pixels_go_in_pairs_where_the_gaps_allow():
    image = np.zeros(200, np.uint8)
    image[[63, 65, 66, 131, 199]] = 0x11, 0x22, 0x33, 0x44, 0xFF
    assert tokens_of(Sample(image, 9, Learn.BOTH, 2, quiet=True), STRUCTURE).tolist() == [
        0x00000009,
        0x1000021F,
        0xA0000000 | 0x0122 << 14 | 0x3F11,
        0x20004233,
        0x20008344,
        0x2000C7FF,
        0x60000000,
    ]


def test_events_name_their_steps_and_the_last():
    body = [0x30000000, 0x40000001, 0x40000007, 0x30000002, 0x50000003]
    body += [0x30000004, 0x40000002, 0xB0000000, 0x30000008]
    assert tokens_of(ASKING, STRUCTURE).tolist() == [6, 0x10000010, *body, 0x60000000]


def test_samples_together_have_the_tokens_of_each():
    samples = random_samples(STRUCTURE, 200, seed=1)
    batches = checked_batches(samples, STRUCTURE)
    each = np.concatenate([tokens_of(sample, STRUCTURE) for sample in samples])
    assert len(batches) < 200 and np.array_equal(tokens_of_all(batches, STRUCTURE), each)


def test_results_become_responses():
    asked, blank = responses(RESULTS)
    assert (asked.predicted, asked.cycles, asked.saturated) == (0, 77, True)
    assert asked.spikes.tolist() == [[2, 3]] and asked.scores.tolist() == [0, 1 - (2 << 28)]
    assert [part.tolist() for part in asked.answers] == [[4], [0], [[5, -1]]]
    assert (blank.predicted, blank.cycles, blank.answers, blank.saturated) == (None, None, None, 0)


@pytest.mark.parametrize("place", [n for n, token in enumerate(RESULTS) if token >> 28 != 14])
def test_a_lost_or_repeated_result_is_an_error(place):
    for times in 0, 2:
        with pytest.raises(RunError):
            responses(RESULTS[:place] + [RESULTS[place]] * times + RESULTS[place + 1 :])
