"""A layer of patches. A dense layer as large as a patch keeps the weights, and learns them.

    spikes -> raster -> slider -> contest -> announcer -> spikes
                          |          ^
                          v          |
                   dense layer -> partial sums

This file only wires it.
"""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from trispike.hdl.lib.arithmetic import times
from trispike.hdl.lib.ports import drive, pass_on
from trispike.hdl.network.lanes import Accumulators
from trispike.hdl.network.layer import Channel, Layer
from trispike.hdl.network.patches.announcer import Announcer
from trispike.hdl.network.patches.connection import PatchConnection
from trispike.hdl.network.patches.contest import Contest
from trispike.hdl.network.patches.partial_sums import PartialSums
from trispike.hdl.network.ports import connect_registers, spike_stream
from trispike.hdl.target import Target
from trispike.model.plan.protocol import Probe


class PatchLayer(Layer):
    """A convolution of patches. A dense layer of a patch's size keeps and learns the weights.

    outputs:  the winners of its positions
    """

    def __init__(self, target: Target) -> None:
        super().__init__(target, target.built.first, outputs=Out(spike_stream()))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer, lanes, dense = self.layer, self.lanes, self.layer.as_dense
        connection = PatchConnection(layer, lanes.rows(layer), self.target.is_spread)
        m.submodules.connection = connection
        m.submodules.lanes = self._lanes = Accumulators(dense, lanes, shows_sums=True)
        m.submodules.tables = tables = PartialSums(dense, lanes)
        m.submodules.contest = contest = Contest(layer, lanes, tables.latency)
        is_last = len(self.target.built.hidden) == 1
        m.submodules.announcer = announcer = Announcer(layer, is_last)
        connect_registers(m, self.registers, connection, contest)
        for ends in (
            (wiring.flipped(self.spikes), connection.spikes),
            (wiring.flipped(self.access), self._lanes.access),
            (connection.contenders, contest.patches),
            (contest.winners, announcer.winners),
            (announcer.spikes, wiring.flipped(self.outputs)),
        ):
            wiring.connect(m, *ends)
        is_host_write = self.access.weights & self.access.write
        is_changed = is_host_write | self._lanes.synapses.poke.valid.any()
        m.d.sync += tables.weight_changed.eq(is_changed)
        m.d.comb += [
            *(ours.eq(sums) for ours, sums in zip(tables.sums, self._lanes.sums, strict=True)),
            *(ours.eq(sums) for ours, sums in zip(contest.totals, tables.totals, strict=True)),
            *pass_on(contest, tables, "plane", "row"),
            *pass_on(connection, announcer, "starts", "has_heard"),
            *pass_on(tables.work, self._lanes.work, "add", "commit", "address"),
            tables.fill.eq(connection.settles),
            contest.may_run.eq(~tables.busy),
            connection.is_announcing.eq(announcer.busy),
            announcer.is_quiet.eq(self.sample.is_quiet),
        ]

        is_busy = connection.busy | tables.busy | announcer.spikes.valid
        channels = []
        if layer.learns:
            channels = self._learn_patches(m, connection, tables, contest)
            is_busy |= self._sequencer.busy
        else:
            self._answer(m, self._lanes.answer)
        m.d.sync += self.busy.eq(is_busy)
        m.d.comb += self.activity.reads.eq(self._lanes.work.add | contest.plane.any())
        won = {
            "valid": contest.won.valid,
            "value": times(contest.won.position, layer.kernels) + contest.won.kernel,
            "column": 1,
            "step": layer.connection.positions * layer.connection.patch_steps,
        }
        self._show(m, {Probe.SPIKE: won}, *channels)
        return m

    def _learn_patches(
        self, m: Module, connection: PatchConnection, tables: PartialSums, contest: Contest
    ) -> list[Channel]:
        self._integrate(m, connection)
        emitter = self._fire(m)
        with m.If(~tables.busy):
            m.d.comb += pass_on(self._sweeper.work, self._lanes.work, "add", "commit", "address")
        m.d.comb += emitter.spikes.ready.eq(1)  # these spikes only serve the learning
        m.d.comb += drive(
            connection,
            number=self.sample.number,
            is_learning=self.is_learning,
            layer_is_idle=~self._sequencer.busy,
        )
        return [self._spikes_shown(emitter), *self._learn(m, emitter.fired, contest)]
