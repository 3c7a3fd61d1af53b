"""The tutorials, followed literally in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from trispike.sim.simulators import search_path

TUTORIALS = sorted((Path(__file__).parents[1] / "docs/tutorials").glob("*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)
FILE_NAME = re.compile(r"# ([\w.-]+\.\w+)\n")


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorials_commands_run_and_print_what_it_shows(page, tmp_path):
    """A block whose first line names a file is saved. Numbers may differ between computers."""
    simulators = (search_path(program) for program in ("iverilog", "verilator"))
    path = os.pathsep.join([str(Path(sys.executable).parent), *simulators])
    environment = os.environ | {"PATH": path, "COLUMNS": "200"}
    printed = None
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text, encoding="utf-8")
        elif language == "sh":
            done = subprocess.run(
                ["bash", "-ec", text],
                cwd=tmp_path,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}"
            printed = done.stdout
        elif language == "text":
            for line in text.splitlines():
                assert _words(line) in _words(printed), f"{line}\nis not in\n{printed}"
    assert printed is not None


def _words(text):
    return " ".join(re.findall(r"[A-Za-z]{3,}", text))
