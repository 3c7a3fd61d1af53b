"""Counts each position's winner in its pooling cell."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import PROBE, Unit, drive, spike_port
from trispike.hdl.network.fired import FiredList, fired_port
from trispike.hdl.network.lanes import strongest_port
from trispike.model.plan.protocol import Probe
from trispike.model.plan.structure import Structure

BACKLOG = 256  # the lanes cannot stall, so this holds all that may be on its way through them


class Pooling(Unit):
    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        super().__init__(
            {
                "begin": In(1),
                "strongest": In(strongest_port(structure)),  # of each position in turn
                "has_room": Out(1),
                "spikes": Out(spike_port(structure)),
                "features": Out(fired_port(structure.features)),
                "probe": Out(PROBE),
                "busy": Out(1),  # until the last position is counted
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, kernels, strongest = self.structure.conv, self.structure.neurons, self.strongest
        entering = Cat(strongest.valid, strongest.neuron, strongest.margin)
        m.submodules.backlog = backlog = SyncFIFOBuffered(width=len(entering), depth=BACKLOG)
        m.submodules.fired = fired = FiredList(self.structure.features)
        wiring.connect(m, fired.entries, wiring.flipped(self.features))
        has_won, kernel, margin = (
            Signal(),
            Signal.like(strongest.neuron),
            Signal.like(strongest.margin),
        )
        m.d.comb += [backlog.w_en.eq(strongest.found), backlog.w_data.eq(entering)]
        m.d.comb += fired.begin.eq(self.begin)
        m.d.sync += self.has_room.eq(backlog.level < BACKLOG // 2)

        position, column = Signal(range(shape.positions + 1)), Signal(range(shape.columns + 1))
        across, down = Signal(range(shape.pool + 1)), Signal(range(shape.pool + 1))
        # The first feature of this cell, and of this row of cells.
        cell, row_of_cells = Signal.like(fired.neuron), Signal.like(fired.neuron)

        def move_on() -> None:
            m.d.sync += [position.eq(position + 1), column.eq(column + 1), across.eq(across + 1)]
            with m.If(across == shape.pool - 1):
                m.d.sync += [across.eq(0), cell.eq(cell + kernels)]
            with m.If((column == shape.columns - 1) & (down == shape.pool - 1)):
                m.d.sync += [column.eq(0), down.eq(0), row_of_cells.eq(cell + kernels)]
            with m.Elif(column == shape.columns - 1):
                m.d.sync += [column.eq(0), down.eq(down + 1), cell.eq(row_of_cells)]
            m.next = "TAKE"

        m.d.comb += drive(self.spikes, step=position, index=fired.neuron)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.begin):
                m.d.sync += [position.eq(0), cell.eq(0), row_of_cells.eq(0)]
                m.next = "TAKE"
            with m.State("TAKE"):
                m.d.comb += backlog.r_en.eq(1)
                m.d.sync += Cat(has_won, kernel, margin).eq(backlog.r_data)
                with m.If(backlog.r_rdy):
                    m.next = "PLACE"
                with m.Elif((position == shape.positions) & ~fired.busy):
                    m.next = "IDLE"
            with m.State("PLACE"):
                with m.If(~has_won):
                    move_on()
                with m.Elif(~fired.busy):
                    m.d.sync += fired.neuron.eq(cell + kernel)
                    m.next = "REPORT"
            with m.State("REPORT"):
                m.d.comb += self.spikes.valid.eq(1)
                with m.If(self.spikes.ready):
                    m.d.comb += fired.record.eq(1)
                    move_on()
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        probed_step = Signal(range(shape.positions * (shape.steps + 1) + 1))
        m.d.comb += probed_step.eq(shape.positions * shape.steps + position)
        m.d.comb += drive(
            self.probe,
            valid=fired.record,
            signal=Probe.MARGIN,
            step=probed_step,
            column=fired.neuron,
            value=margin,
        )
        return m
