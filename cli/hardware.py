"""`demo`, `verify` and `build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.carrying import CarryOption, carried_lines, source_from
from trispike.cli.estimate import announce_cost
from trispike.cli.options import (
    DATA_HELP,
    ClassesOption,
    DesignArgument,
    DeviceOption,
    FolderOption,
    SetOption,
    design_from,
    split_list,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.boards.products import Build
    from trispike.sim.compare import Comparison


def demo(
    output: FolderOption = Path("trispike-demo"),
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on embedded digits, check the RTL, and build a bitstream.

    Example: trispike demo -o trispike-demo
    """
    from trispike.flow.demo import PRESET, demo

    with progress_bar() as progress:
        score, comparison, built, files = demo(
            design_from(PRESET, assignments, device), output, progress
        )
    checked, checked_lines = _verdict(comparison)
    scores = {"accuracy": score.accuracy, "vote_accuracy": score.vote_accuracy}
    lines = [
        f"Accuracy on {score.samples} held-out digits: {score.accuracy:.1%}",
        *checked_lines,
        *_built_lines(built),
        *(f"{name.replace('_', ' ').capitalize()}: {path}" for name, path in files.items()),
    ]
    report(as_json, scores | checked | built._asdict() | files, lines)
    raise typer.Exit(1 if comparison.mismatches else 0)


def verify(
    design: DesignArgument,
    data: Annotated[str | None, typer.Option(help=DATA_HELP)] = None,
    samples: Annotated[int, typer.Option(help="How many samples.")] = 20,
    verilog: Annotated[Path | None, typer.Option(help="Test this file, not a fresh one.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Where a waveform goes.")
    ] = None,
    waveform: Annotated[
        bool, typer.Option("--waveform", help="Keep the first sample's waveform if all is equal.")
    ] = False,
    classes: ClassesOption = "",
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the RTL with the golden model under cocotb: every spike, and all that is learnt.

    Example: trispike verify tiny --samples 20
    """
    from trispike.flow.verify import verify
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    chosen = design_from(design, assignments, device, use="hardware")
    state = load_network(design).state if is_network_file(design) else None
    with progress_bar("Simulating"):
        comparison = verify(
            chosen,
            data,
            samples=samples,
            classes=split_list(classes),
            verilog=verilog,
            state=state,
            folder=output,
            keep_waveform=waveform,
        )
    report(as_json, *_verdict(comparison))
    raise typer.Exit(1 if comparison.mismatches else 0)


def _verdict(comparison: "Comparison") -> tuple[dict[str, Any], list[str]]:
    samples, spikes, changes = comparison.samples, comparison.spikes, comparison.changes
    by_layer = comparison.layer_spikes
    result: dict[str, Any] = {"samples": samples, "spikes": spikes, "changes": changes}
    result["layer_spikes"] = by_layer
    if not comparison.mismatches:
        lines = [f"The RTL equals the model: {samples} samples, {spikes} spikes, {changes} updates"]
        if len(by_layer) > 1:
            lines.append(f"Spikes by layer: {', '.join(map(str, by_layer))}")
        if 0 in by_layer:
            table = f"layers.{by_layer.index(0)}." if len(by_layer) > 1 else ""
            where = f" in {table[:-1]}" if table else ""
            lines.append(
                f"No neuron fired{where}, so little was tested; lower {table}neuron.threshold."
            )
        elif not changes:
            lines.append("No weight changed, so learning was not tested.")
        if comparison.waveform:
            result["waveform"] = comparison.waveform
            lines.append(f"Waveform: {comparison.waveform}")
        return result | {"mismatches": 0}, lines
    first, count = comparison.mismatches[0], len(comparison.mismatches)
    found = {
        "mismatches": count,
        "first_mismatch": first._asdict(),
        "waveform": comparison.waveform,
    }
    lines = [f"The RTL differs from the model in {count} places. The first is in {first}"]
    return result | found, [*lines, f"Waveform: {comparison.waveform}"]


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

    chosen = design_from(design, assignments, device, use="hardware")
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
            unused = carry and not network and source_from(design, chosen) is not chosen
            built = built._replace(
                carried=bool(network), not_carried_because=ARRAYS_LOAD_IT if unused else None
            )
        else:
            built = build(
                source_from(design, chosen) if carry else chosen, output, board, pins=pins
            )
        lines = _built_lines(built) + carried_lines(built.carried, built.not_carried_because)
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


def _built_lines(built: "Build") -> list[str]:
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
