"""Runs a network on a core, virtual or real, as the golden model would."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trispike.host.frames import WORD_BYTES, items_of, payload_of
from trispike.host.link import Link, SerialLink, Transport
from trispike.host.tokens import Tokens, responses_of, tokens_of_all
from trispike.model.network.batches import Responses, checked_batches
from trispike.model.network.samples import Sample
from trispike.model.network.state import LayerState, State, loaded_items
from trispike.model.network.synapse import weights_of
from trispike.model.plan.memory_map import (
    BUILD_FACTS,
    COUNTERS,
    LEARNT,
    MAGIC,
    Block,
    Memory,
    Zone,
    identity,
    memory_map,
    name_in_map,
)
from trispike.model.plan.protocol import OFFSET_BITS, REPLY_WITHIN_CYCLES, VALUE_BITS, Code, Token
from trispike.model.plan.registers import WORD_BITS, Plan
from trispike.support.errors import InputError, RunError

LEAST_STREAM_TOKENS = 32  # in a request, unless no more are left
# The share of a reply that its results should fill. A full reply makes the board ignore the tokens
# of the requests that are in flight behind it.
REPLY_FILL = 0.7
OFFSETS = 1 << OFFSET_BITS  # a STREAM's count of tokens wraps here
KIND_OF_TOP_BYTE = bytes(byte >> (VALUE_BITS % 8) for byte in range(256))
SEQUENTIAL_CYCLES = 400  # the most that the sequential engine takes for a cycle of the core's
QUEUED_STEPS = 8  # more steps of raw events than the core can have waiting
# Generous allowances for filling a layer's pipelines, in `longest_silence_cycles`.
SPARE_CYCLES_A_NEURON = 64
SPARE_CYCLES_A_STEP = 256
PASSES_A_STEP = 3  # over a layer's synapses


class Access(NamedTuple):
    """A READ or a WRITE, as the arguments of `Link.submit`."""

    code: Code
    address: int
    length: int
    payload: bytes
    item_bytes: int


class Driver:
    """Greets the core, refuses one that was built for another structure, and loads the network.

    Without a `state` it loads nothing, and the memories stay as they were.
    """

    def __init__(self, way: Link | Transport, plan: Plan, state: State | None) -> None:
        self.link = way if isinstance(way, Link) else SerialLink(way)
        self.plan = plan
        self._memories = memory_map(plan.structure)
        self._limits = self.link.greet()
        self.tokens_sent = 0  # since HELLO
        self._request_items = self._limits.most_items  # the size of STREAM that suited last
        facts = self._check_identity()
        self.lanes, self.clock_hz = facts["lanes"], facts["clock_hz"]
        self.is_sequential = bool(facts["is_sequential"])
        self.most_steps = facts["most_steps"]
        self._has_counters = bool(facts["has_counters"])
        self._check_steps(plan.shared.steps if plan.structure.has_encoder else 0, "encoder.steps")
        if state is not None:
            self.load(state)

    def load(self, state: State) -> None:
        """Writes the state, and the plan's registers and tables."""
        for name, items in loaded_items(self.plan, state).items():
            self.write(name, items)

    def write_state(self, state: State) -> None:
        for name, items in loaded_items(self.plan, state).items():
            if self._memories[name].field in LEARNT:
                self.write(name, items)

    def read_state(self) -> State:
        layers: list[dict[str, Any]] = [{} for _ in self.plan.layers]
        for memory in self._memories.values():
            if memory.layer is not None and memory.field == "weights":
                state_bits = self.plan.structure.layers[memory.layer].synapse.state_bits
                states = self._read(memory) & ((1 << state_bits) - 1)
                layers[memory.layer]["weights"] = states.astype(np.uint16)
            elif memory.layer is not None and memory.field == "adaptation":
                layers[memory.layer]["adaptation"] = self._read(memory)[0]
        return State.of([LayerState(**learnt) for learnt in layers])

    def read_weights(self, layer: int) -> NDArray[np.int64]:
        """[source, neuron]: what the core's lanes add up, as `cells.read_weights` gives it."""
        shape = self.plan.structure.layers[layer]
        words = self.read(name_in_map(shape, "weights"))
        synapse = shape.synapse
        if not synapse.spare_bits:
            return weights_of(synapse, words)
        twos_complement = words.astype(np.int64) >> synapse.state_bits
        sign_bit = 1 << (synapse.read_bits - 1)
        return (twos_complement ^ sign_bit) - sign_bit

    def present_all(self, samples: Sequence[Sample]) -> Responses:
        structure = self.plan.structure
        batches = checked_batches(samples, structure)
        if self.is_sequential and any(batch.continues or len(batch.asks) for batch in batches):
            raise InputError("the sequential engine cannot run as a stream; use the ulx3s-85f")
        steps = max((batch.longest_events for batch in batches), default=0)
        self._check_steps(steps, "a sample")
        if self.most_steps and any(batch.continues or batch.has_forced for batch in batches):
            raise InputError(
                f"{self.link.transport.name} takes no streams and no forced spikes; "
                "build it with hardware.most_steps = 0"
            )
        results = self.stream(tokens_of_all(batches, structure), len(samples), steps)
        return responses_of(results, samples, structure.classes)

    def read_counters(self) -> dict[str, int]:
        if not self._has_counters:
            return {}
        names = [*identity(self.plan.structure), *BUILD_FACTS, *COUNTERS]
        return {name: value for name, value in self._read_facts(names).items() if name in COUNTERS}

    def stream(self, tokens: Tokens, owed: int, steps: int = 0) -> Tokens:
        """Sends the tokens, and returns all the results up to the last of `owed` classes.

        The board takes a request's tokens only as far as its reply has room for the results. Once
        it has fallen behind, it ignores the tokens of the other requests in flight. Those are
        collected, and sending then goes on from the first token that was not taken.

        `steps` is the length of the longest sample of events.
        """
        # The loop runs for every few samples, so it keeps to bytes and to local names.
        link, pending = self.link, self.link.pending
        slots, most_items = self._limits.slots, self._limits.most_items
        stream_code = Code.STREAM
        class_kind = int(Token.CLASS)
        aimed_bytes = int(REPLY_FILL * WORD_BYTES * self._limits.most_reply_items)
        silence_cycles = longest_silence_cycles(self.plan, self.is_sequential, steps)
        patience_cycles = REPLY_WITHIN_CYCLES + silence_cycles

        data = tokens.astype("<u4").tobytes()
        total = len(tokens)
        first_offset = self.tokens_sent
        request_items = self._request_items
        request_ends: deque[int] = deque()  # where each request in flight ends among the tokens
        results: list[bytes] = []
        sent = taken = replied_bytes = silent_replies = 0
        fell_behind = False
        while owed > 0 or pending:
            if not pending:
                sent = taken
                fell_behind = False
            # Once all are sent, one request without tokens at a time asks for what is still owed.
            while not fell_behind and len(pending) < slots and (sent < total or not pending):
                end = min(sent + request_items, total)
                part = data[WORD_BYTES * sent : WORD_BYTES * end]
                link.submit(stream_code, (first_offset + sent) % OFFSETS, end - sent, part)
                request_ends.append(end)
                sent = end

            reply = link.collect()
            payload = reply.payload
            results.append(payload)
            replied_bytes += len(payload)
            top_bytes = payload[WORD_BYTES - 1 :: WORD_BYTES]
            owed -= top_bytes.translate(KIND_OF_TOP_BYTE).count(class_kind)
            newly_taken = (reply.argument - first_offset - taken) % OFFSETS
            taken += newly_taken
            if taken > sent:
                raise RunError(f"{link.transport.name} counts more tokens than it was sent")
            is_short = taken < request_ends.popleft()

            if newly_taken or payload:
                silent_replies = 0
            elif not fell_behind:  # those behind a short request are answered at once
                silent_replies += 1
                if silent_replies * REPLY_WITHIN_CYCLES > patience_cycles:
                    raise RunError(f"{link.transport.name} stopped within a sample")

            if not fell_behind:
                fell_behind = is_short
                # Smaller requests waste less of the wire when they are not taken whole.
                request_items = newly_taken if is_short else request_items + request_items // 4
                if slots > 1 and request_items * replied_bytes > taken * aimed_bytes:
                    request_items = taken * aimed_bytes // replied_bytes
                request_items = min(max(request_items, LEAST_STREAM_TOKENS), most_items)
        self.tokens_sent = first_offset + taken
        self._request_items = request_items
        return items_of(b"".join(results))

    def write(self, name: str, items: NDArray[np.uint32]) -> None:
        """Fills the memory of this name in the map."""
        memory = self._memories[name]
        count = items.size
        most = self._limits.most_items
        item_bytes = self._item_bytes(memory)
        data = payload_of(items.ravel(), item_bytes)

        def access(at: int) -> Access:
            part = data[item_bytes * at : item_bytes * (at + most)]
            return Access(Code.WRITE, _address(memory, at), min(most, count - at), part, item_bytes)

        self._exchange(map(access, range(0, count, most)))

    def read(self, name: str) -> NDArray[np.uint32]:
        """The memory of this name in the map, as [row, column]."""
        return self._read(self._memories[name])

    def _check_steps(self, steps: int, what: str) -> None:
        if 0 < self.most_steps < steps:
            raise InputError(
                f"{self.link.transport.name} takes at most {self.most_steps} steps, and {what} has "
                f"{steps}; build it with a higher hardware.most_steps, or with 0"
            )

    def _check_identity(self) -> dict[str, int]:
        """Refuses a core of another structure. Returns all that the core says of itself."""
        name = self.link.transport.name
        wanted = identity(self.plan.structure)
        if self._read_facts(["magic"])["magic"] != MAGIC:
            raise InputError(f"the bitstream on {name} is from another Trispike; build it again")
        found = self._read_facts([*wanted, *BUILD_FACTS])
        differences = [
            f"{key} is {found[key]} there and {value} here"
            for key, value in wanted.items()
            if found[key] != value
        ]
        if differences:
            # The last is the checksum's, which says nothing more once a key has been named.
            cause = "; ".join(differences[:-1]) or "its layers are of another structure"
            raise InputError(f"the network does not fit {name}: {cause}")
        return found

    def _read_facts(self, names: list[str]) -> dict[str, int]:
        facts = Memory("identity", Zone.IDENTITY.base, Block(1, len(names), WORD_BITS, ""))
        return dict(zip(names, self._read(facts)[0].tolist(), strict=True))

    def _read(self, memory: Memory) -> NDArray[np.uint32]:
        rows, columns = memory.block.rows, memory.block.columns
        count = rows * columns
        most = self._limits.most_reply_items
        item_bytes = self._item_bytes(memory)
        data = self._exchange(
            Access(Code.READ, _address(memory, at), min(most, count - at), b"", item_bytes)
            for at in range(0, count, most)
        )
        items = items_of(data, item_bytes)
        if len(items) != count:
            name = self.link.transport.name
            raise RunError(f"{name} gave {len(items)} of {count} items of {memory.name}")
        return items.reshape(rows, columns)

    def _exchange(self, accesses: Iterable[Access]) -> bytes:
        """Sends the accesses, as many at once as the board allows, and joins what comes back."""
        link = self.link
        replies = []
        for access in accesses:
            if len(link.pending) == self._limits.slots:
                replies.append(link.collect().payload)
            link.submit(*access)
        while link.pending:
            replies.append(link.collect().payload)
        return b"".join(replies)

    def _item_bytes(self, memory: Memory) -> int:
        return max(-(-memory.block.bits // 8), self._limits.least_item_bytes)


def longest_silence_cycles(plan: Plan, is_sequential: bool, event_steps: int = 0) -> int:
    """A loose bound on how long the core may work without taking a token or giving one."""
    structure, per_step = plan.structure, 0
    # A clocked network runs through every step that its input skips.
    steps = max(plan.shared.steps, QUEUED_STEPS, event_steps if structure.is_clocked else 0)
    steps += structure.kept_steps  # of a second pass
    for layer in structure.layers:
        connection = layer.connection
        sources = max(connection.sources, connection.most_spikes(layer.neuron.most_spikes))
        per_neuron = PASSES_A_STEP * (sources + SPARE_CYCLES_A_NEURON)
        per_step += per_neuron * layer.neurons + connection.grid.size + SPARE_CYCLES_A_STEP
    return steps * per_step * (SEQUENTIAL_CYCLES if is_sequential else 1)


def _address(memory: Memory, item: int) -> int:
    return memory.address_of(*divmod(item, memory.block.columns))
