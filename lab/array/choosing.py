"""From a preset, a design or a network, and the user's keys, to the design of an array."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trispike.lab.array.calibration import with_own_calibration
from trispike.lab.array.station import is_real
from trispike.lab.array.virtual import (
    LEARNT_WITH,
    device_of,
    section_of,
    with_cells_of,
    with_users_device,
)
from trispike.model.array.section import VIRTUAL_KEYS
from trispike.model.design.device_keys import is_of_the_device_file
from trispike.model.design.file import changed, is_network_file, load_design, with_hardware
from trispike.model.design.keys import Design
from trispike.model.devices.device import with_values
from trispike.model.network.file import Network, load_network
from trispike.support.errors import InputError

Keys = Mapping[str, Any]
# Keys of [array] that replace values of the device's file, and the keys of those values.
RIVAL_KEYS = {
    "variation": re.compile(r"device\.variation\.(conductance|response|time_constant)"),
    "retention_s": re.compile(r"device\..*retention.*"),
}


def array_design(source: str | Path, overrides: Keys, device: str | Path | None, on: str) -> Design:
    if is_network_file(source):
        return _network_on_array(Path(source), overrides, device, on).design
    keys = _given_keys(overrides, device, on)
    values = {key: value for key, value in keys.items() if is_of_the_device_file(key)}
    others = {key: value for key, value in _without_device(keys).items() if key not in values}
    design = _on_array(load_design(source, others), keys, [], on)
    return _with_device_values(design, values, keys) if values else design


def array_network(
    source: Network | str | Path, overrides: Keys, device: str | Path | None, on: str
) -> Network:
    network = _network_on_array(source, overrides, device, on)
    network.check_finished()
    return network


def _network_on_array(
    source: Network | str | Path, overrides: Keys, device: str | Path | None, on: str
) -> Network:
    """A network that was trained without an [array] table gets the default array."""
    if isinstance(source, Network):
        network, folders = source, [Path()]
    else:
        network, folders = load_network(Path(source)), [Path(), Path(source).parent]
    keys = _given_keys(overrides, device, on)
    design = changed(network.design, {"array": {}})
    design = with_hardware(design, _without_device(keys), ("array", "hardware"))
    design = _on_array(design, keys, folders, on)
    for key in filter(is_of_the_device_file, keys):
        if section_of(design).device != LEARNT_WITH:
            raise InputError(
                f"{key} changes the device that the network was trained with, but the array's is "
                f"{section_of(design).device}; change the value in that device's file"
            )
    return replace(network, design=design)


def _given_keys(overrides: Keys, device: str | Path | None, on: str) -> Keys:
    keys = dict(overrides)
    if device is not None and keys.setdefault("array.device", str(device)) != str(device):
        raise InputError("--device and --set array.device name two devices; give one")
    if not is_real(on):
        return keys
    for key in VIRTUAL_KEYS:
        if f"array.{key}" in keys:
            option = "--device" if key == "device" else f"array.{key}"
            raise InputError(f"{option} is for a virtual array, not the one on {on}; leave it out")
    for key in keys:
        if is_of_the_device_file(key):
            raise InputError(f"{key} is for a virtual array, not the one on {on}; leave it out")
    return keys


def _with_device_values(design: Design, values: Keys, keys: Keys) -> Design:
    """Sets values of the device's file, and clears any key of [array] that would hide them."""
    cleared = {own for own, rivals in RIVAL_KEYS.items() if any(map(rivals.fullmatch, values))}
    for own in cleared:
        if f"array.{own}" in keys:
            raise InputError(f"array.{own} replaces the device's values; set only one or the other")
    changes = {key.removeprefix("device."): value for key, value in values.items()}
    design = changed(design, {"array": dict.fromkeys(cleared)})
    return with_cells_of(design, with_values(device_of(design), changes))


def _without_device(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key != "array.device"}


def _on_array(design: Design, keys: Keys, folders: Sequence[Path], on: str) -> Design:
    """A file that a network's design names is looked for in `folders`, in their order."""
    if design.array is None and "array.device" in keys:
        design = changed(design, {"array": {}})
    if design.array is None or is_real(on):
        return with_own_calibration(design, on)
    given = {key.removeprefix("array.") for key in keys}
    names = {}
    for key in ("device", "cells"):
        paths = [folder / getattr(design.array, key) for folder in folders]
        found = [path for path in paths if path.is_file()]
        if found and key not in given:
            names[key] = str(found[0])
    if "array.device" in keys:
        names["device"] = keys["array.device"]
    design = with_users_device(changed(design, {"array": names}), design.array.device, given)
    return with_own_calibration(design, on)
