"""`array calibrate`, and what later readings make of it."""

import csv
from pathlib import Path

import numpy as np
import pytest
from array_rigs import hybrid, preset, serial_board
from command import error, result, run

from trispike.lab.array.calibration import calibrate, measure_calibration, read_resistors
from trispike.lab.array.station import open_station
from trispike.lab.array.virtual import virtual_array
from trispike.model.array.circuit import Circuit
from trispike.model.design.file import commented_toml, load_design
from trispike.support.errors import InputError

ROUGH = ("--set", "array.resistor_tolerance=0.01", "--set", "array.seed=3")
MEGOHMS_S = np.full((6, 6), 1e-6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def column(name, heading):
    with Path(name).open() as file:
        return {row[heading] for row in csv.DictReader(file)}


def worst_error(design):
    """Of the virtual devices' conductances, with their own noise averaged away."""
    with open_station(design) as station:
        readings = np.mean([station.instrument.scan().readings for _ in range(16)], axis=0)
        true_s = station.analog.conductance_s()
    return np.abs(readings * Circuit(design.array).step_s / true_s - 1).max()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_calibration_finds_both_values_and_brings_conductances_within_1_percent(seed):
    design = preset(resistor_tolerance=0.01, seed=seed)
    done = calibrate(design, read_resistors(design.array, "1M", None))
    true = virtual_array(design).stages
    assert done.found.feedback_ohm == pytest.approx(true.feedback_ohm, rel=1e-3)
    assert done.found.read_v == pytest.approx(0.0999 - true.reference_error_v, rel=2e-3)
    assert 0.15 < worst_error(design) < 0.185 and worst_error(done.design) < 0.01


@pytest.mark.slow
def test_the_rtl_gives_the_models_calibration():
    design = hybrid(resistor_tolerance=0.01)
    resistors = read_resistors(design.array, None, None)
    assert calibrate(design, resistors, "rtl").found == calibrate(design, resistors).found


def test_later_readings_use_it_and_say_so():
    before = run("array", "scan", "-o", "before.csv", *ROUGH)
    assert "not calibrated" in before.err and column("before.csv", "calibrated") == {"no"}
    found = result("array", "calibrate", "-o", "mine.toml", *ROUGH)
    after = result("array", "scan", "-o", "after.csv", "--design", "mine.toml")
    exact = result("array", "scan", "--set", "array.seed=3")
    assert (after["calibrated"], exact["calibrated"]) == (True, False)
    np.testing.assert_allclose(after["conductance_s"], exact["conductance_s"], rtol=0.01)
    assert column("after.csv", "calibrated") == {"yes"}
    assert float(*column("after.csv", "read voltage (V)")) == pytest.approx(found["read_v"], 1e-5)
    # A backup would be written back wrong by the whole correction.
    assert "read without" in error("array", "program", "before.csv", "--design", "mine.toml")
    assert result("array", "program", "after.csv", "--design", "mine.toml")["calibrated"]
    measure = ("array", "measure", "pulses", "--points", 8, "--design", "mine.toml")
    assert result(*measure, "-o", "pulses.csv")["calibrated"]
    result("fit", "pulses", "pulses.csv", "-o", "device.toml")


@pytest.mark.parametrize("key", ["read_v=0.11", "feedback_ohm=24e3", "seed=4"])
def test_the_calibration_of_another_front_end_is_left_out(key):
    result("array", "calibrate", "-o", "mine.toml", *ROUGH)
    outcome = run("array", "scan", "--design", "mine.toml", "--set", f"array.{key}", "--json")
    assert "calibration is left out" in outcome.err and '"calibrated": false' in outcome.out


@pytest.mark.slow
def test_a_real_array_says_whether_it_is_calibrated_and_takes_no_virtual_calibration():
    design = hybrid()
    Path("mine.toml").write_text(commented_toml(design, Path()) + "# my note\n")
    own = ("--design", "mine.toml")
    result("array", "calibrate", *own, "-o", "mine.toml")
    resistors = ("--resistors", "2M", "--to-ground", "3.3M")
    with serial_board(design) as (board, port):
        assert not result("array", "scan", "-o", "first.csv", *own, "--on", port)["calibrated"]
        assert "say what is in the socket" in error("array", "calibrate", *own, "--on", port)
        board.analog.fit_resistors(np.full((2, 3), 1 / 2e6), 1 / 3.3e6)
        result("array", "calibrate", *own, *resistors, "-o", "mine.toml", "--on", port)
        assert result("array", "scan", "-o", "second.csv", *own, "--on", port)["calibrated"]
        assert board.analog.gate_pulses.max() == 0
    assert [column(name, "calibrated") for name in ("first.csv", "second.csv")] == [{"no"}, {"yes"}]
    assert "# my note" in Path("mine.toml").read_text()
    # The bitstream's limits stay as they were.
    calibrated = Circuit(load_design("mine.toml").array)
    assert calibrated.overrange == Circuit(design.array).overrange


def changed_cell(factor):
    cells_s = MEGOHMS_S.copy()
    cells_s[2, 3] *= factor
    return cells_s


@pytest.mark.parametrize(
    ("cells_s", "to_ground_s", "cause"),
    [
        (changed_cell(1.1), 1e-6, r"cell 2,3 conducts 10\.\d% too much"),
        (changed_cell(100), 1e-6, "smaller than given"),
        (MEGOHMS_S / 1.1, 1e-6 / 1.1, "no tolerance explains"),
        (MEGOHMS_S * 2, 1e-6, "no tolerance explains"),
        (MEGOHMS_S, 0, "from column 0 to ground"),
        (MEGOHMS_S * 0, 1e-6, "no cell conducts"),
    ],
)
def test_other_resistors_than_those_given_are_refused(cells_s, to_ground_s, cause):
    with open_station(preset()) as station, pytest.raises(InputError, match=cause):
        station.analog.fit_resistors(cells_s, to_ground_s)
        measure_calibration(station.instrument, read_resistors(preset().array, "1M", None))


def test_a_few_resistors_are_enough():
    with open_station(preset()) as station:
        station.analog.fit_resistors(np.eye(6) * 1e-6, 1e-6)
        given = read_resistors(preset().array, "1 Mohm", None)
        found, misses = measure_calibration(station.instrument, given)
    assert len(misses) == 6 and found.feedback_ohm == pytest.approx(25e3, rel=1e-3)


def test_a_table_gives_each_resistors_own_value():
    kilohms = np.random.default_rng(0).uniform(500, 1500, (6, 6))
    np.savetxt("mine.csv", kilohms, "%.1f", ",", header="R (kohm)", comments="")
    found = result("array", "calibrate", "--resistors", "mine.csv", "--to-ground", "1.2e6")
    assert abs(found["error_before"]) < 1e-3 and found["resistors"] == 36
    assert "--to-ground" in error("array", "calibrate", "--resistors", "mine.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--resistors 1k", "fit one of 4.07e+04 to 5e+06 ohm"),
        ("--resistors 100M", "outside what the meter reads"),
        ("--resistors 100k", "to ground (--to-ground)"),
        ("--resistors -1M", "takes a resistance"),
        ("--resistors 1,5M", "takes a resistance"),
        ("--resistors 1m", "takes a resistance"),
        ("--resistors missing.csv", "missing.csv"),
        ("-o mine.csv", ".toml"),
        ("-o taken.toml", "would be lost"),
        ("-o taken.toml --design taken.toml --set array.read_v=0.2", "would then not match"),
        ("--set array.measured_read_v=0.1", "go together"),
    ],
)
def test_bad_input_is_refused_before_the_array_is_read(options, cause):
    Path("taken.toml").write_text(text := commented_toml(preset(), Path()))
    assert cause in error("array", "calibrate", *options.split())
    assert Path("taken.toml").read_text() == text
