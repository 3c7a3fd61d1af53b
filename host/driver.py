"""Runs a network on a core, virtual or real, as the golden model would."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trispike.host.frames import NO_ITEMS, Frame
from trispike.host.link import Link, Transport
from trispike.host.tokens import count_classes, responses_of, tokens_of
from trispike.model.network.golden import Setup, State, loaded_items
from trispike.model.network.samples import Response, Sample
from trispike.model.plan.protocol import OFFSET_BITS, REPLY_WITHIN_CYCLES, Code
from trispike.model.plan.registers import (
    BUILD_FACTS,
    COUNTERS,
    MAGIC,
    REGISTERS,
    WORD_BITS,
    Block,
    Window,
    blocks,
    identity,
)
from trispike.support.errors import InputError, RunError

MIN_ITEMS = 32
SEQUENTIAL_CYCLES = 400  # for what the parallel core does in one, at most


class Driver:
    """Greets the core, refuses one that was built for another structure, and loads the network."""

    def __init__(self, transport: Transport, setup: Setup, state: State) -> None:
        self.link, self.setup = Link(transport), setup
        self._blocks = blocks(setup.structure) | {Window.REGISTERS: REGISTERS}
        greeting = self.link.request(Code.HELLO).argument
        self.slots, self._max_items = divmod(greeting, 1 << OFFSET_BITS)
        self.tokens_sent = 0
        self.lanes, self.clock_hz = self._check_identity()
        for window, items in loaded_items(setup, state).items():
            self.write(window, items)

    def write_state(self, state: State) -> None:
        for window, items in loaded_items(self.setup, state).items():
            if window.name.lower() in State._fields:
                self.write(window, items)

    def present_all(self, samples: Sequence[Sample]) -> list[Response]:
        for sample in samples:
            sample.check(self.setup.structure)
        tokens = np.concatenate([np.empty(0, np.uint32), *map(tokens_of, samples)])
        return responses_of(self.stream(tokens, len(samples)))

    def read_counters(self) -> dict[str, int]:
        if self.slots == 1:
            return {}  # the sequential engine has none
        first = len(identity(self.setup.structure)) + len(BUILD_FACTS)
        values = self._read(Window.IDENTITY, Block(1, first + len(COUNTERS), WORD_BITS, ""))
        return dict(zip(COUNTERS, values[0, first:].tolist(), strict=True))

    def stream(self, tokens: NDArray[np.uint32], owed: int) -> NDArray[np.uint32]:
        """The board takes a request's tokens only as far as its reply has room for the results."""
        link, results, start = self.link, [NO_ITEMS], self.tokens_sent
        ends: deque[int] = deque()
        sent = taken = silent_replies = 0
        size, fell_behind = self._max_items, False
        patience_cycles = REPLY_WITHIN_CYCLES + longest_sample_cycles(self.setup, self.slots == 1)
        while owed > 0 or link.pending:
            if not link.pending:
                sent, fell_behind = taken, False
            while not fell_behind and len(link.pending) < self.slots:
                if link.pending and sent == len(tokens):
                    break
                part = tokens[sent : sent + size]
                link.submit(Code.STREAM, (start + sent) % (1 << OFFSET_BITS), part)
                sent += len(part)
                ends.append(sent)
            reply = link.collect()
            newly_taken = (reply.argument - start - taken) % (1 << OFFSET_BITS)
            taken += newly_taken
            is_short = taken < ends.popleft()
            if newly_taken or reply.length:
                silent_replies = 0
            elif not fell_behind:  # those behind a short request are answered at once
                silent_replies += 1
            if not fell_behind:
                # Smaller requests waste less of the wire when they are not taken whole.
                size = max(newly_taken, MIN_ITEMS) if is_short else size + size // 4
                size, fell_behind = min(size, self._max_items), is_short
            results.append(reply.items)
            owed -= count_classes(reply.items)
            if silent_replies * REPLY_WITHIN_CYCLES > patience_cycles:
                raise RunError(f"{link.transport.name} stopped within a sample")
        self.tokens_sent += taken
        return np.concatenate(results)

    def read_state(self) -> State:
        def read(window: Window) -> NDArray[np.uint32]:
            return self._read(window, self._blocks[window])

        structure, readout = self.setup.structure, read(Window.READOUT).astype(np.uint16)
        if not structure.neurons:
            return State(np.empty((structure.inputs, 0), np.uint16), NO_ITEMS, readout)
        return State(read(Window.WEIGHTS).astype(np.uint16), read(Window.ADAPTATION)[0], readout)

    def _check_identity(self) -> tuple[int, int]:
        name, wanted = self.link.transport.name, identity(self.setup.structure)
        if self._read(Window.IDENTITY, Block(1, 1, WORD_BITS, ""))[0, 0] != MAGIC:
            raise InputError(f"the bitstream on {name} is from another Trispike; build it again")
        block = Block(1, len(wanted) + len(BUILD_FACTS), WORD_BITS, "")
        found = dict(
            zip(
                (*wanted, *BUILD_FACTS), self._read(Window.IDENTITY, block)[0].tolist(), strict=True
            )
        )
        differences = [
            f"{key} is {found[key]} there and {value} here"
            for key, value in wanted.items()
            if found[key] != value
        ]
        if differences:
            raise InputError(f"the network does not fit {name}: {'; '.join(differences)}")
        return found["lanes"], found["clock_hz"]

    def write(self, window: Window, items: NDArray[np.uint32]) -> None:
        block, items, size = self._blocks[window], items.ravel(), self._max_items
        self._exchange(
            (Code.WRITE, _address(window, block, at), items[at : at + size], _item_bytes(block))
            for at in range(0, len(items), size)
        )

    def _read(self, window: Window, block: Block) -> NDArray[np.uint32]:
        count, size, width = block.rows * block.columns, self._max_items, _item_bytes(block)
        replies = self._exchange(
            (Code.READ, _address(window, block, at), NO_ITEMS, width, min(size, count - at))
            for at in range(0, count, size)
        )
        items = np.concatenate([reply.items for reply in replies])
        if len(items) != count:
            name = self.link.transport.name
            raise RunError(f"{name} gave {len(items)} of {count} items of {window.name.lower()}")
        return items.reshape(block.rows, block.columns)

    def _exchange(self, requests: Iterable[tuple[Any, ...]]) -> list[Frame]:
        replies = []
        for request in requests:
            if len(self.link.pending) == self.slots:
                replies.append(self.link.collect())
            self.link.submit(*request)
        return replies + [self.link.collect() for _ in range(len(self.link.pending))]


def longest_sample_cycles(setup: Setup, is_sequential: bool) -> int:
    """A loose bound."""
    structure = setup.structure
    steps = max(setup.registers.steps, 8)  # of raw events, the core queues fewer
    synapses = structure.inputs * (structure.neurons or 2)
    per_step = 3 * synapses * (structure.conv.positions if structure.is_conv else 1) + 256
    work = 2 * structure.features * structure.classes + steps * per_step
    return work * (SEQUENTIAL_CYCLES if is_sequential else 1)


def _address(window: Window, block: Block, item: int) -> int:
    row, column = divmod(item, block.columns)
    return window.base | row << block.column_bits | column


def _item_bytes(block: Block) -> int:
    return -(-block.bits // 8)
