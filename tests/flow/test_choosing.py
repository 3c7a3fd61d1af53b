"""`init --data`, then `train` and `eval` with nothing set."""

import csv

import numpy as np
import pytest
from command import error, result, run
from sample_sets import bars, digits, save_npz
from sensors import drifting, gesture, tones, vibration, write_classes, write_csv

import trispike
from trispike.flow.choosing.encoders import level_edges


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def journey(preset, data, *options):
    chosen = result("init", preset, "--data", data, "-o", "d.toml", *options)["chosen"]
    trained = result("train", "d.toml", "--data", data, "-o", "n.npz")
    assert not trained["collapsed"]
    return chosen, trained, result("eval", "n.npz", "--data", data)


def with_test_part(folder, sensor, counts, **options):
    write_classes(folder / "train", sensor, counts, 1, **options)
    write_classes(folder / "test", sensor, [10] * len(counts), 2, **options)
    return folder


def test_sensors_with_offsets_are_learnt_and_the_curve_is_drawn(tmp_path):
    data = with_test_part(tmp_path / "data", drifting, [20, 25, 20], rows=60)
    chosen, trained, score = journey("signal", data)
    assert (score["samples"], score["classes"]) == (30, ["c0", "c1", "c2"])
    assert score["accuracy"] > 0.9 and chosen["network.step_s"] == 0.01
    assert trained["samples"] == 59  # the rest validate
    first, *_, last = trained["curve"]
    assert (
        first["training_accuracy"] < last["training_accuracy"] and last["validation_accuracy"] > 0.8
    )
    assert (
        last["validation_accuracy"]
        == result("eval", "n.npz", "--data", data, "--validation")["accuracy"]
    )
    drawn = run("train", "d.toml", "--data", data, "-o", "n.npz", "--epochs", 1, "--curve", "c.png")
    assert "validation" in drawn.err and (tmp_path / "c.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sensor", "counts", "rows"),
    [(vibration, [40] * 4, 2048), (gesture, [40, 25, 12, 30], None), (gesture, [6] * 4, 400)],
)
def test_other_sensors_need_nothing_set(tmp_path, sensor, counts, rows):
    data = with_test_part(tmp_path / "data", sensor, counts, rows=rows)
    assert journey("signal", data)[2]["accuracy"] >= 0.9


def test_the_test_part_has_no_say_and_the_users_keys_hold():
    random = np.random.default_rng(0)
    lessons = [(tones(n % 2, random), n % 2) for n in range(12)]
    one, other = ([(tones(2, random, rows) * rows, 5)] for rows in (10, 300))
    keys = {"network.neurons": 20, "encoder.kind": "delta", "network.step_s": 0.5}
    first, second = (
        trispike.choose_design("signal", {"train": lessons, "test": each}, keys).design
        for each in (one, other)
    )
    assert first == second
    assert (first.network.neurons, first.network.inputs, first.network.step_s) == (20, 4, 0.5)


def test_short_labels_are_taught_by_step_and_stream_from_a_table(tmp_path):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        labels = np.arange(30) % 2
        values = np.concatenate([tones(2 * label, random, 60) for label in labels])
        write_csv(tmp_path / f"data/{name}.csv", values, labels=np.repeat(labels, 60))
    chosen, _, score = journey("signal", "data", "--set", "signal.readings_per_step=1")
    assert chosen["signal.labels"] == "step" and score["labelled_steps"] == 1800
    result("stream", "n.npz", "data/test.csv", "-o", "answers.csv")
    with (tmp_path / "answers.csv").open() as file:
        answers = np.array([row["predicted"] for row in csv.DictReader(file)])
    assert np.mean(answers == np.repeat(labels, 60).astype(str)) == score["accuracy"] > 0.75


def test_a_channel_that_is_mostly_still_gets_edges_among_its_other_readings():
    readings = np.zeros((1000, 1), np.int16)
    readings[:16, 0] = np.arange(1, 17) * 100
    (edges,) = level_edges([readings], 8)
    assert edges[0] == 50 and len(set(edges)) == 7 and edges[-1] > 1200


def test_images_of_another_size_get_thresholds_that_suit_them():
    labels = np.arange(120) % 4
    save_npz("bars.npz", train=bars(labels, 0), test=bars(labels, 1))
    chosen, _, score = journey("tiny", "bars.npz")
    assert (chosen["network.inputs"], chosen["network.classes"], score["accuracy"]) == (16, 4, 1)
    assert chosen["neuron.threshold"] < trispike.load_design("tiny").neuron.threshold / 2


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "least"), [("tiny", 0.7), ("mnist-conv", 0.88)])
def test_small_digits_on_a_grey_ground_are_learnt(preset, least):
    def small(start, stop):
        images, labels = digits(start, stop)
        return images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)) / 2 + 60, labels

    save_npz("small.npz", train=small(0, 1500), test=small(3500, 4000))
    assert journey(preset, "small.npz")[2]["accuracy"] > least


def test_bright_images_get_enough_spikes_for_the_regular_code():
    random, labels = np.random.default_rng(0), np.arange(200) % 4
    patterns = random.uniform(40, 215, (4, 1024))
    images = (patterns[labels] + random.normal(0, 20, (200, 1024))).clip(0, 255).astype(np.uint8)
    data = save_npz("d.npz", train=(images[:160], labels[:160]), test=(images[160:], labels[160:]))
    few_passes = {"training.epochs": 3, "training.readout_epochs": 3}
    design = trispike.choose_design("mnist-650", data, few_passes).design
    assert trispike.evaluate(trispike.train(design, data).network, data).accuracy > 0.9


def test_data_of_the_wrong_kind_names_the_preset_for_it(tmp_path):
    write_classes(tmp_path / "data", tones, [2, 2])
    assert "init signal" in error("init", "tiny", "--data", "data", "-o", "d.toml")
    assert "such as tiny" in error("init", "signal", "--data", "excerpt", "-o", "d.toml")
    assert not (tmp_path / "d.toml").exists()
