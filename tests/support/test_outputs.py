"""No command loses a file of the user's."""

import os
import stat

import numpy as np
import pytest
from command import error, overrides, result
from draws import SMALL

from trispike.support.errors import InputError
from trispike.support.outputs import Kind, check_output, free_path, write_text, writing

PLOT, TABLE, BACKUP = Kind("a plot"), Kind("a table"), Kind("a backup", is_replaceable=False)
DESIGN = ["tiny", *overrides(SMALL)]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_output_replaces_its_own_kind_also_after_its_folder_has_moved(tmp_path):
    write_text(tmp_path / "old/a.txt", PLOT, "first")
    path = (tmp_path / "old").rename(tmp_path / "new") / "a.txt"
    write_text(path, PLOT, "second")
    assert path.read_text() == "second"


@pytest.mark.parametrize("history", ["foreign", "edited", "other kind", "renamed", "backup"])
def test_any_other_file_is_kept(history, tmp_path):
    path = tmp_path / "a.txt"
    if history == "renamed":
        write_text(tmp_path / "b.txt", PLOT, "mine")
        (tmp_path / "b.txt").rename(path)
    elif history != "foreign":
        write_text(path, {"edited": PLOT, "other kind": TABLE, "backup": BACKUP}[history], "ours")
    if history in ("foreign", "edited"):
        path.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="would be lost"):
        check_output(path, PLOT)
    with pytest.raises(InputError, match="would be lost"):
        write_text(path, PLOT, "new")
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="would be lost"), writing(tmp_path / "a", PLOT) as new:
        new.write_text("new")
        (tmp_path / "a").write_text("mine")
    assert contents(tmp_path) == {tmp_path / "a": b"mine"}


def test_backups_line_up(tmp_path):
    for text in "abc":
        write_text(free_path(tmp_path / "p.before.csv", BACKUP), BACKUP, text)
    names = {path.name: text for path, text in contents(tmp_path).items()}
    assert names == {"p.before.csv": b"a", "p.before.2.csv": b"b", "p.before.3.csv": b"c"}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_known_under_another_name(link, tmp_path):
    write_text(tmp_path / "a", PLOT, "first")
    link(tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="would replace an input"):
        check_output(tmp_path / "a", PLOT, None, "tiny", tmp_path / "b")


def test_a_link_and_a_private_mode_survive(tmp_path):
    write_text(tmp_path / "a", PLOT, "first")
    (tmp_path / "a").chmod(0o600)
    (tmp_path / "link").symlink_to("a")
    with writing(tmp_path / "link", PLOT) as new:
        assert stat.S_IMODE(new.stat().st_mode) == 0o600
        new.write_text("second")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "a").read_text() == "second"
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o600


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    write_text(tmp_path / "locked", PLOT, "first")
    (tmp_path / "locked").chmod(0o444)
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "locked": "read-only",
        "pipe": "no ordinary",
        "locked/a": "not a folder",
        ".": "folder",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            check_output(tmp_path / name, PLOT)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("net"), np.random.default_rng(0)
    np.savez(folder / "data.npz", images=random.integers(0, 256, (30, 23)), labels=[0, 1, 2] * 10)
    keys = overrides({"neuron.inhibition": "none", "neuron.refractory_s": 0})
    result("train", *DESIGN, *keys, "--data", folder / "data.npz", "-o", folder / "net.npz")
    result("nir", "export", folder / "net.npz", "-o", folder / "net.nir")
    return folder / "net.npz"


@pytest.mark.parametrize(
    ("command", "taken"),
    [
        ("init tiny -o a.toml", "a.toml"),
        ("train tiny --data excerpt -o thesis.docx", "thesis.docx"),
        ("eval {net} --data {data} -o .", "confusion.png"),
        ("generate {net} -o .", "registers.md"),
        ("build tiny -o .", "trispike.bit"),
        ("build tiny -o .", "routing.log"),
        ("demo -o .", "design.toml"),
        ("demo -o .", "trispike.bit"),
        ("window li-inse -o figure.png", "figure.png"),
        ("mutate -o .", "faults.csv"),
        ("bench --only model -o .", "model.json"),
        ("reproduce devices -o .", "report.html"),
        ("sweep tiny --data excerpt -o .", "results.csv"),
        ("nir export {net} -o notes.nir", "notes.nir"),
        ("nir import {graph} -o notes.npz", "notes.npz"),
    ],
)
def test_every_command_refuses_before_it_writes(command, taken, net, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / taken).write_text("a year of work")
    paths = {"net": net, "data": net.with_name("data.npz"), "graph": net.with_suffix(".nir")}
    assert f"{taken} exists and would be lost" in error(*command.format(**paths).split())
    assert contents(tmp_path) == {tmp_path / taken: b"a year of work"}


def test_a_network_replaces_a_network_but_no_other_npz(net, tmp_path):
    data, again = net.with_name("data.npz"), tmp_path / "again.npz"
    again.write_bytes(net.read_bytes())
    result("train", *DESIGN, "--data", data, "-o", again)
    assert again.read_bytes() != net.read_bytes()
    again.write_bytes(data.read_bytes())
    assert "not a network file" in error("train", *DESIGN, "--data", data, "-o", again)
