"""Frames as bytes: SLIP around a header, little-endian items and a CRC-32."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.model.plan.protocol import (
    CRC_BYTES,
    ESCAPE,
    ESCAPED_END,
    ESCAPED_ESCAPE,
    FRAME_END,
    HEADER_BYTES,
)

END = bytes([FRAME_END])
# In the order of escaping; undone in reverse.
ESCAPES = ((bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE])), (END, bytes([ESCAPE, ESCAPED_END])))
NO_ITEMS = np.empty(0, np.uint32)


class Frame(NamedTuple):
    sequence: int
    code: int
    item_bytes: int
    length: int
    """The header's count: the items carried, or those asked for."""
    argument: int
    items: NDArray[np.uint32] = NO_ITEMS


def pack(frame: Frame) -> bytes:
    fields = zip(frame[: len(HEADER_BYTES)], HEADER_BYTES.values(), strict=True)
    body = b"".join(int(value).to_bytes(size, "little") for value, size in fields)
    body += frame.items.astype("<u4").view(np.uint8).reshape(-1, 4)[:, : frame.item_bytes].tobytes()
    body += zlib.crc32(body).to_bytes(CRC_BYTES, "little")
    for plain, escaped in ESCAPES:
        body = body.replace(plain, escaped)
    return END + body + END


def unpack(body: bytes) -> Frame | None:
    """The frame between two end bytes, or None if it is damaged."""
    for plain, escaped in reversed(ESCAPES):
        body = body.replace(escaped, plain)
    body, crc = body[:-CRC_BYTES], int.from_bytes(body[-CRC_BYTES:], "little")
    if len(body) < sum(HEADER_BYTES.values()) or zlib.crc32(body) != crc:
        return None
    fields = []
    for size in HEADER_BYTES.values():
        fields.append(int.from_bytes(body[:size], "little"))
        body = body[size:]
    sequence, code, item_bytes, length, argument = fields
    if not 1 <= item_bytes <= 4 or len(body) % item_bytes:
        return None
    words = np.zeros((len(body) // item_bytes, 4), np.uint8)
    words[:, :item_bytes] = np.frombuffer(body, np.uint8).reshape(-1, item_bytes)
    return Frame(sequence, code, item_bytes, length, argument, words.view("<u4").ravel())
