"""`map`."""

from typing import Annotated

import typer

from trispike.cli.networks import cell_keys, finished_network
from trispike.cli.options import FileOption, NetworkArgument, SetOption
from trispike.cli.output import JsonOption, report
from trispike.support.errors import InputError
from trispike.support.outputs import check_output


def map_network(
    network: NetworkArgument,
    device: Annotated[str, typer.Option(help="A device preset or a fitted file.")],
    output: FileOption,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a network that was trained without a device, or imported, onto one.

    Example: trispike map net.npz --device seo-hybrid -o mapped.npz
    """
    from trispike.lab.device_report import cells_line
    from trispike.model.network.file import NETWORK_FILE

    check_output(output, NETWORK_FILE, network, device)
    if output.resolve() == network.resolve():
        raise InputError(
            f"{output} holds the exact weights, which would be lost; name another file"
        )
    written = finished_network(network, assignments, device)
    written.save(output)
    result = {"network": output, "state_digest": written.state_digest, **cell_keys(written)}
    report(as_json, result, [cells_line(written.design), f"Wrote {output}"])
