"""The array's controller on a virtual or a real board, behind the host link."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from trispike.host.link import Link
from trispike.model.array.layout import Layout
from trispike.model.array.ports import BUSY, CONTROL, FAULT_BITS, LATE, ZONE, Command, Fault
from trispike.model.plan.memory_map import ZONE_SHIFT
from trispike.model.plan.protocol import Code
from trispike.support.errors import InputError

BASE = ZONE << ZONE_SHIFT
CHUNK_WORDS = 240  # fits the smallest link

log = logging.getLogger(__name__)


class LinkController:
    """A board's controller, as a `Controller`. It refuses a bitstream of another design.

    `wait` passes the time between two polls. Each poll tells the guard that the host is there.
    """

    def __init__(self, link: Link, layout: Layout, wait: Callable[[], None]) -> None:
        self.link, self.wait = link, wait
        self.must_stop: Callable[[], bool] = lambda: False
        name, wanted = link.transport.name, layout.circuit.fixed_keys
        found = self.read(layout.regions["keys"].start, len(wanted))
        differing = [
            f"array.{key}"
            for (key, check), word in zip(wanted.items(), found, strict=False)
            if word % (1 << 32) != check
        ]
        if len(found) < len(wanted) or len(differing) == len(wanted):
            raise InputError(f"the bitstream on {name} has no array; build one from this design")
        if differing:
            raise InputError(
                f"{name} was built with another {', '.join(differing)}; build it again"
            )

    def write(self, address: int, words: Sequence[int]) -> None:
        items = np.array(words, np.int64).astype(np.uint32)
        for at in range(0, len(items), CHUNK_WORDS):
            self.link.request(Code.WRITE, BASE + address + at, items[at : at + CHUNK_WORDS])

    def read(self, address: int, count: int) -> list[int]:
        words = []
        for at in range(0, count, CHUNK_WORDS):
            asked = min(CHUNK_WORDS, count - at)
            reply = self.link.request(Code.READ, BASE + address + at, asked=asked)
            words += reply.items.astype(np.int32).tolist()
        return words

    def start(self, command: Command) -> None:
        self.write(CONTROL, [command])

    def abort(self) -> None:
        """Stops the controller at once, with safe pins, and leaves its memory."""
        self.link.pending.clear()  # Ctrl-C may have come within a request
        self.link.request(Code.HELLO)

    def run(self) -> Fault:
        try:
            status = self._final_status()
        except KeyboardInterrupt:
            status = None
        if status is None:
            self.abort()
            return Fault.ABORTED
        if status & LATE:
            log.warning("The INA226 was slower than its data sheet, so readings came late.")
        return Fault(status % (1 << FAULT_BITS))

    def _final_status(self) -> int | None:
        """Starts the operation, and polls until it ends. None if `must_stop` came first."""
        self.start(Command.DRIVE)
        while not self.must_stop():
            self.wait()
            (status,) = self.read(CONTROL, 1)
            if not status & BUSY:
                return status
        return None
