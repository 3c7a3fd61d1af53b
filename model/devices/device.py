"""The device file, and the presets that ship with Trispike."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from trispike.model.devices.phototransistor import Phototransistor
from trispike.model.devices.sections import Decay, FitRecord, Pulses, Stdp, Transfer, Variation
from trispike.support.errors import InputError, suggest
from trispike.support.schema import Section, check_format, read_toml, validate

FORMAT_VERSION = 1
PRESET_FOLDER = Path(__file__).parent / "presets"
DEVICE_PRESETS = ("li-inse", "li-inse-hbn", "li-mos2", "seo-wse2", "seo-mos2", "seo-hybrid")


class Device(Section):
    """A synaptic device. It has only the tables that its physics or its measurements fill."""

    format_version: int = Field(ge=1)
    name: str
    phototransistor: Phototransistor | None = None
    pulses: Pulses | None = None
    stdp: Stdp | None = None
    decay: Decay | None = None
    transfer: Transfer | None = None
    variation: Variation = Variation()
    fits: tuple[FitRecord, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_format(cls, given: Any) -> Any:
        if isinstance(given, dict) and not {"format_version", "name"} <= given.keys():
            raise ValueError("not a device file, which starts with format_version and name")
        check_format(given, "device", FORMAT_VERSION)
        return given

    @model_validator(mode="after")
    def _describes_something(self) -> Self:
        if not (self.phototransistor or self.pulses or self.stdp or self.decay or self.transfer):
            raise ValueError(
                "a device needs one of the tables phototransistor, pulses, stdp, decay or transfer"
            )
        return self

    def __hash__(self) -> int:
        return hash(self.name)  # The default would fail on the fit records' dictionaries.


def load_device(name_or_path: str | Path) -> Device:
    """A preset by its name, or a device file."""
    name, path = str(name_or_path), Path(name_or_path)
    if name.lower() in DEVICE_PRESETS:
        path = PRESET_FOLDER / f"{name.lower()}.toml"
    elif not path.suffix and not path.exists():
        raise InputError(f"no device preset or file named {name}; {suggest(name, DEVICE_PRESETS)}")
    return validate(Device, read_toml(path), name)
