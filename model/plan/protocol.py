"""The tokens that the core takes and gives, and the frames that carry them. Defined once."""

from enum import IntEnum, IntFlag

VALUE_BITS = 28  # of a 32-bit token, below its kind
LABEL_SHIFT = 8  # in BEGIN, above the flags
FAULT_SHIFT = 8  # in CLASS, above the class
# In CLASS, in place of a class: a flag above the faults, and a low byte that is not 0 either.
NO_CLASS = 0x100FF
IMAGE_FLAG = 4  # in BEGIN, above the two `Learn` flags
QUIET_FLAG = 8  # in BEGIN: report no spikes
SCORES_FLAG = 16  # in BEGIN: report the scores before each class
CONTINUE_FLAG = 32  # in BEGIN: no reset, so that this sample goes on where the last one ended
SLOWING_SHIFT = 16  # in BEGIN, above the label: how often the rates are halved
LABELLED_FLAG = 1 << 19  # in BEGIN: the labels come with the ASKs, each plus 1; or 0 for none
LAYER_SHIFT = 24  # in BEGIN, above the label: the one layer that may learn, plus 1; or 0 for all
GAP_BITS = 6  # in each half of a PAIR, above the grey level: the dark pixels before this one
MAX_CYCLES = (1 << VALUE_BITS) - 1  # the count stops here


class Token(IntEnum):
    NUMBER = 0
    BEGIN = 1
    PIXEL = 2
    READING = 2  # no network takes both
    STEP = 3
    INPUT = 4
    FORCE = 5
    END = 6
    SPIKE = 7
    CYCLES = 8
    CLASS = 9
    PAIR = 10
    ASK = 11
    ANSWER = 12
    SCORE = 13
    SCORE_TOP = 14

    def of(self, value: int = 0) -> int:
        return (self.value << VALUE_BITS) | value


class Fault(IntFlag):
    """Why the core dropped a token or cannot score. It reports these with the next class."""

    MISPLACED = 1
    OUT_OF_RANGE = 2
    OUT_OF_ORDER = 4
    TOO_MANY_SPIKES = 8
    SATURATED = 16
    """A potential, a current or a score stopped at the end of its range. No token is lost."""


class Probe(IntEnum):
    """What the probe port shows."""

    SPIKE = 0
    WEIGHTS = 1
    ADAPTATION = 2
    READOUT = 3
    POTENTIALS = 4


class Code(IntEnum):
    """A request's operation. A reply repeats it, or is REFUSED, NOT_GREETED or BUSY."""

    HELLO = 1
    WRITE = 2
    READ = 3
    STREAM = 4
    REFUSED = 5
    NOT_GREETED = 6
    # Only over Ethernet, where several hosts can reach a board.
    KNOCK = 7
    BYE = 8
    BUSY = 9


# A frame is a sequence number, these fields, an argument, the items and a CRC.
OPERATION_BYTES = {"code": 1, "item_bytes": 1, "count": 2}
ARGUMENT_BYTES = CRC_BYTES = 4
SERIAL_SEQUENCE_BYTES = 1
DATAGRAM_SEQUENCE_BYTES = 4  # so that no datagram can be late enough to meet its number again
OFFSET_BITS = 16  # of a STREAM's place in the tokens since HELLO
REPLY_WITHIN_CYCLES = 1 << 20  # a STREAM is answered by then, so that time-outs can be short

# The serial link. The reply to HELLO gives a board's own limits, which may be lower.
BUFFER_ITEMS = 1024
MAX_SLOTS = 4  # requests in flight
BITS_PER_BYTE = 10  # on the wire, with start and stop

# SLIP, RFC 1055
FRAME_END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD

# Ethernet: a frame is one UDP datagram.
UDP_PORT = 21587
DATAGRAM_SLOTS = 8
DATAGRAM_ITEMS = 364  # with the headers they fill Ethernet's 1,500 bytes
DATAGRAM_REPLY_ITEMS = 256
HELLO_LEAP = 256  # from the last number to a new host's first: past all that can be in flight
HOLD_S = 2.0  # a host that has been silent for so long may lose the board to another
ETHERNET_BITS_PER_S = 1_000_000_000
