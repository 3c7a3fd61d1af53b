"""What can be checked of Windows without it: its lack of simulators and of Unix's modules."""

import re
from types import SimpleNamespace

import pytest
from command import error

from trispike.sim import simulators


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "verify mnist-650",
        "mutate",
        "bench --data excerpt",
        "window li-inse -o w.png",
        "reproduce temporal -o out",
        "synapse cortex --pre 0 --post 10 --on rtl",
        "train tiny --data excerpt -o n.npz --on rtl",
        "array scan --on rtl",
    ],
)
def test_what_needs_a_simulator_points_to_wsl(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(simulators, "sys", SimpleNamespace(platform="win32"))
    assert "WSL" in error(*command.split())
    assert not list(tmp_path.iterdir())


def test_no_module_starts_by_importing_one_that_only_unix_has(pytestconfig):
    packages = [path.parent for path in pytestconfig.rootpath.glob("*/__init__.py")]
    source = "".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    imported = set(re.findall(r"^(?:import|from) (\w+)", source, re.M))
    assert "amaranth" in imported and not imported & {"resource", "fcntl", "termios", "pty", "pwd"}
