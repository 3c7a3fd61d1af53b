"""The equations of `model.network.neurons`, as the pipeline of one neuron unit.

A spike's effects on its neuron's fatigue and refractory period, and a winner's reset of its
position, wait until the next update: by then the winner is known.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Mux, Shape, Value, signed, unsigned
from amaranth.lib import data

from trispike.hdl.lib.arithmetic import fitted, overflows, saturated
from trispike.hdl.lib.pipeline import Operand, Pipeline, Staged, at_least_zero
from trispike.model.plan.structure import DECAY_BITS, LayerShape, Reset

NEURON_REGISTERS = ("fatigue_rise", "deaf_steps")


def potential_shape(layer: LayerShape) -> Shape:
    neuron = layer.neuron
    if not (neuron.keeps_potential or neuron.is_clocked):
        return Shape(neuron.potential_bits, True)
    is_signed = layer.synapse.reads_signed or neuron.has_bias or neuron.reset != Reset.ZERO
    return Shape(neuron.potential_bits + is_signed, is_signed)


def state_layout(layer: LayerShape) -> data.StructLayout:
    """What a neuron keeps from one update to the next."""
    neuron, shape = layer.neuron, potential_shape(layer)
    remembers_spike = (
        neuron.has_fatigue or neuron.refractory_bits or neuron.reset == Reset.SUBTRACT_LATE
    )
    fields = {
        "potential": (neuron.keeps_potential, shape),
        "current": (neuron.has_current, shape),
        "fatigue": (neuron.has_fatigue, unsigned(neuron.threshold_bits)),
        "deaf_steps": (neuron.refractory_bits, unsigned(neuron.refractory_bits)),
        "has_fired": (remembers_spike, unsigned(1)),
    }
    return data.StructLayout({name: kept for name, (is_kept, kept) in fields.items() if is_kept})


class Common(NamedTuple):
    """What is the same for every neuron throughout an update."""

    registers: Any
    elapsed: Value
    leak: Value
    """The share of a potential that is left after `elapsed`, if the layer is not clocked."""
    threshold: Value


class Integrated(NamedTuple):
    """A neuron after its input has been added, and before any spike of this step."""

    state: dict[str, Staged]
    is_saturated: Staged


def integrate(
    pipe: Pipeline,
    layer: LayerShape,
    common: Common,
    before: dict[str, Staged],
    own: dict[str, Staged],
    drive: Staged,
) -> Integrated:
    """Decays a neuron's state, and adds its `drive`.

    `before` is that state, by the fields of `state_layout`. `own` has the numbers that differ from
    neuron to neuron, by the names of their tables.
    """
    neuron, shape = layer.neuron, potential_shape(layer)
    state = {}
    beyond = [Staged(Const(0))]  # for each value that is limited, whether it had to be

    def limited(name: str, value: Staged) -> Staged:
        beyond.append(pipe.step("beyond", lambda v: overflows(v, shape), value))
        return pipe.step(name, lambda v: saturated(v, shape), value)

    shift = neuron.fraction_bits - layer.synapse.fraction_bits
    current = pipe.wire(lambda d: d.shift_left(shift), drive)
    if neuron.has_bias:
        current = pipe.step("biased", lambda c, b: c + b.as_signed(), current, own["biases"])
    if neuron.has_current:
        kept = _decayed(pipe, before["current"], own["current_decays"])
        current = state["current"] = limited("current", pipe.step("charged", _sum, kept, current))

    potential = current
    if neuron.keeps_potential:
        kept = before["potential"]
        if neuron.has_leak or neuron.leak_steps:
            kept = _decayed(pipe, kept, own.get("potential_decays", common.leak))
        if neuron.reset == Reset.SUBTRACT_LATE:
            threshold = _threshold(pipe, common, own)
            owed = pipe.step("owed", Mux, before["has_fired"], threshold, 0)
            kept = pipe.step("paid", lambda v, o: v - o, kept, owed)
        potential = pipe.step("raised", _sum, kept, current)
    if neuron.fires and shape.signed:
        potential = pipe.step("floored", lambda v: _floored(v, neuron.threshold_bits), potential)
    if neuron.is_clocked:
        potential = limited("potential", potential)
    potential = pipe.wire(lambda v: fitted(v, shape), potential)

    if neuron.refractory_bits:
        waiting = pipe.step(
            "waiting", Mux, before["has_fired"], common.registers.deaf_steps, before["deaf_steps"]
        )
        left = pipe.step("left", lambda steps: steps - common.elapsed, waiting)
        state["deaf_steps"] = pipe.step(
            "deaf_steps", lambda steps: at_least_zero(steps)[: neuron.refractory_bits], left
        )
        potential = pipe.step(
            "heard", lambda d, v: Mux(d.any(), 0, v), state["deaf_steps"], potential
        )
    if neuron.has_fatigue:
        rise = pipe.step("rise", Mux, before["has_fired"], common.registers.fatigue_rise, 0)
        raised = pipe.step("tired", _sum, before["fatigue"], rise)
        fatigue = pipe.step(
            "fatigue", lambda f: saturated(f, unsigned(neuron.threshold_bits)), raised
        )
        state["fatigue"] = _decayed(pipe, fatigue, own["fatigue_decays"])
    state["potential"] = pipe.wire(lambda v: fitted(v, shape), potential)
    return Integrated(state, pipe.wire(lambda *flags: Cat(flags).any(), *beyond))


def height(pipe: Pipeline, state: dict[str, Staged], own: dict[str, Staged]) -> Staged:
    """A neuron's potential less its *handicap*. It fires if this is above the layer's threshold.

    The handicap is what the neuron adds to that threshold: its own part, its adaptation and its
    fatigue.
    """
    parts = [own[name] for name in ("thresholds", "adaptation") if name in own]
    handicap = _total(pipe, [*parts, *_fatigue(state)])
    if handicap is None:
        return pipe.wire(lambda v: v - 0, state["potential"])  # a difference is signed
    return pipe.step("height", lambda v, h: v - h, state["potential"], handicap)


class Fired(NamedTuple):
    spikes: Staged
    potential: Staged
    """After the reset."""


def fire_alone(
    pipe: Pipeline,
    layer: LayerShape,
    common: Common,
    state: dict[str, Staged],
    own: dict[str, Staged],
    is_forced: Staged,
) -> Fired:
    """Decides how often a neuron fires, and resets it, in a layer without competition."""
    neuron, potential = layer.neuron, state["potential"]
    if neuron.reset != Reset.SUBTRACT:
        above = height(pipe, state, own)
        fires = pipe.step("fires", lambda h, f: (h > common.threshold) | f, above, is_forced)
        if neuron.reset == Reset.ZERO:
            potential = pipe.step("reset", Mux, fires, 0, potential)
        return Fired(fires, potential)

    # Long division by the threshold: each stage finds one bit of the count.
    threshold = _threshold(pipe, common, own)
    adaptation = [own["adaptation"]] if "adaptation" in own else []
    handicap = _total(pipe, adaptation + _fatigue(state))
    rest = pipe.step("rest", lambda v, h: v - h, potential, handicap) if handicap else potential
    wide, count = signed(len(rest.value)), Staged(Const(0, 0))
    for bit in reversed(range(neuron.most_spikes.bit_length())):
        part = pipe.wire(lambda t, bit=bit: t.shift_left(bit), threshold)
        less = pipe.step("less", lambda r, p: r - p, rest, part)
        takes = pipe.step("takes", lambda r, p: r > p, rest, part)
        if not bit:  # a forced neuron fires at least once
            takes = pipe.wire(lambda t, f, c: t | (f & (c == 0)), takes, is_forced, count)
        rest = pipe.step("rest", lambda t, a, b: fitted(Mux(t, a, b), wide), takes, less, rest)
        count = pipe.wire(Cat, takes, count)
    return Fired(count, pipe.step("reset", _sum, rest, handicap) if handicap else rest)


def _threshold(pipe: Pipeline, common: Common, own: dict[str, Staged]) -> Operand:
    if "thresholds" not in own:
        return common.threshold
    return pipe.step("threshold", _sum, own["thresholds"], common.threshold)


def _fatigue(state: dict[str, Staged]) -> list[Staged]:
    return [state["fatigue"]] if "fatigue" in state else []


def _total(pipe: Pipeline, parts: list[Staged]) -> Staged | None:
    return pipe.tree("handicap", _sum, parts) if parts else None


def _sum(left: Value, right: Value) -> Value:
    return left + right


def _floored(value: Value, bits: int) -> Value:
    """`value`, but no lower than -2 ** `bits`."""
    is_below = value[-1] & ~value[bits:].all()
    return Mux(is_below, Const(-(1 << bits), value.shape()), value)


def _decayed(pipe: Pipeline, value: Staged, share: Operand) -> Staged:
    """`value` times a `share` of at most one, so that the result is no wider."""
    product = pipe.multiply("decayed", value, share)
    return pipe.wire(lambda p: fitted(p.shift_right(DECAY_BITS), value.value.shape()), product)
