import signal

import numpy as np
import pytest
from command import error, overrides, result, run
from draws import SMALL

import trispike
from trispike.flow import train as training

QUICK = ["tiny", "--data", "excerpt", "--limit", 1200, "--epochs", 1]


def test_tiny_learns_digits_and_stdp_is_what_does_it(tmp_path):
    trained = result("train", "tiny", "--data", "excerpt", "-o", tmp_path / "n.npz")
    assert (trained["samples"], trained["collapsed"]) == (4000, False)
    score = result("eval", tmp_path / "n.npz", "--data", "excerpt", "-o", tmp_path)
    assert score["samples"] == 1000 and min(score["accuracy"], score["vote_accuracy"]) > 0.75
    assert (tmp_path / "receptive_fields.png").stat().st_size > 10_000
    untrained = trispike.train(trispike.load_design("tiny", {"training.epochs": 0}), "excerpt")
    assert trispike.evaluate(untrained.network, "excerpt").accuracy < 0.5


def test_convolutional_preset_learns_digits():
    design = trispike.load_design(
        "mnist-conv", {"training.stdp_samples": 500, "training.readout_epochs": 2}
    )
    assert trispike.evaluate(trispike.train(design, "excerpt").network, "excerpt").accuracy > 0.93


def test_the_seed_and_nothing_else_changes_the_digest(tmp_path):
    def digest(*options):
        return result("train", *QUICK, *options, "-o", tmp_path / "n")["state_digest"]

    assert digest() == digest("--set", "hardware.lanes=3") != digest("--seed", 2)


def test_the_output_never_replaces_the_data(tmp_path):
    (tmp_path / "data.npz").write_text("precious")
    message = error("train", "tiny", "--data", tmp_path / "data.npz", "-o", tmp_path / "data.npz")
    assert "would replace" in message


def test_rtl_and_model_train_and_score_alike(tmp_path):
    random = np.random.default_rng(0)
    labels = np.arange(300) % 3
    images = random.integers(0, 255, (3, 23))[labels] * (random.random((300, 23)) < 0.8)
    np.savez(tmp_path / "data.npz", images=images, labels=labels)
    common = ["--data", tmp_path / "data.npz", "--on"]
    model, rtl = (
        result("train", "tiny", *overrides(SMALL), "-o", tmp_path / on, *common, on)
        | result("eval", tmp_path / on, *common, on)
        for on in ("model", "rtl")
    )
    assert rtl["cycles_per_sample"] > 100
    for key in ("state_digest", "accuracy", "vote_accuracy", "confusion", "synaptic_operations"):
        assert model[key] == rtl[key]


@pytest.mark.parametrize("stop_at", [500, 1200, 2200])
@pytest.mark.parametrize("how", ["signal", "crash"])
def test_an_interrupted_run_resumes_to_the_same_digest(tmp_path, monkeypatch, stop_at, how):
    whole, output = result("train", *QUICK, "-o", tmp_path / "whole"), tmp_path / "n.npz"
    monkeypatch.setattr(training, "CHECKPOINT_EVERY_S", 0 if how == "crash" else 1e9)
    monkeypatch.setattr("trispike.flow.backends.FAST_BATCH", 500)

    def progress(activity, done, total):
        if how == "signal" and done == stop_at:
            signal.raise_signal(signal.SIGINT)
        elif done > stop_at:
            raise trispike.RunError("power cut")

    design = trispike.load_design("tiny", {"training.epochs": 1})
    with pytest.raises(trispike.RunError):
        trispike.train(design, "excerpt", output, limit=1200, progress=progress)
    assert trispike.load_network(f"{output}.checkpoint").history.presented == stop_at
    assert "unfinished" in error("eval", f"{output}.checkpoint", "--data", "excerpt")
    assert "another design" in error("train", *QUICK, "--seed", 5, "-o", output)
    assert result("train", *QUICK, "-o", output)["state_digest"] == whole["state_digest"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["n.npz", "whole"]


@pytest.mark.parametrize(
    "keys",
    [
        {"rule.a2_minus": 0.3},
        {"neuron.inference_threshold": 1000},
        {"neuron.adaptation_rise": 0, "normalisation.enabled": "false"},
    ],
)
def test_a_collapse_is_said_plainly(tmp_path, keys):
    assert (
        "Learning has collapsed: "
        in run("train", *QUICK, *overrides(keys), "-o", tmp_path / "n").out
    )


def test_a_device_stands_beside_its_controls_and_a_worse_one_learns_worse():
    few = ("--data", "excerpt", "--limit", 2000, "--seeds", 1, "--workers", 1)
    hybrid, single = (
        result("compare", "tiny", *few, "--device", device) for device in ("seo-hybrid", "seo-wse2")
    )
    assert hybrid["ideal"] == single["ideal"]
    assert hybrid["device"]["accuracy"] > single["device"]["accuracy"] + 0.1
    assert hybrid["device"]["accuracy"] > hybrid["device_without_normalisation"]["accuracy"]
    assert "weight normalisation" in hybrid["report"]["not_from_device"]


def test_two_commands_lead_from_a_measurement_to_a_network(tmp_path, pytestconfig):
    for kind, name in (("pulses", "pulses"), ("stdp", "pairs")):
        measured = pytestconfig.rootpath / f"examples/measurements/{name}.csv"
        result("fit", kind, measured, "-o", tmp_path / "cell.toml")
    trained = result(
        "train",
        "tiny",
        "--data",
        "excerpt",
        "--device",
        tmp_path / "cell.toml",
        "-o",
        tmp_path / "n",
    )
    assert len(trained["device"]["from_device"]) == 3
    (tmp_path / "cell.toml").unlink()  # the network stands alone
    assert result("eval", tmp_path / "n", "--data", "excerpt")["accuracy"] > 0.6


@pytest.mark.slow
def test_window_measures_the_rtl_within_five_percent(tmp_path):
    overlay = result("window", "li-inse", "-o", tmp_path / "window.png")
    assert overlay["rtl_equals_model"] and overlay["table_error"] < 0.05 < overlay["trace_error"]
    assert (tmp_path / "window.png").stat().st_size > 10_000
