"""`build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trispike.cli.carrying import CarryOption, carried_lines, source_from
from trispike.cli.estimate import announce_cost
from trispike.cli.options import DesignArgument, DeviceOption, FolderOption, SetOption, design_from
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.boards.products import Build


def build(
    design: DesignArgument,
    output: FolderOption,
    board: Annotated[
        str | None,
        typer.Option(
            help="ulx3s-85f, icebreaker, ecpix5-85f, colorlight-5a-75b, tang-primer-20k, arty-a7, "
            "arty-a7-100t, or an Amaranth platform as MODULE:CLASS or FILE.py:CLASS."
        ),
    ] = None,
    named_pins: Annotated[
        list[str] | None,
        typer.Option(
            "--pin",
            metavar="SIGNAL=PLACE",
            help="Put rx, tx or a signal of the array on a pin, as C13 or pmod_0:7; repeatable.",
        ),
    ] = None,
    network: Annotated[
        Path | None, typer.Option(help="For an array design: a network to start with, unaided.")
    ] = None,
    load: Annotated[bool, typer.Option("--program", help="Load it with openFPGALoader.")] = False,
    flash: Annotated[
        bool, typer.Option("--flash", help="Write it to the board's flash, to outlast power-off.")
    ] = False,
    carry: CarryOption = True,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a bitstream, or for a Xilinx board a Vivado project. Fails if it misses timing.

    Example: trispike build tiny --board ulx3s-85f -o out --program
    """
    from trispike.boards.build import build, check_can_build
    from trispike.boards.catalogue import board_of
    from trispike.boards.programming import check_can_program, program
    from trispike.model.design.device_keys import Use

    chosen = design_from(design, assignments, device, use=Use.HARDWARE)
    pins = _pins_from(named_pins or [])
    target_board = board_of(chosen, board, pins)
    if network and not chosen.array:
        raise InputError("--network is for array designs; for others, give build the network file")
    check_can_build(chosen, target_board)
    if load or flash:
        check_can_program(target_board, flash)
    cost = announce_cost(chosen, target_board)
    with progress_bar("Building"):
        if chosen.array:
            from trispike.boards.array_build import build_array
            from trispike.boards.carrying import ARRAYS_LOAD_IT
            from trispike.model.network.file import load_network

            built = build_array(
                chosen, output, load_network(network) if network else None, board, pins
            )
            # A network file as DESIGN is not carried: an array takes one only by --network.
            is_left_out = carry and not network and source_from(design, chosen) is not chosen
            built = built._replace(
                carried=bool(network), not_carried_because=ARRAYS_LOAD_IT if is_left_out else None
            )
        else:
            source = source_from(design, chosen) if carry else chosen
            built = build(source, output, board, pins=pins)
        lines = build_lines(built) + carried_lines(built.carried, built.not_carried_because)
        if load or flash:
            assert built.bitstream
            program(target_board, built.bitstream, flash)
            lines.append("Written to the board's flash" if flash else "Loaded onto the board")
    report(as_json, built._asdict() | cost | {"programmed": load or flash, "flashed": flash}, lines)


def _pins_from(assignments: list[str]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for assignment in assignments:
        signal, equals, place = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--pin takes SIGNAL=PLACE, as in rx=pmod_0:1, and not {assignment}")
        if signal.lower() in pins:
            raise InputError(f"--pin gives {signal} two places")
        pins[signal.lower()] = place
    return pins


def build_lines(built: "Build") -> list[str]:
    from trispike.boards.vivado import ARGUMENTS

    project = [f"Vivado project: {built.project}"] if built.project else []
    if built.project and not built.bitstream:
        advice = f"in {built.project.parent}, run: vivado {ARGUMENTS}"
        return [*project, f"No bitstream, since vivado is not on PATH. Where it is, {advice}"]
    used = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in built.resources.items())
    return [
        *project,
        f"Bitstream: {built.bitstream}",
        f"Clock: {built.clock_mhz:g} MHz, of {built.fmax_mhz:g} MHz that it would take; {used}",
    ]
