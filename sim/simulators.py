"""Finds Verilator and Icarus Verilog, or installs conda-forge's into the user's cache."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

from trispike.model.cache import cache_folder
from trispike.model.errors import RunError

MIN_VERILATOR = "5.036"  # for cocotb
PACKAGES = (f"verilator>={MIN_VERILATOR}", "iverilog", "zlib", "lz4-c")
VERILATOR_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style")

log = logging.getLogger(__name__)


@cache
def search_path(simulator: str) -> str:
    """A PATH on which "verilator" or "iverilog" works."""
    path = os.environ.get("PATH", os.defpath)
    if _suitable(simulator):
        return path
    return f"{_installed() / 'bin'}{os.pathsep}{path}"


def _suitable(simulator: str) -> bool:
    if simulator != "verilator":
        return shutil.which(simulator) is not None
    if not all(shutil.which(program) for program in ("verilator", "make", "perl")):
        return False
    banner = subprocess.run(["verilator", "--version"], capture_output=True, text=True).stdout
    version = re.search(r"\d+\.\d+", banner)
    return version is not None and float(version[0]) >= float(MIN_VERILATOR)


def _installed() -> Path:
    """In place and behind a marker, since conda's programs cannot be moved."""
    folder = cache_folder("simulators")
    prefix, complete = folder / "env", folder / "complete"
    with FileLock(folder / "lock"):
        if not complete.exists():
            log.info(
                "No suitable simulator is on PATH. Installing Verilator and Icarus Verilog from "
                "conda-forge into %s (250 MB to download, 1.3 GB on disk, once).",
                folder,
            )
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
            try:
                asyncio.run(_install(prefix, folder / "packages"))
            except Exception as error:  # py-rattler's errors share no base class
                raise RunError(
                    f"cannot install the simulators from conda-forge: {error}. Without a network, "
                    f"put Verilator {MIN_VERILATOR} or later and Icarus Verilog on PATH"
                ) from None
            complete.touch()
    return prefix


async def _install(prefix: Path, packages: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=packages / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
