import json
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from lab import EXAMPLES, cycles_us, fit_cells, noisy, public_file, save, sharp_sweep_a
from trispike.cli.fit import app
from trispike.lab.fitting.plot import draw_fits
from trispike.model.devices.device import load_device
from trispike.model.devices.timing import device_timing
from trispike.support.errors import InputError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def fit(*arguments, output="mine.toml"):
    result = CliRunner().invoke(app, [*map(str, arguments), "-o", output], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def fit_json(*arguments):
    return json.loads(fit(*arguments, "--json"))


@pytest.mark.parametrize(
    ("kind", "samples", "truth"),
    [
        ("pulses", ["pulses"], {"beta_p": 2, "beta_d": 3.5, "g_min": 10e-6, "g_max": 50e-6}),
        ("decay", ["decay"], {"tau_s": [0.15, 1.2]}),
        ("retention", ["retention"], {"tau_s": [3000], "baseline": 14e-6}),
        ("ppf", ["ppf"], {"tau_s": [0.02, 0.3], "amplitude": [0.6, 0.3], "baseline": 1}),
        ("stdp", ["pairs", "triplets"], {"tau_plus_s": 0.15, "tau_minus_s": 0.06}),
        ("transfer", ["transfer"], {"threshold_v": -7, "hysteresis_v": 6, "on_off_ratio": 4.7e5}),
    ],
)
def test_an_example_gives_its_parameters_a_device_and_a_picture(folder, kind, samples, truth):
    result = fit_json(kind, *(EXAMPLES / f"{sample}.csv" for sample in samples))
    for key, value in truth.items():
        assert result[key] == pytest.approx(value, rel=0.05)
    assert not result["poor"] and all(entry["errors"] for entry in result["fits"])
    assert {path.name for path in folder.glob("[!.]*")} == {"mine.toml", f"mine.{kind}.png"}
    assert getattr(load_device("mine.toml"), kind)
    with Image.open(result["plot"]) as picture:
        assert len(picture.getcolors(1 << 24)) > 100


@pytest.mark.parametrize(("longest_s", "flagged"), [(0.1, ["tau_plus_s"]), (0.75, [])])
def test_the_papers_pair_protocols_on_li_inse_give_150_and_60_ms(folder, longest_s, flagged):
    dt_s = np.outer([1, -1], np.arange(0.01, longest_s + 0.005, 0.01)).ravel()
    dw = device_timing(load_device("li-inse")).pair(dt_s)
    result = fit_json("stdp", save(folder / "pairs.csv", "dt (s),dw", dt_s, dw))
    assert [result["tau_plus_s"], result["tau_minus_s"]] == pytest.approx([0.15, 0.06], rel=0.1)
    assert result["unidentified"] == flagged


def test_the_text_gives_errors_and_figures_of_merit(folder):
    text = fit("pulses", EXAMPLES / "pulses.csv", "--plot", "curves.svg")
    for words in ("'G (uS)'", "+-", "symmetricity", "effective_states", "Wrote mine.toml"):
        assert words in text
    assert "POOR" not in text and "<svg" in (folder / "curves.svg").read_text()


def test_a_poor_fit_is_called_poor_and_the_table_takes_its_place(folder):
    sigmoid = 1 / (1 + np.exp(-np.linspace(-8, 8, 65)))
    path = save(folder / "lab.csv", "up (uS),down (uS)", 1 + sigmoid, 2 - sigmoid)
    text = fit("pulses", path)
    assert "POOR FIT" in text and "uses the measured table" in text
    assert load_device("mine.toml").pulses.use == "table"
    assert fit_json("pulses", path, "--use", "equations")["poor"]
    assert load_device("mine.toml").pulses.use == "equations"


@pytest.mark.parametrize("kind", ["pulses", "decay"])
def test_100000_rows_take_seconds(folder, kind):
    t_s = np.linspace(0, 20, 100_001)
    header, x, y, key, truth = {
        "pulses": ("pulse,G (uS)", range(100_001), cycles_us(count=1000), "beta_d", 3.5),
        "decay": ("t (s),I (nA)", t_s, noisy(np.exp(-t_s / 3), 0.03), "tau_s", [3]),
    }[kind]
    path = save(folder / "long.csv", header, x, y)
    started_s = time.process_time()
    assert fit_json(kind, path)[key] == pytest.approx(truth, rel=0.02)
    assert time.process_time() - started_s < 20


@pytest.mark.parametrize("kind", ["pulses", "decay", "retention", "ppf", "stdp", "transfer"])
def test_an_iv_sweep_is_refused_and_nothing_is_written(folder, kind):
    with pytest.raises(InputError, match=r"Vbgs_n1\.csv: .*(sweep|no column of)"):
        fit(kind, public_file("easyexpert_fet/*.csv"))
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.csv"], "missing.csv: no such file"),
        (["--y", "H"], "no column of numbers is called 'H'"),
        (["--y-unit", "furlong"], "not a unit"),
        (["--read-voltage", "0"], "other than 0"),
        (["--encoding", "klingon"], "not a known text encoding"),
        (["--plot", "curves.doc"], "must end in .png"),
        (["--rows", "40-5"], "not lines such as"),
        (["--rows", "5-100,900-"], "900- picks no reading; they are on lines 3-303"),
        (["--rows", "other.csv=5-"], "none of the files"),
        (["--reverse", "other.csv"], "no curve has that name"),
        (["--leave-out", "other.csv"], "no cell has that name"),
        (["--leave-out", "pulses.csv"], "leaves no cell"),
    ],
)
def test_bad_arguments_write_nothing(folder, arguments, cause):
    with pytest.raises(InputError, match=cause):
        fit("pulses", EXAMPLES / "pulses.csv", *arguments)
    assert not list(folder.iterdir())


def test_a_measurement_given_as_the_output_is_kept(folder):
    path = save(folder / "lab.csv", "G (uS)", cycles_us())
    text = path.read_text()
    with pytest.raises(InputError, match=r"ends in \.toml"):
        fit("pulses", path, output="lab.csv")
    assert path.read_text() == text


def test_what_is_left_out_is_in_the_text_the_json_and_the_picture(folder):
    g_us = np.append(noisy(np.full(40, 10.0), 0.2), cycles_us())
    g_us[60] = 5
    path = save(folder / "lab.csv", "G (uS)", g_us)
    text = fit("pulses", "lab.csv", "--plot", "fit.svg")
    assert "Left out 1 reading(s) of 'G (uS)' in lab.csv, line 62: alone" in text
    assert "Left out 40 reading(s) of 'G (uS)' in lab.csv, lines 2-41: idle" in text
    left_out = fit_json("pulses", path)["left_out"]
    assert [(one["lines"], one["count"]) for one in left_out] == [([[62, 62]], 1), ([[2, 41]], 40)]
    assert all(one["reason"] in (folder / "fit.svg").read_text() for one in left_out)
    marks = draw_fits(fit_cells("pulses", path), [False]).subfigs[1].axes[0].lines
    assert marks[1].get_xydata().tolist() == [[62, 5]]


def test_each_option_that_steers_reaches_the_fit(folder):
    picked = fit_json(
        "pulses", EXAMPLES / "pulses.csv", "--rows", "3-103", "--branch", "depression"
    )
    assert picked["fits"][0]["values"]["ramps_down"] == 1 and picked["assumed"][1] == "beta_p"
    turned = fit_json("stdp", EXAMPLES / "pairs.csv", "--dt", "pre-post", "--branch", "minus")
    assert (turned["a_plus"], turned["a_minus"]) == (None, pytest.approx(0.6, rel=0.05))
    rising = fit_json("transfer", EXAMPLES / "transfer.csv", "--branch", "rising", "--keep-all")
    assert rising["threshold_v"] == pytest.approx(-10, rel=0.05)


def test_a_private_device_file_stays_private_and_another_picture_stays_too(folder):
    (folder / "mine.toml").touch(0o600)
    (folder / "mine.decay.png").write_bytes(b"drawn by something else")
    assert fit_json("decay", EXAMPLES / "decay.csv")["plot"] == "mine.decay.2.png"
    assert (folder / "mine.toml").stat().st_mode & 0o777 == 0o600
    assert (folder / "mine.decay.png").read_bytes() == b"drawn by something else"


def test_a_refusal_changes_neither_the_device_nor_its_picture(folder):
    t_s = np.linspace(0, 5, 50)
    fast, slow = (
        save(folder / f"{k}.csv", "t/s,G/uS", k * t_s, 1 + np.exp(-t_s)) for k in (0.05, 2000)
    )
    fit("decay", fast)
    (folder / "notes.png").write_bytes(b"mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=r"2000\.csv is no cell of the same device"):
        fit("decay", slow)
    with pytest.raises(InputError, match="would be lost"):
        fit("decay", fast, "--terms", "2", "--plot", "notes.png")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    replaced = fit_json("decay", slow, "--leave-out", "0.05.csv")
    assert (replaced["tau_s"], replaced["cells"]) == (pytest.approx([2000]), 1)


def test_a_poor_cell_is_named_and_is_not_in_the_headline(folder):
    gate_v = np.linspace(0, 4, 81)
    good = [sharp_sweep_a(gate_v, 1) * noisy(np.ones(81), 0.003, seed) for seed in range(3)]
    worn = np.minimum(good[0], (1 + 0.8 * gate_v) * noisy(np.full(81, 3e-6), 3e-7))
    columns = np.repeat([*"abcd"], 81), np.tile(gate_v, 4), np.concatenate([*good, worn])
    path = save(folder / "lab.csv", "cell,Vg (V),Id (A)", *columns)
    result = fit_json("transfer", path)
    assert [entry["in_device"] for entry in result["fits"]] == [True, True, True, False]
    assert (result["threshold_v"], result["cells"]) == (pytest.approx(1, abs=0.01), 3)
    assert load_device("mine.toml").transfer.threshold_v == pytest.approx(result["threshold_v"])
    assert "[transfer] leaves out lab.csv, cell d" in fit("transfer", path)


def test_the_command_starts_without_the_heavy_libraries():
    program = "import sys, trispike.cli.fit; assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
