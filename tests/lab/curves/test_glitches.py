import numpy as np
import pytest

from lab import cycles_us, drain_current_a, noisy
from trispike.lab.curves.glitches import find_glitches


def test_lone_readings_off_the_curve_are_found():
    g = cycles_us(count=2)
    g[[20, 75]] = 500, 0
    assert np.flatnonzero(find_glitches(g)).tolist() == [20, 75]


@pytest.mark.parametrize(
    "curve",
    [
        cycles_us(-21, 21, count=3),
        cycles_us(pulses=5, count=20),
        np.append(np.zeros(20), np.exp(-np.arange(50) / 1.5)),
        noisy(np.zeros(100_000), 1),
        np.round(noisy(np.linspace(0, 60, 3000), 0.2)),
    ],
    ids=["sharp turns", "short ramps", "a flash", "noise", "a coarse meter"],
)
def test_a_curves_own_features_are_no_glitches(curve):
    assert not find_glitches(curve).any()


@pytest.mark.parametrize("place", [0, 1, 20, 39, 40])
def test_on_a_smooth_curve_a_reading_a_tenth_off_is_found_anywhere(place):
    gate_v = np.linspace(-10, 10, 41)
    current = noisy(drain_current_a(gate_v, 0), 1e-9)
    current[place] += 1e-7
    assert np.flatnonzero(find_glitches(current, gate_v, (True, True))).tolist() == [place]


@pytest.mark.parametrize("decades", [2, 12])
def test_the_end_of_an_exponential_is_no_glitch(decades):
    assert not find_glitches(np.logspace(0, decades, 13), None, (True, True)).any()


def test_noise_that_grows_with_the_reading_is_seldom_taken_for_glitches():
    current = drain_current_a(np.linspace(-40, 40, 81), 0)
    curves = (current * noisy(np.ones(81), 0.04, seed) for seed in range(50))
    assert sum(find_glitches(curve, None, (True, True)).sum() for curve in curves) <= 3
