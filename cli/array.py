"""`trispike array`: the array as an instrument, a camera and a layer of synapses."""

import typer

app = typer.Typer(help="Measure, program and classify with a device array.", no_args_is_help=True)
