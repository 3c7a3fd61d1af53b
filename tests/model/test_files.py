"""Design files and network files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released_networks
from command import error, result

from trispike.flow.evaluate import evaluate
from trispike.model.design.file import PRESETS, load_design
from trispike.model.devices.device import PRESET_FOLDER
from trispike.model.network.file import load_network
from trispike.support.errors import InputError

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("preset", PRESETS)
def test_init_writes_the_whole_preset_with_comments(tmp_path, preset):
    path = tmp_path / "design.toml"
    result("init", preset, "-o", path)
    assert load_design(path).model_dump() == load_design(preset).model_dump()
    assert "# Pair potentiation.\na2_plus = " in path.read_text()


def test_init_spares_an_edited_file(tmp_path):
    (tmp_path / "mine.toml").write_text("# edited")
    assert "would be lost" in error("init", "tiny", "-o", tmp_path / "mine.toml")
    assert (tmp_path / "mine.toml").read_text() == "# edited"


def test_a_device_file_is_found_from_its_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PRESET_FOLDER / "seo-mos2.toml", "cell.toml")
    result("init", "tiny", "--device", "cell.toml", "-o", "a/first.toml")
    result("init", "a/first.toml", "-o", "b/c/second.toml")
    assert load_design("b/c/second.toml").device.content.name == "seo-mos2"


def test_a_design_saved_on_windows_opens(tmp_path):
    (tmp_path / "d.toml").write_bytes(b"\xef\xbb\xbf[network]\r\nneurons = 5\r\n")
    assert load_design(tmp_path / "d.toml").network.neurons == 5


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("network.nuerons=5", "did you mean network.neurons"),
        ("rule.lanes=5", "did you mean hardware.lanes"),
        ("netwrk.neurons=5", "did you mean network"),
        ("network.inputs=0", "network.inputs = 0: must be greater than or equal to 1"),
        ("network.neurons=true", "network.neurons = 'True'"),
        ("rule.kind=quad", "'pair', 'triplet' or 'none'"),
        ("rule.a2_plus=nan", "finite"),
        ("rule.tau_x_s=10", "network.table_steps of at least"),
        ("format_version=3", "upgrade Trispike"),
        ("network.neurons", "section.key=value"),
        ("conv.kernel=29", "does not fit images of 28x28; 28 does"),
        ("conv.stride=2", "1 or 23 does"),
        ("conv.pool=5", "4 or 6 does"),
        ("conv.width=27", "16 or 28 does"),
    ],
)
def test_a_bad_key_gets_one_message(tmp_path, assignment, cause):
    assert cause in error("init", "tiny", "--set", assignment, "-o", tmp_path / "d.toml")
    assert not list(tmp_path.iterdir())


def test_format_1_files_open_whole():
    network = load_network(FORMATS / "network-1.npz")
    assert network.design.model_dump() == load_design(FORMATS / "design-1.toml").model_dump()
    assert network.design.device.content.pulses.channels == 2
    assert network.history.class_names == ("0", "1")
    assert evaluate(network, "excerpt").accuracy > 0.9


@pytest.mark.parametrize("name", released_networks.DESIGNS)
def test_a_released_network_answers_and_learns_as_it_did(name):
    network = load_network(FORMATS / "released" / f"{name}.npz")
    expected = json.loads((FORMATS / "released" / "behaviour.json").read_text())[name]
    assert released_networks.behaviour(network) == expected
    assert released_networks.trained(network.design).state_digest == network.state_digest


def test_any_damage_to_a_network_file_is_noticed_or_harmless(tmp_path):
    whole, random = (FORMATS / "network-1.npz").read_bytes(), np.random.default_rng(0)
    digest, refused = load_network(FORMATS / "network-1.npz").state_digest, 0
    for place in [*random.integers(len(whole), size=60), *range(len(whole) - 300, len(whole), 3)]:
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :],
        ):
            (tmp_path / "n.npz").write_bytes(damaged)
            try:
                assert load_network(tmp_path / "n.npz").state_digest == digest
            except InputError as refusal:
                refused += "n.npz" in str(refusal)
    assert refused > 200


def edited_header(arrays, **changes):
    header = json.loads(arrays["header"].tobytes()) | changes
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: {"weights": np.array([{}], object)}, "allow_pickle"),
        (lambda a: {"weights": a["weights"][:-1]}, "do not fit its design"),
        (lambda a: {"weights": a["weights"] ^ np.uint16(1)}, "does not match its digest"),
        (lambda a: {"header": np.zeros(3)}, "not a Trispike network"),
        (lambda a: edited_header(a, format_version=3), "upgrade Trispike"),
    ],
)
def test_an_edited_network_file_is_refused(tmp_path, change, cause):
    arrays = dict(np.load(FORMATS / "network-1.npz"))
    np.savez(tmp_path / "n.npz", **arrays | change(arrays))
    assert cause in error("eval", tmp_path / "n.npz", "--data", "excerpt")


def test_an_empty_design_file_is_not_the_default_design(tmp_path):
    (tmp_path / "mine.toml").touch()
    assert "is empty" in error("generate", tmp_path / "mine.toml", "-o", tmp_path)


def test_an_arrays_files_are_those_beside_its_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (Path(), Path("sub")):
        folder.mkdir(exist_ok=True)
        (folder / "mine.toml").write_text('name = "mine"')
    Path("sub/d.toml").write_text('[array]\ndevice = "mine.toml"')
    assert load_design("sub/d.toml").array.device == str(Path("sub/mine.toml"))
    result("init", "sub/d.toml", "-o", "sub/again.toml")
    assert load_design("sub/again.toml").array.device == str(Path("sub/mine.toml"))
