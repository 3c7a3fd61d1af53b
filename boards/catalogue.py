"""The boards, and how a design is laid onto one."""

from collections.abc import Mapping
from ipaddress import IPv4Interface

from amaranth_boards.arty_a7 import ArtyA7_35Platform, ArtyA7_100Platform
from amaranth_boards.colorlight_5a75b_r7_0 import Colorlight_5A75B_R70Platform
from amaranth_boards.ecpix5 import ECPIX585Platform
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.tang_primer_20k import TangPrimer20kDockPlatform
from amaranth_boards.ulx3s import ULX3S_85F_Platform

from trispike.boards.board import Board
from trispike.boards.capacity import fits
from trispike.boards.ethernet import check_ethernet
from trispike.boards.lanes import drawers_for, folded_lanes, lane_choices, share_of_blocks
from trispike.boards.pins import with_pins
from trispike.boards.platforms import board_from, users_board
from trispike.hdl.target import Lanes, Target
from trispike.model.design.faults import faults_in_hardware
from trispike.model.design.keys import Design
from trispike.model.plan.quantise import quantise
from trispike.model.plan.structure import Structure
from trispike.support.errors import InputError, suggest

FASTEST_ARRAY_CLOCK_HZ = 25e6  # a device array sets the pace, so that more would gain nothing
# Where the weights take this share of the block RAMs, the link makes do with shorter frames.
CROWDED_SHARE = 0.7
CROWDED_BUFFER_ITEMS = 512
COMPACT_BUFFER_ITEMS = 256
BOARDS = {
    board.name: board
    for board in (
        board_from("ulx3s-85f", ULX3S_85F_Platform, "-b ulx3s -m"),
        board_from("icebreaker", ICEBreakerPlatform, "-b ice40_generic"),
        board_from("ecpix5-85f", ECPIX585Platform, "-b ecpix5 -m"),
        # It has no programmer of its own. This is for an FT232H on its JTAG pads.
        board_from("colorlight-5a-75b", Colorlight_5A75B_R70Platform, "-c ft232 -m"),
        board_from("tang-primer-20k", TangPrimer20kDockPlatform, "-b tangprimer20k -m"),
        board_from("arty-a7", ArtyA7_35Platform, "-b arty_a7_35t -m"),
        board_from("arty-a7-100t", ArtyA7_100Platform, "-b arty_a7_100t -m"),
    )
}


def board_of(
    design: Design, name: str | None = None, pins: Mapping[str, str] | None = None
) -> Board:
    """The board that `name` gives, or else the design's, with the user's `pins`."""
    # Only `name` may be a user's platform: opening someone's design must not run code.
    board = users_board(name) if name and ":" in name else _listed(name or design.hardware.board)
    return with_pins(board, design, pins or {})


def _listed(name: str) -> Board:
    if name.lower() not in BOARDS:
        raise InputError(
            f"unknown board {name}; {suggest(name, BOARDS)} (your own goes after build --board, "
            "as FILE.py:CLASS)"
        )
    return BOARDS[name.lower()]


def target_of(design: Design, board: Board | None = None) -> Target:
    """Fills in what the design leaves to the board, by taking the fastest hardware that fits.

    If nothing fits, the result is still a target, which can be simulated or generated.
    """
    board = board or board_of(design)
    choices = _targets(design, board)
    if len(choices) == 1:
        return choices[0]
    if board.family.compact:
        folded, engine = choices
        return folded if fits(folded, board) else engine
    return next((each for each in choices if fits(each, board, design.array)), choices[0])


def smallest_target(design: Design, board: Board) -> Target:
    return _targets(design, board)[-1]


def _targets(design: Design, board: Board) -> list[Target]:
    """The ways to build the design on this board, from the fastest to the smallest."""
    hardware = design.hardware
    structure = quantise(design).structure
    _check_faults(design, structure, board)
    usual_hz = board.default_clock_hz
    if design.array:
        usual_hz = min(usual_hz, FASTEST_ARRAY_CLOCK_HZ)
    clock_hz = round(hardware.clock_hz or usual_hz)
    target = Target(structure, (Lanes(),) * len(structure.layers), clock_hz, hardware.baud)
    if hardware.link == "ethernet":
        check_ethernet(board, clock_hz)
        target = target._replace(address=IPv4Interface(hardware.address))
    target = target._replace(most_steps=_most_steps(design, structure))
    if board.family.compact:
        target = target._replace(buffer_items=COMPACT_BUFFER_ITEMS, slots=1)
        engine = target._replace(compact=True)
        if hardware.most_steps and not design.array:
            folded = target._replace(lanes=folded_lanes(design, structure))
            return [folded, engine]
        return [engine]
    return [
        _with_lanes(design, board, target, lanes)
        for lanes in lane_choices(design, target.built, board)
    ]


def _check_faults(design: Design, structure: Structure, board: Board) -> None:
    """Refuses hardware that would leave out a fault which the model has."""
    if structure.has_cells and (design.array or board.family.compact):
        core = "an [array] design" if design.array else f"the {board.name}"
        if design.device.fixed_layers:
            raise InputError(
                f"the core of {core} cannot hold a network that was written onto a device; "
                "take the network from before that"
            )
        switches = " ".join(f"--set faults.{each}=false" for each in faults_in_hardware(design))
        other_way = "" if design.array else ", or use the ulx3s-85f"
        raise InputError(
            f"the core of {core} has identical cells, without the faults of "
            f"{design.device.name}; give {switches}{other_way}"
        )
    if structure.has_noise and structure.first.is_patches:
        raise InputError(
            "the hardware of patches adds up whole samples, and has no read noise; give --set "
            'faults.read_noise=false, or use conv.kind = "spiking"'
        )


def _most_steps(design: Design, structure: Structure) -> int:
    """`hardware.most_steps`, if the design can be built with that limit."""
    most, steps = design.hardware.most_steps, design.encoder.steps
    if most and structure.first.is_patches:
        raise InputError("patches take only encoder.steps anyway; set hardware.most_steps = 0")
    if most and (structure.learns_by_error or structure.signal.channels):
        raise InputError(
            "learning by errors and the encoders of signals need the whole widths; "
            "set hardware.most_steps = 0"
        )
    if structure.has_encoder and 0 < most < steps:
        raise InputError(
            f"encoder.steps = {steps} is over hardware.most_steps = {most}; "
            "raise that, or set it to 0"
        )
    return most


def _with_lanes(design: Design, board: Board, target: Target, lanes: tuple[Lanes, ...]) -> Target:
    target = target._replace(lanes=lanes, drawers=drawers_for(design, target.structure, lanes))
    if share_of_blocks(target.structure, lanes, board) > CROWDED_SHARE:
        return target._replace(buffer_items=min(target.buffer_items, CROWDED_BUFFER_ITEMS))
    return target
