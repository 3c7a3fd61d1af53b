"""The options that the array's commands share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trispike.cli.options import design_from

if TYPE_CHECKING:
    from trispike.model.design import Design
    from trispike.model.network import Network

PRESET = "array-6x6"
DesignOption = Annotated[
    str, typer.Option("--design", help="A preset, or a TOML file with an [array] table.")
]
CellsDeviceOption = Annotated[
    str | None,
    typer.Option("--device", help="The virtual array's device: a preset or a fitted file."),
]
CSV_OPTION = typer.Option("-o", "--output", metavar="FILE.csv", help="Where to write the readings.")
CsvOption = Annotated[Path | None, CSV_OPTION]


def array_design(source: str, assignments: list[str] | None, device: str | None) -> "Design":
    """A file that a design names lies beside the design."""
    from trispike.model.design_file import changed, parse_overrides
    from trispike.tasks.array.bench import section_of

    design = design_from(source, assignments, None, {"array.device": device})
    given = {*parse_overrides(assignments or ()), *["array.device"] * bool(device)}
    beside = {
        key: str(path)
        for key in ("device", "cells")
        if (path := Path(source).parent / getattr(section_of(design), key)).is_file()
        and f"array.{key}" not in given
    }
    return changed(design, {"array": beside}) if beside else design


def array_network(path: Path, assignments: list[str] | None, device: str | None) -> "Network":
    """One that was trained without an [array] table gets the default array."""
    from trispike.model.design_file import changed, parse_overrides, with_hardware
    from trispike.model.network import load_network

    network = load_network(path)
    network.check_finished()
    keys = parse_overrides(assignments or ()) | ({"array.device": device} if device else {})
    design = with_hardware(changed(network.design, {"array": {}}), keys, ("array", "hardware"))
    return replace(network, design=design)


def cell_names(cells: list[list[int]]) -> str:
    return " ".join(f"{row},{column}" for row, column in cells)
