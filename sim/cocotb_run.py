"""Runs a function against the system's Verilog under cocotb, in the simulator's own process."""

import logging
import os
import pickle
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import cocotb_tools
from cocotb_tools.runner import get_runner

from trispike.sim.simulators import VERILATOR_FLAGS, search_path
from trispike.support.cache import cached_folder, scratch_folder
from trispike.support.errors import InputError, RunError
from trispike.support.outputs import Kind, writing

WRAPPER = Path(__file__).with_name("cocotb_bench.v")
EMPTY_BENCH = "module bench; reg clk /*verilator public_flat_rw*/; endmodule\n"
WAVEFORM = Kind("a waveform")
ResultT = TypeVar("ResultT")

log = logging.getLogger(__name__)


@contextmanager
def simulator_environment(simulator: str, make_settings: str = "OPT_GLOBAL=-O0") -> Iterator[None]:
    """cocotb's runner reads the process's environment, and acts differently under pytest."""
    wanted = {
        "PATH": search_path(simulator),
        # A serial build would run Verilator's Python with the PYTHONPATH that cocotb sets for ours.
        "MAKEFLAGS": f"-j{os.cpu_count()} VM_PARALLEL_BUILDS=1 OPT_FAST=-O1 {make_settings}",
        "COCOTB_REWRITE_ASSERTION_FILES": "",  # rewriting would slow every import
        "PYTEST_CURRENT_TEST": None,
    }
    saved = {name: os.environ.get(name) for name in wanted}
    _set_environment(wanted)
    try:
        yield
    finally:
        _set_environment(saved)


def _set_environment(values: dict[str, str | None]) -> None:
    """Changes only these variables, since another thread may be starting a tool. None unsets."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def under_cocotb(
    verilog: str, job: Callable[..., ResultT], *arguments: Any, waveform: Path | None = None
) -> ResultT:
    """Returns `job(transport, *arguments)`, where the transport is a `BenchTransport`."""
    wrapper = WRAPPER.read_text(encoding="utf-8")
    # Only the wrapper's signals stay visible, which makes the simulation several times faster.
    flags = [*VERILATOR_FLAGS, "--no-public-flat-rw", *(["--trace"] if waveform else [])]

    def build(folder: Path) -> None:
        log.info("Compiling the cocotb bench, once for this Verilog.")
        # Linked in place of the run-time library that Verilator would compile for each design.
        library = [Path(shutil.copy(path, folder)).name for path in _runtime_library(flags)]
        sources = {"design.v": verilog, "bench.v": wrapper}
        _compile(sources, [*flags, "-LDFLAGS", " ".join(library)], "VM_GLOBAL_FAST=", folder)

    with simulator_environment("verilator"):
        # The program is linked against this installation's cocotb.
        folder = cached_folder("builds", [verilog, wrapper, cocotb_tools.__file__, *flags], build)
        with scratch_folder() as work:
            (work / "requests.bin").touch()
            (work / "job").write_bytes(pickle.dumps((job, arguments)))
            with suppress(subprocess.CalledProcessError, RuntimeError, SystemExit):
                get_runner("verilator").test(
                    test_module="trispike.sim.cocotb_bench",
                    hdl_toplevel="bench",
                    hdl_toplevel_lang="verilog",
                    build_dir=folder,
                    test_dir=work,
                    log_file=work / "log",
                )
            if not (work / "outcome").exists():
                ending = (work / "log").read_text(errors="replace")[-2000:]
                raise RunError(f"the simulation ended early:\n{ending}")
            if waveform and (work / "waveform.vcd").exists():
                with writing(waveform, WAVEFORM) as temporary:
                    shutil.copyfile(work / "waveform.vcd", temporary)
            outcome = pickle.loads((work / "outcome").read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _runtime_library(flags: list[str]) -> list[Path]:
    """The objects of Verilator's run-time library, compiled once with optimisation.

    That halves the time of a simulation, but is too slow to do for each design.
    """

    def build(folder: Path) -> None:
        _compile({"bench.v": EMPTY_BENCH}, flags, "OPT_GLOBAL=-O1", folder)

    version = subprocess.run(["verilator", "--version"], capture_output=True, text=True).stdout
    identity = [version, str(shutil.which("verilator")), *flags]
    return sorted(cached_folder("runtimes", identity, build).glob("verilated*.o"))


def _compile(sources: dict[str, str], flags: list[str], make_settings: str, folder: Path) -> None:
    for name, text in sources.items():
        (folder / name).write_text(text, encoding="utf-8")
    try:
        with simulator_environment("verilator", make_settings):
            get_runner("verilator").build(
                sources=[folder / name for name in sources],
                hdl_toplevel="bench",
                build_args=flags,
                build_dir=folder,
                timescale=("1ns", "1ns"),
                log_file=folder / "build.log",
            )
    except (subprocess.CalledProcessError, RuntimeError):
        lines = (folder / "build.log").read_text(errors="replace").splitlines()
        if cause := next((line for line in lines if line.startswith("%Error")), None):
            cause = cause.partition(": ")[2].replace(f"{folder / 'design.v'}:", "line ")
            raise InputError(f"the Verilog does not compile: {cause}") from None
        raise RunError(f"cannot compile the bench: {' '.join(lines[-10:])}") from None
    for header in folder.rglob("*.gch"):  # precompiled, and 200 MB
        header.unlink()
