"""`nir import` and `nir export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.options import FileOption, NetworkArgument, SetOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.support.outputs import check_output

if TYPE_CHECKING:
    from trispike.model.design.keys import Design

app = typer.Typer(help="Exchange networks with other frameworks.", no_args_is_help=True)


@app.command("import")
def import_graph(
    graph: Annotated[Path, typer.Argument(help="A .nir file.")],
    output: FileOption,
    framework: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="snntorch|norse|sinabs|rockpool",
            help="The framework that wrote it, for its step and reset.",
        ),
    ] = None,
    sum_output: Annotated[
        bool, typer.Option("--sum-output", help="Leave out a last LIF, IF or LI node.")
    ] = False,
    classes: Annotated[str, typer.Option(metavar="A,B,..", help="The outputs' names.")] = "",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a network from a graph, and report what rounding its weights costs.

    Example: trispike nir import graph.nir --from snntorch -o net.npz
    """
    from trispike.flow.nir.importing import import_nir
    from trispike.model.design.file import parse_overrides
    from trispike.model.network.file import NETWORK_FILE

    check_output(output, NETWORK_FILE, graph)
    network, errors, notes = import_nir(
        graph,
        parse_overrides(assignments or ()),
        framework=framework,
        sum_output=sum_output,
        classes=split_list(classes),
    )
    network.save(output)
    design = network.design
    summary = (
        f"Wrote {output}: {design.network.inputs} inputs, steps of {design.network.step_s:g} s"
    )
    if design.encoder.kind != "spikes":
        summary += f", {design.encoder.steps} an image"
    layers = _layers(design)
    lines = [summary, *(_layer_line(layer, errors[layer["name"]]) for layer in layers)]
    result = {
        "network": output,
        "step_s": design.network.step_s,
        "layers": layers,
        "quantisation_error": errors,
        "notes": notes,
    }
    report(as_json, result, lines + notes)


def _layers(design: "Design") -> list[dict[str, Any]]:
    from trispike.model.design.layers import hidden_layers
    from trispike.model.plan.quantise import quantise

    resets = [layer.neuron.reset for layer in hidden_layers(design)]
    layers = []
    for shape, reset in zip(quantise(design).structure.layers, [*resets, None], strict=True):
        kind = "dense" if shape.connection.is_dense else "convolutional"
        if shape.connection.recurrent:
            kind = "recurrent"
        layers.append(
            {
                "name": f"layers.{shape.number}" if reset else "readout",
                "connection": kind,
                "neurons": shape.neurons,
                "reset": reset,
                "weight_bits": shape.synapse.weight_bits,
            }
        )
    return layers


def _layer_line(layer: dict[str, Any], error: dict[str, float]) -> str:
    what = f"{layer['neurons']} classes"
    if layer["reset"]:
        what = f"{layer['connection']}, {layer['neurons']} neurons, reset {layer['reset']}"
    return (
        f"{layer['name']}: {what}; {layer['weight_bits']}-bit weights, off by {error['rms']:.2%} "
        f"RMS and at most {error['largest']:.2%} of the largest"
    )


@app.command("export")
def export_graph(network: NetworkArgument, output: FileOption, as_json: JsonOption = False) -> None:
    """Write a network as a graph, or say what of it NIR cannot express.

    Example: trispike nir export net.npz -o graph.nir
    """
    from trispike.flow.nir.exporting import GRAPH_STEP_S, export_nir, export_notes
    from trispike.model.network.file import load_network

    loaded = load_network(network)
    export_nir(loaded, output)
    notes = export_notes(loaded.design)
    lines = [f"Wrote {output}, to be run in steps of {GRAPH_STEP_S:g} s", *notes]
    report(as_json, {"graph": output, "step_s": GRAPH_STEP_S, "notes": notes}, lines)
