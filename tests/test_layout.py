"""Each folder imports only from those before it, and the docs' examples run."""

import re
import subprocess
import sys

import pytest

ORDER = ["model", "host", "hdl", "boards", "sim", "tasks", "cli"]


@pytest.mark.parametrize("folder", ORDER)
def test_imports_follow_the_order(pytestconfig, folder):
    sources = [path.read_text() for path in (pytestconfig.rootpath / folder).rglob("*.py")]
    imported = set(re.findall(r"(?:from|import) trispike\.(\w+)", "\n".join(sources)))
    assert imported and imported <= set(ORDER[: ORDER.index(folder) + 1])


def test_the_model_and_the_driver_need_no_hardware_tools():
    script = "import sys, trispike.host.driver, trispike.tasks.train; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "trispike.model.golden" in loaded and not {"amaranth", "cocotb"} & set(loaded)


def test_every_package_is_installed(pytestconfig):
    root = pytestconfig.rootpath
    folders = [
        path.parent.relative_to(root) for top in ORDER for path in (root / top).rglob("__init__.py")
    ]
    listed = (root / "pyproject.toml").read_text()
    assert [f for f in folders if f'  "trispike.{".".join(f.parts)}",' not in listed] == []


def test_the_api_pages_example_runs(pytestconfig, tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (pytestconfig.rootpath / "docs/api.md").read_text(), re.S
    )
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert float(printed.split()[0]) > 0.7
