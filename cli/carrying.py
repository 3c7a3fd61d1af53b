"""What `generate` and `build` share for a network that starts by itself."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from trispike.model.design.keys import Design
    from trispike.model.network.file import Network

CarryOption = Annotated[
    bool, typer.Option(help="Start with a network file's weights, tables and registers in place.")
]


def source_from(argument: str, design: "Design") -> "Design | Network":
    """If the DESIGN `argument` names a network file, that network with `design`; else `design`."""
    from trispike.model.design.file import is_network_file
    from trispike.model.network.file import load_network

    return replace(load_network(argument), design=design) if is_network_file(argument) else design


def carried_lines(is_carried: bool, not_carried_because: str | None) -> list[str]:
    if is_carried:
        return ["The core carries the network, and classifies from reset with nothing loaded."]
    return [f"The network is not carried: {not_carried_because}."] if not_carried_because else []
