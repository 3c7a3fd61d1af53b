"""The encoders of `model.network.signals`. They turn READING tokens into INPUT tokens."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import times
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import WORDS, Unit, drive
from trispike.hdl.network.ports import access_port
from trispike.hdl.network.tokens import TOKEN
from trispike.model.plan.memory_map import layer_blocks
from trispike.model.plan.protocol import CONTINUE_FLAG, VALUE_BITS, Token
from trispike.model.plan.structure import READING_BITS, LayerShape, index_bits

NO_INPUT = (1 << VALUE_BITS) - 1  # stands for a channel that does not exist; the intake reports it


class SignalEncoder(Unit):
    """Turns a signal's readings into input spikes, by their levels or by their changes.

    It stands before the intake, which checks what it makes. Other tokens pass unchanged.

    readings:  the host's tokens
    tokens:    the same, with an INPUT in place of each READING that spikes
    access:    the host's writes to the first layer's table of edges: the bounds between levels, or
               the change that makes a spike
    busy:      it holds a token
    """

    def __init__(self, first: LayerShape) -> None:
        self.first = first
        super().__init__(
            {
                "readings": In(WORDS),
                "tokens": Out(WORDS),
                "access": In(access_port(first)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        readings, tokens = self.readings, self.tokens
        channels, levels = self.first.signal
        token = TOKEN(readings.payload)
        kind, value = token.kind, token.value
        self._reading = Signal(signed(READING_BITS), name="reading", reset_less=True)
        self._channel = Signal(index_bits(channels), name="channel", reset_less=True)
        self._has_references = Signal(name="has_references")
        with m.If(tokens.ready):
            m.d.sync += tokens.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(~tokens.valid | tokens.ready):
                m.d.comb += readings.ready.eq(1)
                m.d.sync += [self._reading.eq(value), self._channel.eq(value[READING_BITS:])]
                with m.If(kind != Token.READING):
                    m.d.sync += drive(tokens, valid=readings.valid, payload=readings.payload)
                    is_begin = readings.valid & (kind == Token.BEGIN)
                    with m.If(is_begin & ~(value & CONTINUE_FLAG).any()):
                        m.d.sync += self._has_references.eq(0)
                with m.Elif(~is_below(value[READING_BITS:], channels)):
                    m.d.sync += drive(
                        tokens, valid=readings.valid, payload=Token.INPUT.of(NO_INPUT)
                    )
                with m.Elif(readings.valid):
                    m.next = "FETCH"
            column, edge = self._by_levels(m) if levels else self._by_changes(m)
        self._keep_edges(m, column, edge)
        m.d.comb += self.busy.eq(tokens.valid | ~fsm.ongoing("IDLE"))
        return m

    def _spike(self, m: Module, index: Any) -> None:
        m.d.sync += drive(self.tokens, valid=1, payload=Token.INPUT.of() | index)

    def _keep_edges(self, m: Module, column: Any, edge: Signal) -> None:
        """Holds the table of edges, and gives `edge` two cycles after the channel and `column`."""
        block, access = layer_blocks(self.first)["edges"], self.access
        store, fetch = memory(m, "edges", block.bits, block.rows * block.columns)
        m.d.sync += drive(
            store,
            en=access.edges & access.write,
            addr=times(access.row, block.columns) + access.column,
            data=access.data,
        )
        m.d.comb += fetch.addr.eq(times(self._channel, block.columns) + column)
        m.d.sync += edge.eq(fetch.data)

    def _by_levels(self, m: Module) -> tuple[Any, Signal]:
        """Counts the edges that the reading reaches, one a cycle.

        Returns the column of the table to read, and the register for what is read there.
        """
        levels = self.first.signal.levels
        column, level = Signal(range(levels + 2)), Signal(range(levels))
        edge = Signal(signed(READING_BITS), reset_less=True)
        with m.State("FETCH"):
            m.d.sync += column.eq(column + 1)
            with m.If(column >= 2):
                m.d.sync += level.eq(level + (self._reading >= edge))
            with m.If(column == levels):
                m.next = "SPIKE"
        with m.State("SPIKE"):
            self._spike(m, times(self._channel, levels) + level)
            m.d.sync += [column.eq(0), level.eq(0)]
            m.next = "IDLE"
        return Mux(column < levels - 1, column, 0), edge

    def _by_changes(self, m: Module) -> tuple[Any, Signal]:
        """Spikes when the reading is over `delta` from a reference, which then moves by as much.

        Each channel has an input for a rise, and the next for a fall. Returns the same as
        `_by_levels`.
        """
        channels, channel = self.first.signal.channels, self._channel
        store, fetch = memory(m, "references", signed(READING_BITS), channels)
        has_references = self._has_references
        delta = Signal(READING_BITS - 1, reset_less=True)
        reference = Signal(signed(READING_BITS), reset_less=True)
        change = Signal(signed(READING_BITS + 1), reset_less=True)
        with m.State("FETCH"):
            m.d.comb += fetch.addr.eq(channel)
            m.next = "SUBTRACT"
        with m.State("SUBTRACT"):
            m.d.sync += [reference.eq(fetch.data), change.eq(self._reading - fetch.data)]
            m.next = "COMPARE"
        with m.State("COMPARE"):
            m.d.comb += store.addr.eq(channel)
            with m.If(~has_references):
                m.d.comb += drive(store, en=1, data=self._reading)
            with m.Elif(change > delta):
                m.d.comb += drive(store, en=1, data=reference + delta)
                self._spike(m, channel.shift_left(1))
            with m.Elif(change + delta < 0):
                m.d.comb += drive(store, en=1, data=reference - delta)
                self._spike(m, channel.shift_left(1) | 1)
            with m.If(channel == channels - 1):
                m.d.sync += has_references.eq(1)
            m.next = "IDLE"
        return 0, delta
