"""Runs a network on a core, virtual or real, as the golden model would."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trispike.host.link import Link, Transport
from trispike.host.tokens import count_classes, responses_of, tokens_of
from trispike.model.errors import InputError, RunError
from trispike.model.golden import Setup, State
from trispike.model.protocol import REPLY_WITHIN_CYCLES, Code
from trispike.model.registers import BUILD_FACTS, MAGIC, WORD_BITS, Block, Window, blocks, identity
from trispike.model.samples import Response, Sample


class Driver:
    """Greets the core, refuses one that was built for another structure, and loads the network."""

    def __init__(self, transport: Transport, setup: Setup, state: State) -> None:
        self.link, self.setup = Link(transport), setup
        self._blocks = blocks(setup.structure)
        self._max_items = self.link.request(Code.HELLO).argument
        self.lanes, self.clock_hz = self._check_identity()
        registers = Block(1, len(setup.registers), WORD_BITS, "")
        self._write(Window.REGISTERS, registers, setup.registers)
        self._load(setup.tables._asdict())
        self.write_state(state)

    def write_state(self, state: State) -> None:
        self._load(state._asdict())

    def present_all(self, samples: Sequence[Sample]) -> list[Response]:
        for sample in samples:
            sample.check(self.setup.structure)
        tokens = np.concatenate([np.empty(0, np.uint32), *map(tokens_of, samples)])
        results, owed, silent_replies = [tokens[:0]], len(samples), 0
        while owed > 0:
            reply = self.link.request(Code.STREAM, items=tokens[: self._max_items])
            tokens = tokens[reply.argument :]
            results.append(reply.items)
            owed -= count_classes(reply.items)
            silent_replies = 0 if reply.argument or reply.length else silent_replies + 1
            if silent_replies * REPLY_WITHIN_CYCLES > self._longest_silence_cycles():
                raise RunError(f"the core on {self.link.transport.name} stopped within a sample")
        return responses_of(np.concatenate(results))

    def read_state(self) -> State:
        def read(window: Window) -> NDArray[np.uint32]:
            return self._read(window, self._blocks[window])

        return State(
            read(Window.WEIGHTS).astype(np.uint16),
            read(Window.ADAPTATION)[0],
            read(Window.READOUT).astype(np.uint16),
        )

    def _load(self, contents: dict[str, ArrayLike]) -> None:
        for window, block in self._blocks.items():
            if window.name.lower() in contents:
                self._write(window, block, contents[window.name.lower()])

    def _longest_silence_cycles(self) -> int:
        """A loose bound on the work between two results."""
        inputs, neurons, classes, *_ = self.setup.structure
        steps = max(self.setup.registers.steps, 8)  # of raw events, the core queues fewer
        return REPLY_WITHIN_CYCLES + 2 * neurons * classes + steps * (2 * inputs * neurons + 256)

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

    def _write(self, window: Window, block: Block, values: ArrayLike) -> None:
        items = (np.asarray(values, np.int64).ravel() & (1 << block.bits) - 1).astype(np.uint32)
        for start in range(0, len(items), self._max_items):
            part = items[start : start + self._max_items]
            self.link.request(Code.WRITE, _address(window, block, start), part, _item_bytes(block))

    def _read(self, window: Window, block: Block) -> NDArray[np.uint32]:
        size, parts = block.rows * block.columns, []
        for start in range(0, size, self._max_items):
            asked, address = min(self._max_items, size - start), _address(window, block, start)
            reply = self.link.request(
                Code.READ, address, item_bytes=_item_bytes(block), asked=asked
            )
            if len(reply.items) != asked:
                raise RunError(
                    f"{self.link.transport.name} gave {len(reply.items)} of {asked} items "
                    f"of {window.name.lower()}"
                )
            parts.append(reply.items)
        return np.concatenate(parts).reshape(block.rows, block.columns)


def _address(window: Window, block: Block, item: int) -> int:
    row, column = divmod(item, block.columns)
    return window.base | row << block.column_bits | column


def _item_bytes(block: Block) -> int:
    return -(-block.bits // 8)
