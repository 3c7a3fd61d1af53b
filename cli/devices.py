"""`window` and `compare`: what becomes of a device in the hardware."""

from typing import Annotated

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


def window(
    device: Annotated[str, typer.Argument(help="A device preset or a fitted file.")],
    output: FileOption,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a device's timing windows with the model's and the RTL's over them."""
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
    limit: LimitOption = None,
    classes: ClassesOption = "",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a device beside the ideal synapse, without normalisation, and without STDP."""
    from trispike.lab.compare import compare
    from trispike.lab.device_report import device_report
    from trispike.model.design.file import load_design, parse_overrides

    overrides = parse_overrides(assignments or ()) | ({"device.name": device} if device else {})
    with progress_bar() as progress:
        scores = compare(design, overrides, data, split_list(classes), limit, progress)
    use = device_report(load_design(design, overrides))
    assert use is not None
    result = {
        name: {"accuracy": score.accuracy, "vote_accuracy": score.vote_accuracy}
        for name, score in scores.items()
    }
    lines = [f"{score.accuracy:7.2%}  {name.replace('_', ' ')}" for name, score in scores.items()]
    report(as_json, result | {"report": use._asdict()}, lines + use.lines())
