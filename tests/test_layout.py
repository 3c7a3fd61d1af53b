"""Each folder imports only from those before it."""

import ast
import re
import subprocess
import sys

import pytest

ORDER = [
    "support",
    "model",
    "host",
    "hdl",
    "boards",
    "sim",
    "datasets",
    "flow",
    "lab",
    "tracking",
    "studies",
    "cli",
]


@pytest.mark.parametrize("folder", ORDER)
def test_imports_follow_the_order(pytestconfig, folder):
    imported = set()
    assert (pytestconfig.rootpath / folder / "__init__.py").exists()
    for path in (pytestconfig.rootpath / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                imported |= set(re.findall(r"\btrispike\.(\w+)", " ".join(names)))
    assert imported <= set(ORDER[: ORDER.index(folder) + 1])


def test_the_model_and_the_driver_need_no_hardware_tools():
    script = "import sys, trispike.host.driver, trispike.flow.train; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "trispike.model.network.golden" in loaded and not {"amaranth", "cocotb"} & set(loaded)


def test_every_package_is_installed(pytestconfig):
    root = pytestconfig.rootpath
    folders = [
        path.parent.relative_to(root) for top in ORDER for path in (root / top).rglob("__init__.py")
    ]
    listed = (root / "pyproject.toml").read_text()
    assert [f for f in folders if f'  "trispike.{".".join(f.parts)}",' not in listed] == []
