"""What a design will cost, told before anything is generated."""

from typing import NamedTuple

from trispike.boards.board import Board
from trispike.boards.capacity import estimate
from trispike.boards.catalogue import target_of
from trispike.boards.cycles import expected_cycles
from trispike.model.design.keys import Design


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
    steps: int
    core: str
    """Its form: "layered", "folded" or "sequential"."""

    def __str__(self) -> str:
        learns = self.learning_cycles != self.inference_cycles
        form = f"{self.lanes} lanes" if self.core == "layered" else f"the {self.core} core"
        return (
            f"Estimate for the {self.board}, with {form} at {self.clock_mhz:g} MHz: "
            f"{self.block_rams} block RAMs, {self.multipliers} multipliers, {self.luts} LUTs; "
            f"{self.inference_cycles} cycles a sample of {self.steps} steps"
            + (f", or {self.learning_cycles} with STDP on" if learns else "")
        )


def cost_of(design: Design, board: Board) -> Cost:
    target = target_of(design, board)
    needed = estimate(target, board, design.array)
    inference, learning = (int(float(f"{n:.2g}")) for n in expected_cycles(design, target))
    lanes = sum(each.accumulators for each in target.lanes[:-1] or target.lanes)
    return Cost(
        board.name,
        lanes,
        target.clock_hz / 1e6,
        *needed[:3],
        inference,
        learning,
        design.encoder.steps,
        "sequential" if target.compact else "folded" if target.is_folded else "layered",
    )
