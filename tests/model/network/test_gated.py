"""The error-gated rule and the encoders of signals, against floating point and paper."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from networks import random_gated_network
from scipy.special import softmax

from trispike.model.design.file import load_design
from trispike.model.network import errors
from trispike.model.network.golden import GoldenModel
from trispike.model.network.samples import UNLABELLED, Events, Learn, Readings, Sample
from trispike.model.network.signals import SignalEncoder
from trispike.model.network.state import initial_state
from trispike.model.network.synapse import weights_of
from trispike.model.plan.quantise import quantise
from trispike.sim.stimuli import random_samples, random_state
from trispike.support.errors import InputError

STEP_S, STEPS, INPUTS, CLASSES = 0.005, 60, 6, 3
KEYS = {
    "encoder.kind": "spikes",
    "network.inputs": INPUTS,
    "network.neurons": 12,
    "network.classes": CLASSES,
    "connection.taps": 2,
    "connection.tap_s": 3 * STEP_S,
    "neuron.threshold": 0.5,
    "rule.near": 0.5,
    "readout.margin": 8,
    "readout.initial_spread": 0.3,
}
FINE = {"synapse.weight_bits": 14, "readout.weight_bits": 16, "rule.trace_bits": 14}


def model_of(keys):
    design = load_design("signal", KEYS | keys)
    plan = quantise(design)
    return design, GoldenModel(plan, initial_state(design, plan.structure))


def ranges_of(model):
    """Each layer's weights, in weight ranges."""
    return [
        weights_of(shape.synapse, learnt.weights) / 2**shape.synapse.weight_bits
        for shape, learnt in zip(model.plan.structure.layers, model.state.layers, strict=True)
    ]


def expected_changes(design, weights, raster, labels):
    """The rule in floating point, with each error as a factor, and weights that hold still.

    `labels` is one for the sample, or an array with one for each step.
    """
    rule, neuron, (*hidden, readout) = design.rule, design.neuron, weights
    late = np.pad(raster, [(3, 0), (0, 0)])[:STEPS]
    spikes, eligibilities = np.hstack((raster, late)).astype(float), []
    for place, own in enumerate(hidden):
        if place:
            spikes = np.hstack((spikes, np.pad(spikes, [(3, 0), (0, 0)])[:STEPS]))
        potential, o2, r1 = np.zeros(own.shape[1]), np.zeros(own.shape[1]), np.zeros(len(own))
        fired, eligible = [], []
        for arriving in spikes:
            potential = potential * np.exp(-STEP_S / neuron.leak_tau_s) + arriving @ own
            r1 = r1 * np.exp(-STEP_S / rule.tau_plus_s) + arriving
            o2 = o2 * np.exp(-STEP_S / rule.tau_y_s)
            is_near = potential > rule.near * neuron.threshold
            eligible.append(np.outer(r1, is_near * (rule.a2_plus + rule.a3_plus * o2)))
            fired.append(potential > neuron.threshold)
            potential, o2 = np.where(fired[-1], 0, potential), o2 + fired[-1]
        spikes = np.array(fired, float)
        eligibilities.append(np.array(eligible))

    features = spikes if np.ndim(labels) else spikes.sum(axis=0, keepdims=True)
    odds = softmax(features @ readout * np.log(256) / design.readout.margin, axis=1)
    error = np.eye(CLASSES)[np.atleast_1d(labels)] - odds
    error[np.atleast_1d(labels) == UNLABELLED] = 0
    changes, above = [design.readout.rate * features.T @ error], readout
    for own, eligible in zip(hidden[::-1], eligibilities[::-1], strict=True):
        error = np.clip(rule.feedback * error @ above.T, -1, 1)
        changes.insert(0, (eligible * error[:, None, :]).sum(axis=0))
        above = own.reshape(2, -1, own.shape[1]).sum(axis=0)
    return changes


@pytest.mark.parametrize("by_step", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"rule.kind": "triplet", "rule.a3_plus": 2e-5},
        {"layers.1.neurons": 9, "neuron.threshold": 0.2},
    ],
    ids=["pair", "triplet", "two layers"],
)
def test_the_mean_update_is_the_floating_point_rules(keys, by_step):
    # So slow that the weights all but hold still within the sample.
    slow = {"rule.a2_plus": 2e-5, "readout.rate": 2e-5, "readout.tolerance": 0}
    design, model = model_of(FINE | slow | keys)
    random, before, start = np.random.default_rng(1), ranges_of(model), model.read_state()
    raster = random.random((STEPS, INPUTS)) < 0.4
    sample = Sample(Events.from_raster(raster), learn=Learn.BOTH)
    labels = int(model.present(replace(sample, learn=Learn.NOTHING)).scores.argmin())
    sample = replace(sample, label=labels)
    if by_step:
        labels = np.repeat([0, UNLABELLED, 2], STEPS // 3)
        sample = replace(sample, asks=np.arange(STEPS), ask_labels=labels)

    totals = [np.zeros(each.weights.shape, int) for each in start.layers]
    for number in range(256):  # every bar in turn
        model.write_state(start)
        model.present(replace(sample, number=number))
        for total, after, old in zip(totals, model.state.layers, start.layers, strict=True):
            total += after.weights.astype(int) - old.weights
    wanted = expected_changes(design, before, raster, labels)
    for shape, total, expected in zip(model.plan.structure.layers, totals, wanted, strict=True):
        found = total / 256 / 2**shape.synapse.weight_bits
        assert np.linalg.norm(found - expected) < 0.12 * np.linalg.norm(expected)


def test_the_softmax_is_within_three_points_and_its_errors_cancel():
    registers = model_of({})[1].plan.layers[-1].registers
    random, found = np.random.default_rng(0), np.empty(5, np.int64)
    for _ in range(300):
        scores, label = random.integers(-registers.margin, registers.margin, 5), random.integers(5)
        errors.of_classes(registers, scores, label, found)
        wanted = np.eye(5)[label] - softmax(scores * np.log(256) / registers.margin)
        assert abs(found / 256 - wanted).max() < 0.03 and found.sum() == 0


def rising_or_falling(count, random):
    """Two inputs burst equally often. Only their order tells the class."""
    for number in range(count):
        raster, label = random.random((STEPS, INPUTS)) < 0.05, number % 2
        for start in random.choice(np.arange(0, STEPS - 9, 10), 3, replace=False):
            raster[start : start + 2, label] = raster[start + 3 : start + 5, 1 - label] = True
        yield Sample(Events.from_raster(raster), number, Learn.BOTH, label)


@pytest.mark.parametrize("device", ["", "seo-hybrid"])
def test_it_learns_an_order_that_a_frozen_layer_misses(device):
    keys = {
        "network.neurons": 8,
        "neuron.threshold": 0.2,
        "readout.margin": 3,
        "device.name": device,
        "rule.a2_plus": 0.004,
    }
    keys |= {"synapse.weight_bits": 8, "readout.weight_bits": 8, "readout.rate": 0.002}
    samples, accuracies = list(rising_or_falling(700, np.random.default_rng(0))), []
    for kind in ("pair", "none"):
        predicted = model_of(keys | {"rule.kind": kind})[1].present_all(samples).predicted
        accuracies.append(np.mean(predicted[-200:] == np.arange(200) % 2))
    assert accuracies[0] > 0.85 and accuracies[1] < 0.7


def test_an_answer_within_the_tolerance_changes_nothing_and_slowing_halves():
    (sample,) = rising_or_falling(1, np.random.default_rng(0))
    sizes = []
    for tolerance, slowing in ((0.999, 0), (0, 0), (0, 2)):
        _, model = model_of(FINE | {"readout.tolerance": tolerance})
        before = ranges_of(model)
        model.present(replace(sample, slowing=slowing))
        sizes.append([abs(a - b).sum() for a, b in zip(ranges_of(model), before, strict=True)])
    assert sizes[0] == [0, 0]
    np.testing.assert_allclose(np.divide(sizes[1], sizes[2]), 4, rtol=0.25)


@pytest.mark.parametrize("seed", range(5))
def test_watching_and_batches_change_no_result(seed):
    plan = quantise(random_gated_network(seed))
    state, samples = random_state(plan.structure, seed), random_samples(plan.structure, 30, seed)
    samples += [Sample(each.stimulus) for each in samples]
    samples.sort(key=lambda each: str(type(each.stimulus)))
    watched, batched = GoldenModel(plan, state), GoldenModel(plan, state)
    one_by_one = [watched.present(sample, lambda update: None) for sample in samples]
    for ours, theirs in zip(one_by_one, batched.present_all(samples), strict=True):
        assert np.array_equal(ours.spikes, theirs.spikes)
        assert np.array_equal(ours.scores, theirs.scores)
    assert np.array_equal(watched.state.readout, batched.state.readout)
    assert np.array_equal(watched.state.weights, batched.state.weights)
    assert not np.array_equal(watched.state.readout, state.readout)


def test_labelled_steps_do_not_depend_on_where_a_stream_is_cut():
    """But for the random numbers, which rates of whole levels leave no say."""
    keys = {"rule.kind": "none", "readout.leak_tau_s": 0.02, "readout.rate": 1 / 16}
    raster = np.random.default_rng(0).random((STEPS, INPUTS)) < 0.4
    labels, scores = np.arange(STEPS) // 7 % CLASSES, []
    for cuts in ([0, STEPS], [0, 11, 12, STEPS]):
        _, model = model_of(keys)
        chunks = [
            Sample(
                Events.from_raster(raster[start:end]),
                learn=Learn.BOTH,
                continues=start > 0,
                asks=np.arange(end - start),
                ask_labels=labels[start:end],
            )
            for start, end in pairwise(cuts)
        ]
        scores.append(np.vstack([each.answers.scores for each in model.present_all(chunks)]))
    assert np.array_equal(*scores) and scores[0].any()


def encoder_of(keys):
    return SignalEncoder(quantise(load_design("signal", keys)).layers[0])


def test_a_reading_spikes_on_the_input_of_its_level():
    edges = [[-5, 0, 0], [10, 20, 30]]
    values = np.random.default_rng(0).integers(-8, 35, (200, 2))
    encoder = encoder_of({"network.inputs": 8, "encoder.edges": edges})
    found = encoder.encode(Readings.of(values)).inputs[:, 1].reshape(-1, 2)
    assert np.array_equal(found[:, 0], np.digitize(values[:, 0], edges[0]))
    assert np.array_equal(found[:, 1], 4 + np.digitize(values[:, 1], edges[1]))


def test_delta_spikes_catch_up_with_a_jump_and_remember_until_a_reset():
    encoder = encoder_of({"network.inputs": 2, "encoder.kind": "delta", "encoder.delta": 10})
    ramp = Readings.of(np.array([[100, 110, 135, 135, 135, 135, 119]]).T)
    assert encoder.encode(ramp).inputs.tolist() == [[2, 0], [3, 0], [4, 0], [6, 1]]
    assert encoder.encode(Readings.of([[100]])).inputs.tolist() == [[0, 1]]
    encoder.reset()
    assert not len(encoder.encode(Readings.of([[-32768]])).inputs)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"neuron.inhibition": "winner"}, 'needs neuron.inhibition = "none"'),
        ({"readout.error": "margin"}, 'needs readout.error = "softmax"'),
        ({"layers.1.rule.kind": "none"}, "layers.1: no error can pass"),
        ({"layers.0.rule.gate": "none", "layers.1.neurons": 4}, "must be gated too"),
        ({"layers.0.rule.a2_minus": 0.1}, 'no effect, as rule.gate is "error"'),
        ({"rule.a2_plus": 1e-9}, "round to zero"),
        ({"network.inputs": 63}, "multiple of 8"),
        ({"encoder.edges": [3, 1]}, "must ascend"),
        ({"encoder.edges": [[1], [1, 2]]}, "lists of one length"),
        ({"encoder.kind": "delta", "encoder.delta": [1, 2, 3]}, "is for 3 channels"),
    ],
)
def test_a_design_that_cannot_work_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_design("signal", keys)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stimulus": Events.of(steps=257)}, "keeps 256 for its second pass"),
        ({"continues": True}, "needs labels for its steps"),
        ({"asks": np.array([1]), "ask_labels": np.array([0, 1])}, "as many whole labels"),
        ({"asks": np.array([1]), "ask_labels": np.array([3])}, "outside the 3 classes"),
        ({"slowing": 8}, "from 0 to 7"),
        ({"stimulus": Readings.of([[1]])}, 'need encoder.kind = "levels"'),
    ],
)
def test_a_sample_that_cannot_be_learnt_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        model_of({})[1].present(replace(Sample(Events.of(steps=4), learn=Learn.BOTH), **changes))
