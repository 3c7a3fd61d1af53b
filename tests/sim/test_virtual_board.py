"""Whole systems against the model, through the driver."""

import numpy as np
import pytest
from draws import (
    FOLDED,
    assert_runs_as_the_model,
    random_conv_design,
    random_design,
    random_folded_design,
    small_design,
    structure_of,
)
from networks import random_gated_network, random_network

from trispike.boards.catalogue import board_of, smallest_target, target_of
from trispike.boards.lanes import folded_lanes
from trispike.flow.backends import open_core
from trispike.model.network.samples import Events, Learn, Sample
from trispike.model.network.state import initial_state
from trispike.model.plan.quantise import quantise
from trispike.sim.benches import learning
from trispike.sim.benches.rig import Rig, run_both
from trispike.sim.benches.suite import first_failure
from trispike.sim.stimuli import random_samples, random_state
from trispike.sim.virtual_board import virtual_board
from trispike.support.errors import InputError

# Packed lanes that leave a cluster part empty, and a list of spikes that is a ring.
WIDE = {"network__inputs": 300, "network__neurons": 21, "encoder__spikes_per_sample": 900}
WIDE |= {"neuron__threshold": 60, "neuron__inference_threshold": 50, "encoder__steps": 4}
WIDE |= {"hardware__lanes": 12, "hardware__units": 2, "hardware__learners": 2}


def seeds(quick, slow, long=()):
    return [
        *quick,
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in slow),
        *(pytest.param(seed, marks=pytest.mark.long) for seed in long),
    ]


def folded_target(design):
    """Whether or not it would fit."""
    board = board_of(design)
    engine = smallest_target(design, board)
    return engine._replace(compact=False, lanes=folded_lanes(design, engine.structure))


def check(design, seed):
    with virtual_board(target_of(design)) as board:
        rig = Rig(board, quantise(design), target_of(design), seed)
        responses = run_both(*rig.loaded(), rig.samples(60))
    assert sum(len(response.spikes) for response in responses) > 10
    assert {response.predicted is None for response in responses} == {True, False}


@pytest.mark.parametrize("seed", seeds([0], [1], [3]))
def test_random_dense_design(seed):
    check(random_design(seed), seed)


@pytest.mark.parametrize("seed", seeds([0], [1, 2]))
def test_random_convolutional_design(seed):
    check(random_conv_design(seed), seed)


@pytest.mark.parametrize("seed", seeds([0], [1, 2]))
def test_random_design_on_the_sequential_engine(seed):
    check(random_design(seed, hardware__board="icebreaker"), seed)


@pytest.mark.parametrize("seed", seeds([], [2, 3]))
def test_random_folded_design(seed):
    design = random_folded_design(seed)
    with virtual_board(folded_target(design)) as board:
        rig = Rig(board, quantise(design), folded_target(design), seed)
        responses = run_both(*rig.loaded(), rig.samples(60))
    assert sum(len(response.spikes) for response in responses) > 10


@pytest.mark.parametrize("board", seeds(["ulx3s-85f"], ["icebreaker"]))
def test_the_read_out_alone(board):
    keys = {"device__name": "seo-hybrid", "readout__error": "sigmoid-sign"}
    design = small_design(network__neurons=0, hardware__board=board, **keys)
    state = initial_state(design, structure_of(design))
    samples = random_samples(structure_of(design), 60, 0, streams=board != "icebreaker")
    with open_core(design, state, "rtl") as core:
        responses = assert_runs_as_the_model(core, design, state, samples)
    assert {response.predicted for response in responses} == {0, 1, 2, None}


@pytest.mark.parametrize("seed", seeds([1], [2], [3, 4]))
def test_random_network_that_learns_by_errors(seed):
    design = random_gated_network(seed)
    with virtual_board(target_of(design)) as board:
        rig = Rig(board, quantise(design), target_of(design), seed)
        rig.run_watched(rig.plan, rig.state(), rig.samples(40))
        learning.any_numbers(rig)
        core, model = rig.loaded()
        run_both(core, model, rig.samples(40, seed + 1))
    for before, after in zip(rig.state().layers[-2:], model.state.layers[-2:], strict=True):
        assert not np.array_equal(before.weights, after.weights)


@pytest.mark.parametrize("lanes", seeds([3], [1, 7]))
def test_lanes_change_no_result(lanes):
    check(small_design(hardware__lanes=lanes), 0)


@pytest.mark.parametrize(
    "design",
    [
        small_design(),
        random_conv_design(0),
        pytest.param(random_design(0, hardware__board="icebreaker"), marks=pytest.mark.slow),
        pytest.param(random_network(5), marks=pytest.mark.slow),
        pytest.param(random_network(6), marks=pytest.mark.slow),
        pytest.param(small_design(**WIDE), marks=pytest.mark.slow),
        pytest.param(small_design(**FOLDED), marks=pytest.mark.slow),
        pytest.param(random_gated_network(0), marks=pytest.mark.slow),
    ],
    ids=["dense", "patches", "sequential", "two layers", "three layers", "wide", "folded", "gated"],
)
def test_every_bench_passes(design):
    with virtual_board(target_of(design)) as board:
        assert first_failure(Rig(board, quantise(design), target_of(design), seed=0)) is None


def test_a_core_for_short_samples_refuses_what_it_cannot_run():
    design = small_design(**FOLDED)
    assert target_of(design).is_folded
    refusals = {
        "at most 3 steps, and a sample has 4": Sample(Events.of([(3, 0)])),
        "no streams": Sample(Events.of([(0, 0)]), continues=True),
        "no forced spikes": Sample(Events.of([(0, 0)], [(0, 1)])),
    }
    with virtual_board(target_of(design)) as board:
        rig = Rig(board, quantise(design), target_of(design), seed=0)
        core, model = rig.loaded()
        for cause, sample in refusals.items():
            with pytest.raises(InputError, match=cause):
                core.present_all([sample])
        run_both(core, model, rig.samples(10))
        with pytest.raises(InputError, match=r"encoder\.steps has 4"):
            rig.loaded(rig.plan.with_shared(steps=4))
    with pytest.raises(InputError, match=r"is over hardware\.most_steps = 3"):
        target_of(small_design(**FOLDED | {"encoder__steps": 4}))


@pytest.mark.slow
def test_like_images_overlap_and_take_fewer_cycles_together():
    design = small_design(**WIDE)
    images = np.random.default_rng(0).integers(256, size=(20, 300), dtype=np.uint8)
    samples = [Sample(image, number, quiet=True) for number, image in enumerate(images)]
    with open_core(design, on="rtl") as core:
        alone = sum(core.present_all([sample])[0].cycles for sample in samples)
        together = sum(response.cycles for response in core.present_all(samples))
    loading = len(samples) * 300 // 2
    assert together < alone - loading - len(samples) * 30


def test_work_follows_events():
    def events(steps, inputs):
        return Sample(Events.of([(step, n) for step in steps for n in range(inputs)]))

    silent, near, far, dense = (
        Sample(np.zeros(23, np.uint8)),
        events([0, 1, 2], 2),
        events([0, 5_000_000, 16_000_000], 2),
        events(range(30), 23),
    )
    with open_core(small_design(), on="rtl") as core:
        cycles = [r.cycles for r in core.present_all([silent, near, far, dense])]
        counters = core.read_counters()
    assert cycles[0] < 200
    assert abs(cycles[1] - cycles[2]) <= 2
    assert 30 * 23 * 3 < cycles[3] < 30 * 23 * 3 * 1.5
    assert (counters["input_events"], counters["weight_reads"]) == (702, 702 * 3)


def test_more_spikes_than_a_reply_holds_all_arrive():
    design = small_design()
    forced = [(step, neuron) for step in range(400) for neuron in range(7)]
    samples = [Sample(Events.of([(0, 1)], forced), learn=Learn.READOUT)] * 3
    with open_core(design, random_state(structure_of(design), 0), "rtl") as core:
        assert (
            len(
                assert_runs_as_the_model(
                    core, design, random_state(structure_of(design), 0), samples
                )[2].spikes
            )
            == 2800
        )
