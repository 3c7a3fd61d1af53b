import json
from types import SimpleNamespace

import numpy as np
import pytest
from command import error, result
from draws import small_design
from loopback import on_loopback

import trispike
from trispike.boards.catalogue import target_of
from trispike.datasets.sources import loaded
from trispike.flow import evaluate
from trispike.flow.backends import open_core
from trispike.model.design.file import with_keys
from trispike.sim.ethernet_board import ethernet_board
from trispike.studies.benchmarks import commands, cores, ethernet, run, trust
from trispike.studies.benchmarks.workloads import check_equal, workloads
from trispike.support import extras
from trispike.support.errors import RunError
from trispike.support.progress import no_progress


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("bench"), np.random.default_rng(0)
    data, network = folder / "data.npz", folder / "net.npz"
    images = random.integers(0, 256, (300, 23), np.uint8) * (random.random((300, 23)) < 0.4)
    np.savez(data, images=images, labels=np.arange(300) % 3)
    trispike.train(small_design(), data, network)
    return data, network


def test_a_network_is_timed_alone_and_through_each_link(files, tmp_path):
    data, network = files
    options = "--network", network, "--data", data, "--images", 40, "-o", tmp_path
    figures = result("bench", *options, "--only", "network,ethernet-network")
    alone, path = figures["network"], figures["ethernet-network"]
    assert 0 < alone["inference_us"] < alone["learning_us"] and alone["link_ms"] > 0
    assert alone["inference_us"] == pytest.approx(alone["inference_cycles"] / alone["clock_mhz"])
    for mode in "inference", "learning":
        board, host, model = (path[f"{mode}_{part}_us"] for part in ("board", "host", "model"))
        assert path[f"{mode}_samples"] == 40 and min(host, model) > 0
        assert 0.5 < board / alone[f"{mode}_us"] < 3
        assert path[f"{mode}_times_as_fast"] == pytest.approx(model / max(board, host))
    assert json.loads((tmp_path / "ethernet-network.json").read_text()) == path


def test_the_learning_that_is_timed_changes_every_layer(files):
    network = trispike.load_network(files[1])
    inference, learning = workloads(network, loaded(files[0], network.design), 30)
    with open_core(network.design, network.state) as core:
        before = inference.run(core)
        assert len(learning.run(core)) == 30
        for old, new in zip(network.state.layers, core.read_state().layers, strict=True):
            assert (old.weights != new.weights).any()
        with pytest.raises(RunError, match="differs"):
            check_equal(inference.run(core), before)


def test_a_trained_network_serves_again_on_other_hardware(files, monkeypatch):
    (data, path), design = files, small_design(hardware__lanes=1)
    monkeypatch.setattr(cores, "train", lambda *_, **__: 1 / 0)
    assert cores.trained(design, loaded(data, design), path, None, no_progress).design == design
    with pytest.raises(ZeroDivisionError):
        other = with_keys(design, {"training.seed": 7})
        cores.trained(other, loaded(data, design), path, None, no_progress)


def test_with_a_board_on_ethernet_the_model_counts_spikes_in_only_some_samples(files, monkeypatch):
    monkeypatch.setattr(evaluate, "MOST_COUNTED", 20)
    network = trispike.load_network(files[1])
    with ethernet_board(target_of(ethernet.on_ethernet(network.design))) as board:
        with on_loopback(board) as url:
            there = trispike.evaluate(network, files[0], on=url)
    here = trispike.evaluate(network, files[0])
    assert (there.counted_samples, here.counted_samples) == (20, 60)
    assert np.array_equal(there.predictions.scores, here.predictions.scores)
    assert there.spikes == pytest.approx(here.spikes, rel=0.2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--only", "ethernet-mnist-65"), "ethernet-mnist-650"),
        (("--only", "model", "--set", "network.neurons=5"), "only hardware keys"),
        (("--network", "missing.npz"), "missing.npz"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, cause, tmp_path):
    assert cause in error("bench", "--data", "excerpt", *options, "-o", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named_before_any_part_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    for part, extra in ("model", "brian2"), ("spiker", "spiker"):
        options = "--only", f"untrained-mnist-ice,{part}", "-o", tmp_path
        assert f"the {extra} extra" in error("bench", "--data", "excerpt", *options)
    assert not list(tmp_path.iterdir())


def test_the_whole_benchmark_does_without_the_tools_of_spiker(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name == "brian2" or None)
    for name, part in run.PARTS.items():
        monkeypatch.setitem(run.PARTS, name, part._replace(measure=lambda _: {}))
    figures = result("bench", "--data", "excerpt", "-o", tmp_path)
    assert set(run.PARTS) - set(figures) == {"spiker"}


def test_the_first_compilation_is_not_timed(monkeypatch):
    compiled, clock_s = set(), [0]

    def run_command(command, *_):
        clock_s[0] += 1 if command in compiled else 40
        compiled.add(command)

    monkeypatch.setattr(commands, "_run", run_command)
    monkeypatch.setattr(commands, "time", SimpleNamespace(perf_counter=lambda: clock_s[0]))
    times = commands.command_figures(commands.TASKS["small"])
    assert (times["train_s"], times["eval_s"], times["first_verify_s"]) == (1, 1, 40)


@pytest.mark.slow
def test_commands_and_threads_are_timed(files, tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "COMMAND_REPEATS", 1)
    times = result("bench", "--only", "commands-small", "-o", tmp_path)["commands-small"]
    assert all(times[f"{name}_s"] > times["start_s"] for name in ("train", "eval", "verify"))
    options = "--network", files[1], "--data", files[0], "-o", tmp_path
    gain = result("bench", *options, "--only", "threads-network")["threads-network"]
    assert gain["command_one_core_s"] > gain["scoring_one_core_s"] > 0


def test_training_over_faulty_ethernet_ends_as_on_the_model(files, monkeypatch):
    monkeypatch.setattr(trust, "FAULT_CHANCE", 0.1)
    figures = trust.faulty_ethernet_figures(ethernet.on_ethernet(small_design()), files[0], 240)
    assert min(figures["datagrams"][fate] for fate in ("lost", "repeated", "reordered")) > 0
