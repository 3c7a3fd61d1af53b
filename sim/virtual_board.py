"""The generated system, compiled by Verilator, as a byte transport."""

import struct
import subprocess
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trispike.hdl.lib.cached import GENERATOR_DIGEST
from trispike.hdl.lib.verilog import verilog_of
from trispike.hdl.system import TOP, System
from trispike.hdl.target import Target
from trispike.model.plan.protocol import BITS_PER_BYTE
from trispike.sim.builds import compiled_program, running
from trispike.support.errors import RunError

LENGTH = struct.Struct("=I")
REPLY_HEAD = struct.Struct("=II")
USB_LATENCY_S = 16e-3  # the longest that an FTDI chip holds a reply back
RESET = b""  # written to the board, it pulses `rst`
# As in virtual_board.cpp: two commands that stand in place of a length, and a sighting's size.
WATCH = 0xFFFFFFFF
LOOK_AWAY = 0xFFFFFFFE
SIGHTING_BYTES = 16
HARNESS = Path(__file__).with_suffix(".cpp")


class VirtualBoard:
    """Bytes move at once, but `elapsed_s` keeps the time that they would take on a board."""

    name = "the virtual board"

    def __init__(self, process: subprocess.Popen[bytes], target: Target) -> None:
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        self._byte_s = BITS_PER_BYTE / target.baud
        self._cycle_s = 1 / target.clock_hz
        self._unread: deque[tuple[float, bytes]] = deque()
        self.cycles = 0
        self.elapsed_s = self._wire_free_s = self._board_free_s = 0.0

    def write(self, data: bytes) -> None:
        cycles, reply = self._exchange(len(data), data)
        self.cycles += cycles + len(data)
        self._wire_free_s = max(self._wire_free_s, self.elapsed_s) + len(data) * self._byte_s
        serving_s = cycles * self._cycle_s + len(reply) * self._byte_s
        self._board_free_s = max(self._board_free_s, self._wire_free_s) + serving_s
        if reply:
            self._unread.append((self._board_free_s + USB_LATENCY_S, reply))

    def read(self) -> bytes:
        if not self._unread:
            return b""
        arrival_s, data = self._unread.popleft()
        self.elapsed_s = max(self.elapsed_s, arrival_s)
        return data

    def sightings(self, goes_on: bool = True) -> list[int]:
        """What the probe has shown since the last call. It is watched further if `goes_on`."""
        _, shown = self._exchange(WATCH if goes_on else LOOK_AWAY)
        places = range(0, len(shown), SIGHTING_BYTES)
        return [int.from_bytes(shown[at : at + SIGHTING_BYTES], "little") for at in places]

    def _exchange(self, length: int, data: bytes = b"") -> tuple[int, bytes]:
        """Returns the cycles that it took, and the reply."""
        try:
            self._requests.write(LENGTH.pack(length) + data)
            self._requests.flush()
            cycles, length = REPLY_HEAD.unpack(self._replies.read(REPLY_HEAD.size))
        except (OSError, struct.error):
            raise RunError("the virtual board's process ended") from None
        return cycles, self._replies.read(length)


@contextmanager
def virtual_board(target: Target, netlist: str | None = None) -> Iterator[VirtualBoard]:
    """A `netlist` stands in for the generated Verilog, and has the same ports."""
    with running(board_program(target, netlist)) as process:
        yield VirtualBoard(process, target)


def board_program(target: Target, netlist: str | None = None, has_faults: bool = False) -> Path:
    """With `has_faults`, the netlist has the input `fault`, and the program takes arguments."""
    harness = HARNESS.read_text(encoding="utf-8")
    if has_faults:
        harness = "#define HAS_FAULTS\n" + harness
    return compiled_program(
        VirtualBoard.name,
        [netlist] if netlist else [repr(target), GENERATOR_DIGEST],
        lambda: netlist or verilog_of(System, TOP, target),
        {"board.cpp": harness},
    )
