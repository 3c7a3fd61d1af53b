"""A transport that spoils some frames, in both directions."""

import random
from collections import Counter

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
