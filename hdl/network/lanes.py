"""A layer's weights and their sums. Each lane has a narrow memory and one accumulator.

The lanes of one neuron unit work a cycle after those of the unit before, so that no wire crosses
the chip. When a row ends, each sum moves to a second register. From there the sums shift out to the
unit, one a cycle, while the next row is already being added up.
"""

from typing import Any, NamedTuple

from amaranth import Array, Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import divided, division_stages, fitted, times
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import ANSWER, Unit, bundle, drive, flow
from trispike.hdl.network.ports import access_port
from trispike.hdl.network.synapse import weight_of, zero_state
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

DRIVE_LATENCY = 5  # from a commit to its first drive at unit 0


def drive_shape(layer: LayerShape) -> Shape:
    return Shape(index_bits(layer.drive_limit), layer.synapse.signed)


def work_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """`add` the weights at this address; `commit` the sums, that one included."""
    return bundle(add=1, commit=1, address=range(lanes.rows(layer) * layer.connection.sources))


def place_layout(layer: LayerShape, lanes: Lanes) -> data.StructLayout:
    """Where a synapse is kept."""
    return data.StructLayout(
        {
            "address": range(lanes.rows(layer) * layer.connection.sources),
            "slot": range(lanes.per_unit),
            "unit": range(lanes.units),
        }
    )


def synapse_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """One synapse at a time, as a learner sees it. A peek must not meet the lanes' work."""
    place, state_bits = place_layout(layer, lanes).size, layer.synapse.state_bits
    peek = flow(source=index_bits(layer.connection.sources), kernel=index_bits(layer.kernels))
    return wiring.Signature(
        {
            "peek": Out(peek),
            "state": In(state_bits),  # `peek_latency` cycles later
            "place": In(place),  # likewise
            "poke": Out(flow(place=place, state=state_bits)),
        }
    )


def peek_latency(layer: LayerShape, lanes: Lanes) -> int:
    dividing = division_stages(lanes.units, layer.kernels)
    dividing += division_stages(lanes.per_unit, lanes.groups(layer))
    return dividing + 5 + lanes.units


def _located(
    pipe: Pipeline, layer: LayerShape, lanes: Lanes, source: Staged, kernel: Staged
) -> Staged:
    group, unit = divided(pipe, kernel, lanes.units, layer.kernels)
    row, slot = divided(pipe, group, lanes.per_unit, lanes.groups(layer))
    layout = place_layout(layer, lanes)

    def packed(source: Value, row: Value, slot: Value, unit: Value) -> Value:
        values = (times(row, layer.connection.sources) + source, slot, unit)
        shapes = (Shape.cast(field.shape) for _, field in layout)
        return Cat(fitted(value, shape) for value, shape in zip(values, shapes, strict=True))

    return pipe.step("place", packed, source, row, slot, unit)


class _Request(NamedTuple):
    valid: Staged
    address: Staged
    slot: Staged
    unit: Staged


class Accumulators(Unit):
    """work:      from the sweeper
    drives:    each unit's next sum; unit u's come `DRIVE_LATENCY` + u cycles after the commit
    synapses:  for the learner
    access:    the host's, between samples, and its `answer`
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        super().__init__(
            {
                "work": In(work_port(layer, lanes)),
                "drives": Out(data.ArrayLayout(drive_shape(layer), lanes.units)),
                "synapses": In(synapse_port(layer, lanes)),
                "access": In(access_port(layer)),
                "answer": Out(ANSWER),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.locating = locating = Pipeline()
        m.submodules.reads = reads = Pipeline()
        m.submodules.writes = writes = Pipeline()
        layer, access, synapses, work = self.layer, self.access, self.synapses, self.work
        peek, poke, layout = synapses.peek, synapses.poke, place_layout(layer, self.lanes)

        # The host's accesses are located as the learner's are.
        source = Mux(peek.valid, peek.source, access.row[: len(peek.source)])
        kernel = Mux(peek.valid, peek.kernel, access.column[: len(peek.kernel)])
        place = _located(locating, layer, self.lanes, Staged(source), Staged(kernel))
        is_peek, is_host_read, is_host_write = (
            locating.at(flag(strobe), place.stage)
            for strobe in (
                peek.valid,
                access.weights & ~access.write,
                access.weights & access.write,
            )
        )
        given = locating.at(Staged(access.data[: len(poke.state)]), place.stage)
        peeked: Any = data.View(layout, place.value)
        poked: Any = data.View(layout, Mux(poke.valid, poke.place, place.value))

        looks = is_peek | is_host_read
        address = reads.step("address", Mux, Staged(looks), peeked.address, work.address)
        self._read = _Request(
            flag(looks | work.add), address, Staged(peeked.slot), Staged(peeked.unit)
        )
        self._write = _Request(
            flag(poke.valid | is_host_write),
            Staged(poked.address),
            Staged(poked.slot),
            Staged(poked.unit),
        )
        self._written = Staged(Mux(poke.valid, poke.state, given))
        self._add, self._commit = flag(work.add), flag(work.commit)

        found = Staged(Const(0))
        for unit in range(self.lanes.units):
            states = self._unit(m, reads, writes, unit)
            found = reads.step(
                "found",
                lambda slot, wanted, earlier, states=states, unit=unit: Mux(
                    wanted == unit, Array(states)[slot], earlier
                ),
                reads.delayed(self._read.slot, 4 + unit),
                self._read.unit,
                found,
            )
        assert place.stage + found.stage == peek_latency(layer, self.lanes)
        address_now, slot, wanted = (reads.at(part, found.stage) for part in self._read[1:])
        m.d.comb += drive(synapses, state=found.value, place=Cat(address_now, slot, wanted))
        m.d.comb += drive(
            self.answer, valid=reads.at(flag(is_host_read), found.stage), data=found.value
        )
        return m

    def _unit(self, m: Module, reads: Pipeline, writes: Pipeline, unit: int) -> list[Signal]:
        """The lanes of one unit. Returns the states that they have read, at stage 4 + `unit`."""
        layer, lanes, read, write = self.layer, self.lanes, self._read, self._write
        shape, depth = drive_shape(layer), lanes.rows(layer) * layer.connection.sources
        is_ours = Signal(name="is_ours")
        m.d.sync += is_ours.eq(writes.at(write.valid, unit) & (writes.at(write.unit, unit) == unit))
        # High in a reset too, which so empties the sums.
        empties = Signal(init=1, name="empties")
        m.d.sync += empties.eq(reads.at(self._commit, 3 + unit))

        states: list[Signal] = []
        shifted_in = None
        for slot in reversed(range(lanes.per_unit)):
            lane = slot * lanes.units + unit
            store, fetch = memory(m, f"weights{lane}", layer.synapse.state_bits, depth)
            m.d.comb += [
                store.en.eq(is_ours & (writes.at(write.slot, unit + 1) == slot)),
                store.addr.eq(writes.at(write.address, unit + 1)),
                store.data.eq(writes.at(self._written, unit + 1)),
                fetch.addr.eq(reads.at(read.address, 1 + unit)),
            ]
            state = Signal(layer.synapse.state_bits, name=f"state{lane}", reset_less=True)
            # The first of two registers can then lie beside the RAM, however far away that is.
            fetched = reads.at(Staged(fetch.data, 2 + unit), 3 + unit)
            m.d.sync += state.eq(
                Mux(reads.at(read.valid, 3 + unit), fetched, zero_state(layer.synapse))
            )
            total = Signal(shape, name=f"sum{lane}", reset_less=True)
            finished = Signal(shape, name=f"finished{lane}", reset_less=True)
            raised = fitted(total + weight_of(layer.synapse, state), shape)
            with m.If(empties):
                m.d.sync += total.eq(0)
            with m.Elif(reads.at(self._add, 4 + unit)):
                m.d.sync += total.eq(raised)
            m.d.sync += finished.eq(
                raised if shifted_in is None else Mux(empties, raised, shifted_in)
            )
            states.insert(0, state)
            shifted_in = finished
        m.d.comb += self.drives[unit].eq(shifted_in)
        return states
