"""The core's output: it makes the tokens that go back to the host."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import WORDS, Unit, drive
from trispike.hdl.network.judge import VERDICTS
from trispike.hdl.network.ports import Item, count_of, spike_stream
from trispike.model.plan.protocol import FAULT_SHIFT, MAX_CYCLES, VALUE_BITS, Fault, Token
from trispike.model.plan.structure import STEP_BITS


class Reporter(Unit):
    """Sends the host the last hidden layer's spikes, the read-out's verdicts, and the cycles.

    spikes:      the read-out's input. Each spike is reported, unless the sample `is_quiet`
    passed:      the same, once reported, on their way to the read-out
    verdicts:    the read-out's scores and classes
    faults:      those of this sample, which go with its class
    results:     the tokens for the host
    is_starved:  the core has nothing to do until the host sends more
    working:     the core is not waiting for the host, so that this cycle counts for the sample
    finish:      a pulse when the host has taken the sample's CLASS
    """

    def __init__(self, most_count: int, step_bits: int = STEP_BITS) -> None:
        self.step_bits = step_bits
        super().__init__(
            {
                "spikes": In(spike_stream(most_count)),
                "passed": Out(spike_stream(most_count)),
                "is_quiet": In(1),
                "verdicts": In(VERDICTS),
                "faults": In(len(Fault)),
                "is_starved": In(1),
                "results": Out(WORDS),
                "working": Out(1),
                "finish": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        results, spikes, verdicts = self.results, self.spikes, self.verdicts
        item = spikes.payload
        step, cycles = Signal(self.step_bits, reset_less=True), Signal(VALUE_BITS)
        reported, is_reported = Signal.like(count_of(item.count)), Signal()

        # A spike goes on only when it has been reported.
        is_owed = (item.kind == Item.SPIKE) & ~self.is_quiet & ~is_reported
        awaits_class = Signal()  # until then, the next sample's START must wait too
        may_pass = ~is_owed & ~awaits_class
        m.d.comb += [
            *drive(self.passed, valid=spikes.valid & may_pass, payload=item),
            spikes.ready.eq(self.passed.ready & may_pass),
        ]
        with m.If(self.finish):
            m.d.sync += awaits_class.eq(0)
        with m.If(spikes.valid & spikes.ready):
            m.d.sync += [is_reported.eq(0), awaits_class.eq(item.kind == Item.END)]
            with m.If(item.kind == Item.STEP):
                m.d.sync += step.eq(item.value)

        def send(token: Any) -> None:
            m.d.sync += drive(results, valid=1, payload=token)

        # Every token is taken before the next is made, so that `finish` follows CLASS.
        with m.If(results.ready):
            m.d.sync += results.valid.eq(0)
        m.d.sync += self.finish.eq(0)
        with m.FSM():
            with m.State("IDLE"), m.If(~results.valid):
                with m.If(verdicts.valid & (verdicts.payload.kind == Token.CLASS)):
                    send(Token.CYCLES.of() | cycles)
                    m.next = "CLASS"
                with m.Elif(verdicts.valid):
                    send(verdicts.payload.as_value())
                    m.d.comb += verdicts.ready.eq(1)
                with m.Elif(spikes.valid & is_owed):
                    send(Token.STEP.of() | step)
                    m.d.sync += reported.eq(reported + 1)
                    m.next = "SPIKE"
            with m.State("SPIKE"), m.If(~results.valid):
                send(Token.SPIKE.of() | item.value)
                with m.If(reported == count_of(item.count)):
                    m.d.sync += [is_reported.eq(1), reported.eq(0)]
                m.next = "IDLE"
            with m.State("CLASS"), m.If(~results.valid):
                send(verdicts.payload.as_value() | self.faults.shift_left(FAULT_SHIFT))
                m.d.comb += verdicts.ready.eq(1)
                m.next = "FINISH"
            with m.State("FINISH"), m.If(results.ready):
                m.d.sync += self.finish.eq(1)
                m.next = "IDLE"

        m.d.sync += self.working.eq(~self.is_starved & ~(results.valid & ~results.ready))
        with m.If(self.finish):
            m.d.sync += cycles.eq(0)
        with m.Elif(self.working & (cycles != MAX_CYCLES)):
            m.d.sync += cycles.eq(cycles + 1)
        return m
