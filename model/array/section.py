"""The [array] table of a design. Every default is assumed: Li et al. give no schematic."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trispike.support.schema import Section

MAX_LINES = 8
CONVERSIONS_US = (140, 204, 332, 588, 1100, 2116, 4156, 8244)

# What a real array has no use for. The seed also shuffles the control of `array infer`.
VIRTUAL_KEYS = (
    "device",
    "cells",
    "variation",
    "retention_s",
    "half_select",
    "stuck_cells",
    "noise_v",
    "light_mw_cm2",
    "resistor_tolerance",
)
CALIBRATION_KEYS = ("measured_read_v", "measured_feedback_ohm", "calibrated_for")


class ArraySection(Section):
    """An array of devices, its front end and its limits."""

    rows: int = Field(default=6, ge=1, le=MAX_LINES)
    """Lines that are driven. This key and those down to memory_words are built into a bitstream."""
    columns: int = Field(default=6, ge=1, le=MAX_LINES)
    """Lines whose current is read."""
    gate_wiring: Literal["cell", "line", "global"] = "cell"
    """A gate switch for each cell, for each column, or one for all."""
    gates_per_cell: Literal[1, 2] = 1
    """2 for a hybrid synapse, whose first gate potentiates and whose second depresses."""
    supply_v: float = Field(default=3.3, ge=2.7, le=3.6)
    """The DACs' supply and reference. Idle lines rest at half of it."""
    gate_gain: float = Field(default=4.0, ge=0.1, le=100)
    """Volts at a gate for each volt of its DAC above half the supply."""
    read_v: float = Field(default=0.1, ge=0.005, le=1.3)
    """The voltage across a cell that is being read."""
    feedback_ohm: float = Field(default=25e3, ge=1, le=1e10)
    """The resistor that turns a column's current into a voltage. Full scale is 81.92 mV over it."""
    settle_s: float = Field(default=25e-6, ge=0, le=0.1)
    """The wait from closing the switches to a reading: ten time constants of the amplifier."""
    conversion_s: float = Field(default=140e-6, gt=0)
    """The INA226's conversion time: 140, 204, 332, 588, 1100, 2116, 4156 or 8244 us."""
    averages: Literal[1, 4, 16, 64] = 1
    """Conversions in one reading."""
    meter_address: int = Field(default=0x40, ge=0x40, le=0x4F)
    """The INA226's I2C address."""
    min_gate_v: float = Field(default=-5.0, le=0)
    """Limit: no gate goes below this."""
    max_gate_v: float = Field(default=5.0, ge=0)
    """Limit: no gate goes above this."""
    max_pulse_s: float = Field(default=1.0, ge=1e-4, le=1000)
    """Limit: the longest gate pulse."""
    max_light_s: float = Field(default=10.0, ge=1e-4, le=1000)
    """Limit: the longest light pulse."""
    max_pulses: int = Field(default=2000, ge=1, le=1_000_000)
    """Limit: gate pulses in one operation, which is a list, a frame or one programming."""
    max_current_a: float | None = Field(default=None, gt=0)
    """Limit: a reading from this size on stops everything. Left out, it is the full scale."""
    host_timeout_s: float = Field(default=2.0, ge=0.01, le=60)
    """Limit: an operation that a host drives stops when the host is silent this long."""
    memory_words: int = Field(default=1024, ge=512, le=32768)
    """The controller's memory, for lists, readings, batches and a carried network."""

    potentiate_v: float = -5.0
    """The gate voltage that raises a conductance."""
    depress_v: float = 5.0
    """The gate voltage that lowers a conductance, and erases."""
    crossing_s: float = Field(default=0.5, ge=1e-4, le=100)
    """Write-verify's first guess of how long a pulse takes to cross a cell's range."""
    full_swing_s: float = Field(default=6.0, ge=1e-4, le=1000)
    """Pulses of this total length take any cell to an end of its range."""
    recover_s: float = Field(default=0.7, ge=0.002, le=1000)
    """The wait from a write or an erase to the next reading, while its transient fades."""
    passes: int = Field(default=40, ge=1, le=1000)
    """Write-verify gives a cell at most this many pulses."""
    tolerance: float = Field(default=0.02, ge=0.001, le=0.25)
    """A cell is on target within this share of the range that all cells can reach."""
    verify_scans: Literal[1, 2, 4, 8, 16] = 4
    """Each verdict of `array program` is on the mean of this many scans."""
    hold_s: float = Field(default=10.0, ge=0, le=1600)
    """The wait from the end of write-verify to the scan that judges it."""
    exposure_s: float = Field(default=0.1, ge=1e-4, le=1000)
    """The light pulse of one frame."""
    erase_s: float = Field(default=0.5, ge=0, le=1000)
    """The erasing pulse after a frame; 0 for none."""
    frame_trigger: bool = False
    """Each frame waits for a rising edge on the trigger pin."""
    spike_steps: Literal[2, 4, 8, 16] = 8
    """Length of the spike trains of `array infer`."""
    measured_read_v: float | None = Field(default=None, gt=0)
    """The read voltage that `array calibrate` found. It writes this key and the next two."""
    measured_feedback_ohm: float | None = Field(default=None, gt=0)
    """The value of feedback_ohm that `array calibrate` found."""
    calibrated_for: str | None = None
    """The front end that was calibrated. The readings of any other are left uncalibrated."""

    # From here on, the keys concern only a virtual array.
    device: str = "li-mos2"
    """The virtual array's device, as a preset or a file. A [device] table replaces li-mos2."""
    cells: str = ""
    """For a virtual array: a file with a table of each cell's measured conductance at rest."""
    variation: float | None = Field(default=None, ge=0, le=1)
    """Virtual cells' spread of conductance, response and time constants. Left out: the device's."""
    retention_s: float | None = Field(default=None, gt=0)
    """Time constant of a virtual cell's written conductance. Left out, it is the device's own."""
    half_select: float = Field(default=0.1, ge=0, le=1)
    """The share of a gate pulse that reaches other virtual cells in the same row or column."""
    stuck_cells: int = Field(default=0, ge=0)
    """This many virtual cells, picked by the seed, answer neither gate nor light."""
    noise_v: float = Field(default=2.5e-6, ge=0)
    """The virtual meter's white noise in one 140 us conversion."""
    light_mw_cm2: float = Field(default=87.83, ge=0)
    """The light on a virtual cell that sees a white pixel."""
    resistor_tolerance: float = Field(default=0.0, ge=0, le=0.01)
    """Each resistor of the virtual reference and the amplifiers is off by this share."""
    seed: int = Field(default=1, ge=0)
    """Picks the virtual cells, their noise and which way each resistor is off."""

    @property
    def cell_count(self) -> int:
        return self.rows * self.columns

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if round(self.conversion_s * 1e6) not in CONVERSIONS_US:
            choices = ", ".join(f"{time_us}e-6" for time_us in CONVERSIONS_US)
            raise ValueError(f"array.conversion_s must be one of {choices}")
        reach_v = self.gate_gain * self.supply_v / 2
        if max(self.max_gate_v, -self.min_gate_v) >= reach_v:
            raise ValueError(
                f"array.min_gate_v and array.max_gate_v must lie within the {reach_v:g} V "
                "that array.gate_gain reaches"
            )
        for key in ("potentiate_v", "depress_v"):
            volts = getattr(self, key)
            # A hybrid synapse is refreshed by the opposite voltage.
            for needed_v in (volts, -volts) if self.gates_per_cell == 2 else (volts,):
                if not self.min_gate_v <= needed_v <= self.max_gate_v:
                    raise ValueError(
                        f"array.{key} needs {needed_v:g} V, outside the limits of "
                        f"{self.min_gate_v:g} to {self.max_gate_v:g} V"
                    )
        for key, limit in (("erase_s", "max_pulse_s"), ("exposure_s", "max_light_s")):
            if getattr(self, key) > getattr(self, limit):
                raise ValueError(f"array.{key} is over the limit array.{limit}")
        if len({getattr(self, key) is None for key in CALIBRATION_KEYS}) > 1:
            names = ", ".join(f"array.{key}" for key in CALIBRATION_KEYS)
            raise ValueError(f"{names} go together; `trispike array calibrate` writes them")
        if self.stuck_cells > self.cell_count:
            raise ValueError(f"array.stuck_cells is more than the {self.cell_count} cells")
        return self
