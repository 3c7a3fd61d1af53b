"""The winner of `model.network.competition`: the strongest of a position's neurons."""

from functools import partial, reduce
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from trispike.hdl.lib.pipeline import Pipeline, Staged
from trispike.model.plan.structure import LayerShape


def outcome_layout(layer: LayerShape) -> data.StructLayout:
    """What a position's next update must know of this one."""
    return data.StructLayout({"any_fired": 1, "has_winner": 1, "winner": range(layer.kernels)})


class Winner(NamedTuple):
    """The strongest neuron so far. It is the position's winner once the last visit has passed."""

    is_above: Staged
    """Whether it is above the threshold, and so fires."""
    kernel: Staged


def strongest(
    m: Module,
    pipe: Pipeline,
    heights: list[Staged],
    visit: dict[str, Staged],
    threshold: Value,
) -> Winner:
    """Finds the neuron with the greatest height among all the visits of one position.

    `heights` are those of one visit. They come at once, or each a stage after the one before. Of
    two equal neurons, the one with the lower number wins.
    """
    unit_bits = (len(heights) - 1).bit_length()

    # A candidate is a height, with the number of its unit in the bits below it.
    def height_of(candidate: Value) -> Any:
        return candidate[unit_bits:].as_signed()

    def stronger(lower: Value, higher: Value) -> Value:
        return Mux(height_of(higher) > height_of(lower), higher, lower)

    candidates = [
        pipe.wire(lambda height, unit=unit: Cat(Const(unit, unit_bits), height), each)
        for unit, each in enumerate(heights)
    ]
    if candidates[0].stage == candidates[-1].stage:
        of_visit = pipe.tree("stronger", stronger, candidates)
    else:
        of_visit = reduce(partial(pipe.step, "stronger", stronger), candidates)

    stage = of_visit.stage
    best = Signal(len(of_visit.value), reset_less=True)
    first_kernel = Signal.like(visit["kernel"].value, reset_less=True)  # of the best one's visit
    begins_position = pipe.step(
        "begins", lambda k: k == 0, pipe.delayed(visit["kernel"], stage - 1)
    )
    is_better = begins_position.value | (height_of(of_visit.value) > height_of(best))
    with m.If(pipe.at(visit["valid"], stage) & is_better):
        m.d.sync += [best.eq(of_visit.value), first_kernel.eq(pipe.at(visit["kernel"], stage))]
    so_far = Staged(best, stage + 1)
    return Winner(
        pipe.step("is_above", lambda b: height_of(b) > threshold, so_far),
        pipe.step("winner", lambda b: (first_kernel + b[:unit_bits])[: len(first_kernel)], so_far),
    )
