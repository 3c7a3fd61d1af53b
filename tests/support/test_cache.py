"""Runs that share the cache, and runs that are killed while they fill it."""

import os
import signal
import subprocess
import sys
import time

import pytest

from trispike.sim import simulators
from trispike.support import cache
from trispike.support.errors import InputError, RunError

FILLER = """
import os, signal, sys, time
from trispike.support.cache import cached_folder

def fill(folder):
    print("filling")
    (folder / "first").touch()
    if sys.argv[1] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.5)
    (folder / "second").touch()

print(*sorted(path.name for path in cached_folder("builds", ["recipe"], fill).iterdir()))
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TRISPIKE_CACHE", str(tmp_path))
    return tmp_path


def filler(fate):
    return subprocess.Popen([sys.executable, "-c", FILLER, fate], stdout=subprocess.PIPE, text=True)


def test_of_runs_at_once_one_builds_and_all_get_the_whole():
    printed = sorted(run.communicate()[0] for run in [filler("left be") for _ in range(3)])
    assert printed == ["filling\nfirst second\n", "first second\n", "first second\n"]


def test_a_killed_build_is_made_again_and_its_remains_are_cleared(root):
    killed = filler("killed")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    (remains,) = (root / "scratch").iterdir()
    os.utime(remains, (0, time.time() - 1.1 * cache.ABANDONED_AFTER_S))
    assert filler("left be").communicate()[0] == "filling\nfirst second\n"
    assert not list((root / "scratch").iterdir())


def test_the_least_recently_used_make_room(monkeypatch):
    monkeypatch.setattr(cache, "KEPT_FOLDERS", 2)
    folders = {}
    for name in "abac":
        folders[name] = cache.cached_folder("builds", [name], lambda folder: None)
        time.sleep(0.02)
    assert [name for name, folder in folders.items() if folder.exists()] == ["a", "c"]


def test_an_interrupted_install_starts_afresh(monkeypatch):
    async def install(packages, prefix, downloads):
        assert not prefix.exists()
        prefix.mkdir()
        if not attempts.pop():
            raise KeyboardInterrupt

    icarus = simulators.SIMULATORS["iverilog"]
    attempts = [True, False]
    monkeypatch.setattr(simulators, "_install", install)
    with pytest.raises(KeyboardInterrupt):
        simulators._installed(icarus)
    assert simulators._installed(icarus) == simulators._installed(icarus) and not attempts


@pytest.mark.parametrize(
    "command",
    [
        "train tiny --data excerpt -o n.npz",
        "generate tiny -o out",
        "fit transfer {examples}/transfer.csv -o d.toml",
    ],
)
def test_a_cache_that_cannot_be_written_is_named(command, root, pytestconfig):
    (root / "file").touch()  # in the way of a folder, which stops an administrator too
    words = command.format(examples=pytestconfig.rootpath / "examples/measurements").split()
    ran = subprocess.run(
        [sys.executable, "-m", "trispike", *words],
        cwd=root,
        env=os.environ | {"TRISPIKE_CACHE": str(root / "file/cache")},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 2 and f"Error: cannot use the cache {root}/file/cache" in ran.stderr
    assert [path.name for path in root.iterdir()] == ["file"]


def test_a_cache_that_fills_up_while_the_model_compiles_is_named(root):
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)); "
        "from trispike.cli.main import main; main('synapse cortex --pre 0 --on model'.split())"
    )
    ran = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True)
    assert ran.returncode == 2 and f"Error: cannot use the cache {root}" in ran.stderr


def test_a_tool_that_fails_on_a_full_disk_names_the_cache(monkeypatch):
    def fail(folder):
        raise RunError("yosys failed: short write")

    with pytest.raises(RunError, match="short write"):
        cache.cached_folder("tools", ["yosys"], fail)
    monkeypatch.setattr(cache, "FULL_BELOW_BYTES", 2**70)
    with pytest.raises(InputError, match=r"the cache .* its disk is full"):
        cache.cached_folder("tools", ["yosys"], fail)
