"""`train NET`, checkpoints, and the files that `train` and `eval` must leave alone."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from command import error, result, run
from sample_sets import BARS_DESIGN, bars, digits, save_npz

import trispike
from trispike.flow import pictures

CLASSES = np.repeat(np.arange(3), 30)
TEST_DIGITS = digits(3500, 4000)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds small.toml, three.npz and n.npz, which was trained from them."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.toml").write_text(BARS_DESIGN)
    save_npz("three.npz", train=bars(CLASSES, 0), test=bars(CLASSES, 1))
    result("train", "small.toml", "--data", "three.npz", "-o", "n.npz")
    return tmp_path


def test_the_confusions_title_counts_the_unknown_answers(folder, monkeypatch):
    titles = []
    monkeypatch.setattr(
        pictures, "save_figure", lambda figure, *_: titles.append(figure.axes[0].get_title())
    )
    lead = result("eval", "n.npz", "--data", "three.npz")["usual_lead"]
    design = trispike.load_design("n.npz", {"readout.unknown_below": lead + 1})
    network = replace(trispike.load_network("n.npz"), design=design)
    score = trispike.evaluate(network, "three.npz")
    pictures.draw_confusion(score, network.history.class_names, folder / "confusion.png")
    assert score.unknown and titles == [
        f"{score.accuracy:.1%} of 90 held-out samples; {score.unknown} unknown"
    ]


@pytest.fixture(scope="module")
def digits_network():
    design = trispike.load_design("tiny", {"training.epochs": 2})
    return trispike.train(design, "excerpt", limit=1500).network


def test_two_more_samples_keep_what_was_learnt(folder):
    save_npz("more.npz", train=bars([0, 1], 2), test=bars(CLASSES, 1))
    assert result("train", "n.npz", "--data", "more.npz", "-o", "m.npz")["samples"] == 2
    score = result("eval", "m.npz", "--data", "more.npz")
    assert (score["accuracy"], score["classes"]) == (1, ["0", "1", "2"])


def test_a_new_look_of_one_class_is_learnt(folder):
    def new_look(seed):
        return bars([3] * 12, seed)[0], [0] * 12

    save_npz("more.npz", train=new_look(2), test=new_look(3))
    assert result("eval", "n.npz", "--data", "more.npz")["accuracy"] < 0.9
    result("train", "n.npz", "--data", "more.npz", "-o", "m.npz")
    for data in ("more.npz", "three.npz"):
        assert result("eval", "m.npz", "--data", data)["accuracy"] == 1


def test_another_scale_and_another_design_are_refused(folder):
    def refusal(lessons, *options):
        save_npz("more.npz", train=lessons, test=bars(CLASSES, 1))
        return error("train", "n.npz", "--data", "more.npz", "-o", "m.npz", *options)

    assert "0 is black and 1 is white" in refusal((bars(CLASSES, 2)[0] / 500, CLASSES))
    assert "keeps its readout.rate" in refusal(bars(CLASSES, 2), "--set", "readout.rate=0.1")
    assert not (folder / "m.npz").exists()


@pytest.mark.parametrize("kept", [(4, 9), (1,)])
def test_many_samples_of_some_classes_do_not_wreck_the_others(digits_network, tmp_path, kept):
    images, labels = digits(1500, 3500)
    is_kept = np.isin(labels, kept)
    source = save_npz(
        tmp_path / "d.npz", train=(images[is_kept], labels[is_kept]), test=TEST_DIGITS
    )
    votes = digits_network.votes.copy()
    further = trispike.train(digits_network, source).network
    before, after = (trispike.evaluate(each, source) for each in (digits_network, further))
    assert (further.state.readout != digits_network.state.readout).any()
    assert after.accuracy > before.accuracy - 0.02 > 0.6
    assert after.vote_accuracy > before.vote_accuracy - 0.02
    assert np.array_equal(digits_network.votes, votes)


def test_enough_of_every_class_moves_the_layer_on_and_helps(digits_network, tmp_path):
    source = save_npz(tmp_path / "d.npz", train=digits(1500, 3500), test=TEST_DIGITS)
    further = trispike.train(digits_network, source).network
    assert (further.state.weights != digits_network.state.weights).any()
    before, after = (trispike.evaluate(each, source) for each in (digits_network, further))
    assert after.accuracy > before.accuracy


def test_few_samples_move_the_layer_only_if_epochs_are_given(digits_network, tmp_path):
    digits_network.save(tmp_path / "n.npz")
    source = save_npz(tmp_path / "d.npz", train=digits(1500, 1540), test=TEST_DIGITS)
    command = ("train", tmp_path / "n.npz", "--data", source, "-o", tmp_path / "m.npz")

    def moved_share():
        weights = trispike.load_network(tmp_path / "m.npz").state.weights
        return np.mean(weights != digits_network.state.weights)

    assert "only the read-out learns" in run(*command).err and moved_share() == 0
    assert run(*command, "--epochs", 3).status == 0 and 0 < moved_share() < 0.5


def interrupted(design, data, output, number=signal.SIGINT):
    def progress(*_):
        signal.raise_signal(number)
        raise OSError("the terminal is gone")

    with pytest.raises(trispike.RunError, match="interrupted"):
        trispike.train(design, data, output, progress=progress)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_going_on_resumes_after_a_signal_with_its_record(
    digits_network, tmp_path, name, monkeypatch
):
    monkeypatch.setattr("trispike.flow.backends.FAST_BATCH", 500)
    images, labels = digits(1500, 2300)
    lessons = images[labels != 0], labels[labels != 0]
    source = save_npz(tmp_path / "d.npz", train=lessons, test=TEST_DIGITS)
    whole = trispike.train(digits_network, source).network
    interrupted(digits_network, source, tmp_path / "m.npz", signal.Signals[name])
    assert trispike.load_network(tmp_path / "m.npz.checkpoint").history.presented == 500
    resumed = trispike.train(digits_network, source, tmp_path / "m.npz").network
    assert (resumed.state_digest, resumed.history) == (whole.state_digest, whole.history)


@pytest.mark.slow
def test_a_terminal_that_closes_leaves_a_checkpoint(tmp_path):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "trispike", "train", "tiny", "--epochs", "1000"]
    command += ["--data", "excerpt", "-o", tmp_path / "n.npz"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        while b"STDP" not in os.read(ours, 4096):
            time.sleep(0.01)
        os.close(ours)
        process.send_signal(signal.SIGHUP)
        process.wait(60)
    assert trispike.load_network(tmp_path / "n.npz.checkpoint").history.presented > 0


@pytest.mark.parametrize("content", ["notes", "a finished network"])
def test_a_users_file_with_the_checkpoints_name_stays(folder, content):
    precious = b"notes" if content == "notes" else (folder / "n.npz").read_bytes()
    (folder / "m.npz.checkpoint").write_bytes(precious)
    design = trispike.load_design("small.toml", {"training.readout_epochs": 2})
    interrupted(design, "three.npz", "m.npz")
    assert trispike.load_network("m.npz.2.checkpoint").history.presented == 90
    trispike.train(design, "three.npz", "m.npz")
    assert [path.read_bytes() for path in folder.glob("*.checkpoint")] == [precious]


@pytest.mark.parametrize("name", ["thesis.docx", "other.npz", "idx/train-labels-idx1-ubyte"])
def test_an_output_that_is_a_users_file_is_refused_before_the_data_is_read(folder, name):
    (folder / "idx").mkdir()
    (folder / name).write_bytes((folder / "three.npz").read_bytes())
    assert "would be lost" in error("train", "small.toml", "--data", "idx", "-o", name)
    with pytest.raises(trispike.InputError, match="would be lost"):
        trispike.train(trispike.load_design("small.toml"), "idx", name)
    assert (folder / name).read_bytes() == (folder / "three.npz").read_bytes()


def test_eval_checks_its_pictures_before_it_scores(folder):
    (folder / "confusion.png").write_text("the user's")
    assert "confusion.png exists" in error("eval", "n.npz", "--data", "missing", "-o", ".")
    assert not (folder / "receptive_fields.png").exists()
