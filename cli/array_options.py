"""The options that the array's commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from trispike.model.design.keys import Design
    from trispike.model.network.file import Network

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


def array_design(
    source: str, assignments: list[str] | None, device: str | None, on: str
) -> "Design":
    from trispike.lab.array import choosing
    from trispike.model.design.file import parse_overrides

    return choosing.array_design(source, parse_overrides(assignments or ()), device, on)


def array_network(
    path: Path, assignments: list[str] | None, device: str | None, on: str
) -> "Network":
    from trispike.lab.array import choosing
    from trispike.model.design.file import parse_overrides

    return choosing.array_network(path, parse_overrides(assignments or ()), device, on)


def cell_names(cells: list[list[int]]) -> str:
    return " ".join(f"{row},{column}" for row, column in cells)


def files_written(files: list[Path]) -> list[str]:
    return [f"Wrote {' and '.join(map(str, files))}"] if files else []
