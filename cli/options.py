"""The arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from trispike.model.design.device_keys import Use
    from trispike.model.design.keys import Design

DesignArgument = Annotated[
    str,
    typer.Argument(
        metavar="DESIGN", help="A preset (tiny, mnist-650, ...), a TOML file or a network file."
    ),
]
NetworkArgument = Annotated[Path, typer.Argument(metavar="NET", help="A network file.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override a key; repeatable."),
]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", help="A device preset or a fitted file; sets device.name."),
]
DATA_HELP = (
    "A folder of images, signals, sounds or events; an IDX folder, an .npz, a table with a label "
    "column, mnist or excerpt."
)
DataOption = Annotated[str, typer.Option("--data", help=DATA_HELP)]
ClassesOption = Annotated[
    str, typer.Option("--classes", metavar="A,B,..", help="A balanced subset of these classes.")
]
LimitOption = Annotated[
    int | None, typer.Option("--limit", min=1, help="Only N samples, with every class among them.")
]
OnOption = Annotated[str, typer.Option("--on", help="model, rtl, udp://HOST, or a serial port.")]
FolderOption = Annotated[
    Path, typer.Option("-o", "--output", metavar="DIR", help="Where to write.")
]
FileOption = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="Where to write.")]


def design_from(
    source: str,
    assignments: list[str] | None,
    device: str | None,
    shorthands: dict[str, Any] | None = None,
    use: "Use | None" = None,
) -> "Design":
    """Loads a DESIGN argument with its overrides, and refuses one that would have no effect.

    `shorthands` are the keys that options such as --epochs set, with None where one is not given.
    `use` is what the command does with the design; by default, anything.
    """
    from trispike.model.design.device_keys import Use
    from trispike.model.design.effect import check_effect
    from trispike.model.design.file import load_design

    overrides = overrides_from(assignments, device, shorthands)
    design = load_design(source, overrides)
    check_effect(design, overrides, use=use or Use.ANY)
    return design


def overrides_from(
    assignments: list[str] | None, device: str | None, shorthands: dict[str, Any] | None = None
) -> dict[str, Any]:
    from trispike.model.design.file import parse_overrides

    shorthands = {"device.name": device} | (shorthands or {})
    given = {key: value for key, value in shorthands.items() if value is not None}
    return parse_overrides(assignments or ()) | given


def split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
