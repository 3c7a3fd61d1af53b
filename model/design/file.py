"""Reading a design from a preset or a file, and writing one with its comments."""

import copy
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from trispike.model.design.device_keys import is_of_the_device_file
from trispike.model.design.effect import check_effect, entry_keys, idle_entry_keys
from trispike.model.design.faults import cell_seed
from trispike.model.design.keys import FORMAT_VERSION, Design
from trispike.model.devices.device import DEVICE_PRESETS, load_device, with_values
from trispike.model.devices.pulses import pulse_response
from trispike.model.devices.timing import device_timing
from trispike.model.network.file import load_network
from trispike.model.plan.device_rule import fitted_step_s
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError, suggest
from trispike.support.npz_file import has_arrays
from trispike.support.schema import Section, read_toml, validate

PRESET_FOLDER = Path(__file__).parent / "presets"
PRESETS = ("tiny", "mnist-650", "mnist-conv", "mnist-ice", "array-6x6", "acoustic", "signal")
# How the host reads files and answers, which a trained network leaves open.
HOST_KEYS = (
    "readout.unknown_below",
    *(f"signal.{key}" for key in ("columns", "label_column", "gaps", "hop_steps")),
)
ARRAY_FILE_KEYS = ("device", "cells")


def load_design(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Design:
    """A preset, a TOML file or a network's, with overrides such as `{"network.neurons": 100}`."""
    name, path = str(source), Path(source)
    if is_network_file(source):
        return with_hardware(load_network(source).design, overrides or {})
    if name.lower() in PRESETS:
        path = PRESET_FOLDER / f"{name.lower()}.toml"
    elif not path.suffix and not path.exists():
        raise InputError(f"no preset or design file named {name}; {suggest(name, PRESETS)}")
    content = read_toml(path)
    if not content:
        raise InputError(f"{name} is empty; `trispike init` writes a design to edit")
    if "name" in content:
        raise InputError(f"{name} is a device, not a design; give it to a design with --device")
    overrides = overrides or {}
    for key, value in overrides.items():
        _set_key(content, key, value)
    design = validate(Design, content, name)
    design = _with_array_files(design, path.parent, overrides)
    if design.device.name:
        design = with_device(design, Path() if "device.name" in overrides else path.parent)
    elif design.device.changes:
        key = next(iter(design.device.changes))
        raise InputError(
            f"device.{key} has no effect, as there is no device; name one with --device"
        )
    try:
        quantise(design)
        if "layers" not in overrides:
            check_effect(design, entry_keys(design), overridden=overrides)
        check_effect(design, [key for key in overrides if key.startswith("layers.")])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return design


def _set_key(content: dict[str, Any], key: str, value: Any) -> None:
    """`layers.1.neurons` reaches an entry, and the number after the last adds one."""
    table, _, field = key.partition(".")
    if table == "layers" and field:
        number, _, inner = field.partition(".")
        entries = content["layers"] = _entries(content)
        if not (number.isdecimal() and inner and int(number) <= len(entries)):
            raise InputError(
                f"cannot set {key}: an entry's key is reached as layers.N.KEY, with N from 0 to "
                f"{len(entries)}, which adds an entry"
            )
        if int(number) == len(entries):
            entries.append({})
        if isinstance(entries[int(number)], dict):
            _set_key(entries[int(number)], inner, value)
    elif not field:
        content[table] = value
    elif isinstance(keys := content.setdefault(table, {}), dict):
        keys[field] = value


def _entries(content: dict[str, Any]) -> list[Any]:
    """A copy of the entries of [[layers]]. Without those, the design's one layer is entry 0."""
    if given := content.get("layers"):
        return copy.deepcopy(list(given)) if isinstance(given, list | tuple) else [given]
    network, conv = content.get("network"), content.get("conv")
    if isinstance(network, dict) and network.get("neurons") == 0:
        return []
    return [{"conv": {"kind": conv.get("kind", "patches")}} if isinstance(conv, dict) else {}]


def is_network_file(source: str | Path) -> bool:
    """Goes by the content, but also by the suffix, so that a damaged one is reported as such."""
    if str(source).lower() in PRESETS:
        return False
    return Path(source).suffix.lower() == ".npz" or has_arrays(Path(source))


def _with_array_files(design: Design, folder: Path, overrides: Mapping[str, Any]) -> Design:
    """The files that a design names lie beside it, and a network must find those same ones."""
    if design.array is None:
        return design
    beside = {}
    for key in ARRAY_FILE_KEYS:
        path = folder / getattr(design.array, key)
        if f"array.{key}" not in overrides and path.is_file():
            beside[key] = os.path.normpath(path)
    return design.model_copy(update={"array": design.array.model_copy(update=beside)})


def with_device(design: Design, folder: Path) -> Design:
    """The design with the device that it names loaded into it. A file is looked for in `folder`."""
    name = design.device.name
    is_file = bool(Path(name).suffix) or (folder / name).exists()
    is_name = name.lower() in DEVICE_PRESETS or not is_file
    device = load_device(name if is_name else folder / name)
    if design.device.changes:
        device = with_values(device, design.device.changes)
    if device_timing(device) is None and pulse_response(device) is None:
        raise InputError(
            f"{name} has neither timing windows nor conductance curves, so it cannot learn; "
            "add them with `trispike fit stdp` or `trispike fit pulses`"
        )
    if not (design.network.neurons or design.layers) and pulse_response(device) is None:
        raise InputError(
            f"{name} has no conductance curves, which a read-out alone learns by; "
            "add them with `trispike fit pulses`"
        )
    found = {"content": device, "name": name if is_name else os.path.normpath(folder / name)}
    design = design.model_copy(update={"device": design.device.model_copy(update=found)})
    if "step_s" not in design.network.model_fields_set and (step_s := fitted_step_s(design)):
        network = design.network.model_copy(update={"step_s": step_s})
        design = design.model_copy(update={"network": network})
    return design


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """From `section.key=value`. A value that is not TOML is taken as text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes section.key=value, not {assignment}")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def commented_toml(design: Design, folder: Path) -> str:
    """Every key under its help text, for a file in `folder`."""
    document = tomlkit.document()
    document.add(
        tomlkit.comment("A Trispike design. Times are in seconds. Weights, amplitudes and")
    )
    document.add(tomlkit.comment("thresholds are in weight ranges: 1 is the span of one synapse."))
    document.add("format_version", FORMAT_VERSION)
    for name, section in design:
        if isinstance(section, Section):
            document.add(name, _commented_table(section, folder))
    if design.layers:
        document.add("layers", _entry_tables(design))
    return tomlkit.dumps(document)


def _commented_table(section: Section, folder: Path) -> Table:
    table = tomlkit.table()
    table.comment(type(section).__doc__ or "")
    for key, value in section:
        if key in ("content", "changes"):
            continue
        table.add(tomlkit.comment(type(section).model_fields[key].description or ""))
        is_left_out = value is None or (key == "step_s" and key not in section.model_fields_set)
        may_name_a_file = key in ("name", *ARRAY_FILE_KEYS)
        if is_left_out:
            table.add(tomlkit.comment(f"{key} = {value or '...'}"))
        elif may_name_a_file and value and value.lower() not in DEVICE_PRESETS:
            table.add(key, os.path.relpath(value, folder))
        else:
            table.add(key, value)
    for key, value in (getattr(section, "changes", None) or {}).items():
        table.add(key, value)
    return table


def _entry_tables(design: Design) -> AoT:
    """Keys that have no effect become comments, since a file with them would be refused."""
    entries, idle = tomlkit.aot(), idle_entry_keys(design)
    for number, entry in enumerate(design.layers or ()):
        tables = tomlkit.table(is_super_table=False)
        tables.comment(f"Layer {number}. Keys that it leaves out are as in the tables above.")
        for name, changes in entry.model_dump(exclude_none=True).items():
            if not isinstance(changes, dict):
                tables.add(name, changes)
                continue
            table = tomlkit.table()
            for key, value in changes.items():
                if f"layers.{number}.{name}.{key}" in idle:
                    table.add(tomlkit.comment(f"{key} = {tomlkit.item(value).as_string()}"))
                elif value is not None:
                    table.add(key, value)
            tables.add(name, table)
        entries.append(tables)
    return entries


def changed(design: Design, tables: Mapping[str, Any], origin: str = "--set") -> Design:
    """The design with new values, given by table: `{"network": {"neurons": 100}}`."""
    content = design.model_dump(exclude_none=True)
    merged = {name: content.get(name, {}) | keys for name, keys in tables.items()}
    return validate(Design, content | merged, origin)


def with_keys(design: Design, overrides: Mapping[str, Any], origin: str = "--set") -> Design:
    """The design with new values, given by key: `{"network.neurons": 100}`."""
    content = design.model_dump(exclude_none=True)
    for key, value in overrides.items():
        _set_key(content, key, value)
    return validate(Design, content, origin)


def with_hardware(
    design: Design, overrides: Mapping[str, Any], tables: Sequence[str] = ("hardware",)
) -> Design:
    """A trained network's design with `overrides`, which may not change how it has learnt.

    They may set the keys of `tables`, the `HOST_KEYS`, and the faults and values of its device.
    """
    for key in overrides:
        table = re.sub(r"^layers\.\d+\.", "", key).partition(".")[0]
        is_of_cells = table == "faults" or is_of_the_device_file(key)
        if key == "device.name":
            raise InputError(
                "a trained network keeps its device; `trispike map` writes one that has none onto "
                "a device"
            )
        if key == "device.pulses.channels":
            raise InputError(f"a trained network keeps its {key}")
        if table not in tables and key not in HOST_KEYS and not is_of_cells:
            raise InputError(
                f"a trained network keeps its {key}; only {' or '.join(tables)} keys can be set, "
                f"the faults and values of its device, and {', '.join(HOST_KEYS)}"
            )
    if design.device.content and "training.seed" in overrides:  # it stays on the same cells
        overrides = {"faults.seed": cell_seed(design), **overrides}
    return with_keys(design, overrides)
