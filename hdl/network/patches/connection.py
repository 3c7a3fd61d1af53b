"""The order of `model.network.patches`: chosen patches learn, then every position competes."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import odometer, times
from trispike.hdl.lib.ports import Unit, taken
from trispike.hdl.lib.relay import relayed
from trispike.hdl.network.connections import connection_ports
from trispike.hdl.network.patches.picker import SpikePicker
from trispike.hdl.network.patches.raster import Raster
from trispike.hdl.network.patches.windows import SlidingWindow, window_port
from trispike.hdl.network.ports import Item, Task, settings
from trispike.model.plan.structure import SAMPLE_BITS, LayerShape


class PatchConnection(Unit):
    """Cuts a sample into patches: the chosen ones learn, and then every position competes.

    It has the ports of `Connection`, through which it shows a dense layer the patches to learn.

    stdp_is_on:     the positions that `number` and the patch mask choose are then learnt first
    layer_is_idle:  that layer has finished its tasks
    starts:         a sample; `has_heard` is the value of its END
    is_announcing:  the last sample's winners, so that the next cannot start
    settles:        the weights are now those with which the positions compete
    contenders:     the windows of those positions
    registers:      the patch mask
    """

    def __init__(self, layer: LayerShape, rows: int, is_spread: bool) -> None:
        self.layer, self.rows, self.is_spread = layer, rows, is_spread
        own = {
            "registers": In(settings(layer, ["patch_mask"])),
            "number": In(SAMPLE_BITS),
            "stdp_is_on": In(1),
            "layer_is_idle": In(1),
            "starts": Out(1),
            "is_announcing": In(1),
            "has_heard": Out(1),
            "settles": Out(1),
            "contenders": Out(window_port(layer)),
        }
        super().__init__(connection_ports(layer) | own)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.raster = raster = Raster(self.layer.connection)
        m.submodules.slider = slider = SlidingWindow(self.layer)
        wiring.connect(m, wiring.flipped(self.spikes), raster.spikes)
        wiring.connect(m, slider.lines, raster.lines)
        windows, contenders = relayed(m, "relay", slider.windows, self.is_spread), self.contenders
        m.d.sync += self.starts.eq(taken(self.spikes) & (self.spikes.payload.kind == Item.START))
        m.d.comb += [
            self.has_heard.eq(raster.has_heard),
            raster.is_in_use.eq(self.is_announcing),
            contenders.payload.eq(windows.payload),
            self.busy.eq(windows.valid),
        ]
        if self.layer.learns:
            self._prepare_lessons(m, windows.payload)
            m.d.comb += slider.number.eq(self.number)
        with m.FSM():
            with m.State("IDLE"), m.If(self.starts):
                m.next = "START" if self.layer.learns else "SETTLE"
            if self.layer.learns:
                self._teach(m, slider, windows)
            with m.State("SETTLE"):
                m.d.comb += [self.settles.eq(1), slider.scan.eq(1)]
                m.next = "COMPETE"
            with m.State("COMPETE"):
                m.d.comb += [contenders.valid.eq(windows.valid), windows.ready.eq(contenders.ready)]
                with m.If(taken(contenders) & windows.payload.is_end):
                    m.next = "IDLE"
        return m

    def _prepare_lessons(self, m: Module, window: Any) -> None:
        m.submodules.picker = self._picker = SpikePicker(self.layer, self.rows)
        wiring.connect(m, self._picker.operations, wiring.flipped(self.operations))
        self._next_step, steps = Signal(name="next_step"), self.layer.connection.patch_steps
        (self._step,) = odometer(m, self._next_step, step=steps)
        m.d.comb += self._picker.planes.payload.eq(window.planes[self._step.value])
        # Each position has steps of its own, numbered on from those of the position before it.
        number = times(window.position, steps) + self._step.value
        m.d.sync += self.tasks.payload.value.eq(number)

    def _teach(self, m: Module, slider: SlidingWindow, windows: Any) -> None:
        tasks, window, planes = self.tasks, windows.payload, self._picker.planes

        def order(kind: Task) -> Any:
            m.d.comb += [tasks.valid.eq(1), tasks.payload.kind.eq(kind)]
            return m.If(tasks.ready)

        with m.State("START"), order(Task.START):
            m.d.comb += slider.scan.eq(self.stdp_is_on)
            m.d.sync += slider.mask.eq(Mux(self.stdp_is_on, self.registers.patch_mask, 0))
            m.next = "SETTLE"
            with m.If(self.stdp_is_on):
                m.next = "NEXT_PATCH"
        with m.State("NEXT_PATCH"), m.If(windows.valid):
            m.next = "REST"
            with m.If(window.is_end):
                m.next = "FINISH"
        with m.State("REST"), order(Task.REST):
            m.next = "LOOK"
        with m.State("LOOK"):
            m.next = "NEXT_STEP"
            with m.If(Cat(plane.any() for plane in window.planes).bit_select(self._step.value, 1)):
                m.next = "ORDER"
        with m.State("ORDER"), order(Task.UPDATE):
            m.next = "PICK"
        with m.State("PICK"):
            m.d.comb += planes.valid.eq(1)
            with m.If(planes.ready):
                m.next = "NEXT_STEP"
        with m.State("NEXT_STEP"):
            m.d.comb += [self._next_step.eq(1), windows.ready.eq(self._step.ends)]
            m.next = "LOOK"
            with m.If(self._step.ends):
                m.next = "NEXT_PATCH"
        with m.State("FINISH"), m.If(self.layer_is_idle):
            m.d.comb += windows.ready.eq(1)
            m.d.sync += slider.mask.eq(0)
            m.next = "SETTLE"
