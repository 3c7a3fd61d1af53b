"""The AXI form's interrupt."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit
from trispike.hdl.link.axi.addresses import Interrupt
from trispike.model.plan.protocol import FAULT_SHIFT, VALUE_BITS, Fault, Token
from trispike.model.plan.registers import WORD_BITS


class Interrupter(Unit):
    """Watches the results, and raises `irq` for as long as a cause is both pending and enabled.

    result:    the token that the core offers, while it `is_offered`; it leaves when it `is_taken`
    enabled:   a bit for each cause
    pending:   likewise. A class and a fault stay pending until they are `cleared`
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "result": In(WORD_BITS),
                "is_offered": In(1),
                "is_taken": In(1),
                "enabled": In(len(Interrupt)),
                "cleared": In(len(Interrupt)),
                "pending": Out(len(Interrupt)),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        is_classified = self.is_taken & (self.result[VALUE_BITS:] == Token.CLASS)
        is_faulty = is_classified & self.result[FAULT_SHIFT:][: len(Fault)].any()
        arising = Mux(is_classified, Interrupt.CLASSIFIED, 0) | Mux(is_faulty, Interrupt.FAULT, 0)
        # One that arises in the cycle that clears it is not lost.
        kept = Signal(len(Interrupt))
        m.d.sync += kept.eq((kept & ~self.cleared) | arising)
        m.d.comb += self.pending.eq(kept | Mux(self.is_offered, Interrupt.RESULT_WAITS, 0))
        m.d.sync += self.irq.eq((self.pending & self.enabled).any())
        return m
