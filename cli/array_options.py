"""The options that the array's commands share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from trispike.support.errors import InputError

if TYPE_CHECKING:
    from trispike.model.design.keys import Design
    from trispike.model.network.file import Network

PRESET = "array-6x6"
DesignOption = Annotated[
    str, typer.Option("--design", help="A preset, or a TOML file with an [array] table.")
]
CellsDeviceOption = Annotated[
    str | None,
    typer.Option("--device", help="The virtual array's device: a preset or a fitted file."),
]
CSV_OPTION = typer.Option("-o", "--output", metavar="FILE.csv", help="Where to write the readings.")
CsvOption = Annotated[Path | None, CSV_OPTION]


def array_design(
    source: str, assignments: list[str] | None, device: str | None, on: str
) -> "Design":
    from trispike.model.design.file import is_network_file, load_design

    if is_network_file(source):
        return _network_on_array(Path(source), assignments, device, on).design
    keys = _given_keys(assignments, device, on)
    others = {key: value for key, value in keys.items() if key != "array.device"}
    return _on_array(load_design(source, others), keys, [], on)


def array_network(
    path: Path, assignments: list[str] | None, device: str | None, on: str
) -> "Network":
    network = _network_on_array(path, assignments, device, on)
    network.check_finished()
    return network


def _network_on_array(
    path: Path, assignments: list[str] | None, device: str | None, on: str
) -> "Network":
    """One that was trained without an [array] table gets the default array."""
    from trispike.model.design.file import changed, with_hardware
    from trispike.model.network.file import load_network

    network, keys = load_network(path), _given_keys(assignments, device, on)
    others = {key: value for key, value in keys.items() if key != "array.device"}
    design = with_hardware(changed(network.design, {"array": {}}), others, ("array", "hardware"))
    return replace(network, design=_on_array(design, keys, [Path(), path.parent], on))


def _given_keys(assignments: list[str] | None, device: str | None, on: str) -> dict[str, Any]:
    from trispike.lab.array.bench import is_real
    from trispike.model.array.section import VIRTUAL_KEYS
    from trispike.model.design.file import parse_overrides

    keys = parse_overrides(assignments or ())
    if device is not None and keys.setdefault("array.device", device) != device:
        raise InputError("--device and --set array.device name two devices; give one")
    for key in VIRTUAL_KEYS if is_real(on) else ():
        if f"array.{key}" in keys:
            option = "--device" if key == "device" else f"array.{key}"
            raise InputError(f"{option} is for a virtual array, not the one on {on}; leave it out")
    return keys


def _on_array(design: "Design", keys: dict[str, Any], folders: list[Path], on: str) -> "Design":
    """A file that a network's design names is looked for in `folders`, in their order."""
    from trispike.lab.array.bench import is_real
    from trispike.lab.array.virtual import with_users_device
    from trispike.model.design.file import changed

    if design.array is None and "array.device" in keys:
        design = changed(design, {"array": {}})
    if design.array is None or is_real(on):
        return design
    given = {key.removeprefix("array.") for key in keys}
    names = {
        key: str(path)
        for folder in reversed(folders)
        for key in ("device", "cells")
        if key not in given and (path := folder / getattr(design.array, key)).is_file()
    }
    if "array.device" in keys:
        names["device"] = keys["array.device"]
    return with_users_device(changed(design, {"array": names}), design.array.device, given)


def cell_names(cells: list[list[int]]) -> str:
    return " ".join(f"{row},{column}" for row, column in cells)


def files_written(files: list[Path]) -> list[str]:
    return [f"Wrote {' and '.join(map(str, files))}"] if files else []
