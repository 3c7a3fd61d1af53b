"""The device file, and the presets that ship with Trispike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from trispike.model.devices.phototransistor import Phototransistor
from trispike.model.devices.sections import (
    Decay,
    Errors,
    FitRecord,
    Ppf,
    Pulses,
    Retention,
    Stdp,
    Transfer,
    Variation,
)
from trispike.support.errors import InputError, suggest
from trispike.support.schema import Section, check_format, read_toml, validate

FORMAT_VERSION = 1
PRESET_FOLDER = Path(__file__).parent / "presets"
DEVICE_PRESETS = ("li-inse", "li-inse-hbn", "li-mos2", "seo-wse2", "seo-mos2", "seo-hybrid")
DESCRIPTIONS = ("phototransistor", "pulses", "stdp", "decay", "retention", "ppf", "transfer")
TABLES = (*DESCRIPTIONS, "variation", "errors")


class Device(Section):
    """A synaptic device. It has only the tables that its physics or its measurements fill."""

    format_version: int = Field(ge=1)
    """Version of this file's format."""
    name: str
    """What reports call the device."""
    phototransistor: Phototransistor | None = None
    pulses: Pulses | None = None
    stdp: Stdp | None = None
    decay: Decay | None = None
    transfer: Transfer | None = None
    retention: Retention | None = None
    ppf: Ppf | None = None
    variation: Variation = Variation()
    errors: Errors = Errors()
    fits: tuple[FitRecord, ...] = ()
    """Each cell's own fit."""

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        if isinstance(given, dict) and not {"format_version", "name"} <= given.keys():
            raise ValueError("not a device file, which starts with format_version and name")
        check_format(given, "device", FORMAT_VERSION)
        return given

    @model_validator(mode="after")
    def _describes_something(self) -> Self:
        if not any(getattr(self, table) for table in DESCRIPTIONS):
            *others, last = DESCRIPTIONS
            raise ValueError(f"a device needs one of the tables {', '.join(others)} or {last}")
        return self

    def __hash__(self) -> int:
        return hash(self.name)  # The default would fail on the fit records' dictionaries.


def with_values(device: Device, values: Mapping[str, Any]) -> Device:
    """The device with new values for keys such as "variation.conductance"."""
    content = device.model_dump(exclude_none=True)
    laws = {"retention.tau_s", "retention.drift_exponent"} & values.keys()
    if laws and device.retention:
        has_power_law, gets_exponentials = not device.retention.tau_s, "retention.tau_s" in laws
        if has_power_law == gets_exponentials:  # the other law takes the place of its own
            del content["retention"]
    for key, value in values.items():
        *tables, name = key.split(".")
        holder = content
        for table in tables:
            holder = holder.setdefault(table, {})
            if not isinstance(holder, dict):
                raise InputError(f"cannot set device.{key}: {table} is a value, not a table")
        holder[name] = value
    return validate(_Holder, {"device": content}, device.name).device


class _Holder(Section):
    """Puts a device under "device", so that messages name its keys as a design does."""

    device: Device


def load_device(name_or_path: str | Path) -> Device:
    """A preset by its name, or a device file."""
    name, path = str(name_or_path), Path(name_or_path)
    if name.lower() in DEVICE_PRESETS:
        path = PRESET_FOLDER / f"{name.lower()}.toml"
    elif not path.suffix and not path.exists():
        raise InputError(f"no device preset or file named {name}; {suggest(name, DEVICE_PRESETS)}")
    return validate(Device, read_toml(path), name)
