"""The virtual array follows all of a device's file, and a program can drive it."""

import signal
from pathlib import Path

import numpy as np
import pytest
from command import result

import trispike
from lab import noisy, save
from trispike.lab.fitting.files import FITTERS
from trispike.lab.measurements.arrays import table_of
from trispike.model.array.analog import Analog
from trispike.model.devices.device import PRESET_FOLDER

WEIGHTS = np.linspace(0.2, 0.9, 36).reshape(6, 6)
CURVES = """format_version = 1
name = "mine"
[pulses]
g_min = 1e-6
g_max = 3e-6
pulses_up = 40
pulses_down = 40
beta_p = 1.0
beta_d = 1.0
"""
LIGHT = (PRESET_FOLDER / "li-mos2.toml").read_text()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(text, **overrides):
    Path("mine.toml").write_text(text)
    return trispike.open_array(overrides=overrides, device="mine.toml")


def fitted(kind, columns):
    (cell,) = FITTERS[kind]([table_of(columns)])
    return cell.fits[0].values


@pytest.mark.parametrize("device", [CURVES, LIGHT], ids=["curves", "phototransistor"])
def test_cells_that_forget_in_30_s_are_reported_as_drifted(device):
    Path("mine.toml").write_text(device)
    np.savetxt("weights.csv", WEIGHTS, delimiter=",")
    program = ("array", "program", "weights.csv", "--device", "mine.toml")
    assert result(*program)["cells_ok"] == 36
    t_s = np.arange(0, 150, 3)
    save(Path("fade.csv"), "t (s),G (uS)", t_s, noisy(1 + 4 * np.exp(-t_s / 30), 0.01))
    result("fit", "retention", "fade.csv", "-o", "mine.toml")
    assert len(result(*program, status=1)["drifted"]) == 36
    assert result(*program, "--set", "faults.retention=false")["cells_ok"] == 36


@pytest.mark.parametrize(
    ("table", "key", "truth"),
    [("tau_s = 200", "tau_s", [200]), ("drift_exponent = 0.05", "drift_exponent", 0.05)],
)
def test_measured_retention_is_the_files(table, key, truth):
    with opened(f"{CURVES}[retention]\n{table}") as array:
        assert fitted("retention", array.measure("retention"))[key] == pytest.approx(truth, rel=0.1)


def test_measured_facilitation_is_the_files_or_the_photocarriers_lifetime():
    with opened(f"{CURVES}[ppf]\ntau_s = [0.02, 0.3]\namplitude = [0.6, 0.3]") as array:
        found = fitted("ppf", array.measure("ppf", width_s=0.02, repeats=1))
        with pytest.raises(trispike.InputError, match="would join two pulses"):
            array.measure("ppf", intervals_s=[0.005])
    assert [*found["tau_s"], *found["amplitude"]] == pytest.approx([0.02, 0.3, 0.6, 0.3], rel=0.1)
    result("array", "measure", "ppf", "--repeats", 1, "-o", "ppf.csv")
    (cell,) = FITTERS["ppf"]([Path("ppf.csv")])
    assert cell.fits[0].values["tau_s"][0] == pytest.approx(0.056, rel=0.1)


def test_read_noise_is_new_in_every_reading():
    with opened(f"{CURVES}[errors]\nread_noise = 0.02") as array:
        array.measure("decay", duration_s=50, points=8)  # Long after a stimulus, too.
        scans_s = np.array([array.scan() for _ in range(10)])
    assert scans_s.var(axis=0, ddof=1).mean() ** 0.5 == pytest.approx(0.02 * 3e-6, rel=0.15)


def test_stuck_cells_read_as_the_ends_that_the_on_off_ratio_gives():
    with opened(f"{CURVES}on_off_ratio = 10\n[errors]\nstuck_off = 0.1\nstuck_on = 0.1") as array:
        written = array.program(WEIGHTS)
    stuck_us = np.round(1e6 * written.conductance_s[written.status == "stuck"], 1)
    assert set(stuck_us) == {0.3, 3.0} and set(written.status.ravel()) == {"ok", "stuck"}


def test_a_devices_values_can_be_set_and_its_faults_switched_off():
    keys = {"device.variation.conductance": 0.3}
    for overrides, spread in ((keys, 0.3), (keys | {"faults.spread": False}, 0)):
        with opened(CURVES, **overrides) as array:
            found_s = array.scan()
        assert found_s.std() / found_s.mean() == pytest.approx(spread, abs=0.08)


@pytest.mark.parametrize("counts", [{"repeats": 0}, {"points": 0}, {"points": -1}, {"points": 2.5}])
def test_a_senseless_count_is_refused_and_not_replaced_by_the_default(counts):
    with trispike.open_array() as array, pytest.raises(trispike.InputError, match="whole number"):
        array.measure("transfer", **counts)


def test_a_session_goes_on_after_an_interruption(monkeypatch):
    read_v = Analog.read_v

    def interrupted(*arguments):
        monkeypatch.setattr(Analog, "read_v", read_v)
        signal.raise_signal(signal.SIGINT)
        return read_v(*arguments)

    with trispike.open_array() as array:
        monkeypatch.setattr(Analog, "read_v", interrupted)
        with pytest.raises(trispike.RunError, match="ABORTED"):
            array.scan("scan.csv")
        array.self_test()


def test_a_session_keeps_what_was_written_and_refuses_bad_targets():
    targets_us = 1.2 + 1.5 * WEIGHTS
    with opened(CURVES) as array:
        written = array.program(targets_us, unit="uS")
        for bad, cause in (
            (WEIGHTS[1:], "6 rows"),
            (WEIGHTS * np.nan, "finite"),
            (-WEIGHTS, "0,0"),
        ):
            with pytest.raises(trispike.InputError, match=cause):
                array.program(bad)
        assert array.scan() == pytest.approx(targets_us * 1e-6, abs=0.04e-6)
        array.program(written.backup)
        assert array.scan() == pytest.approx(2e-6, abs=0.04e-6)
