"""The front end in integers: codes, ticks and limits, each rounded once to the safe side."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property

from trispike.model.array.section import CONVERSIONS_US, MAX_LINES, ArraySection
from trispike.support.errors import InputError

TICK_S = 1e-4  # every stimulus and reading starts on a tick
LEAST_CLOCK_HZ = 12e6  # leaves the program time to compute between two readings

# DAC7311 (SBAS442D). A code here is signed: 0 is half the supply, which is 0 V at a device.
DAC_BITS = 12
DAC_MIDDLE = 1 << (DAC_BITS - 1)
DAC_FRAME_BITS = 16
DAC_SETTLE_S = 20e-6
SHIFT_HZ = 2e6  # at most, for the DACs and the 74HC595s

# INA226 (SBOS547B)
SHUNT_STEP_V = 2.5e-6
BUS_STEP_V = 1.25e-3
FULL_SCALE = 32767
SLOWEST_CONVERSION = 1.11  # of the typical time
MAKER_ID, DIE_ID = 0x5449, 0x226
REVISION_BITS = 4  # below the die's id, in its register
I2C_BIT_S = 2.5e-6
# Bits on the bus: nine for each byte, and one for each start and stop.
WRITE_BITS = 4 * 9 + 2  # to write a register
READ_BITS = 5 * 9 + 3  # to point at a register and read it
POINTER_BITS = 2 * 9  # the first part of that
BUS_ALLOWANCE = 1.06  # for a clock that does not divide evenly, and the free time after a stop
COMPUTE_S = 25e-6  # for the program, from a reading to the next step
BUS_INPUT_OHM = 830e3
MONITOR_OHM = {"gate": 10e3, "read": 20e3}  # from each DAC to the bus input

OPEN_S = 2e-6  # break before make: longer than any switch takes to open
CHAIN_MARKER_BITS = 2  # sent through the 74HC595s ahead of each selection, to check their number

# The keys of [array] that a bitstream is built with.
_KEYS = list(ArraySection.model_fields)
FIXED_KEYS = _KEYS[: _KEYS.index("memory_words") + 1]


def ticks_of(duration_s: float) -> int:
    return round(duration_s / TICK_S)


def _whole(value: float) -> int:
    """Rounds down, except that 2.9999999 from a float's rounding error counts as 3."""
    return math.floor(round(value, 6))


@dataclass(frozen=True)
class Circuit:
    """What an [array] table comes to in the chips' own units."""

    section: ArraySection

    @property
    def dac_step_v(self) -> float:
        return self.section.supply_v / (1 << DAC_BITS)

    @property
    def gate_step_v(self) -> float:
        return self.section.gate_gain * self.dac_step_v

    def monitor_share(self, gate_code: int) -> float:
        """The share of the supply that the two DACs together put on the INA226's bus input."""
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
        """The calibrated read voltage or, without a calibration, that of exact parts."""
        return self.section.measured_read_v or self.read_code * self.dac_step_v

    @property
    def step_a(self) -> float:
        """Amperes for each step of a reading, by the calibrated gain if there is one."""
        return SHUNT_STEP_V / (self.section.measured_feedback_ohm or self.section.feedback_ohm)

    @property
    def step_s(self) -> float:
        """Siemens for each step of a reading."""
        return self.step_a / self.read_v

    @property
    def overrange(self) -> int:
        """The least size of a reading that stops an operation. No calibration changes it."""
        if not self.section.max_current_a:
            return FULL_SCALE
        nominal_step_a = SHUNT_STEP_V / self.section.feedback_ohm
        return min(FULL_SCALE, max(1, _whole(self.section.max_current_a / nominal_step_a)))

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
        """How many switches serve the cells' first gates. Any second gates have as many."""
        lines = {"cell": self.section.cell_count, "line": self.section.columns, "global": 1}
        return lines[self.section.gate_wiring]

    @property
    def switches(self) -> int:
        """In the chain they come in this order: rows, columns, first gates, second gates."""
        section = self.section
        return section.rows + section.columns + section.gates_per_cell * self.gate_lines

    @property
    def chain_bits(self) -> int:
        return 8 * math.ceil(self.switches / 8)

    @property
    def load_s(self) -> float:
        """A bound on the time from opening the switches to closing them anew."""
        bit_s = 1.2 / SHIFT_HZ  # The FPGA's clock may not divide down to SHIFT_HZ exactly.
        chain_s = (self.chain_bits + CHAIN_MARKER_BITS + 2) * bit_s
        dacs_s = (DAC_FRAME_BITS + 2) * bit_s + DAC_SETTLE_S
        return OPEN_S + max(chain_s, dacs_s) + 1e-6

    @property
    def conversion_code(self) -> int:
        return CONVERSIONS_US.index(round(self.section.conversion_s * 1e6))

    @property
    def conversion_s(self) -> float:
        return self.section.conversion_s * self.section.averages

    @property
    def settle_ticks(self) -> int:
        """The wait before a conversion is started. The start's own time on the bus counts too."""
        needed_s = self.load_s + self.section.settle_s - (WRITE_BITS - 3) * I2C_BIT_S
        return max(0, math.ceil(needed_s / TICK_S))

    @property
    def before_poll_s(self) -> float:
        """The wait for a conversion. The first bytes of the poll pass while it ends."""
        return self.conversion_s * SLOWEST_CONVERSION - POINTER_BITS * I2C_BIT_S

    @cached_property
    def reading_ticks(self) -> int:
        bus_s = (WRITE_BITS + 2 * READ_BITS) * I2C_BIT_S * BUS_ALLOWANCE
        return self.settle_ticks + math.ceil((bus_s + self.before_poll_s + COMPUTE_S) / TICK_S)

    @property
    def all_cells(self) -> int:
        """The selection word that has every row and every column."""
        rows = (1 << self.section.rows) - 1
        columns = (1 << self.section.columns) - 1
        return rows | (columns << MAX_LINES)

    @property
    def fixed_keys(self) -> dict[str, int]:
        """A check word for each key that a bitstream is built with."""
        return {key: zlib.crc32(repr(getattr(self.section, key)).encode()) for key in FIXED_KEYS}

    @property
    def built(self) -> ArraySection:
        """The section as a bitstream knows it: every key but `FIXED_KEYS` is at its default."""
        return ArraySection().model_copy(update=self.section.model_dump(include=set(FIXED_KEYS)))
