"""A real board, at udp://HOST or udp://HOST:PORT."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from trispike.host.datagram_link import KNOCK_EVERY_S, DatagramLink
from trispike.host.link import SilenceError
from trispike.model.plan.protocol import UDP_PORT
from trispike.support.errors import InputError

SCHEME = "udp:"
LONGEST_DATAGRAM_BYTES = 1500


def is_udp(on: str) -> bool:
    return on.lower().startswith(SCHEME)


class UdpTransport:
    def __init__(self, connected: socket.socket, name: str) -> None:
        self._socket, self.name = connected, name
        self._timeout_s: float | None = None

    def send(self, datagram: bytes) -> None:
        try:
            self._socket.send(datagram)
        except OSError as error:
            raise self._failure(error) from None

    def receive(self, timeout_s: float) -> bytes:
        if timeout_s != self._timeout_s:  # setting it is a system call
            self._socket.settimeout(timeout_s)
            self._timeout_s = timeout_s
        try:
            return self._socket.recv(LONGEST_DATAGRAM_BYTES)
        except TimeoutError:
            return b""
        except OSError as error:
            raise self._failure(error) from None

    def pause(self, duration_s: float) -> None:
        time.sleep(duration_s)

    def _failure(self, error: OSError) -> SilenceError:
        cause = error.strerror or error
        return SilenceError(f"{self.name} does not answer ({cause}); {DatagramLink.advice}")


@contextmanager
def udp_link(url: str) -> Iterator[DatagramLink]:
    """A link that, once it has greeted the board, holds it until the block ends."""
    address = _address(url)
    has_ended = threading.Event()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as connected:
        try:
            connected.connect(address)  # the system then drops what comes from anywhere else
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot reach {url} ({cause}); {DatagramLink.advice}") from None
        link = DatagramLink(UdpTransport(connected, f"the board at {url}"))

        def keep_hold() -> None:
            while not has_ended.wait(KNOCK_EVERY_S):
                if not link.pending:  # requests renew the hold, and may need every slot
                    link.keep_hold()

        keeper = threading.Thread(target=keep_hold, daemon=True)
        keeper.start()
        try:
            yield link
        finally:
            has_ended.set()
            keeper.join()
            link.leave()


def _address(url: str) -> tuple[str, int]:
    wrong = InputError(f"--on takes udp://HOST or udp://HOST:PORT, without a prefix, and not {url}")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        raise wrong from None
    has_more = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if not host or port == 0 or has_more:
        raise wrong
    return host, port or UDP_PORT
