"""Stop-and-wait over any byte transport. The board carries out a repeated request only once."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from trispike.host.frames import END, NO_ITEMS, Frame, pack, unpack
from trispike.model.errors import RunError
from trispike.model.protocol import BUFFER_ITEMS, Code

ATTEMPTS = 8
MAX_NOISE_BYTES = 64 * BUFFER_ITEMS  # several replies' worth; a port that never stops is no board


class Transport(Protocol):
    name: str

    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """Some bytes, or none once it is clear that no more are coming."""


class Link:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.bytes_sent = self.bytes_received = self.retries = 0
        self._sequence = 0
        self._unread = b""

    @property
    def bytes_exchanged(self) -> int:
        return self.bytes_sent + self.bytes_received

    def request(
        self,
        code: Code,
        argument: int = 0,
        items: NDArray[np.uint32] = NO_ITEMS,
        item_bytes: int = 4,
        asked: int | None = None,
    ) -> Frame:
        self._sequence = (self._sequence + 1) % 256
        count = len(items) if asked is None else asked
        message = pack(Frame(self._sequence, code, item_bytes, count, argument, items))
        heard_before = self.bytes_received
        for _ in range(ATTEMPTS):
            self.transport.write(message)
            self.bytes_sent += len(message)
            if (reply := self._await_reply(code)) is not None:
                return reply
            self.retries += 1
        if self.bytes_received > heard_before:
            raise RunError(
                f"{self.transport.name} sends bytes but no valid reply; check that the board "
                "holds a Trispike bitstream and that hardware.baud is the one it was built with"
            )
        raise RunError(
            f"{self.transport.name} does not answer; check the cable, that the board holds a "
            "Trispike bitstream, and that hardware.baud is the one it was built with"
        )

    def _await_reply(self, code: Code) -> Frame | None:
        give_up_at = self.bytes_received + MAX_NOISE_BYTES
        while self.bytes_received < give_up_at and (data := self.transport.read()):
            self.bytes_received += len(data)
            *bodies, self._unread = (self._unread + data).split(END)
            for body in bodies:
                reply = unpack(body)
                if reply is None or reply.sequence != self._sequence:
                    continue
                if reply.code == code:
                    return reply
                if code != Code.HELLO and reply.code == Code.NOT_GREETED:
                    raise RunError(f"{self.transport.name} was reset, and may have lost its state")
                if code != Code.HELLO and reply.code == Code.REFUSED:
                    raise RunError(f"{self.transport.name} refused a {code.name} request")
        return None
