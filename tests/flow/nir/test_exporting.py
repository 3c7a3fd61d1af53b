"""Networks as graphs: against the graphs' equations, and imported again."""

import nir
import numpy as np
import pytest
from command import error, overrides, result
from nir_graphs import EXPORTED, network_with, scores, share_alike, simulate, spikes_for

from trispike.flow.nir.exporting import export_nir, export_notes
from trispike.flow.nir.importing import import_nir
from trispike.model.design.layers import hidden_layers
from trispike.model.network.file import load_network
from trispike.support.errors import InputError


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_graph_scores_as_the_network(name, tmp_path):
    network = network_with(EXPORTED[name])
    export_nir(network, tmp_path / "net.nir")
    is_square = "not square" not in " ".join(export_notes(network.design))
    content = nir.read(tmp_path / "net.nir", type_check=is_square)
    inputs = spikes_for(content.nodes["input"].input_type["input"], steps=12)
    assert share_alike(scores(network, inputs), simulate(content, inputs).sum(axis=0)) >= 0.75


@pytest.mark.parametrize(
    "firing",
    [
        {},
        {"neuron.reset": "subtract-late"},
        {"layers.0.neuron.reset": "subtract", "layers.0.neuron.spikes_per_step": 3},
    ],
)
@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_graph_comes_back_with_its_step_and_resets(name, firing, tmp_path):
    def conventions(design):
        neurons = [layer.neuron for layer in hidden_layers(design)]
        resets = [(each.reset, each.spikes_per_step) for each in neurons]
        return design.network.step_s, design.encoder.steps, resets

    network = network_with(EXPORTED[name] | firing)
    export_nir(network, tmp_path / "net.nir")
    again = import_nir(tmp_path / "net.nir").network
    assert conventions(again.design) == conventions(network.design)
    inputs = spikes_for(network.design.network.inputs, steps=12)
    assert again.state_digest == network.state_digest
    assert (scores(again, inputs) == scores(network, inputs)).all()
    with pytest.raises(InputError, match="leave out --from"):
        import_nir(tmp_path / "net.nir", framework="norse")


CONV = {"conv": {"kind": "spiking", "width": 8, "kernel": 5, "pool": 1}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"neuron.inhibition": "winner"}, "--start NET --epochs 0 --set neuron.inhibition=none"),
        (
            {"layers": [{}, {"neuron": {"refractory_s": 0.01}}]},
            "layers.1: NIR cannot express a ref",
        ),
        ({"neuron.fatigue_rise": 1}, "a threshold that rises"),
        ({"layers": [{"neurons": 48}, CONV]}, "layers.1: NIR has no node that shapes"),
        (CONV | {"neuron.bias": [0, 0.1] * 2 + [0] * 44}, "a bias that differs between the pos"),
    ],
)
def test_what_nir_lacks_is_not_exported_as_something_else(keys, cause, tmp_path):
    network_with(keys).save(tmp_path / "net.npz")
    assert cause in error("nir", "export", tmp_path / "net.npz", "-o", tmp_path / "net.nir")
    assert not (tmp_path / "net.nir").exists()


def test_an_input_that_carries_the_bias_becomes_one(tmp_path):
    keys = {"encoder.bias": True}
    network, inputs = network_with(keys), spikes_for(47)
    export_nir(network, tmp_path / "net.nir")
    found = scores(network, np.pad(inputs, [(0, 0), (0, 0), (0, 1)], constant_values=True))
    assert share_alike(found, simulate(nir.read(tmp_path / "net.nir"), inputs).sum(axis=0)) == 1


def test_a_reset_that_other_programs_will_miss_is_named(tmp_path):
    network_with({"neuron.reset": "subtract"}).save(tmp_path / "net.npz")
    notes = result("nir", "export", tmp_path / "net.npz", "-o", tmp_path / "net.nir")["notes"]
    assert "Layer 0 has neuron.reset = subtract" in notes[-1]


@pytest.mark.parametrize(
    "keys",
    [
        {"neuron.inference_threshold": 180},
        {"neuron.leak_tau_s": 0.05, "neuron.adapt_in_inference": "true"},
    ],
)
def test_a_trained_network_keeps_its_accuracy_there_and_back(keys, tmp_path):
    first, net, graph, again = (tmp_path / name for name in ("a.npz", "b.npz", "b.nir", "c.npz"))
    data, settings = ("--data", "excerpt"), overrides({"neuron.inhibition": "none"} | keys)
    result("train", "tiny", *data, "-o", first)
    result("train", "tiny", *data, "--start", first, "--epochs", 0, *settings, "-o", net)
    result("nir", "export", net, "-o", graph)
    result("nir", "import", graph, "-o", again)
    before, after = (result("eval", path, *data)["accuracy"] for path in (net, again))
    assert before > 0.6 and abs(after - before) < 0.02
    assert load_network(again).design.encoder == load_network(net).design.encoder
