"""The competition at each position of a convolution of patches."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import divided, lowest_bit, odometer, saturated, times
from trispike.hdl.lib.memory import Queue, memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, flow, stream_of
from trispike.hdl.network.adaptation import adaptation_banks, adaptation_port
from trispike.hdl.network.competition import strongest
from trispike.hdl.network.lanes import drive_shape
from trispike.hdl.network.patches.slider import patch_stream
from trispike.hdl.network.ports import registers_port
from trispike.hdl.target import Lanes
from trispike.model.plan.structure import LayerShape, index_bits

QUEUED_WINNERS = 64


def winner_layout(layer: LayerShape) -> data.StructLayout:
    fields = {"position": range(layer.connection.positions), "output": range(layer.output.size)}
    return data.StructLayout(fields | {"is_end": 1})


class Contest(Unit):
    """Finds the strongest kernel of each patch. A cycle takes one plane, for one row of lanes.

    patches:      those that compete. One is taken only while `may_run`
    plane:        a plane whose weights the tables of partial sums are to add up, for this `row`
    totals:       each lane's sum, `latency` cycles later
    adaptations:  a kernel's new adaptation, from each of the learner's banks
    winners:      one for each patch whose strongest kernel is above the threshold, and then an end
    won:          each winner as it is found, for the probe
    registers:    the threshold, and whether the adaptation adds to it
    """

    def __init__(self, layer: LayerShape, lanes: Lanes, latency: int) -> None:
        self.layer, self.lanes, self.latency = layer, lanes, latency
        self._shift = layer.neuron.fraction_bits - layer.synapse.fraction_bits
        self.potential_bits = index_bits(layer.drive_limit) + self._shift
        super().__init__(
            {
                "registers": In(
                    registers_port(layer, ("inference_threshold", "adapt_in_inference"))
                ),
                "patches": In(patch_stream(layer)),
                "may_run": In(1),
                "plane": Out(layer.connection.patch),
                "row": Out(range(lanes.rows(layer))),
                "totals": In(drive_shape(layer.as_dense)).array(lanes.accumulators),
                "adaptations": In(adaptation_port(layer)).array(adaptation_banks(lanes)),
                "winners": Out(stream_of(winner_layout(layer))),
                "won": Out(
                    flow(position=range(layer.connection.positions), kernel=range(layer.kernels))
                ),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.pipe = pipe = Pipeline()
        m.submodules.queue = queue = Queue(winner_layout(self.layer), QUEUED_WINNERS)
        wiring.connect(m, queue.items, wiring.flipped(self.winners))
        has_room = Signal()
        job = self._take_apart(m, has_room)
        heights = self._heights(m, pipe, job)

        # `_heights` gives each one less than it is, so the threshold is one less too.
        threshold = Signal(signed(self.layer.neuron.threshold_bits + 1), reset_less=True)
        m.d.sync += threshold.eq(self.registers.inference_threshold - 1)
        first_kernel = Signal(range(self.layer.kernels))
        m.d.comb += first_kernel.eq(times(self.row, self.lanes.accumulators))
        visit = {"valid": job["ends_row"], "kernel": Staged(first_kernel)}
        is_above, kernel = strongest(m, pipe, heights, visit, threshold)

        stage = kernel.stage
        is_won = pipe.at(job["ends_patch"], stage) & is_above.value
        is_end = job["is_end"]
        position = pipe.at(job["position"], stage)
        m.d.comb += drive(self.won, valid=is_won, position=position, kernel=kernel.value)
        m.d.sync += queue.push.valid.eq(is_won | pipe.at(is_end, stage))
        m.d.sync += drive(
            queue.push.payload,
            position=position,
            output=pipe.at(job["first_output"], stage) + kernel.value,
            is_end=pipe.at(is_end, stage),
        )
        m.d.sync += has_room.eq(queue.level < QUEUED_WINNERS - stage - 4)
        return m

    def _take_apart(self, m: Module, has_room: Signal) -> dict[str, Staged]:
        """Shows a patch's planes that hold a spike, row by row. Nothing stalls within a patch."""
        patches = self.patches
        held: Any = Signal.like(patches.payload, reset_less=True)
        # A bit for each plane: those that hold a spike, and those that this row has yet to take.
        lit, left = Signal(len(held.planes), reset_less=True), Signal(len(held.planes))
        chosen = lowest_bit(left)
        ends_row, begins_row, is_end = Signal(), Signal(), Signal()
        (row,) = odometer(m, ends_row, row=self.lanes.rows(self.layer))
        is_free = ~left.any() | (ends_row & row.ends)
        planes = [Mux(chosen[step], bits, 0) for step, bits in enumerate(held.planes)]
        m.d.comb += [
            ends_row.eq(left.any() & (left == chosen)),
            patches.ready.eq(is_free & has_room & self.may_run),
            self.plane.eq(Cat(Cat(bits).any() for bits in zip(*planes, strict=True))),
            self.row.eq(row.value),
        ]
        is_taken, arriving = patches.valid & patches.ready, patches.payload
        m.d.sync += [begins_row.eq(is_free | ends_row), is_end.eq(is_taken & arriving.is_end)]
        with m.If(is_free):
            arriving_lit = Cat(bits.any() for bits in arriving.planes)
            m.d.sync += [held.eq(arriving), lit.eq(arriving_lit)]
            m.d.sync += left.eq(Mux(is_taken & ~arriving.is_end, arriving_lit, 0))
        with m.Else():
            m.d.sync += left.eq(Mux(ends_row, lit, left & ~chosen))
        return {
            "begins_row": Staged(begins_row),
            "ends_row": flag(ends_row),
            "ends_patch": flag(ends_row & row.ends),
            "is_end": flag(is_end),
            "row": Staged(row.value),
            "position": Staged(held.position),
            "first_output": Staged(held.first_output),
        }

    def _heights(self, m: Module, pipe: Pipeline, job: dict[str, Staged]) -> list[Staged]:
        """Each lane's potential, less its adaptation, less one.

        A sum starts from the complement of the adaptation, which spares a subtraction but is one
        short.
        """
        layer, lanes, stage = self.layer, self.lanes, self.latency
        sign_bits = 2 if layer.synapse.reads_signed else 1
        shape = signed(self.potential_bits + sign_bits)
        last_row = lanes.rows(layer) - 1
        handicaps = self._handicaps(m, pipe, pipe.delayed(job["row"], stage - 1))
        heights = []
        for lane in range(min(lanes.accumulators, layer.kernels)):
            height = Signal(shape, name=f"height{lane}", reset_less=True)
            start = ~Cat(handicaps[lane], Const(0, 1)).as_signed()
            earlier = Mux(pipe.at(job["begins_row"], stage), start, height)
            m.d.sync += height.eq(earlier + self.totals[lane].shift_left(self._shift))
            if last_row * lanes.accumulators + lane >= layer.kernels:  # it has no kernel there
                with m.If(pipe.at(job["row"], stage) == last_row):
                    m.d.sync += height.eq(-1)
            heights.append(Staged(height, stage + 1))
        return heights

    def _handicaps(self, m: Module, pipe: Pipeline, row: Staged) -> list[Value]:
        """Each lane's adaptation, a stage after `row`. One above every potential is saturated."""
        layer, lanes, shape = self.layer, self.lanes, unsigned(self.potential_bits)
        handicaps: list[Value] = [Const(0)] * lanes.accumulators
        if not layer.neuron.has_adaptation:
            return handicaps
        m.submodules.loading = loading = Pipeline()
        for bank, copy in enumerate(self.adaptations):
            kernel = loading.delayed(Staged(copy.kernel), 1)
            its_row, its_lane = divided(loading, kernel, lanes.accumulators, layer.kernels)
            value = loading.step("handicap", lambda v: saturated(v, shape), Staged(copy.value))
            is_written = loading.at(flag(copy.valid), its_row.stage)
            for lane in range(bank, lanes.accumulators, len(self.adaptations)):
                store, fetch = memory(m, f"adaptation{lane}", shape, lanes.rows(layer))
                m.d.comb += drive(
                    store,
                    en=is_written & (its_lane.value == lane),
                    addr=its_row.value,
                    data=loading.at(value, its_row.stage),
                )
                stored = pipe.read(fetch, row).value
                handicaps[lane] = Mux(self.registers.adapt_in_inference, stored, 0)
        return handicaps
