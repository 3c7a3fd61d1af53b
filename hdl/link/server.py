"""Carries out requests, and keeps their replies for a host that has to ask again."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import BUS, HOST, SETTLE_CYCLES, Unit, drive, pass_on, taken
from trispike.hdl.link.ports import LinkShape, Verdict
from trispike.hdl.link.request_queue import CONTENTS, RequestQueue
from trispike.model.plan.protocol import OFFSET_BITS, REPLY_WITHIN_CYCLES, Code
from trispike.model.plan.registers import WORD_BITS

# What a link offers to a system, whatever its transport.
LINK_PORTS = {
    "core": Out(HOST),
    "reset_core": Out(1),
    "idle": Out(1),  # nothing more will be sent until a request comes
}


def add_server(
    m: Module, link: Unit, shape: LinkShape, is_spread: bool, arrivals: Any, turns: Unit
) -> Any:
    """All of a link between its receiver and its sender. Returns the port for the sender."""
    m.submodules.queue = queue = RequestQueue(shape, is_spread)
    m.submodules.turns = turns
    m.submodules.server = server = Server(shape)
    wiring.connect(m, arrivals, queue.arrivals)
    wiring.connect(m, queue.requests, turns.requests)
    wiring.connect(m, turns.judged, server.requests)
    wiring.connect(m, queue.contents, server.contents)
    wiring.connect(m, server.core, wiring.flipped(link.core))
    m.d.comb += [server.verdict.eq(turns.verdict), link.reset_core.eq(server.reset_core)]
    m.d.comb += link.idle.eq(queue.empty & ~server.departures.busy)
    return server.departures


class Server(Unit):
    """Carries out requests on the core, and keeps their replies for a host that has to ask again.

    With several slots, it serves the next request while a reply is being sent.

    requests:    the header of the one whose turn it is
    verdict:     whether to serve it, to repeat its reply or to drop it
    contents:    its argument and its items
    departures:  the reply, for the sender
    core:        the core that it serves
    reset_core:  a HELLO has come
    """

    def __init__(self, shape: LinkShape) -> None:
        self.shape = shape
        super().__init__(
            {
                "requests": In(stream.Signature(shape.request)),
                "verdict": In(2),
                "contents": In(CONTENTS),
                "departures": Out(shape.departures),
                "core": Out(HOST),
                "reset_core": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core, contents, departures = self.core, self.contents, self.departures
        request, words = self.requests.payload, contents.words
        # The header of the reply in the making. `tokens` counts all that the core took since HELLO.
        sizes = {"code": len(departures.code), "count": len(departures.count)}
        reply: Any = Signal(data.StructLayout(sizes | {"tokens": OFFSET_BITS}))
        keep, load = self._keep_replies(m, reply)
        begin_reply, is_full = self._count_items(m, reply.count)
        bus, is_bus_idle = self._bus(m)

        timer = Signal(range(REPLY_WITHIN_CYCLES + 1))
        has_settled = timer[(SETTLE_CYCLES - 1).bit_length()]
        is_overdue = timer[-1]
        feeds = Signal()  # this STREAM's tokens begin where the core has stopped
        timer_counter = counter(m, timer)
        token_counter = counter(m, reply.tokens)
        m.d.comb += [core.tokens.payload.eq(words.payload), bus.data.eq(words.payload)]
        m.d.comb += timer_counter.advance.eq(1)
        m.d.sync += self.reset_core.eq(0)

        with m.FSM():
            with m.State("WAIT"), m.If(self.requests.valid):
                m.next = "DONE"
                with m.If(self.verdict == Verdict.SERVE):
                    m.next = "START"
                with m.Elif(self.verdict == Verdict.REPEAT):
                    m.next = "LOAD_REPLY"
            with m.State("START"):
                m.d.comb += [begin_reply.eq(1), timer_counter.clear.eq(1)]
                m.d.sync += reply.code.eq(request.code)
                m.next = "KEEP_REPLY"
                is_access = request.code.matches(Code.READ, Code.WRITE)
                with m.If(request.code == Code.HELLO):
                    m.d.sync += self.reset_core.eq(1)
                    m.d.comb += token_counter.clear.eq(1)
                with m.Elif(request.code == Code.STREAM):
                    m.next = "CHECK_OFFSET"
                with m.Elif(is_access & core.in_sample):
                    m.d.sync += reply.code.eq(Code.REFUSED)
                with m.Elif(is_access):
                    m.next = "SEEK"
            with m.State("SEEK"):
                m.d.comb += [contents.feed.eq(1), words.ready.eq(bus.ready)]
                m.d.comb += bus.seek.eq(words.valid)
                with m.If(taken(words)):
                    m.next = "ACCESS"
            with m.State("ACCESS"):
                is_read = request.code == Code.READ
                m.d.comb += [
                    contents.feed.eq(1),
                    words.ready.eq(bus.ready),
                    timer_counter.clear.eq(1),
                ]
                m.d.comb += drive(bus, read=words.valid & is_read, write=words.valid & ~is_read)
                with m.If(contents.exhausted & is_bus_idle):
                    m.next = "SETTLE"
            with m.State("SETTLE"), m.If(has_settled):
                m.next = "KEEP_REPLY"
            with m.State("CHECK_OFFSET"):
                # After a request that was not taken whole, those behind it only collect results.
                m.d.comb += [contents.feed.eq(1), words.ready.eq(1)]
                m.d.sync += feeds.eq(words.payload[:OFFSET_BITS] == reply.tokens)
                with m.If(words.valid):
                    m.next = "STREAM"
            with m.State("STREAM"):
                m.d.comb += [contents.feed.eq(1), words.ready.eq(core.tokens.ready)]
                m.d.comb += core.tokens.valid.eq(words.valid & feeds)
                m.d.comb += [
                    token_counter.advance.eq(taken(core.tokens)),
                    core.results.ready.eq(~is_full),
                ]
                is_drained = (contents.exhausted | ~feeds) & ~core.owes_class
                # The next request brings more tokens, and will collect what is still owed. One
                # without tokens never gives way, so that silence still means a time-out.
                gives_way = feeds & contents.exhausted & contents.another_waits
                gives_way &= request.count.any()
                with m.If(is_drained | gives_way | is_full | is_overdue):
                    m.next = "KEEP_REPLY"
            with m.State("KEEP_REPLY"):
                m.d.comb += keep.eq(1)
                m.next = "LOAD_REPLY"
            with m.State("LOAD_REPLY"), m.If(~departures.busy):
                m.d.comb += load.eq(1)
                m.next = "SEND"
            with m.State("SEND"):
                m.d.comb += departures.send.eq(1)
                m.next = "DONE"
            # With one slot, the sender reads the request and the reply where they are.
            may_drop_request = ~departures.busy if self.shape.slots == 1 else 1
            with m.State("DONE"), m.If(may_drop_request):
                m.d.comb += self.requests.ready.eq(1)
                m.next = "WAIT"
        return m

    def _bus(self, m: Module) -> tuple[Any, Any]:
        """The core's bus, behind a register unless the link is lean, and whether that is empty."""
        core_bus = self.core.bus
        if self.shape.is_lean:
            return core_bus, 1
        own_bus = BUS.create(path=("bus",))
        is_empty = ~(core_bus.seek | core_bus.read | core_bus.write)
        m.d.comb += own_bus.ready.eq(core_bus.ready | is_empty)
        with m.If(own_bus.ready):
            m.d.sync += pass_on(own_bus, core_bus, "seek", "read", "write", "data")
        return own_bus, is_empty

    def _item_arrives(self) -> Any:
        return self.core.answer.valid | taken(self.core.results)

    def _count_items(self, m: Module, count: Any) -> tuple[Signal, Signal]:
        """Returns the strobe that begins a reply, and whether it is full."""
        item_counter = counter(m, count)
        is_full = Signal()
        m.d.comb += item_counter.advance.eq(self._item_arrives())
        with m.If(item_counter.clear):
            m.d.sync += is_full.eq(0)
        with m.Elif(item_counter.advance & (count == self.shape.most_reply_items - 1)):
            m.d.sync += is_full.eq(1)
        return item_counter.clear, is_full

    def _keep_replies(self, m: Module, reply: Any) -> tuple[Signal, Signal]:
        """Keeps each reply in the slot of its sequence number, and shows one to the sender.

        Returns the strobe that keeps a reply's header, and the one that loads it for sending.
        """
        shape, core, departures = self.shape, self.core, self.departures
        request = self.requests.payload
        keep = Signal()
        load = Signal()
        bits = shape.reply_position_bits
        slot_bits = (shape.slots - 1).bit_length()
        slot = request.sequence[:slot_bits]
        leaving_slot = departures.sequence[:slot_bits]
        store, fetch = memory(m, "replies", WORD_BITS, shape.slots << bits)
        domain = "comb" if shape.is_lean else "sync"
        m.d[domain] += [
            *drive(store, en=self._item_arrives(), addr=Cat(reply.count[:bits], slot)),
            store.data.eq(Mux(core.answer.valid, core.answer.data, core.results.payload)),
        ]
        address = Cat(departures.position[:bits], leaving_slot)
        m.d.comb += drive(fetch, addr=address, en=departures.fetch)
        with m.If(departures.fetch):
            m.d[domain] += departures.item.eq(fetch.data)

        echo = pass_on(request, departures, "sequence", "item_bytes")
        if shape.slots == 1:
            leaving = reply
            m.d.comb += echo
        else:
            store_header, fetch_header = memory(m, "reply_headers", reply.shape(), shape.slots)
            m.d.comb += drive(store_header, en=keep, addr=slot, data=reply)
            m.d.comb += drive(fetch_header, en=load, addr=slot)
            leaving = fetch_header.data
            with m.If(load):
                m.d.sync += echo
        m.d.comb += pass_on(leaving, departures, "code", "count")
        with m.If(leaving.code == Code.STREAM):
            m.d.comb += departures.argument.eq(leaving.tokens)
        with m.Elif(leaving.code == Code.HELLO):
            limits = (shape.slots << OFFSET_BITS) | shape.most_items
            m.d.comb += departures.argument.eq(limits)
        return keep, load
