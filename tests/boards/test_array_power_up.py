"""The front end's pins while the FPGA has no bitstream, and pulls each one by itself."""

from pathlib import Path

import pytest
from array_rigs import preset

from trispike.boards.array_build import RESISTORS, SIGNALS, WIRINGS, Resistor
from trispike.sim.array.spice.power import FPGA_PULL_A, LIGHT_OFF_V

MANUAL = (Path(__file__).parents[2] / "docs/guides/array-hardware.md").read_text(encoding="utf-8")
PULL_A = {"icebreaker": FPGA_PULL_A["iCE40"], "ulx3s-85f": FPGA_PULL_A["ECP5"]}
FPGA_DRIVE_A = 8e-3
LEAKAGE_A = 10e-6 + 16 * 1e-6  # the FPGA's pin, and the 74HC595s of the largest array
TOLERANCE = 1.05
SUPPLIES_V = (2.7, 3.3, 3.6)
# A 74HC595's data sheet asks for 75% of the supply at 2 V, and for 70% from 4.5 V.
HIGH_SHARE = 0.75

SAFE_LEVELS = {"enable_n": 1, "light": 0, "dac_sync_n": 1, "scl": 1, "sda": 1}
IGNORED_WHILE_HIGH = {
    "dac_sync_n": ("dac_sclk", "gate_din", "read_din"),
    "enable_n": ("shift_clock", "shift_data", "shift_latch"),
}
FPGA_INPUTS = ("trigger", "shift_return")


def worst_v(resistor, board, supply_v):
    """The pin, as far from its resistor's rail as it can get."""
    against_a = -PULL_A[board] if resistor.pulls_up else PULL_A[board]
    drop_v = (max(against_a, 0) + LEAKAGE_A) * resistor.ohm * TOLERANCE
    return supply_v - drop_v if resistor.pulls_up else drop_v


def unsafe_pins(resistors, board, supply_v):
    unsafe = set()
    for name, level in SAFE_LEVELS.items():
        volts = worst_v(resistors[name], board, supply_v)
        if not (volts >= HIGH_SHARE * supply_v if level else volts <= LIGHT_OFF_V):
            unsafe.add(name)
    return unsafe


@pytest.mark.parametrize("supply_v", SUPPLIES_V)
@pytest.mark.parametrize("board", WIRINGS)
def test_every_pin_that_matters_rests_at_its_safe_level(board, supply_v):
    assert unsafe_pins(RESISTORS, board, supply_v) == set()


def test_10_kohm_loses_against_either_fpga():
    weak = RESISTORS | {
        name: RESISTORS[name]._replace(ohm=10e3) for name in ("enable_n", "light", "dac_sync_n")
    }
    assert unsafe_pins(weak, "ulx3s-85f", 3.3) == {"enable_n", "dac_sync_n"}
    assert unsafe_pins(weak, "icebreaker", 3.3) == {"light"}


def test_the_model_is_no_kinder_than_a_measured_ecp5():
    assert worst_v(Resistor(10e3, pulls_up=True), "ulx3s-85f", 3.3) < 2.3


def test_no_pin_is_left_out():
    ignored = [name for names in IGNORED_WHILE_HIGH.values() for name in names]
    assert sorted([*SAFE_LEVELS, *ignored, *FPGA_INPUTS]) == sorted(SIGNALS)


def test_a_bitstream_can_drive_against_each_resistor():
    for resistor in RESISTORS.values():
        assert max(SUPPLIES_V) / resistor.ohm * TOLERANCE < FPGA_DRIVE_A / 2


def test_the_manual_has_the_resistors_of_the_source():
    for name in SIGNALS:
        line = next(line for line in MANUAL.splitlines() if line.startswith(f"| `{name}` | 1"))
        stated = line.split("|")[-2].strip(" *")
        if name in RESISTORS:
            ohm, pulls_up = RESISTORS[name]
            assert stated == f"{ohm / 1e3:g}k {'up' if pulls_up else 'down'}"
        else:
            assert stated == ""


def test_the_manual_has_the_gate_amplifiers_span():
    section = preset().array
    reference_v = section.supply_v / 2
    swing_v = section.gate_gain * reference_v
    assert f"{reference_v - swing_v:.2f} to +{reference_v + swing_v:.2f} V from ground" in MANUAL
