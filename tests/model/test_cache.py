"""Runs that share the cache, and runs that are killed while they fill it."""

import os
import signal
import subprocess
import sys
import time

import pytest

from trispike.model import cache
from trispike.sim import simulators

FILLER = """
import os, signal, sys, time
from trispike.model.cache import cached_folder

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
    async def install(prefix, packages):
        assert not prefix.exists()
        prefix.mkdir()
        if not attempts.pop():
            raise KeyboardInterrupt

    attempts = [True, False]
    monkeypatch.setattr(simulators, "_install", install)
    with pytest.raises(KeyboardInterrupt):
        simulators._installed()
    assert simulators._installed() == simulators._installed() and not attempts
