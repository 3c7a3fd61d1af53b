"""`bench`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from trispike.cli.options import DataOption, FolderOption, LimitOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar


def bench(
    data: DataOption = "mnist",
    output: FolderOption = Path("trispike-bench"),
    only: Annotated[
        str,
        typer.Option(
            metavar="PART,..", help="PRESET, build-PRESET, scaling, model, gates or faulty-link."
        ),
    ] = "",
    images: Annotated[int, typer.Option(min=1, help="How many images are timed.")] = 1000,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the accuracy and speed figures of the docs. All of it takes about an hour."""
    from trispike.studies.benchmarks.run import PARTS, bench

    with progress_bar() as progress:
        figures = bench(data, output, split_list(only) or PARTS, images, limit, progress)
    lines = []
    for name, values in figures.items():
        lines += [name, *(f"  {key:32} {_shown(value)}" for key, value in values.items())]
    report(as_json, figures, lines)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {count:.0f}" for key, count in value.items())
    if isinstance(value, float):
        return f"{value:.4g}" if value < 1000 else f"{value:.0f}"
    return "-" if value is None else str(value)
