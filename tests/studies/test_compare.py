"""`compare` and the device axes of `sweep`, on few samples and within the test's process."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from command import error

import trispike
from trispike.datasets.mnist import EXCERPT
from trispike.model.design.faults import faults_in_effect
from trispike.studies.variants import each_flaw_mended, faults_in_turn, without_device

DEVICE = """format_version = 1
name = "<b>$mine$"
[pulses]
g_min = 1e-6
g_max = 5e-6
pulses_up = 128
pulses_down = 128
beta_p = 0.0
beta_d = 0.0
read_v = 0.1
read_width_s = 1e-6
up_energy_j = 1e-12
down_energy_j = 1e-12
endurance = 10
[errors]
read_noise = 0.001
stuck_on = 0.3
[retention]
tau_s = 1e6
"""
FEW = {"classes": ["0", "1", "7"], "limit": 150, "seeds": 3}
SMALL = {"network.neurons": 9}


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    (path := tmp_path_factory.mktemp("device") / "mine.toml").write_text(DEVICE)
    return path


@pytest.fixture(scope="module")
def compared(device):
    output = device.parent / "report"
    return trispike.compare("tiny", "excerpt", output, device=device, overrides=SMALL, **FEW)


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_fault_that_was_made_worst_is_named_as_the_limit(compared):
    assert list(compared.faults) == ["none", "read_noise", "stuck", "on_off"]
    assert compared.faults["on_off"] == compared.accuracy["device"]
    assert compared.faults["read_noise"].mean > compared.faults["stuck"].mean + 0.1
    assert compared.limiting == "stuck" and "retention" in compared.gains
    assert compared.aged[1e7].mean < compared.aged[86_400].mean


def test_the_reports_figures_are_what_train_and_eval_give(compared, device):
    design = trispike.load_design("tiny", SMALL | {"device.name": str(device), "training.seed": 2})
    training = trispike.train(design, "excerpt", classes=FEW["classes"], limit=FEW["limit"])
    runs = rows(compared.page.with_name("runs.csv"))
    (run,) = (run for run in runs if (run["variant"], run["seed"]) == ("device", "2"))
    assert run["state_digest"] == training.network.state_digest
    assert float(run["accuracy"]) == pytest.approx(
        trispike.evaluate(training.network, "excerpt")[1]
    )
    spent = compared.energy["training"]
    assert spent["write_j"] == pytest.approx(spent["pulses"] * 1e-12)
    assert spent["pulses"] == pytest.approx(training.energy.pulses, rel=0.5)


def test_the_page_stands_alone_with_its_figures_and_tables_beside_it(compared):
    page, folder = compared.page.read_text(), compared.page.parent
    assert re.findall(r'src="([^;]*)', page) == ["data:image/svg+xml"] * 4
    assert "<b>" not in page and "would have worn out" in page and "wires" in page
    assert "leave out spread from cell to cell" in page
    for name in ("fits", "faults", "limits", "time"):
        assert ElementTree.parse(folder / f"{name}.svg").findall(".//{*}text")
    last = rows(folder / "faults.csv")[-1]
    assert float(last["accuracy"]) == pytest.approx(compared.accuracy["device"].mean)
    assert [row["phase"] for row in rows(folder / "energy.csv")] == ["training", "scoring"]


def test_each_variant_differs_by_its_own_property():
    keys = {"device.name": "seo-wse2", "device.variation.conductance": 0.1}
    design = trispike.load_design("tiny", keys | {"device.pulses.condition.number": 32})
    steps = {name: faults_in_effect(each) for name, each in faults_in_turn(design).items()}
    assert (steps["none"], steps["spread"]) == ([], ["cycle", "spread"])
    straight, fine = (
        each_flaw_mended(design)[name].device.content.pulses for name in ("nonlinearity", "states")
    )
    assert (straight.beta_d, straight.pulses_up, fine.pulses_up) == (0, 32, 128) and fine.beta_d > 9
    light = trispike.load_design("tiny", {"device.name": "li-inse"})
    assert without_device(light) == trispike.load_design("tiny")
    assert each_flaw_mended(light)["windows"].network == trispike.load_design("tiny").network


def test_a_sweep_takes_arrays_a_value_of_the_device_and_ages(device, tmp_path):
    design = trispike.load_design("tiny", SMALL | {"device.name": str(device)})
    grid = {"device.errors.stuck_on": np.array([0, 0.3])}
    arrays = {key: values[:600] for key, values in np.load(EXCERPT).items()}
    found = trispike.sweep(design, arrays, grid, tmp_path, after_s=[0, 1e8], **FEW | {"seeds": 2})
    sound, forgotten, stuck, _ = (accuracy.mean for _, accuracy in found.points)
    assert sound > max(stuck, forgotten) + 0.1
    assert found.points[1].keys == {"device.errors.stuck_on": 0, "after_s": 1e8}
    assert len(list(tmp_path.glob("runs/*.json"))) == 4 and len(rows(found.results)) == 8
    assert "device.errors.stuck_on" in found.picture.read_text()
    assert found.figure.axes[0].lines[0].get_ydata() == pytest.approx([100 * sound, 100 * stuck])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare", "needs a device"),
        ("compare --device seo-hybrid --after 10", "never forgets"),
        ("compare --device seo-hybrid --after nan", "--after takes seconds"),
        ("compare --device seo-hybrid --set faults.age_s=1", "--after"),
        ("compare --device seo-hybrid --set device.errors.programming=0.1", "no effect"),
        ("sweep --device seo-hybrid --after 1,10", "no effect"),
        ("sweep --device seo-hybrid --after soon", "--after takes seconds"),
        ("sweep --grid device.errors.read_noise=0,0.1", "there is no device"),
        ("sweep --device seo-hybrid --grid device.errors.noise=0,1", "errors.read_noise"),
        ("sweep --device seo-hybrid --grid device.variation.threshold=0,1", "no effect"),
    ],
)
def test_what_could_have_no_effect_is_refused_before_any_run(tmp_path, line, cause):
    command, *options = line.split()
    assert cause in error(command, "tiny", "--data", "excerpt", "-o", tmp_path, *options)
    assert not list(tmp_path.iterdir())
