"""`mutate`."""

from pathlib import Path
from typing import Annotated

import typer

from trispike.cli.options import FolderOption, split_list
from trispike.cli.output import JsonOption, report
from trispike.cli.progress import progress_bar


def mutate(
    output: FolderOption = Path("trispike-mutate"),
    faults: Annotated[int, typer.Option(help="How many, shared among the designs.")] = 240,
    seed: Annotated[int, typer.Option(min=1, max=10**9, help="Which faults.")] = 5,
    only: Annotated[
        str, typer.Option(metavar="DESIGN,..", help="Of those in docs/guides/verification.md.")
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """Plant random faults in small netlists. Fails unless the benches catch 95% that matter.

    Example: trispike mutate --only leaky --faults 20
    """
    from trispike.studies.mutation import LEAST_CAUGHT_SHARE, mutate

    with progress_bar() as progress:
        found = mutate(output, faults, seed, split_list(only), progress)
    lines = [
        f"Of {found.faults} faults the benches caught {found.caught}. In a longer run, "
        f"{found.escaped} of the others changed a reply and {found.no_effect} did not.",
        f"Caught, of those seen to change a reply: {found.caught_share:.1%}",
        f"Each fault: {found.table}",
    ]
    report(as_json, found._asdict(), lines)
    raise typer.Exit(0 if found.caught_share >= LEAST_CAUGHT_SHARE else 1)
