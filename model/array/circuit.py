"""The front end in integers: codes, ticks and limits, each rounded once to the safe side."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property

from trispike.model.array.section import CONVERSIONS_US, MAX_LINES, ArraySection
from trispike.support.errors import InputError

TICK_S = 1e-4  # every stimulus and reading starts on a tick
LEAST_CLOCK_HZ = 12e6  # leaves the controller time to think between two readings

# DAC7311 (SBAS442D). A code here is signed: 0 is half the supply, which is 0 V at a device.
DAC_BITS = 12
DAC_MIDDLE = 1 << DAC_BITS - 1
DAC_SETTLE_S = 20e-6
SHIFT_HZ = 2e6  # at most, for the DACs and the 74HC595s

# INA226 (SBOS547B)
SHUNT_STEP_V = 2.5e-6
BUS_STEP_V = 1.25e-3
FULL_SCALE = 32767
SLOWEST_CONVERSION = 1.11  # of the typical time
MAKER_ID, DIE_ID = 0x5449, 0x226
I2C_BIT_S = 2.5e-6
# Nine bits a byte, and one for each start and stop.
WRITE_BITS, READ_BITS, POINTER_BITS = 4 * 9 + 2, 5 * 9 + 3, 2 * 9
BUS_ALLOWANCE = 1.06  # for a clock that does not divide evenly, and the free time after a stop
THINK_S = 25e-6  # from a reading to the next step
BUS_INPUT_OHM = 830e3
MONITOR_OHM = {"gate": 10e3, "read": 20e3}  # from each DAC to the bus input

OPEN_S = 2e-6  # break before make: longer than any switch takes to open
CHAIN_MARKER_BITS = 2

_KEYS = list(ArraySection.model_fields)
FIXED_KEYS = _KEYS[: _KEYS.index("memory_words") + 1]


def ticks_of(duration_s: float) -> int:
    return round(duration_s / TICK_S)


def _whole(value: float) -> int:
    """Rounds down, but not for float dust."""
    return math.floor(round(value, 6))


@dataclass(frozen=True)
class Circuit:
    section: ArraySection

    @property
    def dac_step_v(self) -> float:
        return self.section.supply_v / (1 << DAC_BITS)

    @property
    def gate_step_v(self) -> float:
        return self.section.gate_gain * self.dac_step_v

    def monitor_share(self, gate_code: int) -> float:
        """Of the supply, at the INA226's bus input."""
        gate_s, read_s = 1 / MONITOR_OHM["gate"], 1 / MONITOR_OHM["read"]
        mixed = (DAC_MIDDLE + gate_code) * gate_s + (DAC_MIDDLE + self.read_code) * read_s
        return mixed / (gate_s + read_s + 1 / BUS_INPUT_OHM) / (1 << DAC_BITS)

    def gate_code(self, gate_v: float) -> int:
        """Rounded towards 0 V, so that a voltage at a limit is within it."""
        section = self.section
        if not section.min_gate_v <= gate_v <= section.max_gate_v:
            raise InputError(
                f"a gate voltage of {gate_v:g} V is outside the limits array.min_gate_v = "
                f"{section.min_gate_v:g} and array.max_gate_v = {section.max_gate_v:g}"
            )
        return int(math.copysign(_whole(abs(gate_v) / self.gate_step_v), gate_v))

    @property
    def gate_limits(self) -> tuple[int, int]:
        return self.gate_code(self.section.min_gate_v), self.gate_code(self.section.max_gate_v)

    @property
    def read_code(self) -> int:
        return _whole(self.section.read_v / self.section.supply_v * (1 << DAC_BITS))

    @property
    def is_calibrated(self) -> bool:
        return self.section.calibrated_for is not None

    @property
    def read_v(self) -> float:
        """As calibration found it, or else as exact parts would make it. So is `step_a`."""
        return self.section.measured_read_v or self.read_code * self.dac_step_v

    @property
    def step_a(self) -> float:
        return SHUNT_STEP_V / (self.section.measured_feedback_ohm or self.section.feedback_ohm)

    @property
    def step_s(self) -> float:
        """Siemens for each step of a reading."""
        return self.step_a / self.read_v

    @property
    def overrange(self) -> int:
        """The least size of a reading that stops an operation. No calibration changes it."""
        limit_a, step_a = self.section.max_current_a, SHUNT_STEP_V / self.section.feedback_ohm
        return min(FULL_SCALE, max(1, _whole(limit_a / step_a))) if limit_a else FULL_SCALE

    @property
    def max_pulse_ticks(self) -> int:
        return _whole(self.section.max_pulse_s / TICK_S)

    @property
    def max_light_ticks(self) -> int:
        return _whole(self.section.max_light_s / TICK_S)

    @property
    def timeout_ticks(self) -> int:
        return _whole(self.section.host_timeout_s / TICK_S)

    @property
    def gate_lines(self) -> int:
        """Switches for each gate of a cell."""
        section = self.section
        return {"cell": section.cell_count, "line": section.columns, "global": 1}[
            section.gate_wiring
        ]

    @property
    def switches(self) -> int:
        """Rows, then columns, then the first gates, then the second."""
        section = self.section
        return section.rows + section.columns + section.gates_per_cell * self.gate_lines

    @property
    def chain_bits(self) -> int:
        return 8 * math.ceil(self.switches / 8)

    @property
    def load_s(self) -> float:
        """A bound on the time from opening the switches to closing them anew."""
        bit_s = 1.2 / SHIFT_HZ
        chain_s = (self.chain_bits + CHAIN_MARKER_BITS + 2) * bit_s
        return OPEN_S + max(chain_s, 18 * bit_s + DAC_SETTLE_S) + 1e-6

    @property
    def conversion_code(self) -> int:
        return CONVERSIONS_US.index(round(self.section.conversion_s * 1e6))

    @property
    def conversion_s(self) -> float:
        return self.section.conversion_s * self.section.averages

    @property
    def settle_ticks(self) -> int:
        """The switches settle while the trigger is on the bus; this is what they need besides."""
        needed_s = self.load_s + self.section.settle_s - (WRITE_BITS - 3) * I2C_BIT_S
        return max(0, math.ceil(needed_s / TICK_S))

    @property
    def before_poll_s(self) -> float:
        """The poll's own first bytes pass while the conversion ends."""
        return self.conversion_s * SLOWEST_CONVERSION - POINTER_BITS * I2C_BIT_S

    @cached_property
    def reading_ticks(self) -> int:
        bus_s = (WRITE_BITS + 2 * READ_BITS) * I2C_BIT_S * BUS_ALLOWANCE
        return self.settle_ticks + math.ceil((bus_s + self.before_poll_s + THINK_S) / TICK_S)

    @property
    def all_cells(self) -> int:
        """As a selection."""
        return (1 << self.section.rows) - 1 | (1 << self.section.columns) - 1 << MAX_LINES

    @property
    def fixed_keys(self) -> dict[str, int]:
        """A check word for each key that a bitstream is built with."""
        return {key: zlib.crc32(repr(getattr(self.section, key)).encode()) for key in FIXED_KEYS}

    @property
    def built(self) -> ArraySection:
        """The section without the keys that leave the bitstream as it is."""
        return ArraySection().model_copy(update=self.section.model_dump(include=set(FIXED_KEYS)))
