"""From a preset, a design or a network, and the user's keys, to the design of an array."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trispike.lab.array.bench import is_real
from trispike.lab.array.virtual import with_users_device
from trispike.model.array.section import VIRTUAL_KEYS
from trispike.model.design.file import changed, is_network_file, load_design, with_hardware
from trispike.model.design.keys import Design
from trispike.model.network.file import Network, load_network
from trispike.support.errors import InputError

Keys = Mapping[str, Any]


def array_design(source: str | Path, overrides: Keys, device: str | Path | None, on: str) -> Design:
    if is_network_file(source):
        return _network_on_array(Path(source), overrides, device, on).design
    keys = _given_keys(overrides, device, on)
    return _on_array(load_design(source, _without_device(keys)), keys, [], on)


def array_network(
    source: Network | str | Path, overrides: Keys, device: str | Path | None, on: str
) -> Network:
    network = _network_on_array(source, overrides, device, on)
    network.check_finished()
    return network


def _network_on_array(
    source: Network | str | Path, overrides: Keys, device: str | Path | None, on: str
) -> Network:
    """One that was trained without an [array] table gets the default array."""
    if isinstance(source, Network):
        network, folders = source, [Path()]
    else:
        network, folders = load_network(Path(source)), [Path(), Path(source).parent]
    keys = _given_keys(overrides, device, on)
    design = changed(network.design, {"array": {}})
    design = with_hardware(design, _without_device(keys), ("array", "hardware"))
    return replace(network, design=_on_array(design, keys, folders, on))


def _given_keys(overrides: Keys, device: str | Path | None, on: str) -> Keys:
    keys = dict(overrides)
    if device is not None and keys.setdefault("array.device", str(device)) != str(device):
        raise InputError("--device and --set array.device name two devices; give one")
    for key in VIRTUAL_KEYS if is_real(on) else ():
        if f"array.{key}" in keys:
            option = "--device" if key == "device" else f"array.{key}"
            raise InputError(f"{option} is for a virtual array, not the one on {on}; leave it out")
    return keys


def _without_device(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key != "array.device"}


def _on_array(design: Design, keys: Keys, folders: Sequence[Path], on: str) -> Design:
    """A file that a network's design names is looked for in `folders`, in their order."""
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
