"""A peer on this computer that gives a board's recorded replies, as fast as a board would.

A simulated board is so slow that the host would ask again and again, which costs it time.
"""

import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from trispike.host.datagram_link import Datagrams
from trispike.host.frames import DATAGRAM
from trispike.host.udp import LONGEST_DATAGRAM_BYTES

Dialogue = dict[bytes, bytes]  # the reply to each request
IDLE_S = 60  # after which the peer ends by itself, should its parent have been killed


class Recorder:
    """A transport that keeps the reply to each request."""

    def __init__(self, board: Datagrams) -> None:
        self._board = board
        self.name = board.name
        self.pause = board.pause
        self._requests: dict[int, bytes] = {}
        self.dialogue: Dialogue = {}

    def send(self, datagram: bytes) -> None:
        if request := DATAGRAM.unpack(datagram):
            self._requests[request.sequence] = datagram
        self._board.send(datagram)

    def receive(self, timeout_s: float) -> bytes:
        datagram = self._board.receive(timeout_s)
        if reply := DATAGRAM.unpack(datagram):
            self.dialogue[self._requests[reply.sequence]] = datagram
        return datagram


@contextmanager
def replaying(dialogue: Dialogue) -> Iterator[str]:
    """Gives the peer's URL. It is another process, so that its time is not the host's."""
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
        assert peer.stdin and peer.stdout
        try:
            pickle.dump(dialogue, peer.stdin)
            peer.stdin.flush()
            yield f"udp://127.0.0.1:{int(peer.stdout.readline())}"
        finally:
            peer.kill()


def _serve(dialogue: Dialogue) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(IDLE_S)
        print(listener.getsockname()[1], flush=True)
        while True:
            request, host = listener.recvfrom(LONGEST_DATAGRAM_BYTES)
            if reply := dialogue.get(request):
                listener.sendto(reply, host)


if __name__ == "__main__":
    _serve(pickle.load(sys.stdin.buffer))
