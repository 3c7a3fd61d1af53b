"""The user's device is never swapped for the preset's, and answers carry the user's names."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from array_rigs import DIGITS, digits, preset
from command import error, result

from trispike.flow.train import train
from trispike.lab.array import station, virtual
from trispike.model.design.file import changed
from trispike.model.devices.device import PRESET_FOLDER, load_device
from trispike.model.plan.quantise import quantise
from trispike.studies import array as study
from trispike.studies.array_trials import paper_form, writing_trial
from trispike.studies.runner import Job

WEIGHTS = Path(__file__).parents[2] / "examples" / "array" / "weights.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def arrays(monkeypatch):
    """The virtual arrays that the commands make."""
    made = []

    def noted(design):
        made.append(virtual.virtual_array(design))
        return made[-1]

    monkeypatch.setattr(station, "virtual_array", noted)
    return made


def pulses(low_s=1e-6, high_s=3e-6):
    curves = "pulses_up = 40\npulses_down = 40\nbeta_p = 1.0\nbeta_d = 1.0\n"
    return f"[pulses]\ng_min = {low_s}\ng_max = {high_s}\n{curves}"


def device_file(spread=0.0, name="mine.toml", **ends):
    variation = f"[variation]\nconductance = {spread}\nresponse = {spread}\n" if spread else ""
    Path(name).write_text(f'format_version = 1\nname = "mine"\n{pulses(**ends)}{variation}')
    return name


def scanned_spread(*arguments):
    found_s = np.array(result("array", "scan", *arguments)["conductance_s"])
    return found_s.std() / found_s.mean()


@cache
def small_network():
    return train(paper_form(preset()), "excerpt", classes=DIGITS, limit=200).network


def learnt_with(name):
    """The read-out and weights as they are, in a network that carries this device."""
    unused = {"rule": "off", "synapse": False, "readout": False}
    table = {"name": name, "content": load_device(name), **unused}
    network = small_network()
    replace(network, design=changed(network.design, {"device": table})).save("net.npz")
    return "net.npz"


def test_a_files_spread_is_not_the_presets():
    wide = scanned_spread("--device", device_file(0.4))
    assert wide > 0.2
    assert scanned_spread("--set", "array.device=mine.toml") == wide
    assert scanned_spread("--set", "device.name=mine.toml") == wide
    result("init", "array-6x6", "--set", "array.device=mine.toml", "-o", "d.toml")
    assert scanned_spread("--design", "d.toml") == wide
    assert scanned_spread("--device", device_file(name="even.toml")) < 0.005


def test_a_spread_that_the_user_sets_still_counts():
    device_file(0.4)
    assert 0.04 < scanned_spread("--device", "mine.toml", "--set", "array.variation=0.1") < 0.1
    result("init", "array-6x6", "--set", "array.variation=0.02", "-o", "d.toml")
    assert scanned_spread("--design", "d.toml", "--device", "mine.toml") < 0.03


def test_cells_that_share_no_range_blame_their_spread():
    device = ("--device", device_file(0.4, low_s=1e-6, high_s=2e-6))
    message = error("array", "program", WEIGHTS, *device, status=1)
    assert "the spread from cell to cell" in message and "feedback_ohm" not in message
    assert result("array", "program", "weights.before.csv", *device)["cells_ok"] == 36


def test_a_network_runs_on_the_device_that_trained_it(arrays):
    form = Path(__file__).parents[2] / "examples" / "array" / "paper-form.toml"
    data = ("--data", "excerpt", "--classes", ",".join(DIGITS))
    result("train", form, *data, "--limit", 40, "--device", device_file(0.05), "-o", "net.npz")
    Path("mine.toml").unlink()  # The network stands alone.
    result("array", "infer", "net.npz", *data, "--limit", 4)
    cells = arrays[-1].cells
    assert (cells.device.name, cells.device.variation.conductance) == ("mine", 0.05)
    result("array", "infer", "net.npz", *data, "--limit", 4, "--device", "li-mos2")
    assert hasattr(arrays[-1].cells, "array")


@pytest.mark.parametrize("ends", [(2e-8, 2e-7), (2e-5, 1e-4)])
def test_the_virtual_amplifier_follows_a_device_that_the_presets_cannot_read(ends):
    network = learnt_with(device_file(low_s=ends[0], high_s=ends[1]))
    found = result("array", "infer", network, "--data", "excerpt", "--limit", 20)
    assert found["accuracy"] >= found["ideal_accuracy"] - 0.1


def test_a_device_that_cannot_do_the_job_is_refused_and_not_swapped():
    table = {"name": "seo-wse2", "content": load_device("seo-wse2"), "synapse": False}
    camera = digits()[0]
    design = changed(camera.design, {"device": table | {"readout": False}})
    replace(camera, design=design).save("camera.npz")
    for command in ("sense", "start"):
        assert "no response to light" in error("array", command, "camera.npz", "--data", "excerpt")


def test_measured_curves_come_before_a_presets_equations():
    Path("mine.toml").write_text((PRESET_FOLDER / "li-mos2.toml").read_text() + pulses(3e-6, 5e-6))
    found_s = result("array", "scan", "--device", "mine.toml")["conductance_s"]
    assert np.mean(found_s) == pytest.approx(4e-6, rel=0.05)


def test_the_study_keeps_no_result_of_a_device_file_that_has_changed():
    designs = [study._design(device_file(spread)) for spread in (0.1, 0.2)]
    assert len({Job(writing_trial, {"design": design}).key for design in designs}) == 2
    assert virtual.virtual_array(designs[0]).cells.device.variation.conductance == 0.1
    assert quantise(designs[0]).layers[0].registers == quantise(preset()).layers[0].registers


@pytest.mark.parametrize("command", ["sense", "infer"])
def test_the_answers_have_the_classes_names(command):
    (digits()[0] if command == "sense" else small_network()).save("net.npz")
    chosen = ("--data", "excerpt", "--classes", "7,4", "--limit", 8)
    found = result("array", command, "net.npz", *chosen, "-o", "answers.csv")
    with Path("answers.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows} == {"4", "7"}
    assert np.mean([row["class"] == row["label"] for row in rows]) == found["accuracy"] > 0.3


@pytest.mark.parametrize("line", ["sense --data excerpt --dark", "start --data excerpt"])
def test_a_real_array_refuses_what_only_a_virtual_one_can_do(line):
    digits()[0].save("net.npz")
    command, *options = line.split()
    assert "for a virtual array" in error("array", command, "net.npz", *options, "--on", "loop://")
