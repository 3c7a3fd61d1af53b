"""Devices as the hardware's tables."""

import numpy as np
import pytest
from draws import small_design

from trispike.model.design.file import load_design
from trispike.model.devices.device import load_device
from trispike.model.devices.pulses import pulse_response
from trispike.model.network.synapse import states_of, updated, weight_of
from trispike.model.plan.device_rule import device_rule
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError


def pulsed(device, start, directions, cells=200):
    """The mean level, 0 to 1, after each pulse."""
    design = small_design(device__name=device, synapse__weight_bits=8)
    layer, registers, tables = quantise(design).layers[0]
    shape, random = layer.synapse, np.random.default_rng(0)
    pulse = (1 << shape.amplitude_bits) // registers.bursts_per_range
    states, means = states_of(shape, np.full(cells, start)).tolist(), []
    for direction in directions:
        words = random.integers(1 << 32, size=cells).tolist()
        states = [
            updated(shape, registers, tables.deltas, state, direction * pulse, word)
            for state, word in zip(states, words, strict=True)
        ]
        means.append(np.mean([weight_of(shape, state) for state in states]) / 255)
    return np.array(means)


@pytest.mark.parametrize("device", ["seo-wse2", "seo-mos2"])
def test_levels_follow_the_devices_curves(device):
    response, pulses = pulse_response(load_device(device)), np.arange(1, 129)
    assert pulsed(device, 0, [1] * 128) == pytest.approx(response.after(0, pulses), abs=0.03)
    assert pulsed(device, 255, [-1] * 128) == pytest.approx(response.after(1, -pulses), abs=0.03)


def test_refresh_keeps_a_hybrid_synapse_alive():
    levels = pulsed("seo-hybrid", 128, ([1] * 10 + [-1] * 10) * 30, cells=30)
    assert np.ptp(levels[-20:]) > 0.02
    assert abs(np.diff(levels)).max() < 0.02


def test_the_table_rule_is_faithful_where_the_trace_rule_is_not():
    table, trace = (
        small_design(device__name="li-inse", device__rule=rule) for rule in ("table", "trace")
    )
    assert device_rule(table).error < 0.05 < 0.15 < device_rule(trace).error


def test_the_step_is_fitted_to_the_device_unless_it_is_set():
    assert 0.03 < load_design("mnist-650", {"device.name": "li-inse"}).network.step_s < 0.15
    assert small_design(device__name="li-inse").network.step_s == 0.01


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"device__name": "li-inse", "network__step_s": 1e-3}, "raise device.interval_steps"),
        ({"device__name": "li-inse", "network__step_s": 5}, "lower network.step_s"),
        ({"device__name": "li-inse", "rule__trace_bits": 4}, "raise rule.trace_bits"),
        ({"device__name": "seo-wse2", "synapse__weight_bits": 2}, "raise synapse.weight_bits"),
        (
            {"device__name": "seo-hybrid", "readout__weight_bits": 9},
            "readout.weight_bits is at most 8",
        ),
        ({"device__name": "li-inse-hbn"}, "cannot learn"),
        ({"device__name": "li-ins"}, "did you mean li-inse"),
    ],
)
def test_a_device_that_the_widths_cannot_hold_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        small_design(**keys)
