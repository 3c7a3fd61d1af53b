"""`synapse`."""

from typing import Annotated

import typer

from trispike.cli.options import SetOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.support.errors import InputError


def synapse(
    rule: Annotated[str, typer.Argument(help="cortex, hippocampus, a device preset or file.")],
    pre: Annotated[str, typer.Option(metavar="MS,..", help="Times of the pre spikes.")] = "",
    post: Annotated[str, typer.Option(metavar="MS,..", help="Times of the post spikes.")] = "",
    on: Annotated[str, typer.Option(help="float, model or rtl.")] = "float",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a rule does to one synapse.

    Example: trispike synapse cortex --pre 0,50 --post 10,60
    """
    from trispike.lab.synapse import synapse
    from trispike.model.design.file import parse_overrides

    change = synapse(rule, _times_s(pre), _times_s(post), on, parse_overrides(assignments or ()))
    steps = f" (in steps of {change.step_s * 1e3:g} ms)" if change.step_s else ""
    report(as_json, change._asdict(), [f"dw = {change.dw:+.6g}{steps}"])


def _times_s(listed_ms: str) -> list[float]:
    try:
        return [float(time_ms) / 1e3 for time_ms in split_list(listed_ms)]
    except ValueError as error:
        raise InputError(f"--pre and --post take milliseconds, as in 0,10.5: {error}") from None
