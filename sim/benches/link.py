"""The host link against the protocol's page."""

from collections.abc import Iterator

import numpy as np

from trispike.hdl.link.serial_link import serial_shape
from trispike.host.driver import Driver
from trispike.host.frames import END, SERIAL, Frame, payload_of, with_slip, without_slip
from trispike.host.link import Transport
from trispike.model.plan.memory_map import MAGIC, ZONE_SHIFT, Zone
from trispike.model.plan.protocol import OFFSET_BITS, Code, Token
from trispike.sim.benches.rig import Rig, expect, run_both
from trispike.sim.faulty_link import FaultyLink
from trispike.sim.virtual_board import RESET

FAULT_CHANCE = 0.03
AWKWARD = b"\xdb\xc0\xdb" * 4  # SLIP has to escape every one of these bytes
UNUSED_ADDRESS = 15 << ZONE_SHIFT


def pack(frame: Frame) -> bytes:
    return with_slip(SERIAL.pack(*frame))


def _ones(count: int, item_bytes: int = 4) -> bytes:
    return payload_of(np.ones(count, np.uint32), item_bytes)


def _exchange(board: Transport, *requests: Frame | bytes) -> list[list[int]]:
    """Sends frames or raw bytes. Returns each reply as its header's fields and then its items."""
    board.write(b"".join(pack(each) if isinstance(each, Frame) else each for each in requests))
    bodies = filter(None, b"".join(iter(board.read, b"")).split(END))
    replies = [SERIAL.unpack(without_slip(body)) for body in bodies]
    expect("damaged replies", replies.count(None), 0)
    return [[*reply[:-1], *reply.items.tolist()] for reply in replies if reply]


def resets(rig: Rig) -> None:
    """Within a frame or a sample, a reset leaves a board that only asks to be greeted."""
    samples = rig.samples(8)
    for number, sample in enumerate(samples):
        core, _ = rig.loaded()
        unfinished = rig.tokens(sample)[:-1]
        core.link.request(Code.STREAM, items=unfinished[: rig.target.buffer_items // 2])
        rig.board.write(pack(Frame(9, Code.WRITE, 3, 4, 0, AWKWARD))[: 3 + 3 * number])
        rig.board.write(RESET)
        reply = _exchange(rig.board, pack(Frame(number, Code.READ, 4, 1, 0))[1:])
        expect("a request before HELLO", reply, [[number, Code.NOT_GREETED, 4, 0, 0]])
    run_both(*rig.loaded(), samples)


def turns_and_refusals(rig: Rig) -> None:
    """Requests in turn are served, repeats repeated, malformed ones refused, others dropped."""
    slots, buffer_items = rig.target.slots, rig.target.buffer_items
    most = serial_shape(buffer_items, slots).most_items
    number = int(np.random.default_rng(rig.seed).integers(240, 256))  # so that it wraps

    def check(what: str, request: Frame | bytes, *wanted: list[int]) -> None:
        expect(what, _exchange(rig.board, request), list(wanted))

    def read(ahead: int) -> Frame:
        return Frame((number + ahead) % 256, Code.READ, 4, 1, 0)

    def magic(ahead: int) -> list[int]:
        return [(number + ahead) % 256, Code.READ, 4, 1, 0, MAGIC]

    greeting = [number, Code.HELLO, 4, 0, (slots << OFFSET_BITS) | most]
    check("HELLO", Frame(number, Code.HELLO, 4, 0, 0), greeting)
    for _ in range(3):
        turns = range(1, slots + 1)
        replies = _exchange(rig.board, *map(read, turns))
        expect("requests in flight", replies, [magic(ahead) for ahead in turns])
        number += slots
    for back in range(slots):
        check("a repeat", read(-back)._replace(argument=1), magic(-back))
    too_early = [1 + (1 << bit) for bit in range(8)]
    too_late = [-(4 << bit) for bit in range(6)]
    for ahead in (-slots, 2, *too_early, *too_late):
        check("a request out of turn", read(ahead))
    whole = pack(read(1))
    for place in range(1, len(whole) - 1):
        flipped = whole[place] ^ (1 << (place % 8))
        check("a corrupt frame", whole[:place] + bytes([flipped]) + whole[place + 1 :])
        check("a frame cut short", whole[:place] + END)
    many = _ones(buffer_items + 1)
    check("too long a frame", Frame(read(1).sequence, Code.WRITE, 4, 1, UNUSED_ADDRESS, many))
    longest = pack(Frame(read(1).sequence, Code.WRITE, 1, most, UNUSED_ADDRESS, _ones(most, 1)))
    check("a whole frame with more behind it", longest[:-1] + b"more" + END)
    for code, item_bytes, count, payload in _malformed_requests(most):
        number = (number + 1) % 256
        request = Frame(number, code, item_bytes, count, 0, payload)
        check("a malformed request", request, [number, Code.REFUSED, item_bytes & 7, 0, 0])
    begin = Token.BEGIN.of().to_bytes(4, "little")
    first, second, third = (read(ahead).sequence for ahead in (1, 2, 3))
    none_taken = [first, Code.STREAM, 4, 0, 0]
    check("tokens out of place", Frame(first, Code.STREAM, 4, 1, 256, begin), none_taken)
    one_taken = [second, Code.STREAM, 4, 0, 1]
    check("a BEGIN", Frame(second, Code.STREAM, 4, 1, 0, begin), one_taken)
    check("a READ within a sample", read(3), [third, Code.REFUSED, 4, 0, 0])


def _malformed_requests(most_items: int) -> Iterator[tuple[int, int, int, bytes]]:
    """The code, the item size, the count and the payload of each."""
    reads_with_a_stray_bit = [Code.READ | (1 << bit) for bit in range(3, 8)]
    for code in (0, Code.REFUSED, Code.NOT_GREETED, Code.KNOCK, *reads_with_a_stray_bit):
        yield code, 4, 0, b""
    for count in (most_items + 1, *(1 << bit for bit in range(10, 16))):
        yield Code.READ, 4, count, b""
    for bit in range(3, 8):
        yield Code.READ, 4 | (1 << bit), 1, b""
    for carried in (*range(1, 18), 62, 127, 200):
        yield Code.WRITE, 4, carried + 2, _ones(carried)  # the CRC is stored as one more item
    yield Code.STREAM, 2, 1, _ones(1, 2)


def faulty_link(rig: Rig) -> None:
    _, model = rig.loaded()
    core = Driver(FaultyLink(rig.board, FAULT_CHANCE, rig.seed), model.plan, model.state)
    for sample in rig.samples(20):
        run_both(core, model, [sample])


def new_host(rig: Rig) -> None:
    """A new host may take over within a frame, and at any point of a sample."""
    for sample in rig.samples(6):
        core, _ = rig.loaded()
        tokens = rig.tokens(sample)[: rig.target.buffer_items // 2]
        core.link.request(Code.STREAM, items=tokens[: max(2, len(tokens) * 2 // 3)])
        rig.board.write(pack(Frame(9, Code.WRITE, 4, 0, Zone.WEIGHTS.base))[:7])
        run_both(*rig.loaded(), [sample])


def long_stream(rig: Rig) -> None:
    """Frames at their longest, until the count of tokens wraps."""
    core, model = rig.loaded()
    (sample,) = rig.samples(1)
    count = (1 << OFFSET_BITS) // (8 if rig.target.compact else 1)
    core.stream(np.append(np.full(count, Token.NUMBER.of(), np.uint32), rig.tokens(sample)), owed=1)
    model.present(sample)
    run_both(core, model, [sample])
