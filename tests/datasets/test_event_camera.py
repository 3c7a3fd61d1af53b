import numpy as np
import pytest
from data_sets import data_set

from trispike.datasets.event_camera import tonic_events
from trispike.datasets.sources import read_parts
from trispike.flow.evaluate import evaluate
from trispike.flow.train import train
from trispike.model.design.file import load_design
from trispike.studies.temporal import CAMERA
from trispike.support.errors import InputError

DESIGN = load_design("tiny", CAMERA)


def event(x, y, polarity, time_us):
    return bytes([x, y]) + (polarity << 23 | time_us).to_bytes(3, "big")


def read(folder, content, design=DESIGN):
    (folder / "7").mkdir()
    (folder / "7" / "1.bin").write_bytes(content)
    return read_parts(folder, design)["train"]


def test_events_become_addresses_and_steps(tmp_path):
    events = [(33, 33, 1, 8_000_000), (1, 0, 0, 10), (1, 0, 0, 4999), (0, 1, 1, 5000)]
    (recording,), (label,), *_ = read(tmp_path, b"".join(event(*fields) for fields in events))
    assert label == "7" and recording.inputs.tolist() == [[0, 2], [1, 69], [1600, 2311]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (event(1, 1, 1, 1)[:4], "truncated"), (event(1, 34, 0, 0), "outside 34x34")],
)
def test_a_bad_recording_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"1\.bin .*{cause}"):
        read(tmp_path, content)


def test_the_inputs_must_match_the_camera(tmp_path):
    with pytest.raises(InputError, match=r"network\.inputs=2312"):
        read(tmp_path, event(0, 0, 0, 0), load_design("tiny"))


TONIC = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", bool)])
ROWS = [(33, 33, 8_000_000, 1), (1, 0, 10, 0), (1, 0, 4999, 0), (0, 1, 5000, 1)]


@pytest.mark.parametrize(
    "layout", [TONIC, [(name, int) for name in "txyp"], [(name, ">f8") for name in "pytx"]]
)
def test_tonics_arrays_give_the_same_in_any_order_of_fields(layout, tmp_path):
    given, array = np.array(ROWS, TONIC), np.zeros(len(ROWS), layout)
    for name in "xytp":
        array[name] = given[name]
    if array["p"].dtype != bool:
        array["p"] = 2 * array["p"] - 1
    (tmp_path / "7").mkdir()
    np.save(tmp_path / "7" / "1.npy", array)
    (recording,) = read_parts(tmp_path, DESIGN)["train"].pixels
    assert recording.inputs.tolist() == [[0, 2], [1, 69], [1600, 2311]]


def test_other_sensors():
    wide = load_design("tiny", {"network.inputs": 24, "sensor.width": 4})
    assert tonic_events(np.array([(3, 2, 0, 1)], TONIC), wide).inputs.tolist() == [[0, 23]]
    cochlea = np.array([(7000, 699, 1)], [(name, int) for name in "txp"])
    design = load_design("tiny", {"network.inputs": 700})
    assert tonic_events(cochlea, design).inputs.tolist() == [[1, 699]]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((5, 4)), "structured array"),
        (np.array([(34, 0, 0, 0)], TONIC), "outside 34x34"),
        (np.array([(0, 0, 1_700_000_000_000_000, 0)], TONIC), "from the recording's start"),
        (np.array([(0, 0, 0.25, 0)], [(name, float) for name in "xytp"]), "of microseconds"),
        (np.array([(0, 0, 0), (1, 1, 1)], [(name, int) for name in "xtp"]), "sensor.width"),
    ],
)
def test_an_ambiguous_array_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        tonic_events(array, DESIGN)


def test_a_data_set_in_memory_trains_as_its_files_do():
    def pairs(part):
        for path in sorted((data_set("nmnist") / part).glob("*/*.bin")):
            x, y, high, middle, low = np.fromfile(path, np.uint8).reshape(-1, 5).T.astype(int)
            fields = x, y, (high & 127) << 16 | middle << 8 | low, high >> 7
            yield np.rec.fromarrays(fields, TONIC), int(path.parent.name)

    network = train(DESIGN, {"train": pairs("Train"), "test": pairs("Test")}).network
    assert network.state_digest == train(DESIGN, data_set("nmnist")).network.state_digest
    score = evaluate(network, list(pairs("Test")))
    assert score.samples == 100 and score.accuracy > 0.6
