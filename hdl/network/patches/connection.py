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
from trispike.hdl.network.patches.slider import PatchSlider, patch_stream
from trispike.hdl.network.ports import Item, Task, registers_port
from trispike.model.plan.structure import SAMPLE_BITS, LayerShape


class PatchConnection(Unit):
    """Cuts a sample into patches: the chosen ones are learnt, and then every position competes.

    It has the ports of `Connection`, through which it shows a dense layer the patches to learn.

    is_learning:    STDP is on, so that the chosen patches are learnt first
    number:         the sample's number, which with the patch mask chooses them
    registers:      the patch mask
    layer_is_idle:  the dense layer has finished its tasks
    settles:        a pulse once the weights are those with which the positions compete
    contenders:     the patches of those positions, for the contest
    starts:         a pulse when a sample starts
    has_heard:      some input of the sample has spiked
    is_announcing:  the last sample's winners are still being sent, so that the next must wait
    """

    def __init__(self, layer: LayerShape, rows: int, is_spread: bool) -> None:
        self.layer, self.rows, self.is_spread = layer, rows, is_spread
        own = {
            "registers": In(registers_port(layer, ["patch_mask"])),
            "number": In(SAMPLE_BITS),
            "is_learning": In(1),
            "layer_is_idle": In(1),
            "starts": Out(1),
            "is_announcing": In(1),
            "has_heard": Out(1),
            "settles": Out(1),
            "contenders": Out(patch_stream(layer)),
        }
        super().__init__(connection_ports(layer) | own)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.raster = raster = Raster(self.layer.connection)
        m.submodules.slider = slider = PatchSlider(self.layer)
        wiring.connect(m, wiring.flipped(self.spikes), raster.spikes)
        wiring.connect(m, slider.lines, raster.lines)
        patches = relayed(m, "relay", slider.patches, self.is_spread)
        contenders = self.contenders
        m.d.sync += self.starts.eq(taken(self.spikes) & (self.spikes.payload.kind == Item.START))
        m.d.comb += [
            self.has_heard.eq(raster.has_heard),
            raster.is_in_use.eq(self.is_announcing),
            contenders.payload.eq(patches.payload),
            self.busy.eq(patches.valid),
        ]
        if self.layer.learns:
            self._add_picker(m, patches.payload)
            m.d.comb += slider.number.eq(self.number)
        with m.FSM():
            with m.State("IDLE"), m.If(self.starts):
                m.next = "START" if self.layer.learns else "SETTLE"
            if self.layer.learns:
                self._show_chosen_patches(m, slider, patches)
            with m.State("SETTLE"):
                m.d.comb += [self.settles.eq(1), slider.scan.eq(1)]
                m.next = "COMPETE"
            with m.State("COMPETE"):
                m.d.comb += [contenders.valid.eq(patches.valid), patches.ready.eq(contenders.ready)]
                with m.If(taken(contenders) & patches.payload.is_end):
                    m.next = "IDLE"
        return m

    def _add_picker(self, m: Module, patch: Any) -> None:
        m.submodules.picker = self._picker = SpikePicker(self.layer, self.rows)
        wiring.connect(m, self._picker.operations, wiring.flipped(self.operations))
        self._next_step = Signal(name="next_step")
        steps = self.layer.connection.patch_steps
        (self._step,) = odometer(m, self._next_step, step=steps)
        m.d.comb += self._picker.planes.payload.eq(patch.planes[self._step.value])
        # Each position has steps of its own, numbered on from those of the position before it.
        number = times(patch.position, steps) + self._step.value
        m.d.sync += self.tasks.payload.value.eq(number)

    def _show_chosen_patches(self, m: Module, slider: PatchSlider, patches: Any) -> None:
        """The states that give the dense layer each chosen patch, step by step, after a reset."""
        tasks, patch, planes = self.tasks, patches.payload, self._picker.planes

        def order(kind: Task) -> Any:
            m.d.comb += [tasks.valid.eq(1), tasks.payload.kind.eq(kind)]
            return m.If(tasks.ready)

        with m.State("START"), order(Task.START):
            m.d.comb += slider.scan.eq(self.is_learning)
            m.d.sync += slider.mask.eq(Mux(self.is_learning, self.registers.patch_mask, 0))
            m.next = "SETTLE"
            with m.If(self.is_learning):
                m.next = "NEXT_PATCH"
        with m.State("NEXT_PATCH"), m.If(patches.valid):
            m.next = "REST"
            with m.If(patch.is_end):
                m.next = "FINISH"
        with m.State("REST"), order(Task.REST):
            m.next = "LOOK"
        with m.State("LOOK"):
            m.next = "NEXT_STEP"
            have_spikes = Cat(plane.any() for plane in patch.planes)
            with m.If(have_spikes.bit_select(self._step.value, 1)):
                m.next = "ORDER"
        with m.State("ORDER"), order(Task.UPDATE):
            m.next = "PICK"
        with m.State("PICK"):
            m.d.comb += planes.valid.eq(1)
            with m.If(planes.ready):
                m.next = "NEXT_STEP"
        with m.State("NEXT_STEP"):
            m.d.comb += [self._next_step.eq(1), patches.ready.eq(self._step.ends)]
            m.next = "LOOK"
            with m.If(self._step.ends):
                m.next = "NEXT_PATCH"
        with m.State("FINISH"), m.If(self.layer_is_idle):
            m.d.comb += patches.ready.eq(1)
            m.d.sync += slider.mask.eq(0)
            m.next = "SETTLE"
