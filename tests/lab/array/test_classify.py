from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from array_rigs import DIGITS, digits, preset

from trispike.datasets.splits import Dataset, scoring_set, training_set
from trispike.flow.train import train
from trispike.host.array import ArrayFault
from trispike.lab.array.camera import sense
from trispike.lab.array.synapses import infer
from trispike.model.design.file import changed, load_design
from trispike.model.network.samples import UNANSWERED
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.studies.array_trials import paper_form


def with_keys(network, **keys):
    return replace(network, design=changed(network.design, {"array": keys}))


def some(count):
    network, data = digits()
    return network, Dataset(data.pixels[:count], data.labels[:count])


def test_sensing_needs_the_light():
    lit, dark = sense(*some(60)).answers, sense(*some(60), dark=True).answers
    assert lit.ideal_accuracy > 0.85
    assert lit.accuracy >= lit.ideal_accuracy - 0.05
    assert (lit.unanswered, dark.unanswered, dark.accuracy) == (0, 60, 0)


def test_noise_is_no_evidence_even_for_a_network_that_fires_at_anything():
    network, data = some(12)
    eager = changed(network.design, {"neuron": {"inference_threshold": 0.1}})
    dim = with_keys(replace(network, design=eager), light_mw_cm2=8)
    blank = np.arange(12) % 3 == 1
    pixels = np.where(blank[:, None], 0, data.pixels).astype(np.uint8)
    answers = sense(dim, Dataset(pixels, data.labels)).answers
    assert (answers.predicted == UNANSWERED).tolist() == blank.tolist()


def test_the_synapses_give_no_class_without_a_spike_or_a_learnt_read_out(tmp_path):
    network = train(paper_form(preset()), "excerpt", classes=DIGITS, limit=200).network
    pixels, labels = scoring_set("excerpt", network.design, network.history, limit=6)
    pixels = pixels * np.array([[1], [0], [1], [1], [0], [1]], np.uint8)
    answers = infer(network, Dataset(pixels, labels), tmp_path / "answers.csv").answers
    assert (answers.unanswered, answers.predicted[[1, 4]].tolist()) == (2, [UNANSWERED] * 2)
    assert (tmp_path / "answers.csv").read_text().splitlines()[2] == f"1,{DIGITS[labels[1]]},"
    unlearnt = initial_state(network.design, quantise(network.design).structure).readout
    network = replace(network, state=network.state._replace(readout=unlearnt))
    assert infer(network, Dataset(pixels, labels)).answers[1:] == (0, 0, 6)


def test_the_erase_takes_away_what_lingers():
    network, data = some(1)
    erased = sense(network, data).lingering
    hurried = sense(with_keys(network, erase_s=0, recover_s=0.01), data).lingering
    assert abs(erased.in_frame) < 0.02 < abs(hurried.in_frame)
    assert abs(erased.in_cells) < hurried.in_cells / 2


def test_an_untrained_network_learns_through_the_array():
    design = changed(preset(), {"training": {"epochs": 0, "readout_epochs": 1}})
    blank, data = train(design, "excerpt", classes=DIGITS, limit=4).network, some(40)[1]
    learnt = sense(blank, data, lessons=training_set("excerpt", design, DIGITS, 300)[0])
    assert learnt.answers.accuracy > sense(blank, data).answers.accuracy + 0.2


def test_tiled_inference_needs_the_weights_in_their_places():
    right, shuffled = infer(*some(40)), infer(*some(40), shuffled=True)
    assert right.answers.ideal_accuracy > 0.85
    assert right.answers.accuracy >= right.answers.ideal_accuracy - 0.05
    assert shuffled.answers.accuracy < 0.55
    np.testing.assert_allclose(right.estimated, right.spent, rtol=0.35)


def test_the_papers_form_is_written_once():
    design = load_design(Path(__file__).parents[3] / "examples" / "array" / "paper-form.toml")
    assert design.model_dump() == paper_form(preset()).model_dump()
    network = train(design, "excerpt", classes=DIGITS).network
    result = infer(network, scoring_set("excerpt", network.design, network.history, limit=120))
    assert result.spent.pulses_per_cell < 12
    assert result.answers.accuracy >= result.answers.ideal_accuracy - 0.05 > 0.4


def test_weights_that_decay_are_refreshed_or_refused():
    network = train(paper_form(preset()), "excerpt", classes=DIGITS).network
    data = scoring_set("excerpt", network.design, network.history, limit=48)
    slow = with_keys(network, conversion_s=8244e-6, averages=4, spike_steps=16, retention_s=2400)
    refreshed = infer(slow, data)
    assert refreshed.rewrites > 0
    assert refreshed.answers.accuracy >= refreshed.answers.ideal_accuracy - 0.1
    with pytest.raises(ArrayFault, match="DECAY"):
        infer(with_keys(slow, retention_s=60), data)
