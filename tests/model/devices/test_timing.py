"""The windows against what Li et al. 2025 report, and measured windows against their numbers."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

from trispike.model.devices.device import Device, load_device
from trispike.model.devices.timing import device_timing

PAPER_INTERVALS_S = np.linspace(0.01, 0.1, 10)
TRIPLET_INTERVALS_S = np.linspace(0.03, 0.1, 8)


def inse(**stimuli):
    content = load_device("li-inse").model_dump()
    content["phototransistor"]["stimuli"].update(stimuli)
    return device_timing(Device.model_validate(content))


def measured(**branches):
    return device_timing(Device(format_version=1, name="measured", stdp=branches))


@pytest.mark.parametrize(("side", "published_tau_s"), [(1, 0.150), (-1, 0.060)])
def test_the_classical_window_has_the_published_time_constants(side, published_tau_s):
    dw = inse().pair(side * PAPER_INTERVALS_S)
    (amplitude, tau_s), _ = curve_fit(
        lambda t, a, tau: a * np.exp(-t / tau), PAPER_INTERVALS_S, dw, [side, 0.1]
    )
    assert np.sign(amplitude) == side
    assert tau_s == pytest.approx(published_tau_s, rel=0.1)


def test_the_window_follows_the_physics():
    content = load_device("li-inse").model_dump()
    content["phototransistor"]["traps"]["donor_lifetime_s"] = 0.4
    near, far = device_timing(Device.model_validate(content)).pair([0.1, 0.5])
    assert far / near == pytest.approx(np.exp(-1), rel=0.02)


def test_strong_light_gives_the_atypical_window():
    dw = inse(light_mw_cm2=987.82).pair(-PAPER_INTERVALS_S)
    assert np.all(dw < 0)
    assert np.argmin(abs(dw)) == 0
    assert np.all(np.diff(abs(dw[:-1])) > 0)
    assert dw[-1] < 2 * dw[0]


def test_a_negative_gate_in_both_orders_gives_the_symmetric_window():
    for side in (1, -1):
        dw = inse(trailing_gate_v=-40.0).pair(side * PAPER_INTERVALS_S)
        assert np.all(dw > 0)
        assert np.all(np.diff(dw) < 0)


@pytest.mark.parametrize("name", ["li-inse", "li-mos2"])
@pytest.mark.parametrize(("kind", "sign"), [("post_pre_post", 1), ("pre_post_pre", -1)])
def test_triplets_fade_with_both_intervals_and_the_later_dominates(name, kind, sign):
    triplet = getattr(device_timing(load_device(name)), kind)
    size = sign * triplet(TRIPLET_INTERVALS_S[:, None], TRIPLET_INTERVALS_S)
    assert np.all(size > 0)
    assert np.all(np.diff(size, axis=0) < 0)
    assert np.all(np.diff(size, axis=1) < 0)
    assert size[0, 0] - size[0, -1] > 2 * (size[0, 0] - size[-1, 0])


def test_a_triplet_with_a_distant_first_spike_is_a_pair():
    timing = inse()
    assert timing.pre_post_pre(5.0, PAPER_INTERVALS_S) == pytest.approx(
        timing.pair(-PAPER_INTERVALS_S), rel=0.01
    )


def test_the_windows_run_from_zero_to_nothing():
    timing = inse()
    assert timing.pair(0.0) > 0 and timing.post_pre_post(0.0, 0.0) > 0 > timing.pre_post_pre(0, 0)
    far = [*timing.pair([-3.0, 3.0]), timing.post_pre_post(0.02, 3), timing.pre_post_pre(0.02, 3)]
    assert np.max(np.abs(far)) < 1e-3 * timing.pair(0.01)


def test_the_hbn_control_has_no_window():
    dw = device_timing(load_device("li-inse-hbn")).pair(np.linspace(-0.1, 0.1, 41))
    assert np.max(np.abs(dw)) < 1e-9


def test_a_pulse_device_has_no_timing():
    assert device_timing(load_device("seo-hybrid")) is None


def test_fitted_windows_follow_their_equations():
    timing = measured(
        plus={"amplitude": 2, "tau_s": [0.1]},
        minus={"amplitude": -1, "tau_s": [0.05]},
        post_pre_post={"amplitude": 3, "tau_s": [0.2, 0.1], "pair_amplitude": 1},
    )
    assert timing.has_triplets
    assert timing.pair([-0.05, 0, 0.1]) == pytest.approx([-1 / np.e, 2, 2 / np.e])
    assert timing.post_pre_post(0.2, 0.1) == pytest.approx((1 + 3 / np.e) / np.e)
    assert timing.pre_post_pre([0.0, 1.0], 0.05) == pytest.approx([-1 / np.e] * 2)


def test_a_table_is_interpolated_and_then_fades():
    table = {"intervals_s": [[0.01, 0.03], [0.02, 0.04]], "dw": [8, 4, 6, 2], "use": "table"}
    timing = measured(post_pre_post={"amplitude": 0, "tau_s": [1, 0.05], **table})
    dw = timing.post_pre_post([0, 0.02, 0.5, 0.03], [0, 0.03, 0.02, 0.09])
    assert dw == pytest.approx([8, 5, 6, 2 / np.e])
    assert timing.pair([-0.01, 0.01]) == pytest.approx([0, 0])
