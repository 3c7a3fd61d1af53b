"""`stream`."""

from pathlib import Path
from typing import Annotated

import typer

from trispike.cli.networks import SATURATED, finished_network
from trispike.cli.options import FileOption, NetworkArgument, OnOption, SetOption
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.outputs import check_output


def stream(
    network: NetworkArgument,
    recording: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A signal's table, an .npy [step, channel], or events."
        ),
    ],
    output: FileOption,
    every: Annotated[int, typer.Option(min=1, help="Steps from one answer to the next.")] = 1,
    on: OnOption = "model",
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one long recording through a network, with no reset, and write its answers as CSV.

    Example: trispike stream net.npz recording.csv -o answers.csv
    """
    from trispike.flow.stream_file import ANSWERS, stream_file

    check_output(output, ANSWERS, network, recording)
    loaded = finished_network(network, assignments)
    with progress_bar() as progress:
        run = stream_file(loaded, recording, output, every, on, progress)
    lines = [f"Ran {run.steps:,} steps, and wrote {run.answers:,} answers to {output}"]
    if run.saturated:
        lines.append(f"On the way {SATURATED}")
    report(as_json, run._asdict() | {"table": output}, lines)
