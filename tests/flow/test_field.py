"""New classes, new wearers and the answer "unknown"."""

import numpy as np
import pytest
from command import error, result, run
from sample_sets import BARS_DESIGN, bars, save_npz
from sensors import tones

import trispike
from trispike.datasets.examples import unpacked, with_examples
from trispike.datasets.inputs import Stepwise
from trispike.datasets.rasters import Raster
from trispike.model.design.file import with_keys
from trispike.model.network.samples import Readings

CLASSES = np.repeat(np.arange(3), 30)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """n.npz knows three classes and has an output to spare; four.npz has a fourth."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.toml").write_text(BARS_DESIGN)
    save_npz("three.npz", train=bars(CLASSES, 0), test=bars(CLASSES, 1))
    save_npz("four.npz", train=bars([3] * 10, 2), test=bars(np.arange(40) % 4, 3))
    result("train", "small.toml", "--data", "three.npz", "-o", "n.npz")
    return tmp_path


def recordings(labels, seed, gain=1):
    random = np.random.default_rng(seed)
    return [(tones(label, random) * gain, f"c{label}") for label in labels]


def lessons(labels, seed, gain=1):
    return {"train": recordings(labels, seed, gain), "test": recordings([0], 99)}


@pytest.fixture(scope="module")
def two_tones():
    data = lessons([0, 2] * 30, 0)
    design = trispike.choose_design("signal", data, {"encoder.kind": "levels"}).design
    return trispike.train(with_keys(design, {"training.epochs": 20}), data).network


def test_a_spare_output_learns_a_new_class(folder):
    trained = result("train", "n.npz", "--data", "four.npz", "-o", "m.npz")
    assert (trained["samples"], trained["classes"]) == (10, ["0", "1", "2", "3"])
    assert result("eval", "m.npz", "--data", "four.npz")["accuracy"] == 1


def test_without_a_spare_output_one_must_be_added(folder):
    result(
        "train", "small.toml", "--data", "three.npz", "-o", "n.npz", "--set", "network.classes=3"
    )
    command = ("train", "n.npz", "--data", "four.npz", "-o", "m.npz")
    assert "no spare output" in error(*command) and not (folder / "m.npz").exists()
    assert "can only rise" in error(*command, "--set", "network.classes=2")
    result(*command, "--set", "network.classes=4")
    assert result("eval", "m.npz", "--data", "four.npz")["accuracy"] == 1


def test_a_network_may_keep_no_examples(folder):
    none = ("--set", "training.kept_per_class=0")
    assert len(unpacked(trispike.load_network("n.npz").history.examples)) == 90
    result("train", "small.toml", "--data", "three.npz", "-o", "n.npz", *none)
    assert not trispike.load_network("n.npz").history.examples
    assert "keeps no examples" in run("train", "n.npz", "--data", "four.npz", "-o", "m.npz").err


def test_every_kind_of_input_is_kept_whole():
    raster, readings = Raster.of(np.eye(9, dtype=bool)), Readings.of([[-5, 7], [1, 32767]])
    given = [
        trispike.Events.of([(0, 3), (9, 1)], steps=20),
        raster,
        Stepwise(readings, np.array([-1, 2])),
    ]
    kept = unpacked(with_examples(b"", np.fromiter(given, object), np.arange(3), 5))
    events, bits, stepwise = (example.input for example in kept)
    assert (events.inputs.tolist(), events.length) == ([[0, 3], [9, 1]], 20)
    assert np.array_equal(bits.spikes(), np.eye(9)) and stepwise.labels.tolist() == [-1, 2]
    assert np.array_equal(stepwise.stimulus.values, readings.values)


def test_a_gated_network_learns_a_class_and_the_kept_examples_save_the_others(two_tones):
    more, old, new = lessons([1] * 8, 1), recordings([0, 2] * 30, 2), recordings([1] * 30, 3)
    taught = trispike.train(two_tones, more).network
    assert min(trispike.evaluate(taught, each).accuracy for each in (old, new)) >= 0.9


def test_a_new_wearer_is_learnt_beside_the_first(two_tones):
    first, weaker = recordings([0, 2] * 30, 2), recordings([0, 2] * 30, 3, gain=0.15)
    adapted = trispike.train(two_tones, lessons([0, 2] * 5, 1, gain=0.15)).network
    assert trispike.evaluate(two_tones, weaker).accuracy < 0.8
    assert min(trispike.evaluate(adapted, each).accuracy for each in (first, weaker)) >= 0.9


def test_a_learner_takes_a_class_sample_by_sample_and_saves_it(two_tones, tmp_path):
    shown, tests = recordings([1] * 10, 1), recordings([0, 1, 2] * 20, 2)
    with trispike.Learner(two_tones) as learner:
        assert learner.answer(shown[0][0]) in ("c0", "c2")
        for values, label in shown:
            learner.learn(values, label)
        answers = [learner.answer(values) == label for values, label in tests]
    learner.save(tmp_path / "n.npz")
    score = trispike.evaluate(trispike.load_network(tmp_path / "n.npz"), tests + shown)
    assert score.accuracy == np.mean(answers) >= 0.9 and score.left_out == 10


@pytest.mark.slow
def test_the_rtl_learns_a_new_class_as_the_model_does(folder):
    def digests(on):
        command = ("train", "n.npz", "--data", "four.npz", "-o", "m.npz", "--on", on)
        with trispike.Learner(trispike.load_network("n.npz"), on) as learner:
            learner.learn(bars([3], 2)[0][0].reshape(4, 4), 3)
        return result(*command)["state_digest"], learner.network.state_digest

    assert digests("rtl") == digests("model")


def test_a_small_lead_is_unknown_which_is_right_for_a_foreign_class(folder):
    assert "never learnt (3)" in error("eval", "n.npz", "--data", "four.npz")
    lead = result("eval", "n.npz", "--data", "three.npz")["usual_lead"]
    threshold = ("--set", f"readout.unknown_below={lead * 3 // 4}")
    score = result("eval", "n.npz", "--data", "four.npz", *threshold)
    assert (score["unknown"], score["accuracy"], np.sum(score["confusion"])) == (10, 1, 30)
    design = trispike.load_design("n.npz", {"readout.unknown_below": lead * 3 // 4})
    with trispike.Learner(trispike.load_network("n.npz").rescheduled(design)) as learner:
        images = [*bars([1, 3], 5)[0], np.zeros(16)]
        assert [learner.answer(image) for image in images] == ["1", "unknown", None]
