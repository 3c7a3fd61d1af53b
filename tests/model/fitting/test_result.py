import numpy as np
import pytest
from lab import cycles_us, noisy

from trispike.model.fitting.result import find_glitches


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
