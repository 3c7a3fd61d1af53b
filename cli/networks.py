"""What the commands that run a trained network share: loading it, and parts of their reports."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trispike.flow.energy import Energy
    from trispike.model.network.file import Network

SATURATED = "a potential, a current or a score stopped at the end of its range"


def finished_network(
    path: Path, assignments: list[str] | None, device: str | None = None
) -> "Network":
    """Loads a network, but no checkpoint, with its overrides. A `device` has it mapped onto one."""
    from trispike.flow.devices import mapped
    from trispike.model.design.device_keys import Use
    from trispike.model.design.effect import check_device_keys
    from trispike.model.design.file import parse_overrides, with_hardware
    from trispike.model.network.file import load_network

    network = load_network(path)
    network.check_finished()
    keys = parse_overrides(assignments or ())
    if device is not None:
        return mapped(network, device, keys)
    design = with_hardware(network.design, keys)
    check_device_keys(design, keys, Use.SCORING)
    return replace(network, design=design)


def cell_keys(network: "Network") -> dict[str, Any]:
    from trispike.lab.device_report import faults_in_reading

    return {"faults": faults_in_reading(network.design), "after_s": network.design.faults.age_s}


def energy_keys(energy: "Energy | None") -> dict[str, Any]:
    return {"energy_j": energy.energy_j, "energy": energy._asdict()} if energy else {}


def speed_line(cycles: float, clock_hz: float) -> str:
    time_us = cycles / clock_hz * 1e6
    return f"Core: {cycles:.0f} cycles a sample, {time_us:.1f} us at {clock_hz / 1e6:g} MHz"
