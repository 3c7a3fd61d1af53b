"""The golden model against values worked out on paper."""

import numpy as np
import pytest
from draws import small_design, structure_of

from trispike.model.network.encoder import encode
from trispike.model.network.golden import GoldenModel
from trispike.model.network.random import Purpose, mix, random_words, shuffled
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import updated
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_samples, random_state
from trispike.support.errors import InputError


def model_with(weights, **keys):
    """Weights are in sixteenths of the range."""
    weights = np.array(weights, np.uint16)
    sizes = {"network__inputs": len(weights), "network__neurons": weights.shape[1]}
    design = small_design(**sizes | keys)
    plan = quantise(design)
    return GoldenModel(plan, initial_state(design, plan.structure)._replace(weights=weights))


def spikes(model, steps, forced=(), learn=Learn.NOTHING):
    events = Events.of([(step, 0) for step in steps], forced)
    return model.present(Sample(events, learn=learn)).spikes.tolist()


def test_mixer_is_the_round_of_speck32():
    # The test vector of Beaulieu et al. 2013; the key schedule uses the same round.
    key, words, (x, y) = 0x0100, [0x0908, 0x1110, 0x1918], (0x6574, 0x694C)
    for number in range(22):
        x, y = mix(x, y, int(key))
        word, key = mix(words.pop(0), key, number)
        words.append(word)
    assert (x, y) == (0xA868, 0x42F2)


def test_random_bits_are_even_and_unrelated_between_counters():
    counters = np.arange(100)
    first, second = (
        random_words(1, Purpose.DEPRESS, n, counters, counters).ravel() for n in (0, 1)
    )
    for words in (first, first ^ second, first[1:] ^ first[:-1]):
        assert abs((words[:, None] >> np.arange(32) & 1).mean(axis=0) - 0.5).max() < 0.02
    assert sorted(shuffled(70_000, 1, 0)) == list(range(70_000))


@pytest.mark.parametrize("kind", ["poisson", "regular"])
def test_faint_and_bold_images_spike_equally_and_in_proportion(kind):
    registers = quantise(
        small_design(encoder__kind=kind, encoder__steps=4000, encoder__spikes_per_sample=3000)
    ).shared
    for image in ([10, 0, 20], [100, 0, 200]):
        sources = encode(
            np.array(image, np.uint8), registers._replace(max_scale=1 << 20), 0
        ).inputs[:, 1]
        assert np.bincount(sources) == pytest.approx(
            [1000, 0, 2000], abs=90 if kind == "poisson" else 1
        )


def test_a_neuron_fires_strictly_above_threshold_and_the_lowest_wins_a_tie():
    model = model_with([[4, 8, 8]], neuron__inference_threshold=1)
    assert spikes(model, range(6)) == [[2, 1], [5, 1]]


def test_without_inhibition_each_neuron_keeps_its_own_pace():
    model = model_with([[6, 9]], neuron__inference_threshold=1, neuron__inhibition="none")
    assert spikes(model, range(6)) == [[1, 1], [2, 0], [3, 1], [5, 0], [5, 1]]


def test_the_leak_acts_across_silent_steps():
    model = model_with([[10]], neuron__inference_threshold=1, neuron__leak_tau_s=0.1)
    # 10 * exp(-t / 0.1) + 10 passes 16 for t under 51 ms.
    assert [len(spikes(model, [0, gap])) for gap in (5, 6, 10**7)] == [1, 0, 0]


def test_a_neuron_is_deaf_for_its_refractory_period():
    model = model_with([[15]], neuron__inference_threshold=0.5, neuron__refractory_s=0.015)
    assert spikes(model, range(7)) == [[0, 0], [3, 0], [6, 0]]


def test_a_forced_spike_takes_the_winners_place():
    model = model_with([[15, 0]], neuron__inference_threshold=0.5)
    assert spikes(model, [0, 1], [(0, 1), (9, 1)]) == [[0, 1], [1, 0], [9, 1]]


def test_adaptation_lets_a_weaker_neuron_win_and_then_decays():
    still = {f"rule__a{n}_{side}": 0 for n in (2, 3) for side in ("plus", "minus")}
    keys = {
        "neuron__threshold": 0.2,
        "neuron__adaptation_rise": 0.25,
        "normalisation__enabled": False,
    }
    model = model_with([[15, 13]], **still, **keys)
    assert spikes(model, range(3), learn=Learn.STDP) == [[0, 0], [1, 1], [2, 0]]
    before = model.read_state().adaptation
    for _ in range(20):
        spikes(model, [], learn=Learn.STDP)
    assert model.state.adaptation / before == pytest.approx(np.exp(-1), abs=0.04)


@pytest.mark.parametrize(("enabled", "rms"), [(True, 0.34), (False, 15 / 16)])
def test_normalisation_holds_the_weights(enabled, rms):
    model = model_with(np.full((200, 1), 8), normalisation__enabled=enabled, rule__a2_plus=0.02)
    for number in range(400):
        events = Events.of([(0, n) for n in range(200)], [(0, 0)])
        model.present(Sample(events, number, Learn.STDP))
    assert np.sqrt(np.mean((model.state.weights / 16) ** 2)) == pytest.approx(rms, abs=0.02)


def test_rounding_is_unbiased_and_saturates():
    layer, registers, tables = quantise(small_design()).layers[0]

    def mean(state, nudge):
        return np.mean(
            [updated(layer.synapse, registers, tables.leak, state, nudge, r) for r in range(4096)]
        )

    assert [mean(7, 41), mean(7, -1024), mean(15, 9000), mean(0, -1)] == [
        7 + 41 / 4096,
        6.75,
        15,
        0,
    ]


def test_nothing_changes_with_learning_off():
    design = small_design()
    state = random_state(structure_of(design), 0)
    model = GoldenModel(quantise(design), state)
    responses = model.present_all(
        [Sample(s.stimulus) for s in random_samples(structure_of(design), 30, 0)]
    )
    assert any(len(response.spikes) for response in responses)
    assert all(np.array_equal(*pair) for pair in zip(model.state, state, strict=True))


@pytest.mark.parametrize("error", ["margin", "sigmoid-sign"])
def test_readout_learns_which_neuron_means_which_class(error):
    model = model_with(np.zeros((1, 3)), readout__error=error)
    samples = [
        Sample(Events.of(forced=[(0, n % 3)]), n, Learn.READOUT, (n + 1) % 3) for n in range(30)
    ]
    assert [response.predicted for response in model.present_all(samples)][-3:] == [1, 2, 0]


def test_convolution_agrees_with_scipy():
    from scipy.signal import correlate

    keys = {"network__inputs": 7 * 9 * 2, "conv__width": 9, "conv__channels": 2, "conv__kernel": 3}
    design = small_design(
        **keys, conv__stride=2, conv__pool=1, encoder__steps=4, neuron__inference_threshold=8
    )
    state, raster = (
        random_state(structure_of(design), 0),
        np.random.default_rng(0).random((4, 126)) < 0.2,
    )
    counts, kernels = raster.sum(axis=0).reshape(7, 9, 2), state.weights.T.reshape(7, 3, 3, 2)
    drives = np.array(
        [correlate(counts, kernel.astype(int), "valid")[::2, ::2].ravel() for kernel in kernels]
    )
    won = np.flatnonzero(drives.max(axis=0) > 8 * 16)
    response = GoldenModel(quantise(design), state).present(Sample(Events.of(np.argwhere(raster))))
    assert 0 < len(won) < 12
    assert response.spikes.tolist() == [[p, p * 7 + drives[:, p].argmax()] for p in won]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Sample(Events.of([(0, 1), (0, 1)])), "spikes twice"),
        (lambda: Sample(Events.of([(1 << 24, 0)])), "steps from 0"),
        (lambda: Sample(Events.of([(0.5, 0)])), "whole numbers"),
        (lambda: Sample(Events.of([(0, 1)])), "names input 1"),
        (lambda: Sample(np.zeros(2, np.uint8)), "1 pixels"),
        (lambda: Sample(np.zeros(1, np.uint8), label=3), "label 3"),
    ],
)
def test_bad_samples_are_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        model_with([[1]]).present(make())
