import csv

import numpy as np
import pytest
from array_rigs import hybrid, preset

from trispike.lab.array import scanning
from trispike.lab.array.measure import measure
from trispike.lab.array.protocols import Options
from trispike.lab.array.step_file import read_steps
from trispike.lab.fitting.files import FITTERS
from trispike.support.errors import RunError

FITTED = """
format_version = 1
name = "mine"
[decay]
tau_s = [0.03]
share = [1.0]
amplitude = 4e-7
baseline = 8e-7
unit = "S"
[stdp.plus]
amplitude = 0.6
tau_s = [0.09]
[stdp.minus]
amplitude = -0.5
tau_s = [0.2]
"""


def fitted(design, protocol, kind, tmp_path, **options):
    measure(design, protocol, tmp_path / f"{protocol}.csv", options=Options(**options))
    (cell,) = FITTERS[kind]([tmp_path / f"{protocol}.csv"])
    return [fit.values for fit in cell.fits]


def test_the_pair_window_returns_the_devices_time_constants(tmp_path):
    plus, minus = fitted(preset(), "pairs", "stdp", tmp_path)
    assert [*plus["tau_s"], *minus["tau_s"]] == pytest.approx([0.15, 0.06], rel=0.1)
    assert plus["amplitude"] > 0 > minus["amplitude"]
    assert (tmp_path / "pairs.raw.csv").read_text().count("\n") > 5000


def test_triplets_potentiate_and_depress(tmp_path):
    lel, ele = fitted(preset(), "triplets", "stdp", tmp_path)
    assert lel["amplitude"] > 0 > ele["amplitude"]


def test_the_other_protocols_return_the_devices_values(tmp_path):
    design = preset(variation=0)
    (decay,) = fitted(design, "decay", "decay", tmp_path, width_s=0.02)
    assert decay["tau_s"][0] == pytest.approx(0.056, rel=0.1)
    (transfer,) = fitted(design, "transfer", "transfer", tmp_path)
    assert transfer["threshold_v"] == pytest.approx(-1.25, rel=0.12)
    (kept,) = fitted(preset(variation=0, retention_s=200), "retention", "retention", tmp_path)
    assert kept["tau_s"][-1] == pytest.approx(200, rel=0.1)
    (pulses,) = fitted(hybrid(variation=0), "pulses", "pulses", tmp_path)
    assert [pulses["beta_p"], pulses["beta_d"]] == pytest.approx([1.9, 1.9], rel=0.15)


def test_a_fitted_device_file_becomes_the_array(tmp_path):
    (tmp_path / "mine.toml").write_text(FITTED)
    design = preset(device=str(tmp_path / "mine.toml"), variation=0)
    assert scanning.scan(design).conductance_s == pytest.approx(np.full((6, 6), 8e-7), rel=0.01)
    assert fitted(design, "decay", "decay", tmp_path)[0]["tau_s"] == pytest.approx([0.03], rel=0.1)
    plus, minus = fitted(design, "pairs", "stdp", tmp_path, repeats=1)
    assert [*plus["tau_s"], *minus["tau_s"]] == pytest.approx([0.09, 0.2], rel=0.1)


def test_a_scan_of_one_array_makes_another_like_it(tmp_path):
    first = scanning.scan(preset(seed=5), tmp_path / "scan.csv")
    second = scanning.scan(preset(seed=6, cells=str(tmp_path / "scan.csv")))
    np.testing.assert_allclose(second.conductance_s, first.conductance_s, rtol=0.01)
    assert (tmp_path / "scan.png").stat().st_size > 5000


def test_a_fault_keeps_the_readings_and_the_earlier_file(tmp_path):
    measure(preset(), "transfer", output := tmp_path / "sweep.csv", options=Options(points=3))
    earlier = output.read_text()
    with pytest.raises(RunError, match=r"OVERRANGE.*sweep.partial.csv"):
        measure(preset(max_current_a=3e-7), "transfer", output)
    with (tmp_path / "sweep.partial.csv").open() as file:
        gates_v = [float(row["gate (V)"]) for row in csv.DictReader(file)]
    assert gates_v[0] < -4.9 < 1 < gates_v[-1] < 4
    assert output.read_text() == earlier


def test_a_users_own_list(tmp_path):
    path = tmp_path / "steps.csv"
    path.write_text(
        "Step;Duration (ms);Gate (V);Light;Read;Note\n"
        "1;0;;off;yes;dark\n2;10;-2,5;off;no;pre\n3;20;;on;yes;post\n"
    )
    assert [(s.duration_s, s.gate_v, s.light, s.read) for s in read_steps(path)] == [
        (0, 0, False, True),
        (0.01, -2.5, False, False),
        (0.02, 0, True, False),
        (0, 0, True, True),
    ]
    dark, lit = measure(preset(), "list", options=Options(steps_file=path)).rows
    assert lit["t (s)"] - dark["t (s)"] == pytest.approx(0.0306)
    assert lit["G (S)"] > 1.05 * dark["G (S)"]
