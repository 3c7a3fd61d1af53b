import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jobs
import numpy as np
import pytest
from command import error, result

from trispike.datasets.mnist import EXCERPT
from trispike.flow.evaluate import evaluate
from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.studies import runner as runner_module
from trispike.studies.runner import Job, open_runner
from trispike.studies.sweep import parse_grid
from trispike.studies.trial import Data, trial

SWEEP = [
    *("sweep", "tiny", "--data", "excerpt", "--limit", 150, "--seeds", 2, "--classes", "0,1,7"),
    *("--grid", "network.neurons=4,9", "--grid", "rule.kind=pair,triplet"),
]
TRIAL = {"design": load_design("tiny"), "data": Data.of("excerpt")._replace(limit=50, scored=50)}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return result(*SWEEP, "-o", tmp_path_factory.mktemp("sweep"))


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with open_runner(tmp_path_factory.mktemp("runner"), 1) as opened:
        yield opened


def test_a_sweep_covers_its_grid_on_the_validation_split(local):
    with Path(local["results"]).open() as file:
        rows = list(csv.DictReader(file))
    assert [(r["network.neurons"], r["rule.kind"], r["seed"]) for r in rows] == [
        (neurons, kind, seed) for neurons in "49" for kind in ("pair", "triplet") for seed in "12"
    ]
    assert len({row["state_digest"] for row in rows}) == 8
    assert {row["split"] for row in rows} == {"validation"}
    last = [float(row["accuracy"]) for row in rows[-2:]]
    assert local["points"][-1]["accuracy"] == pytest.approx(np.mean(last))


def test_a_run_is_what_train_and_eval_give():
    network = train(TRIAL["design"], "excerpt", limit=50).network
    found = trial(**TRIAL)
    assert found["state_digest"] == network.state_digest
    assert found["accuracy"] == evaluate(network, "excerpt", limit=50).accuracy


def test_validation_never_reads_a_test_image(tmp_path):
    arrays = dict(np.load(EXCERPT))
    np.savez(tmp_path / "other.npz", **arrays | {"y_test": np.roll(arrays["y_test"], 1)})
    first, second = (
        trial(TRIAL["design"], Data.of(source)._replace(limit=200, validation=True))
        for source in ("excerpt", tmp_path / "other.npz")
    )
    assert first == second and first["accuracy"] > 0.2


def test_a_killed_sweep_goes_on_to_the_same_results(local, tmp_path):
    script = "import sys; from trispike.cli.main import main; main(sys.argv[1:])"
    arguments = [*map(str, SWEEP), "-o", tmp_path, "--workers", "1"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE
    ) as run:
        while not list(tmp_path.glob("runs/[!.]*.json")):
            assert run.poll() is None
            time.sleep(0.002)
        run.kill()
        run.communicate(timeout=30)  # ends only once no worker holds the pipe
    resumed = result(*arguments)
    assert 0 < resumed["reused"] < 8 and resumed["runs"] == local["runs"]


def test_a_result_is_kept_only_for_the_same_design_and_data(tmp_path):
    def key(**changes):
        return Job(trial, TRIAL | {"data": Data.of(tmp_path)} | changes).key

    before = key()
    assert before == key() != key(design=load_design("tiny", {"device.name": "seo-mos2"}))
    (tmp_path / "new.png").touch()
    assert key() != before


@pytest.mark.parametrize(
    "file",
    ["flow/choosing/choose.py", "datasets/signals/a.py", "hdl/a.py", "studies/signal_tasks.py"],
)
def test_a_result_is_kept_only_for_the_same_code(tmp_path, monkeypatch, file):
    monkeypatch.setattr(runner_module, "PACKAGE", tmp_path)
    monkeypatch.setattr(runner_module, "_code_digest", runner_module._code_digest.__wrapped__)
    path = tmp_path / file
    path.parent.mkdir(parents=True)
    path.write_text("before")
    before = Job(trial, TRIAL).key
    path.write_text("after")
    assert Job(trial, TRIAL).key != before


def test_a_failed_run_is_named_and_not_kept(runner):
    batch = [Job(jobs.inverse, {"number": number}) for number in (4, 0, 4)]
    good, bad, _ = runner.run(batch)
    assert good == ({"inverse": 0.25}, None) and bad.error == "ZeroDivisionError: division by zero"
    assert not (runner.folder / f"{batch[1].key}.json").exists()
    (runner.folder / f"{batch[0].key}.json").write_text('{"inver')
    reused = runner.reused
    assert runner.run(batch)[:2] == [good, bad] and runner.reused == reused


def test_an_error_that_cannot_be_unpickled_keeps_its_message(runner):
    assert runner.run([Job(jobs.faults, {})])[0].error.startswith("OVERRANGE")


def test_a_killed_worker_changes_no_result(runner, tmp_path):
    once, always = (
        Job(jobs.dies, {"times": times, "tally": str(tmp_path / str(times))} | TRIAL)
        for times in (1, 99)
    )
    survived, failed = runner.run([once, always])
    assert survived.result == trial(**TRIAL)
    assert "terminated abruptly" in failed.error and (tmp_path / "99").read_text() == "xxx"


@pytest.fixture
def scheduler(tmp_path):
    """A real one and two workers, all on loopback."""
    pytest.importorskip("distributed")
    file, processes = tmp_path / "scheduler.json", []
    environment = os.environ | {"PYTHONPATH": str(Path(jobs.__file__).parent)}
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(role, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *options]
        command += ["--scheduler-file", file]
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny")
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_results_even_with_a_killed_worker(local, scheduler, tmp_path):
    address, workers = scheduler
    assert result(*SWEEP, "-o", tmp_path / "a", "--scheduler", address)["runs"] == local["runs"]
    deadly = Job(jobs.dies, {"times": 1, "tally": str(tmp_path / "tally")} | TRIAL)
    with open_runner(tmp_path / "b", scheduler=address) as runner:
        survived, failed = runner.run([deadly, Job(jobs.inverse, {"number": 0})])
    assert survived.result == trial(**TRIAL) and "ZeroDivisionError" in failed.error
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}


def test_without_dask_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert ".[dask]" in error(*SWEEP, "-o", tmp_path, "--scheduler", "tcp://127.0.0.1:1")


def test_a_grid_takes_numbers_words_and_lists():
    assert parse_grid(["a.b=1, 2e-3", "a.c=pair,my file.toml", "a.d=[true,false]"]) == {
        "a.b": [1, 0.002],
        "a.c": ["pair", "my file.toml"],
        "a.d": [True, False],
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--grid", "neuron.treshold=1,2"], "did you mean neuron.threshold"),
        (["--grid", "synapse.weight_bits=4,40"], "synapse.weight_bits = 40"),
        (["--grid", "rule.kind=pair"], "twice"),
        (["--grid", "neuron.threshold"], "--grid takes"),
        (["--grid", "training.seed=1,2"], "--seeds"),
        (["--grid", f"neuron.threshold={list(range(99))}", "--seeds", 999], "over the limit"),
        (["--data", "nowhere"], "does not exist"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, options, cause):
    assert cause in error(*SWEEP, "-o", tmp_path, *options)
    assert not list(tmp_path.rglob("*.*"))
