"""A layer's neuron units: their state and tables, around the equations and the competition."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import divided, fitted, times
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, at_most, flag, stage_of
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network import neurons
from trispike.hdl.network.adaptation import adaptation_banks, adaptation_port
from trispike.hdl.network.competition import outcome_layout, strongest
from trispike.hdl.network.lanes import DRIVE_LATENCY, drive_shape
from trispike.hdl.network.noise import NOISE_LATENCY, noise_shape
from trispike.hdl.network.ports import access_port, loaded_table, registers_port
from trispike.hdl.network.sweeper import visit_port
from trispike.hdl.target import Lanes
from trispike.model.plan.memory_map import neuron_blocks
from trispike.model.plan.structure import DECAY_BITS, LayerShape, index_bits

THRESHOLD_REGISTERS = ("learning_threshold", "inference_threshold", "adapt_in_inference", "reach")
STAGES_AFTER_DRIVE = 27  # at most
STATE_READ_STAGES = 2  # the RAM's register, and the one that clears a state after a reset


def drive_latency(layer: LayerShape) -> int:
    """From a visit to unit 0's drive, with any noise in it."""
    return NOISE_LATENCY + 1 if layer.synapse.has_noise else DRIVE_LATENCY


def most_stages(layer: LayerShape) -> int:
    """The most cycles that a visit takes through the pipeline, besides one for each unit."""
    return drive_latency(layer) + STAGES_AFTER_DRIVE


def volley_layout(layer: LayerShape, lanes: Lanes) -> data.StructLayout:
    """A *volley*: the count of spikes of each of several neighbouring neurons, from `first` on."""
    neuron = layer.neuron
    together = 1 if neuron.has_one_winner else lanes.units
    counts = data.ArrayLayout(neuron.most_spikes.bit_length(), together)
    return data.StructLayout({"first": range(layer.neurons), "counts": counts})


def near_port(layer: LayerShape, lanes: Lanes) -> wiring.Signature:
    """For each of the neighbouring neurons from `first` on, whether it is near its threshold."""
    return flow(payload=data.StructLayout({"first": range(layer.kernels), "units": lanes.units}))


class _Table(NamedTuple):
    is_written: Value
    bits: int
    positions: int


class _Update(NamedTuple):
    """What one unit makes of one neuron."""

    potential: Staged
    result: Staged
    """Its height in a layer with competition, and otherwise its count of spikes."""
    is_saturated: Staged


class NeuronUnits(Unit):
    """A layer's neurons: their state and tables, their equations and their competition.

    It updates `lanes.units` neurons a cycle.

    visit:        from the sweeper: which neurons to update
    drives:       from the lanes: each one's sum of weights
    noises:       what read noise adds to those sums, if the layer has any
    forced:       the neurons of this visit that must fire
    is_forced:    some neuron must fire in this update
    is_fresh:     this is the first update since a reset
    is_learning:  STDP is on, so that the threshold for learning holds
    elapsed:      steps since the last update
    adaptations:  a kernel's new adaptation, from each of the learner's banks
    volley:       the spikes, in ascending order
    near:         in a gated layer, the neurons that are within reach of their threshold
    potentials:   those of unit 0, for a read-out's scores
    total:        the sum of all the potentials since `begin`, for the probe
    registers:    the thresholds, and the neurons' other numbers
    access:       the host's writes to the tables
    saturates:    a value has stopped at the end of its range
    busy:         visits are still in the pipeline, so that no other update may begin
    """

    def __init__(self, layer: LayerShape, lanes: Lanes) -> None:
        self.layer, self.lanes = layer, lanes
        potential = neurons.potential_shape(layer)
        ports = {}
        if layer.synapse.has_noise:
            ports["noises"] = In(data.ArrayLayout(noise_shape(layer), lanes.units))
        super().__init__(
            ports
            | {
                "registers": In(
                    registers_port(layer, THRESHOLD_REGISTERS + neurons.NEURON_REGISTERS)
                ),
                "access": In(access_port(layer)),
                "visit": In(visit_port(layer, lanes)),
                "drives": In(data.ArrayLayout(drive_shape(layer), lanes.units)),
                "forced": In(lanes.units),
                "is_forced": In(1),
                "is_fresh": In(1),
                "is_learning": In(1),
                "elapsed": In(range(layer.longest_gap + 1)),
                "adaptations": In(adaptation_port(layer)).array(adaptation_banks(lanes)),
                "volley": Out(flow(payload=volley_layout(layer, lanes))),
                "near": Out(near_port(layer, lanes)),
                "potentials": Out(flow(kernel=range(layer.kernels), value=potential)),
                "saturates": Out(1),
                "busy": Out(1),
                "begin": In(1),
                "total": Out(48),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        self._m, self._pipe = m, pipe
        layer, neuron = self.layer, self.layer.neuron
        self._visit = {
            name: Staged(getattr(self.visit, name)) for name in self.visit.signature.members
        }
        self._visit["valid"] = flag(self.visit.valid)
        self._common, self._tables = self._common_values(), self._own_tables()
        self._last_stage = 0
        self._are_near: list[Staged] = []
        if neuron.winner_takes_all:
            store_outcome, fetch = memory(
                m, "outcomes", outcome_layout(layer), layer.connection.positions
            )
            stored = pipe.read(fetch, self._visit["position"])
            self._outcome = pipe.step("outcome", lambda o: Mux(self.is_fresh, 0, o), stored)

        updates = [self._update(unit) for unit in range(self.lanes.units)]
        potentials = [update.potential for update in updates]
        results = [update.result for update in updates]
        are_saturated = [update.is_saturated for update in updates]
        if neuron.winner_takes_all:
            self._choose_winner(results, store_outcome)
        elif neuron.fires:
            self._send_volley(pipe.wire(Cat, *results))
        else:
            stage = potentials[0].stage
            valid, kernel = (pipe.at(self._visit[name], stage) for name in ("valid", "kernel"))
            m.d.comb += drive(
                self.potentials, valid=valid, kernel=kernel, value=potentials[0].value
            )
        if layer.is_gated:
            self._send_near(pipe.wire(Cat, *self._are_near))
        m.d.sync += self.saturates.eq(Cat(each.value for each in are_saturated).any())
        last_stage = max(self._last_stage, stage_of(*are_saturated, *potentials))
        assert last_stage < most_stages(layer) + self.lanes.units
        m.d.comb += self.busy.eq(pipe.busy(self._visit["valid"], last_stage))
        self._sum_for_the_probe(potentials)
        return m

    def _common_values(self) -> neurons.Common:
        m, layer, registers = self._m, self.layer, self.registers
        threshold, leak = Signal(layer.neuron.threshold_bits), Signal(DECAY_BITS + 1)
        if layer.neuron.has_adaptation:
            chosen = Mux(
                self.is_learning, registers.learning_threshold, registers.inference_threshold
            )
            self._adapts = Signal(name="adapts")
            m.d.sync += [
                threshold.eq(chosen),
                self._adapts.eq(self.is_learning | registers.adapt_in_inference),
            ]
        elif layer.neuron.fires:
            m.d.comb += threshold.eq(registers.inference_threshold)
        if layer.neuron.leak_steps:  # it settles before the first visit needs it
            fetch = loaded_table(m, layer, self.access, "leak")
            m.d.sync += [
                fetch.addr.eq(at_most(self.elapsed, layer.neuron.leak_steps - 1)),
                leak.eq(fetch.data),
            ]
        return neurons.Common(registers, self.elapsed, leak, threshold)

    def _own_tables(self) -> list[dict[str, Any]]:
        """For each unit, its read ports of the tables that have an item for each neuron."""
        layer, access, units = self.layer, self.access, range(self.lanes.units)
        tables: list[dict[str, Any]] = [{} for _ in units]
        loaded = {
            name: _Table(getattr(access, name) & access.write, block.bits, block.rows)
            for name, block in neuron_blocks(layer).items()
        }
        if loaded:
            position = access.row if layer.neuron.differs_by_position else None
            kernel = access.column[: index_bits(layer.kernels)]
            self._load(tables, units, loaded, kernel, position, access.data)
        banks = len(self.adaptations) if layer.neuron.has_adaptation else 0
        for bank, copy in enumerate(self.adaptations[:banks]):
            copied = {"adaptation": _Table(copy.valid, len(copy.value), positions=1)}
            self._load(tables, units[bank::banks], copied, copy.kernel, None, copy.value)
        return tables

    def _load(
        self,
        ports: list[dict[str, Any]],
        units: range,
        tables: dict[str, _Table],
        kernel: Value,
        position: Value | None,
        value: Value,
    ) -> None:
        """Gives these units their parts of `tables`, which one writer fills."""
        m, groups = self._m, self.lanes.groups(self.layer)
        m.submodules[f"loading_{next(iter(tables))}{units[0]}"] = pipe = Pipeline()
        address, chosen = divided(pipe, Staged(kernel), self.lanes.units, self.layer.kernels)
        if position is not None:
            address = pipe.step(
                "address", lambda g, p: times(p, groups) + g, address, Staged(position)
            )
        given = Staged(value)
        for name, (is_written, bits, positions) in tables.items():
            strobe = flag(is_written)
            for stage, unit in enumerate(units, address.stage):
                store, ports[unit][name] = memory(m, f"{name}{unit}", bits, positions * groups)
                is_ours = pipe.at(strobe, stage) & (pipe.at(chosen, stage) == unit)
                m.d.comb += drive(
                    store, en=is_ours, addr=pipe.at(address, stage), data=pipe.at(given, stage)
                )

    def _own_numbers(self, unit: int, address: Staged, group: Staged) -> dict[str, Staged]:
        """The visited neuron's item of each of its unit's tables."""
        pipe, own = self._pipe, {}
        for name, fetch in self._tables[unit].items():
            if name == "adaptation":
                stored = pipe.read(fetch, pipe.delayed(self._visit["group"], group.stage + 1))
                own[name] = pipe.step(name, lambda a: Mux(self._adapts, a, 0), stored)
            else:
                place = address if self.layer.neuron.differs_by_position else group
                own[name] = pipe.look_up(name, fetch, place)
        return own

    def _update(self, unit: int) -> _Update:
        """Adds one unit: it reads a neuron's state, integrates, fires, and writes the state."""
        pipe, layer, visit, neuron = self._pipe, self.layer, self._visit, self.layer.neuron
        layout = neurons.state_layout(layer)
        # The state is read in time to decay before the drive comes.
        decay_stages = 1 if neuron.is_clocked or neuron.leak_steps > 0 else 0
        stage = unit + drive_latency(layer) - STATE_READ_STAGES - decay_stages
        address, group = pipe.delayed(visit["address"], stage), pipe.delayed(visit["group"], stage)
        own = self._own_numbers(unit, address, group)
        before = {}
        if layout.size:
            depth = layer.connection.positions * self.lanes.groups(layer)
            store, fetch = memory(self._m, f"neurons{unit}", layout, depth)
            before = self._recalled(unit, layout, pipe.read(fetch, address))
        drive_now = Staged(self.drives[unit], DRIVE_LATENCY + unit)
        if layer.synapse.has_noise:
            noise = Staged(self.noises[unit], NOISE_LATENCY + unit)
            drive_now = pipe.step(
                "noisy", lambda d, n: fitted(d + n, drive_shape(layer)), drive_now, noise
            )
        state, is_saturated = neurons.integrate(pipe, layer, self._common, before, own, drive_now)

        # The last group may reach past the last kernel. This unit's neuron is then not a real one.
        is_spare = (self.lanes.groups(layer) - 1) * self.lanes.units + unit >= layer.kernels
        is_real = visit["valid"]
        if is_spare:
            is_real = pipe.wire(
                lambda v, last: v & ~last, pipe.delayed(is_real, unit), visit["ends_position"]
            )

        def if_real(value: Staged) -> Staged:
            return pipe.wire(lambda real, v: Mux(real, v, 0), is_real, value)

        potential = result = state["potential"]
        if layer.is_gated:
            above, bar = neurons.height(pipe, state, own), self._common.threshold
            lowered = pipe.step("near_bar", lambda t, r: t - r, bar, self.registers.reach).value
            self._are_near.append(if_real(pipe.step("is_near", lambda h: h > lowered, above)))
        is_forced = Staged(self.forced[unit] if neuron.can_be_forced else Const(0))
        if neuron.winner_takes_all:
            result = neurons.height(pipe, state, own)
            state["has_fired"] = is_forced  # a winner learns of its spike in its next update
        elif neuron.fires:
            result, state["potential"] = neurons.fire_alone(
                pipe, layer, self._common, state, own, is_forced
            )
            state["has_fired"] = pipe.wire(Value.any, result)
        if layout.size:
            fields = [
                pipe.wire(lambda v, f=field: fitted(v, Shape.cast(f.shape)), state[name])
                for name, field in layout
            ]
            kept = pipe.wire(Cat, *fields)
            self._last_stage = max(self._last_stage, kept.stage)
            self._m.d.comb += drive(
                store,
                en=pipe.at(visit["valid"], kept.stage),
                addr=pipe.at(visit["address"], kept.stage),
                data=kept.value,
            )
        return _Update(
            if_real(potential), if_real(result) if is_spare else result, if_real(is_saturated)
        )

    def _recalled(self, unit: int, layout: data.StructLayout, stored: Staged) -> dict[str, Staged]:
        """A neuron's state, after any reset since it was stored."""
        pipe, before = self._pipe, {}
        is_cleared: dict[str, Any] = {name: self.is_fresh for name, _ in layout}
        if self.layer.neuron.winner_takes_all:
            outcome: Any = data.View(
                outcome_layout(self.layer), pipe.at(self._outcome, stored.stage)
            )
            is_cleared["potential"] |= outcome.any_fired
        for name, _ in layout:
            field = Staged(data.View(layout, stored.value)[name], stored.stage)
            before[name] = pipe.step(
                name, lambda v, name=name: fitted(Mux(is_cleared[name], 0, v), v.shape()), field
            )
        if self.layer.neuron.winner_takes_all and "has_fired" in before:
            kernel = pipe.at(self._visit["kernel"], stored.stage) + unit
            has_won = Staged(outcome.has_winner & (outcome.winner == kernel), stored.stage)
            before["has_fired"] = pipe.wire(lambda a, b: a | b, before["has_fired"], has_won)
        return before

    def _choose_winner(self, heights: list[Staged], store: Any) -> None:
        """Sends each position's winner as a volley, and stores the outcome for its next update."""
        m, pipe, visit = self._m, self._pipe, self._visit
        is_above, kernel = strongest(m, pipe, heights, visit, self._common.threshold)
        stage, has_winner = is_above.stage, is_above.value & ~self.is_forced
        ends = pipe.at(visit["valid"], stage) & pipe.at(visit["ends_position"], stage)
        m.d.comb += drive(store, en=ends, addr=pipe.at(visit["position"], stage))
        m.d.comb += drive(
            store.data,
            any_fired=has_winner | self.is_forced,
            has_winner=has_winner,
            winner=kernel.value,
        )
        self._last_stage = max(self._last_stage, stage)
        m.d.comb += self.volley.valid.eq(ends & has_winner)
        first = pipe.at(visit["first_neuron"], stage) + kernel.value
        m.d.comb += [self.volley.payload.first.eq(first), self.volley.payload.counts[0].eq(1)]
        if self.layer.neuron.can_be_forced:  # then no other fires, so these need not wait
            with m.If(self.is_forced):
                self._send_volley(pipe.delayed(Staged(self.forced), 1))

    def _send_volley(self, counts: Staged) -> None:
        pipe, visit, stage = self._pipe, self._visit, counts.stage
        first = pipe.wire(lambda a, b: a + b, visit["first_neuron"], visit["kernel"])
        first = pipe.wire(lambda n: fitted(n, self.volley.payload.first.shape()), first)
        self._last_stage = max(self._last_stage, stage)
        self._m.d.comb += self.volley.valid.eq(pipe.at(visit["valid"], stage) & counts.value.any())
        self._m.d.comb += self.volley.payload.eq(Cat(pipe.at(first, stage), counts.value))

    def _send_near(self, units: Staged) -> None:
        valid, first = (
            self._pipe.at(self._visit[name], units.stage) for name in ("valid", "kernel")
        )
        self._last_stage = max(self._last_stage, units.stage)
        self._m.d.comb += self.near.valid.eq(valid & units.value.any())
        self._m.d.comb += drive(self.near.payload, first=first, units=units.value)

    def _sum_for_the_probe(self, potentials: list[Staged]) -> None:
        self._m.submodules.probe = m = Module()
        added = sum((each.value for each in potentials), Const(0))
        m.d.sync += self.total.eq(Mux(self.begin, 0, self.total + added))
