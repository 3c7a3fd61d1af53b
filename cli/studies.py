"""`reproduce` and `sweep`."""

import shlex
from collections.abc import Iterable, Sequence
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
from trispike.support.errors import InputError, RunError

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
    """Run one of the papers' studies, and write its report. If interrupted, it goes on.

    Example: trispike reproduce devices -o devices
    """
    from trispike.studies.report import REPORT, REPORT_NAME
    from trispike.studies.reproduce import checked_name, reproduce
    from trispike.studies.runner import open_runner
    from trispike.studies.study import Study
    from trispike.support.outputs import check_output

    name = checked_name(name)
    given = {"-o": output, "--data": data, "--device": device, "--seeds": seeds}
    command = command_line(["reproduce", name], given.items())
    if quick:
        command += " --quick"
    check_output(output / REPORT_NAME, REPORT)
    with progress_bar() as progress, open_runner(output, workers, scheduler, progress) as runner:
        study = Study(data, output, device, quick, range(1, seeds + 1), runner, command)
        written, path = reproduce(name, study)
    claims = [claim._asdict() for claim in written.claims]
    lines = [f"{paper}: {verdict}\n  {ours}" for paper, ours, verdict in written.claims]
    result = {"report": path, "claims": claims, "failed": len(study.failures)}
    report(as_json, result, [*lines, f"Wrote {path}"])
    raise_if_failed(study.failures)


def sweep(
    design: DesignArgument,
    data: DataOption,
    output: FolderOption,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SECTION.KEY=A,B,..",
            help="One axis: a key of the design, or such as device.errors.read_noise. Repeatable.",
        ),
    ] = None,
    after: Annotated[
        str, typer.Option(metavar="SECONDS,..", help="One more axis: the time since training.")
    ] = "",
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
    """Train, score and draw a grid of designs or devices. If interrupted, it goes on.

    Example: trispike sweep tiny --data excerpt --grid network.neurons=32,64,128 -o sweep
    """
    from trispike.model.design.file import parse_overrides
    from trispike.studies.commands import sweep
    from trispike.studies.sweep import parse_grid

    try:
        ages_s = [float(item) for item in split_list(after)]
    except ValueError:
        raise InputError(f"--after takes seconds, such as 0,3600,1e6, not {after}") from None
    with progress_bar() as progress:
        found = sweep(
            design,
            data,
            parse_grid(grid or ()),
            output,
            device=device,
            overrides=parse_overrides(assignments or ()),
            classes=split_list(classes),
            limit=limit,
            seeds=seeds,
            after_s=ages_s,
            test=test,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    errors = [run["error"] for run in found.runs if run["error"]]
    result = {
        "results": found.results,
        "picture": found.picture,
        "points": [{"keys": keys} | accuracy.as_fields() for keys, accuracy in found.points],
        "runs": found.runs,
        "reused": found.reused,
        "failed": len(errors),
    }
    part = "test part" if test else "validation split"
    lines = [f"Accuracy on the {part}, with its 95% interval:"]
    for keys, accuracy in found.points:
        setting = " ".join(f"{key}={value}" for key, value in keys.items())
        lines.append(f"  {accuracy}  {setting}")
    trained = len(found.runs) // max(len(ages_s), 1)  # one training serves every age
    lines.append(
        f"Wrote {found.results} and {found.picture}; "
        f"{found.reused} of {trained} runs were there already"
    )
    report(as_json, result, lines)
    if errors:
        raise RunError(f"{len(errors)} of {len(found.runs)} runs failed. The first: {errors[0]}")


def command_line(words: Sequence[str], options: Iterable[tuple[str, object]]) -> str:
    """For a report, which says how it was made. Options without a value are left out."""
    line = ["trispike", *words]
    for name, value in options:
        if value is not None:
            line += [name, str(value)]
    return shlex.join(line)


def raise_if_failed(failures: Sequence[tuple[str, str]]) -> None:
    if failures:
        name, cause = failures[0]
        raise RunError(f"{len(failures)} of the runs failed. The first is {name}: {cause}")
