"""What a network asks of its devices: reads, pulses and joules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trispike.model.design.faults import device_layers
from trispike.model.design.keys import Design
from trispike.model.devices.energy import pulse_cost, reading_cost
from trispike.model.network.usage import Usage

LEFT_OUT = "wires, converters, reference cells, a refresh's erasing pulses and the FPGA"
READ_KEYS = "pulses.read_v and pulses.read_width_s, and conductances in siemens"
WRITE_KEYS = "pulses.up_energy_j and pulses.down_energy_j"
PREFIXES = {-18: "a", -15: "f", -12: "p", -9: "n", -6: "u", -3: "m", 0: ""}


class Energy(NamedTuple):
    """Per sample, in the devices alone. Joules are None where the device file lacks their keys."""

    reads: float
    pulses: float
    read_j: float | None
    write_j: float | None
    energy_j: float | None
    """The sum of `read_j` and `write_j`."""
    most_pulses: int
    """On one cell, over all the `samples`."""
    endurance: float | None
    samples: int
    """How many were counted. A resumed run counts only those after its checkpoint."""
    left_out: str = LEFT_OUT

    @property
    def is_worn_out(self) -> bool:
        return self.endurance is not None and self.most_pulses > self.endurance

    def lines(self) -> list[str]:
        reads = f"{self.reads:,.0f} reads{_in_brackets(self.read_j)}"
        pulses = (
            f" and {self.pulses:,.1f} pulses{_in_brackets(self.write_j)}" if self.pulses else ""
        )
        lines = [f"The devices take {reads}{pulses} a sample"]
        if self.read_j is not None or self.write_j:
            lines.append(f"  this leaves out {self.left_out}")
        if self.read_j is None:
            lines.append(f"  for the joules of reading, the device file needs {READ_KEYS}")
        if self.write_j is None:
            lines.append(f"  for the joules of writing, the device file needs {WRITE_KEYS}")
        if self.pulses:
            lines.append(f"The busiest cell got {self.most_pulses:,} pulses{self._wear()}")
        return lines

    def _wear(self) -> str:
        if self.endurance is None:
            return "; the device's endurance is not known"
        if self.is_worn_out:
            return f", and would have worn out after {self.endurance:,.0f}"
        return f", {100 * self.most_pulses / self.endurance:.2g}% of its endurance"


def energy_of(design: Design, usage: Sequence[Usage], samples: int) -> Energy | None:
    """From each layer's totals over so many samples. None if no layer is on a device."""
    device = design.device.content
    used = [usage[number] for number in device_layers(design)]
    if not (used and device and samples):
        return None
    reads, levels, ups, downs, _ = (sum(each) / samples for each in zip(*used, strict=True))
    reading, pulse = reading_cost(device), pulse_cost(device)
    read_j = reads * reading.lowest_j + levels * reading.range_j if reading else None
    write_j: float | None = None
    if pulse:
        write_j = ups * pulse.up_j + downs * pulse.down_j
    elif not ups + downs:
        write_j = 0.0  # without pulses, their cost need not be known
    return Energy(
        reads,
        ups + downs,
        read_j,
        write_j,
        None if read_j is None or write_j is None else read_j + write_j,
        most_pulses=max(each.most_pulses for each in used),
        endurance=device.pulses.endurance if device.pulses else None,
        samples=samples,
    )


def joules(energy_j: float) -> str:
    """As in "1.25 uJ"."""
    decade = math.floor(math.log10(float(f"{energy_j:.3g}"))) if energy_j > 0 else 0
    exponent = min(max(decade // 3 * 3, min(PREFIXES)), max(PREFIXES))
    return f"{energy_j / 10**exponent:.3g} {PREFIXES[exponent]}J"


def _in_brackets(energy_j: float | None) -> str:
    return "" if energy_j is None else f" ({joules(energy_j)})"
