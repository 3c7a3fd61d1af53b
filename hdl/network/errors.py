"""The errors of `model.network.errors`: from the scores and a label to an error for each class."""

from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.ports import Unit, drive, flow
from trispike.hdl.network.ports import registers_port
from trispike.model.network.errors import LAG_BITS, LAG_FRACTION_BITS, ODDS, ODDS_BITS, WHOLE_ERROR
from trispike.model.plan.structure import ERROR_BITS, LayerShape, index_bits

ERROR = signed(ERROR_BITS + 2)
SHARE_BITS = ERROR_BITS + 1  # from none of the odds to all


def errors_port(neurons: int) -> wiring.Signature:
    return flow(index=index_bits(neurons), value=ERROR)


class ClassErrors(Unit):
    """Works out an error for each class, from an answer's scores and its label.

    By default the errors come from a softmax. How far a class's score lags behind the best gives
    its odds. Each wrong class is to lose its share of all the odds, and the label is to gain all
    that they lose. One divider serves every class in turn: first for its lag, and then for its
    share.

    scores:     those of one answer, from class 0 on
    label:      the right class
    start:      a pulse, once all the scores have come
    errors:     one for each class, in no fixed order
    is_wrong:   one of those errors was beyond the tolerance
    registers:  the kind of error, the margin and the tolerance
    busy:       from `start` until the last error
    """

    def __init__(self, readout: LayerShape) -> None:
        self.readout = readout
        super().__init__(
            {
                "registers": In(registers_port(readout, ("sigmoid_sign", "margin", "tolerance"))),
                "scores": In(flow(value=signed(readout.score_bits))),
                "label": In(index_bits(readout.kernels)),
                "start": In(1),
                "errors": Out(errors_port(readout.kernels)),
                "is_wrong": Out(1),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        classes, margin, errors = self.readout.kernels, self.registers.margin, self.errors
        target = Signal.like(self.label)
        is_label, is_last = target == self.label, target == classes - 1
        score, behind = self._keep_scores(m, target)
        store_odds, fetch_odds = memory(m, "odds", ODDS_BITS + 1, classes)
        m.d.comb += [store_odds.addr.eq(target), fetch_odds.addr.eq(target)]
        total = Signal(range((classes << ODDS_BITS) + 1))  # of all the classes' odds
        lost = Signal(SHARE_BITS)  # the sum of the wrong classes' shares
        rest, divisor = (Signal(max(len(margin), len(total)) + 1) for _ in range(2))
        quotient, bits_left = self._divide(m, rest, divisor)

        def divide(dividend: Any, by: Any, bits: int) -> None:
            m.d.sync += [rest.eq(dividend), divisor.eq(by), bits_left.eq(bits), quotient.eq(0)]

        def give(index: Any, error: Any) -> None:
            m.d.sync += drive(errors, valid=1, index=index, value=error)

        def next_class(to_next: str, after_last: str) -> None:
            m.d.sync += target.eq(Mux(is_last, 0, target + 1))
            m.next = to_next
            with m.If(is_last):
                m.next = after_last

        m.d.sync += errors.valid.eq(0)
        with m.If(errors.valid & (abs(errors.value) > self.registers.tolerance)):
            m.d.sync += self.is_wrong.eq(1)
        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [total.eq(0), lost.eq(0), self.is_wrong.eq(0)]
                m.next = "FETCH_SCORE"
            with m.State("FETCH_SCORE"):
                m.next = "READ"
            with m.State("READ"):
                m.next = "SUBTRACT"
            with m.State("SUBTRACT"):
                m.next = "LAG"
                with m.If(self.registers.sigmoid_sign):
                    m.next = "SIGN"
            with m.State("SIGN"):
                is_short = Mux(is_label, score < margin, score + margin > 0)
                give(target, Mux(is_short, Mux(is_label, WHOLE_ERROR, -WHOLE_ERROR), 0))
                next_class("FETCH_SCORE", "IDLE")
            with m.State("LAG"):
                is_hopeless = Signal()
                m.d.sync += is_hopeless.eq(behind > margin)
                divide(behind, margin + 1, LAG_BITS)
                m.next = "ODDS"
            with m.State("ODDS"), m.If(~bits_left.any()):
                table = Array(Const(each, ODDS_BITS + 1) for each in ODDS)
                halvings = quotient[LAG_FRACTION_BITS:LAG_BITS]
                odds = Signal(ODDS_BITS + 1)
                m.d.sync += odds.eq(
                    Mux(is_hopeless, 0, table[quotient[:LAG_FRACTION_BITS]] >> halvings)
                )
                m.next = "ADD"
            with m.State("ADD"):
                m.d.comb += drive(store_odds, en=1, data=odds)
                m.d.sync += total.eq(total + odds)
                next_class("FETCH_SCORE", "FETCH_ODDS")
            with m.State("FETCH_ODDS"):
                m.next = "SHARE"
            with m.State("SHARE"):
                divide(fetch_odds.data, total.shift_left(1), SHARE_BITS)
                m.next = "RIVAL"
            with m.State("RIVAL"), m.If(~bits_left.any()):
                with m.If(~is_label):
                    give(target, -quotient)
                    m.d.sync += lost.eq(lost + quotient)
                next_class("FETCH_ODDS", "LABEL")
            with m.State("LABEL"):
                give(self.label, lost)
                m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE") | errors.valid)
        return m

    def _keep_scores(self, m: Module, target: Signal) -> tuple[Signal, Signal]:
        """Returns `target`'s score two cycles later, and after three its lag behind the best."""
        scores, classes = self.scores, self.readout.kernels
        store, fetch = memory(m, "scores", scores.value.shape(), classes)
        best, score = (Signal.like(scores.value, reset_less=True) for _ in range(2))
        behind, place = Signal(len(score), reset_less=True), Signal.like(target)
        m.d.comb += drive(store, en=scores.valid, addr=place, data=scores.value)
        m.d.comb += fetch.addr.eq(target)
        with m.If(scores.valid):
            m.d.sync += place.eq(Mux(place == classes - 1, 0, place + 1))
            with m.If((place == 0) | (scores.value > best)):
                m.d.sync += best.eq(scores.value)
        m.d.sync += [score.eq(fetch.data), behind.eq(best - score)]
        return score, behind

    def _divide(self, m: Module, rest: Signal, divisor: Signal) -> tuple[Signal, Signal]:
        """Long division of a `rest` below the `divisor`: a bit after the point in each cycle."""
        quotient, bits_left = Signal(SHARE_BITS), Signal(range(SHARE_BITS + 1))
        less = rest.shift_left(1) - divisor
        with m.If(bits_left.any()):
            m.d.sync += [
                rest.eq(Mux(less < 0, rest.shift_left(1), less)),
                quotient.eq(Cat(less >= 0, quotient)),
                bits_left.eq(bits_left - 1),
            ]
        return quotient, bits_left
