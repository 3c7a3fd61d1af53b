"""Estimates what a design needs of an ECP5, so that one too large is refused before synthesis."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trispike.hdl.queue import STEPS_AHEAD
from trispike.hdl.rule import history_bits
from trispike.model.design import Design
from trispike.model.errors import InputError
from trispike.model.protocol import BUFFER_ITEMS
from trispike.model.quantise import quantise
from trispike.model.registers import WORD_BITS, Window, blocks
from trispike.model.structure import PIXEL_BITS, STEP_BITS, Structure, index_bits

BLOCK_RAM_SHAPES = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))
LUTS_WORTH_A_BLOCK_RAM = 192  # Yosys builds smaller memories from LUTs
# Rounded up from builds of the presets.
SHARED_LUTS, SHARED_MULTIPLIERS = 12_000, 40
LUTS_PER_POTENTIAL_BIT = 10


class Resources(NamedTuple):
    block_rams: int
    multipliers: int
    luts: int


ECP5_85F = Resources(block_rams=208, multipliers=156, luts=83_640)


def _lut_ram(depth: int, bits: int) -> int:
    return math.ceil(depth / 16) * math.ceil(bits / 4) * 6


def block_rams(depth: int, bits: int) -> int:
    count = min(math.ceil(depth / d) * math.ceil(bits / b) for d, b in BLOCK_RAM_SHAPES)
    return count if _lut_ram(depth, bits) > count * LUTS_WORTH_A_BLOCK_RAM else 0


def weight_block_rams(structure: Structure, lanes: int) -> int:
    rows = math.ceil(structure.neurons / lanes)
    return lanes * block_rams(rows * structure.inputs, structure.synapse.state_bits)


def estimate(structure: Structure, lanes: int) -> Resources:
    inputs, neurons, neuron = structure.inputs, structure.neurons, structure.neuron
    rows, potential_bits = math.ceil(neurons / lanes), structure.potential_limit.bit_length()
    in_a_lane = [
        (rows * inputs, structure.synapse.state_bits),
        (rows, potential_bits),
        (rows, neuron.threshold_bits),
        (rows * neuron.refractory, STEP_BITS + 1),
    ]
    memories = [
        *in_a_lane * lanes,
        *(
            (b.rows * b.columns, b.bits)
            for w, b in blocks(structure).items()
            if w != Window.WEIGHTS
        ),
        *[(BUFFER_ITEMS, WORD_BITS)] * 2,
        (inputs, PIXEL_BITS + index_bits(inputs)),
        (STEPS_AHEAD << index_bits(inputs), index_bits(inputs)),
        *[(neurons, index_bits(neurons))] * 2,
        (neurons, index_bits(neurons) + STEP_BITS),
        *((count, history_bits(structure)) for count in (inputs, neurons)),
    ]
    logic_bits = potential_bits * (1 + neuron.leaky) + STEP_BITS * neuron.refractory
    return Resources(
        block_rams=sum(block_rams(*shape) for shape in memories),
        multipliers=SHARED_MULTIPLIERS + lanes * neuron.leaky * math.ceil(potential_bits / 17),
        luts=SHARED_LUTS
        + lanes * LUTS_PER_POTENTIAL_BIT * logic_bits
        + sum(_lut_ram(*shape) for shape in memories if not block_rams(*shape)),
    )


def check_fits(design: Design, board: str, available: Resources) -> None:
    structure = quantise(design).structure

    def fits(changed: Structure = structure, lanes: int = design.lanes) -> bool:
        needed = estimate(changed, min(lanes, changed.neurons))
        return all(need <= have for need, have in zip(needed, available, strict=True))

    if fits():
        return

    def largest(key: str, start: int, works: Callable[[int], bool]) -> list[str]:
        value = next(filter(works, range(start - 1, 0, -1)), None)
        return [f"{key} = {value}"] if value else []

    def with_bits(bits: int) -> Structure:
        return structure._replace(synapse=structure.synapse._replace(weight_bits=bits))

    remedies = [
        *largest(
            "network.neurons", structure.neurons, lambda n: fits(structure._replace(neurons=n))
        ),
        *largest(
            "synapse.weight_bits", structure.synapse.weight_bits, lambda b: fits(with_bits(b))
        ),
        *largest("hardware.lanes", design.lanes, lambda lanes: fits(lanes=lanes)),
    ] or ["fewer network.inputs and shorter tables"]
    shortages = [
        f"{need} {name.replace('_', ' ').replace('ram', 'RAM').replace('lut', 'LUT')} of {have}"
        for name, need, have in zip(
            Resources._fields, estimate(structure, design.lanes), available, strict=True
        )
        if need > have
    ]
    raise InputError(
        f"the design is too large for the {board}: it needs about {' and '.join(shortages)}. "
        f"It would fit with {', or with '.join(remedies)}"
    )
