"""The layer of `model.network.patches`: chosen patches learn, then every position competes."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring

from trispike.hdl.lib.ports import PROBE, Unit, connect_registers, drive, pass_on
from trispike.hdl.network.dense_layer import DenseLayer, layer_ports
from trispike.hdl.network.patches.picker import SpikePicker
from trispike.hdl.network.patches.pooling import Pooling
from trispike.hdl.network.patches.windows import SlidingWindow
from trispike.model.plan.protocol import Token
from trispike.model.plan.structure import Structure


class ConvLayer(Unit):
    def __init__(self, structure: Structure, lanes: int) -> None:
        self.structure, self.lanes = structure, lanes
        super().__init__(layer_ports(structure))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, competing = self.structure, Signal()
        m.submodules.store = store = SlidingWindow(structure.conv)
        m.submodules.picker = picker = SpikePicker(structure, self.lanes)
        m.submodules.dense = dense = DenseLayer(structure, self.lanes)
        m.submodules.pooling = pooling = Pooling(structure)

        connect_registers(m, self.registers, dense)
        for ends in (
            (wiring.flipped(self.access), dense.access),
            (dense.answer, wiring.flipped(self.answer)),
            (wiring.flipped(self.events), store.events),
            (dense.strongest, pooling.strongest),
            (pooling.spikes, wiring.flipped(self.spikes)),
            (pooling.features, wiring.flipped(self.features)),
        ):
            wiring.connect(m, *ends)
        picked = picker.picked
        acts = competing & picked.valid
        m.d.comb += [
            *drive(
                dense, number=self.number, learning=~competing, decay=self.begin & self.learning
            ),
            dense.spikes.ready.eq(1),
            *drive(
                dense.operation,
                restart=acts & picked.is_first,
                add=acts & ~picked.is_end,
                commit=acts & picked.is_end,
                source=picked.source,
                neuron=picked.neuron,
                fresh=1,
                first=1,
            ),
            pooling.strongest.found.eq(competing & dense.strongest.found),
            *drive(pooling, begin=self.begin),
            *drive(picker, every_row=competing),
            picker.windows.payload.eq(store.windows.payload),
            *drive(self.activity, reads=dense.operation.add, learns=dense.busy & self.busy),
            *pass_on(dense.probe, self.probe, *PROBE.members),
        ]
        with m.If(pooling.probe.valid):
            m.d.comb += pass_on(pooling.probe, self.probe, *PROBE.members)
        with m.If(competing):
            m.d.comb += [
                picker.pull.eq(pooling.has_room),
                store.windows.ready.eq(picker.windows.ready),
            ]
            m.d.comb += picker.windows.valid.eq(store.windows.valid)
        self._schedule(m, competing, store, picker, dense, pooling.busy)
        return m

    def _schedule(
        self, m: Module, competing: Signal, store: Unit, picker: Unit, dense: Unit, pooling: Signal
    ) -> None:
        shape, picked, events = self.structure.conv, picker.picked, dense.events
        position = Signal(range(shape.positions + 1))
        first_step = Signal(range(shape.positions * shape.steps + 1))
        step, source = Signal.like(picked.step), Signal.like(picked.source)
        is_chosen = Signal()
        m.d.sync += is_chosen.eq(((position ^ self.number) & self.registers.patch_mask) == 0)

        def send(token: Token, value: Any, then: str) -> None:
            m.d.comb += drive(events, valid=1, payload=token.of() | value)
            with m.If(events.ready):
                m.next = then

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.begin):
                m.d.sync += [position.eq(0), first_step.eq(0)]
                m.next = "FILL"
            with m.State("FILL"), m.If(store.filled & ~dense.busy):
                m.d.comb += drive(store, scan=1, keep=self.learning)
                with m.If(self.learning):
                    m.next = "CHOOSE"
                with m.Else():
                    m.d.sync += competing.eq(1)
                    m.next = "COMPETE"
            with m.State("CHOOSE"):
                with m.If(position == shape.positions):
                    m.d.comb += store.scan.eq(1)
                    m.d.sync += competing.eq(1)
                    m.next = "COMPETE"
                with m.Elif(store.windows.valid):
                    m.d.comb += [store.windows.ready.eq(1), picker.windows.valid.eq(is_chosen)]
                    m.d.comb += dense.begin.eq(is_chosen)
                    m.d.sync += position.eq(position + 1)
                    with m.If(is_chosen):
                        m.next = "PULL"
                    with m.Else():
                        m.next = "LEAVE"
            with m.State("PULL"):
                m.d.comb += picker.pull.eq(1)
                m.next = "PICK"
            with m.State("PICK"), m.If(picked.valid):
                m.d.sync += [step.eq(picked.step), source.eq(picked.source)]
                with m.If(picked.is_end):
                    m.next = "END"
                with m.Elif(picked.is_first | (picked.step != step)):
                    m.next = "STEP"
                with m.Else():
                    m.next = "INPUT"
            with m.State("STEP"):
                send(Token.STEP, first_step + step, then="INPUT")
            with m.State("INPUT"):
                send(Token.INPUT, source, then="PULL")
            with m.State("END"):
                send(Token.END, 0, then="LEAVE")
            with m.State("LEAVE"), m.If(~dense.busy):
                m.d.sync += first_step.eq(first_step + shape.steps)
                m.next = "CHOOSE"
            with m.State("COMPETE"), m.If(~pooling):
                m.d.sync += competing.eq(0)
                m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        m.d.comb += self.waiting.eq(fsm.ongoing("IDLE") | fsm.ongoing("FILL"))
