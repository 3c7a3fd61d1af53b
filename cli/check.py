"""`check`."""

import importlib.metadata
import platform
from typing import TYPE_CHECKING, Annotated

import typer

from trispike.cli.options import DeviceOption, SetOption, design_from
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar
from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.flow.check import Check
    from trispike.model.design.keys import Design


def check(
    on: Annotated[str, typer.Option("--on", help="A serial port, udp://HOST, or rtl.")],
    design: Annotated[
        str | None,
        typer.Argument(
            metavar="[DESIGN]",
            help="The design or the network that the bitstream was built from. A preset is "
            "recognised without it.",
        ),
    ] = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test a board's link, its memories and its learning, and print a report.

    What the board has learnt is saved first, and put back at the end.

    Example: trispike check --on /dev/ttyUSB0
    """
    from trispike.flow.check import check
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    if design:
        designs = {design: design_from(design, assignments, device)}
    else:
        designs = _presets(assignments, device)
    state = load_network(design).state if design and is_network_file(design) else None
    with progress_bar("Greeting the board") as progress:
        found = check(designs, on, state, progress)

    version = importlib.metadata.version("trispike")
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    notes = _notes(designs[found.design]) if found.design else []
    result = {
        "passed": found.passed,
        "version": version,
        "system": system,
        "on": on,
        "design": found.design,
        "bitstream": found.bitstream,
        "notes": notes,
        "tests": {test: finding._asdict() for test, finding in found.findings.items()},
    }
    lines = [f"Trispike {version}, {system}", *_lines(found, on), *notes]
    report(as_json, result, lines)
    raise typer.Exit(0 if found.passed else 1)


def _presets(assignments: list[str] | None, device: str | None) -> dict[str, "Design"]:
    """The presets that the board might hold: all that accept the user's overrides."""
    from trispike.model.design.file import PRESETS

    designs: dict[str, Design] = {}
    refusals: list[InputError] = []
    for name in PRESETS:
        try:
            designs[name] = design_from(name, assignments, device)
        except InputError as refusal:
            refusals.append(refusal)
    if not designs:
        raise refusals[0]
    return designs


def _lines(found: "Check", on: str) -> list[str]:
    from trispike.flow.check import TESTS

    lines = [f"Board: {on}"]
    if facts := found.bitstream:
        form = "the sequential engine" if facts["is_sequential"] else f"{facts['lanes']} lanes"
        lines[0] += f", with {found.design} in {form} at {facts['clock_hz'] / 1e6:g} MHz"
    for test in TESTS:
        verdict = "not run"
        if finding := found.findings.get(test):
            outcome = "ok" if finding.passed else "FAILED"
            verdict = f"{outcome:6}  {finding.detail}"
        lines.append(f"  {test:9}  {verdict}")
    return [*lines, "The board passed." if found.passed else "The board FAILED."]


def _notes(design: "Design") -> list[str]:
    """What the check has changed, and cannot put back."""
    notes = [
        "The board's tables cannot be read, so they keep this design's numbers. If its bitstream "
        "carries another network, load the bitstream again."
    ]
    if design.array:
        notes.append(
            "No device was read or pulsed. A camera that ran by itself has stopped, until its "
            "bitstream is loaded again."
        )
    return notes
