"""`reproduce` and `sweep`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from trispike.cli.options import (
    ClassesOption,
    DataOption,
    DesignArgument,
    DeviceOption,
    FolderOption,
    LimitOption,
    SetOption,
    split_list,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import RunError

WorkersOption = Annotated[
    int | None, typer.Option(min=1, max=256, help="Local processes; one a core if left out.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]


def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            metavar="STUDY",
            help="devices, mnist, confusable, temporal, array, acoustic, signals or tracking.",
        ),
    ],
    output: FolderOption,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Holds the data sets' folders.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Your own device: a fitted file.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small form, for a first look.")] = False,
    seeds: Annotated[int, typer.Option(min=2, max=100, help="Seeds 1 to this.")] = 5,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one of the papers' studies, and write its report. If interrupted, it goes on."""
    from trispike.studies.report import REPORT, REPORT_NAME
    from trispike.studies.reproduce import checked_name, reproduce
    from trispike.studies.runner import open_runner
    from trispike.studies.study import Study
    from trispike.support.outputs import check_output

    name = checked_name(name)
    given = {"-o": output, "--data": data, "--device": device, "--seeds": seeds}
    words = [str(word) for option in given.items() if option[1] for word in option]
    command = shlex.join(["trispike", "reproduce", name, *words, *["--quick"] * quick])
    check_output(output / REPORT_NAME, REPORT)
    with progress_bar() as progress, open_runner(output, workers, scheduler, progress) as runner:
        study = Study(data, output, device, quick, range(1, seeds + 1), runner, command)
        written, path = reproduce(name, study)
    claims = [claim._asdict() for claim in written.claims]
    lines = [f"{paper}: {verdict}\n  {ours}" for paper, ours, verdict in written.claims]
    result = {"report": path, "claims": claims, "failed": len(study.failures)}
    report(as_json, result, [*lines, f"Wrote {path}"])
    if study.failures:
        first = ": ".join(study.failures[0])
        raise RunError(f"{len(study.failures)} of the runs failed. The first is {first}")


def sweep(
    design: DesignArgument,
    data: DataOption,
    output: FolderOption,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="SECTION.KEY=A,B,..", help="One axis of the grid; repeatable."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Seeds 1 to this.")] = 5,
    test: Annotated[
        bool, typer.Option("--test", help="Score the test part, not a fifth of the training part.")
    ] = False,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    assignments: SetOption = None,
    device: DeviceOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train and score a grid of designs, over several seeds. If interrupted, it goes on."""
    from trispike.model.design.file import parse_overrides
    from trispike.studies.runner import open_runner
    from trispike.studies.sweep import parse_grid, sweep
    from trispike.studies.trial import Data

    overrides = parse_overrides(assignments or ()) | ({"device.name": device} if device else {})
    samples = Data.of(data, split_list(classes))._replace(limit=limit, validation=not test)
    axes = parse_grid(grid or ())
    with progress_bar() as progress, open_runner(output, workers, scheduler, progress) as runner:
        points, runs, results = sweep(design, overrides, axes, seeds, samples, runner, output)
    errors = [run["error"] for run in runs if run["error"]]
    result = {
        "results": results,
        "points": [
            {"keys": keys, "accuracy": found.mean if found.runs else None}
            | {"interval": found.half_width if found.runs > 1 else None, "failed": found.failed}
            for keys, found in points
        ],
        "runs": runs,
        "reused": runner.reused,
        "failed": len(errors),
    }
    lines = [
        f"Accuracy on the {'test part' if test else 'validation split'}, with its 95% interval:",
        *(f"  {found}  {' '.join(f'{k}={v}' for k, v in keys.items())}" for keys, found in points),
        f"Wrote {results}; {runner.reused} of {len(runs)} runs were there already",
    ]
    report(as_json, result, lines)
    if errors:
        raise RunError(f"{len(errors)} of {len(runs)} runs failed. The first: {errors[0]}")
