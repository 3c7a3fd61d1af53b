"""`init`."""

from typing import Annotated, Any

import typer

from trispike.cli.options import (
    DATA_HELP,
    DeviceOption,
    FileOption,
    SetOption,
    design_from,
    overrides_from,
)
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.outputs import Kind, check_output, write_text

NEW_DESIGN = Kind("a new design", is_replaceable=False)
PRESET_HELP = "tiny, mnist-650, mnist-conv, mnist-ice, array-6x6, acoustic or signal."


def init(
    preset: Annotated[str, typer.Argument(help=PRESET_HELP)],
    output: FileOption,
    data: Annotated[
        str | None, typer.Option("--data", help=f"Choose values that suit this. {DATA_HELP}")
    ] = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a commented design to edit, or with --data one that is ready to train.

    Example: trispike init signal --data recordings -o design.toml
    """
    from trispike.model.design.file import commented_toml

    result: dict[str, Any] = {"design": output}
    reasons: list[str] = []
    if data is None:
        design = design_from(preset, assignments, device)
    else:
        from trispike.flow.choosing.choose import choose_design

        check_output(output, NEW_DESIGN)
        with progress_bar() as progress:
            overrides = overrides_from(assignments, device)
            choice = choose_design(preset, data, overrides, progress=progress)
        design, reasons = choice.design, choice.reasons
        result |= {
            "chosen": choice.keys,
            "reasons": reasons,
            "trial_accuracy": choice.trial_accuracy,
        }
    write_text(output, NEW_DESIGN, commented_toml(design, output.parent))
    report(as_json, result, [*reasons, f"Wrote {output}"])
