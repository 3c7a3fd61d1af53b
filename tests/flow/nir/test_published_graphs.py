"""The graphs of Pedersen et al. 2024. With -s these print the figures of docs/results/nir.md."""

import nir
import numpy as np
import pytest
from command import result
from data_sets import data_set
from nir_graphs import responses, simulate

from trispike.flow.backends import open_core
from trispike.flow.nir.importing import import_nir
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Sample
from trispike.model.plan.quantise import quantise


def exact_trace():
    """Columns of the input, the potential and the spikes."""
    return np.loadtxt(data_set("nir") / "lif_exact.csv", delimiter=",")


@pytest.mark.parametrize("on", ["model", pytest.param("rtl", marks=pytest.mark.slow)])
@pytest.mark.parametrize("framework", ["norse", None])
def test_norses_neuron_follows_the_exact_solution(framework, on):
    path, exact = data_set("nir") / "lif_norse.nir", exact_trace()
    network = import_nir(path, {"network.step_s": 1e-4}, framework=framework).network
    with open_core(network.design, network.state, on) as core:
        (response,) = core.present_all([Sample(Events.from_raster(exact[:, :1]))])
    assert response.spikes[:, 0].tolist() == np.flatnonzero(exact[:, 2]).tolist() != []


def test_rockpools_graph_gives_its_step_and_fires_within_an_input_spike_of_it():
    path, exact = data_set("nir") / "lif_rockpool.nir", exact_trace()
    network = import_nir(path, {"neuron.reset": "zero"}, framework="rockpool").network
    (response,) = responses(network, exact[:, None, :1])
    assert network.design.network.step_s == 1e-4
    assert abs(response.spikes[:, 0] - np.flatnonzero(exact[:, 2])).max() <= 10


@pytest.mark.parametrize(
    ("name", "reset", "keys"),
    [
        ("braille_noDelay_bias_zero", "zero", {}),
        ("braille_noDelay_noBias_subtract", "subtract", {"neuron.reset": "subtract"}),
        ("braille_noDelay_noBias_subtract", "subtract", {"neuron.reset": "subtract-now"}),
    ],
)
def test_braille_is_within_a_point_of_floating_point(name, reset, keys):
    path, keys = data_set("nir") / f"{name}.nir", keys | {"encoder.kind": "spikes"}
    with np.load(data_set("braille") / "braille.npz") as data:
        inputs = np.concatenate((data["x_train"], data["x_test"])).swapaxes(0, 1)
        labels = np.concatenate((data["y_train"], data["y_test"]))
    counts = simulate(nir.read(path), inputs, reset).sum(axis=0)
    floating = (counts.argmax(axis=1) == labels).mean()
    network = import_nir(path, keys).network
    ours = np.mean([each.predicted for each in responses(network, inputs)] == labels)
    print(f"{name} {keys}: {floating:.1%} in floating point, {ours:.1%} here")
    assert floating > 0.96 and abs(ours - floating) < 0.01

    nested = import_nir(path.with_stem(f"{name}_subgraph"), keys).network
    assert (nested.design, nested.state_digest) == (network.design, network.state_digest)


@pytest.mark.parametrize("options", [(), ("--from", "sinabs", "--set", "encoder.kind=spikes")])
def test_sinabs_convolutions_read_event_recordings(options, tmp_path):
    result("nir", "import", data_set("nir") / "cnn_sinabs.nir", *options, "-o", tmp_path / "n.npz")
    scored = result("eval", tmp_path / "n.npz", "--data", data_set("nmnist"))
    print(f"cnn_sinabs: {scored['accuracy']:.0%}")
    assert scored["samples"] == 100 and scored["accuracy"] >= 0.97


def test_a_neuron_that_rests_above_its_threshold_fires_by_itself():
    path, silence = data_set("nir") / "two_lif_neurons.nir", np.zeros((1000, 1, 1))
    network, content = import_nir(path, {"network.step_s": 1e-4}).network, nir.read(path)
    content.edges = [("in", "linear1"), ("linear1", "lif1"), ("lif1", "out")]
    model = GoldenModel(quantise(network.design), network.state)
    model.present(Sample(Events.from_raster(silence[:, 0])))
    assert model.activity()[0].spikes == simulate(content, silence).sum() == 5
