import numpy as np
import pytest

from lab import cycles_us, noisy, ramp
from trispike.lab.curves.pulses import are_partial, fit_pulses
from trispike.lab.curves.ramps import IDLE, split_ramps
from trispike.support.errors import InputError


def ramps_of(g):
    return split_ramps(np.arange(len(g), dtype=float), g)[0]


def fit(g, **choices):
    return fit_pulses(ramps_of(g), **choices)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e3])
@pytest.mark.parametrize("betas", [(1.9, 1.9), (2.3, 21), (8.6, 2), (-2, -4), (-8, 8)])
def test_known_curves_are_recovered_at_any_scale(betas, scale):
    found = fit(scale * cycles_us(*betas, pulses=128, noise=0.01))
    keys = ("beta_p", "beta_d", "g_min", "g_max", "pulses_up", "pulses_down")
    expected = [*betas, 10 * scale, 50 * scale, 128, 128]
    assert [found.values[key] for key in keys] == pytest.approx(expected, rel=0.1, abs=0)
    assert not found.poor and found.values["use"] == "equations"


def test_the_papers_update_stepped_pulse_by_pulse_gives_its_betas():
    level = [0.0]
    while level[-1] < 1:
        level.append(level[-1] + 0.025 * np.exp(-2 * level[-1]))
    while level[-1] > 0:
        level.append(level[-1] - 0.05 * np.exp(-3 * (1 - level[-1])))
    values = fit(np.array(level)).values
    assert [values["beta_p"], values["beta_d"]] == pytest.approx([2, 3], rel=0.05)


def test_the_stated_error_is_the_scatter_of_repeated_measurements():
    fits = [fit(cycles_us(noise=0.02, seed=seed)) for seed in range(30)]
    for key in ("beta_p", "beta_d"):
        stated = np.median([found.errors[key] for found in fits])
        assert np.std([found.values[key] for found in fits]) == pytest.approx(stated, rel=0.35)


def test_cycles_may_begin_with_depression_and_stop_part_of_the_way():
    ramps = ramps_of(cycles_us(count=4)[50:-35])
    assert [ramp.rises for ramp in ramps] == [False, True] * 3 + [False]
    assert are_partial(ramps).tolist() == [False] * 6 + [True]


@pytest.mark.parametrize("idle", [(60, 0, 0), (2, 0, 0), (0, 20, 0), (0, 0, 30), (300, 100, 300)])
@pytest.mark.parametrize("betas", [(3, 3), (1, -2)])
def test_idle_readings_are_in_no_ramp(betas, idle):
    before, between, after = idle
    up, down = ramp(betas[0], 40), 1 - ramp(betas[1], 40)[1:]
    g = noisy(np.concatenate([[0] * before, up, [1] * between, down, [0] * after]), 0.005)
    ramps, left_out = split_ramps(np.arange(len(g), dtype=float), g)
    values = fit_pulses(ramps).values
    assert [values["beta_p"], values["beta_d"]] == pytest.approx(betas, abs=0.15)
    assert [values["pulses_up"], values["pulses_down"]] == pytest.approx([40, 40], abs=2)
    assert len(left_out[IDLE]) == pytest.approx(sum(idle), abs=3)


@pytest.mark.parametrize("noise", [0.002, 0.02])
@pytest.mark.parametrize(
    "curve",
    [
        ramp(21, 60),
        ramp(-8, 60),
        -np.expm1(-np.linspace(0, 12, 61)),
        np.tanh(np.linspace(-4, 3, 61)),
    ],
    ids=["steep", "late", "saturating", "sigmoid"],
)
def test_a_slow_start_or_saturation_is_not_idle(curve, noise):
    (found,) = ramps_of(noisy(curve, noise))
    assert len(found.g) == 61


@pytest.mark.parametrize(
    ("sign", "beta", "pulses"), [(1, "beta_p", "pulses_up"), (-1, "beta_d", "pulses_down")]
)
def test_one_direction_gives_its_own_values_alone(sign, beta, pulses):
    values = fit(noisy(4 + sign * (2 * ramp(3, 30) - 1), 0.005)).values
    found = {key: value for key, value in values.items() if np.isscalar(value) and key != "use"}
    assert found == pytest.approx({"g_min": 3, "g_max": 5, beta: 3, pulses: 30}, rel=0.02)


def test_cycle_variation_is_told_from_read_noise():
    rng = np.random.default_rng(0)
    steps = np.diff(cycles_us(1, 1, noise=0))
    ramps = [
        piece
        for _ in range(40)
        for start, half in ((10, steps[:50]), (50, steps[50:]))
        for piece in ramps_of(
            rng.normal(np.cumsum([start, *rng.normal(half, 0.2 * abs(half))]), 0.1)
        )
    ]
    assert fit_pulses(ramps).cycle_variation == pytest.approx(0.2, rel=0.15)
    assert fit(cycles_us(count=40)).cycle_variation is None


def test_a_curve_of_another_shape_is_poor_and_becomes_a_table():
    sigmoid = 1 / (1 + np.exp(-np.linspace(-8, 8, 65)))
    ramps = [r for g in (sigmoid, 1 - sigmoid) for r in ramps_of(noisy(g, 0.003))]
    found = fit_pulses(ramps)
    assert found.poor and found.values["use"] == "table"
    assert found.values["potentiation"] == pytest.approx(sigmoid, abs=0.02)
    assert np.all(np.diff(found.values["depression"]) <= 0)
    assert fit_pulses(ramps, use="equations").values["use"] == "equations"


@pytest.mark.parametrize(
    ("g", "cause"),
    [
        (np.ones(100), "flat"),
        (noisy(np.ones(100), 0.01), "flat"),
        (np.array([1.0, 2, 1]), "too short"),
    ],
)
def test_what_is_no_pulse_response_is_refused(g, cause):
    with pytest.raises(InputError, match=cause):
        fit(g)


def test_directions_in_different_units_are_refused():
    ramps = ramps_of(1 + ramp(2, 50)) + ramps_of(1e3 * (2 - ramp(2, 50)))
    with pytest.raises(InputError, match="in one unit"):
        fit_pulses(ramps)
