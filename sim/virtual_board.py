"""The generated system, compiled by Verilator, as a byte transport."""

import logging
import os
import struct
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trispike.hdl.system import TOP, System
from trispike.hdl.target import Target
from trispike.hdl.verilog import to_verilog
from trispike.model.errors import RunError
from trispike.model.protocol import BITS_PER_BYTE
from trispike.sim.builds import cached_build, generator_digest
from trispike.sim.simulators import VERILATOR_FLAGS, search_path

LENGTH = struct.Struct("=I")
REPLY_HEAD = struct.Struct("=II")
USB_LATENCY_S = 16e-3  # the longest that an FTDI chip holds a reply back
HARNESS = Path(__file__).with_suffix(".cpp")

log = logging.getLogger(__name__)


class VirtualBoard:
    """Bytes move at once, but `elapsed_s` keeps the time that they would take on a board."""

    name = "the virtual board"

    def __init__(self, process: subprocess.Popen[bytes], target: Target) -> None:
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        self._byte_s, self._cycle_s = BITS_PER_BYTE / target.baud, 1 / target.clock_hz
        self._unread: deque[tuple[float, bytes]] = deque()
        self.elapsed_s = self._wire_free_s = self._board_free_s = 0.0

    def write(self, data: bytes) -> None:
        try:
            self._requests.write(LENGTH.pack(len(data)) + data)
            self._requests.flush()
            cycles, length = REPLY_HEAD.unpack(self._replies.read(REPLY_HEAD.size))
        except (OSError, struct.error):
            raise RunError("the virtual board's process ended") from None
        self._wire_free_s = max(self._wire_free_s, self.elapsed_s) + len(data) * self._byte_s
        serving_s = cycles * self._cycle_s + length * self._byte_s
        self._board_free_s = max(self._board_free_s, self._wire_free_s) + serving_s
        if length:
            self._unread.append((self._board_free_s + USB_LATENCY_S, self._replies.read(length)))

    def read(self) -> bytes:
        if not self._unread:
            return b""
        arrival_s, data = self._unread.popleft()
        self.elapsed_s = max(self.elapsed_s, arrival_s)
        return data


@contextmanager
def virtual_board(target: Target) -> Iterator[VirtualBoard]:
    # In its own session, Ctrl-C does not reach it, and a checkpoint can still be read from it.
    process = subprocess.Popen(
        _compiled(target), stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    with process:
        try:
            yield VirtualBoard(process, target)
        finally:
            process.kill()


def _compiled(target: Target) -> Path:
    harness = HARNESS.read_text(encoding="utf-8")
    command = [
        *("verilator", "--cc", "--exe", "--build", "-j", "0", "-O3", *VERILATOR_FLAGS),
        *(
            "-MAKEFLAGS",
            "OPT_FAST=-O1 OPT_GLOBAL=-O0",
            "--top-module",
            TOP,
            "-o",
            "board",
            "design.v",
            "board.cpp",
        ),
    ]

    def build(folder: Path) -> None:
        environment = os.environ | {"PATH": search_path("verilator")}
        log.info("Compiling the virtual board, once for this structure.")
        (folder / "design.v").write_text(to_verilog(System(target), TOP), encoding="utf-8")
        (folder / "board.cpp").write_text(harness, encoding="utf-8")
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if run.returncode:
            raise RunError(f"Verilator failed in {folder}: {run.stderr.strip()[-2000:]}")

    # Known by what generates the Verilog, since generating it takes seconds.
    recipe = [repr(target), generator_digest(), harness, *command]
    return cached_build(recipe, build) / "obj_dir" / "board"
