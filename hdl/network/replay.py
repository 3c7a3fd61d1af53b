"""A sample with one label is learnt only once it has been answered, and so must run again."""

import math
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network.ports import Item, spike_stream
from trispike.model.plan.structure import STEP_BITS

WORD_PLACE_BITS = 4  # an entry has a bit for each of 16 neighbouring inputs


class Replay(Unit):
    """Keeps a sample's input spikes, and plays them again for the gated rule's second pass.

    A step takes an entry for each word of 16 inputs that has a spike, or one entry if it has no
    spike. So any sample of up to `steps` fits, however many spikes it has.

    heard:        each item of a sample, with no step left out
    is_too_long:  the sample since the last START has more than `steps`
    play:         a pulse that begins the replay
    spikes:       the sample again, from START to END
    """

    def __init__(self, inputs: int, steps: int) -> None:
        self.steps = steps
        self.words = math.ceil(inputs / (1 << WORD_PLACE_BITS))
        self.entry = data.StructLayout(
            {"bits": min(inputs, 1 << WORD_PLACE_BITS), "word": range(self.words), "ends_step": 1}
        )
        super().__init__(
            {
                "heard": In(flow(kind=Item, value=STEP_BITS)),
                "is_too_long": Out(1),
                "play": In(1),
                "spikes": Out(spike_stream()),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        store, fetch = memory(m, "entries", self.entry, self.steps * self.words)
        self._play(m, fetch, self._keep(m, store))
        return m

    def _keep(self, m: Module, store: Any) -> Signal:
        """Stores what it hears. Returns the count of steps that it holds."""
        heard = self.heard
        held: Any = Signal(self.entry)
        steps, filled = Signal(range(self.steps + 1)), Signal(range(self.steps * self.words + 1))
        word = heard.value[WORD_PLACE_BITS:][: len(held.word)]
        bit = Cat(heard.value[:WORD_PLACE_BITS] == place for place in range(len(held.bits)))
        closes, is_full = heard.kind == Item.CLOSE, steps == self.steps
        m.d.comb += drive(store, addr=filled, data=Cat(held.bits, held.word, closes))
        with m.If(store.en):
            m.d.sync += filled.eq(filled + 1)
        with m.If(heard.valid & (heard.kind == Item.START)):
            m.d.sync += [steps.eq(0), filled.eq(0), held.eq(0), self.is_too_long.eq(0)]
        with m.Elif(heard.valid & is_full):
            m.d.sync += self.is_too_long.eq(self.is_too_long | closes)
        with m.Elif(heard.valid & closes):
            m.d.comb += store.en.eq(1)
            m.d.sync += [steps.eq(steps + 1), held.bits.eq(0)]
        with m.Elif(heard.valid & (heard.kind == Item.SPIKE)):
            is_same = word == held.word
            m.d.comb += store.en.eq(~is_same & held.bits.any())
            m.d.sync += drive(held, word=word, bits=Mux(is_same, held.bits, 0) | bit)
        return steps

    def _play(self, m: Module, fetch: Any, steps: Signal) -> None:
        spikes, step = self.spikes, Signal.like(steps)
        entry: Any = Signal(self.entry)
        lowest = Signal(WORD_PLACE_BITS)
        for place in reversed(range(len(entry.bits))):
            with m.If(entry.bits[place]):
                m.d.comb += lowest.eq(place)
        with m.If(spikes.ready):
            m.d.sync += spikes.valid.eq(0)

        def send(item: Item, value: Any = 0) -> None:
            m.d.sync += [spikes.valid.eq(1), *drive(spikes.payload, kind=item, value=value)]

        is_free = ~spikes.valid | spikes.ready
        with m.FSM():
            with m.State("IDLE"), m.If(self.play):
                send(Item.START)
                m.d.sync += [fetch.addr.eq(0), step.eq(0)]
                m.next = "OPEN"
            with m.State("OPEN"), m.If(is_free):
                with m.If(step == steps):
                    send(Item.END)
                    m.next = "IDLE"
                with m.Else():
                    send(Item.STEP, step)
                    m.next = "FETCH"
            with m.State("FETCH"):
                m.d.sync += [entry.eq(fetch.data), fetch.addr.eq(fetch.addr + 1)]
                m.next = "SPIKES"
            with m.State("SPIKES"), m.If(is_free):
                with m.If(entry.bits.any()):
                    send(Item.SPIKE, Cat(lowest, entry.word))
                    m.d.sync += entry.bits.eq(entry.bits & (entry.bits - 1))  # clears the lowest
                with m.Elif(entry.ends_step):
                    send(Item.CLOSE)
                    m.d.sync += step.eq(step + 1)
                    m.next = "OPEN"
                with m.Else():
                    m.next = "FETCH"
