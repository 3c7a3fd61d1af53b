"""Graphs from the NIR paper and from snnTorch on the core, and the core's networks as graphs."""

import nir
import numpy as np
import pytest
from command import error, overrides, result
from data_sets import data_set

from trispike.datasets.sources import read_parts
from trispike.flow.backends import open_core
from trispike.flow.nir.importing import import_nir
from trispike.model.design.file import load_design
from trispike.model.network.file import load_network
from trispike.model.network.samples import Events, Sample
from trispike.support.errors import InputError

RANDOM = np.random.default_rng(0)


def lif(count, **changes):
    values = {"tau": 1e-3, "r": 10, "v_leak": 0, "v_threshold": 1} | changes
    return nir.LIF(**{key: np.ones(count) * value for key, value in values.items()})


def linear(inputs, outputs):
    return nir.Linear(RANDOM.normal(0.1, 0.3, (outputs, inputs)))


def written(folder, *nodes):
    nir.write(folder / "graph.nir", nir.NIRGraph.from_list(*nodes, type_check=False))
    return folder / "graph.nir"


def simulate(path, raster, step_s):
    """The nodes' equations by Euler's rule: the spikes, and the output summed over the steps."""
    graph, signal, spikes, name = nir.read(path, type_check=False), raster * 1.0, None, "input"
    while name := dict(graph.edges).get(name):
        node = graph.nodes[name]
        if isinstance(node, nir.Linear | nir.Affine):
            signal = signal @ node.weight.T + getattr(node, "bias", 0)
        elif isinstance(node, nir.LIF | nir.IF):
            potential, spikes = 0, np.zeros(signal.shape, bool)
            for step, current in enumerate(signal):
                change = node.r * current
                if isinstance(node, nir.LIF):
                    change = (change - potential) * step_s / node.tau
                spikes[step] = potential + change > node.v_threshold
                potential = (potential + change) * ~spikes[step]
            signal = spikes * 1.0
    return spikes, signal.sum(axis=0)


def present(network, rasters, on="model"):
    with open_core(network.design, network.state, on) as core:
        return core.present_all([Sample(Events.of(np.argwhere(raster))) for raster in rasters])


def spike_steps(name, on):
    exact = np.loadtxt(data_set("nir") / "lif_exact.csv", delimiter=",")
    network = import_nir(data_set("nir") / f"{name}.nir", {"network.step_s": 1e-4}).network
    (response,) = present(network, [exact[:, :1]], on)
    return exact, response.spikes[:, 0].tolist()


@pytest.mark.parametrize("on", ["model", pytest.param("rtl", marks=pytest.mark.slow)])
def test_norses_neuron_follows_the_exact_solution(on):
    exact, steps = spike_steps("lif_norse", on)
    assert steps == np.flatnonzero(exact[:, 2]).tolist() != []


def test_rockpools_neuron_follows_its_own_equations():
    exact, steps = spike_steps("lif_rockpool", "model")
    spikes, _ = simulate(data_set("nir") / "lif_rockpool.nir", exact[:, :1], 1e-4)
    assert steps == np.flatnonzero(spikes).tolist() != []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("two_lif_neurons", "node 'lif1' (LIF) has a v_leak"),
        ("cnn_sinabs", "node '0' (Conv2d) does not fit"),
        ("braille_noDelay_bias_zero", "node 'lif1.lif' (CubaLIF) feeds"),
        ("braille_noDelay_noBias_subtract", "node 'lif1.lif' (CubaLIF) feeds"),
        ("braille_noDelay_bias_zero_subgraph", "node 'lif'"),
        ("braille_noDelay_noBias_subtract_subgraph", "node 'lif'"),
    ],
)
def test_the_papers_other_graphs_are_refused_by_node(name, cause, tmp_path):
    assert cause in error(
        "nir", "import", data_set("nir") / f"{name}.nir", "-o", tmp_path / "n.npz"
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([linear(4, 3), lif(3), linear(3, 2), lif(2)], "node 'lif_1' (LIF) does not fit"),
        ([linear(4, 3), lif(3), linear(3, 3), lif(3), linear(3, 2)], "'lif_1' (LIF) is one layer"),
        ([linear(4, 2), lif(2, tau=np.array([1e-3, 2e-3]))], "several time constants"),
        ([linear(4, 2), lif(2, tau=1e-5)], "under the step"),
        ([linear(4, 2), lif(2, v_reset=0.5)], "v_reset"),
        ([linear(4, 2), lif(2, v_threshold=np.nan)], "finite numbers"),
        ([linear(4, 2), lif(2, tau=0.01, r=1)], "--set network.step_s=0.001"),
        ([linear(4, 2), nir.IF(np.ones(2), np.ones(2))], "--set neuron.reset=zero"),
        ([linear(4, 2), lif(3)], "3 values of"),
        ([linear(4, 2), nir.Delay(np.ones(2))], "node 'delay' (Delay)"),
        ([linear(4, 3), lif(3), linear(3, 300)], "network.classes = 300"),
    ],
)
def test_what_the_core_cannot_run_is_named(nodes, cause, tmp_path):
    with pytest.raises(InputError) as refusal:
        import_nir(written(tmp_path, *nodes))
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "neurons", [lif(9, v_threshold=RANDOM.uniform(1, 2, 9)), nir.IF(np.full(9, 0.5), np.ones(9))]
)
def test_biases_gains_and_thresholds_carry_over(neurons, tmp_path):
    first, second = (
        nir.Affine(linear(inputs, outputs).weight, RANDOM.normal(0, 0.2, outputs))
        for inputs, outputs in ((12, 9), (9, 4))
    )
    path = written(tmp_path, first, neurons, second)
    reset = {"neuron.reset": "zero"}
    wide = reset | {"synapse.weight_bits": 16, "readout.weight_bits": 16}
    network, errors, _ = import_nir(path, wide)
    rasters = RANDOM.random((20, 30, 12)) < RANDOM.random((20, 1, 12))
    biased = np.pad(rasters, [(0, 0), (0, 0), (0, 1)], constant_values=True)
    wanted = [simulate(path, raster, 1e-4) for raster in rasters]
    responses = present(network, biased)
    same = [
        sorted(s for s in r.spikes.tolist() if s[1] < 9) == np.argwhere(spikes).tolist()
        for r, (spikes, _) in zip(responses, wanted, strict=True)
    ]
    assert sum(same) >= 19 and all(spikes.any() for spikes, _ in wanted)
    assert [r.predicted for r in responses] == [scores.argmax() for _, scores in wanted]
    with pytest.raises(InputError, match="no rate may be scaled down"):
        import_nir(path, reset | {"encoder.max_spikes_per_step": 0.5})
    coarse = import_nir(path, reset | {"synapse.weight_bits": 4}).errors["spiking"]
    assert errors["spiking"]["largest"] < 2**-15 and 0.05 < coarse["largest"] <= 0.5 / 7


def test_channels_move_to_the_end(tmp_path):
    weights = np.zeros((2, 2, 3, 4))
    weights[1, 1, 2, 0] = 1  # channel 1, row 2, column 0
    shape = np.array([2, 3, 4])
    path = written(tmp_path, nir.Flatten(shape, 0), nir.Linear(weights.reshape(2, -1)))
    assert import_nir(path).network.state.readout[:, 1].argmax() == (2 * 4 + 0) * 2 + 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:nirtorch")
@pytest.mark.parametrize("output_layer", [False, True])
def test_a_network_from_snntorch_loses_at_most_a_point(output_layer, tmp_path):
    torch, snntorch = pytest.importorskip("torch"), pytest.importorskip("snntorch")
    from snntorch import spikegen, utils
    from snntorch.export_nir import export_to_nir

    def leaky(count):
        ones = torch.ones(count)
        return snntorch.Leaky(0.9 * ones, ones, reset_mechanism="zero", init_hidden=True)

    def summed(images, steps):
        utils.reset(net)
        return sum(net(spikes) for spikes in spikegen.rate(images, steps))

    torch.manual_seed(0)
    layers = [torch.nn.Linear(784, 64), leaky(64), torch.nn.Linear(64, 10)]
    net = torch.nn.Sequential(*layers, *[leaky(10)] * output_layer)
    parts = read_parts(data_set("mnist"), load_design("tiny"))
    (images, labels), (test_images, test_labels) = (
        (torch.tensor(pixels) / 255, torch.tensor(names.astype(int)))
        for pixels, names in (parts["train"], parts["test"])
    )
    optimiser = torch.optim.Adam(net.parameters(), 2e-3)
    for batch in torch.randperm(len(labels))[:12_800].split(64):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(summed(images[batch], 8), labels[batch]).backward()
        optimiser.step()
    with torch.no_grad():
        scores = torch.cat([summed(part, 25) for part in test_images.split(1000)])
        theirs = (scores.argmax(dim=1) == test_labels).float().mean().item()
    utils.reset(net)
    nir.write(tmp_path / "net.nir", export_to_nir(net, images[0]))

    flags = ["--sum-output"] * output_layer
    made = result("nir", "import", tmp_path / "net.nir", "-o", tmp_path / "net.npz", *flags)
    ours = result("eval", tmp_path / "net.npz", "--data", data_set("mnist"))
    print(theirs, ours["accuracy"], made["quantisation_error"])
    assert ours["samples"] == 10_000 and ours["accuracy"] >= theirs - 0.01 > 0.88


@pytest.fixture(scope="module")
def winner_net(tmp_path_factory):
    path = tmp_path_factory.mktemp("nir") / "net.npz"
    result("train", "tiny", "--data", "excerpt", "-o", path)
    return path


def test_winner_take_all_is_not_exported_as_something_else(winner_net, tmp_path):
    message = error("nir", "export", winner_net, "-o", tmp_path / "net.nir")
    assert "winner-take-all" in message and not list(tmp_path.iterdir())
    assert "--start NET --epochs 0 --set neuron.inhibition=none" in message


@pytest.mark.parametrize(
    "keys",
    [
        {"neuron.inference_threshold": 150},
        {"neuron.leak_tau_s": 0.05, "neuron.adapt_in_inference": "true"},
    ],
)
def test_an_exported_graph_spikes_and_answers_as_the_network(keys, winner_net, tmp_path):
    net, graph, again = tmp_path / "net.npz", tmp_path / "net.nir", tmp_path / "again.npz"
    settings = overrides({"neuron.inhibition": "none"} | keys)
    result(
        "train",
        "tiny",
        "--start",
        winner_net,
        "--epochs",
        0,
        *settings,
        "--data",
        "excerpt",
        "-o",
        net,
    )
    network, step_s = load_network(net), result("nir", "export", net, "-o", graph)["step_s"]
    assert (network.state.weights == load_network(winner_net).state.weights).all()
    images = read_parts("excerpt", network.design)["test"].pixels[:30]
    rasters = RANDOM.random((30, 16, 784)) < images[:, None] / 300
    same = 0
    for response, raster in zip(present(network, rasters), rasters, strict=True):
        spikes, scores = simulate(graph, raster, step_s)
        is_alike = sorted(response.spikes.tolist()) == np.argwhere(spikes).tolist()
        same += is_alike and spikes.any() and response.predicted == scores.argmax()
    assert same >= 29  # the leak is rounded
    result("nir", "import", graph, "-o", again)
    before, after = (result("eval", path, "--data", "excerpt")["accuracy"] for path in (net, again))
    print(before, after)
    assert before > 0.6 and abs(after - before) < 0.02
