"""The boards, and how a design is laid onto one."""

import math

from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import ULX3S_85F_Platform

from trispike.boards.board import Board
from trispike.boards.capacity import fits
from trispike.boards.platforms import board_from, users_board
from trispike.hdl.target import Target
from trispike.model.design.keys import Design
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError, suggest

MOST_CHOSEN_LANES = 130  # more do not place in reasonable time
# A device array sets the pace, so that more would gain nothing.
MOST_ARRAY_LANES, FASTEST_ARRAY_CLOCK_HZ = 4, 25e6
BOARDS = {
    board.name: board
    for board in (
        board_from("ulx3s-85f", ULX3S_85F_Platform, "-b ulx3s -m"),
        board_from("icebreaker", ICEBreakerPlatform, "-b ice40_generic"),
    )
}


def board_of(design: Design, name: str | None = None) -> Board:
    """Only `name` may be a user's platform: opening someone's design must not run code."""
    if name and ":" in name:
        return users_board(name)
    name = name or design.hardware.board
    if name.lower() not in BOARDS:
        raise InputError(
            f"unknown board {name}; {suggest(name, BOARDS)} (your own goes after build --board, "
            "as FILE.py:CLASS)"
        )
    return BOARDS[name.lower()]


def target_of(design: Design, board: Board | None = None) -> Target:
    """Fills in what the design leaves to the board."""
    board = board or board_of(design)
    hardware, structure = design.hardware, quantise(design).structure
    most_lanes, usual_hz = MOST_CHOSEN_LANES, board.default_clock_hz
    if design.array:
        most_lanes, usual_hz = MOST_ARRAY_LANES, min(usual_hz, FASTEST_ARRAY_CLOCK_HZ)
    clock_hz = round(hardware.clock_hz or usual_hz)
    target = Target(structure, 1, clock_hz, hardware.baud)
    if board.family.compact:
        return target._replace(compact=True, buffer_items=256, slots=1)
    if not structure.neurons:
        return target
    if hardware.lanes:
        return target._replace(lanes=min(hardware.lanes, structure.neurons))
    # The fewest rows that fit, and for those the fewest lanes.
    neurons = structure.neurons
    counts = {math.ceil(neurons / math.ceil(neurons / n)) for n in range(1, most_lanes + 1)}
    choices = [target._replace(lanes=lanes) for lanes in sorted(counts, reverse=True)]
    return next((choice for choice in choices if fits(choice, board)), choices[0])
