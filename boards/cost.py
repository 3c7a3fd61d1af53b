"""What a design will cost, told before anything is generated."""

from typing import NamedTuple

from trispike.boards.board import Board
from trispike.boards.capacity import estimate
from trispike.boards.catalogue import target_of
from trispike.boards.cycles import expected_cycles
from trispike.hdl.target import Target
from trispike.model.design.keys import Design


class Cost(NamedTuple):
    """A design's estimated size on a board, and its clock cycles for one sample."""

    board: str
    lanes: int
    clock_mhz: float
    block_rams: int
    multipliers: int
    luts: int
    inference_cycles: int
    learning_cycles: int
    steps: int
    core: str
    """Its form: "layered", "folded" or "sequential"."""

    def __str__(self) -> str:
        with_stdp = ""
        if self.learning_cycles != self.inference_cycles:
            with_stdp = f", or {self.learning_cycles} with STDP on"
        form = f"{self.lanes} lanes" if self.core == "layered" else f"the {self.core} core"
        return (
            f"Estimate for the {self.board}, with {form} at {self.clock_mhz:g} MHz: "
            f"{self.block_rams} block RAMs, {self.multipliers} multipliers, {self.luts} LUTs; "
            f"{self.inference_cycles} cycles a sample of {self.steps} steps{with_stdp}"
        )


def cost_of(design: Design, board: Board) -> Cost:
    target = target_of(design, board)
    needed = estimate(target, board, design.array)
    cycles = expected_cycles(design, target)
    # The read-out's lanes are counted only if it is the only layer.
    counted_lanes = target.lanes[:-1] or target.lanes
    return Cost(
        board=board.name,
        lanes=sum(each.accumulators for each in counted_lanes),
        clock_mhz=target.clock_hz / 1e6,
        block_rams=needed.block_rams,
        multipliers=needed.multipliers,
        luts=needed.luts,
        inference_cycles=_to_two_digits(cycles.inference),
        learning_cycles=_to_two_digits(cycles.learning),
        steps=design.encoder.steps,
        core=_form_of_core(target),
    )


def _to_two_digits(cycles: float) -> int:
    return int(float(f"{cycles:.2g}"))


def _form_of_core(target: Target) -> str:
    if target.compact:
        return "sequential"
    return "folded" if target.is_folded else "layered"
