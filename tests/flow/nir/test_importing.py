"""Graphs of every kind on the core, against their own equations; and those that are refused."""

import h5py
import nir
import numpy as np
import pytest
from command import error, result, run
from nir_graphs import (
    affine,
    conv,
    delay,
    flatten,
    graph,
    lif,
    linear,
    neurons,
    pool,
    responses,
    scores,
    share_alike,
    simulate,
    spikes_for,
    written,
)

from trispike.flow.nir.importing import import_nir
from trispike.model.design.layers import hidden_layers
from trispike.model.network.file import load_network
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

WIDE = {"synapse.weight_bits": 14, "readout.weight_bits": 16, "network.step_s": 1e-4}
SPREAD = np.linspace(0.6, 1.7, 5)
SUM, AVERAGE = nir.SumPool2d, nir.AvgPool2d


def dense(*chain, **more):
    return graph(8, affine(8, 5), *chain, **more)


def image(*chain, outputs):
    return graph((2, 7, 8), *chain, flatten(), linear(outputs, 3))


def half(shape):
    return lif(shape, v_threshold=0.5)


RECURRENT = {"more": {"back": affine(5, 5)}, "edges": ["n1>back>n1"]}
# With the layers that each should become: d for dense, c for convolutional.
GRAPHS = {
    "read-out alone": ("", dense(nir.Scale(SPREAD), linear(5, 3))),
    "IF": ("d", dense(neurons(nir.IF, 5, r=SPREAD), affine(5, 3))),
    "own values": ("d", dense(lif(5, tau=SPREAD / 1e3, v_threshold=SPREAD[::-1]), linear(5, 3))),
    "slow leak": ("d", graph(8, linear(8, 5), lif(5, tau=0.1, r=1000), linear(5, 3))),
    "v_leak": ("d", dense(lif(5, v_leak=SPREAD - 0.5), linear(5, 3))),
    "CubaLIF": ("d", dense(neurons(nir.CubaLIF, 5, w_in=SPREAD), linear(5, 3))),
    "LI as a current": ("d", dense(neurons(nir.LI, 5, r=3), linear(5, 4), lif(4), linear(4, 3))),
    "Threshold": ("d", dense(neurons(nir.LI, 5), nir.Threshold(SPREAD), linear(5, 3))),
    "no weights": ("d", graph(8, lif(8, v_threshold=1.4), linear(8, 3))),
    "three layers": ("ddd", dense(lif(5), affine(5, 9), half(9), linear(9, 6), half(6))),
    "LI output": ("d", dense(lif(5), affine(5, 5), neurons(nir.LI, 5, tau=SPREAD / 1e3, v_leak=1))),
    "CubaLI output": ("d", dense(lif(5), affine(5, 4), neurons(nir.CubaLI, 4), linear(4, 3))),
    "recurrent": ("d", dense(neurons(nir.CubaLIF, 5), linear(5, 3), **RECURRENT)),
    "delays": ("d", graph(8, delay(2, 4, 4, 8, 2, 2, 6, 4), affine(8, 5), lif(5), linear(5, 3))),
    "late neurons": ("d", graph(8, linear(8, 5), delay(0, 1, 3, 0, 1), lif(5), linear(5, 3))),
    "late output": ("dd", dense(lif(5), delay(0, 1, 3, 0, 1), linear(5, 3))),
    "skip": (
        "dd",
        dense(lif(5), linear(5, 4), lif(4), more={"s": linear(8, 4)}, edges=["input>s>n3"]),
    ),
    "skip to the output": (
        "dd",
        dense(lif(5), linear(5, 4), half(4), more={"s": linear(8, 4)}, edges=["input>s>output"]),
    ),
    "side by side": (
        "d",
        dense(
            lif(5),
            linear(5, 3),
            more={
                "a": linear(8, 6),
                "b": neurons(nir.CubaLIF, 6),
                "c": linear(6, 3),
                **RECURRENT["more"],
            },
            edges=["input>a>b>c>output", "n1>back>n1"],
        ),
    ),
    "strides": (
        "c",
        image(conv(2, 3, 3, 2, stride=(2, 1), padding=(1, 0)), lif((3, 4, 7)), outputs=84),
    ),
    "groups": ("c", image(conv(2, 4, 2, 3, dilation=2, groups=2), lif((4, 5, 4)), outputs=80)),
    "same": ("c", image(conv(2, 3, 2, 3, padding="same"), lif((3, 7, 8)), outputs=168)),
    "each position's own": (
        "c",
        image(conv(2, 2, 6, 4), lif((2, 2, 5), v_threshold=SPREAD), outputs=20),
    ),
    "pooled spikes": (
        "cc",
        image(
            conv(2, 3, 3, 3, padding=1),
            lif((3, 7, 8)),
            pool(AVERAGE, 2),
            conv(3, 2, 2, 2, padding=1),
            half((2, 4, 5)),
            pool(SUM, 2),
            outputs=8,
        ),
    ),
    "pooled currents": ("c", image(conv(2, 3, 2, 2), pool(AVERAGE, 2), lif((3, 3, 3)), outputs=27)),
    "pooled input": (
        "c",
        graph((2, 6, 8), pool(SUM, 2), conv(2, 3, 3, 3, padding=1), lif((3, 3, 4)), flatten()),
    ),
    "pools that overlap": (
        "c",
        image(conv(2, 2, 3, 3), lif((2, 5, 6)), pool(SUM, 3, 1), outputs=24),
    ),
    "two convolutions as none": (
        "d",
        image(conv(2, 2, 3, 3), conv(2, 2, 3, 3, padding=1), lif((2, 5, 6)), outputs=60),
    ),
    "convolution after dense": (
        "dc",
        image(
            conv(2, 2, 1, 1, padding=1),
            lif((2, 9, 10)),
            conv(2, 1, 7, 7),
            half((1, 3, 4)),
            outputs=12,
        ),
    ),
    "Conv1d": (
        "cc",
        graph(
            (3, 11),
            conv(3, 4, 3, stride=2, padding=1),
            lif((4, 6)),
            conv(4, 2, 2, dilation=2),
            half((2, 4)),
            flatten(),
        ),
    ),
    "flat neurons": ("c", image(conv(2, 3, 6, 6), flatten(), lif(18), outputs=18)),
    "channels first": ("d", graph((3, 2, 4), flatten(), linear(24, 5), lif(5))),
}


@pytest.mark.parametrize("reset", ["zero", "subtract", "subtract-late"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_follows_its_equations(name, reset, tmp_path):
    layers, content = GRAPHS[name]
    keys = WIDE | {"neuron.reset": "subtract-now" if reset == "subtract" else reset}
    if name == "Threshold" and reset == "subtract-late":
        with pytest.raises(InputError, match="nothing to subtract from"):
            import_nir(written(tmp_path, content), keys)
        return
    network = import_nir(written(tmp_path, content), keys if layers else {}).network
    assert "".join("dc"[bool(each.conv)] for each in hidden_layers(network.design)) == layers
    inputs = spikes_for(content.nodes["input"].input_type["input"], steps=16)
    wanted = simulate(content, inputs, reset).sum(axis=0)
    assert share_alike(scores(network, inputs), wanted) >= 0.75


def test_an_integrator_at_the_end_is_the_score(tmp_path):
    content, inputs = dense(lif(5), affine(5, 5), nir.I(SPREAD)), spikes_for(8)
    network = import_nir(written(tmp_path, content)).network
    assert share_alike(scores(network, inputs), simulate(content, inputs)[-1]) > 0.9


def test_potentials_count_from_the_reset(tmp_path):
    inputs, plain = spikes_for(8), dense(lif(5), linear(5, 3))
    resting = dense(lif(5, v_leak=-65, v_reset=-65, v_threshold=-64), linear(5, 3))
    network, _, notes = import_nir(written(tmp_path, resting))
    assert share_alike(scores(network, inputs), simulate(plain, inputs).sum(axis=0)) > 0.9
    assert "starts each sample as after a reset" in " ".join(notes)


@pytest.mark.parametrize("misnamed", [False, True])
def test_subgraphs_are_opened_to_any_depth(misnamed, tmp_path):
    flat = import_nir(written(tmp_path, dense(lif(5), linear(5, 3), **RECURRENT))).network
    inner = graph(5, lif(5), more=RECURRENT["more"], edges=["n0>back>n0"])
    path = written(tmp_path, dense(graph(5, inner, linear(5, 3))))
    if misnamed:
        with h5py.File(path, "a") as file:
            file["node/nodes/n1/nodes/n0/nodes"].move("n0", "lif")
    nested = import_nir(path).network
    assert (nested.design, nested.state_digest) == (flat.design, flat.state_digest)


@pytest.mark.parametrize("shape", [(1, 2, 7, 8), (25, 16, 2, 7, 8)])
@pytest.mark.parametrize("first", [[conv(2, 5, 7, 8), flatten()], [flatten(), linear(112, 5)]])
def test_axes_of_the_batch_and_of_time_are_no_inputs(shape, first, tmp_path):
    plain, batched = (
        import_nir(written(tmp_path, graph(each, *first, lif(5)))).network
        for each in ((2, 7, 8), shape)
    )
    assert batched.state_digest == plain.state_digest and batched.design.sensor.width == 8


@pytest.mark.parametrize("channels", [2, 3])
@pytest.mark.parametrize("is_dense", [False, True])
def test_rasters_in_pytorchs_order_are_scored_as_there(channels, is_dense, tmp_path):
    first = [conv(channels, 5, 4, 6), flatten()]
    first = [flatten(), linear(channels * 24, 5)] if is_dense else first
    content, inputs = graph((channels, 4, 6), *first, half(5)), spikes_for((channels, 4, 6), 9, 40)
    labels = simulate(content, inputs).sum(axis=0).argmax(axis=1)
    np.savez(data := tmp_path / "data.npz", x_test=inputs.swapaxes(0, 1), y_test=labels)
    path, net = written(tmp_path, content), tmp_path / "net.npz"
    result("nir", "import", path, "--set", "encoder.kind=spikes", "-o", net)
    assert len(set(labels)) > 2 and result("eval", net, "--data", data)["accuracy"] > 0.9
    result("nir", "export", net, "-o", tmp_path / "again.nir")
    result("nir", "import", tmp_path / "again.nir", "-o", net)
    assert result("eval", net, "--data", data)["accuracy"] > 0.9


@pytest.mark.parametrize("count", [1, 300])
def test_spikes_are_given_where_classes_cannot_be(count, tmp_path):
    content, inputs = (
        graph(8, nir.Linear(abs(linear(8, count).weight)), lif(count)),
        spikes_for(8, samples=1),
    )
    (response,) = responses(import_nir(written(tmp_path, content), WIDE).network, inputs)
    assert response.spikes.tolist() == np.argwhere(simulate(content, inputs)[:, 0]).tolist() != []


def test_sum_output_leaves_out_the_last_neurons(tmp_path):
    inputs, chain = spikes_for(8), [lif(5), affine(5, 5)]
    path = written(tmp_path, dense(*chain, lif(5, v_threshold=SPREAD)))
    wanted = simulate(dense(*chain), inputs).sum(axis=0) / SPREAD
    assert share_alike(scores(import_nir(path, sum_output=True).network, inputs), wanted) > 0.9


def test_widths_are_the_narrowest_that_keep_the_error_small(tmp_path):
    ternary = nir.Linear(np.sign(linear(40, 30).weight) * 0.3)
    path = written(tmp_path, graph(50, linear(50, 40), lif(40), ternary, lif(30), linear(30, 10)))
    command = ("nir", "import", path, "-o", tmp_path / "net.npz")
    made = result(*command)
    bits, errors = [each["weight_bits"] for each in made["layers"]], made["quantisation_error"]
    assert bits[1] == 2 and errors["layers.1"]["rms"] < 1e-9
    assert errors["spiking"] == errors["layers.0"] and errors["readout"]["rms"] <= 0.005
    narrower = import_nir(path, {"layers.0.synapse.weight_bits": bits[0] - 1}).errors
    assert errors["layers.0"]["rms"] <= 0.005 < narrower["layers.0"]["rms"]
    assert f"layers.0: dense, 40 neurons, reset zero; {bits[0]}-bit" in run(*command).out
    assert load_network(tmp_path / "net.npz").design.network.classes == 10


@pytest.mark.parametrize("name", ["read-out alone", "IF", "v_leak", "no weights"])
def test_the_sequential_engine_gets_a_plain_layer_in_its_own_terms(name, tmp_path):
    path, inputs = written(tmp_path, GRAPHS[name][1]), spikes_for(8)
    keys = {"neuron.reset": "zero"} if GRAPHS[name][0] else {}
    network = import_nir(path, keys | {"hardware.board": "icebreaker"}).network
    assert quantise(network.design).structure.is_basic
    more = [(0, 0), (0, 0), (0, int(network.design.encoder.bias))]
    found = scores(network, np.pad(inputs, more, constant_values=True))
    wanted = simulate(GRAPHS[name][1], inputs).sum(axis=0)
    assert np.corrcoef(found.ravel(), wanted.ravel())[0, 1] > 0.995


@pytest.mark.parametrize("name", ["three layers", "CubaLIF", "recurrent", "strides"])
def test_the_sequential_engine_refuses_more(name, tmp_path):
    with pytest.raises(InputError, match="sequential engine"):
        import_nir(written(tmp_path, GRAPHS[name][1]), {"hardware.board": "icebreaker"})


def test_settings_reach_their_layers(tmp_path):
    path = written(tmp_path, dense(lif(5), linear(5, 4), lif(4)))
    keys = {"synapse.weight_bits": 5, "layers.1.synapse.weight_bits": 7, "encoder.steps": 9}
    keys |= {"layers.0.neuron.reset": "subtract", "layers.1.hardware.lanes": 2}
    design = import_nir(path, keys | {"readout.weight_bits": 6}).network.design
    found = [
        (each.synapse.weight_bits, each.neuron.reset, each.hardware.lanes)
        for each in hidden_layers(design)
    ]
    assert found == [(5, "subtract-late", None), (7, "zero", 2)]
    assert (design.encoder.steps, design.readout.weight_bits) == (9, 6)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"neuron.threshold": 2}, "neuron.threshold cannot be set"),
        ({"neuron.reset": "soft"}, "'zero', 'subtract'"),
        ({"neuron.spikes_per_step": 3}, 'needs neuron.reset = "subtract"'),
        ({"layers.1.synapse.weight_bits": 4}, "it has 1"),
        ({"neuron.reset": "zero", "layers.0.neuron.reset": "subtract"}, "been given its own"),
        ({"synapse.weight_bits": 1}, "at least 2"),
        ({"encoder.kind": "spikes", "encoder.spikes_per_sample": 5}, "there is no encoder"),
        ({"network.step_s": 0}, "network.step_s = 0"),
        ({"sensor.width": 3}, "multiple of sensor.width"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(keys, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        import_nir(written(tmp_path, dense(lif(5))), keys)


def loop(*chain):
    names = [f"back{place}" for place in range(len(chain))]
    return {"more": dict(zip(names, chain, strict=True)), "edges": [">".join(["n1", *names, "n1"])]}


LI = neurons(nir.LI, 5)
REFUSED = [
    (dense(lif(3)), "'n1' (LIF) has 3 values of tau for 5 neurons"),
    (dense(lif(5), linear(4, 2)), "'n2' (Linear) has weights of shape (2, 4) for 5 inputs"),
    (dense(lif(5), **loop(linear(5, 4))), "'back0' (Linear) gives 4 values to node 'n1'"),
    (dense(conv(2, 2, 3, 3)), "'n1' (Conv2d) gets an input of shape (5,)"),
    (graph((2, 4, 4), conv(2, 2, 5, 5)), "'n0' (Conv2d) has a kernel of (5, 5)"),
    (dense(linear(5, 5), lif(5), **loop(linear(5, 5))), "is a loop without a delay"),
    (dense(lif(5), **loop(delay(3), linear(5, 5))), "come back to it after 3 steps"),
    (dense(lif(5), **loop()), "'n1' (LIF) feeds itself with no weights"),
    (dense(lif(5), **loop(linear(5, 5), lif(5), linear(5, 5))), "a loop through several layers"),
    (dense(lif(5), more={"x": linear(5, 2)}, edges=["n1>x"]), "'x' (Linear) is not on the way"),
    (dense(lif(5), more={"x": nir.Input(np.array([5]))}, edges=["x>n1"]), "2 Input nodes"),
    (dense(lif(5), edges=["n1>gone"]), "'gone', which is missing"),
    (dense(LI, neurons(nir.CubaLIF, 5)), "'n2' (CubaLIF) passes 3 time constants"),
    (dense(LI, lif(5), edges=["n0>n2"]), "have passed different leaky nodes"),
    (dense(neurons(nir.LI, 5, tau=SPREAD, r=SPREAD * 1e4), linear(5, 2)), "'n2' (Linear) mixes"),
    (dense(delay(1.5), lif(5)), "'n1' (Delay) has a delay of 1.5 steps"),
    (dense(delay(0, 1, 2, 3, 999), lif(5)), "1000 evenly spaced taps"),
    (dense(lif(5, v_threshold=np.nan)), "finite numbers"),
    (dense(lif(5, v_threshold=-1)), "'n1' (LIF): a threshold is not above"),
    (dense(lif(5), linear(5, 300)), "limit of 256 classes"),
    (dense(*[lif(5)] * 16), "'n16' (LIF) is over the limit of 15 layers"),
    (dense(lif(5), linear(5, 9000), lif(9000)), "'n3' (LIF): as a design: layers.1.neurons"),
    (
        graph((2, 200, 200), conv(2, 1, 3, 3), lif(1)),
        "'input' (Input): as a design: network.inputs",
    ),
    (
        graph((1, 100, 100), conv(1, 110, 1, 1), lif(1)),
        "'n1' (LIF): the network has 1,100,000 neur",
    ),
    (graph((10**5, 10**5), lif(1)), "'input' (Input) comes to"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_what_the_core_cannot_run_is_named(content, cause, tmp_path):
    assert cause in error("nir", "import", written(tmp_path, content), "-o", tmp_path / "net.npz")
    assert not (tmp_path / "net.npz").exists()


def test_a_node_of_an_unknown_kind_is_named(tmp_path):
    path = written(tmp_path, dense(lif(5)))
    with h5py.File(path, "a") as file:
        file["node/nodes/n1/type"][()] = "Izhikevich"
    with pytest.raises(InputError, match=r"'n1' \(Izhikevich\) is of no kind .* CubaLIF"):
        import_nir(path)
