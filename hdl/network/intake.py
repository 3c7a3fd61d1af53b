"""The core's one check of what the host sends. Every block behind it trusts its input."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from trispike.hdl.lib.pipeline import is_below
from trispike.hdl.lib.ports import WORDS, Unit, bundle, drive
from trispike.hdl.network.lit_pixels import pixels_port
from trispike.hdl.network.ports import Item, spike_stream
from trispike.hdl.network.tokens import TOKEN
from trispike.hdl.network.unpacker import SECOND_PIXEL
from trispike.model.network.samples import Learn
from trispike.model.plan import protocol
from trispike.model.plan.protocol import LABEL_SHIFT, LAYER_SHIFT, Fault, Token
from trispike.model.plan.structure import (
    PIXEL_BITS,
    SAMPLE_BITS,
    SLOWING_BITS,
    Structure,
    index_bits,
)

FAULT_BITS = Fault.OUT_OF_ORDER.bit_length()


def announcement_port(structure: Structure) -> wiring.Signature:
    """What a sample's NUMBER and BEGIN said. `learners` says, by a bit each, which layers learn."""
    fields = {
        "number": SAMPLE_BITS,
        "label": index_bits(structure.classes),
        "learners": len(structure.layers),
        "is_image": 1,
        "is_quiet": 1,
        "wants_scores": 1,
        "continues": 1,
    }
    if structure.learns_by_error:
        fields |= {"is_labelled": 1, "slowing": SLOWING_BITS}
    return bundle(**fields)


class Intake(Unit):
    """Checks the host's tokens, so that nothing behind it can be overrun.

    It lets one sample through at a time. A bad token is dropped, and leaves a fault.

    tokens:  from the host
    second:  if it `takes_pairs`, a pixel that comes with a PIXEL token, and is dropped with it
    sample:  what the sample's NUMBER and BEGIN said
    pixels:  an image's pixels, for the encoder
    encode:  a pulse when the image is complete
    events:  the sample's START and, unless it is an image, its steps, spikes, ASKs and END
    open:    high from BEGIN until `finish`
    closed:  high from END until `finish`. No token is taken meanwhile
    faults:  what has been wrong with this sample's tokens
    finish:  a pulse that lets the next sample in
    """

    def __init__(self, structure: Structure, takes_pairs: bool = False) -> None:
        self.structure, self.takes_pairs = structure, takes_pairs
        super().__init__(
            {
                "tokens": In(WORDS),
                "second": In(SECOND_PIXEL),
                "sample": Out(announcement_port(structure)),
                "pixels": Out(pixels_port(structure.inputs, takes_pairs)),
                "encode": Out(1),
                "events": Out(spike_stream()),
                "open": Out(1),
                "closed": Out(1),
                "faults": Out(FAULT_BITS),
                "finish": In(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        structure, sample, events, tokens = self.structure, self.sample, self.events, self.tokens
        token = TOKEN(tokens.payload)
        kind, value = token.kind, token.value
        # The latest of each kind, or -1. Ascending order rules out a double spike.
        last_step = Signal(range(-1, structure.most_steps))
        last_input = Signal(range(-1, structure.inputs))
        last_neuron = Signal(range(-1, structure.forceable))
        can_answer_early = not structure.first.is_patches
        steps = structure.most_steps
        most_value = max(steps, structure.inputs, structure.forceable)
        in_step, has_run, fault = Signal(), Signal(), Signal.like(self.faults)

        def check(is_placed: Any, is_in_range: Any, is_in_order: Any = 1) -> Any:
            """Sets the fault of a bad token. Returns a context for what a good one does."""
            with m.If(is_placed == 0):
                m.d.comb += fault.eq(Fault.MISPLACED)
            with m.Elif(is_in_range == 0):
                m.d.comb += fault.eq(Fault.OUT_OF_RANGE)
            with m.Elif(is_in_order == 0):
                m.d.comb += fault.eq(Fault.OUT_OF_ORDER)
            return m.Else()

        def ascending(is_placed: Any, index: Value, count: int, last: Signal) -> Any:
            return check(is_placed, is_below(index, count), index[: len(last) - 1] > last)

        def forward(item: Item) -> None:
            m.d.sync += [events.valid.eq(1), events.payload.kind.eq(item)]

        m.d.comb += tokens.ready.eq(~self.closed & (~events.valid | events.ready))
        m.d.sync += [self.encode.eq(0), self.pixels.valid.eq(0)]
        second = Cat(self.second.level, self.second.index)
        m.d.sync += [
            port.eq(pixel) for port, pixel in zip(self.pixels.given, (value, second), strict=False)
        ]
        with m.If(~events.valid | events.ready):
            m.d.sync += [
                events.valid.eq(0),
                events.payload.value.eq(value[: index_bits(most_value)]),
            ]
        with m.If(tokens.valid & tokens.ready):
            m.d.sync += self.faults.eq(self.faults | fault)
            with m.Switch(kind):
                with m.Case(Token.NUMBER), check(~self.open, 1):
                    m.d.sync += sample.number.eq(value)
                with m.Case(Token.BEGIN), check(~self.open, self._is_possible(value)):
                    self._begin(m, value, has_run)
                    m.d.sync += [self.open.eq(1), has_run.eq(1)]
                    m.d.sync += [last_step.eq(-1), last_input.eq(-1)]
                    forward(Item.START)
                if structure.has_encoder:
                    first = last = value[PIXEL_BITS:]
                    is_in_range = is_below(first, structure.inputs)
                    bits = len(last_input) - 1
                    if self.takes_pairs:
                        last = Mux(self.second.valid, self.second.index, first)
                        is_in_range &= ~self.second.valid | is_below(
                            self.second.index, structure.inputs
                        )
                    in_image = self.open & sample.is_image
                    with (
                        m.Case(Token.PIXEL),
                        check(in_image, is_in_range, first[:bits] > last_input),
                    ):
                        m.d.sync += self.pixels.valid.eq(Cat(1, self.second.valid))
                        m.d.sync += last_input.eq(last[:bits])
                with (
                    m.Case(Token.STEP),
                    ascending(self.open & ~sample.is_image, value, steps, last_step),
                ):
                    m.d.sync += [last_step.eq(value[: len(last_step) - 1]), in_step.eq(1)]
                    m.d.sync += [last_input.eq(-1), last_neuron.eq(-1)]
                    forward(Item.STEP)
                with m.Case(Token.INPUT), ascending(in_step, value, structure.inputs, last_input):
                    m.d.sync += last_input.eq(value[: len(last_input) - 1])
                    forward(Item.SPIKE)
                with (
                    m.Case(Token.FORCE),
                    ascending(in_step, value, structure.forceable, last_neuron),
                ):
                    m.d.sync += last_neuron.eq(value[: len(last_neuron) - 1])
                    forward(Item.FORCE)
                with m.Case(Token.ASK), check(in_step & can_answer_early, self._may_ask(value)):
                    m.d.sync += in_step.eq(0)
                    if structure.learns_by_error:  # the pacer sets the lowest bit
                        m.d.sync += events.payload.value.eq(value.shift_left(1))
                    forward(Item.ASK)
                with m.Case(Token.END), check(self.open, ~value.any()):
                    m.d.sync += [self.closed.eq(1), in_step.eq(0), self.encode.eq(sample.is_image)]
                    with m.If(~sample.is_image):
                        forward(Item.END)
                with m.Default():
                    m.d.comb += fault.eq(Fault.MISPLACED)
        with m.If(self.finish):
            m.d.sync += [self.open.eq(0), self.closed.eq(0), self.faults.eq(0)]
        return m

    def _may_ask(self, value: Value) -> Value:
        """Whether an ASK may have this value: 0, or a label plus 1 if the ASKs bring the labels."""
        if not self.structure.learns_by_error:
            return ~value.any()
        is_label = is_below(value, self.structure.classes + 1)
        return ~value.any() | (self.sample.is_labelled & is_label)

    def _is_possible(self, begin: Value) -> Value:
        """Whether the network has the label, the layer and the kind of sample that BEGIN names."""
        structure, layers = self.structure, len(self.structure.hidden)
        refused = 0 if structure.has_encoder else protocol.IMAGE_FLAG
        refused |= 0 if structure.has_streams else protocol.CONTINUE_FLAG
        has_label = is_below(begin[LABEL_SHIFT:LAYER_SHIFT], structure.classes)
        if structure.learns_by_error:
            has_label = is_below(begin[LABEL_SHIFT : protocol.SLOWING_SHIFT], structure.classes)
            unused_bits = (1 << LAYER_SHIFT) - (protocol.LABELLED_FLAG << 1)  # between those two
            refused |= unused_bits
            # An image has no ASK to bring a label.
            both = protocol.IMAGE_FLAG | protocol.LABELLED_FLAG
            has_label &= (begin & both) != both
        has_layer = is_below(begin[LAYER_SHIFT:], layers + 1 if layers > 1 else 1)
        return has_label & has_layer & ~(begin & refused).any()

    def _begin(self, m: Module, begin: Value, has_run: Signal) -> None:
        def has(flag: int) -> Value:
            return begin[flag.bit_length() - 1]

        sample, chosen = self.sample, begin[LAYER_SHIFT:]
        m.d.sync += drive(
            sample,
            label=begin[LABEL_SHIFT:],
            is_image=has(protocol.IMAGE_FLAG),
            is_quiet=has(protocol.QUIET_FLAG),
            wants_scores=has(protocol.SCORES_FLAG),
            # After the core's own reset there is nothing to go on from.
            continues=has(protocol.CONTINUE_FLAG) & has_run & self.structure.has_streams,
        )
        if self.structure.learns_by_error:
            slowing = begin[protocol.SLOWING_SHIFT :]
            m.d.sync += drive(sample, is_labelled=has(protocol.LABELLED_FLAG), slowing=slowing)
        for layer in self.structure.hidden:
            is_chosen = (chosen == 0) | (chosen == layer.number + 1)
            m.d.sync += sample.learners[layer.number].eq(has(Learn.STDP) & is_chosen)
        m.d.sync += sample.learners[-1].eq(has(Learn.READOUT))
