"""`verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.options import (
    DATA_HELP,
    ClassesOption,
    DesignArgument,
    DeviceOption,
    SetOption,
    design_from,
    split_list,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar

if TYPE_CHECKING:
    from trispike.sim.compare import Comparison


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
    from trispike.model.design.device_keys import Use
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    chosen = design_from(design, assignments, device, use=Use.HARDWARE)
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
    report(as_json, comparison_keys(comparison), comparison_lines(comparison))
    raise typer.Exit(1 if comparison.mismatches else 0)


def comparison_keys(comparison: "Comparison") -> dict[str, Any]:
    keys: dict[str, Any] = {
        "samples": comparison.samples,
        "spikes": comparison.spikes,
        "changes": comparison.changes,
        "layer_spikes": comparison.layer_spikes,
        "mismatches": len(comparison.mismatches),
    }
    if comparison.mismatches:
        keys["first_mismatch"] = comparison.mismatches[0]._asdict()
    if comparison.mismatches or comparison.waveform:
        keys["waveform"] = comparison.waveform
    return keys


def comparison_lines(comparison: "Comparison") -> list[str]:
    if mismatches := comparison.mismatches:
        return [
            f"The RTL differs from the model in {len(mismatches)} places. "
            f"The first is in {mismatches[0]}",
            f"Waveform: {comparison.waveform}",
        ]
    lines = [
        f"The RTL equals the model: {comparison.samples} samples, {comparison.spikes} spikes, "
        f"{comparison.changes} updates"
    ]
    layer_spikes = comparison.layer_spikes
    if len(layer_spikes) > 1:
        lines.append(f"Spikes by layer: {', '.join(map(str, layer_spikes))}")
    if 0 in layer_spikes:
        where, key = "", "neuron.threshold"
        if len(layer_spikes) > 1:
            silent_layer = f"layers.{layer_spikes.index(0)}"
            where, key = f" in {silent_layer}", f"{silent_layer}.{key}"
        lines.append(f"No neuron fired{where}, so little was tested; lower {key}.")
    elif not comparison.changes:
        lines.append("No weight changed, so learning was not tested.")
    if comparison.waveform:
        lines.append(f"Waveform: {comparison.waveform}")
    return lines
