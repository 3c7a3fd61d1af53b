"""The tools that a user runs on what `generate` writes."""

import os
import subprocess
import sys
from pathlib import Path

from trispike.sim.simulators import search_path

UNKNOWN = "-DTRISPIKE_POWER_UP_UNKNOWN"


def run(command, folder, simulator="iverilog", **more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{search_path(simulator)}"
    environment = os.environ | {"PATH": path} | more
    return subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True)


def icarus(folder, core="trispike_axi.v", language="2012", options="", bench="trispike_axi_tb.v"):
    return run(f"iverilog -g{language} {options} -o bench {bench} {core} && vvp bench", folder)


def lint(folder, files):
    """Verilator's complaints."""
    ran = run(f"verilator --lint-only -Wall {files}", folder, "verilator")
    assert bool(ran.returncode) == bool(ran.stderr)
    return ran.stderr.decode()
