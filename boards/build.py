"""From a design to a bitstream that meets timing."""

from collections.abc import Mapping
from pathlib import Path

from amaranth.build import ResourceError

from trispike.boards import open_tools, vivado
from trispike.boards.board import Board
from trispike.boards.capacity import placement
from trispike.boards.carrying import carrying
from trispike.boards.catalogue import board_of
from trispike.boards.memories import Placement, synthesis_overrides
from trispike.boards.products import Build, check_bitstream_output
from trispike.boards.refusal import checked_target
from trispike.boards.top import Top, status_leds
from trispike.boards.usb_serial import check_baud
from trispike.hdl.link.ethernet.system import EthernetSystem
from trispike.hdl.link.serial_system import SerialSystem
from trispike.hdl.system import TOP, System
from trispike.model.design.keys import Design
from trispike.model.network.file import Network
from trispike.support.errors import InputError


def build(
    design: Design | Network,
    folder: str | Path,
    board: str | None = None,
    *,
    pins: Mapping[str, str] | None = None,
    is_hurried: bool = False,
) -> Build:
    """Builds a bitstream in `folder`. If it misses timing, only the tools' logs are left there.

    A network's bitstream starts with that network in it, if the board's memories allow.
    A hurried build first tries without regard to timing, which is quicker and suits a slow clock.
    """
    network = design if isinstance(design, Network) else None
    design = design.design if isinstance(design, Network) else design
    chosen = board_of(design, board, pins)
    check_can_build(design, chosen)
    target = checked_target(design, chosen)
    chosen.pll_setting(target.clock_hz)  # refuses a rate that the PLL cannot make
    check_build_outputs(chosen, Path(folder))  # before any block is made that would go unused
    memories = placement(target, chosen)
    target, obstacle = carrying(network, target)
    memories = memories._replace(have_contents=bool(target.carried))
    system: SerialSystem | EthernetSystem
    if target.address and chosen.phy:
        system = EthernetSystem(target, chosen.phy.delays)
    else:
        system = SerialSystem(System(target), target.clock_hz, target.baud)
    top = Top(chosen, target.clock_hz, system, status_leds)
    built = build_top(top, Path(folder), memories, is_hurried)
    return built._replace(carried=bool(target.carried), not_carried_because=obstacle)


def check_can_build(design: Design, board: Board) -> None:
    """Checks that the board has the design's link, and that this computer has the tools."""
    if design.hardware.link == "serial" and not board.has_uart:
        or_ethernet = ', or set hardware.link = "ethernet"' if board.phy else ""
        raise InputError(
            f"the {board.name} has no resource uart 0; name the pins of a serial adapter with "
            f"--pin rx=PLACE --pin tx=PLACE{or_ethernet}"
        )
    if design.hardware.link == "serial" and board.usb_chip:
        check_baud(board.usb_chip, design.hardware.baud)
    if board.family.tools:
        open_tools.check_installed(board.family.tools, board.name)


def check_build_outputs(board: Board, folder: Path) -> None:
    check_bitstream_output(board, folder)
    if board.family.tools:
        open_tools.check_outputs(folder)
    else:
        vivado.check_outputs(folder)


def build_top(top: Top, folder: Path, memories: Placement, is_hurried: bool = False) -> Build:
    board, tools = top.board, top.board.family.tools
    check_build_outputs(board, folder)
    overrides = synthesis_overrides(board.family, memories)
    try:
        if not tools:
            files = vivado.project_files(top, overrides["script_after_read"])
            return vivado.build(files, top, folder)
        plan = board.platform().prepare(top, TOP, **overrides)
    except ResourceError as error:
        raise InputError(f"cannot use the pins of {board.name}: {error}") from None
    return open_tools.build(plan, tools, top, folder, is_hurried)
