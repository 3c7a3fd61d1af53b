"""`generate`."""

from pathlib import Path
from typing import Annotated

import typer

from trispike.cli.carrying import CarryOption, carried_lines, source_from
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
    name: Annotated[
        str, typer.Option(help="What the modules, the files and the C names begin with.")
    ] = "trispike",
    board: Annotated[
        str | None, typer.Option(help="The board to size the core for, named as for build.")
    ] = None,
    carry: CarryOption = True,
    data: Annotated[
        str | None, typer.Option(help="Data, as for eval, that the AXI bench is to classify.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(help="How many of its samples; 3 unless given.")
    ] = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the Verilog and its register map. From a network file, the core starts trained.

    Example: trispike generate net.npz --interface axi --name digits -o ip
    """
    from trispike.boards.catalogue import board_of
    from trispike.flow.generate import generate
    from trispike.flow.handover.naming import check_name
    from trispike.model.design.device_keys import Use

    check_name(name)
    chosen = design_from(design, assignments, device, use=Use.HARDWARE)
    cost = announce_cost(chosen, board_of(chosen, board))
    source = source_from(design, chosen)
    with progress_bar("Generating"):
        made = generate(
            source, output, interface, board, name=name, carry=carry, data=data, samples=samples
        )
    lines = [
        f"Verilog: {made.verilog} (top module {made.top})",
        f"With it: {_listed(made.files[1:])}",
        *carried_lines(made.carried, made.not_carried_because),
    ]
    report(as_json, made._asdict() | cost, lines)


def _listed(files: list[Path]) -> str:
    from trispike.hdl.lib.ram_modules import CONTENTS_SUFFIX

    names = [path.name for path in files if path.suffix != CONTENTS_SUFFIX]
    if contents := len(files) - len(names):
        names.append(f"and the memories' contents in {contents} {CONTENTS_SUFFIX} files")
    return ", ".join(names)
