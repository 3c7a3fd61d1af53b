"""Requests and replies over any byte transport. The board carries out a repeat only once."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.host.frames import END, NO_ITEMS, Frame, pack, unpack
from trispike.model.plan.protocol import BUFFER_ITEMS, Code
from trispike.support.errors import RunError

ATTEMPTS = 8
MAX_NOISE_BYTES = 64 * BUFFER_ITEMS  # several replies' worth; a port that never stops is no board
ADVICE = "holds a Trispike bitstream, and that hardware.baud is the one it was built with"


class Transport(Protocol):
    name: str

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Some bytes, or none once it is clear that no more are coming."""


@dataclass
class Pending:
    sequence: int
    code: Code
    message: bytes
    reply: Frame | None = None


class Link:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.pending: deque[Pending] = deque()
        self.retries = self._sequence = self._bytes_received = 0
        self._unread = b""

    def request(
        self,
        code: Code,
        argument: int = 0,
        items: NDArray[np.uint32] = NO_ITEMS,
        item_bytes: int = 4,
        asked: int | None = None,
    ) -> Frame:
        """One request, with no other in flight."""
        self.submit(code, argument, items, item_bytes, asked)
        return self.collect()

    def submit(
        self,
        code: Code,
        argument: int = 0,
        items: NDArray[np.uint32] = NO_ITEMS,
        item_bytes: int = 4,
        asked: int | None = None,
    ) -> None:
        """The caller keeps no more in flight than the board has slots."""
        self._sequence = (self._sequence + 1) % 256
        count = len(items) if asked is None else asked
        message = pack(Frame(self._sequence, code, item_bytes, count, argument, items))
        self.pending.append(Pending(self._sequence, code, message))
        self.transport.write(message)

    def collect(self) -> Frame:
        """The reply to the oldest request."""
        oldest, heard_before = self.pending[0], self._bytes_received
        for attempt in range(ATTEMPTS):
            if attempt:
                self.retries += 1
                for request in self.pending:
                    if request.reply is None:
                        self.transport.write(request.message)
            give_up_at = self._bytes_received + MAX_NOISE_BYTES
            while oldest.reply is None and self._bytes_received < give_up_at and self._listen():
                pass
            if oldest.reply is not None:
                self.pending.popleft()
                return self._checked(oldest.code, oldest.reply)
        self.pending.clear()
        name = self.transport.name
        if self._bytes_received > heard_before:
            raise RunError(f"{name} sends bytes but no valid reply; check that it {ADVICE}")
        raise RunError(f"{name} does not answer; check the cable, that it {ADVICE}")

    def _listen(self) -> bool:
        data = self.transport.read()
        self._bytes_received += len(data)
        *bodies, self._unread = (self._unread + data).split(END)
        for reply in filter(None, map(unpack, bodies)):
            for request in self.pending:
                # What answers a HELLO with anything else is left over from an earlier host.
                fits = request.code != Code.HELLO or reply.code == Code.HELLO
                if reply.sequence == request.sequence and fits:
                    request.reply = request.reply or reply
        return bool(data)

    def _checked(self, code: Code, reply: Frame) -> Frame:
        if reply.code == Code.NOT_GREETED:
            raise RunError(f"{self.transport.name} was reset, and may have lost its state")
        if reply.code != code:
            raise RunError(f"{self.transport.name} refused a {code.name} request")
        return reply
