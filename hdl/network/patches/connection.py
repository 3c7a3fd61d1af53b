"""The connection of `model.network.patches`: chosen patches learn, then every position competes."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from trispike.hdl.lib.arithmetic import odometer
from trispike.hdl.lib.ports import Unit, drive, taken
from trispike.hdl.network.connections import connection_ports
from trispike.hdl.network.patches.picker import SpikePicker
from trispike.hdl.network.patches.windows import SlidingWindow
from trispike.hdl.network.ports import Item, Task, settings
from trispike.model.plan.structure import SAMPLE_BITS, LayerShape


class PatchConnection(Unit):
    """It has the ports of `Connection`, but holds a whole sample before any update.

    stdp_is_on:  the positions that `number` and the patch mask choose are then learnt first
    """

    def __init__(self, layer: LayerShape, rows: int) -> None:
        self.layer, self.rows = layer, rows
        own = {"registers": In(settings(layer, ["patch_mask"])), "number": In(SAMPLE_BITS)}
        super().__init__(connection_ports(layer) | own | {"stdp_is_on": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        connection, tasks = self.layer.connection, self.tasks
        m.submodules.store = store = SlidingWindow(connection)
        m.submodules.picker = picker = SpikePicker(self.layer, self.rows)
        wiring.connect(m, wiring.flipped(self.spikes), store.spikes)
        wiring.connect(m, picker.operations, wiring.flipped(self.operations))
        windows, patch, steps = store.windows, connection.patch, connection.patch_steps
        item, has_heard = self.spikes.payload, Signal()
        with m.If(taken(self.spikes) & (item.kind == Item.END)):
            m.d.sync += has_heard.eq(item.value[0])

        # Each position has steps of its own, numbered on from those of the position before it.
        next_step, is_competing = Signal(), Signal()
        (position,) = odometer(m, taken(windows), position=connection.positions)
        (step,) = odometer(m, next_step, step=steps)
        first_step = Signal(range(connection.positions * steps + 1))
        by_step = [windows.payload.word_select(each, patch) for each in range(steps)]
        shown = Cat(
            Mux(is_competing | (step.value == n), bits, 0) for n, bits in enumerate(by_step)
        )
        m.d.comb += [
            picker.windows.payload.eq(shown),
            picker.ends_step.eq(~is_competing | position.ends),
        ]

        def order(kind: Task, value: Any = 0) -> Any:
            m.d.comb += [tasks.valid.eq(1), *drive(tasks.payload, kind=kind, value=value)]
            return m.If(tasks.ready)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(taken(self.spikes) & (item.kind == Item.START)):
                m.d.sync += [first_step.eq(0), is_competing.eq(0)]
                m.next = "START"
            with m.State("START"), order(Task.START):
                m.next = "FILL"
            with m.State("FILL"), m.If(store.filled):
                m.next = "SCAN"
                if self.layer.learns:
                    with m.If(self.stdp_is_on):
                        m.d.comb += drive(store, scan=1, keep=1)
                        m.next = "CHOOSE"
            if self.layer.learns:
                with m.State("CHOOSE"), m.If(windows.valid):
                    is_chosen = ((position.value ^ self.number) & self.registers.patch_mask) == 0
                    with m.If(is_chosen):
                        m.next = "REST"
                    with m.Else():
                        m.d.comb += windows.ready.eq(1)
                        with m.If(position.ends):
                            m.next = "SCAN"
                        m.d.sync += first_step.eq(first_step + steps)
                with m.State("REST"), order(Task.REST):
                    m.next = "LOOK"
                with m.State("LOOK"):
                    m.next = "NEXT_STEP"
                    with m.If(Array(bits.any() for bits in by_step)[step.value]):
                        m.next = "ORDER"
                with m.State("ORDER"), order(Task.UPDATE, first_step + step.value):
                    m.next = "PICK"
                with m.State("PICK"):
                    m.d.comb += picker.windows.valid.eq(1)
                    with m.If(picker.windows.ready):
                        m.next = "NEXT_STEP"
                with m.State("NEXT_STEP"):
                    m.d.comb += [next_step.eq(1), windows.ready.eq(step.ends)]
                    m.next = "LOOK"
                    with m.If(step.ends):
                        m.d.sync += first_step.eq(first_step + steps)
                        m.next = "CHOOSE"
                        with m.If(position.ends):
                            m.next = "SCAN"
            with m.State("SCAN"), order(Task.COMPETE, connection.positions * steps):
                m.d.comb += store.scan.eq(1)
                m.d.sync += is_competing.eq(1)
                m.next = "COMPETE"
            with m.State("COMPETE"):
                m.d.comb += [
                    picker.windows.valid.eq(windows.valid),
                    windows.ready.eq(picker.windows.ready),
                ]
                with m.If(taken(windows) & position.ends):
                    m.next = "END"
            with m.State("END"), order(Task.END, has_heard):
                m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") & ~fsm.ongoing("FILL") | store.filled)
        return m
