"""Every study, at a size below even its quick form."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from command import error, result
from data_sets import data_set

from trispike.datasets.mnist import EXCERPT
from trispike.studies import acoustic, array, confusable, mnist, signals, temporal, triplet_task
from trispike.studies.array_trials import writing_trial

EXAMPLES = Path(__file__).parents[2] / "examples" / "measurements"


@pytest.fixture
def data(tmp_path):
    """Holds a small MNIST."""
    (folder := tmp_path / "data" / "MNIST").mkdir(parents=True)
    for name, values in np.load(EXCERPT).items():
        part = "train" if "train" in name else "t10k"
        kind = "images" if name.startswith("x") else "labels"
        values = values[:600].astype(np.uint8)
        head = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        (folder / f"{part}-{kind}-idx{values.ndim}-ubyte").write_bytes(head + values.tobytes())
    return folder.parent


@pytest.fixture
def run(tmp_path):
    def run(study, *options):
        """Returns the verdicts, and a reader of the CSV files."""
        folder = tmp_path / "out"
        found = result(
            "reproduce", study, "-o", folder, "--quick", "--seeds", 2, "--workers", 1, *options
        )
        page = Path(found["report"]).read_text()
        assert "quick form" in page and f"trispike reproduce {study} -o" in page
        assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}
        assert not re.search(r"\bnan\b|failed", re.sub(r'src="[^"]*"', "", page))
        verdicts = {claim["paper"]: claim["verdict"] for claim in found["claims"]}
        return verdicts, lambda name: [
            *csv.DictReader((folder / f"{name}.csv").read_text().splitlines())
        ]

    return run


def mean(rows, key="accuracy", **labels):
    values = [float(row[key]) for row in rows if labels.items() <= row.items()]
    assert values
    return np.mean(values)


def assert_equal_budgets(rows, *columns):
    budgets = Counter(tuple(row[column] for column in columns) for row in rows)
    assert len(budgets) > 1 and len(set(budgets.values())) == 1


@pytest.mark.slow
def test_devices(run):
    verdicts, rows = run("devices")
    assert verdicts["L-E-L potentiates and E-L-E depresses"] == "reproduced"
    assert verdicts["Devices vary by 9.5%"] == "not testable"
    assert Counter(verdicts.values()) == {"reproduced": 9, "not testable": 5, "not reproduced": 3}
    assert mean(rows("pairing"), "dw", rate_hz="50", dt_s="0.01") == pytest.approx(
        0.7409, abs=0.002
    )


@pytest.mark.slow
def test_devices_with_a_fitted_file(run, tmp_path):
    device = tmp_path / "<i>.toml"
    for kind, name in (("pulses",) * 2, ("decay",) * 2, ("transfer",) * 2, ("stdp", "pairs")):
        result("fit", kind, EXAMPLES / f"{name}.csv", "-o", device)
    _, rows = run("devices", "--device", device)
    assert {"your device", "measured", "E-L"} <= {row["curve"] for row in rows("curves")}
    assert "<i>" not in (tmp_path / "out" / "report.html").read_text()


def test_mnist(run, data, monkeypatch):
    plan = mnist.QUICK._replace(
        limit=300, scored=100, stops=(30, 300), gs=(0, 0.06), neurons=(650,), epochs=(3,)
    )
    monkeypatch.setattr(mnist, "QUICK", plan)
    verdicts, rows = run("mnist", "--data", data)
    assert verdicts["GT-STDP reaches 98.8%, on training data"] == "not reproduced"
    assert mean(rows("rules"), "training_accuracy") > mean(rows("rules"))
    assert_equal_budgets(rows("rules-tuning"), "rule")
    assert len({row["state_digest"] for row in rows("rules")}) == 10
    assert mean(rows("rules"), rule="triplet") > mean(rows("rules"), rule="STDP off") + 0.15


def test_confusable_with_a_device(run, monkeypatch):
    monkeypatch.setattr(confusable, "QUICK", confusable.Plan(300, 100, 1, (1,), (0.325,)))
    for task in ("2/Z", "0/O", "5/S"):
        monkeypatch.delitem(confusable.TASKS, task)
    verdicts, rows = run("confusable", "--data", data_set(""), "--device", "li-inse")
    assert len(verdicts) == 3
    assert_equal_budgets(rows("characters-tuning"), "characters", "rule")
    assert mean(rows("characters"), characters="8/B") > 0.6


def test_the_constructed_patterns_differ_only_in_third_order():
    def pair_intervals(times):
        gaps = np.subtract.outer(times, triplet_task.POST).ravel()
        return sorted(gaps[abs(gaps) < 1000])

    assert pair_intervals(triplet_task.OWN) == pair_intervals(triplet_task.OTHERS) == [-10, 30]
    events = triplet_task.lesson(2, np.random.default_rng(0))
    assert set(events.forced[:, 1]) == {2} and len(events.forced) == 40
    # 20 spikes of the pattern, and 0.2 Hz for 88 s.
    assert np.bincount(events.inputs[:, 1]).mean() == pytest.approx(37.6, abs=3)


@pytest.mark.slow
def test_temporal(run, monkeypatch):
    monkeypatch.setattr(temporal, "QUICK", temporal.Plan(8, 12, 50, (1,)))
    _, rows = run("temporal", "--data", data_set(""))
    assert_equal_budgets(rows("constructed-tuning"), "rule")
    assert mean(rows("constructed"), rule="triplet", on="rtl") >= 0.9
    assert mean(rows("constructed"), rule="pair", on="rtl") < 0.4
    assert mean(rows("camera"), rule="triplet") > 0.3


@pytest.mark.slow
def test_array(run, monkeypatch):
    monkeypatch.setattr(array, "QUICK", array.Plan(200, 12, (1e2, 1e4)))
    _, rows = run("array", "--data", data_set(""))
    assert mean(rows("accuracy")) > mean(rows("accuracy"), "control") + 0.2
    assert mean(rows("accuracy")) == pytest.approx(mean(rows("accuracy"), "ideal"), abs=0.1)
    writing = rows("writing")
    assert mean(writing[:2], "cells_ok") < 18 < mean(writing[2:], "cells_ok") == 36
    assert len(rows("cells")) == 72 and len(rows("currents")) == 12 * 6


@pytest.mark.slow
def test_acoustic(run, data, monkeypatch):
    (data / "fsdd").mkdir()
    for path in data_set("fsdd").glob("*_[01].wav"):
        (data / "fsdd" / path.name).symlink_to(path)
    monkeypatch.setattr(acoustic, "QUICK", acoustic.Plan(4, None, 150, 50, ((2e-4, 1),), 10))
    _, rows = run("acoustic", "--data", data)
    assert_equal_budgets(rows("words-tuning"), "digits", "features", "synapse")
    five = {"digits": "5", "features": "spectrogram"}
    assert mean(rows("words"), **five, synapse="hybrid") > 0.7
    assert mean(rows("words"), **five, synapse="WSe2") < 0.7
    model, rtl = rows("rtl")
    assert rtl["on"] == "rtl" and model["state_digest"] == rtl["state_digest"]


@pytest.mark.slow
def test_signals(run, monkeypatch):
    samples = {"braille": 70, "fsdd": 60, "myo": 70, "qtdb": 6}
    monkeypatch.setattr(signals, "QUICK", signals.Plan(samples, 2, 1, (1, 2), on_rtl=("myo",)))
    verdicts, rows = run("signals", "--data", data_set("braille").parent)
    assert len(verdicts) == 4
    assert_equal_budgets(rows("tuning"), "task", "arm")
    assert mean(rows("signals"), task="myo", arm="pair") > 0.5
    assert [row["equals_model"] for row in rows("rtl")] == ["True"]


@pytest.mark.parametrize(
    ("study", "wanted", "place"),
    [
        ("mnist", "train-images-idx3-ubyte.gz", "lecun.com"),
        ("confusable", "emnist-byclass-mapping.txt", "nist.gov"),
        ("array", "emnist-byclass-mapping.txt", "nist.gov"),
        ("temporal", ".bin", "garrickorchard.com"),
        ("acoustic", "0_george_0.wav", "free-spoken-digit-dataset"),
        ("signals", "braille.npz", "L2MU-Braille"),
    ],
)
def test_missing_data_is_named_with_its_home(tmp_path, study, wanted, place):
    message = error("reproduce", study, "--data", tmp_path, "-o", tmp_path / "out")
    assert wanted in message and place in message


def test_a_wrong_name_or_device_is_refused(tmp_path):
    assert "did you mean temporal" in error("reproduce", "temporl", "-o", tmp_path)
    assert "cannot read" in error("reproduce", "devices", "-o", tmp_path, "--device", "no.toml")


@pytest.mark.parametrize("device", ["seo-hybrid", "pulses"])
def test_the_arrays_front_end_suits_a_users_device(tmp_path, device):
    if device == "pulses":
        result("fit", "pulses", EXAMPLES / "pulses.csv", "-o", device := tmp_path / "mine.toml")
    assert writing_trial(array._design(str(device)))["cells_ok"] == 36
