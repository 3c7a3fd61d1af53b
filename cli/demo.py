"""`demo`."""

from pathlib import Path

import typer

from trispike.cli.build import build_lines
from trispike.cli.options import DeviceOption, FolderOption, SetOption, design_from
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.cli.verify import comparison_keys, comparison_lines


def demo(
    output: FolderOption = Path("trispike-demo"),
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on embedded digits, check the RTL, and build a bitstream.

    Example: trispike demo -o trispike-demo
    """
    from trispike.flow.demo import PRESET, demo

    with progress_bar() as progress:
        score, comparison, built, files = demo(
            design_from(PRESET, assignments, device), output, progress
        )
    scores = {"accuracy": score.accuracy, "vote_accuracy": score.vote_accuracy}
    lines = [
        f"Accuracy on {score.samples} held-out digits: {score.accuracy:.1%}",
        *comparison_lines(comparison),
        *build_lines(built),
        *(f"{name.replace('_', ' ').capitalize()}: {path}" for name, path in files.items()),
    ]
    report(as_json, scores | comparison_keys(comparison) | built._asdict() | files, lines)
    raise typer.Exit(1 if comparison.mismatches else 0)
