import numpy as np
import pytest
from lab import cycles_us, noisy, ramp

from trispike.model.errors import InputError
from trispike.model.fitting.pulses import fit_pulses
from trispike.model.fitting.ramps import split_ramps


def fit(g, **choices):
    return fit_pulses(split_ramps(np.arange(len(g), dtype=float), g), **choices)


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
    found = fit(cycles_us(count=4)[50:-35])
    assert (found.figures["ramps_up"], found.figures["ramps_down"]) == (3, 3)
    assert found.values["beta_d"] == pytest.approx(3.5, rel=0.05)
    assert "left out 1 ramp" in found.notes[0]


def test_cycle_variation_is_told_from_read_noise():
    rng = np.random.default_rng(0)
    steps = np.diff(cycles_us(1, 1, noise=0))
    ramps = [
        piece
        for _ in range(40)
        for start, half in ((10, steps[:50]), (50, steps[50:]))
        for piece in split_ramps(
            np.arange(51.0), rng.normal(np.cumsum([start, *rng.normal(half, 0.2 * abs(half))]), 0.1)
        )
    ]
    assert fit_pulses(ramps).cycle_variation == pytest.approx(0.2, rel=0.15)
    assert fit(cycles_us(count=40)).cycle_variation is None


def test_a_curve_of_another_shape_is_poor_and_becomes_a_table():
    sigmoid = 1 / (1 + np.exp(-np.linspace(-8, 8, 65)))
    ramps = [
        r for g in (sigmoid, 1 - sigmoid) for r in split_ramps(np.arange(65.0), noisy(g, 0.003))
    ]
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
        (ramp(2, 50), "give the depression curve"),
    ],
)
def test_what_is_no_pulse_response_is_refused(g, cause):
    with pytest.raises(InputError, match=cause):
        fit(g)


def test_directions_in_different_units_are_refused():
    pulse = np.arange(51.0)
    ramps = split_ramps(pulse, 1 + ramp(2, 50)) + split_ramps(pulse, 1e3 * (2 - ramp(2, 50)))
    with pytest.raises(InputError, match="in one unit"):
        fit_pulses(ramps)
