"""`window` and `compare`: what becomes of a device in the hardware."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.cli.options import (
    ClassesOption,
    DataOption,
    DesignArgument,
    DeviceOption,
    FileOption,
    LimitOption,
    SetOption,
    split_list,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.cli.studies import SchedulerOption, WorkersOption, command_line, raise_if_failed

if TYPE_CHECKING:
    from trispike.studies.compare import Comparison


def window(
    device: Annotated[str, typer.Argument(help="A device preset or a fitted file.")],
    output: FileOption,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a device's timing windows with the model's and the RTL's over them.

    Example: trispike window li-inse -o window.png
    """
    from trispike.lab.window import window
    from trispike.model.design.file import parse_overrides

    with progress_bar("Measuring the RTL"):
        overlay = window(device, output, parse_overrides(assignments or ()))
    trace = "cannot give these signs"
    if overlay.trace_error is not None:
        trace = f"is within {overlay.trace_error:.1%}"
    lines = [
        f"With the table rule the RTL is within {overlay.table_error:.1%} of the device's peak, "
        f"and {'equals' if overlay.rtl_equals_model else 'DIFFERS from'} the model",
        f"The best trace rule {trace}",
        f"Drew {overlay.picture}",
    ]
    report(as_json, overlay._asdict(), lines)
    raise typer.Exit(0 if overlay.rtl_equals_model else 1)


def compare(
    design: DesignArgument,
    data: DataOption,
    device: DeviceOption = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Write the report and its files here."),
    ] = None,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="How many seeds, counted from training.seed.")
    ] = 3,
    after_s: Annotated[
        float | None,
        typer.Option(
            "--after",
            metavar="SECONDS",
            help="The age at which retention is judged; by default a day.",
        ),
    ] = None,
    limit: LimitOption = None,
    classes: ClassesOption = "",
    assignments: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Report on a device: its accuracy fault by fault and over time, its energy and its limit.

    Example: trispike compare tiny --data excerpt --device mine.toml -o report
    """
    from trispike.model.design.file import parse_overrides
    from trispike.studies.commands import compare

    given: dict[str, object] = {
        "--data": data,
        "--device": device,
        "--limit": limit,
        "--classes": classes or None,
        "--seeds": seeds,
        "--after": after_s,
        "-o": output,
    }
    options = [*given.items(), *(("--set", assignment) for assignment in assignments or ())]
    with progress_bar() as progress:
        found = compare(
            design,
            data,
            output,
            device=device,
            overrides=parse_overrides(assignments or ()),
            classes=split_list(classes),
            limit=limit,
            seeds=seeds,
            after_s=after_s,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            command=command_line(["compare", design], options),
        )
    report(as_json, _comparison_fields(found), _comparison_lines(found))
    raise_if_failed(found.failures)


def _comparison_fields(found: "Comparison") -> dict[str, Any]:
    scores = {
        name: accuracy.as_fields()
        | {"vote_accuracy": found.vote_accuracy[name].as_fields()["accuracy"]}
        for name, accuracy in found.accuracy.items()
    }
    return scores | {
        "faults": {name: accuracy.as_fields() for name, accuracy in found.faults.items()},
        "gains": {name: gain.as_fields("gain") for name, gain in found.gains.items()},
        "limiting": found.limiting,
        "aged": [{"after_s": age_s} | each.as_fields() for age_s, each in found.aged.items()],
        "energy": found.energy,
        "forgetting": found.forgetting,
        "report": found.use._asdict(),
        "page": found.page,
        "failed": len(found.failures),
    }


def _comparison_lines(found: "Comparison") -> Iterator[str]:
    from trispike.flow.energy import joules
    from trispike.studies.compare_page import NAMES, duration, verdict, warnings

    yield "Accuracy on the test part, with its 95% interval:"
    yield from (f"  {each!s:>12}  {NAMES[name]}" for name, each in found.accuracy.items())
    yield "As each fault is switched on:"
    for name, each in found.faults.items():
        yield f"  {each!s:>12}  {'' if name == 'none' else '+ '}{NAMES[name]}"
    if found.aged:
        yield f"After {duration(found.after_s)}: {found.aged[found.after_s]}"
    for phase, spent in found.energy.items():
        if spent:
            cost = "" if spent["energy_j"] is None else f", {joules(spent['energy_j'])}"
            counts = f"{spent['reads']:,.0f} reads, {spent['pulses']:,.0f} pulses"
            yield f"A sample in {phase}: {counts}{cost}, in the devices alone"
    yield verdict(found)
    yield from warnings(found)
    yield from found.use.lines()
    yield f"Wrote {found.page}" if found.page else "With -o DIR, this is a report with figures."
