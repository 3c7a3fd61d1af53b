"""The weights and membranes, in lanes that each serve one neuron a cycle.

Neuron n lives in row n // lanes of lane n % lanes. The lanes form groups, and an operation moves
on by one group a cycle, so that no wire crosses the chip. The search for the strongest neuron
travels with it: one row is searched while the next integrates.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import LOADED_PREFIX, Unit, drive, flow, memory, settings
from trispike.hdl.network.synapse import weight_of
from trispike.model.plan.structure import DECAY_BITS, STEP_BITS, Structure, index_bits

BANK_NAME = LOADED_PREFIX + "weights"
LOCATE_STAGES = 4


def operation_port(structure: Structure) -> wiring.Signature:
    """Acts on the row of `neuron`. The first four fields are flags, low when nothing happens."""
    fields = {
        "restart": 1,  # the row's drive starts from zero
        "add": 1,  # the weights of `source` join the drive
        "commit": 1,  # then the drive joins the membranes, and the row is searched
        "silence": 1,  # `neuron` has fired
        "source": index_bits(structure.inputs),
        "neuron": index_bits(structure.neurons),
        "fresh": 1,  # every membrane counts as zero
        "first": 1,  # no neuron is deaf
        "step": STEP_BITS,
        "leak": DECAY_BITS + 1,
    }
    return wiring.Signature({name: Out(bits) for name, bits in fields.items()})


def synapse_port(structure: Structure, **more: int) -> wiring.Signature:
    return flow(source=index_bits(structure.inputs), neuron=index_bits(structure.neurons), **more)


def adaptation_port(structure: Structure) -> wiring.Signature:
    return flow(neuron=index_bits(structure.neurons), value=structure.neuron.threshold_bits)


def strongest_port(structure: Structure) -> wiring.Signature:
    """Valid if that neuron is above its threshold. `found` marks the end of a search."""
    return flow(
        found=1, neuron=index_bits(structure.neurons), margin=structure.potential_limit.bit_length()
    )


def lane_groups(lanes: int) -> list[range]:
    size = math.isqrt(lanes - 1) + 1
    return [range(start, min(start + size, lanes)) for start in range(0, lanes, size)]


def peek_latency(lanes: int) -> int:
    return LOCATE_STAGES + len(lane_groups(lanes)) + 3


class Place(NamedTuple):
    """Where the item in one pipeline is bound for."""

    pipe: Pipeline
    row: Staged
    lane: Staged
    address: Staged

    def selects(self, marker: Staged, lane: int, stage: int) -> Value:
        """Whether the item at `stage` is flagged and meant for this lane."""
        early = self.pipe.delayed(self.lane, stage - 1)
        return self.pipe.step("chosen", lambda f, n: f & (n == lane), marker, early).value


class NeuronLanes(Unit):
    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        self.rows = -(-structure.neurons // lanes)
        state_bits = structure.synapse.state_bits
        names = ("learning_threshold", "inference_threshold", "adapt_in_inference")
        super().__init__(
            {
                "registers": In(settings(structure, *names, "refractory_steps")),
                "learning": In(1),
                "operation": In(operation_port(structure)),
                "searching": Out(1),  # `strongest` holds once this falls
                "strongest": Out(strongest_port(structure)),
                # A peek must not meet an operation, nor a poke an adaptation.
                "peek": In(synapse_port(structure)),
                "peeked": Out(flow(state=state_bits)),
                "poke": In(synapse_port(structure, state=state_bits)),
                "adaptation": In(adaptation_port(structure)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reads = reads = Pipeline()
        m.submodules.writes = writes = Pipeline()
        operation, peek, poke = self.operation, self.peek, self.poke
        self._read = self._locate(
            reads,
            Mux(peek.valid, peek.source, operation.source),
            Mux(peek.valid, peek.neuron, operation.neuron),
        )
        self._write = self._locate(
            writes, poke.source, Mux(poke.valid, poke.neuron, self.adaptation.neuron)
        )
        self._flags = {
            name: flag(getattr(operation, name)) for name in ("restart", "add", "commit", "silence")
        } | {
            "peek": flag(peek.valid),
            "poke": flag(poke.valid),
            "adapt": flag(self.adaptation.valid),
        }
        self._fields = {
            name: Staged(getattr(operation, name)) for name in ("fresh", "first", "step", "leak")
        } | {"state": Staged(poke.state), "adaptation": Staged(self.adaptation.value)}
        self._fields["awake_at"] = reads.step(
            "awake_at",
            lambda step: step + self.registers.refractory_steps + 1,
            self._fields["step"],
        )
        self._adaptive = Signal()
        m.d.sync += self._adaptive.eq(self.learning | self.registers.adapt_in_inference)

        peeked: list[Staged] = []
        best: list[Staged] = []
        for group, members in enumerate(lane_groups(self.lanes)):
            stage = LOCATE_STAGES + group
            states = [self._bank(m, lane, stage) for lane in members]
            chosen = [
                Mux(self._read.selects(self._flags["peek"], lane, state.stage), state.value, 0)
                for lane, state in zip(members, states, strict=True)
            ]
            own = reads.step("picked", _any_of, Staged(chosen[0], states[0].stage), *chosen[1:])
            peeked = [reads.step("peeked", _any_of, own, *peeked)]
            candidates = [
                self._candidate(m, lane, self._membrane(m, lane, state))
                for lane, state in zip(members, states, strict=True)
            ]
            strongest = reads.tree("stronger", self._stronger, candidates)
            best = [reads.step("best", self._stronger, *best, strongest) if best else strongest]

        latency = peek_latency(self.lanes)
        m.d.comb += drive(
            self.peeked,
            valid=reads.at(self._flags["peek"], latency),
            state=reads.at(peeked[0], latency),
        )
        self._keep_strongest(m, best[0])
        return m

    def _locate(self, pipe: Pipeline, source: Value, neuron: Value) -> Place:
        # Division by the lane count, as a product that is exact for every neuron.
        shift = len(neuron) + index_bits(self.lanes)
        reciprocal = -(-(1 << shift) // self.lanes)
        index = pipe.step("neuron", lambda n: n, Staged(neuron))
        row = pipe.step("row", lambda n: (n * reciprocal)[shift:][: index_bits(self.rows)], index)
        first_neuron = pipe.step("first_neuron", lambda r: r * self.lanes, row)
        first_address = pipe.step("first_address", lambda r: r * self.structure.inputs, row)
        address_bits = index_bits(self.rows * self.structure.inputs)
        return Place(
            pipe,
            row,
            pipe.step("lane", lambda n, f: (n - f)[: index_bits(self.lanes)], index, first_neuron),
            pipe.step(
                "address", lambda s, f: (s + f)[:address_bits], Staged(source), first_address
            ),
        )

    def _bank(self, m: Module, lane: int, stage: int) -> Staged:
        """One narrow memory a lane: a single wide one does not route."""
        read, write = self._read, self._write
        depth = self.rows * self.structure.inputs
        store, fetch = memory(m, f"{BANK_NAME}{lane}", self.structure.synapse.state_bits, depth)
        # One stage on, to leave time to decode the lane.
        m.d.comb += drive(
            store,
            en=write.selects(self._flags["poke"], lane, stage + 1),
            addr=write.pipe.at(write.address, stage + 1),
            data=write.pipe.at(self._fields["state"], stage + 1),
        )
        return read.pipe.look_up(f"state{lane}", fetch, read.pipe.delayed(read.address, stage))

    def _membrane(self, m: Module, lane: int, state: Staged) -> Staged:
        """The lane's potential after a commit."""
        structure, neuron, (pipe, row, *_) = self.structure, self.structure.neuron, self._read
        flags, fields, signed = self._flags, self._fields, structure.synapse.signed
        weight = pipe.wire(lambda s: weight_of(structure.synapse, s), state)
        total = Signal(
            Shape(index_bits(structure.drive_limit), signed), name=f"drive{lane}", reset_less=True
        )
        so_far = Mux(pipe.at(flags["restart"], weight.stage), 0, total)
        added = Mux(pipe.at(flags["add"], weight.stage), weight.value, 0)
        m.d.sync += total.eq(_fitted(so_far + added, total.shape()))

        shape = Shape(structure.potential_limit.bit_length() + signed, signed)
        store, fetch = memory(m, f"potentials{lane}", shape, self.rows)
        stored = pipe.read(fetch, pipe.delayed(row, weight.stage - 1))
        kept = pipe.step(f"kept{lane}", lambda f, v: Mux(f, 0, v), fields["fresh"], stored)
        if neuron.leaky:
            leaked = pipe.multiply(f"leaked{lane}", kept, fields["leak"])
            kept = pipe.wire(lambda v: v.shift_right(DECAY_BITS), leaked)
        potential = pipe.step(
            f"potential{lane}",
            lambda v, d: _fitted(v + d.shift_left(neuron.fraction_bits), shape),
            *(kept, Staged(total, weight.stage + 1)),
        )
        if signed:
            floor = -(1 << neuron.threshold_bits)
            potential = pipe.step(f"floored{lane}", lambda v: Mux(v < floor, floor, v), potential)
        if neuron.refractory:
            deaf = self._deaf(m, lane, potential.stage)
            potential = pipe.step(f"heard{lane}", lambda d, v: Mux(d, 0, v), deaf, potential)

        silenced: Value = Const(0)
        if not neuron.winner_takes_all:
            silenced = self._read.selects(flags["silence"], lane, potential.stage)
        m.d.comb += drive(
            store,
            en=pipe.at(flags["commit"], potential.stage) | silenced,
            addr=pipe.at(row, potential.stage),
            data=Mux(silenced, 0, potential.value),
        )
        return potential

    def _deaf(self, m: Module, lane: int, stage: int) -> Staged:
        (pipe, row, *_), fields = self._read, self._fields
        store, fetch = memory(m, f"awake_at{lane}", STEP_BITS + 1, self.rows)
        silenced = self._read.selects(self._flags["silence"], lane, stage)
        m.d.comb += drive(
            store,
            en=silenced | pipe.at(self._flags["commit"], stage) & pipe.at(fields["first"], stage),
            addr=pipe.at(row, stage),
            data=Mux(silenced, pipe.at(fields["awake_at"], stage), 0),
        )
        return pipe.step(
            f"deaf{lane}",
            lambda first, step, awake_at: ~first & (step < awake_at),
            *(fields["first"], fields["step"], pipe.read(fetch, pipe.delayed(row, stage - 2))),
        )

    def _candidate(self, m: Module, lane: int, potential: Staged) -> Staged:
        """The lane's number, and above it its potential less its adaptation."""
        (pipe, row, *_), write = self._read, self._write
        store, fetch = memory(m, f"adaptations{lane}", len(self.adaptation.value), self.rows)
        stage = potential.stage - 2
        m.d.comb += drive(
            store,
            en=write.selects(self._flags["adapt"], lane, stage),
            addr=write.pipe.at(write.row, stage),
            data=write.pipe.at(self._fields["adaptation"], stage),
        )
        stored = pipe.read(fetch, pipe.delayed(row, stage))
        adaptation = pipe.step(f"adaptation{lane}", Mux, self._adaptive, stored, 0)
        # A lane past the last neuron shows a height that cannot fire.
        spare = (self.rows - 1) * self.lanes + lane >= self.structure.neurons
        height = pipe.step(
            f"height{lane}",
            lambda v, a, r: Mux(r == self.rows - 1, 0, v - a) if spare else v - a,
            *(potential, adaptation, row),
        )
        return pipe.wire(lambda h: Cat(Const(lane, index_bits(self.lanes)), h), height)

    def _height(self, candidate: Value) -> Value:
        return candidate[index_bits(self.lanes) :].as_signed()

    def _stronger(self, lower: Value, higher: Value) -> Value:
        return Mux(self._height(higher) > self._height(lower), higher, lower)

    def _keep_strongest(self, m: Module, in_row: Staged) -> None:
        (pipe, row, *_), registers = self._read, self.registers
        best, best_row = Signal.like(in_row.value), Signal.like(row.value)
        this_row = pipe.at(row, in_row.stage)
        better = (this_row == 0) | (self._height(in_row.value) > self._height(best))
        with m.If(pipe.at(self._flags["commit"], in_row.stage) & better):
            m.d.sync += [best.eq(in_row.value), best_row.eq(this_row)]
        threshold = Signal.like(registers.learning_threshold)
        m.d.sync += threshold.eq(
            Mux(self.learning, registers.learning_threshold, registers.inference_threshold)
        )
        m.d.sync += drive(
            self.strongest,
            valid=self._height(best) > threshold,
            neuron=best_row * self.lanes + best[: index_bits(self.lanes)],
            margin=self._height(best) - threshold,
        )
        is_whole = pipe.at(self._flags["commit"], in_row.stage + 1) & (
            pipe.at(row, in_row.stage + 1) == self.rows - 1
        )
        m.d.sync += self.strongest.found.eq(is_whole)
        changing = flag(self.operation.commit | self.operation.silence)
        m.d.comb += self.searching.eq(pipe.busy(changing, in_row.stage))


def _any_of(*values: Value) -> Value:
    return functools.reduce(operator.or_, values)


def _fitted(value: Value, shape: Shape) -> Value:
    """`value`, which is proved to fit `shape`."""
    return value[: shape.width].as_signed() if shape.signed else value[: shape.width]
