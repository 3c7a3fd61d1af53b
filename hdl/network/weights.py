"""A layer's weights, in memories that can be read in two ways.

The lanes read one source's weights for a whole row of kernels. The learners read the weights of
several sources for one kernel: that is a *peek*, and writing them back is a *poke*.

A *cluster* is as many memories as the layer has learners. Each word holds one *group* of packed
lanes. Source s of group g is in memory (g + s) % learners, so that a source's groups lie in
different memories, and so do neighbouring sources of one group. What is read is rotated, or
*turned*, back into order.

The lanes of one neuron unit work a cycle after those of the unit before, so that no wire crosses
the chip. A lane's *slot* is its place among those of its unit.
"""

from typing import Any, NamedTuple

from amaranth import Array, Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import divided, division_stages, fitted, rotated, times
from trispike.hdl.lib.memory import packed_memory, single_port_memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import ANSWER, Unit, drive, flow
from trispike.hdl.network.ports import access_port
from trispike.hdl.network.synapse import zero_state
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

STATE_LATENCY = 4  # from a row's address to the states of unit 0's lanes


def row_size(layer: LayerShape, lanes: Lanes) -> int:
    """How many addresses a row of lanes takes. Source s of row r is at r * this + s."""
    return lanes.lines(layer) * lanes.learners


def addresses(layer: LayerShape, lanes: Lanes) -> range:
    return range(lanes.rows(layer) * row_size(layer, lanes))


def place_layout(layer: LayerShape, lanes: Lanes) -> data.StructLayout:
    """Where the synapses of one peek are kept. A line is an address without its learner."""
    lines = data.ArrayLayout(range(lanes.rows(layer) * lanes.lines(layer)), lanes.learners)
    return data.StructLayout(
        {"lines": lines, "slot": range(lanes.per_unit), "unit": range(lanes.units)}
    )


def synapse_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """Synapses of one kernel, as the learners see them. A peek must not meet the reading of a row.

    Learner n has the source `lines[n]` * learners + n. With folded lanes, a poke goes to the
    synapse of the peek, which must last until then.
    """
    place = place_layout(layer, lanes).size
    lines = data.ArrayLayout(index_bits(lanes.lines(layer)), lanes.learners)
    states = data.ArrayLayout(layer.synapse.word_bits, lanes.learners)
    poke = {"valid": Out(lanes.learners), "place": Out(place), "states": Out(states)}
    return wiring.Signature(
        {
            "peek": Out(flow(lines=lines, kernel=index_bits(layer.kernels))),
            "states": In(states),  # `peek_latency` cycles later
            "place": In(place),  # likewise
            "poke": Out(wiring.Signature(poke)),
        }
    )


def peek_latency(layer: LayerShape, lanes: Lanes) -> int:
    dividing = division_stages(lanes.units, layer.kernels)
    dividing += division_stages(lanes.per_unit, lanes.groups(layer))
    return dividing + 1 + STATE_LATENCY + lanes.units


class _Write(NamedTuple):
    """The lists have an item for each memory of a cluster."""

    are_valid: list[Staged]
    addresses: list[Staged]
    states: list[Staged]
    slot: Staged
    unit: Staged


class Weights(Unit):
    """A layer's weights, for the lanes to read a row at a time, and the learners a kernel.

    row:       an address whose weights every lane reads
    states:    each lane's weight, `STATE_LATENCY` + its unit's number cycles later. If nothing was
               read, it is a state whose weight is 0
    synapses:  the learners' peeks and pokes
    access:    the host's reads and writes between samples; a read gives an `answer`
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        self.turn_bits = (lanes.learners - 1).bit_length()
        self.packed_bits = (lanes.packed - 1).bit_length()
        super().__init__(
            {
                "row": In(flow(address=addresses(layer, lanes))),
                "states": Out(layer.synapse.word_bits).array(lanes.accumulators),
                "synapses": In(synapse_port(layer, lanes)),
                "access": In(access_port(layer)),
                "answer": Out(ANSWER),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.locating = locating = Pipeline(self.lanes.is_folded)
        m.submodules.reads = reads = Pipeline(self.lanes.is_folded)
        m.submodules.writes = writes = Pipeline(self.lanes.is_folded)
        access, peek = self.access, self.synapses.peek
        place = self._located(locating)
        is_peek = locating.at(flag(peek.valid), place.stage)
        is_host_read = locating.at(flag(access.weights & ~access.write), place.stage)
        is_host_write = locating.at(flag(access.weights & access.write), place.stage)
        hosts_learner = locating.at(Staged(access.row[: self.turn_bits]), place.stage)
        given = locating.at(Staged(access.data[: self.layer.synapse.word_bits]), place.stage)

        peeked: Any = data.View(place_layout(self.layer, self.lanes), place.value)
        self._read(reads, is_peek | is_host_read, peeked)
        self._write = self._next_write(is_host_write, peeked, hosts_learner, given)
        states = [self._memories(m, reads, writes, unit) for unit in range(self.lanes.units)]

        slot, unit = Staged(peeked.slot), Staged(peeked.unit)
        found = self._found(reads, states, slot, unit)
        assert place.stage + found.stage == peek_latency(self.layer, self.lanes)
        lines_now = reads.at(Staged(Value.cast(peeked.lines)), found.stage)
        slot_now, unit_now = reads.at(slot, found.stage), reads.at(unit, found.stage)
        m.d.comb += drive(
            self.synapses, states=found.value, place=Cat(lines_now, slot_now, unit_now)
        )
        m.d.comb += drive(
            self.answer,
            valid=reads.at(flag(is_host_read), found.stage),
            data=self.synapses.states[reads.at(Staged(hosts_learner), found.stage)],
        )
        return m

    def _located(self, pipe: Pipeline) -> Staged:
        """The place, by `place_layout`, of a peek's synapses or else of the host's."""
        layer, lanes, peek, access = self.layer, self.lanes, self.synapses.peek, self.access
        kernel = Mux(peek.valid, peek.kernel, access.column[: len(peek.kernel)])
        lines = [
            Staged(Mux(peek.valid, line, access.row[self.turn_bits :][: len(line)]))
            for line in peek.lines
        ]
        group, unit = divided(pipe, Staged(kernel), lanes.units, layer.kernels)
        row, slot = divided(pipe, group, lanes.per_unit, lanes.groups(layer))
        line_shape = Shape.cast(range(lanes.rows(layer) * lanes.lines(layer)))

        def packed(row: Value, slot: Value, unit: Value, *lines: Value) -> Value:
            row_start = times(row, lanes.lines(layer))
            return Cat(
                *(fitted(row_start + line, line_shape) for line in lines),
                fitted(slot, Shape.cast(range(lanes.per_unit))),
                fitted(unit, Shape.cast(range(lanes.units))),
            )

        return pipe.step("place", packed, row, slot, unit, *lines)

    def _group_of(self, slot: Value) -> Value:
        """The number of a slot's group within its cluster."""
        return fitted(slot[self.packed_bits :], Shape(self.turn_bits))

    def _by_memory(self, by_learner: list[Value], slot: Value) -> list[Value]:
        """The learners' values in the memories' order: learner n has group g in memory g + n."""
        return rotated(by_learner, (-self._group_of(slot))[: self.turn_bits])

    def _addresses(self, place: Any) -> list[Value]:
        own = [Cat(Const(n, self.turn_bits), line) for n, line in enumerate(place.lines)]
        return self._by_memory(own, place.slot)

    def _read(self, pipe: Pipeline, is_peek: Value, peeked: Any) -> None:
        row = self.row
        self._is_read = flag(is_peek | row.valid)
        self._read_addresses = [
            pipe.step("address", Mux, Staged(row.valid), row.address, address)
            for address in self._addresses(peeked)
        ]
        # Turned by its group, a peek shows each learner's state in the group of that number.
        self._turn = Staged(
            Mux(is_peek, self._group_of(peeked.slot), row.address[: self.turn_bits])
        )

    def _next_write(
        self, is_hosts: Value, peeked: Any, hosts_learner: Value, given: Value
    ) -> _Write:
        """A learner's poke, or else the host's write, as each memory of a cluster gets it."""
        poke, learners = self.synapses.poke, range(self.lanes.learners)
        is_poked = poke.valid.any()
        place: Any = data.View(peeked.shape(), Mux(is_poked, poke.place, peeked))
        if self.lanes.is_folded:
            is_poked, place = self.synapses.peek.valid, peeked
        are_valid = [poke.valid[n] | (is_hosts & (hosts_learner == n)) for n in learners]
        states = [Mux(is_poked, state, given) for state in poke.states]
        return _Write(
            [flag(is_valid) for is_valid in self._by_memory(are_valid, place.slot)],
            [Staged(address) for address in self._addresses(place)],
            [Staged(state) for state in self._by_memory(states, place.slot)],
            Staged(place.slot),
            Staged(place.unit),
        )

    def _memories(self, m: Module, reads: Pipeline, writes: Pipeline, unit: int) -> list[Signal]:
        """Adds one unit's clusters. Returns the states that they read, perhaps with spare ones."""
        layer, lanes, write = self.layer, self.lanes, self._write
        bits, depth = layer.synapse.word_bits, len(addresses(layer, lanes))
        # Turning the writes takes a cycle of its own.
        stage = unit + 1 if self.turn_bits else unit
        are_ours = Signal(lanes.learners, name="are_ours")
        for number, is_valid in enumerate(write.are_valid):
            is_ours = writes.at(is_valid, stage) & (writes.at(write.unit, stage) == unit)
            m.d.sync += are_ours[number].eq(is_ours)
        slot = writes.at(write.slot, stage + 1)
        within_word = fitted(slot, Shape(self.packed_bits))

        make_memory = single_port_memory if lanes.is_folded else packed_memory
        states = []
        for first_slot in range(0, lanes.per_unit, lanes.clustered):
            words = []
            for number in range(lanes.learners):
                lane = (first_slot + number * lanes.packed) * lanes.units + unit
                store, fetch = make_memory(m, f"weights{lane}", bits, depth, lanes.packed)
                cluster = slot[self.packed_bits + self.turn_bits :]
                m.d.comb += [
                    store.en.eq(are_ours[number] & (cluster == first_slot // lanes.clustered)),
                    store.addr.eq(Cat(within_word, writes.at(write.addresses[number], stage + 1))),
                    store.data.eq(writes.at(write.states[number], stage + 1)),
                    fetch.addr.eq(reads.at(self._read_addresses[number], 1 + unit)),
                ]
                # The first of two registers can then lie beside the RAM, however far away that is.
                words.append(reads.step("fetched", Cat, Staged(fetch.data, 2 + unit)).value)
            turned = Cat(rotated(words, reads.at(self._turn, 3 + unit)[: self.turn_bits]))
            for place in range(lanes.clustered):
                lane = (first_slot + place) * lanes.units + unit
                state = Signal(bits, name=f"state{lane}", reset_less=True)
                is_read = reads.at(self._is_read, 3 + unit)
                fetched = turned.word_select(place, bits)
                m.d.sync += state.eq(Mux(is_read, fetched, zero_state(layer.synapse)))
                states.append(state)
        shown = self.states[unit :: lanes.units]
        m.d.comb += [port.eq(state) for port, state in zip(shown, states, strict=False)]
        return states

    def _found(
        self, pipe: Pipeline, by_unit: list[list[Signal]], slot: Staged, wanted_unit: Staged
    ) -> Staged:
        """Each learner's state, picked out on the way along the units."""
        lanes, found = self.lanes, Staged(Const(0))
        for unit, states in enumerate(by_unit):
            choices = [
                Cat(states[first + place : first + lanes.clustered : lanes.packed])
                for first in range(0, lanes.per_unit, lanes.clustered)
                for place in range(min(lanes.packed, lanes.per_unit - first))
            ]

            def picked(
                slot: Value, wanted: Value, earlier: Value, unit: int = unit, choices: Any = choices
            ) -> Value:
                choice = Cat(slot[: self.packed_bits], slot[self.packed_bits + self.turn_bits :])
                return Mux(wanted == unit, Array(choices)[choice], earlier)

            slot_now = pipe.delayed(slot, STATE_LATENCY + unit)
            found = pipe.step("found", picked, slot_now, wanted_unit, found)
        return found
