"""Ctrl-C, SIGTERM (`kill`) and SIGHUP (a closed terminal) all ask a run to stop, in one way."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CHECKPOINT_EVERY_S = 60
# Windows has no SIGHUP.
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def _on_stop_signal(act: Callable[[int], None]) -> Iterator[None]:
    """Within the block, a stop signal calls `act` with its number."""
    # Python lets only the main thread handle signals.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # A run under `nohup` was told to outlive its terminal.
    heeded = [each for each in STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    previous = {each: signal.signal(each, lambda number, _: act(number)) for each in heeded}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Each of the signals raises KeyboardInterrupt, so that whatever tidies up gets to run."""

    def interrupt(_: int) -> None:
        raise KeyboardInterrupt

    with _on_stop_signal(interrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds the signals back until the block has ended: a closing terminal sends two."""
    held: list[int] = []
    with _on_stop_signal(held.append):
        yield
    if held:
        signal.raise_signal(held[0])


@contextmanager
def deferred_stop(wanted: bool) -> Iterator[threading.Event]:
    """Makes a signal only set the event, so that the run can stop where it can later go on.

    A second Ctrl-C stops it at once. Unless `wanted`, signals act as they did before.
    """
    stop = threading.Event()

    def note_signal(number: int) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    if not wanted:
        yield stop
        return
    with _on_stop_signal(note_signal):
        yield stop
