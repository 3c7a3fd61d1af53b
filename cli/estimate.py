"""The estimate that `generate` and `build` print before they start."""

from typing import TYPE_CHECKING, Any

from trispike.cli.output import messages

if TYPE_CHECKING:
    from trispike.boards.board import Board
    from trispike.model.design.keys import Design


def announce_cost(design: "Design", board: "Board") -> dict[str, Any]:
    from trispike.boards.cost import cost_of

    cost = cost_of(design, board)
    messages.print(f"{cost}; the array's controller is counted in" if design.array else str(cost))
    return {"estimate": cost._asdict()}
