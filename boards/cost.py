"""What a design will cost, told before anything is generated."""

import math
from typing import NamedTuple

from trispike.boards.board import Board
from trispike.boards.capacity import estimate
from trispike.boards.catalogue import target_of
from trispike.hdl.target import Target
from trispike.model.design.keys import Design

# For images like MNIST's. The constants below are rounded from simulations of the presets.
LIT_SHARE = 0.2
LEARNING_SPIKES = 4
SEQUENTIAL_SLOWDOWN = 30


class Cost(NamedTuple):
    """Estimates."""

    board: str
    lanes: int
    clock_mhz: float
    block_rams: int
    multipliers: int
    luts: int
    inference_cycles: int
    learning_cycles: int

    def __str__(self) -> str:
        return (
            f"Estimate for the {self.board}, with {self.lanes} lanes at {self.clock_mhz:g} MHz: "
            f"{self.block_rams} block RAMs, {self.multipliers} multipliers, {self.luts} LUTs; "
            f"{self.inference_cycles} cycles an image, or {self.learning_cycles} with STDP on"
        )


def cost_of(design: Design, board: Board) -> Cost:
    target = target_of(design, board)
    needed, cycles = estimate(target), (int(float(f"{n:.2g}")) for n in _cycles(design, target))
    return Cost(board.name, target.lanes, target.clock_hz / 1e6, *needed[:3], *cycles)


def _cycles(design: Design, target: Target) -> tuple[float, float]:
    structure, steps = target.structure, design.encoder.steps
    lit, rows = LIT_SHARE * structure.pixels, math.ceil(structure.neurons / target.lanes)
    spikes = min(design.encoder.spikes_per_sample, lit * steps)
    fires = min(steps, LEARNING_SPIKES)
    if not structure.neurons:
        lit = structure.pixels  # as in a spectrogram
        spikes = min(design.encoder.spikes_per_sample, lit * steps)
        inference = max(6 * spikes, lit * steps) + lit * (1 + structure.classes)
        return (inference * SEQUENTIAL_SLOWDOWN**target.compact,) * 2
    if target.compact:
        inference = (16 * spikes + 70 * steps) * rows + 90 * lit * steps
        return inference, inference + 200 * (fires * structure.inputs + 3 * spikes)
    if design.conv:
        shape = structure.conv
        reads = spikes * (shape.kernel / shape.stride) ** 2 + shape.positions
        inference = lit * (steps + 1) + max(reads * rows, structure.pixels)
        inference += structure.classes * shape.positions / 3
        patches = shape.positions / design.conv.learn_every
        return inference, inference + 2 * structure.pixels + patches * (
            50 * steps + 6 * structure.inputs
        )
    inference = max(spikes * rows + lit, lit * steps) + lit + 10 * steps + 12 * structure.classes
    depression = 2 * spikes + 60 * steps
    return inference, inference + depression + (2 * fires + 1) * structure.inputs
