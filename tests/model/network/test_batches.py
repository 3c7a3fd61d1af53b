"""Samples as arrays, and on several threads, give what they give one by one."""

from dataclasses import replace

import numpy as np
import pytest
from draws import random_conv_design, random_design, small_design, structure_of
from networks import random_network

from trispike.model.network import frozen
from trispike.model.network.batches import Batch
from trispike.model.network.golden import GoldenModel
from trispike.model.network.random import Purpose, random_word
from trispike.model.network.samples import NO_EVENTS, NO_STEPS, Events, Learn, Sample
from trispike.model.network.shifts import shifted
from trispike.model.plan.quantise import quantise
from trispike.sim.benches.rig import expect_responses, expect_state
from trispike.sim.stimuli import random_numbers, random_samples, random_state
from trispike.support.errors import InputError

IMAGES = np.full((9, 23), 200, np.uint8)


def frozen_runs(structure, seed):
    """Long runs of images and of events, each followed by samples of any kind."""
    drawn, samples = random_samples(structure, 60, seed), []
    images = [each for each in drawn if not isinstance(each.stimulus, Events)]
    events = [
        replace(each, stimulus=each.stimulus._replace(forced=NO_EVENTS))
        for each in drawn
        if isinstance(each.stimulus, Events)
    ]
    for learn, quiet in ((Learn.NOTHING, False), (Learn.READOUT, seed % 2 == 0)):
        mode = {"learn": learn, "quiet": quiet, "layer": None, "continues": False, "asks": NO_STEPS}
        for run in images, events:
            samples += [replace(each, **mode) for each in run]
            samples += [replace(drawn[0], continues=not structure.first.is_patches), *drawn[1:3]]
    return samples


@pytest.mark.parametrize("draw", [random_design, random_conv_design, random_network])
@pytest.mark.parametrize("seed", range(12))
def test_frozen_layers_give_the_same_on_any_number_of_threads(draw, seed, monkeypatch):
    monkeypatch.setenv("TRISPIKE_THREADS", str(1 + seed % 3))
    monkeypatch.setattr(frozen, "THREAD_UPDATES", 1)
    monkeypatch.setattr(frozen, "SPARE_ROWS", 3)
    chunks, through = [], frozen._through_hidden
    monkeypatch.setattr(frozen, "_through_hidden", lambda *a: chunks.append(a) or through(*a))
    plan = quantise(draw(seed))
    state = random_state(plan.structure, seed)
    if seed % 4 == 3:  # some of these saturate
        plan, state = random_numbers(plan, seed)
    samples = frozen_runs(plan.structure, seed)
    together, alone = GoldenModel(plan, state), GoldenModel(plan, state)
    expect_responses(together.present_all(samples), [alone.present(each) for each in samples])
    expect_state(together, alone)
    assert together.activity() == alone.activity() and len(chunks) >= 2


def model():
    design = small_design()
    return GoldenModel(quantise(design), random_state(structure_of(design), 0))


def test_a_batch_and_its_responses_are_sequences():
    batch = Batch(IMAGES, np.arange(9) + 5, Learn.READOUT, np.arange(9) % 3)
    assert [(each.number, each.label) for each in batch[-3:]] == [(11, 0), (12, 1), (13, 2)]
    responses = model().present_all(batch)
    first, *_, last = responses
    expect_responses([first, last], [responses[0], responses[-1]])
    expect_responses(responses[:], model().present_all(list(batch)))
    assert last.cycles is None and last.predicted == responses.predicted[8]
    assert not len(model().present_all([])) and not len(model().present_all(batch[:0]))


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (lambda: Batch(IMAGES, np.arange(8)), "9 whole numbers"),
        (lambda: Batch(IMAGES, np.arange(9), labels=np.full(9, 0.5)), "9 whole labels"),
        (
            lambda: Batch(IMAGES, np.arange(9), Learn.READOUT, np.eye(9, dtype=int)[4] * 3),
            "label 3",
        ),
        (lambda: Batch(IMAGES, np.arange(9) - 1), "number -1"),
        (lambda: Batch(IMAGES[:, 1:], np.arange(9)), "23 pixels"),
        (lambda: Batch(IMAGES / 2, np.arange(9)), "uint8"),
        (lambda: Batch(list(IMAGES), np.arange(9)), "holds an array"),
        (lambda: Batch([Events.of()] * 8 + [Events.of([(0, 23)])], np.arange(9)), "input 23"),
        (lambda: [Sample(IMAGES[0], learn=Learn.BOTH), Sample(IMAGES[0], label=3)] * 5, "label 3"),
        (lambda: [Sample(IMAGES[0], learn=Learn.BOTH), Sample(IMAGES[0], label=3)], "label 3"),
    ],
)
def test_a_bad_batch_is_refused_before_anything_is_learnt(batch, cause):
    core = model()
    with pytest.raises(InputError, match=cause):
        core.present_all(batch())
    expect_state(core, model())


@pytest.mark.parametrize("threads", ["0", "two", "-1", "1.5"])
def test_a_bad_count_of_threads_is_refused(threads, monkeypatch):
    monkeypatch.setenv("TRISPIKE_THREADS", threads)
    with pytest.raises(InputError, match="TRISPIKE_THREADS must be"):
        model().present_all(Batch(IMAGES, np.arange(9)))


@pytest.mark.parametrize("most", [1, 2, 7])
def test_a_shift_is_a_window_on_the_padded_image(most):
    grids = np.random.default_rng(0).integers(1, 256, (60, 4, 5, 2), np.uint8)
    padded = np.pad(grids, [(0, 0), (most, most), (most, most), (0, 0)])
    for number, moved in enumerate(shifted(grids, np.arange(60), most, seed=9)):
        word = random_word(9, Purpose.SHIFT.value, number, 0, 0, 0)
        top, left = divmod(word % (2 * most + 1) ** 2, 2 * most + 1)
        assert (moved == padded[number, top : top + 4, left : left + 5]).all()
