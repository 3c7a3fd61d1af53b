import numpy as np
import pytest

from lab import noisy
from trispike.lab.curves.stdp import fit_branch
from trispike.support.errors import InputError

DT_S = np.linspace(0.01, 0.75, 30)
GRID_S = np.reshape(np.meshgrid(*[[0.01, 0.03, 0.06, 0.1, 0.2, 0.4]] * 2), (2, -1)).T


def pair(dw, dt_s=DT_S):
    return fit_branch("plus", dt_s[:, None], dw)


@pytest.mark.parametrize(("time_scale", "amplitude"), [(1, 0.6), (1e-5, -4e-9), (1e2, 80)])
def test_a_pair_window_is_recovered_at_any_scale(time_scale, amplitude):
    found = pair(amplitude * noisy(np.exp(-DT_S / 0.15), 0.02), time_scale * DT_S)
    assert found.values["tau_s"] / time_scale == pytest.approx([0.15], rel=0.1)
    assert found.values["amplitude"] / amplitude == pytest.approx(1, rel=0.1)
    assert not found.unidentified and not found.poor


def test_a_floor_does_not_lengthen_the_time_constant():
    found = pair(noisy(0.3 + 0.6 * np.exp(-DT_S / 0.15), 0.005))
    assert found.values["tau_s"] == pytest.approx([0.15], rel=0.1)
    assert found.figures["offset"] == pytest.approx(0.3, rel=0.1)
    assert "single-pulse control" in found.notes[0]


def test_intervals_short_of_the_time_constant_are_flagged():
    dt_s = np.linspace(0.01, 0.1, 10)
    found = pair(noisy(np.exp(-dt_s / 0.3), 0.02), dt_s)
    assert found.unidentified == ("tau_s[0]",) and found.values["use"] == "table"


@pytest.mark.parametrize("pair_amplitude", [0.0, 0.4])
def test_equation_1_is_recovered_with_or_without_a_pair_term(pair_amplitude):
    first, second = np.exp(-GRID_S / [0.12, 0.07]).T
    dw = noisy((pair_amplitude + 0.8 * first) * second, 0.005)
    values = fit_branch("post_pre_post", GRID_S, dw).values
    assert values["tau_s"] == pytest.approx([0.12, 0.07], rel=0.1)
    assert values["amplitude"] == pytest.approx(0.8, rel=0.1)
    assert values["pair_amplitude"] == pytest.approx(pair_amplitude, rel=0.1)


@pytest.mark.parametrize(
    ("first_s", "flagged"),
    [(np.full(30, 0.05), ("tau_s[0]",)), (DT_S, ("tau_s[0]", "tau_s[1]"))],
    ids=["held", "varied together"],
)
def test_an_interval_not_varied_on_its_own_is_flagged(first_s, flagged):
    dw = noisy(np.exp(-first_s / 0.4 - DT_S / 0.2), 0.003)
    assert fit_branch("post_pre_post", np.column_stack([first_s, DT_S]), dw).unidentified == flagged


def test_a_window_that_changes_sign_is_poor_and_keeps_its_table():
    dw = (1 - (DT_S / 0.2) ** 2) * np.exp(-((DT_S / 0.25) ** 2))
    found = pair(dw)
    assert found.poor and found.values["use"] == "table"
    assert found.values["dw"] == pytest.approx(dw)


@pytest.mark.parametrize(
    ("dt_s", "dw", "cause"),
    [
        (DT_S, np.ones(30), "flat"),
        (DT_S, noisy(np.zeros(30), 0.01), "flat"),
        (DT_S[:3], np.exp(-DT_S[:3]), "too short"),
        (np.tile(DT_S, 2), np.outer([1, -0.7], np.exp(-DT_S / 0.15)).ravel(), "both signs"),
    ],
)
def test_what_is_no_window_is_refused(dt_s, dw, cause):
    with pytest.raises(InputError, match=cause):
        pair(dw, dt_s)
