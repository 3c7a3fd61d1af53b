"""Pulse responses against Seo et al. 2020."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trispike.model.devices.device import Device, load_device
from trispike.model.devices.energy import pulse_cost, reading_cost
from trispike.model.devices.merit import figures_of_merit
from trispike.model.devices.pulses import Equation, PulseResponse, pulse_response
from trispike.model.devices.synapse_array import SynapseArray

SEO = ("seo-wse2", "seo-mos2", "seo-hybrid")


def hybrid(variation=None, **pulses):
    content = load_device("seo-hybrid").model_dump()
    content["pulses"].update(pulses)
    content["variation"] = variation or {}
    return Device.model_validate(content)


def merit(device):
    return figures_of_merit(pulse_response(device))


@pytest.mark.parametrize("beta", [-2.0, 0.0, 2.3])
def test_the_closed_form_is_the_papers_update_in_small_steps(beta):
    pulses = 20_000
    alpha = (np.expm1(beta) / beta if beta else 1) / pulses
    up, down = 0.0, 1.0
    for _ in range(pulses // 4):
        up += alpha * np.exp(-beta * up)
        down -= alpha * np.exp(-beta * (1 - down))
    response = PulseResponse(Equation(beta), Equation(beta), pulses, pulses)
    assert response.after([0, 1], [5000, -5000]) == pytest.approx([up, down], abs=1e-4)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.floats(-60, 60), st.floats(-300, 300))
def test_any_response_is_monotonic_and_bounded(beta, pulses):
    levels = np.linspace(0, 1, 257)
    after = PulseResponse(Equation(beta), Equation(-beta), 128, 100).after(levels, pulses)
    assert np.all((after >= 0) & (after <= 1))
    assert np.all(np.diff(after) >= -1e-12)
    assert np.all(np.sign(pulses) * (after - levels) >= 0)


def test_the_presets_rank_as_in_figure_1():
    merits = [merit(load_device(name)) for name in SEO]
    assert [m.dynamic_range * 1e9 for m in merits] == pytest.approx([237, 210, 191])
    assert [m.symmetricity for m in merits] == pytest.approx([2.13, 3.82, 13.26], rel=0.3)
    assert merits[0].effective_states < merits[1].effective_states < merits[2].effective_states
    assert merits[0].drift < -0.2 and merits[1].drift > 0.05 and abs(merits[2].drift) < 0.0116


@pytest.mark.parametrize(
    ("key", "low", "high", "ranges_ns", "symmetricities"),
    [
        ("number", 32, 128, (96.12, 178), (7.95, 7.61)),
        ("number", 64, 128, (124.6, 178), (8.05, 7.61)),  # not used to set the exponents
        ("amplitude_v", 1, 5, (95, 326), (5.11, 3.39)),
        ("width_s", 0.01, 0.05, (91, 270), (11.65, 6.11)),
        ("rate_hz", 2, 8, (71, 95), (8.79, 5.11)),
    ],
)
def test_pulse_conditions_act_as_in_figure_3(key, low, high, ranges_ns, symmetricities):
    weak, strong = (merit(hybrid(condition={key: value})) for value in (low, high))
    assert weak.dynamic_range / strong.dynamic_range == pytest.approx(
        np.divide(*ranges_ns), rel=0.06
    )
    assert weak.symmetricity / strong.symmetricity == pytest.approx(
        np.divide(*symmetricities), rel=0.06
    )


def test_a_device_may_be_only_tables():
    tables = {"potentiation": [10, 16, 19, 20], "depression": [20, 15, 10]}
    device = Device(format_version=1, name="tables", pulses=tables)
    response = pulse_response(device)
    assert (response.pulses_up, response.pulses_down, response.g_max) == (3, 2, 20)
    assert response.after([0, 0.6, 0.3, 1, 0.2], [1, 1, 1, -1, -1]) == pytest.approx(
        [0.6, 0.9, 0.75, 0.5, 0]
    )
    assert merit(device).nonlinearity_p > 1 and merit(device).nonlinearity_d == pytest.approx(0)


def test_a_phototransistor_has_no_pulse_response():
    assert pulse_response(load_device("li-inse")) is None


def test_without_refresh_the_hybrid_runs_out():
    synapse = SynapseArray(hybrid(refresh=False))
    for direction in [1, -1] * 130 + [1] * 20:
        synapse.pulse(direction)
    assert synapse.channels == [1, 0] and synapse.refreshes == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_the_pulse_that_uses_up_a_channel_refreshes_both_and_keeps_the_conductance(sign):
    synapse, unrefreshed = SynapseArray(hybrid()), SynapseArray(hybrid(refresh=False))
    for direction in [-sign] * 16 + [sign] * 129:
        assert synapse.refreshes == 0
        synapse.pulse(direction)
        unrefreshed.pulse(direction)
        rising, falling = unrefreshed.channels
        if rising == 1 or falling == 0:
            break
    assert synapse.refreshes == 1
    assert synapse.channels[0] < 1 and synapse.channels[1] > 0
    assert synapse.level == pytest.approx(unrefreshed.level, abs=0.002)
    for _ in range(128):
        synapse.pulse(sign)
    assert synapse.level == (sign > 0) and synapse.refreshes == 1


def test_energies_are_the_published_ones():
    device = load_device("seo-hybrid")
    reading, pulse = reading_cost(device), pulse_cost(device)
    assert 0.12e-9 < reading.lowest_j < reading.lowest_j + reading.range_j < 0.71e-9
    assert [pulse.up_j * 1e12, pulse.down_j * 1e12] == pytest.approx([0.79, 0.93])


@pytest.mark.parametrize(
    ("key", "switch"),
    [("cycle", "cycle_variation"), ("response", "device_variation")],
)
def test_variation_is_switchable_and_seeded(key, switch):
    def steps(**options):
        synapses = SynapseArray(hybrid({key: 0.1}), (4000,), **options)
        before = synapses.conductance
        synapses.pulse(1)
        return synapses.conductance - before

    assert steps().std() / steps().mean() == pytest.approx(0.1, rel=0.06)
    assert np.array_equal(steps(), steps()) and not np.array_equal(steps(), steps(seed=1))
    assert np.ptp(steps(**{switch: False})) == 0
