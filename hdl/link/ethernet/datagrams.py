"""Frames a word at a time, one to a datagram: the wire brings more than a byte a cycle."""

from typing import Any

from amaranth import Module, ResetInserter, Signal
from amaranth.lib import data, wiring
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import counter
from trispike.hdl.lib.ports import Unit, bundle, drive, flow, taken
from trispike.hdl.link.ports import OPERATION, WORD_BYTES, LinkShape
from trispike.model.plan.protocol import (
    DATAGRAM_ITEMS,
    DATAGRAM_REPLY_ITEMS,
    DATAGRAM_SEQUENCE_BYTES,
    DATAGRAM_SLOTS,
    Code,
)
from trispike.model.plan.registers import WORD_BITS

# A reply goes back to where its request came from, so the board never has to look an address up.
PEER: Any = data.StructLayout({"ip_address": 32, "port": 16, "mac_address": 48})
SHAPE = LinkShape(
    DATAGRAM_SLOTS,
    DATAGRAM_ITEMS,
    DATAGRAM_REPLY_ITEMS,
    sequence_bits=8 * DATAGRAM_SEQUENCE_BYTES,
    item_sizes=(WORD_BYTES,),
    bare_codes=(Code.HELLO, Code.KNOCK, Code.BYE),
    peer_bits=PEER.size,
)
HEADER_WORDS = 3  # the sequence number, the operation and the argument
LENGTH_BITS = (HEADER_WORDS + DATAGRAM_REPLY_ITEMS + 1).bit_length()
_DATAGRAMS = {"ready": In(1), **flow(word=WORD_BITS, is_last=1, peer=PEER.size).members}
ARRIVING_DATAGRAMS = wiring.Signature(_DATAGRAMS)
LEAVING_DATAGRAMS = wiring.Signature({**_DATAGRAMS, "length_words": Out(LENGTH_BITS)})
# A reply without items that stands in for the server's, and changes nothing.
NOTICE = bundle(is_due=1, code=max(Code).bit_length(), argument=WORD_BITS)


def _add_crc(m: Module) -> tuple[Any, Signal]:
    """Returns a new CRC processor, and the strobe that restarts it.

    That is a reset, since the processor's own `start` puts a multiplexer before all its logic.
    """
    crc = CRC32_ISO_HDLC(data_width=WORD_BITS).create()
    restart = Signal()
    m.submodules.crc = ResetInserter(restart)(crc)
    return crc, restart


class DatagramReceiver(Unit):
    """Reads a frame from each datagram, and checks its CRC.

    Takes a word a cycle, and pauses for two after each datagram.

    datagrams:  their payloads, with who sent them
    arrivals:   the frame's header and words, for the queue of requests
    """

    def __init__(self) -> None:
        super().__init__({"datagrams": In(ARRIVING_DATAGRAMS), "arrivals": Out(SHAPE.arrivals)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc, restart = _add_crc(m)
        datagrams, arrivals, word = self.datagrams, self.arrivals, self.datagrams.word
        position_counter = counter(m, arrivals.position)
        m.d.comb += [*drive(crc, data=word, valid=taken(datagrams)), arrivals.word.eq(word)]
        m.d.sync += arrivals.received.eq(0)

        def take_word(state: str, after_last: str = "CLEAR") -> None:
            """Takes a word, and goes to `state` unless the datagram ends with it."""
            m.d.comb += datagrams.ready.eq(1)
            with m.If(datagrams.valid & datagrams.is_last):
                m.next = after_last
            with m.Elif(datagrams.valid):
                m.next = state

        with m.FSM():
            with m.State("CLEAR"):
                m.d.comb += [restart.eq(1), position_counter.clear.eq(1)]
                m.next = "SEQUENCE"
            with m.State("SEQUENCE"):
                m.d.sync += drive(arrivals, sequence=word, peer=datagrams.peer)
                with m.If(arrivals.listen):
                    take_word("OPERATION")
                with m.Else():
                    take_word("SKIP")
            with m.State("OPERATION"):
                m.d.sync += arrivals.operation.eq(word)
                take_word("WORDS")
            with m.State("WORDS"):
                with m.If(arrivals.position[-1]):
                    take_word("SKIP")
                with m.Else():
                    m.d.comb += arrivals.written_bytes.eq(datagrams.valid.replicate(WORD_BYTES))
                    m.d.comb += position_counter.advance.eq(datagrams.valid)
                    take_word("WORDS", after_last="CHECK")
            with m.State("SKIP"):
                take_word("SKIP")
            with m.State("CHECK"):
                m.d.sync += arrivals.received.eq(crc.match_detected)
                m.next = "CLEAR"
        return m


class DatagramSender(Unit):
    """Sends each reply as a datagram, a word a cycle, since a frame on the wire cannot pause.

    departures:  the server's reply
    peer:        where it goes, in the cycle of `send`
    notice:      in that cycle, a code and an argument that take the reply's place
    datagrams:   the payloads that leave
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "departures": In(SHAPE.departures),
                "peer": In(PEER.size),
                "notice": In(NOTICE),
                "datagrams": Out(LEAVING_DATAGRAMS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        crc, restart = _add_crc(m)
        reply, notice, out = self.departures, self.notice, self.datagrams
        operation: Any = Signal(OPERATION)
        argument = Signal(WORD_BITS)
        items_left = Signal.like(reply.count)
        is_free = ~out.valid | out.ready
        position_counter = counter(m, reply.position)
        m.d.comb += position_counter.advance.eq(reply.fetch)

        def give(word: Any, is_last: int = 0) -> None:
            m.d.sync += drive(out, valid=1, word=word, is_last=is_last)

        m.d.comb += drive(crc, data=out.word, valid=taken(out))
        m.d.sync += out.length_words.eq(operation.count + HEADER_WORDS + 1)
        with m.If(out.ready):
            m.d.sync += out.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(reply.send):
                m.d.comb += position_counter.clear.eq(1)
                m.d.sync += [out.peer.eq(self.peer), operation.item_bytes.eq(WORD_BYTES)]
                with m.If(notice.is_due):
                    m.d.sync += drive(operation, code=notice.code, count=0)
                    m.d.sync += argument.eq(notice.argument)
                with m.Else():
                    m.d.sync += drive(operation, code=reply.code, count=reply.count)
                    m.d.sync += argument.eq(reply.argument)
                m.next = "SEQUENCE"
            with m.State("SEQUENCE"):
                give(reply.sequence)
                m.d.comb += restart.eq(1)
                m.d.sync += items_left.eq(operation.count)
                m.next = "OPERATION"
            with m.State("OPERATION"), m.If(is_free):
                give(operation)
                m.d.comb += reply.fetch.eq(1)
                m.next = "ARGUMENT"
            with m.State("ARGUMENT"), m.If(is_free):
                give(argument)
                m.d.comb += reply.fetch.eq(1)
                m.next = "ITEMS"
            with m.State("ITEMS"), m.If(is_free):
                m.d.comb += reply.fetch.eq(1)
                with m.If(items_left == 0):  # the last word reaches the CRC
                    m.next = "CRC"
                with m.Else():
                    give(reply.item)
                    m.d.sync += items_left.eq(items_left - 1)
            with m.State("CRC"):
                give(crc.crc, is_last=1)
                m.next = "IDLE"
        m.d.comb += reply.busy.eq(~fsm.ongoing("IDLE") | out.valid)
        return m
