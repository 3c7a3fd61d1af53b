import inspect

import pytest
from array_proof import guard_properties, meter_properties, prove

from trispike.hdl.array import guard
from trispike.hdl.array.front_end import FrontEndDriver
from trispike.model.array.circuit import Circuit
from trispike.model.array.section import ArraySection

CLOCK_HZ = 12e6
PRESET = Circuit(ArraySection())
SMALL = Circuit(
    ArraySection(
        rows=2, columns=3, gate_wiring="line", gates_per_cell=2, min_gate_v=-5.5, max_pulses=7
    )
)


def test_the_guard_keeps_every_limit_for_any_inputs(tmp_path):
    assert prove(*guard_properties(guard.Guard(PRESET, CLOCK_HZ), CLOCK_HZ), tmp_path)


@pytest.mark.slow
def test_so_does_that_of_another_array(tmp_path):
    assert prove(*guard_properties(guard.Guard(SMALL, CLOCK_HZ), CLOCK_HZ), tmp_path)


@pytest.mark.parametrize("max_current_a", [None, 1e-6])
def test_a_bus_fault_or_an_overrange_reading_makes_the_pins_safe(max_current_a, tmp_path):
    circuit = Circuit(ArraySection(max_current_a=max_current_a))
    assert prove(*meter_properties(FrontEndDriver(circuit, CLOCK_HZ)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sound", "broken"),
    [
        ("self.setting.code > highest", "self.setting.code > highest + 1"),
        ("self.connect & ready & faultless", "self.connect & faultless"),
        ("self.ticks == self.limit_ticks - 1", "self.ticks == self.limit_ticks"),
        ("(gate_width.spent | out_of_pulses)", "gate_width.spent"),
        ("self.shine & faultless", "self.shine"),
    ],
)
def test_the_proof_fails_for_a_weakened_guard(sound, broken, tmp_path):
    source, names = inspect.getsource(guard), {}
    assert sound in source
    exec(source.replace(sound, broken), names)
    assert not prove(*guard_properties(names["Guard"](SMALL, CLOCK_HZ), CLOCK_HZ), tmp_path)
