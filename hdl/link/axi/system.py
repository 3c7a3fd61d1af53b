"""The core with tokens and results on AXI4-Stream, and its registers and state on AXI4-Lite."""

from typing import Any

from amaranth import ClockDomain, ClockSignal, Module, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, bundle, drive, pass_on
from trispike.hdl.link.axi.interrupt import Interrupter
from trispike.hdl.link.axi.lite import LiteBridge, lite_port
from trispike.hdl.network.tokens import TOKEN
from trispike.hdl.system import TOP, make_core
from trispike.hdl.target import Target
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.registers import WORD_BITS

AXI_TOP = f"{TOP}_axi"


def stream_port(**more: int) -> wiring.Signature:
    return wiring.Signature({**bundle(tdata=WORD_BITS, tvalid=1, **more).members, "tready": In(1)})


class AxiSystem(Unit):
    """A spiking network behind AXI4-Stream and AXI4-Lite.

    No output depends on an input within a cycle, as AXI demands.

    aclk, aresetn:  the clock, and a synchronous reset that is active low
    s_axis:         the tokens of samples
    m_axis:         the results. `tlast` marks a sample's class
    s_axil:         the registers and the memories, a word for each item
    irq:            high while a cause of the interrupt is both pending and enabled
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        super().__init__(
            {
                "aclk": In(1),
                "aresetn": In(1),
                "s_axis": In(stream_port()),
                "m_axis": Out(stream_port(tlast=1)),
                "s_axil": In(lite_port(target)),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = ClockDomain(local=True)
        m.d.comb += [ClockSignal().eq(self.aclk), ResetSignal().eq(~self.aresetn)]
        m.submodules.core = core = make_core(self.target)
        m.submodules.lite = lite = LiteBridge(self.target)
        m.submodules.tokens = tokens = SyncFIFO(width=WORD_BITS, depth=2)
        host, source, sink = core.host, self.s_axis, self.m_axis
        wiring.connect(m, wiring.flipped(self.s_axil), lite.axi)
        wiring.connect(m, lite.bus, host.bus)
        wiring.connect(m, host.answer, lite.answer)
        wiring.connect(m, tokens.r_stream, host.tokens)

        # A sample that has begun is always taken to its end.
        is_open = Signal()
        with m.If(source.tvalid & source.tready):
            with m.If(source.tdata[VALUE_BITS:] == Token.BEGIN):
                m.d.sync += is_open.eq(1)
            with m.Elif(source.tdata == Token.END.of()):
                m.d.sync += is_open.eq(0)
        m.d.comb += [
            source.tready.eq(tokens.w_rdy & ~lite.busy & (is_open | ~lite.hold)),
            *drive(tokens, w_en=source.tvalid & source.tready, w_data=source.tdata),
            *drive(lite, in_sample=host.in_sample, token_waits=tokens.r_rdy),
            *drive(sink, tdata=host.results.payload, tvalid=host.results.valid),
            sink.tlast.eq(TOKEN(host.results.payload).kind == Token.CLASS),
            host.results.ready.eq(sink.tready),
        ]

        m.submodules.interrupter = interrupter = Interrupter()
        m.d.comb += [
            *drive(interrupter, result=sink.tdata, is_offered=sink.tvalid),
            *pass_on(lite, interrupter, "enabled", "cleared"),
            interrupter.is_taken.eq(sink.tvalid & sink.tready),
            lite.pending.eq(interrupter.pending),
            self.irq.eq(interrupter.irq),
        ]
        return m
