"""Frees the intake early, so that the host's next sample can come while this one runs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, pass_on
from trispike.hdl.network.intake import FAULT_BITS, announcement_port
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import Structure


class Lobby(Unit):
    """Lets the next sample wait, and its image load, while this one runs.

    It stands behind the intake. For the sample that runs it has the intake's own ports: `sample`,
    `encode`, `events`, `open`, `closed`, `faults` and `finish`.

    waiting:        the intake's `sample`
    arrivals:       the intake's `events`
    intake_closed:  the intake has had the END of its sample
    intake_faults:  the faults of that sample
    releases:       lets the intake take another, once its sample is complete and runs
    owes_class:     the running sample, or the one ahead of it, has ended and awaits its answer
    is_encoded:     the encoder has sent the END of the running image. If the lobby `overlaps`
                    samples, an image that differs only in its number and label may then follow at
                    once
    """

    def __init__(self, structure: Structure, overlaps: bool) -> None:
        self.overlaps = overlaps
        super().__init__(
            {
                "waiting": In(announcement_port(structure)),
                "arrivals": In(spike_stream()),
                "intake_closed": In(1),
                "intake_faults": In(FAULT_BITS),
                "releases": Out(1),
                "is_encoded": In(1),
                "sample": Out(announcement_port(structure)),
                "encode": Out(1),
                "events": Out(spike_stream()),
                "open": Out(1),
                "closed": Out(1),
                "owes_class": Out(1),
                "faults": Out(FAULT_BITS),
                "finish": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        arrivals, events = self.arrivals, self.events
        is_waiting = Signal()  # the intake's sample has begun, but does not run yet
        is_start = arrivals.payload.kind == Item.START
        is_free = ~events.valid | events.ready
        # START is taken at once, so that the pixels behind it can come.
        m.d.comb += arrivals.ready.eq(is_start | (~is_waiting & is_free))
        with m.If(is_free):
            m.d.sync += events.valid.eq(arrivals.valid & ~is_start & ~is_waiting)
            m.d.sync += events.payload.eq(arrivals.payload)
        with m.If(arrivals.valid & is_start):
            m.d.sync += is_waiting.eq(1)
        faults = Signal.like(self.faults)
        follows = Signal()  # the waiting sample starts now, before the running one is answered
        has_one_ahead = Signal()  # the running sample started so, and that answer is still due
        if self.overlaps:
            m.d.comb += follows.eq(self._may_follow(m, is_waiting, faults) & ~has_one_ahead)
        with m.If(is_waiting & ~self.open):
            m.d.sync += pass_on(self.waiting, self.sample, *self.sample.signature.members)
        with m.If((is_waiting & ~self.open) | follows):
            m.d.sync += [is_waiting.eq(0), self.sample.number.eq(self.waiting.number)]
            m.d.sync += [self.open.eq(1), self.closed.eq(0), has_one_ahead.eq(follows)]
            m.d.sync += [events.valid.eq(1), events.payload.kind.eq(Item.START)]

        has_arrived = (
            self.intake_closed & ~self.closed & ~is_waiting & ~arrivals.valid & ~events.valid
        )
        m.d.sync += [
            self.releases.eq(has_arrived),
            self.encode.eq(has_arrived & self.sample.is_image),
        ]
        with m.If(has_arrived):
            m.d.sync += [self.closed.eq(1), faults.eq(self.intake_faults)]
        m.d.comb += [
            self.faults.eq(Mux(has_one_ahead, 0, faults)),
            self.owes_class.eq(self.closed | has_one_ahead),
        ]
        with m.If(self.finish & has_one_ahead):
            m.d.sync += has_one_ahead.eq(0)
        with m.Elif(self.finish):
            m.d.sync += [self.open.eq(0), self.closed.eq(0)]
        return m

    def _may_follow(self, m: Module, is_waiting: Signal, faults: Signal) -> Value:
        """Whether the waiting sample may start before the running one has been answered.

        The layers read their sample's flags throughout, so the two must have the same flags.
        """
        was_encoded, is_alike = Signal(), Signal()
        waiting, running = (
            Cat(each.is_image, each.is_quiet, each.wants_scores, each.continues, each.learners)
            for each in (self.waiting, self.sample)
        )
        is_plain = ~self.sample.learners.any() & ~self.sample.continues & ~faults.any()
        m.d.sync += is_alike.eq(is_waiting & is_plain & (waiting == running))
        m.d.sync += was_encoded.eq((was_encoded | self.is_encoded) & self.closed)
        return is_waiting & is_alike & was_encoded & self.closed & ~self.finish
