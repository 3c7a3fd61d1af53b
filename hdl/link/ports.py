"""The ports between the parts of a link, which are the same for every transport.

A request passes from a receiver, through the queue and a block that judges whose turn it is, to the
server. The server's reply goes to a sender.
"""

from enum import IntEnum
from typing import Any, NamedTuple

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trispike.model.plan.protocol import OFFSET_BITS, OPERATION_BYTES, Code
from trispike.model.plan.registers import WORD_BITS

WORD_BYTES = WORD_BITS // 8
OPERATION: Any = data.StructLayout({name: 8 * size for name, size in OPERATION_BYTES.items()})
ITEM_SIZE_BITS = WORD_BYTES.bit_length()


class Verdict(IntEnum):
    """What the server is to do with a request."""

    DROP = 0
    SERVE = 1
    REPEAT = 2
    """Send again the reply that is kept for its sequence number."""


class LinkShape(NamedTuple):
    """The sizes in which one transport's link differs from another's."""

    slots: int
    """Requests that may be in flight; a power of two."""
    most_items: int
    """The most items in one request."""
    most_reply_items: int
    sequence_bits: int
    item_sizes: tuple[int, ...]
    """The sizes in bytes that an item may have."""
    bare_codes: tuple[Code, ...]
    """Requests that need no items and no argument."""
    peer_bits: int = 0
    """The width of the address that a request came from."""

    @property
    def is_lean(self) -> bool:
        """For a small, slow chip: no register that only shortens a path."""
        return self.slots == 1

    @property
    def position_bits(self) -> int:
        """The width of a word's place in a slot, which also takes the argument and the CRC."""
        return self.most_items.bit_length()

    @property
    def reply_position_bits(self) -> int:
        return (self.most_reply_items - 1).bit_length()

    @property
    def arrivals(self) -> wiring.Signature:
        """The port from a receiver to the queue. A frame counts only if `listen` stays high."""
        return wiring.Signature(
            {
                "listen": In(1),
                "peer": Out(self.peer_bits),
                "sequence": Out(self.sequence_bits),
                "operation": Out(OPERATION),
                # The number of the arriving word. The argument is word 0; the top bit is overflow.
                "position": Out(self.position_bits + 1),
                "word": Out(WORD_BITS),
                "written_bytes": Out(WORD_BYTES),
                # The frame has passed its CRC. In the cycle before, `position` was its length.
                "received": Out(1),
            }
        )

    @property
    def request(self) -> Any:
        """The layout of a request's checked header. A malformed one has the code REFUSED."""
        return data.StructLayout(
            {
                "sequence": self.sequence_bits,
                "code": max(Code.NOT_GREETED, *self.bare_codes).bit_length(),
                "item_bytes": ITEM_SIZE_BITS,
                "count": self.position_bits,
                "peer": self.peer_bits,
            }
        )

    @property
    def turns(self) -> dict[str, Any]:
        """The ports of a block that says whose turn it is. `ready` follows `valid` as a pulse."""
        requests = stream.Signature(self.request)
        return {"requests": In(requests), "judged": Out(requests), "verdict": Out(2)}

    @property
    def departures(self) -> wiring.Signature:
        """The port from the server to a sender. The reply holds still until `busy` falls."""
        return wiring.Signature(
            {
                "send": Out(1),
                "busy": In(1),
                "sequence": Out(self.sequence_bits),
                "code": Out(Code.NOT_GREETED.bit_length()),
                "item_bytes": Out(ITEM_SIZE_BITS),
                "count": Out(self.most_reply_items.bit_length()),
                "argument": Out(OFFSET_BITS + self.slots.bit_length()),
                "position": In(self.most_reply_items.bit_length()),
                # `item` follows `position` by two cycles with `fetch` high; if lean, by one.
                "fetch": In(1),
                "item": Out(WORD_BITS),
            }
        )
