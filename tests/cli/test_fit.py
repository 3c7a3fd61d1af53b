import json
import subprocess
import sys
import time

import numpy as np
import pytest
from lab import EXAMPLES, cycles_us, noisy, public_file, save
from PIL import Image
from typer.testing import CliRunner

from trispike.cli.fit import app
from trispike.model.devices.device import load_device
from trispike.model.devices.timing import device_timing
from trispike.model.errors import InputError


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


@pytest.mark.parametrize("kind", ["pulses", "decay", "stdp", "transfer"])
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


def test_the_command_starts_without_the_heavy_libraries():
    program = "import sys, trispike.cli.fit; assert not {'scipy', 'matplotlib'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
