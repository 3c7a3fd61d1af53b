"""The read-out's decision: from its neurons' potentials to the scores and the class."""

from typing import Any

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import overflows, saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, flow, stream_of
from trispike.hdl.network.neurons import potential_shape
from trispike.hdl.network.ports import Item, registers_port, spike_stream
from trispike.hdl.network.teacher import lesson_port
from trispike.model.plan.protocol import NO_CLASS, VALUE_BITS, Token
from trispike.model.plan.structure import LayerShape, index_bits

# Tokens for the host. CLASS is the last of a sample.
VERDICTS = stream_of({"value": VALUE_BITS, "kind": 4})


class Judge(Unit):
    """Sums the read-out's potentials into scores, and ranks them when an answer is due.

    If the read-out has a teacher, the judge also decides which classes must learn.

    potentials:       each class's, in every update
    is_adding:        potentials are still on their way into the scores
    markers:          from the sequencer. An ASK or an END is taken only once its answer has been
                      taken
    verdicts:         each answer's class, after its scores if the sample `wants_scores`
    label:            the sample's right class
    is_learning:      the read-out learns from this sample, at its END
    lesson:           for the teacher: each class whose weights must move, and which way
    is_tallying:      input spikes are still being counted, so that a lesson must wait
    teacher_is_busy:  the last lesson is still being learnt
    saturates:        a score has stopped at the end of its range
    registers:        the kind of error, and the margin
    """

    def __init__(self, layer: LayerShape) -> None:
        self.layer = layer
        super().__init__(
            {
                "registers": In(registers_port(layer, ("sigmoid_sign", "margin"))),
                "potentials": In(flow(kernel=range(layer.kernels), value=potential_shape(layer))),
                "is_adding": Out(1),
                "saturates": Out(1),
                "markers": In(spike_stream()),
                "label": In(index_bits(layer.kernels)),
                "wants_scores": In(1),
                "verdicts": Out(VERDICTS),
                "is_learning": In(1),
                "lesson": Out(lesson_port(layer)),
                "is_tallying": In(1),
                "teacher_is_busy": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._target = Signal.like(self.label, name="target")
        self._is_empty, self._holds = Signal(name="is_empty"), Signal(name="holds")
        self._score = self._add_up(m)
        self._rank(m)
        return m

    def _add_up(self, m: Module) -> Any:
        """Adds up the scores. Returns that of `_target`, two cycles later; `_holds` freezes it."""
        m.submodules.pipe = pipe = Pipeline()
        potentials, shape = self.potentials, signed(self.layer.score_bits)
        store, fetch = memory(m, "scores", shape, self.layer.kernels)
        adding, kernel = flag(potentials.valid), Staged(potentials.kernel)
        stored = pipe.read(fetch, Staged(Mux(potentials.valid, potentials.kernel, self._target)))
        score = Staged(Signal(shape, name="score", reset_less=True), stored.stage + 1)
        with m.If(~self._holds):
            m.d.sync += score.value.eq(Mux(self._is_empty, 0, stored.value))
        raised = pipe.step("raised", lambda s, p: s + p, score, Staged(potentials.value))
        is_written = pipe.at(adding, raised.stage)
        m.d.comb += drive(
            store,
            en=is_written,
            addr=pipe.at(kernel, raised.stage),
            data=saturated(raised.value, shape),
        )
        m.d.sync += self.saturates.eq(is_written & overflows(raised.value, shape))
        m.d.comb += self.is_adding.eq(pipe.busy(adding, raised.stage - 1))
        return score.value

    def _rank(self, m: Module) -> None:
        """Finds the best class but the label, at two cycles a class, and compares the two."""
        layer, markers, verdicts, label = self.layer, self.markers, self.verdicts, self.label
        target, score, kind = self._target, self._score, markers.payload.kind
        rival, has_rival, predicted = Signal.like(label), Signal(), Signal.like(label)
        best = Signal(signed(layer.score_bits), reset_less=True)
        lead = Signal(signed(layer.score_bits + 1), reset_less=True)
        was_updated, any_score = Signal(), Signal()
        is_last = target == layer.kernels - 1
        # While one class is `shown`, the score of the `target` after it is being fetched.
        shown = Signal.like(label)
        owes_top = Signal()  # its score needs two tokens, and the first has yet to go
        self._negates = Signal(name="negates")
        m.d.sync += lead.eq(Mux(self._negates, ~(score - best), score - best))
        m.d.comb += drive(self.lesson, target=target, rises=target == label)
        with m.If(self.potentials.valid):
            m.d.sync += was_updated.eq(1)

        def offer(token: Any, value: Any) -> None:
            m.d.comb += [verdicts.valid.eq(1), *drive(verdicts.payload, kind=token, value=value)]

        with m.FSM():
            with m.State("IDLE"), m.If(markers.valid):
                m.d.sync += [shown.eq(0), has_rival.eq(0), any_score.eq(0)]
                with m.If((kind == Item.ASK) | (kind == Item.END)):
                    m.d.sync += target.eq(1)
                    m.next = "SUBTRACT"
                with m.Else():
                    m.d.comb += markers.ready.eq(1)
                with m.If(kind == Item.START):
                    m.d.sync += [self._is_empty.eq(1), was_updated.eq(0)]
                with m.Elif(was_updated):
                    m.d.sync += self._is_empty.eq(0)
            with m.State("SUBTRACT"):
                m.d.comb += self._holds.eq(1)
                m.d.sync += owes_top.eq(self.wants_scores & overflows(score, signed(VALUE_BITS)))
                m.d.sync += any_score.eq(any_score | score.any())
                m.next = "COMPARE"
            with m.State("COMPARE"):
                is_ahead = ~lead[-1] & lead.any()
                with m.If((shown != label) & (~has_rival | is_ahead)):
                    m.d.sync += [best.eq(score), rival.eq(shown), has_rival.eq(1)]
                with m.If(owes_top):
                    offer(Token.SCORE_TOP, score.shift_right(VALUE_BITS))
                    m.d.sync += owes_top.eq(~verdicts.ready)
                with m.Elif(self.wants_scores):
                    offer(Token.SCORE, score)
                m.d.comb += self._holds.eq(owes_top | (self.wants_scores & ~verdicts.ready))
                with m.If(~self._holds):
                    m.d.sync += [shown.eq(target), target.eq(Mux(is_last, label, target + 1))]
                    m.next = "SUBTRACT"
                    with m.If(shown == layer.kernels - 1):
                        m.next = "LABEL"
            with m.State("LABEL"):
                m.next = "DECIDE"
            with m.State("DECIDE"):
                label_wins = ~lead[-1] & (lead.any() | (label < rival))
                m.d.sync += [predicted.eq(Mux(label_wins, label, rival)), target.eq(0)]
                m.next = "ANSWER"
                if layer.learns:
                    # Here `lead` is the label's score less its rival's. In `_teach` it is the
                    # label's score, or the negative of another class's.
                    is_short = lead < self.registers.margin
                    is_close = Signal()
                    m.d.sync += is_close.eq(is_short)
                    with m.If(self.is_learning & (kind == Item.END)):
                        m.next = "NEXT_CLASS"
            if layer.learns:
                self._teach(m, best, is_short, is_close, rival)
            with m.State("ANSWER"):
                has_heard = markers.payload.value[0]
                answer = Mux(any_score & has_heard, predicted, NO_CLASS)
                offer(Mux(kind == Item.END, Token.CLASS, Token.ANSWER), answer)
                with m.If(verdicts.ready):
                    m.d.comb += markers.ready.eq(1)
                    m.d.sync += [self._is_empty.eq(1), was_updated.eq(0), target.eq(0)]
                    m.next = "IDLE"

    def _teach(
        self, m: Module, best: Signal, is_short: Value, is_close: Signal, rival: Signal
    ) -> None:
        """The states that go through the classes, and give a lesson to each that must move."""
        target, registers = self._target, self.registers
        is_label = target == self.label
        with m.State("NEXT_CLASS"):
            with m.If(~is_close & ~registers.sigmoid_sign):
                m.next = "ANSWER"
            with m.Elif(~self.is_tallying):
                m.next = "READ_SCORE"
        with m.State("READ_SCORE"):
            m.d.sync += best.eq(~is_label)  # the complement of a score less one is its negative
            m.next = "SIGN_SCORE"
        with m.State("SIGN_SCORE"):
            m.d.comb += self._negates.eq(~is_label)
            m.next = "TEACH"
        with m.State("TEACH"):
            must_move = Mux(registers.sigmoid_sign, is_short, is_label | (target == rival))
            m.d.sync += self.lesson.valid.eq(must_move)
            m.next = "ORDER"
        with m.State("ORDER"):
            m.d.sync += self.lesson.valid.eq(0)
            m.next = "TAUGHT"
        with m.State("TAUGHT"), m.If(~self.teacher_is_busy):
            m.d.sync += target.eq(target + 1)
            m.next = "NEXT_CLASS"
            with m.If(target == self.layer.kernels - 1):
                m.next = "ANSWER"
