"""The system that takes datagrams, compiled by Verilator, at the end of a gigabit wire."""

import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address
from pathlib import Path

from trispike.hdl.lib.cached import GENERATOR_DIGEST
from trispike.hdl.lib.verilog import verilog_of
from trispike.hdl.link.ethernet.datagrams import PEER
from trispike.hdl.system import TOP, DatagramSystem
from trispike.hdl.target import Target
from trispike.sim.builds import compiled_program, running
from trispike.support.errors import RunError

# Assumed: all of a round trip that is not the wire or the system. It is the host's operating
# system and network card, both ways, and LiteEth.
ROUND_TRIP_S = 150e-6
Address = tuple[str, int]
HOST: Address = ("192.0.2.1", 50000)  # any would do
PEER_BYTES = PEER.size // 8
# As in ethernet_board.cpp.
COMMAND = struct.Struct(f"=dII{PEER_BYTES}s4x")
ANSWER = struct.Struct(f"=dQI{PEER_BYTES}s")
SEND, RECEIVE, WAIT = range(3)
HARNESS = Path(__file__).with_suffix(".cpp")


class EthernetBoard:
    """The simulated board, as a transport of datagrams.

    `elapsed_s` is the time that an infinitely fast host would have seen pass. Requests, the core's
    work and replies overlap as they would on a board.
    """

    name = "the virtual board"

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._commands, self._answers = process.stdin, process.stdout
        self.cycles = 0
        self.elapsed_s = 0.0

    def send(self, datagram: bytes, sender: Address = HOST) -> None:
        host, port = sender
        peer = PEER.const({"ip_address": int(IPv4Address(host)), "port": port}).as_bits()
        self._command(SEND, self.elapsed_s + ROUND_TRIP_S / 2, datagram, peer)

    def receive(self, timeout_s: float) -> bytes:
        datagram, _ = self.receive_for_anyone()
        if not datagram:
            self.elapsed_s += timeout_s
        return datagram

    def receive_for_anyone(self) -> tuple[bytes, Address]:
        """The next datagram and whom it is for. It is empty if the board has gone idle."""
        self._command(RECEIVE)
        try:
            left_s, self.cycles, size, bits = ANSWER.unpack(self._answers.read(ANSWER.size))
        except struct.error:
            raise RunError("the virtual board's process ended") from None
        if size:
            self.elapsed_s = max(self.elapsed_s, left_s + ROUND_TRIP_S / 2)
        peer = PEER.from_bits(int.from_bytes(bits, "little"))
        return self._answers.read(size), (str(IPv4Address(peer.ip_address)), peer.port)

    def pause(self, duration_s: float) -> None:
        """Every cycle of it is simulated, so that a host's hold runs down."""
        self.elapsed_s += duration_s
        self._command(WAIT, self.elapsed_s)

    def _command(self, kind: int, time_s: float = 0, datagram: bytes = b"", peer: int = 0) -> None:
        head = COMMAND.pack(time_s, kind, len(datagram), peer.to_bytes(PEER_BYTES, "little"))
        try:
            self._commands.write(head + datagram)
            if kind != SEND:
                self._commands.flush()
        except OSError:
            raise RunError("the virtual board's process ended") from None


@contextmanager
def ethernet_board(target: Target) -> Iterator[EthernetBoard]:
    program = compiled_program(
        EthernetBoard.name,
        [repr(target._replace(address=None)), GENERATOR_DIGEST],
        lambda: verilog_of(DatagramSystem, TOP, target),
        {"board.cpp": HARNESS.read_text(encoding="utf-8")},
    )
    with running(program, str(target.clock_hz)) as process:
        yield EthernetBoard(process)
