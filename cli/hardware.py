"""`demo`, `verify` and `build`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
    from trispike.boards.build import Build
    from trispike.sim.compare import Comparison


def demo(
    output: FolderOption = Path("trispike-demo"),
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on embedded digits, check the RTL, and build a bitstream."""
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
    """Compare the RTL with the golden model under cocotb: every spike, and all that is learnt."""
    from trispike.flow.verify import verify
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    chosen = design_from(design, assignments, device)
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
            help="ulx3s-85f, icebreaker, ecpix5-85f, colorlight-5a-75b, or FILE.py:CLASS."
        ),
    ] = None,
    network: Annotated[
        Path | None, typer.Option(help="For an array design: a network to start with, unaided.")
    ] = None,
    load: Annotated[bool, typer.Option("--program", help="Load it with openFPGALoader.")] = False,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a bitstream. Fails if it misses timing."""
    from trispike.boards.build import build, find_programmer, program
    from trispike.boards.catalogue import board_of

    chosen = design_from(design, assignments, device)
    target_board = board_of(chosen, board)
    if network and not chosen.array:
        raise InputError("--network is for array designs; others get theirs from the host")
    if load:
        find_programmer(target_board)
    cost = announce_cost(chosen, target_board)
    with progress_bar("Building"):
        if chosen.array:
            from trispike.boards.array_build import build_array
            from trispike.model.network.file import load_network

            built = build_array(chosen, output, load_network(network) if network else None, board)
        else:
            built = build(chosen, output, board)
        if load:
            program(target_board, built.bitstream)
    lines = _built_lines(built) + ["Loaded onto the board"] * load
    report(as_json, built._asdict() | cost | {"programmed": load}, lines)


def _built_lines(built: "Build") -> list[str]:
    used = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in built.resources.items())
    return [
        f"Bitstream: {built.bitstream}",
        f"Clock: {built.clock_mhz:g} MHz, of {built.fmax_mhz:g} MHz that it would take; {used}",
    ]
