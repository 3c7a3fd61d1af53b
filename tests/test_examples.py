"""The journeys, run as a user runs them."""

import json
import re
import subprocess
import sys

import pytest


@pytest.fixture
def run(pytestconfig, tmp_path):
    def run(name):
        script = pytestconfig.rootpath / "examples" / name
        return subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True)

    return run


def test_measurements_to_an_accuracy(run):
    ideal, own = map(
        float, re.findall(r"([\d.]+)% of held-out", run("measurements_to_accuracy.py"))
    )
    assert ideal > 75 and own > 60 and own != ideal


def test_an_array_to_a_classification(run, tmp_path):
    assert int(re.search(r"Through the array (\d+)%", run("array_to_classification.py"))[1]) >= 75
    assert (tmp_path / "trispike-example/scan.png").exists()


@pytest.mark.slow
def test_the_notebook_goes_from_a_measurement_to_figures(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = json.loads((pytestconfig.rootpath / "examples/device_to_figures.ipynb").read_text())
    names = {}
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        exec("".join(line for line in cell["source"] if not line.startswith("%")), names)
    assert names["retention"].values["tau_s"] == pytest.approx([5000], rel=0.1)
    assert list(names["report"].faults) == ["none", "spread", "read_noise", "on_off"]
    assert names["report"].page.with_name("time.svg").exists()
    sound, *_, worst = (accuracy.mean for _, accuracy in names["stuck"].points)
    assert sound > worst + 0.05


@pytest.mark.slow
def test_a_design_to_a_bitstream_for_a_users_board(run, tmp_path):
    assert "equals the model on 20 samples" in run("design_to_bitstream.py")
    assert b"LFE5UM5G-45F" in (tmp_path / "trispike-example/trispike.bit").read_bytes()[:100]


@pytest.mark.long
def test_csv_files_to_a_bitstream(run, tmp_path):
    printed = run("signals_to_bitstream.py")
    assert float(re.search(r"([\d.]+)% of 30 held-out", printed)[1]) > 90
    assert "equals the model on 20 samples" in printed
    assert b"LFE5U-85F" in (tmp_path / "trispike-example/trispike.bit").read_bytes()[:100]
