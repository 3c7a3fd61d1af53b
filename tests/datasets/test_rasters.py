import numpy as np
import pytest
from command import error, overrides, result, run
from PIL import Image

from trispike.datasets.event_camera import tonic_events
from trispike.datasets.inputs import stimuli
from trispike.datasets.splits import training_set
from trispike.flow.evaluate import evaluate
from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.model.network.samples import Events
from trispike.support.errors import InputError

KEYS = {"encoder.kind": "spikes", "network.inputs": 12, "network.classes": 3, "network.neurons": 0}
DESIGN = load_design("tiny", KEYS)
TONIC = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", bool)])


def rasters(count, seed=0, steps=20):
    """Each class has four busy channels."""
    labels = np.arange(count) % 3
    chances = np.where(np.arange(12) // 4 == labels[:, None, None], 0.5, 0.1)
    return np.random.default_rng(seed).random((count, steps, 12)) < chances, labels


def saved(path, x, y, x_test=None, y_test=None):
    x_test, y_test = (x, y) if x_test is None else (x_test, y_test)
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return path


def presented(data, design):
    return stimuli(training_set(data, design)[0].pixels)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, ">f4"])
def test_a_raster_reaches_the_core_as_it_is(dtype, tmp_path):
    x, y = rasters(6)
    x[:, -3:] = 0
    data = saved(tmp_path / "d.npz", np.asfortranarray(x.astype(dtype)), y)
    for events, raster in zip(presented(data, DESIGN), x, strict=True):
        assert events.inputs.tolist() == Events.from_raster(raster).inputs.tolist()
        assert events.length == 20


def test_rasters_train_and_those_that_did_are_not_scored(tmp_path):
    (x, y), (new_x, new_y) = rasters(60), rasters(30, seed=1)
    data, network = saved(tmp_path / "d.npz", x, y, new_x, new_y), tmp_path / "n.npz"
    result("train", "tiny", *overrides(KEYS), "--data", data, "-o", network)
    score = result("eval", network, "--data", data)
    assert (score["samples"], score["accuracy"]) == (30, 1)
    assert score["synaptic_operations"] == pytest.approx(3 * new_x.sum() / 30)

    padded = np.pad(np.concatenate((x[:7], new_x)), [(0, 0), (0, 5), (0, 0)]).astype(float)
    np.savez(tmp_path / "mixed.npz", x_test=padded, y_test=np.concatenate((y[:7], new_y)))
    assert result("eval", network, "--data", tmp_path / "mixed.npz")["left_out"] == 7


def test_rasters_of_any_length_in_files_or_in_memory(tmp_path):
    x, y = rasters(30)
    pairs = [(x[n, : 10 + n % 7], y[n]) for n in range(30)]
    for number, (raster, label) in enumerate(pairs):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        np.save(tmp_path / str(label) / f"{number:02}.npy", raster)
    network = train(DESIGN, tmp_path).network
    assert network.state_digest == train(DESIGN, pairs).network.state_digest
    assert evaluate(network, tmp_path).predictions.names[0] == "0/12.npy"


def test_the_host_adds_a_bias_to_every_step(tmp_path):
    design = load_design("tiny", KEYS | {"network.inputs": 13, "encoder.bias": True})
    x, y = rasters(3)
    events = presented(saved(tmp_path / "d.npz", x, y), design)[0]
    assert events.inputs[events.inputs[:, 1] == 12, 0].tolist() == list(range(20))
    assert len(events.inputs) == x[0].sum() + 20


@pytest.mark.parametrize(
    "image",
    [
        {"sensor.width": 3},
        {"layers": [{"neurons": 2, "conv": {"width": 3, "channels": 2, "kernel": 1}}]},
    ],
)
def test_channels_come_last_whichever_way_a_file_has_them(image, tmp_path):
    design = load_design("tiny", KEYS | {"network.inputs": 24} | image)
    x = np.zeros((2, 5, 4, 3, 2), bool)
    x[:, 4, 2, 1, 1] = True
    for array in (x, np.moveaxis(x, -1, 2), x.reshape(2, 5, 24)):
        events = presented(saved(tmp_path / "d.npz", array, [0, 1]), design)[0]
        assert events.inputs.tolist() == [[4, (2 * 3 + 1) * 2 + 1]]
    with pytest.raises(InputError, match="4 rows, 3 columns and 2 channels"):
        presented(saved(tmp_path / "d.npz", x.swapaxes(2, 3), [0, 1]), design)


def test_axes_that_could_be_either_way_are_refused(tmp_path):
    design = load_design("tiny", KEYS | {"network.inputs": 8, "sensor.width": 2})
    with pytest.raises(InputError, match="first or last"):
        presented(saved(tmp_path / "d.npz", np.ones((2, 5, 2, 2, 2)), [0, 1]), design)


X, Y = rasters(6)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (X * 255, "the value 255 in step"),
        (np.where(X, np.nan, 0), "the value nan"),
        (X * 2 - 1, "the value -1"),
        (X[:, :, :11], "11 channels, but the network takes 12"),
        (X.swapaxes(1, 2), "last axis is time"),
        (X[:, 0], "holds images"),
        (X[:, 0].reshape(6, 3, 4), "holds images"),
        (X[:5], "5 rasters but 6 labels"),
        (X[:, :0], "no steps"),
    ],
)
def test_what_is_no_raster_is_refused(x, cause, tmp_path):
    data = saved(tmp_path / "d.npz", x, Y)
    assert cause in error("train", "tiny", *overrides(KEYS), "--data", data, "-o", tmp_path / "n")


def test_pictures_and_rasters_each_need_their_encoder(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        Image.new("L", (3, 4)).save(tmp_path / label / "1.png")
    command = "train", "tiny", "-o", tmp_path / "n.npz", "--data"
    assert "holds images" in error(*command, tmp_path, *overrides(KEYS))
    data = saved(tmp_path / "d.npz", X, Y)
    assert 'set encoder.kind = "spikes"' in error(*command, data, "--set", "network.inputs=12")


def test_no_event_is_lost_to_a_network_of_spikes():
    design = load_design("tiny", KEYS | {"network.inputs": 8, "network.step_s": 1e-3})
    times_us = {0: [10, 20, 30, 1500, 9000], 1: [900, 2100, 2200]}
    array = np.array([(x, 0, t, 0) for x, times in times_us.items() for t in times], TONIC)
    rows = tonic_events(array, design).inputs
    assert rows[rows[:, 1] == 0, 0].tolist() == [0, 1, 2, 3, 9]
    assert rows[rows[:, 1] == 2, 0].tolist() == [0, 2, 3]
    assert rows.tolist() == sorted(rows.tolist())


@pytest.mark.parametrize(("kind", "fate"), [("spikes", "put off"), ("poisson", "merged")])
def test_crowded_events_are_counted(kind, fate, tmp_path):
    for label in (0, 1):
        (tmp_path / str(label)).mkdir()
        array = np.array([(label, 0, t, 0) for t in (0, 1, 6000, 12000)], TONIC)
        np.save(tmp_path / str(label) / "1.npy", array)
    keys = overrides(KEYS | {"network.inputs": 8, "encoder.kind": kind})
    notices = run("train", "tiny", *keys, "--data", tmp_path, "-o", tmp_path / "n.npz").err
    assert "2 of 8 events (25%)" in notices and fate in notices
