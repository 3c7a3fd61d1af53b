"""`trispike array`: the array as an instrument, a camera and a layer of synapses."""

from collections.abc import Callable

import typer

from trispike.cli import array_classify, array_front_end, array_lab

app = typer.Typer(
    help="Measure, program and classify with a device array.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "circuit": array_front_end.circuit,
    "self-test": array_lab.self_test,
    "calibrate": array_front_end.calibrate,
    "scan": array_lab.scan,
    "program": array_lab.program,
    "measure": array_lab.measure,
    "sense": array_classify.sense,
    "start": array_classify.start,
    "infer": array_classify.infer,
}
for name, command in COMMANDS.items():
    app.command(name)(command)
