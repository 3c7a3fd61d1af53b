"""The `trispike` command."""

import logging
import sys
from collections.abc import Callable

import typer

from trispike.cli import (
    array,
    benchmarks,
    build,
    check,
    demo,
    devices,
    evaluate,
    fit,
    generate,
    init,
    mapping,
    mutate,
    nir,
    stream,
    studies,
    synapse,
    track,
    train,
    verify,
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
    "demo": demo.demo,
    "init": init.init,
    "train": train.train,
    "eval": evaluate.evaluate,
    "map": mapping.map_network,
    "stream": stream.stream,
    "synapse": synapse.synapse,
    "window": devices.window,
    "compare": devices.compare,
    "generate": generate.generate,
    "verify": verify.verify,
    "mutate": mutate.mutate,
    "build": build.build,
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
