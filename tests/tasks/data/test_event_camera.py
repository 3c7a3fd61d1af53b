import pytest
from data_sets import data_set

from trispike.model.design_file import load_design
from trispike.model.errors import InputError
from trispike.tasks.data.splits import read_parts
from trispike.tasks.evaluate import evaluate
from trispike.tasks.studies.temporal import CAMERA
from trispike.tasks.train import train

DESIGN = load_design("tiny", CAMERA)


def event(x, y, polarity, time_us):
    return bytes([x, y]) + (polarity << 23 | time_us).to_bytes(3, "big")


def read(folder, content, design=DESIGN):
    (folder / "7").mkdir()
    (folder / "7" / "1.bin").write_bytes(content)
    return read_parts(folder, design)["train"]


def test_events_become_addresses_and_steps(tmp_path):
    events = [(33, 33, 1, 8_000_000), (1, 0, 0, 10), (1, 0, 0, 4999), (0, 1, 1, 5000)]
    (recording,), (label,) = read(tmp_path, b"".join(event(*fields) for fields in events))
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


def test_real_recordings_are_learnt():
    network = train(DESIGN, data_set("nmnist")).network
    assert evaluate(network, data_set("nmnist")).accuracy > 0.6
