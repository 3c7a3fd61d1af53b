"""Transports that spoil some frames, in both directions."""

import random
from collections import Counter, deque

from trispike.host.datagram_link import Datagrams
from trispike.host.frames import END
from trispike.host.link import Transport


class FaultyLink:
    """Each frame is corrupted, dropped or repeated, each with this chance."""

    def __init__(self, transport: Transport, chance: float, seed: int = 0) -> None:
        self.name, self.counts = f"{transport.name} on a faulty link", Counter[str]()
        self._transport, self._chance, self._random = transport, chance, random.Random(seed)

    def write(self, data: bytes) -> None:
        self._transport.write(self._spoilt(data))

    def read(self) -> bytes:
        return self._spoilt(self._transport.read())

    def _spoilt(self, data: bytes) -> bytes:
        return data and END + b"".join(self._fate(body) for body in data.split(END) if body)

    def _fate(self, body: bytes) -> bytes:
        fates = ("corrupted", "dropped", "repeated", "passed")
        (fate,) = self._random.choices(fates, [self._chance] * 3 + [1 - 3 * self._chance])
        self.counts[fate] += 1
        if fate == "corrupted":
            place = self._random.randrange(len(body))
            flipped = bytes([body[place] ^ 1 << self._random.randrange(8)])
            before, after = body[:place], body[place + 1 :]
            body = self._random.choice([before + flipped + after, before + after, before])
        return (body + END) * {"dropped": 0, "repeated": 2}.get(fate, 1)


class FaultyDatagrams:
    """Each datagram is lost, repeated or overtaken by the next, each with this chance."""

    def __init__(self, transport: Datagrams, chance: float, seed: int = 0) -> None:
        self.name, self.counts = f"{transport.name} on a faulty link", Counter[str]()
        self._transport, self._chance, self._random = transport, chance, random.Random(seed)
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
        fates = ("lost", "repeated", "reordered", "passed")
        (fate,) = self._random.choices(fates, [self._chance] * 3 + [1 - 3 * self._chance])
        self.counts[fate] += 1
        if fate == "reordered":
            late.append(datagram)
        if fate in ("lost", "reordered"):
            return []
        passed = [datagram, datagram, *late] if fate == "repeated" else [datagram, *late]
        late.clear()
        return passed
