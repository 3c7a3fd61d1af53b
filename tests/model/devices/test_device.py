import subprocess
import sys
from pathlib import Path

import pytest

from trispike.model.devices.device import DEVICE_PRESETS, PRESET_FOLDER, Device, load_device
from trispike.model.devices.pulses import pulse_response
from trispike.model.devices.timing import device_timing
from trispike.support.errors import InputError

HEAD = 'format_version = 1\nname = "mine"\n'
CURVES = "[pulses]\ng_min = 1\ng_max = 2\npulses_up = 9\npulses_down = 9\nbeta_p = 1\nbeta_d = 1\n"


def test_the_presets_are_the_files_that_ship():
    assert set(DEVICE_PRESETS) == {path.stem for path in PRESET_FOLDER.glob("*.toml")}


@pytest.mark.parametrize("name", DEVICE_PRESETS)
def test_a_preset_survives_a_network_file(name):
    device = load_device(name)
    assert device.name == name
    assert Device.model_validate(device.model_dump(mode="json")) == device


@pytest.mark.parametrize("name", DEVICE_PRESETS)
def test_every_preset_value_says_where_it_is_from(name):
    tables = (PRESET_FOLDER / f"{name}.toml").read_text().partition("\n[")[2]
    values = [line for line in tables.splitlines() if " = " in line]
    assert values
    for line in values:
        assert line.partition("# ")[2].startswith(("published", "fitted", "assumed")), line


def test_a_file_of_format_1_opens_and_means_what_it_did():
    device = load_device(Path(__file__).with_name("format_1.toml"))
    response, timing = pulse_response(device), device_timing(device)
    assert (response.g_min, response.g_max, response.cycle_variation) == (1e-5, 5e-5, 0.05)
    # ln(1 + (e^2 - 1) / 2) / 2 up, and 1 - ln(1 + (e^-1 - 1) / 2) / -1 down.
    assert response.after([0, 1], [2, -1]) == pytest.approx([0.7169, 0.6201], abs=1e-4)
    assert timing.pair([0.15, -0.02]) == pytest.approx([0.2207, -0.3], abs=1e-4)
    assert timing.post_pre_post(0.2, 0.07) == pytest.approx(0.1451, abs=1e-4)
    assert (device.decay.tau_s, device.transfer.hysteresis_v) == ((0.15, 1.2), 6)
    assert [fit.superseded for fit in device.fits] == [True, False]


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean li-inse"):
        load_device("li-inze")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('format_version = 2\nname = "x"\n[future]\n', "format 2 is newer"),
        ("[network]\nneurons = 3\n", "not a device file"),
        (HEAD, "needs one of the tables"),
        (HEAD + CURVES.replace("g_max = 2", "g_max = 1"), "g_max must be above"),
        (HEAD + CURVES.replace("beta_d", "betad"), "unknown key pulses.betad"),
        (HEAD + CURVES + "refresh = true\n", "needs pulses.channels = 2"),
        (HEAD + CURVES + "[pulses.condition]\nwidth_s = 0.1\n", "pulses.scaling.width_s"),
        (HEAD + CURVES + 'use = "table"\n', "potentiation must rise"),
        (HEAD + "[pulses]\npotentiation = [1, 3, 2, 4]\ndepression = [4, 1]\n", "turn back"),
        (HEAD + "[stdp.plus]\namplitude = 1\ntau_s = [0.1, 0.2]\n", "a list of 1"),
        (HEAD + '[stdp.plus]\namplitude = 1\ntau_s = [0.1]\nuse = "table"\n', "intervals_s"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=f"mine.toml: .*{cause}"):
        load_device(str(path))


def test_loading_a_device_needs_no_heavy_library():
    program = (
        "import sys, trispike.model.devices.timing, trispike.model.devices.pulses\n"
        "assert not {'scipy', 'matplotlib', 'tomlkit'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
