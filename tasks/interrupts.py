"""Lets a long run stop at a point from which it can go on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CHECKPOINT_EVERY_S = 60


@contextmanager
def stop_requests(wanted: bool) -> Iterator[threading.Event]:
    """Turns the first Ctrl-C or SIGTERM into a request to stop between two samples."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def restore() -> None:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    previous = [signal.signal(number, request) for number in numbers]
    try:
        yield stop
    finally:
        restore()
