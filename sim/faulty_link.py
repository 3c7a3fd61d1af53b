"""Transports that spoil some frames, in both directions."""

import random
from collections import Counter, deque

from trispike.host.datagram_link import Datagrams
from trispike.host.frames import END
from trispike.host.link import Transport


def _fate(draws: random.Random, mishaps: tuple[str, ...], chance: float) -> str:
    """One of the mishaps, each with this chance, or else "passed"."""
    chances = [chance] * len(mishaps) + [1 - len(mishaps) * chance]
    return draws.choices((*mishaps, "passed"), chances)[0]


class FaultyLink:
    """Each frame is corrupted, dropped or repeated, each with this chance."""

    def __init__(self, transport: Transport, chance: float, seed: int = 0) -> None:
        self.name = f"{transport.name} on a faulty link"
        self.counts = Counter[str]()
        self._transport = transport
        self._chance = chance
        self._random = random.Random(seed)

    def write(self, data: bytes) -> None:
        self._transport.write(self._spoilt(data))

    def read(self) -> bytes:
        return self._spoilt(self._transport.read())

    def _spoilt(self, data: bytes) -> bytes:
        if not data:
            return b""
        return END + b"".join(self._passed(body) for body in data.split(END) if body)

    def _passed(self, body: bytes) -> bytes:
        """What arrives of a frame, with its end byte."""
        fate = _fate(self._random, ("corrupted", "dropped", "repeated"), self._chance)
        self.counts[fate] += 1
        if fate == "corrupted":
            place = self._random.randrange(len(body))
            flipped = bytes([body[place] ^ (1 << self._random.randrange(8))])
            before, after = body[:place], body[place + 1 :]
            body = self._random.choice([before + flipped + after, before + after, before])
        if fate == "dropped":
            return b""
        return 2 * (body + END) if fate == "repeated" else body + END


class FaultyDatagrams:
    """Each datagram is lost, repeated or overtaken by the next, each with this chance."""

    def __init__(self, transport: Datagrams, chance: float, seed: int = 0) -> None:
        self.name = f"{transport.name} on a faulty link"
        self.counts = Counter[str]()
        self._transport = transport
        self._chance = chance
        self._random = random.Random(seed)
        self._late_requests: list[bytes] = []
        self._late_replies: list[bytes] = []
        self._replies: deque[bytes] = deque()

    def send(self, datagram: bytes) -> None:
        for each in self._passed(datagram, self._late_requests):
            self._transport.send(each)

    def receive(self, timeout_s: float) -> bytes:
        while not self._replies:
            if not (datagram := self._transport.receive(timeout_s)):
                return b""
            self._replies += self._passed(datagram, self._late_replies)
        return self._replies.popleft()

    def pause(self, duration_s: float) -> None:
        self._transport.pause(duration_s)

    def _passed(self, datagram: bytes, late: list[bytes]) -> list[bytes]:
        """What arrives when this datagram is sent. `late` holds those that it overtakes."""
        fate = _fate(self._random, ("lost", "repeated", "reordered"), self._chance)
        self.counts[fate] += 1
        if fate == "reordered":
            late.append(datagram)
        if fate in ("lost", "reordered"):
            return []
        passed = [datagram, datagram, *late] if fate == "repeated" else [datagram, *late]
        late.clear()
        return passed
