"""Designs with [[layers]], as a user meets them."""

import csv
from pathlib import Path

import numpy as np
import pytest
from command import error, overrides, result, run
from networks import random_network
from PIL import Image

import trispike
from trispike.flow.inside import draw_membranes, draw_raster, look_inside
from trispike.flow.pictures import draw_receptive_fields, draw_weights
from trispike.model.design.file import commented_toml
from trispike.model.network.file import History, Network
from trispike.model.network.samples import Events, Sample
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.errors import RunError

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_layers.toml"
SMALL = {"layers.1.neurons": 32}


def trained(keys=None, limit=60, **options):
    design = trispike.load_design(EXAMPLE, SMALL | (keys or {}))
    return trispike.train(design, "excerpt", limit=limit, **options)


def weights(network):
    return [layer.weights for layer in network.state.layers]


def changed_layers(network):
    fresh = initial_state(network.design, quantise(network.design).structure).layers
    return [(now != was.weights).any() for now, was in zip(weights(network), fresh, strict=True)]


def untrained(design):
    state = initial_state(design, quantise(design).structure)
    names = tuple(f"${n}\\" for n in range(design.network.classes))
    history = History(class_names=names, is_subset=False, source_digest="", samples=1)
    return Network(design, state, np.zeros(state.readout.shape, np.int64), history)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    path = tmp_path_factory.mktemp("layers") / "net.npz"
    command = "train", EXAMPLE, "--data", "excerpt", "--limit", 1500, "-o", path
    assert not result(*command, "--set", "layers.1.neurons=64")["collapsed"]
    return path


def test_two_stacked_layers_learn(example):
    score = result("eval", example, "--data", "excerpt", "--validation", "--limit", 400)
    assert score["accuracy"] > 0.75 and score["vote_accuracy"] > 0.7
    assert score["spikes"] == pytest.approx(sum(score["layer_spikes"]))


def test_each_layer_learns_in_its_own_pass():
    seen = []
    trained(observe=lambda network: seen.append(changed_layers(network)))
    assert seen == [[True, False, False], [True, True, False], [True, True, True]]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"layers.0.rule.kind": "none"}, [False, True, True]),
        ({"layers.1.rule.kind": "none"}, [True, False, True]),
        ({"readout.error": "none"}, [True, True, False]),
    ],
)
def test_what_has_no_rule_keeps_its_weights(keys, expected):
    assert changed_layers(trained(keys).network) == expected


def test_a_design_in_which_nothing_learns_is_not_trained():
    with pytest.raises(trispike.InputError, match="nothing would learn"):
        trained({"rule.kind": "none", "readout.error": "none"})


def test_a_run_resumes_within_the_second_layer(tmp_path, monkeypatch):
    def stop(network):
        if network.history.presented > 120:
            raise RunError("stopped")

    whole = trained(limit=100).network
    monkeypatch.setattr("trispike.flow.train.USUAL_BATCH", 20)
    monkeypatch.setattr("trispike.flow.train.CHECKPOINT_EVERY_S", 0)
    with pytest.raises(RunError):
        trained(limit=100, output=tmp_path / "n.npz", observe=stop)
    assert trispike.load_network(tmp_path / "n.npz.checkpoint").history.presented == 120
    trained({"layers.1.hardware.lanes": 2}, limit=100, output=tmp_path / "n.npz")
    assert trispike.load_network(tmp_path / "n.npz").state_digest == whole.state_digest


def test_a_layer_can_be_added_to_a_trained_network(example):
    start = trispike.load_network(example)
    keys = {"layers.1.neurons": 64, "layers.2.neurons": 8, "layers.2.neuron.threshold": 1}
    keys |= {"layers.0.rule.kind": "none", "layers.1.rule.kind": "none"}
    grown = trained(keys, start=start).network
    assert all(map(np.array_equal, weights(grown)[:2], weights(start)[:2]))
    assert changed_layers(grown)[2]


@pytest.mark.parametrize("layer", [0, 1])
def test_a_silent_layer_is_named(layer):
    collapse = trained({f"layers.{layer}.neuron.inference_threshold": 1000}).collapse
    assert f"lower layers.{layer}.neuron.inference_threshold" in collapse


@pytest.mark.parametrize("seed", range(8))
def test_a_written_design_has_the_same_plan(seed, tmp_path):
    design = random_network(seed)
    (tmp_path / "d.toml").write_text(commented_toml(design, tmp_path))
    plans = [quantise(each) for each in (design, trispike.load_design(tmp_path / "d.toml"))]
    assert plans[0].structure == plans[1].structure
    for ours, theirs in zip(plans[0].layers, plans[1].layers, strict=True):
        assert ours.registers == theirs.registers
        assert all(map(np.array_equal, ours.tables, theirs.tables))


def test_a_presets_one_layer_is_entry_0():
    structure = quantise(trispike.load_design("tiny", {"layers.1.neurons": 7})).structure
    assert [shape.kernels for shape in structure.layers] == [64, 7, 10]
    structure = quantise(trispike.load_design("mnist-conv", {"layers.0.neurons": 7})).structure
    assert structure.first.is_patches and structure.first.kernels == 7


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("layers.1.nuerons=3", "did you mean layers.1.neurons"),
        ("layers.1.threshold=3", "did you mean layers.1.neuron.threshold"),
        ("layers.3.neurons=3", "N from 0 to 2"),
        ("layers.1.readout.rate=0.1", "layers.1 cannot have its own [readout]"),
        ("layers.1.conv.kernel=7", "layers.1: conv.kernel = 7 does not fit 6x6 pixels"),
        ("layers.2.conv.kernel=3", "layers.2: the dense layer before it has 128 neurons"),
        ("layers.1.neuron.threshold=[1,2]", "layers.1: neuron.threshold has 2 values"),
        ("layers.1.connection.delay_s=100", "20.48 s is the longest"),
        (f"layers=[{'{},' * 16}]", "16 layers before the read-out, over the limit of 15"),
        ("layers=3", "[[layers]]"),
        ("layers.0.neurons=8192", "layers.0: the network has 1,179,648 neurons"),
        ("network.neurons=9", "every layer has its own; set layers.N.neurons"),
        ("neuron.inference_threshold=9", "every layer has its own"),
        ("layers.1.connection.tap_s=0.01", "no effect, as connection.taps is 1"),
        ("layers.0.conv.learn_every=4", "no effect"),
        ("layers.0.device.amplitude=0.1", "device.name is not set"),
        ("layers.1.rule.kind=none layers.1.rule.a2_plus=0.1", 'as rule.kind is "none"'),
        ("rule.kind=none normalisation.cap=0.1", 'as rule.kind is "none"'),
        ("encoder.kind=spikes encoder.spikes_per_sample=9", "no effect"),
        ("readout.error=none readout.rate=0.1", "no effect"),
    ],
)
def test_a_bad_layer_gets_one_message(assignment, cause, tmp_path):
    options = [word for each in assignment.split() for word in ("--set", each)]
    assert cause in error("init", EXAMPLE, *options, "-o", tmp_path / "d.toml")


def test_a_files_idle_keys_are_refused(tmp_path):
    path = tmp_path / "d.toml"
    path.write_text('[[layers]]\nrule = { kind = "none", a2_plus = 0.1 }')
    assert "layers.0.rule.a2_plus has no effect" in error("init", path, "-o", tmp_path / "e")
    path.write_text("[conv]\nkernel = 3\n[[layers]]\nneurons = 4")
    assert "no layer takes the [conv] table" in error("init", path, "-o", tmp_path / "e")


def test_eval_writes_each_prediction_and_draws_one_sample(example, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    command = "eval", example, "--data", "excerpt", "--limit", 50
    score = result(*command, "-o", tmp_path, "--sample", 49)
    assert (tmp_path / "predictions.csv").read_text() == "mine"
    with Path(score["files"].pop("predictions")).open() as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows[:5]] == list("72104")
    assert np.mean([row["predicted"] == row["label"] for row in rows]) == score["accuracy"]
    for row in rows:
        assert np.argmax([int(row[f"score {n}"]) for n in range(10)]) == int(row["predicted"])
    assert all(Image.open(path).width > 500 for path in score["files"].values())

    assert "0 to 49" in error(*command, "-o", tmp_path, "--sample", 50)
    assert "give -o too" in error(*command, "--sample", 0)


def test_the_inside_of_one_neuron_is_what_its_equation_gives():
    neuron = {"threshold": 1.2, "inhibition": "none"}
    entry = {
        "neurons": 1,
        "neuron": neuron,
        "synapse": {"weight_bits": 2},
        "rule": {"kind": "none"},
    }
    design = trispike.load_design("tiny", {"network.inputs": 1, "layers": [entry]})
    network = untrained(design)
    network.state.weights[:] = 2  # half of the range
    trace = look_inside(network, Sample(Events.of([(n, 0) for n in (0, 2, 3, 7)]))).layers[0]
    assert trace.steps.tolist() == [0, 2, 3, 7]
    assert trace.potentials[:, 0].tolist() == [0.5, 1, 1.5, 0.5]
    assert trace.spikes.tolist() == [[3, 0, 1]] and trace.thresholds.tolist() == [1.25]


@pytest.mark.parametrize("kind", ["mnist-conv", "acoustic", 5, "blank"])
def test_every_kind_of_network_can_be_drawn(kind, tmp_path):
    design = random_network(5) if kind in (5, "blank") else trispike.load_design(kind)
    raster = np.random.default_rng(0).random((2, design.network.inputs)) < 0.6
    network = untrained(design)
    inside = look_inside(network, Sample(Events.from_raster(raster * (kind != "blank"))))
    draw_raster(network, inside, "$\\", tmp_path / "raster.png")
    draw_membranes(network, inside, "$\\", tmp_path / "membranes.png")
    if kind == 5:
        draw_receptive_fields(network, tmp_path / "fields.png")
        draw_weights(network, tmp_path / "weights.png")
    assert all(np.asarray(Image.open(path)).std() > 10 for path in tmp_path.glob("*.png"))


def test_saturation_is_reported(tmp_path):
    keys = {"network.inputs": 2, "network.neurons": 0, "network.classes": 2}
    keys |= {"encoder.kind": "spikes", "readout.bias": 500, "readout.leak_tau_s": 1}
    x = np.zeros((4, 30, 2), bool)
    x[range(4), range(4), [0, 1, 0, 1]] = True
    np.savez(tmp_path / "d.npz", x_train=x[:2], y_train=[0, 1], x_test=x[2:], y_test=[0, 1])
    data = "--data", tmp_path / "d.npz"
    result("train", "tiny", *overrides(keys), *data, "-o", tmp_path / "n.npz")
    assert result("eval", tmp_path / "n.npz", *data)["saturated"] == 2
    assert "stopped at the end of its range" in run("eval", tmp_path / "n.npz", *data).out
