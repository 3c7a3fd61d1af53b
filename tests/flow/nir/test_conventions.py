"""Each framework's step and reset, on graphs shaped as its exporter writes them."""

import nir
import numpy as np
import pytest
from command import error, result
from nir_graphs import (
    delay,
    graph,
    lif,
    linear,
    neurons,
    responses,
    simulate,
    spikes_for,
    written,
)

from trispike.flow.nir.importing import import_nir

WEIGHTS, INPUTS = linear(8, 5).weight * 2, spikes_for(8, steps=60, samples=1)


def layer(node):
    return graph(8, nir.Linear(WEIGHTS), node)


def counts(path, keys=None, framework=None):
    """[step, neuron]"""
    (response,) = responses(import_nir(path, keys, framework=framework).network, INPUTS)
    found = np.zeros((len(INPUTS), 5))
    np.add.at(found, tuple(response.spikes.T), 1)
    assert found.sum() > 10
    return found


def stepped(kept, gain, current_kept=0, is_multiple=False):
    current, potential, fired = 0, 0, []
    for drive in INPUTS[:, 0] @ WEIGHTS.T:
        current = current * current_kept + drive
        potential = potential * kept + current * gain
        fired.append(np.floor(np.maximum(potential, 0)) if is_multiple else potential > 1)
        potential = potential - fired[-1] if is_multiple else potential * ~fired[-1]
    return np.array(fired)


def rockpools(kind, step_s):
    r = 0.02 / step_s * np.exp(-step_s / 0.02)
    return neurons(kind, 5, tau=0.02, tau_mem=0.02, tau_syn=0.005, w_in=1, r=r)


FRAMEWORKS = [
    ("norse", lif(5, tau=0.002, r=1), stepped(0.5, 0.5), 1e-3),
    ("norse", lif(5, tau=0.002e-3, r=1), stepped(0.5, 0.5), 1e-3),
    (
        "Norse",
        neurons(nir.CubaLIF, 5, tau_mem=0.01, tau_syn=0.005, r=1, w_in=1),
        stepped(0.9, 0.1, 0.8),
        1e-3,
    ),
    ("norse", neurons(nir.IF, 5), stepped(1, 1), 1e-3),
    ("sinabs", neurons(nir.IF, 5), stepped(1, 1, is_multiple=True), 1e-3),
    ("sinabs", lif(5, tau=2, r=1), stepped(np.exp(-0.5), 1 - np.exp(-0.5), 0, True), 1e-3),
    ("rockpool", rockpools(nir.LIF, 0.002), stepped(np.exp(-0.1), 1, 0, True), 0.002),
    (
        "rockpool",
        rockpools(nir.CubaLIF, 0.001),
        stepped(np.exp(-0.05), np.exp(-0.2), np.exp(-0.2), True),
        1e-3,
    ),
    ("snntorch", lif(5), simulate(layer(lif(5)), INPUTS, "subtract-late")[:, 0], 1e-4),
]


@pytest.mark.parametrize(("framework", "node", "wanted", "step_s"), FRAMEWORKS)
def test_a_named_framework_gives_its_spikes(framework, node, wanted, step_s, tmp_path):
    path = written(tmp_path, layer(node))
    assert (counts(path, framework=framework) == wanted).all()
    made = result("nir", "import", path, "--from", framework, "-o", tmp_path / "net.npz")
    assert made["step_s"] == step_s


@pytest.mark.parametrize(("framework", "node"), [case[:2] for case in FRAMEWORKS[:-1]])
def test_without_its_name_nothing_is_guessed(framework, node, tmp_path):
    path = written(tmp_path, layer(node))
    message = error("nir", "import", path, "-o", tmp_path / "net.npz")
    assert "node 'n1'" in message and "--from" in message


def test_a_delay_needs_the_step_too(tmp_path):
    path = written(tmp_path, graph(2, delay(10, 20), linear(2, 2)))
    assert "'n0' (Delay) depends on the step" in error("nir", "import", path, "-o", tmp_path / "n")


def test_an_unknown_framework_is_refused(tmp_path):
    path = written(tmp_path, layer(lif(5)))
    assert "snntorch" in error("nir", "import", path, "--from", "sntorch", "-o", tmp_path / "n")


@pytest.mark.parametrize(("framework", "node"), [("snntorch", lif(5)), FRAMEWORKS[5][:2]])
def test_where_time_has_no_unit_the_step_is_only_the_datas(framework, node, tmp_path):
    path, keys = written(tmp_path, layer(node)), {"network.step_s": 0.005}
    assert (counts(path, keys, framework) == counts(path, None, framework)).all()
    assert import_nir(path, keys, framework=framework).network.design.network.step_s == 0.005


def test_the_reset_can_be_set_alone(tmp_path):
    path = written(tmp_path, layer(lif(5, tau=2, r=1)))
    wanted = stepped(np.exp(-0.5), 1 - np.exp(-0.5))
    assert (counts(path, {"neuron.reset": "zero"}, "sinabs") == wanted).all()


@pytest.mark.parametrize(("tau", "r"), [(np.inf, np.inf), (-0.01, -100)])
def test_snntorchs_beta_of_one_or_more_does_not_leak(tau, r, tmp_path):
    assert (counts(written(tmp_path, layer(lif(5, tau=tau, r=r)))) == stepped(1, 1)).all()


def test_time_constants_scattered_around_snntorchs_keep_its_step(tmp_path):
    content = layer(lif(5, tau=np.linspace(0.9e-3, 1.1e-3, 5)))
    assert (counts(written(tmp_path, content)) == simulate(content, INPUTS)[:, 0]).all()


@pytest.mark.parametrize(("framework", "steps"), [("sinabs", [3, 7]), ("norse", [4])])
def test_reaching_the_threshold_is_enough_only_where_the_framework_says(framework, steps, tmp_path):
    path = written(tmp_path, graph(1, nir.Linear(np.array([[0.25]])), neurons(nir.IF, 1)))
    (response,) = responses(import_nir(path, framework=framework).network, np.ones((8, 1, 1)))
    assert response.spikes[:, 0].tolist() == steps
