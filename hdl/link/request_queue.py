"""Holds the requests that have arrived, so that the next can come while one is served."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.memory import PLAIN_PREFIX, Queue
from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import WORDS, Unit, drive, pass_on, taken
from trispike.hdl.lib.relay import Relay
from trispike.hdl.link.ports import WORD_BYTES, LinkShape
from trispike.model.plan.protocol import Code
from trispike.model.plan.registers import WORD_BITS

# While `feed` is high, `words` gives the oldest request's argument, and then as many items as its
# header counts. After those it is `exhausted`. `another_waits` says that the queue has a second.
CONTENTS = wiring.Signature(
    {"feed": In(1), "words": Out(WORDS), "exhausted": Out(1), "another_waits": Out(1)}
)


class RequestQueue(Unit):
    """Holds the requests that have arrived, so that the next can come while one is served.

    A request is taken once it has been served. A frame that finds no slot is dropped.

    arrivals:  from the receiver
    requests:  the header of the oldest
    contents:  its argument and its items
    empty:     none waits
    """

    def __init__(self, shape: LinkShape, is_spread: bool = False) -> None:
        self.shape, self.is_spread = shape, is_spread
        super().__init__(
            {
                "arrivals": In(shape.arrivals),
                "requests": Out(stream.Signature(shape.request)),
                "contents": Out(CONTENTS),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shape, arrivals, requests = self.shape, self.arrivals, self.requests
        arrived = self._checked_request(m)
        newest, oldest = (Signal(range(shape.slots), name=name) for name in ("newest", "oldest"))
        if shape.slots == 1:
            # The receiver keeps the header for as long as it does not listen.
            stays = requests.valid & ~requests.ready
            m.d.sync += requests.valid.eq(arrivals.received | stays)
            m.d.comb += [requests.payload.eq(arrived), arrivals.listen.eq(~requests.valid)]
            m.d.comb += self.empty.eq(~requests.valid & ~arrivals.received)
        else:
            m.submodules.headers = headers = Queue(shape.request, shape.slots)
            wiring.connect(m, headers.items, wiring.flipped(requests))
            waiting = Signal(range(shape.slots + 1))
            m.d.sync += waiting.eq(waiting + arrivals.received - taken(requests))
            m.d.sync += newest.eq(newest + arrivals.received)
            m.d.sync += oldest.eq(oldest + requests.ready)
            m.d.comb += [
                *drive(headers.push, valid=arrivals.received, payload=arrived),
                arrivals.listen.eq(~waiting[-1]),
                self.contents.another_waits.eq(waiting[1:].any()),
                self.empty.eq((waiting == 0) & ~arrivals.received),
            ]

        words = Memory(shape=WORD_BITS, depth=shape.slots << shape.position_bits, init=[])
        m.submodules[f"{PLAIN_PREFIX}requests"] = words
        write_domain = "comb" if shape.is_lean else "sync"
        m.d[write_domain] += drive(
            words.write_port(granularity=8),
            en=arrivals.written_bytes,
            addr=Cat(arrivals.position[:-1], newest),
            data=arrivals.word,
        )
        self._feed(m, words.read_port(), oldest)
        return m

    def _checked_request(self, m: Module) -> Any:
        """The arriving header, with REFUSED for a malformed one. It is valid with `received`."""
        shape, arrivals, operation = self.shape, self.arrivals, self.arrivals.operation
        code, count = operation.code, operation.count
        has_its_items = is_below(count, shape.most_items + 1)
        has_its_items &= count[: shape.position_bits] < arrivals.position
        is_read = (code == Code.READ) & is_below(count, shape.most_reply_items + 1)
        is_write = (code == Code.WRITE) & has_its_items
        is_stream = (code == Code.STREAM) & has_its_items & (operation.item_bytes == WORD_BYTES)
        has_known_size = operation.item_bytes.matches(*shape.item_sizes)
        moves_items = has_known_size & (is_read | is_write | is_stream)
        request: Any = Signal(shape.request)
        checked_code = Signal.like(request.code)
        with m.If(arrivals.listen & ~arrivals.received):
            is_sound = moves_items | code.matches(*shape.bare_codes)
            m.d.sync += checked_code.eq(Mux(is_sound, code, Code.REFUSED))
        m.d.comb += [
            *pass_on(arrivals, request, "sequence", "peer"),
            *drive(request, code=checked_code, item_bytes=operation.item_bytes, count=count),
        ]
        return request

    def _feed(self, m: Module, fetch: Any, slot: Signal) -> None:
        """Streams the words of this slot to `contents`."""
        contents, words = self.contents, self.contents.words
        if self.is_spread:
            relay = Relay(WORDS)
            words = WORDS.create(path=("fetched",))
            m.submodules.relay = ResetInserter(~contents.feed)(relay)
            wiring.connect(m, words, relay.inlet)
            wiring.connect(m, relay.outlet, wiring.flipped(contents.words))

        position = Signal(self.shape.position_bits)
        is_fetched = Signal()
        has_all = Signal()
        advance = ~words.valid | words.ready
        position_counter = counter(m, position)
        m.d.comb += drive(fetch, addr=Cat(position, slot), en=advance)
        m.d.comb += [
            position_counter.clear.eq(~contents.feed),
            position_counter.advance.eq(advance),
        ]
        with m.If(~contents.feed):
            m.d.sync += [is_fetched.eq(0), has_all.eq(0)]
        with m.Elif(advance):
            is_last = position == self.requests.payload.count
            m.d.sync += [is_fetched.eq(~has_all), has_all.eq(has_all | is_last)]
        if self.shape.is_lean:
            m.d.comb += drive(words, valid=is_fetched, payload=fetch.data)
        else:  # the words pass through the RAM's register and one more, which move together
            with m.If(advance):
                m.d.sync += drive(words, valid=is_fetched, payload=fetch.data)
            with m.If(~contents.feed):
                m.d.sync += words.valid.eq(0)
        is_moving = is_fetched | words.valid | contents.words.valid
        m.d.comb += contents.exhausted.eq(has_all & ~is_moving)
