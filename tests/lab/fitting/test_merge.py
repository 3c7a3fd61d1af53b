from pathlib import Path

import numpy as np
import pytest

from lab import (
    EXAMPLES,
    cycles_us,
    fit_cells,
    noisy,
    ramp,
    save,
    save_cycles,
    sharp_sweep_a,
    window,
)
from trispike.lab.fitting.merge import merge_cells
from trispike.model.devices.device import PRESET_FOLDER, load_device
from trispike.model.devices.pulses import pulse_response
from trispike.model.devices.timing import device_timing
from trispike.support.errors import InputError


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "mine.toml"


def add(output, kind, *paths, **options):
    output.write_text(
        merge_cells(output, fit_cells(kind, *paths, **options), options.get("leave_out", ())).text
    )
    return load_device(output)


def test_every_kind_merges_into_one_device(output):
    add(output, "pulses", EXAMPLES / "pulses.csv")
    add(output, "stdp", EXAMPLES / "pairs.csv")
    add(output, "decay", EXAMPLES / "decay.csv")
    add(output, "stdp", EXAMPLES / "triplets.csv")
    device = add(output, "transfer", EXAMPLES / "transfer.csv")
    timing = device_timing(device)
    assert pulse_response(device).after(0, 25) == pytest.approx(0.717, rel=0.02)
    assert timing.pair([0.15, -0.06]) == pytest.approx([0.6 / np.e, -0.4 / np.e], rel=0.05)
    assert timing.post_pre_post(0.2, 0.07) == pytest.approx(0.8 / np.e**2, rel=0.05)
    assert device.decay.tau_s == pytest.approx([0.15, 1.2], rel=0.05)
    assert device.transfer.hysteresis_v == pytest.approx(6, rel=0.05)
    text = output.read_text()
    assert text.index("\n\n[transfer]") < text.index("\n[[fits]]")


def test_the_spread_of_cells_becomes_the_variation_at_once_or_one_by_one(output):
    paths = [
        save_cycles(output.with_name(f"{high}.csv"), high=high, noise=0.001)
        for high in (46, 50, 54)
    ]
    together = add(output.with_name("other.toml"), "pulses", *paths)
    one_by_one = [add(output, "pulses", path) for path in paths][-1]
    assert (together.pulses, together.variation) == (one_by_one.pulses, one_by_one.variation)
    assert together.pulses.g_max == pytest.approx(50e-6, rel=0.01)
    assert together.variation.response == pytest.approx(0.1, rel=0.02)


def test_windows_measured_at_different_intervals_merge(output):
    for points, stretch in ((12, 0.9), (17, 1.0), (20, 1.1)):
        dt_ms = np.linspace(10, 700, points)
        path = save(output.with_name(f"{points}.csv"), "dt/ms,dw", dt_ms, window(dt_ms / stretch))
        device = add(output, "stdp", path, choices={"use": "table"})
    assert device.variation.time_constant == pytest.approx(0.1, rel=0.01)
    assert device_timing(device).pair(0.15) == pytest.approx(0.6 / np.e, rel=0.03)


def test_the_same_readings_never_count_twice(output):
    path = save_cycles(output.with_name("a.csv"))
    add(output, "pulses", path)
    text = output.read_text()
    add(output, "pulses", path)
    assert output.read_text() == text
    device = add(output, "pulses", path.rename(path.with_name("b.csv")))
    assert [fit.superseded for fit in device.fits] == [True, False]


def test_the_same_readings_at_other_times_are_another_cell(output):
    t_s = np.linspace(0, 10, 100)
    paths = [save(output.with_name(f"{k}.csv"), "t/s,I/A", k * t_s, np.exp(-t_s)) for k in (1, 2)]
    assert add(output, "decay", *paths).decay.tau_s == pytest.approx([1.5])


def test_a_cell_left_out_of_the_mean_is_named(output):
    t_s = np.linspace(0, 10, 100)
    paths = [save(output.with_name(f"{k}.csv"), "t/s,I/A", t_s, np.exp(-t_s / k)) for k in (1, 90)]
    merged = merge_cells(output, fit_cells("decay", *paths))
    assert merged.device.decay.tau_s == pytest.approx([1])
    assert "[decay] leaves out 90.csv" in merged.notes[0]


def test_a_cell_measured_again_supersedes_its_earlier_fit(output):
    for high in (50, 60):
        path = save_cycles(output.with_name(f"{high}.csv"), high=high)
        device = add(output, "pulses", path, choices={"cell": "A1"})
    assert device.pulses.g_max == pytest.approx(60e-6, rel=0.01)
    assert device.fits[0].values["g_max"] == pytest.approx(50e-6, rel=0.01)
    assert device.variation.response == 0


def test_comments_and_replaced_values_stay_in_the_file(output):
    output.write_text((PRESET_FOLDER / "seo-hybrid.toml").read_text())
    device = add(output, "pulses", EXAMPLES / "pulses.csv")
    assert device.pulses.channels == 2 and pulse_response(device).pulses_up == 50
    assert any(fit.superseded and fit.values["beta_p"] == 1.9 for fit in device.fits)
    output.write_text(output.read_text().replace("[[fits]]\n", "[[fits]]\n# annealed\n", 1))
    add(output, "decay", EXAMPLES / "decay.csv")
    assert "# annealed" in output.read_text() and "# published: Fig. 1a" in output.read_text()


def test_a_cell_that_cannot_merge_leaves_the_file_as_it_was(output):
    add(output, "pulses", EXAMPLES / "pulses.csv")
    text = output.read_text()
    with pytest.raises(InputError, match="unit differs"):
        add(output, "pulses", save_cycles(output.with_name("bare.csv"), "pulse,G"))
    assert output.read_text() == text


def test_another_toml_file_is_not_overwritten(output):
    output.write_text("[network]\nneurons = 3\n")
    with pytest.raises(InputError, match="not a device file"):
        add(output, "pulses", EXAMPLES / "pulses.csv")
    assert output.read_text() == "[network]\nneurons = 3\n"


T_S, GATE_V = np.linspace(0, 5, 50), np.linspace(0, 4, 41)
DT_MS = np.linspace(10, 700, 15)
STRANGERS = {
    "a time constant": ("decay", "t/s,G/uS", lambda k: (T_S * 60**k, 1 + np.exp(-T_S))),
    "a response of the other sign": (
        "decay",
        "t/s,G/uS",
        lambda k: (T_S, 3 + (-1) ** k * np.exp(-T_S)),
    ),
    "a conductance": ("pulses", "G/uS", lambda k: (cycles_us() * 1000**k,)),
    "a number of pulses": ("pulses", "G/uS", lambda k: (cycles_us(pulses=20 * 25**k),)),
    "a threshold": ("transfer", "Vg,Id/A", lambda k: (GATE_V, sharp_sweep_a(GATE_V, 0.5 + 2 * k))),
    "a window": ("stdp", "dt/ms,dw", lambda k: (DT_MS, window(DT_MS) * 100**k)),
}


@pytest.mark.parametrize("name", STRANGERS)
def test_fits_that_cannot_be_cells_of_one_device_are_never_averaged(output, name):
    kind, header, columns = STRANGERS[name]
    *axis, readings = columns(0)
    one, stranger = (save(output.with_name(f"{k}.csv"), header, *columns(k)) for k in (0, 1))
    add(output, kind, one)
    with pytest.raises(InputError, match=r"1\.csv is no cell of the same device: .*--leave-out"):
        add(output, kind, stranger)
    # Two that agree outvote it.
    pair = add(output, kind, save(output.with_name("2.csv"), header, *axis, 1.05 * readings))
    merged = merge_cells(output, fit_cells(kind, stranger))
    assert getattr(merged.device, kind) == getattr(pair, kind)
    assert merged.device.variation == pair.variation and "leaves out 1.csv" in merged.notes[0]


def save_cells(path, **curves):
    return save(path, ",".join(f"G cell {name} (uS)" for name in curves), *curves.values())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (cycles_us(noise=0.08), "scatter far more"),
        (30 + 20 * np.tanh(8 * np.cos(np.linspace(-np.pi, np.pi, 101))), "poor"),
        (noisy(np.full(101, 10.0), 0.1), "flat"),
    ],
    ids=["noisy", "another shape", "dead"],
)
def test_a_bad_cell_stays_out_of_the_device_and_is_named(output, bad, cause):
    path = save_cells(output.with_name("lab.csv"), a=cycles_us(), b=bad, c=cycles_us(seed=1))
    cells = fit_cells("pulses", path)
    merged = merge_cells(output, cells)
    assert merged.device.pulses.beta_d == pytest.approx(3.5, rel=0.02)
    assert merged.device.pulses.use == "equations" and merged.device.variation.response < 0.01
    said = [*merged.notes, *(f"{one['column']} {one['reason']}" for one in cells[-1].left_out)]
    assert any("cell b" in words and cause in words for words in said)


def test_a_cell_is_left_out_by_name_even_if_the_file_holds_it_already(output):
    curves = {name: cycles_us(high=high) for name, high in zip("abc", (50, 52, 90), strict=True)}
    path = save_cells(output.with_name("lab.csv"), **curves)
    assert add(output, "pulses", path).pulses.g_max == pytest.approx(64e-6, rel=0.01)
    device = add(output, "pulses", path, leave_out=["C"])
    assert device.pulses.g_max == pytest.approx(51e-6, rel=0.01)
    assert [fit.superseded for fit in device.fits] == [False, False, True]
    assert add(output, "pulses", path, leave_out=["cell b", "c"]).variation.response == 0


def test_a_missing_curve_is_marked_assumed_until_it_is_measured(output):
    up = save(output.with_name("up.csv"), "G (uS)", 3 + 2 * ramp(3, 30))
    pulses = add(output, "pulses", up, choices={"cell": "A"}).pulses
    assert [pulses.beta_p, pulses.beta_d, pulses.g_min] == pytest.approx([3, 3, 3e-6], rel=1e-3)
    assumed = [line.split()[0] for line in output.read_text().splitlines() if "# assumed" in line]
    assert assumed == ["pulses_down", "beta_d", "depression"]
    down = save(output.with_name("down.csv"), "G (uS)", 5 - 2 * ramp(1, 30))
    device = add(output, "pulses", down, choices={"cell": "A"})
    assert [device.pulses.beta_p, device.pulses.beta_d] == pytest.approx([3, 1], rel=1e-3)
    assert "assumed" not in output.read_text() and len(device.fits) == 2
    assert not device.variation.model_dump(exclude_defaults=True)


def test_an_assumption_never_replaces_a_written_value(output):
    output.write_text((PRESET_FOLDER / "seo-wse2.toml").read_text())
    pulses = add(
        output, "pulses", EXAMPLES / "pulses.csv", choices={"branch": "potentiation"}
    ).pulses
    assert (pulses.beta_p, pulses.beta_d) == (pytest.approx(2, rel=0.02), 21)


def test_no_comment_is_lost_with_the_value_beside_it(output):
    text = (PRESET_FOLDER / "seo-hybrid.toml").read_text()
    table = "[pulses]\npotentiation = [\n  1e-9, # dark\n  2e-9, # 'lit' # twice\n]\n"
    output.write_text(text.replace("[pulses]\n", table))
    comments = [line[line.index("#") :] for line in output.read_text().splitlines() if "#" in line]
    for high in (50, 55):
        add(output, "pulses", save_cycles(output.with_name(f"{high}.csv"), high=high))
    kept = output.read_text()
    assert [c for c in comments if kept.count(c) < comments.count(c)] == []
    assert kept.count("# dark") == 1


@pytest.mark.parametrize(
    "tables",
    [
        "[pulses]\n{0}\n[variation]\ncycle = 0.1\n[pulses.scaling]\n",
        "pulses.potentiation = [1e-6, 2e-6]\npulses.depression = [2e-6, 1e-6] # mine\n",
    ],
    ids=["split", "dotted"],
)
def test_a_file_laid_out_by_hand_is_added_to(output, tables):
    curves = "potentiation = [1e-6, 2e-6]\ndepression = [2e-6, 1e-6] # mine"
    output.write_text('format_version = 1\nname = "a"\n' + tables.format(curves), newline="\r\n")
    assert add(output, "pulses", EXAMPLES / "pulses.csv").pulses.pulses_up == 50
    assert "# mine" in output.read_text()


def test_a_released_file_takes_further_fits_and_loses_a_bad_mean(output):
    output.write_text(Path(__file__).with_name("two_decays_format_1.toml").read_text())
    assert add(output, "pulses", EXAMPLES / "pulses.csv").decay.tau_s == pytest.approx([1000], 1e-3)
    again = save(output.with_name("again.csv"), "t/s,G/uS", 0.06 * T_S, 1 + np.exp(-T_S))
    device = add(output, "decay", again)
    assert device.decay.tau_s == pytest.approx([0.055], rel=0.01)
    assert device.variation.time_constant < 0.15
    assert not any(fit.superseded for fit in device.fits)
