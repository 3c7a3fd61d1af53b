"""The `trispike` command."""

import logging
import sys
from collections.abc import Callable

import typer

from trispike.cli import (
    array,
    benchmarks,
    check,
    devices,
    fit,
    generate,
    hardware,
    init,
    learning,
    mutate,
    nir,
    studies,
    track,
)
from trispike.cli.help import ByPurpose
from trispike.cli.output import messages
from trispike.cli.progress import Notices
from trispike.support.errors import InputError, RunError
from trispike.support.interrupts import interruptible

app = typer.Typer(
    cls=ByPurpose,
    help="From a synaptic device's measurements to an FPGA that learns by Triplet-STDP.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": hardware.demo,
    "init": init.init,
    "train": learning.train,
    "eval": learning.evaluate,
    "map": learning.map_network,
    "stream": learning.stream,
    "synapse": learning.synapse,
    "window": devices.window,
    "compare": devices.compare,
    "generate": generate.generate,
    "verify": hardware.verify,
    "mutate": mutate.mutate,
    "build": hardware.build,
    "check": check.check,
    "reproduce": studies.reproduce,
    "sweep": studies.sweep,
    "bench": benchmarks.bench,
}
for name, command in COMMANDS.items():
    app.command(name)(command)
app.add_typer(fit.app, name="fit")
app.add_typer(array.app, name="array")
app.add_typer(nir.app, name="nir")
app.add_typer(track.app, name="track")


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("trispike")
    log.handlers, log.propagate = [Notices()], False
    log.setLevel(logging.INFO)
    try:
        with interruptible():
            app(arguments, prog_name="trispike")
    except (InputError, RunError) as error:
        messages.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
