"""Layers that run in time, against SciPy, Brian2 and values worked out on paper."""

from dataclasses import replace

import numpy as np
import pytest
from draws import small_design
from networks import random_network
from scipy.signal import correlate, lfilter

from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import LayerState, State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_state

STEP_S, LEVELS = 0.01, 256


def model_of(weights, entries, inputs=None, readout=None, **keys):
    """Each layer's weights are signed levels, of which 256 make a range. None of them learns."""
    fixed = {"rule": {"kind": "none"}, "synapse": {"weight_bits": 8, "signed": True}}
    layers = [
        entry
        | fixed
        | {"neurons": np.shape(own)[1], "neuron": {"inhibition": "none"} | entry["neuron"]}
        for own, entry in zip(weights, entries, strict=True)
    ]
    keys |= {"network__inputs": inputs or len(weights[0]), "encoder__kind": "spikes"}
    design = small_design(layers=layers, **keys)
    plan = quantise(design)
    readout = np.zeros((plan.structure.features, 3)) if readout is None else readout
    held = [LayerState((np.array(own) + 128).astype(np.uint16)) for own in (*weights, readout)]
    return GoldenModel(plan, State.of(held))


def spikes_of(model, raster):
    """[step, output]"""
    counts = np.zeros((len(raster), model.plan.structure.features), int)
    np.add.at(counts, tuple(model.present(Sample(Events.from_raster(raster))).spikes.T), 1)
    return counts


def firing_steps(weight, neuron, steps=12, active=None):
    raster = (np.arange(steps) < (active or steps))[:, None]
    counts = spikes_of(model_of([[[weight]]], [{"neuron": neuron}]), raster)[:, 0]
    return np.repeat(np.arange(steps), counts).tolist()


def test_subtraction_keeps_what_is_over_the_threshold():
    threshold = {"threshold": 100 / LEVELS}
    assert firing_steps(70, threshold) == [1, 3, 5, 7, 9, 11]
    assert firing_steps(70, threshold | {"reset": "subtract"}) == [1, 2, 4, 5, 7, 8, 10, 11]


def test_late_subtraction_comes_after_the_leak():
    # Half is lost a step. After 120 comes (120 - 90) / 2 + 80, or else 120 / 2 - 90 + 80.
    neuron = {"threshold": 90 / LEVELS, "leak_tau_s": STEP_S / np.log(2)}
    assert firing_steps(80, neuron | {"reset": "subtract"}, steps=4) == [1, 2]
    assert firing_steps(80, neuron | {"reset": "subtract-late"}, steps=4) == [1, 3]


def test_a_neuron_may_fire_once_for_each_threshold_that_it_holds():
    neuron = {"threshold": 20 / LEVELS, "reset": "subtract"}
    assert firing_steps(110, neuron | {"spikes_per_step": 7}, active=1) == [0] * 5
    assert firing_steps(110, neuron | {"spikes_per_step": 3}, active=1) == [0, 0, 0, 1, 1]


def test_fatigue_slows_a_neuron_until_it_fades():
    neuron = {"threshold": 50 / LEVELS, "fatigue_rise": 60 / LEVELS}
    assert firing_steps(60, neuron) == [0, 2, 5, 9]
    assert firing_steps(60, neuron | {"fatigue_tau_s": STEP_S / 3}) == list(range(12))


def test_a_bias_alone_makes_a_neuron_fire_but_gives_no_class():
    neuron = {"threshold": 1, "bias": 0.3}
    model = model_of([[[0]]], [{"neuron": neuron}], readout=[[5, 0, 0]])
    response = model.present(Sample(Events.of(steps=9)))
    assert response.spikes[:, 0].tolist() == [3, 7] and response.predicted is None


def test_each_tap_has_its_own_delay_and_weight():
    connection = {"taps": 3, "tap_s": 2 * STEP_S, "delay_s": STEP_S}
    entry = {"connection": connection, "neuron": {"threshold": 0.1}}
    model = model_of([100 * np.eye(3)], [entry], inputs=1)
    assert np.argwhere(spikes_of(model, np.eye(8, 1))).tolist() == [[1, 0], [3, 1], [5, 2]]


def test_a_recurrent_ring_passes_a_spike_on_one_step_later():
    weights = 100 * np.vstack(([1, 0, 0], np.roll(np.eye(3), 1, axis=1)))
    entry = {"connection": {"recurrent": True}, "neuron": {"threshold": 0.1}}
    counts = spikes_of(model_of([weights], [entry], inputs=1), np.eye(7, 1))
    assert np.argwhere(counts).tolist() == [[step, step % 3] for step in range(7)]


@pytest.mark.parametrize("pooling", ["sum", "average"])
def test_a_spiking_convolution_and_its_pooling_agree_with_scipy(pooling):
    random = np.random.default_rng(0)
    raster, kernels = random.random((9, 8, 7, 2)) < 0.3, random.integers(-60, 90, (3, 2, 2, 4))
    after = random.integers(-20, 60, (2 * 3 * 4, 5))
    conv = {"width": 7, "channels": 2, "kernel": [3, 2], "stride": [2, 1], "padding": [1, 0]}
    entries = [
        {"conv": conv | {"pool": 2, "pooling": pooling}, "neuron": {"threshold": 0.5}},
        {"neuron": {"threshold": 1}},
    ]
    model = model_of([kernels.reshape(12, 4), after], entries, inputs=112)

    first, second, wanted = np.zeros((4, 6, 4)), np.zeros(5), []
    for frame in np.pad(raster, [(0, 0), (1, 1), (0, 0), (0, 0)]).astype(int):
        for kernel in range(4):
            first[..., kernel] += correlate(frame, kernels[..., kernel], "valid")[::2, :, 0]
        fired = first > LEVELS / 2
        cells = fired.reshape(2, 2, 3, 2, 4).sum(axis=(1, 3)) / (4 if pooling == "average" else 1)
        second += cells.ravel() @ after
        wanted.append(second > LEVELS)
        first[fired], second[wanted[-1]] = 0, 0
    assert 2 < np.sum(wanted) < 43
    assert np.array_equal(spikes_of(model, raster.reshape(9, -1)), wanted)


@pytest.mark.filterwarnings("ignore")
def test_current_based_neurons_with_their_own_constants_agree_with_brian2():
    import brian2 as b

    b.prefs.codegen.target = "numpy"
    random = np.random.default_rng(1)
    raster, weights = random.random((80, 6)) < 0.3, random.integers(-40, 60, (6, 5))
    own = {"leak_tau_s": (0.03, 0.2), "current_tau_s": (0.01, 0.05), "threshold": (0.5, 2)}
    own = {key: random.uniform(*span, 5) for key, span in (own | {"bias": (0, 0.05)}).items()}

    names = "v : 1\nc : 1\n" + "\n".join(f"{key} : 1" for key in own)
    group = b.NeuronGroup(5, names, threshold="v > threshold", reset="v = 0", dt=b.ms)
    for key, values in own.items():
        setattr(group, key, values)
    group.run_regularly(
        f"c = c * exp(-{STEP_S} / current_tau_s) + drive(t, i) + bias\n"
        f"v = v * exp(-{STEP_S} / leak_tau_s) + c"
    )
    monitor, drive = b.SpikeMonitor(group), b.TimedArray(raster @ weights / LEVELS, dt=b.ms)
    b.Network(group, monitor).run(80 * b.ms, namespace={"drive": drive})
    wanted = np.column_stack((np.rint(monitor.t / b.ms), monitor.i))

    neuron = {key: values.tolist() for key, values in own.items()}
    found = np.argwhere(spikes_of(model_of([weights], [{"neuron": neuron}]), raster))
    assert len(wanted) > 30 and np.array_equal(found, wanted)


def test_a_leaky_read_out_is_two_first_order_filters():
    random = np.random.default_rng(0)
    raster, weights = random.random((50, 4)) < 0.4, random.integers(-99, 99, (4, 3))
    keys = {"readout__leak_tau_s": 0.08, "readout__current_tau_s": 0.03}
    model = model_of([100 * np.eye(4)], [{"neuron": {"threshold": 0.1}}], readout=weights, **keys)
    answers = model.present(Sample(Events.from_raster(raster), asks=np.arange(50))).answers
    wanted = raster @ weights
    for tau_s in keys.values():
        wanted = lfilter([1], [1, -np.exp(-STEP_S / tau_s)], wanted, axis=0)
    assert answers.scores / 256 == pytest.approx(wanted, abs=0.3)


def test_a_potential_that_reaches_the_end_of_its_range_is_reported():
    model = model_of([[[1]]], [{"neuron": {"threshold": 0, "bias": 500, "reset": "subtract"}}])
    brief, long = (model.present(Sample(Events.of([(0, 0)], steps=n))) for n in (3, 30))
    assert (brief.saturated, long.saturated, len(long.spikes)) == (False, True, 30)


@pytest.mark.parametrize("seed", range(8))
def test_a_sample_cut_in_two_gives_the_same_spikes(seed):
    plan = quantise(random_network(seed))
    state, random = random_state(plan.structure, seed), np.random.default_rng(seed)
    raster = random.random((30, plan.structure.inputs)) < 0.3
    raster[9:14] = 0
    whole, head, tail = (
        Sample(Events.from_raster(part)) for part in (raster, raster[:11], raster[11:])
    )
    samples = [whole, head, replace(tail, continues=True)]
    whole, head, tail = GoldenModel(plan, state).present_all(samples)
    assert np.array_equal(whole.spikes, np.vstack((head.spikes, tail.spikes + np.array((11, 0)))))
    assert np.array_equal(whole.scores, head.scores + tail.scores)


def test_stdp_changes_only_the_chosen_layer():
    entry = {"neurons": 5, "neuron": {"threshold": 0.4, "inhibition": "none"}}
    design = small_design(layers=[entry] * 2)
    plan = quantise(design)
    state = initial_state(design, plan.structure)
    for layer, wanted in ((0, [True, False]), (1, [False, True]), (None, [True, True])):
        model = GoldenModel(plan, state)
        model.present(Sample(np.full(23, 200, np.uint8), learn=Learn.STDP, layer=layer))
        pairs = zip(state.layers[:2], model.state.layers, strict=False)
        assert [(old.weights != new.weights).any() for old, new in pairs] == wanted
