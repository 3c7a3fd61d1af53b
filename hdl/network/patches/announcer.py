"""The output of a layer of patches: each winner spikes for its kernel and its pooling cell."""

from typing import Any

from amaranth import Module
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, drive, stream_of
from trispike.hdl.network.patches.contest import winner_layout
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import LayerShape


class Announcer(Unit):
    """Sends the winners of a convolution's positions on as spikes.

    For a hidden layer that follows, each winner is a step, numbered by its position. A read-out
    only adds them up, so if this layer `is_last` they share one step. A STEP then only tells the
    host a winner's position, and is left out if the sample `is_quiet`.

    starts:     a pulse when a sample starts
    busy:       high from then until the END has been sent
    has_heard:  some input of the sample has spiked, which the END passes on
    winners:    from the contest
    spikes:     the layer's output
    """

    def __init__(self, layer: LayerShape, is_last: bool) -> None:
        self.is_last = is_last
        super().__init__(
            {
                "starts": In(1),
                "has_heard": In(1),
                "busy": Out(1),
                "is_quiet": In(1),
                "winners": In(stream_of(winner_layout(layer))),
                "spikes": Out(spike_stream()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        spikes, winners, winner = self.spikes, self.winners, self.winners.payload
        is_free = ~spikes.valid | spikes.ready
        with m.If(spikes.ready):
            m.d.sync += spikes.valid.eq(0)

        def send(kind: Item, value: Any, then: str, takes_winner: bool = False) -> None:
            with m.If(is_free):
                m.d.sync += [spikes.valid.eq(1), *drive(spikes.payload, kind=kind, value=value)]
                m.d.comb += winners.ready.eq(takes_winner)
                m.next = then

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.starts):
                m.next = "START"
            with m.State("START"):
                send(Item.START, 0, then="OPEN" if self.is_last else "NEXT")
            with m.State("NEXT"), m.If(winners.valid):
                with m.If(winner.is_end):
                    m.d.comb += winners.ready.eq(1)
                    m.next = "CLOSE" if self.is_last else "END"
                with m.Elif(self.is_quiet & self.is_last):
                    send(Item.SPIKE, winner.output, then="NEXT", takes_winner=True)
                with m.Else():
                    send(Item.STEP, winner.position, then="SPIKE")
            with m.State("SPIKE"):
                following = "NEXT" if self.is_last else "CLOSE"
                send(Item.SPIKE, winner.output, then=following, takes_winner=True)
            if self.is_last:
                with m.State("OPEN"):
                    send(Item.STEP, 0, then="NEXT")
            with m.State("CLOSE"):
                send(Item.CLOSE, 0, then="END" if self.is_last else "NEXT")
            with m.State("END"):
                send(Item.END, self.has_heard, then="IDLE")
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        return m
