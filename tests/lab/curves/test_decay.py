import numpy as np
import pytest

from lab import noisy
from trispike.lab.curves.decay import fit_decay
from trispike.model.devices.device import load_device
from trispike.model.devices.phototransistor_array import PhototransistorArray
from trispike.support.errors import InputError

T_S = np.linspace(0, 20, 1000)


@pytest.mark.parametrize(("time_scale", "scale"), [(1, 1), (1e-6, 1e-12), (1e3, -1e-3)])
@pytest.mark.parametrize("terms", [{2.0: 1.0}, {0.3: 0.6, 4.0: 0.4}])
def test_one_or_two_time_constants_are_recovered_at_any_scale(terms, time_scale, scale):
    y = noisy(0.5 + sum(share * np.exp(-T_S / tau) for tau, share in terms.items()), 0.01)
    found = fit_decay(time_scale * T_S, scale * y)
    assert found.values["tau_s"] / time_scale == pytest.approx(list(terms), rel=0.1)
    assert found.values["share"] == pytest.approx(list(terms.values()), rel=0.1)
    assert found.values["baseline"] / scale == pytest.approx(0.5, rel=0.1)
    assert not found.poor and not found.unidentified


@pytest.mark.parametrize("sign", [1, -1])
def test_the_dark_and_the_rise_are_left_out(sign):
    lit = 1 - np.exp(-np.maximum(T_S - 2, 0) / 0.5)
    found = fit_decay(T_S, noisy(3 + sign * lit * np.exp(-np.maximum(T_S - 8, 0) / 1.5), 0.005))
    assert found.values["tau_s"] == pytest.approx([1.5], rel=0.05)
    assert found.figures["start_s"] == pytest.approx(8, abs=0.1)


def test_of_several_flashes_the_last_whole_decay_is_fitted():
    flashes = {1: 1.0, 7: 0.9, 13: 0.7, 19.9: 0.7}
    y = sum(size * (at < T_S) * np.exp(-abs(T_S - at) / 0.7) for at, size in flashes.items())
    found = fit_decay(T_S[:-4], noisy(y, 0.005)[:-4])
    assert found.values["tau_s"] == pytest.approx([0.7], rel=0.05)
    assert found.figures["start_s"] == pytest.approx(13, abs=0.1)


def test_the_simulated_phototransistor_gives_its_lifetime_and_retention():
    cell = PhototransistorArray(load_device("li-inse"), device_variation=False, read_noise=False)
    cell.apply(0.5, light_mw_cm2=87.83)
    t_s = np.geomspace(1e-3, 500, 150)
    readings = [cell.record_s(step_s)[0] for step_s in np.diff(t_s, prepend=0)]
    assert fit_decay(t_s, np.array(readings)).values["tau_s"] == pytest.approx(
        [0.056, 100], rel=0.1
    )


def test_a_trace_shorter_than_its_time_constant_is_flagged():
    assert fit_decay(T_S, noisy(np.exp(-T_S / 100), 0.002)).unidentified == ("tau_s[0]",)


def test_one_term_forced_on_two_is_poor():
    y = noisy(0.6 * np.exp(-T_S / 0.2) + 0.4 * np.exp(-T_S / 6), 0.002)
    found = fit_decay(T_S, y, terms=1)
    assert found.poor and found.values["use"] == "table"


@pytest.mark.parametrize(
    ("t_s", "y", "choices", "cause"),
    [
        (T_S, noisy(np.ones(1000), 0.01), {}, "flat"),
        (T_S[:5], np.exp(-T_S[:5]), {}, "too short"),
        (T_S, np.exp(-T_S), {"start_s": 25}, "too short"),
        (T_S % 10, np.exp(-T_S % 10), {}, "runs backwards"),
    ],
)
def test_what_is_no_decay_is_refused(t_s, y, choices, cause):
    with pytest.raises(InputError, match=cause):
        fit_decay(t_s, y, **choices)
