"""Sums the read-out's potentials into scores, and ranks them when an answer is due."""

from itertools import pairwise
from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.arithmetic import overflows, saturated
from trispike.hdl.lib.memory import memory
from trispike.hdl.lib.pipeline import Pipeline, Staged, flag
from trispike.hdl.lib.ports import Unit, drive, flow, stream_of
from trispike.hdl.network.neurons import potential_shape
from trispike.hdl.network.ports import Item, settings, spike_stream
from trispike.hdl.network.teacher import lesson_port
from trispike.model.plan.protocol import NO_CLASS, VALUE_BITS, Token
from trispike.model.plan.structure import LayerShape, index_bits

# Tokens for the host. CLASS is the last of a sample.
VERDICTS = stream_of({"value": VALUE_BITS, "kind": 4})


class Judge(Unit):
    """potentials:  of each update, which `is_adding` to the scores
    markers:     the sequencer's. An ASK or an END is taken when its answer has been
    lesson:      at END, while it `is_learning`: each class whose weights must move
    """

    def __init__(self, layer: LayerShape) -> None:
        self.layer = layer
        super().__init__(
            {
                "registers": In(settings(layer, ("sigmoid_sign", "margin"))),
                "potentials": In(flow(kernel=range(layer.kernels), value=potential_shape(layer))),
                "is_adding": Out(1),
                "saturates": Out(1),
                "markers": In(spike_stream()),
                "label": In(index_bits(layer.kernels)),
                "wants_scores": In(1),
                "verdicts": Out(VERDICTS),
                "is_learning": In(1),
                "lesson": Out(lesson_port(layer)),
                "teacher_is_busy": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._target, self._is_empty = (
            Signal.like(self.label, name="target"),
            Signal(name="is_empty"),
        )
        self._score = self._add_up(m)
        self._rank(m)
        return m

    def _add_up(self, m: Module) -> Any:
        """Returns the score of the class `target`, two cycles after that is set."""
        m.submodules.pipe = pipe = Pipeline()
        potentials, shape = self.potentials, signed(self.layer.score_bits)
        store, fetch = memory(m, "scores", shape, self.layer.kernels)
        adding, kernel = flag(potentials.valid), Staged(potentials.kernel)
        stored = pipe.read(fetch, Staged(Mux(potentials.valid, potentials.kernel, self._target)))
        score = pipe.step("score", lambda s: Mux(self._is_empty, 0, s), stored)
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
        """Finds the label's best rival, and then holds the label against it."""
        layer, markers, verdicts, label = self.layer, self.markers, self.verdicts, self.label
        target, score, kind = self._target, self._score, markers.payload.kind
        rival, has_rival, predicted = Signal.like(label), Signal(), Signal.like(label)
        best = Signal(signed(layer.score_bits), reset_less=True)
        lead = Signal(signed(layer.score_bits + 1), reset_less=True)
        was_updated, any_score, is_last = Signal(), Signal(), target == layer.kernels - 1
        m.d.sync += lead.eq(score - best)
        m.d.comb += drive(self.lesson, target=target, rises=target == label)
        with m.If(self.potentials.valid):
            m.d.sync += was_updated.eq(1)

        def send(token: Any, value: Any) -> Any:
            m.d.comb += [verdicts.valid.eq(1), *drive(verdicts.payload, kind=token, value=value)]
            return m.If(verdicts.ready)

        def look_at(name: str, then: str) -> None:
            """States in which `score` and `lead` follow a new `target`."""
            names = [name, f"{name}_READ", f"{name}_SUBTRACT", then]
            for waiting, following in pairwise(names):
                with m.State(waiting):
                    m.next = following

        with m.FSM():
            with m.State("IDLE"), m.If(markers.valid):
                m.d.sync += [target.eq(0), has_rival.eq(0), any_score.eq(0)]
                with m.If((kind == Item.ASK) | (kind == Item.END)):
                    m.next = "CLASS"
                with m.Else():
                    m.d.comb += markers.ready.eq(1)
                with m.If(kind == Item.START):
                    m.d.sync += [self._is_empty.eq(1), was_updated.eq(0)]
                with m.Elif(was_updated):
                    m.d.sync += self._is_empty.eq(0)
            look_at("CLASS", then="COMPARE")
            with m.State("COMPARE"):
                m.d.sync += any_score.eq(any_score | score.any())
                with m.If((target != label) & (~has_rival | ~lead[-1] & lead.any())):
                    m.d.sync += [best.eq(score), rival.eq(target), has_rival.eq(1)]
                m.next = "NEXT"
                with m.If(self.wants_scores):
                    m.next = "SCORE"
                    with m.If(overflows(score, signed(VALUE_BITS))):
                        m.next = "SCORE_TOP"
            with m.State("SCORE_TOP"), send(Token.SCORE_TOP, score.shift_right(VALUE_BITS)):
                m.next = "SCORE"
            with m.State("SCORE"), send(Token.SCORE, score):
                m.next = "NEXT"
            with m.State("NEXT"):
                m.d.sync += target.eq(Mux(is_last, label, target + 1))
                m.next = "CLASS"
                with m.If(is_last):
                    m.next = "LABEL"
            look_at("LABEL", then="DECIDE")
            with m.State("DECIDE"):
                label_wins = ~lead[-1] & (lead.any() | (label < rival))
                m.d.sync += predicted.eq(Mux(label_wins, label, rival))
                m.next = "ANSWER"
                if layer.learns:
                    is_close = Signal()
                    m.d.sync += [is_close.eq(lead < self.registers.margin), target.eq(0)]
                    # From here on `lead` is the score itself.
                    m.d.sync += best.eq(0)
                    with m.If(self.is_learning & (kind == Item.END)):
                        m.next = "PUPIL"
            if layer.learns:
                look_at("PUPIL", then="TEACH")
                self._teach(m, lead, is_close & ((target == label) | (target == rival)), is_last)
            with m.State("ANSWER"):
                answer = Mux(any_score & markers.payload.value[0], predicted, NO_CLASS)
                with send(Mux(kind == Item.END, Token.CLASS, Token.ANSWER), answer):
                    m.d.comb += markers.ready.eq(1)
                    m.d.sync += [self._is_empty.eq(1), was_updated.eq(0)]
                    m.next = "IDLE"

    def _teach(self, m: Module, score: Signal, is_in_close_race: Any, is_last: Any) -> None:
        target, registers = self._target, self.registers
        is_label = target == self.label
        with m.State("TEACH"):
            is_unsaturated = Mux(is_label, score < registers.margin, score + registers.margin > 0)
            must_move = Mux(registers.sigmoid_sign, is_unsaturated, is_in_close_race)
            m.d.sync += self.lesson.valid.eq(must_move)
            m.next = "ORDER"
        with m.State("ORDER"):
            m.d.sync += self.lesson.valid.eq(0)
            m.next = "TAUGHT"
        with m.State("TAUGHT"), m.If(~self.teacher_is_busy):
            m.d.sync += target.eq(target + 1)
            m.next = "PUPIL"
            with m.If(is_last):
                m.next = "ANSWER"
