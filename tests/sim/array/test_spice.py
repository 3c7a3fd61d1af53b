"""The front end in ngspice. The tutorial runs the same checks on the preset's 6x6."""

import pytest
from command import overrides, run

from trispike.boards.array_build import RESISTORS
from trispike.boards.circuit import description, parts
from trispike.model.array.section import ArraySection
from trispike.sim.array.spice import checks, power
from trispike.sim.array.spice.deck import Corner, transient
from trispike.sim.array.spice.signals import response
from trispike.support.errors import RunError

pytestmark = pytest.mark.slow
SMALL = ArraySection(rows=2, columns=2)


def excesses(fpga):
    front_end = description.describe(SMALL)
    return power.without_bitstream(front_end, fpga).excesses(SMALL)


def test_the_orders_are_all_six_each_way():
    singly = [
        tuple((names[0], is_on) for names, is_on in events) for events in power.every_order()[:-1]
    ]
    assert len({half for events in singly for half in (events[:3], events[3:])}) == 12


@pytest.mark.parametrize("fpga", power.FPGA_PULL_A)
def test_no_terminal_leaves_its_limits_in_any_power_sequence(fpga):
    assert excesses(fpga) == []


@pytest.mark.parametrize(("fpga", "harm"), [("ECP5", "a gate at -6"), ("iCE40", "the light's pin")])
def test_the_same_fails_with_10_kohm(monkeypatch, fpga, harm):
    for name in ("enable_n", "light"):
        monkeypatch.setitem(RESISTORS, name, RESISTORS[name]._replace(ohm=10e3))
    assert excesses(fpga)[0].startswith(harm)


def test_only_the_interlock_protects_a_reading_from_a_lost_gate_supply():
    front_end = description.describe(SMALL)
    assert power.while_reading(front_end).excesses(SMALL, checks.SWITCHING_V) == []
    front_end.netlist.between("bypass", parts.resistor(1), "ENABLE_N", "OE_N")
    assert power.while_reading(front_end).channel_v > 1


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"gates_per_cell": 2, "gate_gain": 1, "read_v": 0.5, "feedback_ohm": 2e6, "settle_s": 2e-4}
        | {"min_gate_v": -1.5, "max_gate_v": 1.5, "potentiate_v": 1, "depress_v": -1},
    ],
)
def test_readings_settle_in_time_and_agree_with_the_golden_model(keys):
    section = ArraySection(rows=2, columns=2, **keys)
    found = response(description.describe(section))
    assert 0.5 * section.settle_s < found.settle_s < section.settle_s
    assert max(found.cell_error, found.column_error, found.gate_error_v) < 0.01


@pytest.mark.parametrize("sign", [-1, 1])
def test_calibration_removes_the_errors_of_1_percent_resistors(sign):
    found = response(description.describe(SMALL), Corner(sign, resistor_tolerance=0.01))
    assert found.cell_error > 0.16 and found.calibrated_error < 0.01


def test_the_command_fails_on_a_circuit_that_breaks_a_limit(tmp_path):
    keys = {"rows": 1, "columns": 1, "min_gate_v": -0.1, "potentiate_v": -0.1}
    keys = {f"array.{key}": value for key, value in keys.items()}
    outcome = run("array", "circuit", "--simulate", "-o", tmp_path, *overrides(keys))
    assert outcome.status == 1 and "a power sequence puts a gate at -" in outcome.err
    assert "pass" not in outcome.out.partition("Supplies in any order")[2]


def test_a_deck_that_ngspice_refuses_is_no_result():
    with pytest.raises(RunError, match="ngspice did not finish"):
        transient(["Xmissing a 0 unknown"], 1e-3, 1e-4, ["a"])
