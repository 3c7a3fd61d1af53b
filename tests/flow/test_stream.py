import csv
import tracemalloc

import numpy as np
import pytest
from command import error, result

import trispike
from trispike.model.network.file import History, Network
from trispike.model.network.samples import UNANSWERED, Events, Sample
from trispike.model.network.state import State, initial_state
from trispike.model.plan.quantise import quantise
from trispike.support.errors import InputError

INPUTS = 6
NEURON = {"inhibition": "none", "threshold": 1.5, "leak_tau_s": 0.02, "refractory_s": 0.01}
LAYERS = {
    "event-driven": [{"neurons": 5, "neuron": NEURON}],
    "clocked": [
        {"neurons": 4, "neuron": NEURON, "connection": {"taps": 3, "recurrent": True}},
        {"neurons": 3, "neuron": NEURON | {"bias": 0.1}},
    ],
}


def network_of(kind, keys=None):
    sizes = {"network.inputs": INPUTS, "network.classes": 3, "encoder.kind": "spikes"}
    design = trispike.load_design("tiny", sizes | {"layers": LAYERS[kind]} | (keys or {}))
    random = np.random.default_rng(1)
    *hidden, readout = initial_state(design, quantise(design).structure).layers
    weights = random.integers(256, size=readout.weights.shape).astype(np.uint16)
    state = State.of([*hidden, readout._replace(weights=weights)])
    history = History(
        class_names=("a", "b", "c"), is_subset=False, source_digest="", samples=1, presented=99
    )
    return Network(design, state, np.zeros(weights.shape, np.int64), history)


def raster_of(steps, seed=0):
    """It begins with a silence, and has others."""
    busy = np.arange(steps) % 500 >= 40
    return (np.random.default_rng(seed).random((steps, INPUTS)) < 0.2) & busy[:, None]


def streamed(network, every, feed, on="model"):
    with trispike.open_core(network.design, network.state, on) as core:
        parts = feed(trispike.Stream(core, network.design, every))
    return [np.concatenate(column).tolist() for column in zip(*parts, strict=True)]


def as_one_sample(network, raster, every):
    asks = np.arange(every - 1, len(raster), every)
    with trispike.open_core(network.design, network.state) as core:
        (response,) = core.present_all([Sample(Events.from_raster(raster), asks=asks)])
    return [column.tolist() for column in response.answers]


def cut(array, seed):
    return np.split(array, np.sort(np.random.default_rng(seed).integers(len(array), size=40)))


@pytest.mark.parametrize("every", [1, 7, 5000])
@pytest.mark.parametrize("kind", LAYERS)
def test_no_answer_depends_on_the_chunks(kind, every):
    network, raster = network_of(kind), raster_of(10_003)
    expected = as_one_sample(network, raster, every)
    assert len({tuple(scores) for scores in expected[2]}) > 1

    def in_rasters(stream):
        return [stream.feed(chunk) for chunk in [raster[:0], *cut(raster, every)]]

    def in_events(stream):  # cut even within a step
        parts = [stream.feed_events(chunk) for chunk in cut(np.argwhere(raster), every)]
        return [*parts, stream.feed_events([], until=len(raster))]

    for feed in (in_rasters, in_events, lambda stream: [stream.feed(raster)]):
        assert streamed(network, every, feed) == expected


def test_an_answer_comes_with_its_last_step_and_none_before_the_first_spike():
    network, raster = network_of("clocked"), raster_of(60)
    with trispike.open_core(network.design, network.state) as core:
        stream = trispike.Stream(core, network.design, every=20)
        answers = [stream.feed(step[None]) for step in raster]
    assert [n for n, each in enumerate(answers) if len(each.steps)] == [19, 39, 59]
    assert answers[39].predicted.tolist() == [UNANSWERED] != answers[59].predicted.tolist()


def test_the_host_adds_the_bias():
    network = network_of("event-driven", {"network.inputs": INPUTS + 1, "encoder.bias": True})
    raster = raster_of(300)
    expected = as_one_sample(network, np.pad(raster, [(0, 0), (0, 1)], constant_values=1), 10)
    assert streamed(network, 10, lambda stream: [*map(stream.feed, cut(raster, 0))]) == expected


def test_steps_count_on_past_what_a_sample_can_number():
    network, far = network_of("event-driven"), 3 << 24
    rows = np.argwhere(np.ones((4, INPUTS))) + np.array([far, 0])
    steps, predicted, _ = streamed(
        network, 1 << 23, lambda stream: [stream.feed_events(rows, until=far + (1 << 23))]
    )
    assert steps[-1] == far + (1 << 23) - 1
    assert predicted[:-1] == [UNANSWERED] * 6 and predicted[-1] != UNANSWERED


def test_a_million_steps_take_no_more_memory_than_a_few():
    network, chunk, peaks = network_of("clocked"), raster_of(10_000), []
    with trispike.open_core(network.design, network.state) as core:
        stream = trispike.Stream(core, network.design, every=3)
        stream.feed(chunk)
        tracemalloc.start()
        for _ in range(99):
            last_step = stream.feed(chunk).steps[-1]
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (stream.step, last_step) == (1_000_000, 999_998)
    assert peaks[-1] < 1.1 * peaks[3]


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        (lambda stream: stream.feed(np.ones((3, 5))), "takes 6 channels"),
        (lambda stream: stream.feed(np.full((3, INPUTS), 2)), "only 0 and 1"),
        (lambda stream: stream.feed(np.ones(INPUTS)), "must be a raster"),
        (lambda stream: stream.feed_events([(9, 0)]), "is at step 10"),
        (lambda stream: stream.feed_events([(10, 2)]), "input 2 spikes twice in step 10"),
        (lambda stream: stream.feed_events([(11, INPUTS)]), "outside 0 to 5"),
        (lambda stream: stream.feed_events([(11.5, 0)]), "whole numbers"),
        (lambda stream: stream.feed_events([(20, 0)], until=15), "at least 20"),
        (lambda stream: stream.feed_events([], until=10**12), "shorter chunks"),
    ],
)
def test_a_bad_chunk_is_refused_and_changes_nothing(feed, cause):
    network, raster = network_of("clocked"), raster_of(140)[40:]
    raster[10] = np.arange(INPUTS) == 2

    def with_a_bad_chunk(stream):
        first = stream.feed_events(np.argwhere(raster[:11]))
        with pytest.raises(InputError, match=cause):
            feed(stream)
        return [first, stream.feed_events(np.argwhere(raster[11:]) + np.array([11, 0]), until=100)]

    assert streamed(network, 4, with_a_bad_chunk) == as_one_sample(network, raster, 4)


def test_patches_cannot_stream():
    design = trispike.load_design("mnist-conv")
    with pytest.raises(InputError, match="cannot run as a stream"):
        trispike.Stream(None, design)


def test_the_command_writes_a_row_for_each_answer(tmp_path):
    network, raster = network_of("clocked"), raster_of(4990)
    network.save(tmp_path / "n.npz")
    np.save(tmp_path / "long.npy", raster.astype(np.uint8))
    command = "stream", tmp_path / "n.npz", tmp_path / "long.npy", "-o", tmp_path / "a.csv"
    assert result(*command, "--every", 100)["answers"] == 50
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    steps, predicted, scores = as_one_sample(network, np.pad(raster, [(0, 10), (0, 0)]), 100)
    assert [int(row["step"]) for row in rows] == steps and float(rows[0]["time_s"]) == 0.5
    assert [row["predicted"] for row in rows] == ["abc"[place] for place in predicted]
    assert [[int(row[f"score {name}"]) for name in "abc"] for row in rows] == scores

    np.save(tmp_path / "long.npy", np.concatenate((raster, np.full((1, INPUTS), 3))))
    assert "the value 3" in error(*command)


@pytest.mark.slow
def test_the_rtl_streams_as_the_model_does():
    network, raster = network_of("clocked"), raster_of(600)
    found = streamed(network, 7, lambda stream: [*map(stream.feed, cut(raster, 0))], on="rtl")
    assert found == as_one_sample(network, raster, 7)


@pytest.mark.slow
def test_a_million_steps_on_the_rtl_equal_the_model_in_constant_memory():
    network, peaks = network_of("clocked"), []
    design, state = network.design, network.state
    with (
        trispike.open_core(design, state) as model,
        trispike.open_core(design, state, "rtl") as rtl,
    ):
        streams = [trispike.Stream(core, design, every=25) for core in (model, rtl)]
        for seed in range(100):
            wanted, found = (stream.feed(raster_of(10_000, seed)) for stream in streams)
            assert np.array_equal(found.scores, wanted.scores) and wanted.scores.any()
            assert np.array_equal(found.predicted, wanted.predicted)
            if not seed:
                tracemalloc.start()
            peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert streams[1].step == 1_000_000 and peaks[-1] < 1.1 * peaks[5]
