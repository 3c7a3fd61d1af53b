"""AEDAT4, EVT2 and EVT3 files, and a camera that is larger than the network."""

import numpy as np
import pytest
from command import result
from data_sets import data_set

import trispike
from trispike.datasets.event_camera import read_recording

faery = pytest.importorskip("faery")


def write_events(path, rows, version=None):
    """Rows of (t, x, y, on), from a camera of 320x240."""
    path.parent.mkdir(parents=True, exist_ok=True)
    events = np.array([tuple(row) for row in rows], faery.EVENTS_DTYPE)
    stream = faery.events_stream_from_array(events, dimensions=(320, 240))
    stream.to_file(path, version=version, zero_t0=False)
    return path


def camera(**sensor):
    keys = {f"sensor.{key}": value for key, value in sensor.items()}
    keys |= {"encoder.kind": "spikes", "network.inputs": 24, "network.step_s": 1e-3}
    return trispike.load_design("signal", keys | {"sensor.width": 4})


@pytest.mark.parametrize(
    ("name", "version"), [("a.aedat4", None), ("a.raw", "evt2"), ("a.raw", "evt3")]
)
def test_a_cameras_file_is_binned_and_cropped(tmp_path, name, version):
    rows = [(7000, 0, 0, 0), (7500, 110, 25, 1), (7600, 119, 29, 1), (9100, 319, 239, 0)]
    events = read_recording(write_events(tmp_path / name, rows, version))
    binned = trispike.tonic_events(events, camera(binning=80))
    assert binned.inputs.tolist() == [[0, 0], [0, 3], [2, 22]]
    cropped = trispike.tonic_events(events, camera(binning=10, crop=[10, 100]))
    assert cropped.inputs.tolist() == [[0, (1 * 4 + 1) * 2 + 1]]
    with pytest.raises(trispike.InputError, match=r"outside 40x30 pixels.*sensor.binning"):
        trispike.tonic_events(events, camera(binning=10))


@pytest.mark.parametrize("name", ["a.aedat4", "a.raw"])
def test_a_file_of_something_else_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"a photograph" * 99)
    with pytest.raises(trispike.InputError, match=name):
        read_recording(tmp_path / name)


def test_init_fits_a_camera_and_tells_left_from_right(tmp_path):
    random = np.random.default_rng(0)
    for number in range(20):
        share = np.sort(random.random(300))
        x = 319 * (share if number % 2 else 1 - share)
        columns = (share * 2e4, x, random.integers(0, 240, 300), np.arange(300) % 2)
        x_first = np.where(share < 0.8, columns[1], 319 * (number % 2))
        rows = np.column_stack((columns[0], x_first, *columns[2:])).astype(int)
        write_events(tmp_path / "d" / ("left", "right")[number % 2] / f"{number}.aedat4", rows)
    design, net, data = tmp_path / "d.toml", tmp_path / "n.npz", ("--data", tmp_path / "d")
    chosen = result("init", "signal", *data, "-o", design, "--set", "sensor.binning=60")["chosen"]
    assert (chosen["sensor.width"], chosen["network.inputs"]) == (6, 6 * 4 * 2)
    result("train", design, *data, "-o", net)
    assert result("eval", net, *data)["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "count"), [("sample.aedat4", 111_954), ("evt3_sample.raw", 219_596)]
)
def test_real_files_give_all_their_events(name, count):
    events = read_recording(data_set("event_files") / name)
    assert len(events) == count and events["t"].min() == 0
