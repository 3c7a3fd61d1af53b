"""Requests and replies, over any transport. The board carries out a repeat only once."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.host.frames import (
    END,
    NO_ITEMS,
    SERIAL,
    WORD_BYTES,
    Frame,
    Framing,
    payload_of,
    with_slip,
    without_slip,
)
from trispike.model.plan.protocol import BUFFER_ITEMS, OFFSET_BITS, Code
from trispike.support.errors import RunError

MAX_NOISE_BYTES = 64 * BUFFER_ITEMS  # several replies' worth; a port that never stops is no board


class Limits(NamedTuple):
    """What a board's link can take, as its reply to HELLO says."""

    slots: int
    """Requests that may be in flight."""
    most_items: int
    most_reply_items: int
    least_item_bytes: int


@dataclass(slots=True)
class Pending:
    """A request whose reply has not been collected. `message` is kept to be sent again."""

    sequence: int
    code: Code
    message: bytes
    reply: Frame | None = None


class SilenceError(RunError):
    """No attempt was answered."""


class Link(ABC):
    """Numbers the requests, pairs the replies with them, and asks again after a silence."""

    framing: Framing
    attempts: int
    advice: str
    """What to check when nothing answers."""

    def __init__(self, transport: Any) -> None:
        self.transport = transport
        self.pending: deque[Pending] = deque()
        self.retries = self._sequence = 0

    @abstractmethod
    def greet(self) -> Limits:
        """Sends HELLO, which abandons any sample and clears the core's registers."""

    @abstractmethod
    def _send(self, message: bytes) -> None: ...

    @abstractmethod
    def _listen(self, attempt: int) -> int:
        """Gives what it hears to `_pair`. Returns the count of bytes, which is 0 for a silence."""

    def request(
        self,
        code: Code,
        argument: int = 0,
        items: NDArray[np.uint32] = NO_ITEMS,
        item_bytes: int = WORD_BYTES,
        asked: int | None = None,
    ) -> Frame:
        """Sends one request, with no other in flight, and returns its reply.

        `asked` is the count of items that a READ asks for.
        """
        count = len(items) if asked is None else asked
        self.submit(code, argument, count, payload_of(items, item_bytes), item_bytes)
        return self.collect()

    def submit(
        self,
        code: Code,
        argument: int = 0,
        count: int = 0,
        payload: bytes = b"",
        item_bytes: int = WORD_BYTES,
    ) -> None:
        """Sends a request without waiting. The caller keeps at most one a slot in flight."""
        self._sequence = sequence = (self._sequence + 1) % self.framing.sequences
        message = self.framing.pack(sequence, code, item_bytes, count, argument, payload)
        self.pending.append(Pending(sequence, code, message))
        self._send(message)

    def collect(self) -> Frame:
        """The reply to the oldest request, which the board has carried out."""
        code = self.pending[0].code
        reply = self._next_reply()
        if reply.code != code:
            raise RunError(f"{self.transport.name} {self._complaint(code, reply)}")
        return reply

    def _next_reply(self) -> Frame:
        """Waits for the oldest request's reply. Each silence resends all that are unanswered."""
        oldest = self.pending[0]
        attempt = noise_bytes = 0
        while oldest.reply is None:
            heard_bytes = self._listen(attempt)
            noise_bytes += heard_bytes
            is_endless_noise = noise_bytes >= (attempt + 1) * MAX_NOISE_BYTES
            if heard_bytes and (oldest.reply or not is_endless_noise):
                continue
            attempt += 1
            if attempt == self.attempts:
                self.pending.clear()
                what = "sends bytes but no valid reply" if noise_bytes else "does not answer"
                raise SilenceError(f"{self.transport.name} {what}; {self.advice}")
            self.retries += 1
            for request in self.pending:
                if request.reply is None:
                    self._send(request.message)
        self.pending.popleft()
        return oldest.reply

    def _pair(self, reply: Frame) -> None:
        """Gives a reply to the request with its sequence number, unless that has one already."""
        for request in self.pending:
            if request.sequence == reply.sequence:
                request.reply = request.reply or reply
                return

    def _complaint(self, code: Code, reply: Frame) -> str:
        if reply.code == Code.NOT_GREETED:
            return "was reset, and may have lost its state"
        return f"refused a {code.name} request"


class Transport(Protocol):
    """A stream of bytes to a board, and one back."""

    name: str

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Some bytes, or none once it is clear that no more are coming."""


class SerialLink(Link):
    framing, attempts = SERIAL, 8
    advice = (
        "check the cable, that it holds a Trispike bitstream, and that hardware.baud is the one "
        "it was built with"
    )

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._unread = b""

    def greet(self) -> Limits:
        slots, most_items = divmod(self.request(Code.HELLO).argument, 1 << OFFSET_BITS)
        return Limits(slots, most_items, most_items, least_item_bytes=1)

    def _send(self, message: bytes) -> None:
        self.transport.write(with_slip(message))

    def _listen(self, attempt: int) -> int:
        data = self.transport.read()
        *bodies, self._unread = (self._unread + data).split(END)
        for body in filter(None, bodies):
            reply = SERIAL.unpack(without_slip(body))
            # What answers a HELLO with anything else is left over from an earlier host.
            if reply and (self.pending[0].code != Code.HELLO or reply.code == Code.HELLO):
                self._pair(reply)
        return len(data)
