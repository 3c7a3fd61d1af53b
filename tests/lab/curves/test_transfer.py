import numpy as np
import pytest

from lab import drain_current_a, noisy, sharp_sweep_a
from trispike.lab.curves.transfer import fit_transfer
from trispike.model.devices.device import load_device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.support.errors import InputError

UP_V = np.linspace(-40, 40, 161)
LOOP_V = np.append(UP_V, UP_V[::-1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("polarity", "sign", "scale"), [("n", 1, 1), ("p", -1, -1e6)])
def test_threshold_ratio_and_hysteresis_are_recovered(polarity, sign, scale, seed):
    current = drain_current_a(LOOP_V, np.repeat([-10, -4], 161)) * noisy(np.ones(322), 0.01, seed)
    values = fit_transfer(sign * LOOP_V, scale * current).values
    assert values["polarity"] == polarity
    found = [sign * values["threshold_v"], values["hysteresis_v"], values["on_off_ratio"]]
    assert found == pytest.approx([-7, 6, 4.7e5], rel=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_each_branch_has_its_threshold_and_the_swing_is_the_knees(sign):
    current = drain_current_a(LOOP_V, np.repeat([-10, -4], 161)) * noisy(np.ones(322), 0.01)
    values = fit_transfer(sign * LOOP_V, current).values
    first, second = (values[f"{way}_threshold_v"] for way in ("rising", "falling")[::sign])
    assert [sign * first, sign * second] == pytest.approx([-10, -4], abs=0.2)
    # Below the threshold the current is exp(V / 1 V).
    assert values["swing_v_per_decade"] == pytest.approx(np.log(10), rel=0.03)


def test_a_turn_on_within_one_step_has_no_swing():
    found = fit_transfer(UP_V, sharp_sweep_a(UP_V, -10))
    assert "swing_v_per_decade" not in found.values and "swing needs" in found.notes[-1]


def test_the_tangent_is_the_steepest_where_contacts_bend_the_curve():
    current = np.minimum(drain_current_a(UP_V, -10), 2e-6 + 2e-8 * UP_V)
    found = fit_transfer(UP_V, current)
    assert found.values["threshold_v"] == pytest.approx(-10, abs=0.3)
    assert "hysteresis_v" not in found.values and "each direction" in found.notes[0]


def test_the_simulated_control_device_gives_its_parameters():
    cell = PhototransistorArray(load_device("li-inse-hbn"), device_variation=False)
    values = fit_transfer(LOOP_V, cell.record_s(0.1, LOOP_V)).values
    assert [values["threshold_v"], values["on_off_ratio"]] == pytest.approx([-10, 1e5], rel=0.05)
    assert abs(values["hysteresis_v"]) < 0.2


@pytest.mark.parametrize(
    ("gate_v", "current", "cause"),
    [
        (UP_V, 1e-6 * UP_V, "I-V curve"),
        (UP_V, 1 + UP_V / 400, "does not switch"),
        (0 * UP_V, drain_current_a(UP_V, 0), "constant"),
        (UP_V[::40], drain_current_a(UP_V[::40], 0), "too short"),
        (np.tile(UP_V, 2), drain_current_a(UP_V, np.array([[0], [-20]])).ravel(), "not repeats"),
    ],
)
def test_what_is_no_gate_sweep_is_refused(gate_v, current, cause):
    with pytest.raises(InputError, match=cause):
        fit_transfer(gate_v, current)
