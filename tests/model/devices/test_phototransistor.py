import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import welch

from trispike.model.devices.device import load_device
from trispike.model.devices.phototransistor import AT_REST, advance
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.support.errors import InputError

PAPER_LIGHT = 87.83


def array(name="li-inse", shape=(), **switches):
    off = {"device_variation": False, "cycle_variation": False, "read_noise": False}
    return PhototransistorArray(load_device(name), shape, **off | switches)


def test_the_integrator_agrees_with_scipy_on_the_documented_equations():
    device = load_device("li-inse").phototransistor
    carriers, traps, deep = device.carriers, device.traps, device.deep_traps

    def slopes(_, state, gate_v, light):
        n, a, d, r = state
        field = np.expm1(abs(gate_v) / 7) / np.expm1(40 / 7)
        plus, minus = field * (gate_v > 0), field * (gate_v < 0)
        photo = traps.photo_rate_hz_per_v * n / (1 + (n / carriers.screening_v) ** 2)
        freed = traps.release_cm2_per_mj * light * a
        steady = carriers.responsivity_v_cm2_per_mw * light
        return [
            (steady * (1 + traps.cooperation_per_v * traps.capacity_v * d) - n)
            / carriers.lifetime_s
            + traps.capacity_v * (freed - plus * photo * (1 - a)),
            plus * (traps.dark_rate_hz + photo) * (1 - a) - freed - a / traps.acceptor_lifetime_s,
            minus * (traps.dark_rate_hz + photo) * (1 - d) - d / traps.donor_lifetime_s,
            (deep.photo_rate_hz_per_v2 * n**2 + deep.write_rate_hz * minus) * (1 - r)
            - (deep.erase_rate_hz * plus + 1 / deep.retention_s) * r,
        ]

    waveform = [(0.01, -40, 0), (0.03, 0, 0), (0.01, 0, 88), (0.02, 40, 30), (2, -30, 2), (5, 0, 0)]
    ours, theirs = AT_REST, np.zeros(4)
    for duration_s, *stimulus in [*waveform, (0.01, 0, 988), (3, 35, 0), (200, 0, 0)]:
        ours = advance(device, ours, duration_s, *stimulus)
        solved = solve_ivp(
            slopes, (0, duration_s), theirs, "LSODA", args=stimulus, rtol=1e-8, atol=1e-11
        )
        theirs = solved.y[:, -1]
        assert np.array(ours) == pytest.approx(theirs, rel=0.005, abs=1e-6)


def test_photoconductance_rises_then_keeps_a_volatile_and_a_retained_part():
    cell = array()
    dark = cell.conductance_s()
    rise = cell.record_s(0.05, light_mw_cm2=[PAPER_LIGHT] * 100) - dark
    fall = cell.record_s(0.05, light_mw_cm2=[0] * 40) - dark
    assert np.all(np.diff(rise[:40]) > 0) and np.all(np.diff(fall) < 0)
    assert 0.5 * rise[-1] < fall[-1] < 0.9 * rise[-1]
    cell.apply(100.0)
    assert cell.conductance_s() - dark == pytest.approx(fall[-1] / np.e, rel=0.01)


def retained_share(light=2.63, width_s=0.5, count=1):
    cell = array()
    dark = cell.conductance_s()
    for _ in range(count):
        cell.apply(0.1)
        cell.apply(width_s, light_mw_cm2=light)
    peak = cell.conductance_s() - dark
    cell.apply(2.0)
    return (cell.conductance_s() - dark) / peak


@pytest.mark.parametrize(
    ("key", "values"),
    [("light", [0.26, 1.0, 2.63]), ("width_s", [0.1, 1.0, 5.0]), ("count", [1, 5, 20])],
)
def test_memory_moves_from_short_term_to_long_term(key, values):
    weak, middle, strong = (retained_share(**{key: value}) for value in values)
    assert weak < middle < strong
    assert strong > 5 * weak


def test_the_hbn_control_follows_the_light_and_keeps_nothing():
    cell = array("li-inse-hbn")
    dark = cell.conductance_s()
    early, late = cell.record_s(1e-4, light_mw_cm2=[PAPER_LIGHT] * 2)
    assert early == pytest.approx(late, rel=1e-6, abs=0) and late > 1.2 * dark
    cell.apply(5.0, light_mw_cm2=PAPER_LIGHT)
    cell.apply(1e-4)
    assert cell.conductance_s() == pytest.approx(dark, rel=1e-6, abs=0)


def crossings_v(name, light=0.0):
    """Where a sweep from -40 V to 40 V and back passes a fixed conductance."""
    gate_v = np.linspace(-40, 40, 81)
    readings = array(name).record_s(0.2, np.concatenate([gate_v, gate_v[::-1]]), light)
    return np.interp(2e-8, readings[:81], gate_v), np.interp(2e-8, readings[:80:-1], gate_v)


def test_the_transfer_loop_is_clockwise_and_light_shifts_it_to_negative_voltage():
    up_v, down_v = crossings_v("li-inse")
    assert down_v > up_v + 1
    dim, bright = crossings_v("li-inse", 10.0), crossings_v("li-inse", PAPER_LIGHT)
    assert bright[0] < dim[0] < up_v and bright[1] < dim[1] < down_v
    assert np.subtract(*crossings_v("li-inse-hbn")) == pytest.approx(0, abs=1e-6)


def test_a_positive_gate_erases_what_light_and_a_negative_gate_wrote():
    cells = array(shape=(2,))
    dark = cells.conductance_s()
    cells.apply(2.0, gate_v=[0, -40], light_mw_cm2=[PAPER_LIGHT, 0])
    cells.apply(2.0)
    written = cells.conductance_s() - dark
    cells.apply(5.0, gate_v=40)
    cells.apply(2.0)
    assert np.all(written > 0.4 * dark)
    assert np.all(abs(cells.conductance_s() - dark) < 0.01 * written)


def test_cells_of_an_array_are_independent():
    rng = np.random.default_rng(0)
    gate_v = rng.choice([-5.0, 0, 2.5, 5], (8, 2, 3))
    light = rng.choice([0, PAPER_LIGHT], (8, 2, 3))
    together = array("li-mos2", (2, 3)).record_s(0.01, gate_v, light)
    alone = array("li-mos2").record_s(0.01, gate_v[:, 1, 2], light[:, 1, 2])
    assert together[:, 1, 2] == pytest.approx(alone, rel=1e-12, abs=0)


@pytest.mark.parametrize(("name", "amplitude"), [("li-inse", 1e-6), ("li-inse-hbn", 1e-7)])
def test_read_noise_is_one_over_f(name, amplitude):
    cells = array(name, (64,), read_noise=True)
    relative = cells.record_s(1e-3, np.zeros(2048)) / cells.conductance_s()
    f_hz, density = welch(relative, 1e3, nperseg=1024, axis=0)
    band = (f_hz > 2) & (f_hz < 40)
    slope, _ = np.polyfit(np.log(f_hz[band]), np.log(density[band].mean(axis=1)), 1)
    assert slope == pytest.approx(-1, abs=0.15)
    assert np.mean(density[band] * f_hz[band, None]) == pytest.approx(amplitude, rel=0.2)


def light_response(**switches):
    cells = array(shape=(4000,), **switches)
    dark = cells.conductance_s()
    cells.apply(0.01, light_mw_cm2=PAPER_LIGHT)
    return cells.conductance_s() - dark


@pytest.mark.parametrize(
    ("switch", "spread"), [("device_variation", 0.095), ("cycle_variation", 0.02)]
)
def test_variation_is_switchable_and_seeded(switch, spread):
    response = light_response(**{switch: True})
    assert response.std() / response.mean() == pytest.approx(spread, rel=0.06)
    assert np.array_equal(response, light_response(**{switch: True}))
    assert not np.array_equal(response, light_response(**{switch: True}, seed=1))
    assert np.ptp(light_response()) == 0


def test_a_pulse_is_one_cycle_however_it_is_split():
    whole, split = array(cycle_variation=True), array(cycle_variation=True)
    whole.apply(0.01, light_mw_cm2=PAPER_LIGHT)
    split.record_s(0.002, light_mw_cm2=[PAPER_LIGHT] * 5)
    assert split.state.carriers_v == pytest.approx(whole.state.carriers_v, rel=1e-6)


def test_the_mos2_array_has_the_published_spreads():
    cells = array("li-mos2", (4000,), device_variation=True)
    off, low, on = cells.record_s(0.0, [-5.0, 2.0, 5.0])
    threshold_v = 2 - 3 * low / (on - low)
    assert threshold_v.std() / -threshold_v.mean() == pytest.approx(0.0489, rel=0.06)
    assert (on / off).std() / (on / off).mean() == pytest.approx(0.0976, rel=0.06)


def test_energies():
    cell = array()
    cell.read_s()
    cell.apply(0.01, gate_v=-40)
    cell.apply(0.01, light_mw_cm2=100)
    assert cell.read_energy_j * 1e15 == pytest.approx(8, rel=0.01)
    assert cell.gate_energy_j * 1e12 == pytest.approx(18.4)  # 11.5 fF at 40 V
    assert cell.light_energy_j * 1e9 == pytest.approx(1)  # 0.1 uW for 10 ms


@pytest.mark.parametrize("stimulus", [(-1.0, 0, 0), (1.0, np.nan, 0), (1.0, 0, -1), (np.inf, 1, 0)])
def test_an_impossible_stimulus_is_refused(stimulus):
    with pytest.raises(InputError, match="finite"):
        array().apply(*stimulus)
