"""`nir import` and `nir export`."""

from pathlib import Path
from typing import Annotated

import typer

from trispike.cli.options import FileOption, NetworkArgument, SetOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.support.outputs import check_output

app = typer.Typer(help="Exchange networks with other frameworks.", no_args_is_help=True)


@app.command("import")
def import_graph(
    graph: Annotated[Path, typer.Argument(help="A .nir file.")],
    output: FileOption,
    sum_output: Annotated[
        bool, typer.Option("--sum-output", help="Leave out a last LIF, IF or LI node.")
    ] = False,
    classes: Annotated[str, typer.Option(metavar="A,B,..", help="The outputs' names.")] = "",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a network from a feed-forward graph, and report what rounding its weights costs."""
    from trispike.flow.nir.importing import import_nir
    from trispike.model.design.file import parse_overrides
    from trispike.model.network.file import NETWORK_FILE

    check_output(output, NETWORK_FILE, graph)
    network, errors, notes = import_nir(
        graph,
        parse_overrides(assignments or ()),
        sum_output=sum_output,
        classes=split_list(classes),
    )
    network.save(output)
    sizes = network.design.network
    lines = [
        f"Wrote {output}: {sizes.inputs} inputs, {sizes.neurons} neurons, "
        f"steps of {sizes.step_s:g} s, {network.design.encoder.steps} an image",
        *(
            f"Quantisation error of the {layer} weights: {error['rms']:.2%} of their root mean "
            f"square, at most {error['largest']:.2%} of the largest"
            for layer, error in errors.items()
        ),
    ]
    result = {"network": output, "quantisation_error": errors, "notes": notes}
    report(as_json, result, lines + notes)


@app.command("export")
def export_graph(network: NetworkArgument, output: FileOption, as_json: JsonOption = False) -> None:
    """Write a network as a graph, or say what of it NIR cannot express."""
    from trispike.flow.nir.exporting import LEFT_OUT, export_nir
    from trispike.model.network.file import load_network

    loaded = load_network(network)
    export_nir(loaded, output)
    step_s = loaded.design.network.step_s
    lines = [f"Wrote {output}, for steps of {step_s:g} s", LEFT_OUT]
    report(as_json, {"graph": output, "step_s": step_s}, lines)
