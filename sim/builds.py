"""Programs that Verilator compiles, kept in the user's cache by what went into them."""

import logging
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from trispike.hdl.system import TOP
from trispike.sim.simulators import VERILATOR_FLAGS, check_can_simulate, search_path
from trispike.support.cache import cached_folder
from trispike.support.errors import RunError

VERILATE = ("verilator", "--cc", "--exe", "--build", "-j", "0", "-O3", *VERILATOR_FLAGS)
COMPILER_OPTIONS = ("-CFLAGS", "-std=c++17", "-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0")
FILES = ("--top-module", TOP, "-o", "../board", "design.v", "board.cpp")
COMMAND = (*VERILATE, *COMPILER_OPTIONS, *FILES)

log = logging.getLogger(__name__)


def compiled_program(
    name: str, identity: Sequence[str], verilog: Callable[[], str], harness: Mapping[str, str]
) -> Path:
    """The path of the program, which is compiled unless the cache has it.

    `identity` stands for the Verilog in the cache's key, since `verilog()` takes seconds. `harness`
    has the text of each C++ file by name, and board.cpp among them.
    """
    check_can_simulate()

    def build(folder: Path) -> None:
        environment = os.environ | {"PATH": search_path("verilator")}
        log.info("Compiling %s, once for this design.", name)
        for file, text in {**harness, "design.v": verilog()}.items():
            (folder / file).write_text(text, encoding="utf-8")
        run = subprocess.run(COMMAND, cwd=folder, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise RunError(f"Verilator cannot compile {name}: {run.stderr.strip()[-2000:]}")
        shutil.rmtree(folder / "obj_dir")

    return cached_folder("builds", [*identity, *harness.values(), *COMMAND], build) / "board"


@contextmanager
def running(*command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    # In its own session, Ctrl-C does not reach it, and a checkpoint can still be read from it.
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
    with suppress(BrokenPipeError), process:  # closing flushes what a dead program never took
        try:
            yield process
        finally:
            process.kill()
