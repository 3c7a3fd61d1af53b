"""Learning by errors, as in `model.network.tutor`. The tutor stands in three streams:

    pacer -> tutor -> layers -> tutor -> read-out -> tutor -> reporter
              +-> replay -+

While a sample teaches, the tutor holds back its input at each ASK and at END, and the verdict too,
until all that follows from that answer has been learnt.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.ports import Unit, drive, pass_on, taken
from trispike.hdl.network.errors import ClassErrors
from trispike.hdl.network.feedback import correction_port, way_back
from trispike.hdl.network.gated import gate_port
from trispike.hdl.network.intake import announcement_port
from trispike.hdl.network.judge import VERDICTS
from trispike.hdl.network.ports import Item, connect_registers, registers_port, spike_stream
from trispike.hdl.network.replay import Replay
from trispike.model.plan.protocol import VALUE_BITS, Token
from trispike.model.plan.structure import STEP_BITS, Structure


class Tutor(Unit):
    """Keeps the order of learning by errors: answer, errors, the way back, and the layers' changes.

    paced:        the network's input. Above its lowest bit, an ASK has its label plus 1, or 0
    spikes:       the same, or its replay, for the first layer
    outputs:      the last hidden layer's spikes
    features:     the same for the read-out, which gets none in the second pass
    judged:       the read-out's verdicts, always with the scores
    verdicts:     those of them that the host wants
    back0:        the way back through layer 0, and so on for each layer that learns by errors
    gates:        for each gated layer, when it may learn a step
    is_learning:  for each gated layer, whether its rule is on now
    correction:   for the read-out's own learning
    sample:       what the sample's NUMBER and BEGIN said
    is_refused:   the sample needs a second pass, but is too long or goes on from another
    registers:    the read-out's numbers
    busy:         an answer is being learnt
    """

    def __init__(self, structure: Structure) -> None:
        self.structure, readout = structure, structure.readout
        features = spike_stream(readout.connection.most_count)
        ports = {
            "registers": In(registers_port(readout)),
            "sample": In(announcement_port(structure)),
            "paced": In(spike_stream()),
            "spikes": Out(spike_stream()),
            "outputs": In(features),
            "features": Out(features),
            "judged": In(VERDICTS),
            "verdicts": Out(VERDICTS),
            "correction": Out(correction_port()),
            "gates": Out(gate_port()).array(len(structure.gated)),
            "is_learning": Out(len(structure.gated)),
            "is_refused": Out(1),
            "busy": Out(1),
        }
        for layer in (*structure.gated, readout):
            ports[f"back{layer.number}"] = Out(way_back(layer))
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, sample = self.structure, self.sample
        m.submodules.errors = self._errors = errors = ClassErrors(structure.readout)
        connect_registers(m, self.registers, errors)
        # From the read-out to the first gated layer.
        layers = (structure.readout, *reversed(structure.gated))
        self._ways_back = [getattr(self, f"back{layer.number}") for layer in layers]
        givers = (errors.errors, *(way.returned for way in self._ways_back))
        for giver, way in zip(givers, self._ways_back, strict=False):
            m.d.comb += pass_on(giver, way.errors, "valid", "index", "value")

        self._learning_layers = Cat(sample.learners[layer.number] for layer in structure.gated)
        self._teaches = self._learning_layers.any() | sample.learners[-1]
        self._is_replaying, self._may_pass = Signal(name="is_replaying"), Signal(name="may_pass")
        self._releases_class = Signal(name="releases_class")
        self._opens_gates = Signal(name="opens_gates")
        self._has_errors = Signal(name="has_errors")
        self._starts_replay = Signal(name="starts_replay")
        with m.If(self._is_replaying | sample.is_labelled):
            m.d.comb += self.is_learning.eq(self._learning_layers)
        m.d.comb += self.correction.slowing.eq(sample.slowing)
        for gate in self.gates:
            m.d.comb += drive(
                gate,
                is_open=self._opens_gates | self._is_replaying,
                has_errors=self._has_errors,
                slowing=sample.slowing,
            )
        self._route_spikes(m)
        self._order(m, is_answered=self._route_verdicts(m))
        return m

    def _route_spikes(self, m: Module) -> None:
        """Passes the input on to the layers, or in the second pass its replay."""
        structure, paced, spikes = self.structure, self.paced, self.spikes
        m.d.comb += [
            *drive(spikes, valid=paced.valid & self._may_pass, payload=paced.payload),
            paced.ready.eq(spikes.ready & self._may_pass),
        ]
        wiring.connect(m, wiring.flipped(self.outputs), wiring.flipped(self.features))
        if not structure.gated:
            return
        m.submodules.replay = replay = Replay(structure.inputs, structure.kept_steps)
        m.d.sync += replay.heard.valid.eq(taken(paced))
        m.d.sync += pass_on(paced.payload, replay.heard, "kind", "value")
        needs_replay = self._learning_layers.any() & ~self.sample.is_labelled
        m.d.sync += self.is_refused.eq(needs_replay & (replay.is_too_long | self.sample.continues))
        m.d.comb += replay.play.eq(self._starts_replay)
        with m.If(self._is_replaying):
            wiring.connect(m, replay.spikes, wiring.flipped(spikes))
            m.d.comb += [self.features.valid.eq(0), self.outputs.ready.eq(1)]

    def _route_verdicts(self, m: Module) -> Any:
        """Gives the scores to `ClassErrors`, and the host what it wants.

        A class is held back until its answer has been learnt. Returns whether one is waiting.
        """
        judged, verdicts, scores = self.judged, self.verdicts, self._errors.scores
        kind, value = judged.payload.kind, judged.payload.value
        is_class = (kind == Token.CLASS) | (kind == Token.ANSWER)
        is_wanted = Mux(is_class, ~self._teaches | self._releases_class, self.sample.wants_scores)
        m.d.comb += [
            *drive(verdicts, valid=judged.valid & is_wanted, payload=judged.payload),
            judged.ready.eq(Mux(is_wanted, verdicts.ready, ~is_class)),
        ]
        top, has_top = Signal(signed(VALUE_BITS), reset_less=True), Signal()
        with m.If(taken(judged)):
            m.d.sync += [top.eq(value), has_top.eq(kind == Token.SCORE_TOP)]
        m.d.sync += drive(
            scores,
            valid=taken(judged) & (kind == Token.SCORE),
            value=Mux(has_top, Cat(value, top).as_signed(), value.as_signed()),
        )
        return judged.valid & is_class

    def _order(self, m: Module, is_answered: Any) -> None:
        sample, paced, item, errors = self.sample, self.paced, self.paced.payload, self._errors
        readout_way = self._ways_back[0]
        has_label, is_end, has_pending = Signal(), Signal(), Signal()
        step = Signal(STEP_BITS, reset_less=True)
        are_pending = Cat(gate.is_pending for gate in self.gates)
        asks = (item.kind == Item.ASK) | (item.kind == Item.END)

        with m.FSM() as fsm:
            with m.State("WAKE"), m.If(~readout_way.busy):
                m.next = "PASS"
            with m.State("PASS"):
                # A step that no ASK ends is learnt without errors.
                ends_unasked = has_pending & (item.kind != Item.ASK)
                m.d.comb += self._may_pass.eq(~ends_unasked)
                m.d.sync += self._has_errors.eq(0)
                with m.If(paced.valid & ends_unasked):
                    m.next = "AWAIT_STEP"
                with m.If(taken(paced) & (item.kind == Item.STEP)):
                    m.d.sync += step.eq(item.value)
                with m.If(taken(paced) & (item.kind == Item.CLOSE)):
                    m.d.sync += has_pending.eq(self.is_learning.any())
                with m.If(taken(paced) & asks & self._teaches):
                    m.next = "AWAIT_ANSWER"
                m.d.sync += is_end.eq(item.kind == Item.END)
                with m.If(item.kind == Item.END):
                    m.d.sync += [has_label.eq(~sample.is_labelled), errors.label.eq(sample.label)]
                    m.d.sync += self.correction.step.eq(0)
                with m.Else():
                    m.d.sync += has_label.eq(item.value[1:].any())
                    m.d.sync += errors.label.eq(item.value[1:] - 1)
                    m.d.sync += self.correction.step.eq(step)
            with m.State("AWAIT_STEP"), m.If(are_pending == self.is_learning):
                m.next = "LEARN_UNASKED"
            with m.State("LEARN_UNASKED"):
                self._learn_step(m, are_pending, has_pending, then="PASS")
            with m.State("AWAIT_ANSWER"), m.If(is_answered):
                m.d.comb += errors.start.eq(has_label)
                m.next = "ERRORS"
            with m.State("ERRORS"), m.If(~errors.busy):
                is_wrong = has_label & errors.is_wrong
                m.d.sync += self._has_errors.eq(is_wrong)
                m.d.comb += readout_way.start.eq(is_wrong)
                m.next = "BACK0"
            self._send_back(m, then="FORGET")
            with m.State("FORGET"):
                m.d.comb += self.correction.forget.eq(sample.learners[-1])
                m.next = "LEARN"
                is_due = is_end & self._has_errors & self._learning_layers.any() & ~self.is_refused
                with m.If(is_due):
                    m.d.comb += self._starts_replay.eq(1)
                    m.d.sync += self._is_replaying.eq(1)
                    m.next = "REPLAY"
            with m.State("LEARN"):
                self._learn_step(m, are_pending, has_pending, then="RELEASE")
            with m.State("REPLAY"):
                with m.If(self.outputs.valid & (self.outputs.payload.kind == Item.END)):
                    m.d.sync += self._is_replaying.eq(0)
                    m.next = "RELEASE"
            with m.State("RELEASE"), m.If(~readout_way.busy):
                m.d.comb += self._releases_class.eq(1)
                with m.If(taken(self.verdicts)):
                    m.next = "PASS"
        m.d.comb += self.busy.eq(~fsm.ongoing("PASS"))

    def _send_back(self, m: Module, then: str) -> None:
        """Adds a state for each layer that sends its errors back: all but the first gated one."""
        ways = self._ways_back[: max(1, len(self._ways_back) - 1)]
        for place, way in enumerate(ways):
            with m.State(f"BACK{place}"), m.If(~way.busy):
                m.next = then
                if place + 1 < len(ways):
                    is_needed = self._has_errors & self._learning_layers.any()
                    m.d.comb += ways[place + 1].start.eq(is_needed)
                    m.next = f"BACK{place + 1}"

    def _learn_step(self, m: Module, are_pending: Any, has_pending: Signal, then: str) -> None:
        """Opens the gates until every gated layer has learnt its pending step."""
        m.d.comb += self._opens_gates.eq(1)
        with m.If(~are_pending.any()):
            m.d.sync += has_pending.eq(0)
            m.next = then
