"""The link over datagrams, on which a host has to take the board and to give it back."""

from contextlib import suppress
from ipaddress import IPv4Address
from typing import Protocol

from trispike.host.frames import DATAGRAM, WORD_BYTES, Frame
from trispike.host.link import Limits, Link, SilenceError
from trispike.model.plan.protocol import (
    DATAGRAM_REPLY_ITEMS,
    HELLO_LEAP,
    HOLD_S,
    OFFSET_BITS,
    Code,
)
from trispike.support.errors import InputError, RunError

# How long each attempt waits: 3 s in all. The first is short, since every lost datagram costs that
# long, and asking again too early does no harm.
TIMEOUTS_S = (0.005, 0.015, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0, 1.0)
KNOCKS = 12  # at a held board; together they take a little longer than a dead host's hold lasts
KNOCK_EVERY_S = HOLD_S / 10


class Datagrams(Protocol):
    """A transport that may lose, repeat and reorder."""

    name: str

    def send(self, datagram: bytes) -> None: ...

    def receive(self, timeout_s: float) -> bytes:
        """The next one, or nothing after so long."""

    def pause(self, duration_s: float) -> None: ...


class DatagramLink(Link):
    framing = DATAGRAM
    attempts = len(TIMEOUTS_S)
    advice = (
        "check the cable (it must be gigabit), that the board holds a Trispike bitstream with "
        "this hardware.address, and that this computer has an address in the same subnet"
    )

    def __init__(self, transport: Datagrams) -> None:
        super().__init__(transport)
        self._is_holding = False

    def greet(self) -> Limits:
        """Takes the board. If another host holds it, waits as long as a dead host's hold lasts."""
        self.pending.clear()
        for knock in range(KNOCKS):
            if knock:
                self.transport.pause(KNOCK_EVERY_S)
            reply = self._ask(Code.KNOCK)
            if reply.code == Code.KNOCK:
                self._sequence = reply.argument + HELLO_LEAP - 1  # `submit` adds the last 1
                reply = self._ask(Code.HELLO)
            if reply.code == Code.HELLO:
                self._is_holding = True
                slots, most_items = divmod(reply.argument, 1 << OFFSET_BITS)
                return Limits(slots, most_items, DATAGRAM_REPLY_ITEMS, WORD_BYTES)
        if reply.code != Code.BUSY:
            raise InputError(f"{self.transport.name} answers as no Trispike board does")
        raise InputError(
            f"{self.transport.name} is held by a program on {IPv4Address(reply.argument)}, and "
            "serves one at a time; end that program, or wait for it"
        )

    def keep_hold(self) -> None:
        """Tells the board that its host lives. Another thread may call it."""
        if self._is_holding:
            # With a number far from every request's, so that its reply is paired with none.
            self._send_unanswered(Code.KNOCK, ahead=DATAGRAM.sequences // 2)

    def leave(self) -> None:
        """Frees the board with a BYE. If that is lost, the hold lapses by itself."""
        if self._is_holding:
            self._is_holding = False
            self._send_unanswered(Code.BYE, ahead=1)

    def _ask(self, code: Code) -> Frame:
        try:
            self.submit(code)
            return self._next_reply()
        except SilenceError as error:  # nothing has been changed yet
            raise InputError(str(error)) from None

    def _send_unanswered(self, code: Code, ahead: int) -> None:
        sequence = (self._sequence + ahead) % DATAGRAM.sequences
        with suppress(RunError):
            self._send(DATAGRAM.pack(sequence, code, WORD_BYTES, 0, 0))

    def _send(self, message: bytes) -> None:
        self.transport.send(message)

    def _listen(self, attempt: int) -> int:
        datagram = self.transport.receive(TIMEOUTS_S[attempt])
        if reply := DATAGRAM.unpack(datagram):
            self._pair(reply)
        return len(datagram)

    def _complaint(self, code: Code, reply: Frame) -> str:
        if reply.code == Code.BUSY:
            return (
                f"was taken over by a program on {IPv4Address(reply.argument)} while this one "
                "was silent, and has lost its state"
            )
        if reply.code == Code.NOT_GREETED:
            return "was reset or used by another program, and may have lost its state"
        return super()._complaint(code, reply)
