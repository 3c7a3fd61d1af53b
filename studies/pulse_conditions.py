"""The pulses that Seo et al. vary in their Fig. 3, and what they measured at each end."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trispike.model.devices.device import Device


class Condition(NamedTuple):
    label: str
    values: tuple[float, ...]
    symmetricity: tuple[float, float]
    """Measured at the first and at the last value."""
    range_ns: tuple[float, float]
    """The span of conductance in nanosiemens, at those two values."""


# Published, but for the middle amplitude, width and rate.
CONDITIONS = {
    "number": Condition("pulses", (32, 64, 128), (7.95, 7.61), (96.12, 178)),
    "amplitude_v": Condition("amplitude, V", (1, 3, 5), (5.11, 3.39), (95, 326)),
    "width_s": Condition("width, s", (0.01, 0.03, 0.05), (11.65, 6.11), (91, 270)),
    "rate_hz": Condition("rate, Hz", (2, 4, 8), (8.79, 5.11), (71, 95)),
}


def with_pulses(device: Device, condition: Mapping[str, Any] | None = None, **keys: Any) -> Device:
    """The device with other values in its `pulses` table, and in that table's `condition`."""
    content = device.model_dump()
    content["pulses"] |= keys
    content["pulses"]["condition"] |= condition or {}
    return Device.model_validate(content)
