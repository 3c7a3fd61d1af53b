"""Gives the board to one host at a time, and lets each of its requests be served once."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib.wiring import Out

from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import Unit, drive
from trispike.hdl.link.ethernet.datagrams import NOTICE, PEER, SHAPE
from trispike.hdl.link.ports import Verdict
from trispike.model.plan.protocol import HELLO_LEAP, Code

DELAY_CYCLES = 3  # from a request to its verdict


class Holder(Unit):
    """Gives the board to one host at a time, and lets each of its requests be served once.

    Sequence numbers go on from host to host, so none is ever good twice. A new host learns the last
    one from a KNOCK, and its HELLO must leap from there. It holds the board until its BYE. After
    `hold_cycles` of silence another host's HELLO may take over.

    requests:  the oldest that has arrived
    judged:    the same, for the server
    verdict:   whether to serve it, to repeat its reply or to drop it
    notice:    the answer to a KNOCK, or to a host that does not hold the board
    """

    def __init__(self, hold_cycles: int) -> None:
        self.hold_cycles = hold_cycles
        super().__init__(SHAPE.turns | {"notice": Out(NOTICE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        requests, judged, request = self.requests, self.judged, self.requests.payload
        holder: Any = Signal(PEER)
        last_served = Signal.like(request.sequence)
        is_held = Signal()
        hold_left = Signal(range(-1, self.hold_cycles + 1), init=-1)
        has_lapsed = hold_left[-1]
        with m.If(~has_lapsed):
            m.d.sync += hold_left.eq(hold_left - 1)

        # The comparisons are wide, and take two cycles.
        behind = Signal(signed(len(last_served)))
        same_fields = Signal(len(PEER.members))
        peer = PEER(request.peer)
        m.d.sync += behind.eq(last_served - request.sequence)
        m.d.sync += same_fields.eq(Cat(peer[name] == holder[name] for name in PEER.members))
        is_next = Signal()
        is_leap = Signal()
        is_repeat = Signal()
        is_holder = Signal()
        may_take = Signal()
        m.d.sync += [
            is_next.eq(behind == -1),
            is_leap.eq(behind == -HELLO_LEAP),
            is_repeat.eq(is_below(behind.as_unsigned(), SHAPE.slots)),
            is_holder.eq(is_held & same_fields.all()),
            may_take.eq(~is_held | has_lapsed | same_fields.all()),
        ]

        waited = Signal(DELAY_CYCLES)
        m.d.sync += waited.eq(Mux(judged.ready, 0, Cat(requests.valid, waited)))
        m.d.comb += drive(judged, valid=waited[-1], payload=request)
        m.d.comb += requests.ready.eq(judged.ready)

        def give_notice(if_free: Code) -> None:
            """Has the server send a reply without serving, which the notice then replaces."""
            m.d.sync += self.verdict.eq(Verdict.REPEAT)
            m.d.sync += drive(
                self.notice,
                is_due=1,
                code=Mux(may_take, if_free, Code.BUSY),
                argument=Mux(may_take, last_served, holder.ip_address),
            )

        with m.If(~judged.valid):
            m.d.sync += [self.verdict.eq(Verdict.DROP), self.notice.is_due.eq(0)]
            with m.If(request.code == Code.KNOCK):
                give_notice(if_free=Code.KNOCK)
            with m.Elif((request.code == Code.HELLO) & is_leap & may_take):
                m.d.sync += self.verdict.eq(Verdict.SERVE)
            with m.Elif(~is_holder):
                give_notice(if_free=Code.NOT_GREETED)
            with m.Elif(is_next & (request.code != Code.BYE)):
                m.d.sync += self.verdict.eq(Verdict.SERVE)
            with m.Elif(is_repeat):
                m.d.sync += self.verdict.eq(Verdict.REPEAT)

        with m.If(judged.ready):
            is_served = self.verdict == Verdict.SERVE
            with m.If(is_served):
                m.d.sync += [
                    last_served.eq(request.sequence),
                    holder.eq(request.peer),
                    is_held.eq(1),
                ]
            with m.If(is_served | (is_holder & (request.code == Code.KNOCK))):
                m.d.sync += hold_left.eq(self.hold_cycles)
            with m.If(is_holder & is_next & (request.code == Code.BYE)):
                m.d.sync += is_held.eq(0)
        return m
