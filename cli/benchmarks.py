"""`bench`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from trispike.cli.options import DataOption, FolderOption, LimitOption, SetOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar

PARTS_HELP = (
    "PRESET, ethernet-PRESET, threads-PRESET, untrained-PRESET, build-PRESET, commands-small, "
    "commands-large, scaling, model, spiker, gates, faulty-link or faulty-ethernet. "
    "With --network: network, ethernet-network or threads-network."
)


def bench(
    data: DataOption = "mnist",
    output: FolderOption = Path("trispike-bench"),
    only: Annotated[str, typer.Option(metavar="PART,..", help=PARTS_HELP)] = "",
    network: Annotated[
        Path | None,
        typer.Option(metavar="NET", help="Time this network, trained or imported, and no preset."),
    ] = None,
    images: Annotated[int, typer.Option(min=1, help="How many images are timed.")] = 1000,
    limit: LimitOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the accuracy and speed figures of the docs. All of it takes about two hours.

    Example: trispike bench --data mnist --only mnist-650
    """
    from trispike.model.design.file import parse_overrides
    from trispike.studies.benchmarks.run import run_benchmarks

    parts = split_list(only)
    hardware = parse_overrides(assignments or ())
    with progress_bar() as progress:
        figures = run_benchmarks(
            data, output, parts, images, limit, progress, hardware=hardware, network=network
        )
    lines = []
    for name, values in figures.items():
        lines.append(name)
        lines += [f"  {key:34} {_shown(value)}" for key, value in values.items()]
    report(as_json, figures, lines)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {count:.0f}" for key, count in value.items())
    if isinstance(value, float):
        return f"{value:.4g}" if value < 1000 else f"{value:.0f}"
    return "-" if value is None else str(value)
