import numpy as np
import pytest
from lab import EXAMPLES, fit_cells, save, save_cycles, window

from trispike.model.devices.device import PRESET_FOLDER, load_device
from trispike.model.devices.pulses import pulse_response
from trispike.model.devices.timing import device_timing
from trispike.model.errors import InputError
from trispike.tasks.fitting.merge import merge_cells


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "mine.toml"


def add(output, kind, *paths, **options):
    merge_cells(output, fit_cells(kind, *paths, **options))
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
