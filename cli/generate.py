"""`generate`."""

from dataclasses import replace
from typing import Annotated

import typer

from trispike.cli.estimate import announce_cost
from trispike.cli.options import DesignArgument, DeviceOption, FolderOption, SetOption, design_from
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar


def generate(
    design: DesignArgument,
    output: FolderOption,
    interface: Annotated[
        str, typer.Option(help="bytes, or axi with C headers, a FuseSoC core and a bench.")
    ] = "bytes",
    board: Annotated[
        str | None, typer.Option(help="The board to size the core for, named as for build.")
    ] = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the Verilog and its register map."""
    from trispike.boards.catalogue import board_of
    from trispike.flow.generate import generate
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    chosen = design_from(design, assignments, device)
    trained = replace(load_network(design), design=chosen) if is_network_file(design) else None
    cost = announce_cost(chosen, board_of(chosen, board))
    with progress_bar("Generating"):
        made = generate(trained or chosen, output, interface, board)
    lines = [
        f"Verilog: {made.verilog} (top module {made.top})",
        f"With it: {', '.join(path.name for path in made.files[1:])}",
    ]
    report(as_json, made._asdict() | cost, lines)
