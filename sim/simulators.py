"""Finds Verilator, Icarus Verilog or ngspice, or installs conda-forge's into the user's cache."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from trispike.support.cache import cache_folder, cache_lock, writing_to_cache
from trispike.support.errors import InputError, RunError

MIN_VERILATOR = "5.036"  # for cocotb
VERILATOR_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style")

log = logging.getLogger(__name__)


class Simulator(NamedTuple):
    title: str
    folder: str
    packages: tuple[str, ...]
    size: str


# Each has its own folder, because conda-forge may have no Icarus for a system that has Verilator.
SIMULATORS = {
    "verilator": Simulator(
        f"Verilator {MIN_VERILATOR} or later",
        "env",
        (f"verilator>={MIN_VERILATOR}", "zlib", "lz4-c"),
        "250 MB to download, 1.3 GB on disk",
    ),
    "iverilog": Simulator("Icarus Verilog", "icarus", ("iverilog",), "under 100 MB"),
    "ngspice": Simulator("ngspice", "ngspice", ("ngspice-exe",), "100 MB on disk"),
}


def check_can_simulate() -> None:
    """Comes first in whatever will need a simulator, so that no work is done in vain."""
    if sys.platform == "win32":
        raise InputError(
            "this needs a simulator, and those do not work with Trispike on Windows "
            "itself; run it in WSL (wsl --install). Commands that do not simulate run here"
        )


@cache
def search_path(program: str) -> str:
    """A PATH on which a program of `SIMULATORS` works."""
    check_can_simulate()
    path = os.environ.get("PATH", os.defpath)
    if _suitable(program):
        return path
    return f"{_installed(SIMULATORS[program]) / 'bin'}{os.pathsep}{path}"


def _suitable(program: str) -> bool:
    if program != "verilator":
        return shutil.which(program) is not None
    if not all(shutil.which(needed) for needed in ("verilator", "make", "perl")):
        return False
    banner = subprocess.run(["verilator", "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\d+\.\d+", banner)
    return version is not None and float(version[0]) >= float(MIN_VERILATOR)


def _installed(simulator: Simulator) -> Path:
    """The simulator's folder, after installing it if need be.

    conda's programs cannot be moved, so it is installed in place, and a file marks it as complete.
    """
    folder = cache_folder("simulators")
    prefix = folder / simulator.folder
    complete = folder / f"{simulator.folder}.complete"
    with cache_lock(str(folder)), writing_to_cache():
        if not complete.exists():
            log.info(
                "%s is not on PATH. Installing it from conda-forge into %s (%s, once).",
                simulator.title,
                prefix,
                simulator.size,
            )
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
            try:
                asyncio.run(_install(simulator.packages, prefix, folder / "packages"))
            except Exception as error:  # py-rattler's errors share no base class
                raise RunError(
                    f"cannot install {simulator.title} from conda-forge: {error}. "
                    "Install it yourself, and put it on PATH"
                ) from None
            complete.touch()
    return prefix


async def _install(packages: tuple[str, ...], prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
