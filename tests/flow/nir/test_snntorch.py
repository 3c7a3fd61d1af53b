"""Against snnTorch itself: its exporter, its importer and its neurons."""

import nir
import numpy as np
import pytest
from command import result
from data_sets import data_set
from nir_graphs import EXPORTED, network_with, scores, share_alike, spikes_for, written

from trispike.datasets.sources import read_parts
from trispike.flow.nir.exporting import export_nir
from trispike.flow.nir.importing import import_nir
from trispike.model.design.file import load_design

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    module.set_num_threads(1)
    return module


@pytest.fixture
def snn(torch):
    return pytest.importorskip("snntorch")


def exported(net, sample, folder):
    from snntorch import utils
    from snntorch.export_nir import export_to_nir

    utils.reset(net)
    return written(folder, export_to_nir(net, sample))


def summed(net, steps):
    from snntorch import utils

    utils.reset(net)
    return sum(net(spikes) for spikes in steps)


ZERO = {"reset_mechanism": "zero"}


@pytest.mark.parametrize(
    ("kind", "options", "framework", "keys"),
    [
        ("Leaky", {}, "snntorch", {}),
        ("Leaky", {}, None, {"neuron.reset": "subtract"}),
        ("Leaky", ZERO, None, {}),
        ("Leaky", ZERO | {"beta": 1.0}, None, {}),
        ("Synaptic", {"alpha": 0.5}, "snntorch", {}),
        ("Synaptic", ZERO | {"alpha": 0.5}, None, {"neuron.refractory_s": 1e-4}),
        ("Synaptic", ZERO | {"alpha": 0.5, "reset_delay": False}, None, {}),
        ("RLeaky", {"linear_features": 6}, "snntorch", {}),
        ("RSynaptic", {"alpha": 0.5, "linear_features": 6}, "snntorch", {}),
    ],
)
def test_its_neurons_spike_here_as_there(kind, options, framework, keys, torch, snn, tmp_path):
    options = {"beta": 0.8, "threshold": 0.4} | options
    for key in options.keys() & {"alpha", "beta", "threshold"}:
        options[key] = torch.full((6,), options[key])
    neurons = getattr(snn, kind)(**options, init_hidden=True)
    net = torch.nn.Sequential(torch.nn.Linear(8, 6), neurons, torch.nn.Linear(6, 3))
    inputs = spikes_for(8)
    with torch.no_grad():
        wanted = summed(net, torch.tensor(inputs).float()).numpy()
    path = exported(net, torch.zeros(8), tmp_path)
    network = import_nir(path, keys, framework=framework).network
    assert share_alike(scores(network, inputs), wanted) > 0.9


def test_its_convolutions_do_too(torch, snn, tmp_path):
    def leaky(*shape):
        return snn.Leaky(torch.full(shape, 0.9), torch.full(shape, 0.3), init_hidden=True)

    nn, inputs = torch.nn, spikes_for((2, 9, 10))
    first = [nn.Conv2d(2, 4, 3, padding=1), nn.AvgPool2d(2), leaky(4, 4, 5)]
    net = nn.Sequential(*first, nn.Conv2d(4, 3, 2), leaky(3, 3, 4), nn.Flatten(), nn.Linear(36, 3))
    with torch.no_grad():
        wanted = summed(net, torch.tensor(inputs).float()).numpy()
    from snntorch.export_nir import export_to_nir

    path = written(tmp_path, export_to_nir(net, torch.zeros(1, 2, 9, 10), ignore_dims=[0]))
    network = import_nir(path, {"synapse.weight_bits": 14}, framework="snntorch").network
    assert share_alike(scores(network, inputs), wanted) >= 0.75


@pytest.mark.parametrize("name", ["plain", "leaky", "currents", "recurrent", "convolutions"])
def test_it_runs_an_exported_graph_as_the_network(name, torch, snn, tmp_path):
    from snntorch.import_nir import import_from_nir

    network = network_with(EXPORTED[name])
    export_nir(network, tmp_path / "net.nir")
    content = nir.read(tmp_path / "net.nir")
    inputs = spikes_for(content.nodes["input"].input_type["input"], steps=12)
    net, state, total = import_from_nir(content), None, 0
    with torch.no_grad():
        for spikes in torch.tensor(inputs).float():
            output, state = net(spikes, state) if state else net(spikes)
            total = total + output.numpy()
    assert share_alike(scores(network, inputs), total) >= 0.75


@pytest.mark.slow
def test_a_trained_network_loses_at_most_three_tenths_of_a_point(torch, snn, tmp_path):
    """With -s this prints the figures of docs/results/nir.md."""
    from snntorch import spikegen

    layers = []
    for inputs, outputs in ((784, 256), (256, 128), (128, 10)):
        neurons = snn.Leaky(torch.full((outputs,), 0.9), torch.ones(outputs), init_hidden=True)
        layers += [torch.nn.Linear(inputs, outputs), neurons]
    net, parts = torch.nn.Sequential(*layers), read_parts(data_set("mnist"), load_design("tiny"))
    (images, labels), (test_images, test_labels) = (
        (torch.tensor(parts[name].pixels) / 255, torch.tensor(parts[name].labels.astype(int)))
        for name in ("train", "test")
    )
    optimiser = torch.optim.Adam(net.parameters(), 2e-3)
    for batch in torch.randperm(len(labels)).split(128):
        optimiser.zero_grad()
        counts = summed(net, spikegen.rate(images[batch], 10))
        torch.nn.functional.cross_entropy(counts, labels[batch]).backward()
        optimiser.step()
    with torch.no_grad():
        batches = test_images.split(500)
        counts = torch.cat([summed(net, spikegen.rate(batch, 25)) for batch in batches])
    theirs = np.mean((counts.argmax(dim=1) == test_labels).numpy())

    path, imported = exported(net, images[0], tmp_path), tmp_path / "net.npz"
    made = result("nir", "import", path, "--from", "snntorch", "-o", imported)
    ours = result("eval", imported, "--data", data_set("mnist"))
    bits = [layer["weight_bits"] for layer in made["layers"]]
    print(f"{theirs:.2%} in snnTorch, {ours['accuracy']:.2%} here, with weights of {bits} bits")
    assert ours["samples"] == 10_000 and ours["accuracy"] >= theirs - 0.003 > 0.94
