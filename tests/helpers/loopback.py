"""The virtual Ethernet board behind a real UDP socket."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

from trispike.host.udp import LONGEST_DATAGRAM_BYTES

POLL_S = 0.02


@contextmanager
def on_loopback(board, keeps_time=False):
    """Serves the board on a socket of this computer alone, and gives its URL.

    With `keeps_time` its idle time is simulated too, which only a very slow clock can afford.
    """
    has_ended = threading.Event()

    def send_replies(listener):
        while True:
            datagram, receiver = board.receive_for_anyone()
            if not datagram:
                return
            listener.sendto(datagram, receiver)

    def serve(listener):
        while not has_ended.is_set():
            idle_since_s = time.monotonic()
            arrived = None
            with suppress(TimeoutError, ConnectionError):
                arrived = listener.recvfrom(LONGEST_DATAGRAM_BYTES)
            if keeps_time:
                board.pause(time.monotonic() - idle_since_s)
            if arrived:
                board.send(*arrived)
                send_replies(listener)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(POLL_S)
        server = threading.Thread(target=serve, args=[listener], daemon=True)
        server.start()
        try:
            yield "udp://{}:{}".format(*listener.getsockname())
        finally:
            has_ended.set()
            server.join()
