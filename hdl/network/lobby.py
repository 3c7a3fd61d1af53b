"""Lets the next sample wait, and its image load, while this one runs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, pass_on
from trispike.hdl.network.intake import FAULT_BITS, announcement_port
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import Structure


class Lobby(Unit):
    """Lets the next sample wait, and its image load, while this one runs.

    It stands behind the intake, and shows the core the same ports for the sample that runs.

    waiting, arrivals, is_whole, its_faults:  the intake's `sample`, `events`, `closed` and `faults`
    releases:    the intake, once its sample runs and is whole
    owes:        a class, for the sample that runs or for the one ahead of it
    is_encoded:  the encoder has sent the END of the image that runs. If the lobby `overlaps` them,
                 an image that differs only in its number and label may then follow at once
    sample, encode, events, open, closed, faults, finish:  as the intake's
    """

    def __init__(self, structure: Structure, overlaps: bool) -> None:
        self.overlaps = overlaps
        super().__init__(
            {
                "waiting": In(announcement_port(structure)),
                "arrivals": In(spike_stream()),
                "is_whole": In(1),
                "its_faults": In(FAULT_BITS),
                "releases": Out(1),
                "is_encoded": In(1),
                "sample": Out(announcement_port(structure)),
                "encode": Out(1),
                "events": Out(spike_stream()),
                "open": Out(1),
                "closed": Out(1),
                "owes": Out(1),
                "faults": Out(FAULT_BITS),
                "finish": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        arrivals, events, is_waiting = self.arrivals, self.events, Signal()
        is_start, is_free = arrivals.payload.kind == Item.START, ~events.valid | events.ready
        # START is taken at once, so that the pixels behind it can come.
        m.d.comb += arrivals.ready.eq(is_start | ~is_waiting & is_free)
        with m.If(is_free):
            m.d.sync += events.valid.eq(arrivals.valid & ~is_start & ~is_waiting)
            m.d.sync += events.payload.eq(arrivals.payload)
        with m.If(arrivals.valid & is_start):
            m.d.sync += is_waiting.eq(1)
        faults, is_trailed, follows = Signal.like(self.faults), Signal(), Signal()
        if self.overlaps:
            m.d.comb += follows.eq(self._may_follow(m, is_waiting, faults) & ~is_trailed)
        with m.If(is_waiting & ~self.open):
            m.d.sync += pass_on(self.waiting, self.sample, *self.sample.signature.members)
        with m.If(is_waiting & ~self.open | follows):
            m.d.sync += [is_waiting.eq(0), self.sample.number.eq(self.waiting.number)]
            m.d.sync += [self.open.eq(1), self.closed.eq(0), is_trailed.eq(follows)]
            m.d.sync += [events.valid.eq(1), events.payload.kind.eq(Item.START)]

        is_in = self.is_whole & ~self.closed & ~is_waiting & ~arrivals.valid & ~events.valid
        m.d.sync += [self.releases.eq(is_in), self.encode.eq(is_in & self.sample.is_image)]
        with m.If(is_in):
            m.d.sync += [self.closed.eq(1), faults.eq(self.its_faults)]
        m.d.comb += [
            self.faults.eq(Mux(is_trailed, 0, faults)),
            self.owes.eq(self.closed | is_trailed),
        ]
        with m.If(self.finish & is_trailed):
            m.d.sync += is_trailed.eq(0)
        with m.Elif(self.finish):
            m.d.sync += [self.open.eq(0), self.closed.eq(0)]
        return m

    def _may_follow(self, m: Module, is_waiting: Signal, faults: Signal) -> Value:
        """The layers read their sample's flags throughout, so the two must have the same."""
        was_encoded, is_alike = Signal(), Signal()
        waiting, running = (
            Cat(each.is_image, each.is_quiet, each.wants_scores, each.continues, each.learners)
            for each in (self.waiting, self.sample)
        )
        is_plain = ~self.sample.learners.any() & ~self.sample.continues & ~faults.any()
        m.d.sync += is_alike.eq(is_waiting & is_plain & (waiting == running))
        m.d.sync += was_encoded.eq((was_encoded | self.is_encoded) & self.closed)
        return is_waiting & is_alike & was_encoded & self.closed & ~self.finish
