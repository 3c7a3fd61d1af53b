"""Frames as bytes: a header, little-endian items and a CRC-32; in a datagram, or within SLIP."""

import struct
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from trispike.model.plan.protocol import (
    ARGUMENT_BYTES,
    CRC_BYTES,
    DATAGRAM_SEQUENCE_BYTES,
    ESCAPE,
    ESCAPED_END,
    ESCAPED_ESCAPE,
    FRAME_END,
    OPERATION_BYTES,
    SERIAL_SEQUENCE_BYTES,
)

END = bytes([FRAME_END])
# Pairs of a byte and what SLIP sends for it. They are applied in this order, and undone in reverse.
ESCAPES = ((bytes([ESCAPE]), bytes([ESCAPE, ESCAPED_ESCAPE])), (END, bytes([ESCAPE, ESCAPED_END])))
NO_ITEMS = np.empty(0, np.uint32)
WORD_BYTES = NO_ITEMS.itemsize
CRC_RESIDUE = crc32(bytes(CRC_BYTES))  # the CRC of any bytes that are followed by their own CRC
STRUCT_CODES = {1: "B", 2: "H", 4: "I"}  # by the bytes of an unsigned field


class Frame(NamedTuple):
    sequence: int
    code: int
    item_bytes: int
    length: int
    """The header's count: the items carried, or those asked for."""
    argument: int
    payload: bytes = b""

    @property
    def items(self) -> NDArray[np.uint32]:
        return items_of(self.payload, self.item_bytes)


def payload_of(items: NDArray[np.uint32], item_bytes: int = WORD_BYTES) -> bytes:
    """The low `item_bytes` bytes of each item."""
    words = items.astype("<u4").view(np.uint8).reshape(-1, WORD_BYTES)
    return words[:, :item_bytes].tobytes()


def items_of(payload: bytes, item_bytes: int = WORD_BYTES) -> NDArray[np.uint32]:
    if item_bytes == WORD_BYTES:
        return np.frombuffer(payload, "<u4").copy()
    words = np.zeros((len(payload) // item_bytes, WORD_BYTES), np.uint8)
    words[:, :item_bytes] = np.frombuffer(payload, np.uint8).reshape(-1, item_bytes)
    return words.view("<u4").ravel()


class Framing:
    """Packs and unpacks the frames of one transport. They differ only in the sequence number."""

    def __init__(self, sequence_bytes: int) -> None:
        sizes = (sequence_bytes, *OPERATION_BYTES.values(), ARGUMENT_BYTES)
        self._header = struct.Struct("<" + "".join(STRUCT_CODES[size] for size in sizes))
        self.sequences = 1 << (8 * sequence_bytes)

    def pack(
        self,
        sequence: int,
        code: int,
        item_bytes: int,
        length: int,
        argument: int,
        payload: bytes = b"",
    ) -> bytes:
        body = self._header.pack(sequence, code, item_bytes, length, argument) + payload
        return body + crc32(body).to_bytes(CRC_BYTES, "little")

    def unpack(self, data: bytes) -> Frame | None:
        """The frame in `data`, or None if it is damaged."""
        header = self._header
        if len(data) < header.size + CRC_BYTES or crc32(data) != CRC_RESIDUE:
            return None
        sequence, code, item_bytes, length, argument = header.unpack_from(data)
        payload = data[header.size : -CRC_BYTES]
        if not 1 <= item_bytes <= WORD_BYTES or len(payload) % item_bytes:
            return None
        return Frame(sequence, code, item_bytes, length, argument, payload)


SERIAL = Framing(SERIAL_SEQUENCE_BYTES)
DATAGRAM = Framing(DATAGRAM_SEQUENCE_BYTES)


def with_slip(frame: bytes) -> bytes:
    for plain, escaped in ESCAPES:
        frame = frame.replace(plain, escaped)
    return END + frame + END


def without_slip(body: bytes) -> bytes:
    """The frame, from the bytes between two end bytes."""
    for plain, escaped in reversed(ESCAPES):
        body = body.replace(escaped, plain)
    return body
