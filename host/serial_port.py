"""A real board, behind any pyserial URL."""

from collections.abc import Iterator
from contextlib import contextmanager

import serial

from trispike.host.frames import WORD_BYTES
from trispike.model.plan.protocol import BITS_PER_BYTE, BUFFER_ITEMS, MAX_SLOTS, REPLY_WITHIN_CYCLES
from trispike.support.errors import InputError, RunError

SLOWEST_CLOCK_HZ = 3e6
SLACK_S = 0.2  # for USB and the operating system


class SerialTransport:
    def __init__(self, port: serial.Serial, name: str) -> None:
        self._port, self.name = port, name

    def write(self, data: bytes) -> None:
        with self._failures():
            self._port.write(data)

    def read(self) -> bytes:
        with self._failures():
            return bytes(self._port.read(max(1, self._port.in_waiting)))

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(f"lost {self.name}: {error}") from None


def reply_timeout_s(baud: int) -> float:
    """A silence of this length means that no reply is coming."""
    longest_request_bytes = 2 * WORD_BYTES * BUFFER_ITEMS  # with every byte escaped
    wire_s = MAX_SLOTS * longest_request_bytes * BITS_PER_BYTE / baud
    return SLACK_S + wire_s + REPLY_WITHIN_CYCLES / SLOWEST_CLOCK_HZ


@contextmanager
def serial_transport(url: str, baud: int) -> Iterator[SerialTransport]:
    timeout_s = reply_timeout_s(baud)
    try:
        port = serial.serial_for_url(
            url, baud, timeout=timeout_s, write_timeout=10 * timeout_s, exclusive=True
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"--on takes model, rtl, udp://HOST or a serial port, and {url} fails: {error}"
        ) from None
    with port:
        port.reset_input_buffer()
        yield SerialTransport(port, f"the board at {url}")
